"""Avro's logical types, which only each file's own schema tells from numbers and bytes."""

import gzip
import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pytest

from airflow_provider_contractforge_snowflake.errors import SourceError
from airflow_provider_contractforge_snowflake.local.staging import documents
from airflow_provider_contractforge_snowflake.sql import avro as avro_sql

LOCAL = datetime(1969, 12, 31, 23, 59, 58, 123000)
INSTANT = datetime(2024, 1, 2, 3, 4, 5, 678000, tzinfo=UTC)


def logical(stored, kind, **more):
    return {"type": stored, "logicalType": kind, **more}


def decimal(precision, scale, stored="bytes", **more):
    return logical(stored, "decimal", precision=precision, scale=scale, **more)


def avro(types, *rows, codec="null", **more):
    fields = [{"name": name, "type": type_} for name, type_ in types.items()]
    schema = {"type": "record", "name": "r", "namespace": "shop", "fields": fields, **more}
    fastavro.writer(buffer := io.BytesIO(), schema, [dict(zip(types, row, strict=True)) for row in rows], codec)
    return buffer.getvalue()


COLUMNS = {
    "day": (["null", logical("int", "date")], date(1969, 12, 30), "DATE"),
    "t3": (logical("int", "time-millis"), time(23, 59, 59, 999000), "TIME(9)"),
    "t6": (logical("long", "time-micros"), time(0, 0, 1, 1), "TIME(9)"),
    "z3": (logical("long", "timestamp-millis"), INSTANT, "TIMESTAMP_TZ(9)"),
    "z6": (logical("long", "timestamp-micros"), datetime(9999, 12, 31, 1, tzinfo=UTC), "TIMESTAMP_TZ(9)"),
    "l3": (logical("long", "local-timestamp-millis"), LOCAL, "TIMESTAMP_NTZ(9)"),
    "price": (decimal(6, 2, "fixed", name="money", size=20), Decimal("-0.05"), "NUMBER(6,2)"),
    "cost": ("money", Decimal("1.28"), "NUMBER(6,2)"),
    "state": ({"type": "enum", "name": "s", "symbols": ["NEW"]}, "NEW", "VARCHAR"),
    "n": ("int", 19723, "NUMBER(38,0)"),
    "raw": ("bytes", b"\x00\x16\xff", "BINARY"),
}


@pytest.mark.parametrize("snowflake_converts", [False, True])
def test_logical_types_arrive_whether_or_not_snowflake_converts_them(sf, stage, monkeypatch, snowflake_converts):
    if snowflake_converts:
        monkeypatch.setattr(documents, "without_logical_types", lambda schema: schema)
    types, values, expected = zip(*COLUMNS.values(), strict=True)
    stage.put(avro(dict(zip(COLUMNS, types, strict=True)), values, (None, *values[1:]), doc="é"), "a.avro")
    sf.sql("ALTER SESSION SET TIMEZONE = 'Asia/Tokyo'", "CREATE FILE FORMAT F TYPE = AVRO")
    assert sf.sql("SELECT MIN(TYPEOF($1:day)) FROM @ST (FILE_FORMAT => 'F')") == [
        ("DATE" if snowflake_converts else "INTEGER",)
    ]
    for _ in range(2):
        stage.load("avro", mode="overwrite")
        assert sf.rows() == [values, (None, *values[1:])]
    assert all(found.startswith(wanted) for found, wanted in zip(sf.types().values(), expected, strict=True))


def test_decimals_keep_every_digit(sf, stage):
    unscaled = sorted([0, 1, -1, 127, 128, -128, -129, 2**32, -(2**32), 2**64 - 1, -(2**96), 10**38 - 1, 1 - 10**38])
    stored = [number.to_bytes(number.bit_length() // 8 + 1, signed=True) for number in unscaled]
    stage.put(avro({"whole": decimal(38, 0), "part": decimal(38, 9)}, *zip(stored, stored, strict=True)), "a.avro")
    stage.load("avro")
    found = sf.sql("SELECT WHOLE::TEXT, PART::TEXT FROM T ORDER BY WHOLE")
    assert [tuple(map(Decimal, row)) for row in found] == [(Decimal(n), Decimal(f"{n}e-9")) for n in unscaled]


def test_each_file_is_read_by_its_own_schema(sf, stage):
    stage.put(avro({"ts": logical("long", "timestamp-millis"), "m": decimal(4, 1)}, (INSTANT, Decimal("1.5"))), "a")
    later = avro(
        {"TS": logical("long", "timestamp-micros"), "m": decimal(9, 3)}, (INSTANT, Decimal("2.125")), codec="deflate"
    )
    stage.put(gzip.compress(later), "b.gz")
    stage.put(avro({"ts": logical("long", "timestamp-nanos"), "m": "int"}, (1704164645678000000, 3)), "c")
    stage.load("avro")
    assert sf.rows() == [(INSTANT, Decimal("1.5")), (INSTANT, Decimal("2.125")), (INSTANT, 3)]


def test_a_schema_whose_length_is_written_with_the_byte_that_precedes_its_key(sf, stage):
    content = avro({"day": logical("int", "date")}, (date(2024, 1, 2),), doc="x" * 1290)
    assert content[content.index(b"avro.schema") + 12] == 0x16
    stage.put(content, "a.avro")
    stage.load("avro")
    assert sf.rows() == [(date(2024, 1, 2),)]


@pytest.mark.parametrize(
    ("type_", "stored"),
    [
        (logical("int", "date"), 2**31 - 1),
        (logical("int", "time-millis"), 86_400_000),
        (logical("long", "timestamp-millis"), 2**62),
        ({"type": "array", "items": logical("int", "date")}, [1, 2**31 - 1]),
        (decimal(38, 0), (10**38).to_bytes(16)),
        (decimal(40, 0), (2**128 + 1).to_bytes(17)),
    ],
)
def test_a_value_outside_its_type_is_rejected(stage, type_, stored):
    stage.put(avro({"v": type_}, (stored,)), "a.avro")
    with pytest.raises(SourceError, match=r"a.avro, line 1 .*V is outside the range"):
        stage.load("avro")


def test_values_inside_records_and_arrays_are_converted(sf, stage):
    types = {"due": ["null", logical("int", "date")], "price": decimal(6, 2), "n": "int"}
    line = {"type": "record", "name": "line", "fields": [{"name": name, "type": one} for name, one in types.items()]}
    lines = [{"due": date(2024, 1, 2), "price": Decimal("-1.25"), "n": 3}, {"due": None, "price": Decimal(2), "n": 4}]
    stage.put(avro({"lines": {"type": "array", "items": line}, "top": ["null", "line"]}, (lines, lines[0]), ([], None)))
    stage.load("avro")
    first, second = ({"due": "2024-01-02", "price": -1.25, "n": 3}, {"due": None, "price": 2, "n": 4})
    found = sf.sql("SELECT LINES, TOP FROM T ORDER BY ARRAY_SIZE(LINES)")
    assert [[value and json.loads(value) for value in row] for row in found] == [[[], None], [[first, second], first]]


def test_what_would_stay_a_count_is_rejected(sf, stage):
    day = logical("int", "date")
    chain = {
        "type": "record",
        "name": "c",
        "fields": [{"name": "d", "type": day}, {"name": "c", "type": ["null", "c"]}],
    }
    stage.put(avro({"id": "int", "v": {"type": "map", "values": day}}, (1, {"a": 2})), "a")
    stage.put(avro({"id": "int", "v": decimal(77, 38)}, (2, b"\x01")), "b")
    stage.put(avro({"id": "int", "v": chain}, (3, {"d": 2, "c": None})), "c")
    with pytest.raises(SourceError, match=r"3 of 3 files.*\n.*its field v has dates.*options\.columns"):
        stage.load("avro")
    stage.load("avro", {"columns": ["id"], "by_name": True})
    assert sf.rows() == [(1,), (2,), (3,)]


def test_a_file_whose_schema_cannot_be_read_is_not_guessed_at(stage, monkeypatch):
    monkeypatch.setattr(avro_sql, "_LONGEST_SCHEMA", 40)
    stage.put(avro({"day": logical("int", "date")}, (date(2024, 1, 2),)), "a.avro")
    with pytest.raises(SourceError, match="its Avro schema cannot be read"):
        stage.load("avro")
