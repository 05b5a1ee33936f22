"""select, rename, cast, standardize, derive, filter, composite keys and deduplication."""

from datetime import date
from decimal import Decimal

import pytest

from airflow_provider_contractforge_snowflake.errors import ContractError, StatementError
from tests.helpers import contract


def test_the_steps_run_in_the_documented_order(sf):
    sf.sql(
        "CREATE TABLE SRC (K VARCHAR, NAME VARCHAR, AMOUNT VARCHAR, JUNK INT)",
        r"INSERT INTO SRC VALUES ('1', '  Ann \t Lee ', '1.50', 0), ('2', ' ', '2.25', 0), ('3', 'x', '9', 0)",
    )
    flags = dict.fromkeys(("normalize_whitespace", "trim", "upper", "empty_as_null"), True)
    transform = {
        "composite_keys": {"key": ["id", "name"]},
        "derive": {"twice": "amount * 2", "more": "twice + 1", "amount": "amount + 100"},
        "standardize": {"name": flags},
        "cast": {"id": "bigint", "amount": "decimal(5,2)"},
    }
    steps = {"select_columns": ["k", "name", "amount"], "column_mapping": {"k": "id"}, "filter_expression": "more < 10"}
    sf.run(contract(**steps, transform=transform))
    assert list(sf.types()) == ["ID", "NAME", "AMOUNT", "TWICE", "MORE", "KEY"]
    assert sf.rows() == [
        (1, "ANN LEE", Decimal("101.5"), 3, 4, "1|ANN LEE"),
        (2, None, Decimal("102.25"), Decimal("4.5"), Decimal("5.5"), "2|"),
    ]


def test_a_value_that_cannot_be_cast_fails_the_run(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 'abc' AS A")
    with pytest.raises(StatementError, match="abc"):
        sf.run(contract(transform={"cast": {"a": "int"}}))
    assert sf.evidence("errors", "error_type") == [("StatementError",)]


def test_composite_keys_cannot_collide(sf):
    sf.sql(
        "CREATE TABLE SRC (A VARCHAR, B VARCHAR)",
        r"INSERT INTO SRC VALUES ('a|b', 'c'), ('a', 'b|c'), ('a\\', 'b|c'), ('a|b\\', 'c')",
    )
    keep_one = {"keys": "k", "order_by": [{"column": "a"}]}
    sf.run(contract(transform={"composite_keys": {"k": ["a", "b"]}, "deduplicate": keep_one}))
    assert len(sf.rows()) == 4


@pytest.mark.parametrize(
    ("order_by", "kept"),
    [
        ([{"column": "n"}], 2),
        ([{"column": "n", "direction": "asc"}], 1),
        ([{"column": "n", "nulls": "first"}], None),
        ("n DESC", 2),
        ("COALESCE(id, 0), n desc nulls first", None),
    ],
)
def test_deduplication_sorts_nulls_last_unless_told(sf, order_by, kept):
    sf.sql("CREATE TABLE SRC (ID INT, N INT)", "INSERT INTO SRC VALUES (1, NULL), (1, 1), (1, 2)")
    keep_one = {"deduplicate": {"keys": "id", "order_by": order_by}}
    metrics = sf.run(contract(transform=keep_one, quality_rules={"unique_key": "id"}))["metrics"]
    assert (sf.rows(), metrics["rows_read"], metrics["rows_deduplicated"]) == ([(1, kept)], 3, 2)


def test_ties_break_the_same_way_whatever_the_row_order(sf):
    keep_one = contract(mode="overwrite", transform={"deduplicate": {"keys": "id", "order_by": "id"}})
    kept = set()
    for values in ("(1, 'a'), (1, 'b'), (1, 'c')", "(1, 'c'), (1, 'b'), (1, 'a')", "(1, 'b'), (1, 'a'), (1, 'c')"):
        sf.sql("CREATE OR REPLACE TABLE SRC (ID INT, V VARCHAR)", f"INSERT INTO SRC VALUES {values}")
        sf.run(keep_one)
        kept.update(sf.rows())
    assert len(kept) == 1


def test_rules_do_not_see_the_rows_that_deduplication_drops(sf):
    sf.sql("CREATE TABLE SRC (ID INT, N INT)", "INSERT INTO SRC VALUES (1, NULL), (1, 5), (1, 1)")
    rules = {
        "not_null": "n",
        "expressions": [
            {"name": "sum", "expression": "SUM(n) = 5"},
            {"name": "alone", "expression": "COUNT(*) OVER (PARTITION BY id) = 1"},
        ],
    }
    keep_one = {"deduplicate": {"keys": "id", "order_by": [{"column": "n"}]}}
    assert sf.run(contract(transform=keep_one, quality_rules=rules))["metrics"]["quality_status"] == "PASSED"


def test_a_source_that_drifts_under_a_derive_is_described_again(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 1::INT AS A, 'x' AS GONE")
    derived = contract(transform={"derive": {"b": "a + 1"}})
    sf.run(derived)
    sf.sql("ALTER TABLE SRC ADD COLUMN D DATE", "UPDATE SRC SET D = '2026-01-01'")
    sf.run(derived)
    sf.sql("ALTER TABLE SRC DROP COLUMN GONE")
    sf.run(derived)
    assert sf.rows() == [(1, "x", 2, date(2026, 1, 1)), (1, "x", 2, None), (1, None, 2, date(2026, 1, 1))]


@pytest.mark.parametrize("value", ["x' OR '1'='1", "\\", "'); DROP TABLE SRC; --", "{{ param:v }}", "$$"])
def test_a_parameter_is_a_value_bare_or_inside_a_string(sf, value):
    query = "SELECT {{ param:v }} AS BARE, '<{{ param:v }}>' AS INSIDE, 1 -{{ param:n }} AS N -- {{ param:unused }}"
    sf.run(contract(source={"type": "sql", "query": query}, runtime_parameters={"n": -2}), parameters={"v": value})
    assert sf.rows() == [(value, f"<{value}>", 3)]


def test_a_missing_parameter_is_named(sf):
    with pytest.raises(ContractError, match="param:data_interval_start"):
        sf.run(contract(source={"type": "sql", "query": "SELECT {{ param:data_interval_start }} AS A"}))


@pytest.mark.parametrize(
    "source",
    [
        {"type": "table", "ref": "bronze.orders"},
        {"type": "sql", "query": "SELECT * FROM {{ table_ref:bronze.orders }};"},
    ],
)
def test_a_logical_reference_finds_its_layers_schema(sf, source):
    sf.sql("CREATE SCHEMA LAB.BRONZE", "CREATE TABLE LAB.BRONZE.ORDERS AS SELECT 7 AS A")
    result = sf.run(
        contract(source=source, layer="silver", target={"catalog": "LAB", "schema": "SILVER", "table": "T"})
    )
    assert (sf.rows("LAB.SILVER.T"), result["metrics"]["source"]["inputs"]) == ([(7,)], ["LAB.BRONZE.ORDERS"])


@pytest.mark.parametrize("kind", ["view", "iceberg_table", "delta_share", "native_passthrough"])
def test_sources_that_appear_as_tables(sf, kind):
    sf.sql("CREATE VIEW SHARED AS SELECT 7 AS A")
    sf.run(contract(source={"type": kind, "table": "LAB.S.SHARED"}))
    assert sf.rows() == [(7,)]
