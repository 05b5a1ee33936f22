"""JSON, Parquet, Avro and ORC, read into the JSON text that holds a VARIANT here."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import orc, parquet

from .. import errors, variants
from ..datatypes import EXACT_END, EXACT_START
from .formats import Format
from .scans import Fault, Scan, decoded, invalid_text

_SPACE = re.compile(r"[\s,]*")
_AVRO_TYPES = {"boolean": "BOOLEAN", "int": "NUMBER(38, 0)", "long": "NUMBER(38, 0)", "float": "REAL", "double": "REAL"}
_AVRO_TYPES |= {"string": "TEXT", "bytes": "BINARY", "fixed": "BINARY", "array": "ARRAY"}
_ARROW_TYPES = {"bool": "BOOLEAN", "u?int": "NUMBER(38, 0)", "(half)?float|double": "REAL", "date": "DATE"}
_ARROW_TYPES |= {"(large_)?string|null": "TEXT", "timestamp": "TIMESTAMP_NTZ", "time": "TIME", r"\w*binary": "BINARY"}


def _scan(records: Iterable[Any], types: dict[str, str] | None = None) -> Scan:
    encoder = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    texts = [encoder.encode(record) for record in records]
    return Scan([pa.array(texts, pa.string())], [1] * len(texts), types=types)


def _typed(value: Any) -> Any:
    """A VARIANT keeps the type that a file gives a value."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return variants.typed(value) if isinstance(value, float | Decimal | date | time | bytes) else str(value)


def _number(text: str) -> int | float | str:
    value = float(text) if re.search("[.eE]", text) else int(text)
    if "e" in text.lower() or (abs(value) < 2**63 if isinstance(value, int) else Decimal(repr(value)) == Decimal(text)):
        return value
    return f"{EXACT_START}{text}{EXACT_END}" if sum(map(str.isdigit, text)) <= 38 else float(text)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f'duplicate object attribute "{max(found, key=keys.count)}"')
    return found


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def read_json(data: bytes, options: Format) -> Scan:
    records: list[Any] = []
    lines, faults = [], []
    for line, value in _values(decoded(data, options), options):
        if isinstance(value, Fault):
            faults.append(value)
            continue
        items = value if isinstance(value, list) and options["STRIP_OUTER_ARRAY"] else [value]
        records += map(_without_nulls, items) if options["STRIP_NULL_VALUES"] else items
        lines += [line] * len(items)
    scan = _scan(records)
    scan.lines, scan.faults = lines, faults
    return scan


def _values(text: str, options: Format) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line. After an error, reading goes on at the next line that opens an object.

    With MULTI_LINE that is the next line after the error, so a record that is cut off takes others with it.
    """
    hook = None if options["ALLOW_DUPLICATE"] else _distinct
    decoder = json.JSONDecoder(object_pairs_hook=hook, parse_float=_number, parse_int=_number)
    position, line, counted = 0, 1, 0
    while (space := _SPACE.match(text, position)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = decoder.raw_decode(text, start)
            if not options["MULTI_LINE"] and "\n" in text[start:position]:
                raise ValueError("a document spans several lines, and MULTI_LINE is FALSE")
            if broken := invalid_text(text[start:position]):
                value = Fault(line, *broken)
        except (ValueError, RecursionError) as error:
            reached = getattr(error, "pos", start) if options["MULTI_LINE"] else start
            position = text.find("\n{", reached) % (len(text) + 1)
            at = line + text.count("\n", start, reached)
            undecoded = invalid_text(text[start:position])
            value = Fault(at, *undecoded or (100069, f"Error parsing JSON: {getattr(error, 'msg', error)}"))
        yield line, value


def read_parquet(data: bytes, options: Format) -> Scan:
    vectorized = options["USE_VECTORIZED_SCANNER"]
    file = parquet.ParquetFile(io.BytesIO(data), coerce_int96_timestamp_unit="us")
    int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
    table = file.read()
    for index, field in enumerate(table.schema):
        if field.name in int96:
            micros = table[index].cast(pa.int64())
            # Far from 1970 a count of nanoseconds wraps around, and so does this product.
            nanos = parquet.ParquetFile(io.BytesIO(data)).read([field.name])[0].cast(pa.int64())
            if not pc.multiply(micros, 1000).equals(nanos):
                raise errors.unsupported("timestamps finer than a microsecond")
            table = table.set_column(index, field.name, micros.cast(pa.timestamp("us", "UTC" if vectorized else None)))
        elif pa.types.is_binary(field.type) and options["BINARY_AS_TEXT"] and not vectorized:
            table = table.set_column(index, field.name, table[index].cast(pa.string()))
        elif pa.types.is_timestamp(field.type) and not (vectorized or options["USE_LOGICAL_TYPE"]):
            plain = pa.int64() if field.type.unit == "ns" or not field.type.tz else pa.timestamp(field.type.unit)
            table = table.set_column(index, field.name, table[index].cast(plain))
    return _from_arrow(table, keep_nulls=vectorized)


def read_orc(data: bytes, options: Format) -> Scan:
    return _from_arrow(orc.read_table(io.BytesIO(data)), keep_nulls=True)


def _from_arrow(table: Any, *, keep_nulls: bool) -> Scan:
    for index, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type):
            micros = table[index].cast(pa.timestamp("us", field.type.tz and "UTC"), safe=False)
            if field.type.unit == "ns" and not micros.cast(field.type).equals(table[index]):
                raise errors.unsupported("timestamps finer than a microsecond")
            table = table.set_column(index, field.name, micros)
    records = map(_typed, table.to_pylist(maps_as_pydicts="lossy"))
    types = {field.name: _arrow_type(field.type) for field in table.schema}
    return _scan(records if keep_nulls else map(_without_nulls, records), types)


def _arrow_type(kind: Any) -> str:
    if pa.types.is_decimal(kind):
        return f"NUMBER({kind.precision}, {kind.scale})"
    shown = str(kind.value_type if pa.types.is_dictionary(kind) else kind)
    return next((name for start, name in _ARROW_TYPES.items() if re.match(start, shown)), "VARIANT")


def read_avro(data: bytes, options: Format) -> Scan:
    """Snowflake ignores logical types: a date is its count of days, and a decimal its bytes."""
    blocks: Any = fastavro.block_reader(io.BytesIO(data))
    schema = without_logical_types(json.loads(blocks.metadata["avro.schema"]))
    parsed = fastavro.parse_schema(schema)
    records = [fastavro.schemaless_reader(block.bytes_, parsed) for block in blocks for _ in range(block.num_records)]
    fields = schema.get("fields", ()) if isinstance(schema, dict) else ()
    return _scan(map(_typed, records), {field["name"]: _avro_type(field["type"]) for field in fields})


def without_logical_types(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {key: without_logical_types(value) for key, value in schema.items() if key != "logicalType"}
    return [without_logical_types(item) for item in schema] if isinstance(schema, list) else schema


def _avro_type(kind: Any) -> str:
    if isinstance(kind, list):
        others = [one for one in kind if one != "null"]
        return _avro_type(others[0]) if len(others) == 1 else "VARIANT"
    return _AVRO_TYPES.get(kind if isinstance(kind, str) else kind["type"], "VARIANT")
