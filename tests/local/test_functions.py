"""Functions at their edges, after their pages in sql-reference/functions."""

from datetime import date, datetime, time
from decimal import Decimal

import pytest

from tests.local.cases import errno, rows

N = "FROM (VALUES (1), (2), (2), (NULL)) v(n)"


@pytest.mark.parametrize(
    ("select", "row"),
    [
        ("BITAND(12, 10), BITOR(12, 10), BITXOR(12, 10), BITNOT(0), BITAND(1, NULL)", (8, 14, 6, -1, None)),
        ("BITSHIFTLEFT(-3, 2), BITSHIFTRIGHT(-7, 1), GETBIT(11, 2), FACTORIAL(5)", (-12, -4, 0, 120)),
        ("BOOLAND(0, NULL), BOOLOR(3, NULL), BOOLXOR(1, NULL), LOG(2, 8), SQRT('4')", (False, True, None, 3, 2)),
        (
            "ROUND(2.5, 0, 'HALF_TO_EVEN'), ROUND(EXPR => 1.25, SCALE => 1), WIDTH_BUCKET(5, 0, 4, 2)",
            (2, Decimal("1.3"), 3),
        ),
        (
            "TO_NUMBER('$1,234.5', '$9,999.9', 6, 1), TRY_TO_NUMBER('12', '9'), TO_NUMBER('ff', 'XX')",
            (Decimal("1234.5"), None, 255),
        ),
        ("ASCII('é'), UNICODE('é'), UNICODE(''), BIT_LENGTH('é'), RTRIMMED_LENGTH(' a  ')", (195, 233, 0, 16, 2)),
        (
            "LEFT('ab', NULL), LEFT('ab', -1), SUBSTR(X'00FF01', 2, 1), REVERSE(X'00FF')",
            (None, "", b"\xff", b"\xff\x00"),
        ),
        (
            "SPLIT_PART('a,b', ',', 0), SPLIT_PART('a,b', ',', -1), SPLIT_PART('a', '', 1), SPLIT_PART('a', ',', 3)",
            ("a", "b", "a", ""),
        ),
        (
            "CHARINDEX('a', 'aba', 2), CHARINDEX('c', 'aba', 2), POSITION('b', 'ab'), CHARINDEX('a', NULL)",
            (3, 0, 2, None),
        ),
        (
            "STRTOK('a.,b', '.,', 2), STRTOK('a', '.', 2), EDITDISTANCE('é', 'e'), SOUNDEX('Ashcraft')",
            ("b", None, 1, "A261"),
        ),
        (
            "BASE64_ENCODE('Snowflake', 8), BASE64_DECODE_STRING('w6k='), TRY_BASE64_DECODE_BINARY('*')",
            ("U25vd2Zs\nYWtl", "é", None),
        ),
        (
            "HEX_ENCODE('é', 0), HEX_DECODE_STRING('C3A9'), TRY_HEX_DECODE_BINARY('C'), LENGTH(SHA2('a', 512))",
            ("c3a9", "é", None, 128),
        ),
        (
            "REGEXP_COUNT('aAa', 'a', 2, 'i'), REGEXP_REPLACE('aaa', 'a', 'b', 2), REGEXP_SUBSTR('ab', 'b', 1, 1, 'e')",
            (2, "abb", "b"),
        ),
        (
            r"REGEXP_REPLACE('a1a2a3', 'a([[:digit:]])', '<\\1>', 2, 2), REGEXP_INSTR('abab', 'b', 1, 2, 1)",
            ("a1a2<3>", 5),
        ),
        (
            "ADD_MONTHS('2016-02-29'::DATE, 1), LAST_DAY('2024-05-08'::DATE, 'quarter')",
            (date(2016, 3, 31), date(2024, 6, 30)),
        ),
        (
            "NEXT_DAY('2025-05-02'::DATE, 'Fri'), PREVIOUS_DAY('2025-05-02'::DATE, 'su')",
            (date(2025, 5, 9), date(2025, 4, 27)),
        ),
        ("DATE_FROM_PARTS(2010, 0, 0), TIME_FROM_PARTS(25, -1, 0)", (date(2009, 11, 30), time(0, 59))),
        ("TIME_SLICE('2019-02-28 01:23:45'::TIMESTAMP, 4, 'MONTH', 'END')", (datetime(2019, 5, 1),)),
        (
            "(1, NULL) = (1, NULL), (1, NULL) = (2, NULL), (1, 2) IN ((1, NULL), (1, 2)), (1, 2) <> (1, 3)",
            (None, False, True, True),
        ),
        (
            f"VAR_SAMP(n), VAR_POP(n::FLOAT) < 0.23, MEDIAN(n), BITOR_AGG(n), BOOLXOR_AGG(n = 1) {N}",
            (Decimal("0.333333"), True, 2, 3, True),
        ),
        (
            "PERCENTILE_CONT(0.25) WITHIN GROUP (ORDER BY n), "
            f"PERCENTILE_CONT(0.25) WITHIN GROUP (ORDER BY n DESC) {N}",
            (Decimal("1.5"), 2),
        ),
        (
            f"PERCENTILE_DISC(0.5) WITHIN GROUP (ORDER BY n), TO_JSON(MIN_BY(n, n, 2)), STDDEV(n) {N} WHERE n = 1",
            (1, "[1]", None),
        ),
        (f"DISTINCT AVG(n) OVER () {N}", (Decimal("1.666"),)),
        (
            "TO_JSON(ARRAY_SORT([10, NULL, 9, 9.5::FLOAT::INT, -1])), ARRAY_POSITION('b'::VARIANT, ['a', 'b'])",
            ("[-1,9,10,10,undefined]", 1),
        ),
        ("ARRAY_CAT(NULL, [1]), ARRAY_COMPACT(NULL), ARRAY_SLICE(NULL, 0, 1), ARRAY_TO_STRING(NULL, '')", (None,) * 4),
        ("LPAD('abc', 5, ''), JAROWINKLER_SIMILARITY('święta', 'SWIETA'), DATE(86400)", ("abc", 77, date(1970, 1, 2))),
        ("[1, 2][n - 2], [1, 2][n] FROM (SELECT 1 AS n)", (None, "2")),
        ("LISTAGG(path, ' ') WITHIN GROUP (ORDER BY key) FROM TABLE(FLATTEN({'a': 1, 'b c': 2}))", ("a ['b c']",)),
        (
            "DISTINCT COUNT(*) OVER (ORDER BY column1::DATE RANGE BETWEEN INTERVAL '1' DAY PRECEDING AND CURRENT ROW) "
            "FROM VALUES ('2020-01-01'), ('2020-01-03')",
            (1,),
        ),
    ],
)
def test_value(cursor, select, row):
    assert rows(cursor, f"SELECT {select}") == [row]


@pytest.mark.parametrize(
    ("select", "number"),
    [
        ("OBJECT_AGG(column1, column2::VARIANT) FROM VALUES ('a', 1), ('a', 2)", 100103),
        ("OBJECT_CONSTRUCT(column1, 1, 'a', 2) FROM VALUES ('a')", 100103),
        ("OBJECT_CONSTRUCT(1, 2)", 2270),
        ("SQRT(-1)", 100044),
        ("1 FROM (SELECT 1 a) x, (SELECT 2 a) y WHERE x.a = y.a(+)", 2),
        (f"NTH_VALUE(n, 1) FROM LAST OVER (ORDER BY n) {N}", 2),
        ("* FROM (SELECT 1 a) MATCH_RECOGNIZE (ORDER BY a PATTERN (x) DEFINE x AS TRUE)", 2),
    ],
)
def test_error(cursor, select, number):
    assert errno(cursor, f"SELECT {select}") == number


def test_the_week_follows_the_session(sf):
    select = "SELECT DAYOFWEEK(d), WEEK(d), YEAROFWEEK(d), DATE_TRUNC(week, d) FROM (SELECT '2017-01-01'::DATE AS d)"
    assert sf.sql(select) == [(0, 52, 2016, date(2016, 12, 26))]
    sf.sql("ALTER SESSION SET WEEK_START = 3, WEEK_OF_YEAR_POLICY = 1")
    assert sf.sql(select) == [(5, 1, 2017, date(2016, 12, 28))]


def test_several_variables_are_set_at_once(cursor):
    cursor.execute("SET (low, high) = (1, 1 / 2)")
    cursor.execute("SET (low, high) = ($high, $low)")
    assert [tuple(map(str, row)) for row in rows(cursor, "SELECT $low, $high")] == [("0.5", "1")]


def test_a_column_of_values_has_one_type(cursor):
    cursor.execute("CREATE TABLE t (v VARCHAR)")
    assert errno(cursor, "INSERT INTO t VALUES (3), ('d')") == 100038
