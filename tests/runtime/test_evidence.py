"""What a run records, and the stored formats."""

import json
from pathlib import Path

import pytest

from airflow_provider_contractforge_snowflake import run_snowflake_contract
from airflow_provider_contractforge_snowflake.errors import StateError
from airflow_provider_contractforge_snowflake.evidence import EvidenceStore
from airflow_provider_contractforge_snowflake.evidence.tables import TABLE_NAMES
from tests.helpers import EVIDENCE, contract

REFERENCE = Path(__file__).parents[3] / "shared" / "evidence-tables.json"
INCREMENTAL = contract(watermark_columns="ts")


@pytest.fixture(autouse=True)
def _source(sf):
    sf.sql("CREATE TABLE SRC (ID INT, TS TIMESTAMP_NTZ)", "INSERT INTO SRC VALUES (1, '2026-01-01 10:00:00.5')")


@pytest.mark.skipif(not REFERENCE.exists(), reason="needs the format's reference files")
@pytest.mark.empty_account
def test_the_tables_have_the_formats_columns_in_order(sf):
    sf.run(contract())
    types = {"STRING": "VARCHAR", "BIGINT": "NUMBER", "DOUBLE": "FLOAT", "TIMESTAMP": "TIMESTAMP_NTZ"}
    for table, columns in json.loads(REFERENCE.read_text()).items():
        actual = [(name, type_.split("(")[0]) for name, type_ in sf.types(f'{EVIDENCE}."{table}"').items()]
        assert actual == [(name, types.get(type_.split()[0], type_)) for name, type_ in columns.items()]


def test_a_run_records_itself_its_lineage_and_its_plan(sf):
    described = {"parent_run_id": "p", "run_group_id": "g", "owner": "data", "domain": "sales", "tags": ["daily"]}
    result = sf.run(contract(**described, applied_presets=["preset"]), run_id="r")
    columns = (
        "parent_run_id",
        "run_group_id",
        "contract_owner",
        "contract_domain",
        "contract_tags_json",
        "write_committed",
    )
    assert sf.evidence("runs", *columns) == [("p", "g", "data", "sales", '["daily"]', True)]
    ((started, finished, seconds, metrics),) = sf.evidence(
        "runs", "started_at_utc", "finished_at_utc", "duration_seconds", "metrics_json"
    )
    assert (finished - started).total_seconds() == pytest.approx(seconds, abs=0.5)
    assert finished > started
    assert json.loads(metrics) == result["metrics"]
    event = json.loads(sf.evidence("lineage", "event_json")[0][0])
    assert [dataset["name"] for dataset in event["inputs"] + event["outputs"]] == ["LAB.S.SRC", "LAB.S.T"]
    assert result["metrics"]["write_query_id"] in event["run"]["facets"]["contractforge"]["query_ids"]
    assert [(kind, bool(text)) for kind, text in sf.evidence("explain", "explain_format", "plan_text")] == [
        ("TEXT", True)
    ]
    assert json.loads(sf.evidence("metadata", "source_metadata_json")[0][0])["applied_presets"] == ["preset"]


def test_explain_can_be_off_and_its_failure_fails_nothing(sf):
    assert (
        sf.run(contract(extensions={"snowflake": {"explain_enabled": False}}))["metrics"]["explain_status"] == "SKIPPED"
    )
    sf.server.fail("^EXPLAIN", errno=1003)
    assert sf.run(contract())["metrics"]["explain_status"] == "FAILED"
    assert (len(sf.rows()), sf.evidence("explain", "run_id")) == (2, [])


def test_idempotency_policies(sf):
    def run(policy, run_id):
        return sf.run(
            contract(idempotency_key="day {{ param:d }}", idempotency_policy=policy), run_id=run_id, parameters={"d": 1}
        )

    run("skip_if_success", "first")
    skipped = run("rerun_if_failed", "second")
    assert (skipped["status"], skipped["skipped_by_run_id"]) == ("SKIPPED", "first")
    with pytest.raises(StateError, match="first already succeeded with the idempotency key 'day 1'"):
        run("fail_if_success", "third")
    run("always_run", "fourth")
    assert len(sf.rows()) == 2
    assert ("second", "idempotency_key_already_succeeded") in sf.evidence("runs", "run_id", "skip_reason")


def test_the_callers_session_is_left_as_it_was(sf):
    sf.sql(
        "ALTER SESSION SET QUERY_TAG = 'mine'",
        "CREATE WAREHOUSE OTHER",
        f"USE WAREHOUSE {(mine := sf.connection.warehouse)}",
    )
    result = sf.run(
        INCREMENTAL, environment={"adapter": "snowflake", "parameters": {"snowflake": {"warehouse": "other"}}}
    )
    assert result["metrics"]["snowflake"]["warehouse"] == "OTHER"
    assert sf.sql("SELECT CURRENT_WAREHOUSE(), CURRENT_DATABASE(), CURRENT_SCHEMA()") == [(mine, "LAB", "S")]
    assert sf.server.statements[-1].query_tag == "mine"
    tables = {row[1] for row in sf.sql(f"SHOW TABLES IN SCHEMA {EVIDENCE}")}
    assert {name for name in tables if not name.startswith("cf_guard_")} == set(TABLE_NAMES.values())


@pytest.mark.parametrize("evidence_exists", [False, True])
@pytest.mark.empty_account
def test_the_callers_open_transaction_is_not_committed(sf, evidence_exists):
    if evidence_exists:
        sf.run(contract())
    sf.sql("BEGIN", "DELETE FROM SRC")
    with pytest.raises(StateError, match="open transaction"):
        sf.run(contract())
    sf.sql("ROLLBACK")
    assert len(sf.rows("SRC")) == 1


def test_a_snowpark_session_runs_the_same_engine(sf):
    session = sf.snowpark()
    assert [
        run_snowflake_contract(contract=INCREMENTAL, session=session)["metrics"]["rows_read"] for _ in range(2)
    ] == [1, 0]


def test_a_dropped_evidence_table_is_made_again(sf):
    sf.run(contract())
    sf.sql(f'DROP TABLE {EVIDENCE}."ctrl_ingestion_lineage"')
    sf.run(contract())
    assert (len(sf.rows()), len(sf.evidence("lineage", "run_id"))) == (2, 1)


@pytest.mark.empty_account
def test_validate_only_ddl_creates_nothing_and_shows_the_ddl(sf):
    with pytest.raises(StateError, match="CREATE TABLE IF NOT EXISTS"):
        sf.run(contract(), environment={"adapter": "snowflake", "evidence": {"validate_only_ddl": True}})
    assert sf.sql("SHOW DATABASES LIKE 'CONTRACTFORGE'") == []


def test_evidence_in_a_newer_format_is_refused(sf):
    sf.run(contract())
    sf.sql(f'UPDATE {EVIDENCE}."ctrl_ingestion_runs" SET "ctrl_schema_version" = 3')
    with pytest.raises(StateError, match="format 3, and this release reads formats up to 2"):
        sf.run(contract())
    assert len(sf.evidence("runs", "run_id")) == len(sf.rows()) == 1


def as_the_peer_left_it(sf, *values):
    """A lower-case target, only the format's own tables, and a state row for each watermark value."""
    kinds = [kind for kind, name in TABLE_NAMES.items() if name.startswith("ctrl_")]
    sf.sql(
        "CREATE DATABASE CONTRACTFORGE",
        f"CREATE SCHEMA {EVIDENCE}",
        *EvidenceStore(*EVIDENCE.split(".")).table_ddl(kinds),
    )
    sf.sql("USE SCHEMA LAB.S", 'CREATE TABLE "t" AS SELECT * FROM SRC')
    sf.connection.cursor().executemany(
        f'INSERT INTO {EVIDENCE}."ctrl_ingestion_state" ("target_table", "watermark_column", "watermark_value", '
        """"last_status", "last_updated_at_utc") VALUES ('"LAB"."S"."t"', 'TS', %s, 'SUCCESS', %s)""",
        [(value, f"2026-02-0{day}") for day, value in enumerate(values, 1)],
    )
    return {**INCREMENTAL, "target": {"catalog": "LAB", "schema": "S", "table": "t"}}


@pytest.mark.parametrize(
    "values", [["2026-01-01 10:00:00.500000"], ["2025-01-01 00:00:00", "2026-01-01 10:00:00.500000", None]]
)
@pytest.mark.empty_account
def test_the_peers_watermark_and_target_are_picked_up(sf, values):
    migrated = as_the_peer_left_it(sf, *values)
    sf.sql("INSERT INTO SRC VALUES (2, '2026-01-02')")
    assert [sf.run(migrated)["metrics"]["rows_read"] for _ in range(2)] == [1, 0]
    assert sf.rows('"t"') == sf.rows("SRC")


@pytest.mark.empty_account
def test_the_peers_shared_watermark_is_not_given_to_a_second_contract_unasked(sf):
    migrated = as_the_peer_left_it(sf, "2026-01-01 10:00:00.500000")
    sf.run(migrated)
    sf.sql("CREATE TABLE OTHER LIKE SRC")
    with pytest.raises(StateError, match="initial_value"):
        sf.run({**migrated, "source": {"type": "table", "table": "LAB.S.OTHER", "name": "other"}})


def test_an_uneventful_run_has_no_warnings_whatever_its_plan_notes(sf):
    declared = contract(source={"type": "sql", "query": "SELECT 1 AS ID"}, mode="overwrite")

    result = sf.run(declared)

    assert (result["planning_status"], result["warnings"]) == ("SUPPORTED_WITH_WARNINGS", [])
