"""A Snowflake stream as a source."""

import pytest

from airflow_provider_contractforge_snowflake.errors import QualityError, SourceError
from tests.helpers import contract

UPSERT = {"mode": "upsert", "merge_keys": "id"}


def from_stream(table="CHANGES", read=None, **fields):
    source = {"type": "stream", "table": table, "read": read or {}}
    return contract(source=source, extensions={"snowflake": {"reviewed": ["STREAM_SOURCE"]}}, **fields)


@pytest.fixture(autouse=True)
def _stream(sf):
    sf.sql(
        "CREATE TABLE SRC (ID INT, V VARCHAR)",
        "CREATE STREAM CHANGES ON TABLE SRC",
        "INSERT INTO SRC VALUES (1, 'a'), (2, 'b')",
    )


@pytest.mark.parametrize("mode", [{}, UPSERT])
def test_each_change_is_read_once(sf, mode):
    assert [sf.run(from_stream(**mode))["metrics"]["rows_read"] for _ in range(2)] == [2, 0]
    sf.sql("INSERT INTO SRC VALUES (3, 'c')")
    sf.run(from_stream(**mode))
    assert sf.rows() == sf.rows("SRC")


@pytest.mark.parametrize("target_exists", [False, True])
def test_a_failed_gate_or_a_dry_run_loses_no_change(sf, target_exists):
    if target_exists:
        sf.sql("CREATE TABLE T LIKE SRC")
    with pytest.raises(QualityError):
        sf.run(from_stream(quality_rules={"accepted_values": {"v": "a"}}))
    assert sf.run(from_stream(), dry_run=True)["metrics"]["rows_read"] == 2
    assert len(sf.sql("SHOW TABLES LIKE 'T'")) == target_exists
    result = sf.run(from_stream(quality_rules={"not_null": "v"}))
    assert (sf.rows(), len(result["metrics"]["quality_results"])) == (sf.rows("SRC"), 1)


def test_deletes_are_reported_and_not_applied_unless_asked(sf):
    sf.run(from_stream(**UPSERT))
    sf.sql("UPDATE SRC SET V = 'A' WHERE ID = 1", "DELETE FROM SRC WHERE ID = 2")
    result = sf.run(from_stream(**UPSERT))
    assert sf.rows() == [(1, "A"), (2, "b")]
    assert (result["metrics"]["source"]["deletes_read"], result["warnings"][-1]["code"]) == (1, "STREAM_DELETES_KEPT")


@pytest.mark.parametrize("mode", [UPSERT, {"mode": "hash_diff_upsert", "merge_keys": "id", "hash_keys": "v"}])
def test_applied_deletes_mirror_the_source(sf, mode):
    mirror = from_stream(read={"apply_deletes": True}, **mode)
    sf.sql("INSERT INTO SRC VALUES (3, 'c'), (4, 'd')")
    sf.run(mirror)
    sf.sql(
        "DELETE FROM SRC WHERE ID IN (1, 2)",
        "INSERT INTO SRC VALUES (2, 'back')",
        "UPDATE SRC SET ID = 30 WHERE ID = 3",
    )
    assert sf.run(mirror)["metrics"]["rows_deleted"] == 2
    assert sf.rows() == sf.rows("SRC")


def test_a_delete_closes_a_version(sf):
    history = from_stream(read={"apply_deletes": True}, mode="historical", merge_keys="id")
    history["extensions"]["snowflake"]["reviewed"].append("HISTORICAL_POLICIES_UNDECLARED")
    sf.run(history)
    sf.sql("UPDATE SRC SET V = 'A' WHERE ID = 1", "DELETE FROM SRC WHERE ID = 2")
    sf.run(history)
    assert sf.rows(columns="ID, V, CHANGED_COLUMNS") == [(1, "A", None), (1, "a", "V"), (2, "b", "DELETE")]


def test_a_table_is_no_stream(sf):
    with pytest.raises(SourceError, match="is not a stream"):
        sf.run(from_stream("SRC"))
