"""A policy that binds the loading role stops the modes that it would corrupt, and no others."""

import pytest

from airflow_provider_contractforge_snowflake.errors import GovernanceError
from airflow_provider_contractforge_snowflake.governance.actual import Actual
from airflow_provider_contractforge_snowflake.governance.visibility import require_every_row
from airflow_provider_contractforge_snowflake.session import Session
from airflow_provider_contractforge_snowflake.sql.quoting import Table
from tests.governance.declaring import HASH_DIFF, HISTORY, SNAPSHOT, UPSERT, mask, reviewed, row_filter
from tests.helpers import contract

WINDOW = {"column": "at", "start": "2024-01-01", "end": "2024-02-01", "every": "31 days"}
MODES = {
    "upsert": UPSERT,
    "hash_diff": HASH_DIFF,
    "snapshot": SNAPSHOT,
    "history": HISTORY | {"extensions": reviewed("HISTORICAL_POLICIES_UNDECLARED")},
    "window": {"mode": "overwrite", "execution": {"window": WINDOW}},
}
CHANGE = "UPDATE SRC SET EMAIL = 'new' || EMAIL, AT = '2024-01-09' WHERE ID = 2"


def bare_rows(sf):
    sf.sql("ALTER TABLE T DROP ALL ROW ACCESS POLICIES", "ALTER TABLE T MODIFY COLUMN EMAIL UNSET MASKING POLICY")
    return sf.rows(columns="ID, EMAIL")


@pytest.mark.parametrize("mode", MODES)
def test_an_exempt_role_loads_until_someone_attaches_a_policy_that_hides_rows(gov, mode):
    declared = contract(**MODES[mode], access=mask() | row_filter())
    gov.run(declared)
    gov.sql(CHANGE)
    gov.run(declared)
    loaded = gov.rows(columns="ID, EMAIL")
    assert (len(loaded), loaded[-1]) == (2 + (mode == "history"), (2, "newbob@example.com"))
    gov.sql("ALTER TABLE T DROP ROW ACCESS POLICY EU_READERS, ADD ROW ACCESS POLICY EU_ONLY ON (REGION)", CHANGE)
    with pytest.raises(GovernanceError, match=f"hides {len(loaded) - 1} of its {len(loaded)} rows from the loading"):
        gov.run(contract(**MODES[mode]))
    assert bare_rows(gov) == loaded


def test_a_row_policy_is_found_though_no_contract_ever_named_it(gov):
    declared = contract(**UPSERT, extensions=reviewed(explain_enabled=False))
    gov.run(declared)
    gov.sql("ALTER TABLE T ADD ROW ACCESS POLICY EU_ONLY ON (REGION)")
    with pytest.raises(GovernanceError, match="hides 1 of its 2 rows from the loading role ACCOUNTADMIN"):
        gov.run(declared)
    assert len(bare_rows(gov)) == 2


@pytest.mark.parametrize("first", [{}, row_filter("eu_only")], ids=["attached now", "attached before"])
def test_a_declared_row_policy_that_hides_rows_stops_the_run(gov, first):
    gov.run(contract(**UPSERT, access=first))
    with pytest.raises(GovernanceError, match=r"LAB\.S\.EU_ONLY on LAB\.S\.T hides 1 of its 2 rows"):
        gov.run(contract(**UPSERT, access=row_filter("eu_only")))
    assert len(bare_rows(gov)) == 2


def test_declaring_a_better_policy_mends_it(gov):
    gov.run(contract(**UPSERT, access=row_filter("eu_only") | mask("blind")))
    gov.sql(CHANGE)
    gov.run(contract(**UPSERT, access=row_filter() | mask()))
    assert gov.rows(columns="ID, EMAIL") == [(1, "ann@example.com"), (2, "newbob@example.com")]


@pytest.mark.parametrize(("mode", "declared"), [("hash_diff", True), ("snapshot", False), ("history", False)])
def test_a_mask_that_hides_compared_values_undoes_the_run(gov, mode, declared):
    gov.run(contract(**MODES[mode]))
    gov.sql(CHANGE, *["ALTER TABLE T MODIFY COLUMN EMAIL SET MASKING POLICY BLIND"] * (not declared))
    with pytest.raises(GovernanceError, match=r"EMAIL of LAB\.S\.T hides values"):
        gov.run(contract(**MODES[mode], access=mask("blind") if declared else None))
    assert bare_rows(gov) == [(1, "ann@example.com"), (2, "bob@example.com")]
    assert [status for (status,) in gov.evidence("runs", "status")] == ["FAILED", "SUCCESS"]


def test_a_masked_key_would_double_rows(gov):
    declared = contract(mode="upsert", merge_keys=["email"], access=mask("blind"))
    gov.run(declared)
    with pytest.raises(GovernanceError, match="hides values"):
        gov.run(declared)
    assert len(gov.rows()) == 2


def test_a_mask_that_comes_with_a_tag_is_seen(gov):
    gov.sql("ALTER TAG DOMAIN SET MASKING POLICY BLIND")
    declared = contract(**HASH_DIFF, annotations={"columns": {"email": {"tags": {"domain": "crm"}}}})
    gov.run(declared)
    with pytest.raises(GovernanceError, match="hides values"):
        gov.run(declared)


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"access": mask("blind") | row_filter("eu_only")}, 4),
        ({"mode": "overwrite", "access": mask("blind") | row_filter("eu_only")}, 2),
        ({**UPSERT, "access": mask("blind")}, 2),
    ],
)
def test_what_a_mode_never_reads_may_be_hidden(gov, fields, count):
    gov.run(contract(**fields))
    gov.run(contract(**fields))
    assert len(bare_rows(gov)) == count


def test_an_older_row_that_is_rightly_left_out_is_no_hidden_value(gov):
    source = {"type": "table", "table": "LAB.S.SRC", "watermark": {"column": "at", "lookback": "30 days"}}
    declared = contract(**HASH_DIFF, source=source, access=mask())
    gov.run(declared)
    gov.sql("INSERT INTO SRC VALUES (3, 'cy@example.com', 'EU', '2024-01-03')")
    gov.sql("UPDATE SRC SET EMAIL = 'older', AT = '2023-12-31' WHERE ID = 2")
    gov.run(declared)
    assert gov.rows(columns="EMAIL") == [("ann@example.com",), ("bob@example.com",), ("cy@example.com",)]


def test_a_lost_race_is_not_taken_for_a_hidden_value(gov, acting):
    declared, other = contract(**HASH_DIFF, access=mask()), acting("ACCOUNTADMIN")
    gov.run(declared)
    gov.sql(CHANGE)
    gov.server.before("^BEGIN", lambda _: other.run(declared))
    assert gov.run(declared)["metrics"]["rows_written"] == 0
    assert gov.evidence("access", "action", "status").count(("read_back", "VALIDATED")) == 2


def test_counts_of_two_moments_are_no_hidden_rows(gov):
    session = Session(gov.connection)
    actual = Actual(stored_rows=3, visible_rows=2)
    assert require_every_row(session, Table("LAB", "S", "SRC"), actual, "ACCOUNTADMIN")
    assert (actual.stored_rows, actual.visible_rows) == (2, 2)
