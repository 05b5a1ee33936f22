"""execution.window and execution.catchup."""

import pytest

from airflow_provider_contractforge_snowflake.errors import ContractError, QualityError
from tests.helpers import contract

DAYS = {"column": "ts", "start": "2026-01-01", "end": "2026-01-03T12:00:00", "every": "1 day"}


@pytest.fixture(autouse=True)
def _source(sf):
    sf.sql(
        "CREATE TABLE SRC (ID INT, TS TIMESTAMP_NTZ)",
        "INSERT INTO SRC VALUES (1, '2026-01-01 00:00:00'), (2, '2026-01-02 00:00:00'), (3, '2026-01-03 11:59:59'), "
        "(4, '2026-01-03 12:00:00')",
    )


def ids(sf):
    return [row[0] for row in sf.rows()]


def test_each_slice_is_a_child_run_and_the_last_is_cut(sf):
    result = sf.run(contract(execution={"window": DAYS}), run_id="parent")
    assert (ids(sf), result["metrics"]["rows_written"]) == ([1, 2, 3], 3)
    assert result["windows"][-1]["run_id"] == "parent:2026-01-03T00:00:00__2026-01-03T12:00:00"
    assert sf.evidence("runs", "parent_run_id", "rows_written") == [("parent", 1)] * 3


@pytest.mark.parametrize(("stop", "after_failure"), [(True, [1]), (False, [1, 3])])
def test_a_retry_resumes_at_the_slice_that_failed(sf, stop, after_failure):
    sf.sql("UPDATE SRC SET ID = NULL WHERE ID = 2")
    windowed = contract(execution={"window": {**DAYS, "stop_on_failure": stop}}, quality_rules={"not_null": "id"})
    with pytest.raises(QualityError, match=r"1 of 3 windows failed \(2026-01-02"):
        sf.run(windowed, run_id="r")
    assert ids(sf) == after_failure
    sf.sql("UPDATE SRC SET ID = 2 WHERE ID IS NULL")
    sf.run(windowed, run_id="r")
    assert ids(sf) == [1, 2, 3]


def test_an_idempotency_key_covers_each_slice(sf):
    keyed = contract(execution={"window": DAYS}, idempotency_key="k", idempotency_policy="skip_if_success")
    assert [sf.run(keyed)["status"] for _ in range(2)] == ["SUCCESS", "SKIPPED"]
    assert ids(sf) == [1, 2, 3]


def test_an_overwrite_replaces_only_its_windows(sf):
    sf.run(contract())
    sf.sql("UPDATE SRC SET ID = ID + 10", "DELETE FROM SRC WHERE ID = 12")
    sf.run(contract(mode="overwrite", execution={"window": {**DAYS, "start": "2026-01-02"}}))
    assert ids(sf) == [1, 4, 13]


def test_bounds_are_utc_whatever_the_session_zone(sf):
    sf.sql("CREATE OR REPLACE TABLE SRC (ID INT, TS TIMESTAMP_LTZ)")
    sf.sql("INSERT INTO SRC VALUES (1, '2025-12-31 16:00:00 -08:00'), (2, '2026-01-01 16:00:00 -08:00')")
    window = {"column": "ts", "windows": [{"start": "2026-01-01T09:00:00+09:00", "end": "2026-01-02", "label": "one"}]}
    sf.run(contract(execution={"window": window}))
    assert ids(sf) == [1]


def test_windows_with_a_watermark_load_each_row_once(sf):
    windowed = contract(execution={"window": DAYS}, watermark_columns="ts")
    sf.run(windowed)
    sf.sql("INSERT INTO SRC VALUES (5, '2026-01-01 05:00:00')")
    sf.run(windowed)
    assert ids(sf) == [1, 2, 3, 5]
    sf.run(contract(execution={"window": {**DAYS, "every": "2 days"}}, watermark_columns="ts"))
    assert ids(sf) == [1, 2, 3, 5]


def test_catchup_starts_at_the_stored_watermark(sf):
    def catch_up(end, **more):
        block = {"enabled": True, "end": end, "every": "1 day", **more}
        return sf.run(contract(execution={"catchup": block}, watermark_columns="ts"))

    with pytest.raises(ContractError, match="no stored watermark"):
        catch_up("2026-01-03")
    catch_up("2026-01-03", start="2026-01-01")
    sf.sql("INSERT INTO SRC VALUES (5, '2026-01-02 00:00:00')")
    assert len(catch_up("2026-01-04")["windows"]) == 2
    assert catch_up("2026-01-02")["metrics"]["rows_read"] == 0
    assert ids(sf) == [1, 2, 3, 4, 5]


def test_too_many_windows_are_refused(sf):
    with pytest.raises(ContractError, match="the limit is 10000"):
        sf.run(contract(execution={"window": {**DAYS, "every": "1 second"}}))
