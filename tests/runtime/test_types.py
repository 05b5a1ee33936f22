"""Types that the connector describes only in part, and accounts whose text holds 128 MB."""

import json
from decimal import Decimal

import pytest
from snowflake.connector.cursor import ResultMetadata

from airflow_provider_contractforge_snowflake.errors import SchemaError
from airflow_provider_contractforge_snowflake.session import columns_of
from airflow_provider_contractforge_snowflake.sql.quoting import Table
from airflow_provider_contractforge_snowflake.sql.schema import compare_schemas
from tests.helpers import contract

UUID = "0f8fad5b-d9cb-469f-a165-70867728950"
# A column's type, two values, and the type of a column that is created for it.
TYPES = {
    "D": ("DECFLOAT", "'1.234'", "'4e-50'", "DECFLOAT(38)"),
    "U": ("UUID", f"'{UUID}a'", f"'{UUID}b'", "VARCHAR(16777216)"),
    "V": ("VECTOR(FLOAT, 2)", "[0.5, 1.1]", "[0.5, 2]", "VECTOR(FLOAT, 2)"),
    "W": ("VECTOR(INT, 1)", "[1]", "[2]", "VECTOR(INT, 1)"),
    "I": ("INTERVAL DAY(3) TO SECOND(3)", "'1 02:03:04.5'", "'-2 00:00:00'", "INTERVAL DAY(9) TO SECOND(9)"),
    "Y": ("INTERVAL YEAR TO MONTH", "'1-2'", "'1-3'", "INTERVAL YEAR(9) TO MONTH"),
    "A": ("ARRAY(NUMBER)", "[1]", "[1, 2]", "ARRAY"),
    "O": ("OBJECT(a VARCHAR)", "{'a': 'x'}", "{'a': 'y'}", "OBJECT"),
    "M": ("MAP(VARCHAR, NUMBER)", "{'k': 1}", "{'l': 1}", "OBJECT"),
}
MODES = {
    "overwrite": {},
    "hash_diff_upsert": {"merge_keys": "id", "hash_strategy": "all_columns_except"},
    "historical": {
        "merge_keys": "id",
        "scd2_sequence_by": "n",
        "extensions": {"snowflake": {"reviewed": ["HISTORICAL_POLICIES_UNDECLARED"]}},
    },
}


def fill(sf, which):
    values = ", ".join(f"CAST({one[which]} AS {one[0]}) AS {name}" for name, one in TYPES.items())
    sf.sql(f"CREATE OR REPLACE TABLE SRC AS SELECT 1::INT AS ID, {which}::INT AS N, {values}")


def values(sf, table):
    return sf.sql(f"SELECT {', '.join(f'CAST({n} AS {one[0]})' for n, one in TYPES.items())} FROM {table}")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("exists", [False, True])
def test_newer_types_arrive_unchanged(sf, mode, exists):
    history = mode == "historical"
    fill(sf, 1)
    if exists:
        sf.sql("CREATE TABLE T LIKE SRC")
        if history:
            sf.sql("ALTER TABLE T ADD VALID_FROM TIMESTAMP_NTZ, VALID_TO TIMESTAMP_NTZ")
    policy = "additive_only" if history else "strict"
    load = contract(mode=mode, schema_policy=policy, quality_rules={"not_null": ["id"]}, **MODES[mode])
    for which in (1, 2):
        fill(sf, which)
        sf.run(load)
        assert values(sf, "T WHERE IS_CURRENT" if history else "T") == values(sf, "SRC")
    sf.touch()
    assert sf.run(load)["metrics"]["rows_written"] == (1 if mode == "overwrite" else 0)
    if not exists:
        assert [sf.types()[name] for name in TYPES] == [one[3] for one in TYPES.values()]


def test_newer_types_come_back_from_quarantine(sf):
    fill(sf, 1)
    sf.sql("CREATE TABLE T LIKE SRC")
    sf.run(contract(quality_rules={"accepted_values": {"id": [2]}}, on_quality_fail="quarantine"))
    assert sf.rows() == []
    sf.run(contract(), replay_quarantine=True)
    assert values(sf, "T") == values(sf, "SRC")


@pytest.mark.parametrize(
    ("target", "fits", "changes"),
    [
        ("NUMBER(38,0)", "'2'::DECFLOAT", "'0.4'::DECFLOAT"),
        ("UUID", f"'{UUID.upper()}A'", "'none'"),
        ("ARRAY(NUMBER)", "[1]", "[1.5]"),
        ("VECTOR(INT, 1)", "[1]::VECTOR(INT, 1)", "[1.5]::VECTOR(FLOAT, 1)"),
        (
            "INTERVAL DAY TO SECOND(0)",
            "'1 00:00:01'::INTERVAL DAY TO SECOND",
            "'1 00:00:01.5'::INTERVAL DAY TO SECOND",
        ),
    ],
)
def test_a_value_that_the_target_would_change_is_refused(sf, target, fits, changes):
    sf.sql(f"CREATE TABLE T (X {target})")
    with pytest.raises(SchemaError, match="Values would not arrive unchanged"):
        sf.run(contract(source={"type": "sql", "query": f"SELECT {changes} AS X"}))
    sf.run(contract(source={"type": "sql", "query": f"SELECT {fits} AS X"}))
    assert sf.sql("SELECT COUNT(X) FROM T") == [(1,)]


def test_files_fill_columns_of_newer_types(sf, tmp_path):
    (tmp_path / "a.csv").write_text(f'd,u,v,a\n1.234,{UUID}a,"[1, 2]",[3]\n')
    sf.sql("CREATE STAGE ST", f"PUT 'file://{tmp_path}/a.csv' @ST/in/ AUTO_COMPRESS = FALSE")
    sf.sql("CREATE TABLE T (D DECFLOAT, U UUID, V VECTOR(INT, 2), A ARRAY(NUMBER))")
    sf.run(contract(source={"type": "staged_files", "path": "@ST/in/", "format": "csv"}))
    ((number, uuid, vector, array),) = sf.sql("SELECT D, U, V::ARRAY, A FROM T")
    assert (number, uuid, json.loads(vector), json.loads(array)) == (Decimal("1.234"), f"{UUID}a", [1, 2], [3])


@pytest.mark.parametrize(("code", "precision", "scale"), [(0, None, None), (0, 0, 3), (16, None, None), (99, 5, 0)])
def test_a_type_that_the_connector_does_not_know_is_not_guessed(code, precision, scale):
    batch = columns_of([ResultMetadata("X", code, None, None, precision, scale, True)])
    with pytest.raises(SchemaError, match=r'"X".*transform\.cast'):
        compare_schemas(Table("D", "S", "T"), batch, [], None, "permissive")


def test_large_default_sizes_are_no_change_of_schema(sf):
    sf.server.behavior.large_default_sizes = True
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS ID, 1 AS N, 'a' AS S, TO_BINARY('0a')::BINARY(1) AS B")
    load = contract(mode="historical", **MODES["historical"])
    with sf.watching() as sent:
        sf.run(load)
        sf.sql("UPDATE SRC SET N = 2, S = 'b'")
        sf.run(load)
    assert sf.rows(columns="S, IS_CURRENT") == [("a", False), ("b", True)]
    assert sf.evidence("schema_changes", "change_type") == [("create_table",)]
    assert len([sql for sql in sent if sql.startswith("CREATE TABLE") and "cf_events" in sql]) == 1
