"""Inputs on which similar tools have gone wrong, where no feature's own tests hold them."""

from datetime import timedelta

import pytest

from airflow_provider_contractforge_snowflake import reconcile_snowflake_cost_evidence
from airflow_provider_contractforge_snowflake.errors import QualityError
from tests.helpers import EVIDENCE, contract

KINDS = [
    "runs",
    "state",
    "quality",
    "quarantine",
    "errors",
    "schema_changes",
    "annotations",
    "access",
    "lineage",
    "operations",
    "explain",
    "cost",
]


def test_every_kind_of_evidence_is_written_and_joins_its_run(sf):
    sf.sql("CREATE ROLE ANALYST", "CREATE TABLE SRC (ID INT)", "INSERT INTO SRC VALUES (1), (NULL)")
    declared = contract(
        quality_rules={"not_null": "id"},
        annotations={"table": {"description": "Orders"}},
        access={"grants": [{"principal": "analyst", "privileges": ["select"]}]},
        operations={"criticality": "high"},
    )
    with pytest.raises(QualityError):
        sf.run(declared, run_id="r")
    sf.run({**declared, "on_quality_fail": "quarantine"}, run_id="r")
    sf.server.advance_clock(timedelta(hours=9))
    reconcile_snowflake_cost_evidence(session=sf.connection, run_id="r")
    found = {kind: set(sf.evidence(kind, "last_run_id" if kind == "state" else "run_id")) for kind in KINDS}
    assert found == {kind: {("r",)} for kind in KINDS}
    targets = " UNION ".join(f'''SELECT "target_table" FROM {EVIDENCE}."ctrl_ingestion_{kind}"''' for kind in KINDS)
    assert sf.sql(targets) == [('"LAB"."S"."T"',)]


def test_a_null_among_the_accepted_values_is_not_taken_for_any_value(sf):
    sf.sql("CREATE TABLE SRC AS SELECT COLUMN1 AS V FROM VALUES ('a'), (NULL), ('b')")
    sf.run(contract(quality_rules={"accepted_values": {"v": ["a", None]}}, on_quality_fail="quarantine"))
    assert sf.rows() == [("a",), (None,)]


def test_a_key_that_vanishes_from_a_history_and_returns_unchanged_has_two_periods(sf):
    history = contract(
        mode="historical",
        merge_keys="id",
        scd2_effective_from_column="at",
        scd2_late_arriving_policy="apply",
        scd2_apply_as_deletes="gone",
        scd2_change_columns="v",
    )
    for day, gone in enumerate((False, True, False), 1):
        sf.sql(f"CREATE OR REPLACE TABLE SRC AS SELECT 1 AS ID, 'a' AS V, {gone} AS GONE, '2026-01-0{day}'::DATE AS AT")
        sf.run(history)
    assert sf.rows(columns="DAY(VALID_FROM), DAY(VALID_TO), IS_CURRENT") == [(1, 2, False), (3, None, True)]


def test_a_project_and_its_environment_as_people_save_them(sf, tmp_path):
    files = {
        "project.yaml": "name: NO\nenvironments: {on: env.yaml}\ndefaults: {catalog: LAB, schema: S, mode: Overwrite}\n"
        "execution_order:\n  - name: 010\n    contracts: {on: t.ingestion.yaml}\n",
        "env.yaml": "name: 2026-01-31\nadapter: Snowflake\nevidence: {database: LAB, schema: NO}\n",
        "t.ingestion.yaml": "source: LAB.S.SRC\ntarget: {table: T}\n"
        "quality_rules:\n  accepted_values: {v: [NO, 010]}\n",
    }
    for (name, text), encoding in zip(files.items(), ("utf-8-sig", "utf-16", "utf-8-sig"), strict=True):
        (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    sf.sql("CREATE TABLE SRC (V VARCHAR)", "INSERT INTO SRC VALUES ('NO'), ('010')")
    for _ in range(2):
        sf.run(tmp_path / "t.ingestion.yaml")
    assert sf.rows() == [("010",), ("NO",)]
    assert sf.rows('LAB."NO"."ctrl_ingestion_runs"', '"status"') == [("SUCCESS",)] * 2
