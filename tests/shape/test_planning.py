import pytest

from airflow_provider_contractforge_snowflake import plan_snowflake_contract
from airflow_provider_contractforge_snowflake.sql.shape_types import OBJECT, ArrayOf, Struct, parse_schema
from airflow_provider_contractforge_snowflake.sql.types import DataType
from tests.helpers import contract
from tests.shape.conftest import parsed


def blockers(**fields):
    return [(finding.code, finding.field) for finding in plan_snowflake_contract(contract(**fields)).blockers]


@pytest.mark.parametrize(
    "text",
    [
        "STRUCT<`a b`: DECIMAL(9, 2), time: ARRAY<LONG>, m: MAP<STRING, INT>>",
        "struct<\r\n  `a b` decimal(9,2) COMMENT 'x, <y>',\r\n  time:array<bigint>, m:map<string,array<int>>\r\n>\r\n",
        "`a b` NUMBER(9,2), time ARRAY<INT>, m OBJECT",
    ],
)
def test_spellings_of_one_schema(text):
    fields = {"a b": DataType("NUMBER", 9, 2), "time": ArrayOf(DataType("NUMBER", 38, 0)), "m": OBJECT}
    assert parse_schema(text) == Struct(fields)


@pytest.mark.parametrize(
    "schema", ["STRUCT<a: INT", "STRUCT<a: WORD>", "STRUCT<>", "a INT, a INT", "ARRAY<INT> x", "ARRAY<" * 5000]
)
def test_a_broken_schema_stops_the_plan(schema):
    assert blockers(shape=parsed(schema)) == [("INVALID_TYPE", "shape.parse_json[0].schema")]


def test_an_unknown_cast_stops_the_plan():
    found = blockers(transform={"cast": {"a": "WORD"}, "shape": {"columns": {"a": {"cast": "INT; --"}}}})
    assert found == [("INVALID_TYPE", "transform.cast.a"), ("INVALID_TYPE", "transform.shape.columns.a.cast")]


def test_a_stream_is_flattened_only_by_a_schema():
    source = {"type": "stream", "table": "LAB.S.CHANGES"}
    assert blockers(source=source, shape={"flatten": True}) == [("STREAM_FLATTEN", "shape.flatten")]
    assert blockers(source=source, shape=parsed("a INT", flatten={"enabled": True, "include": "doc"})) == []
