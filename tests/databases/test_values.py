"""Values arrive unchanged, or are refused by column."""

import json
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from airflow_provider_contractforge_snowflake.errors import SchemaError, SourceError

MOMENT = datetime(2024, 3, 1, 10, 20, 30, 123456)
INSTANT = MOMENT.replace(tzinfo=UTC)
LONG = "1234567890123456789012345678.0123456789"


def check(shop, cases, source=None, **fields):
    """Each case has a column's type, a value in the source's SQL, the type in Snowflake and the value there."""
    declared = ", ".join(f"c{index} {case[0]}" for index, case in enumerate(cases))
    shop.sql(
        f"CREATE TABLE orders (id INT, {declared})",
        f"INSERT INTO orders VALUES (1, {', '.join(case[1] for case in cases)})",
        f"INSERT INTO orders VALUES (2, {', '.join('NULL' for _ in cases)})",
    )
    shop.load(source, **fields)
    filled, empty = shop.sf.sql("SELECT * EXCLUDE id FROM T ORDER BY id")
    types = [text.replace("(16777216)", "").replace("(8388608)", "") for text in shop.sf.types().values()][1:]
    arrived = [json.loads(v) if kind in ("VARIANT", "ARRAY") else v for v, kind in zip(filled, types, strict=True)]
    assert list(zip(types, arrived, strict=True)) == [case[2:] for case in cases]
    assert set(empty) == {None}


@pytest.mark.lowest
def test_postgres(postgres):
    postgres.sql("CREATE TYPE mood AS ENUM ('ok')", "CREATE DOMAIN price AS numeric(8, 2)")
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    cases = [
        ("bigint", "-9223372036854775807", "NUMBER(38,0)", -9223372036854775807),
        ("numeric(38, 10)", LONG, "NUMBER(38,10)", Decimal(LONG)),
        ("numeric", "1.5", "NUMBER(38,9)", Decimal("1.5")),
        ("numeric", "1 / 3.0", "NUMBER(38,20)", Decimal("0." + "3" * 20)),
        ("numeric(50, 0)", "1e35", "NUMBER(38,2)", 10**35),
        ("price", "1.25", "NUMBER(38,9)", Decimal("1.25")),
        ("money", "12.34", "NUMBER(38,9)", Decimal("12.34")),
        ("real", "0.1", "FLOAT", 0.1),
        ("double precision", "0.1::float8 + 0.2::float8", "FLOAT", 0.1 + 0.2),
        ("double precision", "'-Infinity'", "FLOAT", -math.inf),
        ("boolean", "false", "BOOLEAN", False),
        ("text", "''", "VARCHAR", ""),
        ("text", r"'\N'", "VARCHAR", r"\N"),
        ("varchar(20)", "E' é😀\\n\"'", "VARCHAR", ' é😀\n"'),
        ("char(3)", "'a'", "VARCHAR", "a  "),
        ("bytea", r"'\x00ff'", "BINARY", b"\x00\xff"),
        ("bytea", "''", "BINARY", b""),
        ("date", "'0001-01-01'", "DATE", date.min),
        ("timestamp", f"'{MOMENT}'", "TIMESTAMP_NTZ(9)", MOMENT),
        ("timestamp", f"'{datetime.max}'", "TIMESTAMP_NTZ(9)", datetime.max),
        ("timestamptz", "'2024-03-01 12:20:30.123456+02'", "TIMESTAMP_LTZ(9)", INSTANT),
        ("time", "'23:59:59.000001'", "TIME(9)", time(23, 59, 59, 1)),
        ("timetz", "'10:00+02'", "VARCHAR", "10:00:00+02"),
        ("interval", "'1 month 2 days 3.5 seconds'", "VARCHAR", "P1M2DT3.5S"),
        ("uuid", f"'{uuid}'", "VARCHAR", uuid),
        ("inet", "'10.0.0.1'", "VARCHAR", "10.0.0.1"),
        ("inet", "'10.0.0.0/8'", "VARCHAR", "10.0.0.0/8"),
        ("mood", "'ok'", "VARCHAR", "ok"),
        ("jsonb", """'{"a": [1, null], "b": "%s"}'""" % ("1" * 50), "VARIANT", {"a": [1, None], "b": "1" * 50}),
        ("json", """'{"a": 1, "a": 2}'""", "VARIANT", {"a": 2}),
        ("jsonb", "'null'", "VARIANT", None),
        ("int[]", "'{{1,NULL},{3,4}}'", "ARRAY", [[1, None], [3, 4]]),
        ("text[]", """'{"", "a,b"}'""", "ARRAY", ["", "a,b"]),
    ]
    check(postgres, cases)


@pytest.mark.lowest
def test_mariadb(mariadb):
    cases = [
        ("bigint unsigned", "18446744073709551615", "NUMBER(38,0)", 2**64 - 1),
        ("int", "-5", "NUMBER(38,0)", -5),
        ("tinyint(1)", "2", "NUMBER(38,0)", 2),
        ("bit(10)", "b'1000000001'", "NUMBER(38,0)", 513),
        ("year", "2024", "NUMBER(38,0)", 2024),
        ("decimal(38, 10)", LONG, "NUMBER(38,10)", Decimal(LONG)),
        ("decimal(65, 30)", "1.5", "NUMBER(38,9)", Decimal("1.5")),
        ("float", "1234567.9", "FLOAT", 1234567.9),
        ("double", "0.1e0 + 0.2e0", "FLOAT", 0.1 + 0.2),
        ("varchar(20)", "''", "VARCHAR", ""),
        ("text", "' é😀'", "VARCHAR", " é😀"),
        ("varchar(5) CHARACTER SET latin1", "'é'", "VARCHAR", "é"),
        ("varchar(5) COLLATE utf8mb4_bin", "'A'", "VARCHAR", "A"),
        ("enum('ok')", "'ok'", "VARCHAR", "ok"),
        ("set('a', 'b')", "'a,b'", "VARCHAR", "a,b"),
        ("json", """'{"a": 1}'""", "VARCHAR", '{"a": 1}'),
        ("inet6", "'::1'", "VARCHAR", "::1"),
        ("point", "POINT(1, 2)", "VARCHAR", "POINT(1 2)"),
        ("blob", "x'00ff'", "BINARY", b"\x00\xff"),
        ("varbinary(4)", "'ab'", "BINARY", b"ab"),
        ("date", "'2024-03-01'", "DATE", MOMENT.date()),
        ("datetime(6)", f"'{MOMENT}'", "TIMESTAMP_NTZ(9)", MOMENT),
        ("timestamp(6) NULL", "'2024-03-01 19:20:30.123456'", "TIMESTAMP_LTZ(9)", INSTANT),
        ("time(6)", "'23:59:59.000001'", "TIME(9)", time(23, 59, 59, 1)),
    ]
    check(mariadb, cases)


@pytest.mark.lowest
def test_sqlite(sqlite):
    cases = [
        ("INTEGER", "9223372036854775807", "NUMBER(38,0)", 2**63 - 1),
        ("REAL", "0.1 + 0.2", "FLOAT", 0.1 + 0.2),
        ("DECIMAL(10, 2)", "0.1 + 0.2", "NUMBER(38,2)", Decimal("0.3")),
        ("NUMERIC", "1e-12", "NUMBER(38,12)", Decimal("1e-12")),
        ("BOOLEAN", "1", "BOOLEAN", True),
        ("VARCHAR(5)", "''", "VARCHAR", ""),
        ("BLOB", "x'00ff'", "BINARY", b"\x00\xff"),
        ("JSON", """'{"a": 1}'""", "VARIANT", {"a": 1}),
        ("DATE", "'2024-03-01'", "DATE", MOMENT.date()),
        ("DATETIME", f"'{MOMENT.isoformat()}'", "TIMESTAMP_NTZ(9)", MOMENT),
        ("DATETIME", "1709288430", "NUMBER(38,0)", 1709288430),
        ("TIMESTAMP", f"'{MOMENT}+02:00'", "TIMESTAMP_TZ(9)", MOMENT.replace(tzinfo=timezone(timedelta(hours=2)))),
        ("TIME", "'10:20'", "TIME(9)", time(10, 20)),
        ("", "7", "NUMBER(38,0)", 7),
        ("UUID", "'x'", "VARCHAR", "x"),
    ]
    check(sqlite, cases)


def test_sqlite_takes_no_type_from_its_first_rows(sqlite):
    sqlite.sql(
        "CREATE TABLE orders (id INTEGER, note TEXT, price REAL)",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 21000) "
        "INSERT INTO orders SELECT i, IIF(i = 21000, 'last', NULL), IIF(i = 21000, 0.5, NULL) FROM n",
    )
    sqlite.load({"query": "SELECT id, note, price, IIF(id = 21000, 0.5, id) AS mixed FROM orders;"}, mode="overwrite")
    assert sqlite.sf.sql("SELECT COUNT(*), MAX(note), MAX(price), MIN(mixed) FROM T") == [(21000, "last", 0.5, 0.5)]
    sqlite.sql("UPDATE orders SET id = '' WHERE id = 21000")
    with pytest.raises(SourceError, match=r"column id of .* whole numbers"):
        sqlite.load(mode="overwrite")


REFUSED = {
    "postgres": [
        ("timestamp", "'infinity'"),
        ("timestamptz", "'-infinity'"),
        ("date", "'infinity'"),
        ("date", "'0044-03-15 BC'"),
        ("time", "'24:00'"),
        ("numeric", "1e49 + 1"),
        ("numeric", "'NaN'"),
        ("numeric(5, 2)", "'NaN'"),
        ("numeric", "1e30 + 1e-10"),
        ("jsonb", f"'[{'1' * 39}]'"),
    ],
    "mariadb": [
        ("date", "'0000-00-00'"),
        ("datetime", "'2024-00-10 00:00:00'"),
        ("timestamp", "'0000-00-00 00:00:00'"),
        ("time", "'-01:00:00'"),
        ("decimal(50, 0)", "1" * 50),
    ],
    "sqlite": [
        ("INTEGER", "1.5"),
        ("INTEGER", "'n/a'"),
        ("BOOLEAN", "2"),
        ("DECIMAL(5, 2)", "1.005"),
        ("DATE", "'01/02/2024'"),
        ("DATE", "'2024-01-02 10:00'"),
        ("TEXT", "x'ff'"),
    ],
}


def test_a_value_that_cannot_arrive_is_refused_by_its_column(shop):
    for type_, value in REFUSED[shop.type]:
        shop.sql("DROP TABLE IF EXISTS orders", f"CREATE TABLE orders (id INT, odd {type_})")
        shop.sql(f"INSERT INTO orders VALUES (1, {value})")
        with pytest.raises(SourceError, match=r"column odd of .*/orders .*select_columns"):
            shop.load()
    assert not shop.sf.sql("SHOW TABLES")
    shop.load(select_columns=["ID"])
    assert shop.sf.rows() == [(1,)]


def test_a_number_without_a_scale_keeps_its_column_and_is_never_rounded(postgres):
    postgres.sql("CREATE TABLE orders (id INT, rate NUMERIC)", "INSERT INTO orders VALUES (1, 1e-12)")
    postgres.load(mode="upsert", merge_keys=["id"])
    postgres.sql("UPDATE orders SET rate = 2")
    postgres.load(mode="upsert", merge_keys=["id"])
    postgres.sql("UPDATE orders SET rate = 1e-13")
    with pytest.raises(SchemaError, match="RATE"):
        postgres.load(mode="upsert", merge_keys=["id"])
    assert (postgres.sf.rows(), postgres.sf.types()["RATE"]) == ([(1, 2)], "NUMBER(38,12)")


def test_names_stay_names(shop):
    def quoted(name):
        mark = "`" if shop.type == "mariadb" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    columns = ["Order No", 'a"b`c', "100%s {}", "select", "é"]
    shop.sql(
        f"CREATE TABLE {quoted('Orders; --')} ({', '.join(f'{quoted(name)} INT' for name in columns)})",
        f"INSERT INTO {quoted('Orders; --')} VALUES (1, 2, 3, 4, 5)",
    )
    shop.load({"table": "Orders; --", "watermark": {"column": "Order No", "initial_value": 0}})
    assert shop.sf.rows() == [(1, 2, 3, 4, 5)]
    assert list(shop.sf.types()) == ["Order No", 'a"b`c', "100%s {}", "SELECT", "é"]
