"""Putting right a table that two contracts load."""

import pytest

from airflow_provider_contractforge_snowflake import manage_snowflake_state
from airflow_provider_contractforge_snowflake.errors import ProgressError, StateError
from tests.helpers import contract


def feed(name, table="T", **fields):
    source = {"type": "table", "table": f"LAB.S.{name}", "name": name}
    return contract(source=source, target={"table": table}, watermark_columns=["ID"], **fields)


@pytest.fixture
def lab(sf):
    sf.sql("CREATE TABLE A AS SELECT 1 AS ID", "CREATE TABLE B AS SELECT 5 AS ID")
    return sf


def test_adopting_a_renamed_table_does_not_take_the_other_contracts_watermark(lab):
    lab.run(feed("A"))
    lab.run(feed("B"))
    lab.sql("ALTER TABLE T RENAME TO U", "INSERT INTO A VALUES (2)")
    manage_snowflake_state("adopt", feed("A", "U"), session=lab.connection)
    lab.run(feed("A", "U"))
    assert lab.rows("U") == [(1,), (2,), (5,)]


def test_an_append_names_its_repair_once_an_upsert_has_loaded_the_renamed_table(lab):
    keyed = {"mode": "upsert", "merge_keys": ["ID"]}
    lab.run(feed("A", **keyed))
    lab.run(feed("B"))
    lab.sql("ALTER TABLE T RENAME TO U", "INSERT INTO B VALUES (6)")
    lab.run(feed("A", "U", **keyed))
    with pytest.raises(ProgressError) as stop:
        lab.run(feed("B", "U"))
    assert stop.value.repairs == ["contractforge-snowflake state adopt CONTRACT"]
    manage_snowflake_state("adopt", feed("B", "U"), session=lab.connection)
    lab.run(feed("B", "U"))
    assert lab.rows("U") == [(1,), (5,), (6,)]


def test_progress_from_before_a_refresh_under_the_new_name_is_not_moved(lab):
    lab.run(feed("A"))
    lab.sql("ALTER TABLE T RENAME TO U")
    lab.run(feed("B", "U"), full_refresh=True)
    manage_snowflake_state("reset", feed("B", "U"), session=lab.connection)
    with pytest.raises(StateError, match="progress of its own"):
        manage_snowflake_state("move", feed("A", "U"), from_table="T", session=lab.connection)
    with pytest.raises(ProgressError, match="state adopt"):
        lab.run(feed("A", "U"))


@pytest.mark.parametrize("mode", [{}, {"mode": "hash_diff_upsert", "merge_keys": ["ID"], "hash_keys": ["V"]}])
def test_rows_that_a_run_found_in_the_table_count_as_its_own(lab, mode):
    own = feed("B", transform={"derive": {"V": "'b'"}}, **mode)
    lab.run(feed("A"))
    lab.run(own)
    manage_snowflake_state("reset", own, session=lab.connection)
    assert lab.run(own)["metrics"]["rows_written"] == 0
    with pytest.raises(ProgressError, match="other contracts have loaded"):
        lab.run(feed("A"), full_refresh=True)
    assert lab.rows(columns="ID") == [(1,), (5,)]


def test_another_contracts_load_does_not_supersede_what_an_overwrite_quarantined(lab):
    lab.sql("INSERT INTO A VALUES (NULL)")
    overwrite = feed("A", mode="overwrite") | {"watermark_columns": []}
    lab.run(overwrite | {"quality_rules": {"not_null": ["ID"]}, "on_quality_fail": "quarantine"})
    lab.run(feed("B", mode="upsert", merge_keys=["ID"]))
    lab.run(overwrite, replay_quarantine=True)
    assert lab.rows() == [(1,), (5,), (None,)]
