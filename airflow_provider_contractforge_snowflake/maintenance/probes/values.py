"""Types, canonical texts and hashes."""

from __future__ import annotations

import hashlib

from ...sql.types import DataType, as_text, row_hash
from .bench import Bench, Probe, expect

# A type, a value of it, and the text that docs/evidence.md pins.
_VALUES = (
    ("VARCHAR(10)", "'é|ß'", "é|ß"),
    ("NUMBER(10,2)", "1.5", "1.50"),
    ("NUMBER(38,0)", "9" * 38, "9" * 38),
    ("FLOAT", "0.5", "0.5"),
    ("BOOLEAN", "TRUE", "true"),
    ("DATE", "'2026-01-02'", "2026-01-02"),
    ("TIME(3)", "'01:02:03'", "01:02:03.000000000"),
    ("TIMESTAMP_NTZ(6)", "'2026-01-02 03:04:05.678'", "2026-01-02 03:04:05.678000000"),
    ("TIMESTAMP_TZ(9)", "'2026-01-02 03:04:05 +02:00'", "2026-01-02 01:04:05.000000000 +00:00"),
    ("TIMESTAMP_LTZ(9)", "'2026-01-02 03:04:05 -05:00'", "2026-01-02 08:04:05.000000000 +00:00"),
    ("BINARY(4)", "HEX_DECODE_BINARY('0aff')", "0AFF"),
    ("VARIANT", """PARSE_JSON('{"a": [1, null]}')""", '{"a":[1,null]}'),
    ("ARRAY", "ARRAY_CONSTRUCT(1)", "[1]"),
    ("DATE", "NULL", None),
)
_COLUMNS = [(f"C{index}", DataType.parse(type_)) for index, (type_, _, _) in enumerate(_VALUES)]


def _sample(bench: Bench) -> str:
    table = bench.name()
    values = ", ".join(f"CAST({value} AS {type_})" for type_, value, _ in _VALUES)
    columns = ", ".join(f"{name} {type_}" for name, type_ in _COLUMNS)
    bench.sql(f"CREATE TABLE {table} ({columns}) AS SELECT {values}")
    return str(table)


def _describe(bench: Bench) -> None:
    table = _sample(bench)
    readings = {"Describing a query": bench.session.describe(f"SELECT * FROM {table}")}
    for how, columns in {**readings, "DESC TABLE": bench.session.table_columns(table)}.items():
        expect(f"{how}, the names", [column.name for column in columns], [name for name, _ in _COLUMNS])
        for column, (_, type_) in zip(columns, _COLUMNS, strict=True):
            expect(f"{how}, a type", str(column.type), str(type_))


def _row_hash(bench: Bench) -> None:
    selected = ", ".join([row_hash(_COLUMNS), *(as_text(*column) for column in _COLUMNS)])
    found, *texts = bench.sql(f"SELECT {selected} FROM {_sample(bench)}")[0]
    for text, (type_, _, wanted) in zip(texts, _VALUES, strict=True):
        expect(f"The text of a {type_}", text, wanted)
    fields = "|".join("-" if text is None else f"{len(text)}:{text}" for _, _, text in _VALUES)
    expect("The row hash", found, hashlib.sha256(fields.encode()).hexdigest())


def _hash(bench: Bench) -> None:
    table = bench.name()
    columns = "A NUMBER(5,1), B NUMBER(38,10), C VARCHAR(3), D VARCHAR, E TIMESTAMP_NTZ(3), F TIMESTAMP_NTZ(9)"
    moment = "'2026-01-02 03:04:05.678'::TIMESTAMP_NTZ"
    bench.sql(f"CREATE TABLE {table} ({columns}) AS SELECT 10.5, 10.5, 'abc', 'abc', {moment}, {moment}")
    pairs = {
        "numbers of two precisions": ("HASH(A) = HASH(B)", True),
        "texts of two lengths": ("HASH(C) = HASH(D)", True),
        "timestamps of two precisions": ("HASH(E) = HASH(F)", True),
        "different numbers": ("HASH(A) = HASH(B + 1)", False),
    }
    answers = bench.sql(f"SELECT {', '.join(sql for sql, _ in pairs.values())} FROM {table}")[0]
    for (what, (_, wanted)), answer in zip(pairs.items(), answers, strict=True):
        expect(f"HASH is equal for {what}", answer, wanted)


PROBES = (
    Probe("describe", "Describing a query or a table gives its exact types.", _describe),
    Probe("row_hash", "Values have their pinned texts, and rows their pinned hash.", _row_hash),
    Probe("hash", "HASH is equal for equal values of different precision.", _hash),
)
