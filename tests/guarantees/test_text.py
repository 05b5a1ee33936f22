"""Whatever a user writes as a name or a value reaches Snowflake as that name or value."""

import json

import pytest

from airflow_provider_contractforge_snowflake.errors import ContractError, PlanError
from airflow_provider_contractforge_snowflake.sql.quoting import quote
from tests.helpers import contract

HOSTILE = ['x"; DROP TABLE SRC; --', "O'Neil\\", "C:\\temp\\new", "a\nb /* $$ %s ? :1 {x}", "é😀.a"]


@pytest.mark.parametrize("text", HOSTILE)
@pytest.mark.parametrize("mode", ["append", "hash_diff_upsert", "historical", "snapshot_reconcile_soft_delete"])
def test_hostile_text_in_every_name_and_value(sf, mode, text):
    name, renamed, derived, key = (quote(f"{text}{suffix}") for suffix in ("", " 2", " 3", " 4"))
    sf.sql(
        f"CREATE SCHEMA {name}", f"CREATE TABLE {name}.{name} ({name} VARCHAR, V VARCHAR)", "CREATE TABLE SRC (A INT)"
    )
    value = f"HEX_DECODE_STRING('{text.encode().hex()}')"
    sf.sql(f"INSERT INTO {name}.{name} SELECT {value}, {value} UNION ALL SELECT 'bad', 'bad'")
    source = {"type": "table", "table": f"LAB.{name}.{name}", "name": text, "system": text}
    by_mode = {
        "append": {"watermark_columns": renamed},
        "hash_diff_upsert": {"merge_keys": renamed, "hash_keys": derived},
        "historical": {"merge_keys": renamed, "scd2_change_columns": derived, "scd2_sequence_by": key},
        "snapshot_reconcile_soft_delete": {
            "merge_keys": renamed,
            "source": {**source, "read": {"source_complete": True}},
        },
    }
    declared = contract(
        **{"source": source, **by_mode[mode]},
        target={"schema": name, "table": renamed},
        mode=mode,
        column_mapping={name: renamed},
        transform={
            "derive": {derived: "{{ param:p }}"},
            "composite_keys": {key: [renamed]},
            "deduplicate": {"keys": renamed, "order_by": [{"column": derived}]},
        },
        on_quality_fail="quarantine",
        quality_rules={
            "accepted_values": {renamed: [text]},
            "expressions": [{"name": text, "expression": "v <> 'bad'", "message": text}],
        },
        extensions={"snowflake": {"reviewed": ["HISTORICAL_POLICIES_UNDECLARED"] * (mode == "historical")}},
        **dict.fromkeys(("description", "owner", "idempotency_key", "run_group_id"), text),
    )
    for run_id in (text, f"{text} again"):
        sf.run(declared, run_id=run_id, parameters={"p": text})
    assert sf.rows(f"{name}.{renamed}", f"{renamed}, V, {derived}") == [(text, text, text)]
    assert sf.evidence("runs", "run_id", "contract_description", "idempotency_key", "run_group_id")[0] == (text,) * 4
    assert (text, text) in sf.evidence("quality", "rule_name", "message")
    assert json.loads(sf.evidence("quarantine", "record_payload")[0][0])[f"{text} 2"] == "bad"
    assert json.loads(sf.evidence("lineage", "event_json")[0][0])["outputs"][0]["name"] == f"LAB.{text}.{text} 2"
    assert sf.rows("SRC") == []


@pytest.mark.parametrize(
    "sql",
    [
        "TRUE; DROP TABLE SRC",
        "TRUE) OR (TRUE",
        "a = 'open",
        "TRUE /* open",
        "TRUE /* /* */ ) OR (TRUE */",
        "TRUE {# ) #}",
    ],
)
@pytest.mark.parametrize(
    "place",
    [
        lambda sql: {"filter_expression": sql},
        lambda sql: {"transform": {"derive": {"b": sql}}},
        lambda sql: {"transform": {"cast": {"a": sql}}},
        lambda sql: {"transform": {"deduplicate": {"keys": "a", "order_by": sql}}},
        lambda sql: {"quality_rules": {"expressions": [{"name": "r", "expression": sql}]}},
        lambda sql: {"source": {"type": "sql", "query": f"SELECT * FROM SRC WHERE {sql}"}},
    ],
)
def test_sql_cannot_reach_outside_its_place(sf, place, sql):
    with sf.watching() as sent, pytest.raises((ContractError, PlanError)):
        sf.run(contract(**place(sql)))
    # Only the record of a refusal is written.
    assert not [statement for statement in sent if sql in statement and not statement.startswith("INSERT ALL")]
