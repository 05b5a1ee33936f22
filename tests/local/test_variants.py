"""The types that a VARIANT keeps, and the text that it gives."""

import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from airflow_provider_contractforge_snowflake.local import datatypes, variants
from tests.local.cases import errno, rows

MOMENT = datetime(2024, 2, 3, 4, 5, 6, 123456)
ZONED = MOMENT.replace(tzinfo=timezone(timedelta(hours=2)))
KEPT = [
    ("DATE", "2024-02-03", MOMENT.date(), '"2024-02-03"'),
    ("TIME", "04:05:06.123456", MOMENT.time(), '"04:05:06"'),
    ("TIMESTAMP_NTZ", str(MOMENT), MOMENT, '"2024-02-03 04:05:06.123"'),
    ("TIMESTAMP_LTZ", str(ZONED), ZONED, '"2024-02-02 18:05:06.123 -0800"'),
    ("TIMESTAMP_TZ", str(ZONED), ZONED, '"2024-02-03 04:05:06.123 +0200"'),
    ("BINARY", "00FF", b"\x00\xff", '"00FF"'),
    ("DOUBLE", "0.30000000000000004", 0.1 + 0.2, "3.000000000000000e-01"),
]


@pytest.mark.parametrize(("kind", "text", "value", "written"), KEPT)
def test_a_stored_value_keeps_its_type(cursor, kind, text, value, written):
    cursor.execute(f"CREATE OR REPLACE TABLE t AS SELECT {{'k': ['{text}'::{kind}]}}:k[0] AS v")
    select = f"SELECT TYPEOF(v), IS_{kind}(v), IS_VARCHAR(v), AS_{kind}(v), v::{kind}, AS_VARCHAR(v), TO_JSON(v), v"
    assert rows(cursor, f"{select} FROM t") == [(kind, True, False, value, value, None, written, written)]
    assert rows(cursor, f"SELECT AS_{kind}(PARSE_JSON('\"{text}\"')), '{text}'::{kind}::VARIANT = v FROM t") == [
        (None, True)
    ]


@pytest.mark.parametrize(("kind", "text", "value", "written"), KEPT)
def test_python_makes_the_same_values(cursor, kind, text, value, written):
    held = json.dumps(variants.typed(value, datatypes.named(kind)), ensure_ascii=False)
    select = f"SELECT TYPEOF(v), AS_{kind}(v), TO_JSON(v) FROM (SELECT PARSE_JSON($${held}$$) AS v)"
    assert rows(cursor, select) == [(kind, value, written)]


@pytest.mark.parametrize(
    ("select", "row"),
    [
        ("TO_JSON([1, NULL, PARSE_JSON('null')]), [NULL][0], TYPEOF([NULL][0])", ("[1,undefined,null]", None, None)),
        (
            """TO_JSON(PARSE_JSON($${b: 'x', "a": [TRUE,, 1e2, 2.0]}$$))""",
            ('{"a":[true,undefined,1.000000000000000e+02,2],"b":"x"}',),
        ),
        ("TO_JSON(PARSE_JSON(TO_JSON(['NaN'::FLOAT, NULL, 0.0000001])))", ("[NaN,undefined,0.0000001]",)),
        ("""PARSE_JSON(NULL), PARSE_JSON(''), TRY_PARSE_JSON('[{"a": 1, "a": 2}]')""", (None, None, None)),
        (
            "TYPEOF(PARSE_JSON('0.00000001')), TYPEOF([0.00000001][0]), TYPEOF(PARSE_JSON('1e0'))",
            ("DECIMAL", "DECIMAL", "DOUBLE"),
        ),
        (
            "(1 / 3::FLOAT)::VARIANT::VARCHAR, 2.5::FLOAT::VARIANT::INT, AS_DOUBLE(1.5::VARIANT)",
            ("0.3333333333", 3, 1.5),
        ),
        ("5::FLOAT::VARIANT = 5::VARIANT, 10::VARIANT > 9::VARIANT, '1'::VARIANT = 1::VARIANT", (True, True, False)),
        ("ARRAY_TO_STRING([1, 'a'], s), ARRAY_TO_STRING([], '-') FROM (SELECT '-' AS s)", ("1-a", "")),
        ("HASH([5::FLOAT]) = HASH([5]), '2024-01-01'::DATE::VARIANT = '2024-01-01'::VARIANT", (True, False)),
        ("MAX(v)::INT, COUNT(v), COUNT(*) FROM (SELECT value v FROM TABLE(FLATTEN([9, NULL, 10, -11])))", (10, 3, 3)),
        ("ARRAY_TO_STRING(['2024-01-01'::DATE, NULL, 1.5::FLOAT, [1]], '|')", ("2024-01-01||1.5|[1]",)),
        ("'2024-01-01 10:00Z'::TIMESTAMP_TZ::VARIANT::TIMESTAMP_LTZ", (datetime(2024, 1, 1, 10, tzinfo=UTC),)),
        ("v::DATE, v::TIME FROM (SELECT '2024-01-01 10:00'::TIMESTAMP::VARIANT v)", (date(2024, 1, 1), time(10))),
        (
            "AS_DECIMAL(1.25::VARIANT, 5, 2), AS_INTEGER(1.25::VARIANT), AS_BOOLEAN(TRUE::VARIANT)",
            (Decimal("1.25"), None, True),
        ),
        ("COUNT(*), COUNT(f.value), COUNT(f.index) FROM TABLE(FLATTEN([NULL, NULL], OUTER => TRUE)) f", (1, 0, 0)),
        ("COUNT(DISTINCT seq) FROM (SELECT [1, 2] a UNION ALL SELECT [1, 2]), LATERAL FLATTEN(a)", (2,)),
    ],
)
def test_value(cursor, select, row):
    assert rows(cursor, f"SELECT {select}") == [row]


def test_the_reading_session_decides_the_text(sf):
    sf.sql("CREATE TABLE t AS SELECT ['2024-02-03'::DATE, '2024-02-03 10:00Z'::TIMESTAMP_LTZ] AS a")
    sf.sql("ALTER SESSION SET DATE_OUTPUT_FORMAT = 'DD.MM.YY', DATE_INPUT_FORMAT = 'DD.MM.YY', TIMEZONE = 'UTC'")
    assert sf.sql("SELECT TO_JSON(a), a[0]::VARCHAR, a[0]::DATE FROM t") == [
        ('["03.02.24","2024-02-03 10:00:00.000 Z"]', "03.02.24", date(2024, 2, 3))
    ]


def test_a_column_of_documents_is_parsed_like_a_literal(cursor):
    documents = ['{"b": [1, {"a": 2.5}], "a": null}', '[{"a": 1, "a": 2}]', "[1e0, 2.0,]", "{a: TRUE}", "{", "-inf"]
    listed = ", ".join(f"({index}, $${text}$$)" for index, text in enumerate(documents))
    parsed = f"SELECT TO_JSON(TRY_PARSE_JSON(column2)) FROM VALUES {listed} ORDER BY column1"
    assert [text for (text,) in rows(cursor, parsed)] == [
        *('{"a":null,"b":[1,{"a":2.5}]}', None, "[1.000000000000000e+00,2,undefined]", '{"a":true}', None, "-Infinity")
    ]


def test_result_scan_keeps_the_types(cursor):
    cursor.execute("SELECT ['2024-02-03'::DATE, NULL] AS a")
    assert rows(cursor, "SELECT TYPEOF(a[0]), a[1] FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))") == [("DATE", None)]


def test_a_value_of_one_type_is_not_read_as_another(cursor):
    assert errno(cursor, "SELECT '12'::BINARY::VARIANT::NUMBER") == 100071
    assert errno(cursor, "SELECT '2024-01-01'::DATE::VARIANT::NUMBER") == 100071
    assert errno(cursor, """SELECT PARSE_JSON('{"a": 1, "a": 2}')""") == 100069
