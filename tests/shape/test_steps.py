import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from airflow_provider_contractforge_snowflake.errors import SchemaError, StatementError
from tests.helpers import contract
from tests.shape.conftest import parsed

ORDER = "STRUCT<ref: STRING, total: DECIMAL(10,2), paid: BOOLEAN, day: DATE, lines: ARRAY<STRUCT<sku: STRING, n: INT>>>"


def test_a_schema_gives_typed_fields(sf, shaped):
    documents = [{"ref": 7, "TOTAL": 12.5, "paid": True, "day": "2024-02-29"}, {"ref": None}, None]
    columns = {"id": None, "o.ref": None, "o.total": "total", "o.paid": "paid", "o.day": "day"}
    shape = {"parse_json": [{"column": "doc", "alias": "o", "schema_ref": "order"}], "columns": columns}
    assert shaped(documents, shape, schemas={"order": ORDER}) == [
        (1, "7", Decimal("12.50"), True, date(2024, 2, 29)),
        (2, None, None, None, None),
        (3, None, None, None, None),
    ]
    assert list(sf.types())[:2] == ["ID", "O_REF"]
    assert sf.types()["TOTAL"] == "NUMBER(10,2)"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"ref": ', "(?i)json"),
        ("[1]", "should be an OBJECT and is ARRAY"),
        ({"total": 1.005}, "would round 1.005"),
        ({"total": "much"}, "much"),
        ({"lines": {"sku": "a"}}, "should be an ARRAY and is OBJECT"),
        ({"lines": ["a"]}, "should be an OBJECT and is VARCHAR"),
    ],
)
def test_a_value_that_contradicts_its_schema_fails_the_run(shaped, document, message):
    arrays = [{"path": "doc.lines", "mode": "explode_outer", "alias": "line"}]
    with pytest.raises(StatementError, match=message):
        shaped([document], parsed(ORDER, arrays=arrays, columns={"doc.total": None, "line.sku": None}))


def test_times_do_not_depend_on_the_session_zone(sf, shaped):
    sf.sql("ALTER SESSION SET TIMEZONE = 'Asia/Tokyo'")
    times = ["2024-01-01T12:00:00+02:00", "2024-01-01T10:00:00Z", "2024-01-01 10:00:00", 1704103200000]
    shape = parsed("a TIMESTAMP, b TIMESTAMP_TZ", columns={"doc.a": None, "doc.b": None})
    expected = (datetime(2024, 1, 1, 10), datetime(2024, 1, 1, 10, tzinfo=UTC))
    assert shaped([{"a": time, "b": time} for time in times], shape) == [expected] * 4


def test_json_inside_json_and_inside_bytes(sf, shaped):
    steps = [
        {"column": "bytes", "alias": "outer_doc", "schema": "body STRING", "cast_input": "string", "drop_source": True},
        {"column": "outer_doc.body", "alias": "n", "schema": "BIGINT"},
    ]
    source = {"type": "sql", "query": "SELECT TO_BINARY(doc, 'UTF-8') AS bytes FROM LAB.S.SRC"}
    assert [row[1] for row in shaped([{"body": "41"}], {"parse_json": steps}, source=source)] == [41]
    assert list(sf.types()) == ["OUTER_DOC", "N"]


@pytest.mark.parametrize(
    ("mode", "rows"),
    [
        ("size", [(1, 3), (2, 0), (3, None)]),
        ("first", [(1, 5), (2, None), (3, None)]),
        ("to_json", [(1, "[5,null,6]"), (2, "[]"), (3, None)]),
        ("explode", [(1, 5), (1, 6), (1, None)]),
        ("explode_outer", [(1, 5), (1, 6), (1, None), (2, None), (3, None)]),
    ],
)
def test_array_modes(shaped, mode, rows):
    shape = parsed("ARRAY<INT>", arrays=[{"path": "doc", "mode": mode}])
    assert shaped([[5, None, 6], [], "null"], shape) == rows


def test_exploding_keeps_sql_nulls_and_columns_named_like_those_of_flatten(shaped):
    query = "SELECT 'k' AS key, 1 AS index, ARRAY_CONSTRUCT(1, NULL, 3) AS value"
    shape = {"arrays": [{"path": "value", "mode": "explode"}]}
    rows = shaped([], shape, source={"type": "sql", "query": query})
    assert rows == [("k", 1, "1"), ("k", 1, "3"), ("k", 1, None)]


def test_array_steps_may_come_in_any_order(shaped):
    arrays = [{"path": "doc.lines", "mode": "explode", "alias": "line"}, {"path": "doc", "mode": "explode"}]
    orders = [{"ref": "a", "lines": [{"n": 1}, {"n": 2}]}, {"ref": "b", "lines": [{"n": 3}]}]
    shape = parsed(f"ARRAY<{ORDER}>", arrays=arrays, columns={"doc.ref": None, "line.n": None})
    assert shaped([orders], shape) == [("a", 1), ("a", 2), ("b", 3)]


def test_zip_pads_the_shorter_array_and_its_alias_is_dropped_once_exploded(sf, shaped):
    shape = parsed(
        "at ARRAY<INT>, temp ARRAY<DOUBLE>",
        zip_arrays=[{"alias": "pairs", "columns": {"doc.at": "hour", "doc.temp": "degrees"}}],
        arrays=[{"path": "pairs", "mode": "explode", "alias": "p"}],
        flatten={"enabled": True, "exclude": "doc"},
    )
    documents = [{"at": [1, 2], "temp": [0.5]}, {"at": [3]}, {"at": [], "temp": []}, {}]
    assert shaped(documents, shape) == [(1, 1, 0.5), (1, 2, None), (2, 3, None)]
    assert list(sf.types()) == ["ID", "P_HOUR", "P_DEGREES"]


def test_expressions_may_use_dotted_paths_and_parameters(shaped):
    columns = {
        "second": {"expression": "doc.lines[1].n * {{ param:factor }} + id -- doc.nothing", "cast": "INT"},
        "text": {"expression": "UPPER(doc.ref) || ' doc.ref'"},
        "native": {"expression": "doc:lines[0].sku::STRING"},
        "doc.lines[0].n": None,
    }
    document = {"ref": "r", "lines": [{"sku": "s", "n": 1}, {"n": 4}]}
    rows = shaped([document], parsed(ORDER, columns=columns), runtime_parameters={"factor": 10})
    assert rows == [(41, "R doc.ref", "s", 1)]


def test_paths_without_a_schema_and_odd_keys(shaped):
    columns = {"v.it's": {"alias": "a", "cast": "STRING"}, 'v."x.y"': {"alias": "b", "cast": "INT"}, "v.gone": "c"}
    source = {"type": "sql", "query": "SELECT PARSE_JSON(doc) AS v FROM LAB.S.SRC"}
    assert shaped([{"It's": "\\'", "x.y": 2, "gone": None}], {"columns": columns}, source=source) == [("\\'", 2, None)]


def test_a_clock_in_an_expression_does_not_make_a_loaded_row_look_new(sf, shaped):
    columns = {"id": None, "doc": None, "at": {"expression": "CURRENT_TIMESTAMP()"}}
    shape = parsed("ARRAY<INT>", arrays=[{"path": "doc", "mode": "explode"}], columns=columns)
    shaped([[1, 1, 2]], shape, watermark_columns="id")
    assert [row[1] for row in shaped([[1, 1, 2], [3]], shape, watermark_columns="id")] == [1, 1, 2, 3]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"columns": {"doc.ref": None}}, "needs parse_json first"),
        (parsed(ORDER, columns={"doc.rf": None}), "has no field 'rf'. It has: ref, total"),
        (parsed(ORDER, columns={"doc.lines.sku": None}), "its schema says ARRAY"),
        (parsed(ORDER, columns={"doc.ref": "x", "id": "X"}), "name X twice"),
        (parsed(ORDER, arrays=[{"path": "doc.lines", "mode": "size", "alias": "id"}]), "overwrite the column ID"),
        ({"parse_json": [{"column": "id", "schema": "INT"}]}, "cast_input"),
    ],
)
def test_a_shape_that_does_not_fit_says_why(shaped, shape, message):
    with pytest.raises(SchemaError, match=message):
        shaped([], shape)


def test_a_parsed_value_keeps_the_keys_that_its_schema_leaves_out(shaped):
    assert json.loads(shaped([{"a": 1, "b": 2}], parsed("a INT"))[0][1]) == {"a": 1, "b": 2}


def test_binary_is_base64_and_a_map_stays_whole(shaped):
    ((_, data, counts),) = shaped([{"b": "aGk=", "m": {"k": 1}}], parsed("b BINARY, m MAP<STRING, INT>", flatten=True))
    assert (data, json.loads(counts)) == (b"hi", {"k": 1})


def test_a_stream_keeps_its_deletes_apart_through_an_explode(sf):
    sf.sql("CREATE TABLE SRC (DOC VARCHAR)", "INSERT INTO SRC VALUES ('[1]')", "CREATE STREAM CHANGES ON TABLE SRC")
    sf.sql("DELETE FROM SRC", "INSERT INTO SRC VALUES ('[2, 3]')")
    shape = parsed("ARRAY<INT>", arrays=[{"path": "doc", "mode": "explode"}])
    fields = {"layer": "silver", "extensions": {"snowflake": {"reviewed": ["NESTED_SHAPE", "STREAM_SOURCE"]}}}
    sf.run(contract(source={"type": "stream", "table": "LAB.S.CHANGES"}, shape=shape, **fields))
    assert sf.rows() == [(2,), (3,)]
