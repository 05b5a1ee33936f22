"""Values, types and errors of expressions. Each key names the page of Snowflake's documentation."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
from snowflake.connector import ProgrammingError

TWO_OFFSETS = "(SELECT '2020-01-01 02:00:00+02:00'::TIMESTAMP_TZ z UNION ALL SELECT '2020-01-01 00:00Z'::TIMESTAMP_TZ)"
NUMBERS = "(VALUES (1, 'a'), (10, 'b'), (2, 'b'), (NULL, 'c')) v(n, s)"
VALUES = {
    "operators-arithmetic": {
        "2 / 3, -1 / 8, 1.5 / 0.7": (Decimal("0.666667"), Decimal("-0.125"), Decimal("2.1428571")),
        "12345678901234567890123 / 10": (Decimal("1234567890123456789012.3"),),
        "99999999999999999999 * 2, 2000000000 * 2000000000, -7 % 3": (199999999999999999998, 4 * 10**18, -1),
        "ROUND(2.5), ROUND(1.255, 2), FLOOR(-1.5), CEIL(1.21, 1)": (3, Decimal("1.26"), -2, Decimal("1.3")),
        "DIV0(1, 0), GREATEST(1, NULL), COALESCE(NULL, 1, 2.5), NULLIF(1, 1)": (0, None, 1, None),
    },
    "data-type-conversion": {
        "2.5::INT, 2.5::FLOAT::INT, '2.5'::INT, -1.25::NUMBER(3, 1)": (3, 3, 3, Decimal("-1.3")),
        "0.5::VARCHAR, 1.5::NUMBER(5, 2)::VARCHAR, 1::FLOAT::VARCHAR": ("0.5", "1.50", "1"),
        "TRY_CAST('1_0' AS INT), TRY_CAST('abcd' AS VARCHAR(3)), TRY_CAST('yes' AS BOOLEAN)": (None, None, True),
        "TO_VARCHAR('ab'::BINARY, 'HEX'), '1' = 1, 1.4 = '1.4', 1 = '1.4'": ("AB", True, True, False),
    },
    "data-types-text": {
        r"'a\nb\d', $$a\b$$, 'it''s', 'cost $abc', 'a\0b'": ("a\nbd", "a\\b", "it's", "cost $abc", "a\0b"),
        r"REGEXP_REPLACE('a  b c', '\\s+', '_'), 'ab' RLIKE 'a', TRIM(' a\t ')": ("a_b_c", False, "a\t"),
        "CONCAT_WS('-', 'a', NULL), 'a' || 1, 'A' ILIKE ANY ('a', 'b'), 'a' NOT LIKE 'a%'": (None, "a1", True, False),
        "INITCAP('ab cd'), SPLIT_PART('a,b', ',', 2), POSITION('b' IN 'abc')": ("Ab Cd", "b", 2),
    },
    "data-types-datetime": {
        "'2020-01-01 00:00:00+02:00'::TIMESTAMP, NULL::TIMESTAMP": (datetime(2020, 1, 1), None),
        "'2020-01-01'::TIMESTAMP_LTZ, '2020-07-01'::TIMESTAMP_TZ": (
            datetime(2020, 1, 1, 8, tzinfo=UTC),
            datetime(2020, 7, 1, 7, tzinfo=UTC),
        ),
        "'1969-12-31 23:59:59.25'::TIMESTAMP, '9999-12-31'::DATE": (
            datetime(1969, 12, 31, 23, 59, 59, 250000),
            date.max,
        ),
        "'01:02:03.456'::TIME(1), TO_DATE('01/31/2020')": (time(1, 2, 3, 400000), date(2020, 1, 31)),
        "TO_TIMESTAMP('86400'), TO_TIMESTAMP(1500, 3)": (datetime(1970, 1, 2), datetime(1970, 1, 1, 0, 0, 1, 500000)),
        f"COUNT(DISTINCT z), COUNT(DISTINCT HASH(z)), COUNT(*) FROM {TWO_OFFSETS} GROUP BY z ORDER BY z": (1, 1, 2),
    },
    "date-time-input-output": {
        "TO_CHAR('2020-01-02 03:04:05.5 -03:30'::TIMESTAMP_TZ, 'YYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM')": (
            "2020-01-02 03:04:05.500000000 -03:30",
        ),
        "'2020-01-02 03:04:05.123456'::TIMESTAMP_LTZ::VARCHAR": ("2020-01-02 03:04:05.123 -0800",),
        "TO_TIMESTAMP_TZ('2020-01-02 03.123456000 Z', 'YYYY-MM-DD HH24.FF9 TZH:TZM')": (
            datetime(2020, 1, 2, 3, 0, 0, 123456, UTC),
        ),
        "TRY_TO_DATE('31/02/2020', 'DD/MM/YYYY'), TO_TIME('1:2', 'HH24:MI')": (None, time(1, 2)),
        "TRY_TO_TIMESTAMP('infinity'), TRY_TO_DATE(''), TRY_TO_TIMESTAMP_TZ(NULL)": (None, None, None),
    },
    "functions-date-time": {
        "CONVERT_TIMEZONE('UTC', '2020-01-01'::TIMESTAMP_LTZ)::TIMESTAMP_NTZ": (datetime(2020, 1, 1, 8),),
        "CONVERT_TIMEZONE('Asia/Kolkata', '2020-01-01 00:00:00Z'::TIMESTAMP_TZ)::VARCHAR": (
            "2020-01-01 05:30:00.000 +0530",
        ),
        "DATEADD(month, 1, '2020-01-31'::DATE), '2020-01-01'::DATE - INTERVAL '1 day'": (
            date(2020, 2, 29),
            date(2019, 12, 31),
        ),
        "DATEDIFF(day, '2020-01-01 23:00', '2020-01-02'), DATEDIFF('hour', '1960-01-01 00:59', '1960-01-01 01:00')": (
            1,
            1,
        ),
        "DATE_PART(epoch_millisecond, '1970-01-01 00:00:01'::TIMESTAMP), YEAR('2020-01-01'::DATE)": (1000, 2020),
    },
    "functions/hash": {
        "HASH(1) = HASH(1.0::NUMBER(38, 5)), HASH(1) = HASH(1::INT), HASH(10) = HASH('10')": (True, True, False),
        "HASH(NULL) = HASH(NULL, NULL), HASH(1, 2) = HASH(2, 1), HASH('a', NULL) = HASH(NULL, 'a')": (
            False,
            False,
            False,
        ),
        "HASH(9007199254740993) = HASH(9007199254740992), MD5(1)": (False, "c4ca4238a0b923820dcc509a6f75849b"),
        "MIN(HASH(SEQ4())) < 0, COUNT(DISTINCT RANDOM()) FROM TABLE(GENERATOR(ROWCOUNT => 50))": (True, 50),
    },
    "querying-semistructured": {
        "j[0]::NUMBER(38, 2), TYPEOF(j[0]), j[0] = 12345678901234567890.78::VARIANT, j[1]::TEXT, TO_JSON(j[2]) "
        """FROM (SELECT PARSE_JSON('[12345678901234567890.78, "a:1.2345678901234567", """
        "[-0.12345678901234567891]]') j)": (
            Decimal("12345678901234567890.78"),
            "DECIMAL",
            True,
            "a:1.2345678901234567",
            "[-0.12345678901234567891]",
        ),
        """TO_JSON(PARSE_JSON('{"b": 1, "a": [2]}')), TRY_PARSE_JSON('{')""": ('{"a":[2],"b":1}', None),
        "TO_JSON(OBJECT_CONSTRUCT('b', 1.50, 'a', NULL)), TO_JSON(OBJECT_CONSTRUCT_KEEP_NULL('a', NULL))": (
            '{"b":1.5}',
            '{"a":null}',
        ),
        """j:a[0].b::STRING, j:n, j:n::STRING, j:A FROM (SELECT PARSE_JSON('{"a":[{"b":"x"}],"n":null}') j)""": (
            "x",
            "null",
            None,
            None,
        ),
        "ARRAY_TO_STRING(ARRAY_CONSTRUCT_COMPACT('a', NULL, 1), ','), ARRAY_SIZE([1, 'a'])": ("a,1", 2),
        "[12345678901234567890.12345, 'a,[]', {}]": ('[\n  12345678901234567890.12345,\n  "a,[]",\n  {}\n]',),
        "COUNT(*), COUNT(f.value), MAX(f.index) FROM (SELECT [1, 2] a UNION ALL SELECT []), "
        "LATERAL FLATTEN(INPUT => a, OUTER => TRUE) f": (
            3,
            2,
            1,
        ),
        "f.key, f.value::INT FROM TABLE(FLATTEN({'k': 7})) f": ("k", 7),
    },
    "functions-aggregation": {
        f"COUNT_IF(n > 1), COUNT(DISTINCT n, s), MAX_BY(s, n), AVG(n) FROM {NUMBERS}": (2, 3, "b", Decimal("4.333333")),
        f"COUNT_IF(n > 1), LISTAGG(s), TO_JSON(ARRAY_AGG(n)) FROM {NUMBERS} WHERE FALSE": (None, "", "[]"),
        f"TO_JSON(ARRAY_AGG(DISTINCT n) WITHIN GROUP (ORDER BY n DESC)) FROM {NUMBERS}": ("[10,2,1]",),
        f"n, LAST_VALUE(s) OVER (ORDER BY n) FROM {NUMBERS} QUALIFY ROW_NUMBER() OVER (ORDER BY n) = 1": (1, "c"),
    },
    "constructs": {
        f"n FROM {NUMBERS} ORDER BY n DESC LIMIT 1": (None,),
        "column1, $2 FROM VALUES (1, 'a')": (1, "a"),
        """"a", "A", a FROM (SELECT 1 AS "a", 2 AS "A")""": (1, 2, 2),
        "* FROM (SELECT 1 id, 2 x) l LEFT JOIN (SELECT 3 id, 4 y) r USING (id)": (1, 2, None),
        "SUM(n) FROM (WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 20) SELECT * FROM r)": (
            210,
        ),
        " OR ".join(f"1 = {n}" for n in range(2, 1200)): (False,),
    },
}


@pytest.mark.parametrize(
    ("select", "row"),
    [
        pytest.param(*case, id=f"{page}-{n}", marks=[pytest.mark.lowest] if page == "data-types-text" else [])
        for page, cases in VALUES.items()
        for n, case in enumerate(cases.items())
    ],
)
def test_value(cursor, select, row):
    assert cursor.execute(f"SELECT {select}").fetchall() == [row]


@pytest.mark.lowest
def test_escapes_in_a_string(cursor):
    select = r"SELECT 'a\nb\d', 'a\0b', '\x41\101\u00e9\ud83d\ude00', 'it''s \'\\n', '', $$\d$$"
    assert cursor.execute(select).fetchall() == [("a\nbd", "a\0b", "AAé😀", "it's '\\n", "", "\\d")]


def test_timestamp_tz_keeps_its_offset(cursor):
    (value,) = cursor.execute("SELECT DATEADD(day, 200, '2020-01-01 00:00:00 -03:30'::TIMESTAMP_TZ)").fetchone()
    assert value.isoformat() == datetime(2020, 7, 19, tzinfo=timezone(-timedelta(hours=3.5))).isoformat()


@pytest.mark.parametrize(
    ("select", "errno", "words"),
    [
        ("1 / 0", 100051, "Division by zero"),
        ("1::FLOAT / 0", 100051, "Division by zero"),
        ("'x'::INT", 100038, "Numeric value 'x' is not recognized"),
        ("'x'::DATE", 100040, "Date 'x' is not recognized"),
        ("'abcd'::VARCHAR(3)", 100078, "String 'abcd' is too long"),
        ("1000::NUMBER(3)", 100046, "out of representable range"),
        ("1000.5::NUMBER(4, 1)", 100046, "out of representable range"),
        ("PARSE_JSON('{')", 100069, "Error parsing JSON"),
        ("TRY_CAST(1 AS VARCHAR)", 1065, "TRY_CAST"),
        ('"id" FROM (SELECT 1 AS id)', 904, """invalid identifier '"id"'"""),
        ("a FROM (SELECT 1 a) l, (SELECT 2 a) r", 2028, "ambiguous column name 'A'"),
        ("a FROM (SELECT 1 a, 2 b) GROUP BY b", 1104, "neither an aggregate nor in the group by"),
        ("a, MAX(b) FROM (SELECT 1 a, 2 b)", 979, "not a valid group by expression"),
        ("* FROM nope", 2003, "does not exist or not authorized"),
        ("1 FROM", 1003, "syntax error"),
        ("* FROM VALUES (PARSE_JSON('1'))", 2014, "VALUES clause"),
        ("READ_TEXT('a.txt')", 2, "does not emulate the function READ_TEXT"),
        ("'2020-01-01 00:00:00.123456789'::TIMESTAMP", 2, "fractions of a microsecond"),
        ("UUID_STRING() u, u FROM (SELECT 1)", 2, "a random value by its alias"),
        ("* FROM (SELECT 1) SAMPLE (10)", 2, "does not emulate SAMPLE"),
    ],
)
def test_error(cursor, select, errno, words):
    with pytest.raises(ProgrammingError, match=words) as raised:
        cursor.execute(f"SELECT {select}")
    assert raised.value.errno == errno
    assert raised.value.sfqid


def test_describe_keeps_types_through_subqueries(cursor):
    """python-connector-api: type codes."""
    kinds = ["NUMBER(12,2)", "FLOAT", "VARCHAR(7)", "DATE", "VARIANT", "TIMESTAMP_LTZ", "TIMESTAMP_TZ(3)", "TIMESTAMP"]
    kinds += ["OBJECT", "ARRAY", "BINARY", "TIME", "BOOLEAN", "INT"]
    inner = ", ".join(f"NULL::{kind} AS c{n}" for n, kind in enumerate(kinds))
    described = cursor.describe(f"WITH a AS (SELECT {inner}) SELECT * FROM (SELECT * FROM a)")
    assert [column.type_code for column in described] == [0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 0]
    assert [(described[n].precision, described[n].scale) for n in (0, 6, 13)] == [(12, 2), (0, 3), (38, 0)]
    assert described[2].internal_size == 7
