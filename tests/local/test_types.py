"""DECFLOAT, UUID, intervals, VECTOR and the structured types, after their pages in sql-reference."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from snowflake.connector.constants import FIELD_ID_TO_NAME

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from tests.local.cases import errno, rows

ID = "c73d9175-0a1d-48c6-8d30-df165461328b"
# As written, as DESC TABLE shows it, as the connector describes it, a value, and what the connector makes of that.
TYPES = [
    ("DECFLOAT", "DECFLOAT(38)", ("FIXED", 38, None), "'123e7000'", Decimal("1.23e7002")),
    ("UUID", "UUID", ("TEXT", None, None), f"'{ID.upper()}'", ID),
    ("INTERVAL YEAR(2) TO MONTH", "INTERVAL YEAR(2) TO MONTH", ("INTERVAL_YEAR_MONTH", 2, 0), "'14-4'", "+14-04"),
    (
        "INTERVAL DAY TO SECOND",
        "INTERVAL DAY(9) TO SECOND(9)",
        ("INTERVAL_DAY_TIME", 153, 3),
        "'-1 00:00:01.5'",
        -timedelta(1, 1.5),
    ),
    ("VECTOR(FLOAT, 2)", "VECTOR(FLOAT, 2)", ("VECTOR", None, None), "[1.5, 2]", [1.5, 2.0]),
    ("VECTOR(INT, 1)", "VECTOR(INT, 1)", ("VECTOR", None, None), "[7]", [7]),
    ("ARRAY(INT NOT NULL)", "ARRAY(NUMBER(38,0) NOT NULL)", ("ARRAY", None, None), "['1']", "[\n  1\n]"),
    ("OBJECT(a DATE)", "OBJECT(a DATE)", ("OBJECT", None, None), "{'a': '2024-01-02'}", '{\n  "a": "2024-01-02"\n}'),
    ("MAP(VARCHAR(3), INT)", "MAP(VARCHAR(3), NUMBER(38,0))", ("OBJECT", None, None), "{'a': 1}", '{\n  "a": 1\n}'),
]


@pytest.mark.parametrize(("written", "shown", "described", "literal", "value"), TYPES)
def test_a_column_is_described_and_read(cursor, written, shown, described, literal, value):
    cursor.execute(f"CREATE OR REPLACE TABLE t (x {written})")
    cursor.execute(f"INSERT INTO t SELECT {literal}::{written} UNION ALL SELECT CAST(NULL AS {written})")
    cursor.execute("CREATE OR REPLACE TABLE copied AS SELECT DISTINCT x FROM t")
    assert rows(cursor, "DESC TABLE copied")[0][1] == shown
    (column,) = cursor.describe("SELECT * FROM copied")
    assert (FIELD_ID_TO_NAME[column.type_code], column.precision, column.scale) == described
    assert rows(cursor, "SELECT x FROM copied ORDER BY x") == [(value,), (None,)]
    assert rows(cursor, "SELECT COUNT(*) FROM t JOIN copied USING (x)") == [(1,)]


def test_the_types_outlive_a_restart(tmp_path):
    columns = ", ".join(f"c{index} {case[0]}" for index, case in enumerate(TYPES))
    with LocalSnowflake(path=tmp_path) as snowflake:
        snowflake.connect().cursor().execute(f"CREATE TABLE t ({columns}, s VARCHAR(1) COLLATE 'en-ci')")
    with LocalSnowflake(path=tmp_path) as snowflake:
        shown = [row[1] for row in rows(snowflake.connect().cursor(), "DESC TABLE t")]
    assert shown == [*(case[1] for case in TYPES), "VARCHAR(1) COLLATE 'en-ci'"]


def test_a_vector_is_described_with_its_elements(cursor):
    (column,) = cursor._describe_internal("SELECT [1, 2]::VECTOR(FLOAT, 2)")
    assert (column.vector_dimension, FIELD_ID_TO_NAME[column.fields[0].type_code]) == (2, "REAL")


@pytest.mark.parametrize(
    ("select", "row"),
    [
        (
            "DECFLOAT '1.5'::INT, '0.4'::DECFLOAT::INT, '1e400'::DECFLOAT > 9, 1.50::DECFLOAT = '15e-1'",
            (2, 0, True, True),
        ),
        ("(1::DECFLOAT / 3)::VARCHAR, (-'1e-5'::DECFLOAT * 2)::VARCHAR", (f"3.{'3' * 37}e-1", "-0.00002")),
        (
            "SUM(d), AVG(d), MAX(d), MIN(d) "
            "FROM (SELECT column1::DECFLOAT d FROM VALUES ('9'), ('10'), ('-1'), (NULL))",
            (18, 6, 10, -1),
        ),
        (
            "TYPEOF(1.5::DECFLOAT::VARIANT), [1.5::DECFLOAT][0]::DECFLOAT, TRY_TO_DECFLOAT('NaN')",
            ("DECFLOAT", Decimal("1.5"), None),
        ),
        (f"'{ID}'::UUID = '{ID.upper()}', {{'a': '{ID}'::UUID}}:a::UUID, TRY_TO_UUID('x')", (True, ID, None)),
        (
            "'2024-01-01'::DATE + INTERVAL '1-1' YEAR TO MONTH, '2026-04-01'::DATE + INTERVAL '3' DAYS",
            (date(2025, 2, 1), datetime(2026, 4, 4)),
        ),
        (
            "('2025-10-05 01:02:03'::TIMESTAMP - '2025-09-15 11:36:22'::TIMESTAMP)"
            "::INTERVAL DAY(2) TO SECOND(2)::VARCHAR",
            ("+19 13:25:41.00",),
        ),
        (
            "INTERVAL '1' DAY > INTERVAL '23' HOUR, (-INTERVAL '4.3' SECOND(5, 6))::VARCHAR, 2::INTERVAL HOUR::INT",
            (True, "-4.300000", 2),
        ),
        (
            "TO_JSON([0.5, 1]::VECTOR(FLOAT, 2)::ARRAY), [1]::VECTOR(INT, 1) = [1]::VECTOR(INT, 1)",
            ("[5.000000000000000e-01,1.000000000000000e+00]", True),
        ),
        (
            "TO_JSON([1, NULL]::ARRAY(VARCHAR)::ARRAY), ARRAY_SIZE([1]::ARRAY(INT)), ([7]::ARRAY(INT))[0]",
            ('["1",undefined]', 1, 7),
        ),
        (
            "o:b[0], TO_JSON(o::VARIANT) FROM (SELECT {'a': '1', 'b': ['2']}::OBJECT(b ARRAY(INT), a INT) o)",
            (2, '{"a":1,"b":[2]}'),
        ),
        ("key, value FROM TABLE(FLATTEN({'1': '2024-01-02'}::MAP(INT, DATE)))", (1, date(2024, 1, 2))),
    ],
)
def test_value(cursor, select, row):
    assert rows(cursor, f"SELECT {select}") == [row]


@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [
        ("NUMBER(38)", "1.234::DECFLOAT", 1),
        ("DECFLOAT", "1.25", Decimal("1.25")),
        ("UUID", f"'{ID}'", ID),
        ("VARCHAR", f"'{ID}'::UUID", ID),
        ("INTERVAL HOUR TO MINUTE", "'1:30'", timedelta(minutes=90)),
        ("ARRAY(FLOAT)", "[]::ARRAY(INT)", "[]"),
        ("ARRAY", "[1]::ARRAY(INT)", 2023),
        ("VARIANT", "{'a': 1}::MAP(VARCHAR, INT)", 2023),
        ("ARRAY(INT)", "[1]", 2023),
        ("ARRAY(INT)", "['1']::ARRAY(VARCHAR)", 2023),
        ("VECTOR(INT, 1)", "[1]", 2023),
        ("VECTOR(INT, 1)", "[1, 2]::VECTOR(INT, 2)", 2023),
        ("NUMBER", "INTERVAL '1' DAY", 2023),
    ],
)
def test_what_an_insert_coerces(cursor, kind, value, stored):
    cursor.execute(f"CREATE OR REPLACE TABLE t (x {kind})")
    if stored == 2023:
        assert errno(cursor, f"INSERT INTO t SELECT {value}") == 2023
    else:
        cursor.execute(f"INSERT INTO t SELECT {value}")
        assert rows(cursor, "SELECT x FROM t") == [(stored,)]


@pytest.mark.parametrize(
    ("sql", "number"),
    [
        ("CREATE TABLE v (x VECTOR)", 1003),
        ("CREATE TABLE v (x INTERVAL_DAY_TIME)", 2040),
        ("SELECT OBJECT_CONSTRUCT('a', [1]::VECTOR(INT, 1))", 2016),
        ("SELECT OBJECT_CONSTRUCT('a', [1]::ARRAY(INT))", 2016),
        ("SELECT [INTERVAL '1' DAY]", 2016),
        ("SELECT [1]::VECTOR(INT, 1)::VARIANT", 1007),
        ("SELECT TYPEOF([1]::ARRAY(INT))", 1044),
        ("SELECT [1]::VECTOR(INT, 2)", 220000),
        ("SELECT {'a': 1}::OBJECT(A INT)", 220000),
        ("SELECT [NULL]::ARRAY(INT NOT NULL)", 220000),
        ("SELECT '1e40'::DECFLOAT::NUMBER", 100046),
        ("SELECT 'x'::DECFLOAT", 100038),
        ("SELECT SQRT(2::DECFLOAT)", 2),
        ("SELECT INTERVAL '1' DAY * 2", 2),
        ("SELECT MAP_KEYS({'a': 1}::MAP(VARCHAR, INT))", 2),
        ("SELECT ARRAY_APPEND([1]::ARRAY(INT), 2)", 2),
        ("SELECT CAST({'a': 1}::OBJECT(a INT) AS OBJECT(b INT) RENAME FIELDS)", 2),
        ("CREATE TABLE v (x GEOGRAPHY)", 2),
    ],
)
def test_error(cursor, sql, number):
    assert errno(cursor, sql) == number
