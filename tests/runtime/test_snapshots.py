"""snapshot_reconcile_soft_delete."""

import hashlib

import pytest

from airflow_provider_contractforge_snowflake.errors import PlanError, QualityError
from tests.helpers import contract

STATE = "ID, V, IS_ACTIVE, DELETED_AT IS NOT NULL"


def snapshot(sf, values, settings=None, **fields):
    sf.sql(
        "CREATE OR REPLACE TABLE SRC (ID INT, V VARCHAR)", f"INSERT INTO SRC VALUES {values}" if values else "SELECT 1"
    )
    source = {"type": "table", "table": "SRC", "read": {"source_complete": True}}
    declared = {"source": source, "merge_keys": "id", "extensions": {"snowflake": settings or {}}, **fields}
    return sf.run(contract(mode="snapshot_reconcile_soft_delete", **declared))["metrics"]


def test_a_missing_key_is_marked_and_revived_when_it_returns_unchanged(sf):
    snapshot(sf, "(1, 'a'), (2, 'b')")
    metrics = snapshot(sf, "(2, 'b'), (3, 'c')")
    assert sf.rows(columns=STATE) == [(1, "a", False, True), (2, "b", True, False), (3, "c", True, False)]
    assert [metrics[f"rows_{name}"] for name in ("inserted", "updated", "deleted", "unchanged")] == [1, 0, 1, 1]
    assert snapshot(sf, "(2, 'b'), (3, 'c')")["rows_affected"] == 0
    snapshot(sf, "(1, 'a'), (2, 'B'), (3, 'c')")
    assert sf.rows(columns=STATE) == [(1, "a", True, False), (2, "B", True, False), (3, "c", True, False)]


def test_a_quarantined_key_is_not_missing(sf):
    snapshot(sf, "(1, 'a'), (2, 'b')")
    snapshot(sf, "(1, NULL), (2, 'b'), (NULL, 'x')", on_quality_fail="quarantine", quality_rules={"not_null": "v"})
    assert sf.rows(columns=STATE) == [(1, "a", True, False), (2, "b", True, False)]


def test_an_empty_snapshot_needs_leave(sf):
    snapshot(sf, "(1, 'a')")
    with pytest.raises(QualityError, match="allow_empty_snapshot"):
        snapshot(sf, "")
    assert snapshot(sf, "", {"allow_empty_snapshot": True})["rows_deleted"] == 1


def test_the_share_of_deleted_keys_can_be_capped(sf):
    snapshot(sf, "(1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')")
    with pytest.raises(QualityError, match="3 of 4 active keys are missing"):
        snapshot(sf, "(1, 'changed')", {"max_delete_ratio": 0.5})
    assert snapshot(sf, "(1, 'a'), (2, 'b')", {"max_delete_ratio": 0.5})["rows_deleted"] == 2


@pytest.mark.parametrize("fields", [{"watermark_columns": "id"}, {"filter_expression": "id > 0"}, {"source": "SRC"}])
def test_a_partial_source_is_refused(sf, fields):
    with pytest.raises(PlanError):
        snapshot(sf, "(1, 'a')", **fields)


def test_a_plain_table_becomes_a_snapshot_target(sf):
    sf.sql("CREATE TABLE T (ID INT, V VARCHAR)", "INSERT INTO T VALUES (1, 'a'), (2, 'b')")
    snapshot(sf, "(1, 'a')")
    assert sf.rows(columns=STATE) == [(1, "a", True, False), (2, "b", False, True)]


def test_the_row_hash_is_the_documented_one(sf):
    query = (
        "SELECT 7 AS ID, 'é|' AS S, NULL::INT AS NOTHING, 1.50::NUMBER(5,2) AS N, TRUE AS B, '2026-01-02'::DATE AS D, "
        "'2026-01-02 03:04:05.678'::TIMESTAMP_NTZ AS TS, '2026-01-02 03:04:05 +02:00'::TIMESTAMP_TZ AS TZ, "
        """'01:02:03'::TIME AS TM, TO_BINARY('CAFE', 'HEX') AS BIN, PARSE_JSON('{"a": 1}') AS J"""
    )
    snapshot(sf, "", source={"type": "sql", "query": query, "read": {"source_complete": True}})
    text = (
        "1:7|2:é||-|4:1.50|4:true|10:2026-01-02|29:2026-01-02 03:04:05.678000000|"
        '36:2026-01-02 01:04:05.000000000 +00:00|18:01:02:03.000000000|4:CAFE|7:{"a":1}'
    )
    assert sf.rows(columns="ROW_HASH") == [(hashlib.sha256(text.encode()).hexdigest(),)]


def test_a_target_may_have_a_short_name_and_a_local_deletion_time(sf):
    sf.sql("CREATE TABLE B (ID INT, V VARCHAR, IS_ACTIVE BOOLEAN, DELETED_AT TIMESTAMP_LTZ, ROW_HASH VARCHAR)")
    for values in ("(1, 'a'), (2, 'b')", "(2, 'b')"):
        snapshot(sf, values, target={"table": "B"})
    assert sf.rows("B", STATE) == [(1, "a", False, True), (2, "b", True, False)]
