import copy
import json
import pickle
import traceback
from datetime import timedelta
from decimal import Decimal

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_contractforge_snowflake.contracts import (
    SCHEMA_KINDS,
    Environment,
    Mode,
    Watermark,
    json_schema,
    load_contract,
    load_environment,
    parse_contract,
    parse_environment,
    resolve_reference,
)
from airflow_provider_contractforge_snowflake.errors import ContractError
from airflow_provider_contractforge_snowflake.planning import plan_contract

RICH = {
    "source": {
        "type": "staged_files",
        "path": "@landing/orders",
        "format": "csv",
        "file_format": "csv_format",
        "watermark": {"column": "at", "lookback": "15 minutes"},
    },
    "target": {"catalog": "lab", "schema": "silver", "table": "orders"},
    "layer": "silver",
    "mode": "historical",
    "merge_keys": "id",
    "scd2_late_arriving_policy": "apply",
    "scd2_apply_as_deletes": False,
    "quality_rules": {
        "accepted_values": {"status": [" new", 1, True]},
        "expressions": [{"name": "positive", "expression": "amount > 0", "severity": "warn"}],
        "custom": {
            "fresh": {"type": "freshness", "column": "at", "max_age_hours": 2},
            "orphans": {"type": "sql", "sql": "SELECT 1 FROM {staging_table}"},
            "theirs": {"type": "dqx", "level": 3},
        },
    },
    "transform": {
        "shape": {"columns": {"a.b": "b", "c": None}, "flatten": True, "arrays": [{"path": "xs", "mode": "explode"}]},
        "deduplicate": {"keys": "id", "order_by": [{"column": "at"}]},
    },
    "execution": {"window": {"column": "at", "start": "2026-01-01", "end": "2026-02-01", "every": "1 day"}},
    "operations": {"technical_owner": "data", "operations": {"criticality": "high"}},
    "access": {"access_policy": {"on_drift": "fail"}, "column_masks": {"email": {"function": "mask"}}},
    "extensions": {"snowflake": {"tag_mode": "validate_only"}, "databricks": {"anything": 1}},
}


def contract(**fields):
    return load_contract({"source": "s", "target": {"table": "t"}, **fields})


def test_a_published_contract_loads_back_with_the_same_declarations():
    original = load_contract(RICH)
    loaded = parse_contract(json.dumps(original.to_mapping()), "@stage/orders.contract.json")
    assert loaded == original == pickle.loads(pickle.dumps(original))
    assert loaded.declares("scd2_late_arriving_policy")
    assert not loaded.declares("schema_policy")
    assert loaded.scd2_apply_as_deletes == "false"
    assert loaded.quality_rules.accepted_values == {"status": [" new", 1, True]}
    assert loaded.quality_rules.custom["fresh"].timezone == "UTC"
    assert loaded.quality_rules.unique_key == []
    assert loaded.source.options == {"file_format": "csv_format"}
    assert loaded.effective_shape.flatten.enabled
    assert (loaded.operations.ownership.technical_owner, loaded.operations.criticality) == ("data", "high")
    assert (loaded.access.on_drift, loaded.access.column_masks[0].column) == ("fail", "email")
    assert loaded.snowflake.annotation_tag_mode == "validate_only"


@pytest.mark.parametrize(
    ("written", "mode", "internal", "keyed"),
    [
        ("Append", Mode.APPEND, "scd0_append", False),
        ("merge-current", Mode.UPSERT, "scd1_upsert", True),
        ("scd1_hash_diff", Mode.HASH_DIFF_UPSERT, "scd1_hash_diff", True),
        ("snapshot_reconcile_soft_delete", Mode.SNAPSHOT, "snapshot_soft_delete", True),
        ("custom:Mine", "custom:Mine", "custom:Mine", False),
    ],
)
def test_modes(written, mode, internal, keyed):
    loaded = load_contract(contract(mode=written).to_mapping()).mode
    assert (loaded, loaded.internal_name, loaded.keyed) == (mode, internal, keyed)


@pytest.mark.parametrize(
    ("source", "kind", "data_format"),
    [
        ("db.s.t", "table", None),
        ({"type": "Stage_Files", "path": "@s", "format": "CSV"}, "staged_files", "csv"),
        ({"type": "parquet", "path": "@s"}, "staged_files", "parquet"),
        ({"type": "json", "path": "@s", "intent": "file_stream"}, "incremental_files", "json"),
        ({"type": "s3", "path": "s3://b/k", "format": "orc"}, "object_storage", "orc"),
        ({"type": "http_csv", "url": "https://example.com/a"}, "http_file", "csv"),
        ({"connector": "postgres", "url": "jdbc:x", "table": "t"}, "jdbc", None),
        ({"type": "stream", "table": "s"}, "stream", None),
    ],
)
def test_source_kinds(source, kind, data_format):
    loaded = contract(source=source).source
    assert (loaded.kind, loaded.data_format) == (kind, data_format)


def table(**fields):
    return {"type": "table", "table": "s", **fields}


@pytest.mark.parametrize(
    ("fields", "watermark"),
    [
        ({}, None),
        ({"watermark_columns": ["a", "b"]}, Watermark(["a", "b"])),
        ({"source": table(watermark={"column": "a", "lookback": "2 Hours"})}, Watermark(["a"], timedelta(hours=2))),
        (
            {"watermark_columns": "a", "source": table(incremental={"lookback": 5, "initial_value": 0})},
            Watermark(["a"], Decimal(5), initial="0"),
        ),
        ({"source": table(incremental={"watermark_column": "a", "watermark_value": 7})}, Watermark(["a"], None, "7")),
    ],
)
def test_watermark_spellings(fields, watermark):
    assert contract(**fields).watermark == watermark


@pytest.mark.parametrize(
    ("flat", "block", "mode"),
    [
        ("validate_only", {"on_drift": "fail"}, "validate_only"),
        ("validate_only", {"mode": "apply"}, "validate_only"),
        ("apply", {"mode": "VALIDATE_ONLY"}, "validate_only"),
        ("apply", {"mode": "ignore"}, "ignore"),
    ],
)
def test_validate_only_is_never_turned_into_apply(flat, block, mode):
    assert contract(access={"mode": flat, "access_policy": block}).access.mode == mode


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"merge_key": None}, "merge_key: unknown field; did you mean 'merge_keys'?"),
        ({"mode": "upsrt"}, "mode: unknown mode 'upsrt'; did you mean 'upsert'?"),
        ({"schema_policy": "additive"}, "schema_policy: unknown value; did you mean 'additive_only'?"),
        ({"target_table": "t"}, "use target.table"),
        ({"merge_keys": ["a,b"]}, "merge_keys: 'a,b' holds a comma"),
        ({"quality_rules": {"accepted_values": {"a": [None]}}}, "besides null"),
        ({"transform": {"deduplicate": {"keys": "a", "order_by": ["at"]}}}, "a column and then asc or desc"),
        ({"source": table(watermark={"column": "a", "lookback": "3m"})}, "lookback: '3m' is not a duration"),
        ({"target": {}}, "target.table: is required"),
        ({"source": {"type": "sql"}}, "source: type sql needs query"),
        ({"source": table(ref="bronze.t")}, "table and ref each name the source"),
        (
            {"source": {"type": "sql", "query": "SELECT * FROM {{ table_ref:t }}"}},
            "source.query: 't' is not a reference",
        ),
        ({"source": {"type": "csv", "path": "@s", "format": "json"}}, "source.format: contradicts type csv"),
        ({"source": table(read={"source_complete": "maybe"})}, "source.read.source_complete: should be true or false"),
        ({"watermark_columns": "a", "source": table(watermark={"column": "b"})}, "contradicts watermark_columns"),
        ({"source": table(watermark={"lookback": "1 hour"})}, "needs a watermark column"),
        ({"source": table(watermark={"column": "a", "lookback": "-1"})}, "lookback: '-1' is not a duration"),
        ({"quality_rules": {"min_rows": True}}, "min_rows: should be a number"),
        (
            {"quality_rules": {"custom": {"f": {"type": "freshness", "column": "a"}}}},
            "custom.f.max_age_hours: is required",
        ),
        ({"quality_rules": {"custom": {"f": {"type": "sql", "sql": "SELECT 1"}}}}, "{staging_table}"),
        ({"quality_rules": {"expressions": [{"name": "a", "expression": "1"}] * 2}}, "'a' is given twice"),
        ({"transform": {"deduplicate": {"keys": "a", "order_by": [{"colum": "a"}]}}}, "order_by[0].colum: unknown"),
        ({"column_mapping": {"a": "Valid_From"}}, "column_mapping.a: 'Valid_From' is reserved"),
        ({"shape": {"parse_json": [{"column": "a", "schema_ref": "x"}]}}, "shape.parse_json[0].schema_ref: 'x' is not"),
        ({"execution": {"window": {"column": "a", "start": "01/02/2026"}}}, "start: '01/02/2026' is not an ISO date"),
        ({"extensions": {"snowflake": {"reviewd": []}}}, "did you mean 'reviewed'?"),
        ({"extensions": {"Snowflake": {"reviewed": []}}}, "did you mean 'snowflake'?"),
        ({"access": {"target": {"table": "other"}}}, "access.target.table: is 'other', but the contract writes 't'"),
    ],
)
def test_faults_name_the_field_and_the_remedy(fields, message):
    with pytest.raises(ContractError) as error:
        contract(**fields)
    assert message in str(error.value)


def test_secrets_stay_out_of_errors_and_reprs():
    source = {"type": "rest_api", "url": "https://example.com?key=hunter2", "auth": {"token": "hunter2"}}
    assert "hunter2" not in repr(contract(source=source))
    for broken in (source | {"auth": "hunter2"}, source | {"tokn": "hunter2"}, source | {"port": "hunter2"}):
        with pytest.raises(ContractError) as error:
            contract(source=broken)
        assert "hunter2" not in "".join(traceback.format_exception(error.value))


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [path] * bool(path) + [place for key, item in children for place in places(item, (*path, key))]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(places(RICH)), st.sampled_from([None, "", "x", 0, -1.5, True, [], [None], [[1]], {}, {"x": {}}]))
def test_any_wrong_value_gives_a_plan_or_a_contract_error(path, value):
    parent = data = copy.deepcopy(RICH)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    try:
        outcome = plan_contract(load_contract(data), Environment()).contract
    except ContractError as error:
        outcome = str(error)
    assert outcome.startswith(("The contract for ", "contract: "))


@pytest.mark.parametrize(
    ("schema", "ref", "expected"),
    [
        ("silver", "bronze.raw", "lab.bronze.raw"),
        ("SHOP_SILVER", "bronze.raw", "lab.SHOP_BRONZE.raw"),
        ("quicksilver", "bronze.raw", "lab.quicksilver.raw"),
        ("silver", {"layer": "bronze", "table": "raw", "schema": "other", "catalog": "db"}, "db.other.raw"),
    ],
)
def test_references_without_a_producer_follow_the_naming_convention(schema, ref, expected):
    loaded = contract(layer="silver", target={"catalog": "lab", "schema": schema, "table": "t"})
    assert str(resolve_reference(loaded, ref).name) == expected


def test_environments():
    wrapped = load_environment(
        {"environment": {"evidence": {"catalog": "OPS"}, "parameters": {"snowflake": {"role": "R"}}}}
    )
    assert (wrapped.evidence.database, wrapped.evidence.schema_, wrapped.snowflake.role) == ("OPS", "CF_EVIDENCE", "R")
    assert load_environment(wrapped.to_mapping()) == wrapped
    with pytest.raises(ContractError, match=r"env.yaml:3: evidence.shema: unknown field; did you mean 'schema'"):
        parse_environment("name: prod\nevidence:\n  shema: X", "env.yaml")
    with pytest.raises(ContractError, match="mode: does not belong here"):
        load_environment({"mode": "append"})


def test_an_environment_as_contractforge_snowflake_publishes_it():
    published = {
        "artifacts": {"uri": None},
        "evidence": {"database": None, "schema": None, "create_schema": True, "store": "snowflake_audit_tables"},
        "parameters": {"snowflake": {"role": None, "task_schema": None, "warehouse": None}},
    }
    environment = parse_environment(json.dumps(published), "t.environment.json")
    assert environment == Environment()
    assert plan_contract(contract(), environment).findings == ()


def test_json_schema_takes_every_spelling_and_refuses_typos():
    for kind in SCHEMA_KINDS:
        jsonschema.Draft202012Validator.check_schema(json_schema(kind))
    validator = jsonschema.Draft202012Validator(json_schema())
    assert [error.message for error in validator.iter_errors(RICH)] == []
    assert validator.is_valid({"source": "s", "target": {"table": "t"}})
    assert not validator.is_valid(RICH | {"merge_key": "id"})
    assert not validator.is_valid(RICH | {"mode": "upsrt"})
