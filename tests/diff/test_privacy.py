"""No protected value is in a diff, wherever the protection is declared or attached."""

import json

from airflow_provider_contractforge_snowflake import diff_snowflake_contract, diff_snowflake_project
from tests.diff.conftest import counts
from tests.governance.declaring import PII, UPSERT, reviewed
from tests.helpers import EVIDENCE, contract
from tests.projects import step, write_project

CHANGE = "UPDATE SRC SET EMAIL = 'new@example.com', REGION = 'XX' WHERE ID = 2"


def shown(found):
    assert "example.com" not in json.dumps(found)
    return [one["after"] for one in found["rows"]["examples"]]


def test_what_the_target_protects_is_counted_and_not_shown(gov, diff):
    protections = {
        "DECLARED": None,
        "MASK": "ALTER COLUMN EMAIL SET MASKING POLICY STARS",
        "COLUMN_TAG": "ALTER COLUMN EMAIL SET TAG MASKED = 'x'",
        "TABLE_TAG": "SET TAG MASKED = 'x'",
        "FILTER": "ADD ROW ACCESS POLICY EU_READERS ON (REGION)",
    }
    contracts = {name: contract(**UPSERT, target={"table": name}) for name in protections}
    for name, change in protections.items():
        gov.run(contracts[name])
        gov.sql(f"ALTER TABLE {name} {change}" if change else "SELECT 1")
    contracts["DECLARED"]["annotations"] = PII
    gov.sql(CHANGE)
    found = {name: diff(fields) for name, fields in contracts.items()}
    assert all(one["rows"]["columns"] == {"EMAIL": 1, "REGION": 1} for one in found.values())
    assert {name: shown(one) for name, one in found.items()} == {
        **{name: [{"EMAIL": "***", "REGION": "XX"}] for name in ("DECLARED", "MASK", "COLUMN_TAG")},
        "TABLE_TAG": [],
        "FILTER": [],
    }
    gov.sql("UPDATE SRC SET EMAIL = 'same@example.com'")
    for edit in ({"quality_rules": {"unique_key": ["email"]}}, {"filter_expression": "EMAIL::INT > 0"}):
        failed = diff(contracts["COLUMN_TAG"] | edit)
        assert failed["status"] == "FAILED"
        assert "example.com" not in json.dumps(failed)


def test_what_a_source_protects_is_not_shown_under_another_name(gov, diff):
    gov.sql(
        "ALTER TABLE SRC ALTER COLUMN EMAIL SET MASKING POLICY STARS", "CREATE VIEW V AS SELECT ID, EMAIL AS E FROM SRC"
    )

    def query(sql):
        return contract(source={"type": "sql", "query": sql})

    copied = contract(select_columns=["id", "email"], transform={"derive": {"contact": "LOWER(EMAIL)"}})
    assert shown(diff(copied))[0] == {"ID": "1", "EMAIL": "***", "CONTACT": "***"}
    assert shown(diff(query("SELECT REGION, COUNT(*) AS N FROM SRC GROUP BY 1")))[0] == {"REGION": "EU", "N": "1"}
    for hiding in (
        query("SELECT EMAIL AS CONTACT FROM SRC"),
        query("SELECT OBJECT_CONSTRUCT(*) AS O FROM SRC"),
        query("SELECT E FROM V"),
        contract(source={"type": "view", "table": "LAB.S.V"}),
        contract(
            source={"type": "sql", "query": "SELECT 1 AS ID"},
            transform={"derive": {"m": "(SELECT MAX(EMAIL) FROM SRC)"}},
        ),
    ):
        assert shown(diff(hiding)) == []
    gov.sql(
        "ALTER TABLE SRC ALTER COLUMN EMAIL UNSET MASKING POLICY",
        "ALTER TABLE SRC ADD ROW ACCESS POLICY EU_READERS ON (REGION)",
    )
    assert shown(diff(contract())) == []


def test_what_a_policy_hides_from_the_role_is_not_taken_for_a_change(gov, diff):
    fields = contract(mode="overwrite", quality_rules={"unique_key": ["id"]}, extensions=reviewed())
    gov.run(fields)
    gov.sql("ALTER TABLE T ALTER COLUMN EMAIL SET MASKING POLICY BLIND")
    found = diff(fields)
    assert (found["status"], counts(found)) == ("UNKNOWN", (0, 0, 0))
    assert found["rows"]["not_compared"] == {"EMAIL": "may be masked for this role"}
    gov.sql(
        "ALTER TABLE T ALTER COLUMN EMAIL UNSET MASKING POLICY",
        "ALTER TABLE T ADD ROW ACCESS POLICY EU_ONLY ON (REGION)",
    )
    found = diff(fields)
    assert (found["status"], counts(found), shown(found)) == ("UNKNOWN", (None, 0, 0), [])


def test_a_role_that_may_only_read_can_diff(gov, acting):
    fields = contract(**UPSERT, watermark_columns=["at"])
    gov.run(fields)
    gov.sql(CHANGE, "GRANT SELECT ON ALL TABLES IN SCHEMA LAB.S TO ROLE AUDITOR")
    session = acting("AUDITOR").connection
    blind = diff_snowflake_contract(fields, session=session)
    assert (counts(blind), blind["next_run"]) == ((0, 0, 1), None)
    assert "no evidence" in blind["notes"][0]
    gov.sql(
        "GRANT USAGE ON DATABASE CONTRACTFORGE TO ROLE AUDITOR",
        f"GRANT USAGE ON SCHEMA {EVIDENCE} TO ROLE AUDITOR",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA {EVIDENCE} TO ROLE AUDITOR",
    )
    found = diff_snowflake_contract(fields, session=session)
    assert (counts(found), found["next_run"], found["notes"]) == ((0, 0, 1), "CONTINUES", [])


def test_a_mask_is_found_behind_any_number_of_views(gov, diff):
    gov.sql(
        "CREATE VIEW INSIDE AS SELECT ID, EMAIL FROM SRC",
        "CREATE VIEW MIDDLE AS SELECT ID, EMAIL AS E FROM INSIDE",
        "CREATE VIEW OUTSIDE AS SELECT ID, E FROM S.MIDDLE",
        "CREATE VIEW RENAMING AS SELECT ID, EMAIL AS E FROM SRC",
    )
    outside = contract(source={"type": "view", "table": "LAB.S.OUTSIDE"})
    assert diff(outside)["rows"]["examples"][0]["after"] == {"ID": "1", "E": "ann@example.com"}
    gov.sql("ALTER VIEW INSIDE ALTER COLUMN EMAIL SET MASKING POLICY STARS")
    found = diff(outside)
    assert (counts(found), shown(found)) == ((2, 0, 0), [])
    assert "No examples are shown" in found["notes"][0]

    def derived(query, sql):
        return contract(source={"type": "sql", "query": query}, transform={"derive": {"m": sql}})

    assert shown(diff(derived("SELECT ID FROM SRC", "(SELECT MAX(E) FROM OUTSIDE)"))) == []
    gov.sql("ALTER TABLE SRC ALTER COLUMN EMAIL SET MASKING POLICY STARS")
    assert shown(diff(derived("SELECT ID FROM SRC", "(SELECT MAX(EMAIL) FROM SRC)"))) == []
    assert shown(diff(derived("SELECT E FROM RENAMING JOIN SRC USING (ID)", "1"))) == []


def test_a_tag_that_columns_inherit_hides_them_from_a_role_that_cannot_look_its_mask_up(gov, acting):
    gov.sql("GRANT SELECT ON TABLE SRC TO ROLE AUDITOR", "CREATE DATABASE OTHER", "USE SCHEMA LAB.S")
    session = acting("AUDITOR").connection
    fields = contract(target={"catalog": "OTHER", "schema": "NEW", "table": "T"})
    gov.sql(
        "GRANT USAGE ON DATABASE OTHER TO ROLE AUDITOR",
        "CREATE MASKING POLICY SPARING AS (V VARCHAR) RETURNS VARCHAR -> IFF(CURRENT_ROLE() = 'AUDITOR', V, '#')",
        "ALTER TAG DOMAIN SET MASKING POLICY SPARING",
    )
    for holder in ("TABLE SRC", "SCHEMA LAB.S", "DATABASE LAB", "DATABASE OTHER"):
        gov.sql(f"ALTER {holder} SET TAG LAB.S.DOMAIN = 'x'")
        found = diff_snowflake_contract(fields, session=session)
        assert (counts(found), shown(found)) == ((2, 0, 0), []), holder
        assert (gov.rows("SRC", "MAX(EMAIL)") == [("#",)]) == (holder != "DATABASE OTHER")
        gov.sql(f"ALTER {holder} UNSET TAG LAB.S.DOMAIN")
    assert len(diff_snowflake_contract(fields, session=session)["rows"]["examples"]) == 2
    tagged = fields | {"annotations": {"columns": {"email": {"tags": {"LAB.S.DOMAIN": "x"}}}}}
    assert shown(diff_snowflake_contract(tagged, session=gov.connection))[0]["EMAIL"] == "***"


def test_what_a_step_downstream_calls_pii_is_not_shown_on_its_way_there(gov, tmp_path):
    raw = step("SELECT 1 AS ID, 'ann@example.com' AS EMAIL")
    write_project(tmp_path, {"raw": raw, "clean": step("LAB.S.RAW", annotations=PII)})
    (found,) = diff_snowflake_project(tmp_path, session=gov.connection, select="raw")
    assert shown(found) == [{"ID": "1", "EMAIL": "***"}]
