import json
import re

import pytest
from click.testing import CliRunner

from airflow_provider_contractforge_snowflake import diagnose_snowflake_account
from airflow_provider_contractforge_snowflake.cli import main
from airflow_provider_contractforge_snowflake.maintenance.probes import PROBES, transactions
from tests.helpers import EVIDENCE, contract


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(transactions, "BLOCKED_SECONDS", 0.5)


@pytest.fixture
def doctor(sf, tmp_path):
    def run(*checks, arguments=("--json", "--names"), **options):
        path = tmp_path / "connect.json"
        path.write_text(json.dumps({**sf.server.connect_options(), "database": "LAB", "schema": "S", **options}))
        only = [f"--check={name}" for name in checks]
        return CliRunner().invoke(
            main, ["doctor", f"--connect-options={path}", *only, *arguments], catch_exceptions=False
        )

    return run


def troubles(result):
    return {one["name"]: one["status"] for one in json.loads(result.stdout)["checks"] if one["status"] != "PASSED"}


def objects(sf):
    return [sf.sql(f"SHOW {kind} IN ACCOUNT") for kind in ("SCHEMAS", "TABLES", "TASKS", "PROCEDURES", "STAGES")]


@pytest.mark.empty_account
def test_a_sound_account_passes_everything_and_keeps_nothing(sf, doctor):
    before, result = objects(sf), doctor()
    assert (troubles(result), result.exit_code) == ({}, 0), result.stdout
    assert len(json.loads(result.stdout)["checks"]) == len(PROBES) + 2
    assert objects(sf) == before


# A check, and a rewriting of statements by which the local Snowflake breaks what it claims.
FAULTS = [
    ("ddl_commits", r"CREATE TABLE (\S+) \(N NUMBER\)$", "SELECT 1", 2),
    ("rollback", "^ROLLBACK", "COMMIT", 1),
    ("insert_overwrite", "^ROLLBACK", "COMMIT", 1),
    ("multi_table_insert", "^ROLLBACK", "COMMIT", 1),
    ("multi_table_insert", "^INSERT FIRST", "INSERT ALL", 1),
    ("guard", r"^UPDATE (\S+) SET.*", r"UPDATE \1 SET N = 1", 2),
    ("guard", "^BEGIN", "SELECT 1", 2),
    ("current_schema", r"CURRENT_SCHEMA\(\)", "'S'", 1),
    ("query_tag", "^SELECT QUERY_TAG", "SELECT ''", 1),
    ("stream", "^ROLLBACK", "COMMIT", 1),
    ("describe", r"C1 NUMBER\(10,2\)", "C1 NUMBER(38,2)", 1),
    ("row_hash", r"\.FF9", ".FF3", 1),
    ("row_hash", r"\bLENGTH\(", "1 + LENGTH(", 1),
    ("hash", r"HASH\((\w)\)", r"HASH(TO_VARCHAR(\1))", 1),
    ("newer_types", "AS DECFLOAT", "AS NUMBER", 1),
    ("json_order", r"TO_JSON\(V\)", "TO_JSON(V:a)", 1),
    ("lazy_branches", "ELSE 0", "ELSE NULL", 1),
    ("subqueries", " AND U.M < T.N", "", 1),
    ("table_identity", "^TRUNCATE TABLE", "SELECT * FROM", 1),
    ("table_identity", "^CREATE OR REPLACE TABLE", "CREATE TABLE IF NOT EXISTS", 1),
    ("last_altered", "LAST_ALTERED", "CREATED", 2),
    ("time_travel", r" AT\(", " BEFORE(", 1),
    ("missing_objects", r"SELECT 1 FROM \S+", "SELECT 1 FROM ANOTHER", 1),
    ("collation", "'en-ci'", "'en'", 1),
    ("error_logging", r"SELECT COUNT\(\*\)", "SELECT 0", 2),
    ("stage", r"day1'$", "day1/'", 1),
    ("csv", "EMPTY_FIELD_AS_NULL = FALSE", "EMPTY_FIELD_AS_NULL = TRUE", 1),
    ("user_stage", r"METADATA\$FILENAME", "'other'", 1),
    ("file_format", "FIELD_DELIMITER = '\x01'", "FIELD_DELIMITER = ','", 1),
    ("json_lines", "MULTI_LINE = FALSE", "MULTI_LINE = TRUE", 1),
    ("parquet", "USE_VECTORIZED_SCANNER = FALSE", "USE_VECTORIZED_SCANNER = TRUE", 1),
    ("avro", "ISO88591", "UTF16LE", 1),
    ("overwrite", "^INSERT OVERWRITE", "INSERT", 2),
    ("quarantine", r'TO_VARCHAR\("THIRD" - ', 'TO_VARCHAR(ROUND("THIRD", 12) - ', 1),
    ("row_policy", "'RowAccessPolicy'", "'nothing'", 2),
    ("row_policy", r"TO_VARCHAR\(ROW_COUNT\)", "'1'", 1),
]


@pytest.mark.parametrize(("name", "pattern", "replacement", "nth"), FAULTS)
def test_a_check_fails_where_snowflake_behaves_otherwise(sf, name, pattern, replacement, nth):
    def rewrite(record):
        record.sql = re.sub(pattern, replacement, record.sql)

    sf.server.before(re.compile(pattern), rewrite, nth=nth)
    found = diagnose_snowflake_account(session=sf.connection, second_session=sf.server.connect(), only=[name])
    check = found.checks[-1]
    assert (check.status, found.ok) == (("WARNED", True) if check.needed_for else ("FAILED", False))
    assert ": expected " in check.detail
    assert sf.sql("SELECT CURRENT_SCHEMA(), CURRENT_TRANSACTION()") == [("S", None)]
    assert sf.sql("SHOW SCHEMAS LIKE 'CF_DOCTOR%'") == []


def test_the_json_for_a_bug_report_names_nothing(sf, doctor):
    def rewrite(record):
        record.sql = record.sql.replace("CURRENT_SCHEMA()", "'PAYROLL'").replace("ROLLBACK", "COMMIT")

    sf.sql("CREATE ROLE LOADER", "GRANT USAGE, CREATE SCHEMA ON DATABASE LAB TO ROLE LOADER")
    sf.server.before(re.compile("CURRENT_SCHEMA|^ROLLBACK"), rewrite, times=None)
    sf.server.fail("HASH", errno=100038, message="Numeric value 'PAYROLL' is not recognized")
    sf.server.fail("^DROP SCHEMA", times=None)
    result = doctor("rollback", "current_schema", "hash", "evidence", arguments=["--json"], role="LOADER")
    report = json.loads(result.stdout)
    assert {one["name"]: one["summary"] for one in report["checks"] if one["status"] != "PASSED"} == {
        "rollback": "Rows after a failed statement and ROLLBACK: expected [1], found [1, 2].",
        "current_schema": "The current schema after CREATE SCHEMA: not as expected.",
        "hash": "Snowflake's error 100038.",
        "evidence": "A privilege or an object is missing.",
    }
    assert report["versions"]["snowflake"] == sf.sql("SELECT CURRENT_VERSION()")[0][0]
    assert not re.search("PAYROLL|LOADER|LAB|CONTRACTFORGE|CF_", result.output)


def test_the_grants_that_it_prints_are_enough(sf, doctor):
    checks = ("evidence", "account_usage", "access_history", "tasks")
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS ID", "CREATE ROLE LOADER")
    sf.run(contract())
    sf.server.account_usage.deny()

    def cure(expected, code):
        result = doctor(*checks, role="LOADER")
        assert (troubles(result), result.exit_code) == (expected, code)
        assert json.loads(result.stdout)["left_behind"] == []
        sf.sql("SELECT 1", *json.loads(result.stdout)["grants"])

    cure({"scratch_schema": "FAILED", **dict.fromkeys(checks, "SKIPPED")}, 1)
    sf.sql("GRANT USAGE ON DATABASE CONTRACTFORGE TO ROLE LOADER", f"GRANT USAGE ON SCHEMA {EVIDENCE} TO ROLE LOADER")
    cure({**dict.fromkeys(checks, "WARNED"), "evidence": "FAILED"}, 1)
    cure({}, 0)
    assert sf.evidence("runs", "status") == [("SUCCESS",)]

    sf.sql("CREATE SCHEMA CONTRACTFORGE.CF_RUNTIME", "GRANT USAGE ON SCHEMA CONTRACTFORGE.CF_RUNTIME TO ROLE LOADER")
    result = doctor("procedure", arguments=(), role="LOADER")
    assert result.exit_code == 0
    assert 'GRANT USAGE, CREATE PROCEDURE ON SCHEMA "CONTRACTFORGE"."CF_RUNTIME" TO ROLE "LOADER";' in result.stdout


def test_a_standard_edition_a_missing_warehouse_and_a_failed_drop(sf, doctor):
    sf.server.fail("^CREATE ROW ACCESS POLICY", errno=2, message="Unsupported feature 'ROW ACCESS POLICY'.")
    sf.server.fail("^DROP SCHEMA")
    result = doctor("row_policy")
    assert (troubles(result), result.exit_code) == ({"row_policy": "SKIPPED"}, 0)
    sf.sql(*json.loads(result.stdout)["left_behind"])
    assert troubles(doctor("hash", warehouse="NONE")) == {"warehouse": "FAILED", "hash": "SKIPPED"}
    assert sf.sql("SHOW SCHEMAS LIKE 'CF_DOCTOR%'") == []
    assert doctor("gaurd").exit_code == 2
