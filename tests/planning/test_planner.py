import json

import pytest

from airflow_provider_contractforge_snowflake.contracts import load_contract, load_environment
from airflow_provider_contractforge_snowflake.errors import PlanError
from airflow_provider_contractforge_snowflake.planning import plan_contract

SNAPSHOT = {"mode": "snapshot_reconcile_soft_delete", "merge_keys": "id"}
COMPLETE = {"type": "table", "table": "s", "read": {"source_complete": True}}
STREAM = {"type": "stream", "table": "s"}
NEW_FILES = {"type": "incremental_files", "path": "@s/in", "format": "json"}
WINDOW = {"window": {"column": "at", "start": "2026-01-01", "end": "2026-01-03", "every": "1 day"}}
POLICIES = {"scd2_late_arriving_policy": "apply", "scd2_apply_as_deletes": "FALSE", "scd2_effective_from_column": "at"}
EXPLODE = [{"path": "a", "mode": "explode"}, {"path": "b", "mode": "explode"}]


def plan(environment=None, **fields):
    return plan_contract(
        load_contract({"source": "s", "target": {"table": "t"}, **fields}), load_environment(environment)
    )


def ours(**settings):
    return {"snowflake": settings}


def codes(findings):
    return [finding.code for finding in findings]


def test_a_plain_contract_has_steps_and_no_findings():
    result = plan(mode="upsert", merge_keys="id", filter_expression="a > 1", quality_rules={"not_null": "id"})
    result.require_runnable()
    shown = json.loads(json.dumps(result.to_dict()))
    assert (shown["status"], shown["subtarget"], shown["warnings"]) == ("SUPPORTED", "snowflake_sql_warehouse", [])
    names = [step["name"] for step in shown["plan"]["steps"]]
    assert names == ["read_source", "transform", "quality", "write_target", "record_evidence"]


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({"mode": "upsert"}, "MERGE_KEYS_REQUIRED", "mode"),
        ({"mode": "hash_diff_upsert", "merge_keys": "id"}, "HASH_KEYS_REQUIRED", "mode"),
        ({"mode": "custom:mine"}, "CUSTOM_MODE", "mode"),
        ({"scd2_sequence_by": "at"}, "SCD2_FIELDS_ON_NON_SCD2_MODE", "scd2_sequence_by"),
        (
            {"mode": "historical", "merge_keys": "id", "scd2_late_arriving_policy": "reject"},
            "SCD2_SEQUENCE_BY_REQUIRED",
            "scd2_late_arriving_policy",
        ),
        (SNAPSHOT, "SNAPSHOT_SOURCE_COMPLETE_REQUIRED", "mode"),
        (
            SNAPSHOT | {"source": COMPLETE | {"read": {"full_snapshot": "no"}}},
            "SNAPSHOT_SOURCE_COMPLETE_REQUIRED",
            "mode",
        ),
        (SNAPSHOT | {"source": COMPLETE, "watermark_columns": "at"}, "SNAPSHOT_OF_PARTIAL_SOURCE", "watermark_columns"),
        (SNAPSHOT | {"source": COMPLETE, "filter_expression": "a"}, "SNAPSHOT_OF_PARTIAL_SOURCE", "filter_expression"),
        (SNAPSHOT | {"source": COMPLETE, "execution": WINDOW}, "SNAPSHOT_OF_PARTIAL_SOURCE", "execution.window"),
        (SNAPSHOT | {"source": COMPLETE | STREAM}, "SNAPSHOT_OF_PARTIAL_SOURCE", "source.type"),
        ({"mode": "overwrite", "watermark_columns": "at"}, "OVERWRITE_OF_PARTIAL_SOURCE", "watermark_columns"),
        ({"mode": "overwrite", "source": STREAM}, "OVERWRITE_OF_PARTIAL_SOURCE", "source.type"),
        ({"mode": "overwrite", "source": NEW_FILES}, "OVERWRITE_OF_PARTIAL_SOURCE", "source.type"),
        ({"source": STREAM, "execution": WINDOW}, "WINDOW_OF_CONSUMED_SOURCE", "execution.window"),
        ({"source": NEW_FILES | {"format": "delta"}}, "FILE_FORMAT_UNSUPPORTED", "source.format"),
        (
            {"source": {"type": "staged_files", "path": "@s", "format": "xls"}},
            "FILE_FORMAT_UNSUPPORTED",
            "source.format",
        ),
        ({"source": NEW_FILES | {"path": "/Volumes/x"}}, "FILE_PATH_UNSUPPORTED", "source.path"),
        ({"source": NEW_FILES | {"state": {"storage": "job_local"}}}, "FILE_STATE_UNSUPPORTED", "source.state.storage"),
        ({"source": {"type": "delta", "path": "s3://b/t"}}, "DELTA_SOURCE", "source"),
        ({"source": {"type": "db2", "url": "jdbc:x", "table": "t"}}, "JDBC_SOURCE", "source"),
        ({"source": {"type": "kafka_bounded", "topic": "t"}}, "KAFKA_SOURCE", "source"),
        ({"source": {"type": "eventhubs_bounded"}}, "EVENTHUBS_SOURCE", "source"),
        ({"source": {"type": "tabel", "table": "t"}}, "UNKNOWN_SOURCE", "source"),
        ({"source": {"type": "delta_share"}}, "SOURCE_TABLE_REQUIRED", "source.table"),
        ({"source": {"type": "rest_api", "url": "ftp://example.com"}}, "HTTP_REQUEST_UNSUPPORTED", "source.url"),
        ({"source": {"type": "sql", "query": "SELECT '{{ secret:a/b }}'"}}, "SECRET_IN_SQL", "source.query"),
        ({"source": {"type": "sql", "query": "DELETE FROM t"}}, "INVALID_SQL", "source.query"),
        ({"filter_expression": "a) OR (b"}, "INVALID_SQL", "filter_expression"),
        ({"transform": {"derive": {"a": "1; SELECT 2"}}}, "INVALID_SQL", "transform.derive.a"),
        (
            {"on_quality_fail": "quarantine", "quality_rules": {"expressions": [{"name": "a", "expression": "'open"}]}},
            "INVALID_SQL",
            "quality_rules.expressions[0].expression",
        ),
        ({"source": COMPLETE | {"filter": "a > 1"}}, "FIELD_UNSUPPORTED", "source.filter"),
        ({"source": COMPLETE | {"watermark": {"colum": "at"}}}, "FIELD_UNSUPPORTED", "source.watermark.colum"),
        ({"transform": {"custom": {"name": "notebook"}}}, "CUSTOM_TRANSFORM", "transform.custom"),
        ({"shape": {"arrays": EXPLODE[:1]}}, "EXPLODE_ON_BRONZE", "shape.arrays[0]"),
        (
            {"layer": "silver", "shape": {"arrays": [EXPLODE[0] | {"allow_cartesian": True}, EXPLODE[1]]}},
            "CARTESIAN_EXPLODE",
            "shape.arrays[1]",
        ),
        (
            {"quality_rules": {"custom": {"a": {"type": "dqx", "x": 1}}}},
            "CUSTOM_RULE_UNSUPPORTED",
            "quality_rules.custom.a",
        ),
        (
            {"access": {"grants": [{"principal": "r", "privileges": "ownership"}]}},
            "UNKNOWN_PRIVILEGE",
            "access.grants[0].privileges",
        ),
        ({"idempotency_policy": "skip_if_success"}, "IDEMPOTENCY_KEY_REQUIRED", "idempotency_policy"),
        (
            {"extensions": ours(subtarget="snowflake_snowpark")},
            "SUBTARGET_UNSUPPORTED",
            "extensions.snowflake.subtarget",
        ),
        ({"environment": {"adapter": "aws"}}, "ENVIRONMENT_FOR_OTHER_ADAPTER", "environment.adapter"),
        (
            {"environment": {"capabilities": {"forbid": "append"}}},
            "CAPABILITY_REFUSED",
            "environment.capabilities.forbid",
        ),
        (
            {"environment": {"capabilities": {"require": "jdbc_source"}}},
            "CAPABILITY_REFUSED",
            "environment.capabilities.require",
        ),
    ],
)
def test_blockers(fields, code, field):
    result = plan(**fields)
    assert [(finding.code, finding.field) for finding in result.blockers] == [(code, field)]
    assert (result.status, result.plan) == ("UNSUPPORTED", ())
    with pytest.raises(PlanError, match=code):
        result.require_runnable()


@pytest.mark.parametrize(
    "fields",
    [
        {"mode": "overwrite", "execution": WINDOW},
        SNAPSHOT | {"source": COMPLETE},
        {"schema_policy": "permissive", "extensions": ours(reviewed="type_widening") | {"databricks": {"a": 1}}},
        {"source": STREAM, "extensions": ours(reviewed=["STREAM_SOURCE", "REDACTED_STREAM_ROWS"])},
        {"mode": "hash_diff_upsert", "merge_keys": "id", "hash_strategy": "all_columns_except"},
        {"source": {"type": "sql", "query": "SELECT ';' FROM {{ table_ref:bronze.t }}; -- done"}},
        {"source": {"type": "iceberg_table", "table": "t"}},
        {"environment": {"capabilities": {"require": ["upsert", "snowflake_task_graph"], "forbid": "overwrite"}}},
    ],
)
def test_contracts_that_run(fields):
    result = plan(**fields)
    assert result.runnable
    assert not {"FIELD_HAS_NO_EFFECT", "NOTHING_TO_REVIEW"} & set(codes(result.warnings))


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"hash_keys": "a"}, "hash_keys"),
        ({"merge_keys": "a"}, "merge_keys"),
        ({"source": COMPLETE | {"host": "db"}}, "source.host"),
        ({"on_quality_fail": "warn"}, "on_quality_fail"),
        ({"extensions": ours(lock_enabled=True)}, "extensions.snowflake.lock_enabled"),
        ({"extensions": ours(max_delete_ratio=0)}, "extensions.snowflake.max_delete_ratio"),
        ({"execution": {"catchup": {"every": "1 day"}}}, "execution.catchup"),
        ({"shape": {"flatten": {"separator": "__"}}}, "shape.flatten"),
        ({"environment": {"defaults": {"catalog": "x"}}}, "environment.defaults"),
    ],
)
def test_a_field_without_effect_is_a_warning(fields, field):
    result = plan(**fields)
    assert [(finding.code, finding.field) for finding in result.findings] == [("FIELD_HAS_NO_EFFECT", field)]
    assert result.status == "SUPPORTED_WITH_WARNINGS"


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"source": STREAM}, "STREAM_SOURCE"),
        ({"source": NEW_FILES}, "INCREMENTAL_FILES"),
        ({"source": {"type": "csv", "path": "@s"}}, "FILE_SHORTHAND"),
        ({"source": {"type": "http_csv", "url": "https://example.com/a"}}, "HTTP_FILE"),
        ({"shape": {"flatten": True}}, "NESTED_SHAPE"),
        ({"access": {"revoke_unmanaged": True}}, "REVOKE_UNMANAGED"),
    ],
)
def test_a_review_item_runs_once_acknowledged(fields, code):
    with pytest.raises(PlanError, match=rf"REVIEW_REQUIRED(?s:.*)extensions.snowflake.reviewed: \[{code}\]"):
        plan(**fields).require_runnable()
    reviewed = plan(**fields, extensions=ours(reviewed=[code]))
    assert (reviewed.status, codes(reviewed.warnings)) == ("SUPPORTED_WITH_WARNINGS", [code])


def test_a_review_lifts_only_the_review_item_that_it_names():
    assert plan(mode="upsert", extensions=ours(reviewed="MERGE_KEYS_REQUIRED")).status == "UNSUPPORTED"
    misspelled = plan(source=STREAM, extensions=ours(reviewed="STREAM_SORCE"))
    assert misspelled.status == "REVIEW_REQUIRED"
    assert "Did you mean 'STREAM_SOURCE'?" in misspelled.warnings[-1].message


@pytest.mark.parametrize("missing", POLICIES)
def test_historical_needs_review_until_its_policies_are_declared(missing):
    history = {"mode": "historical", "merge_keys": "id"}
    result = plan(**history, **{name: value for name, value in POLICIES.items() if name != missing})
    assert result.status == "REVIEW_REQUIRED"
    assert f"Not declared: {missing}." in result.warnings[0].message
    assert plan(**history, **POLICIES).status == "SUPPORTED"


@pytest.mark.parametrize(
    ("fields", "fallback", "status", "subtarget"),
    [
        ({"source": NEW_FILES}, None, "REVIEW_REQUIRED", "snowpipe"),
        ({"source": STREAM}, None, "REVIEW_REQUIRED", "streams_tasks"),
        ({"source": NEW_FILES, "quality_rules": {"min_rows": 1}}, None, "UNSUPPORTED", "sql_warehouse"),
        ({}, "fail", "UNSUPPORTED", "sql_warehouse"),
        ({}, "scheduled", "SUPPORTED_WITH_WARNINGS", "sql_warehouse"),
        ({}, "review_required", "REVIEW_REQUIRED", "sql_warehouse"),
        ({}, "batch_incremental", "UNSUPPORTED", "sql_warehouse"),
        ({"watermark_columns": "at"}, "batch_incremental", "SUPPORTED_WITH_WARNINGS", "sql_warehouse"),
    ],
)
def test_continuous_execution_and_its_fallbacks(fields, fallback, status, subtarget):
    result = plan(**fields, execution={"preferred": "continuous", "fallback": fallback})
    assert (result.status, result.subtarget) == (status, f"snowflake_{subtarget}")
