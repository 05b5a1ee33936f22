"""Stages and the reading of files."""

from __future__ import annotations

import base64
import io
import json
from typing import Any

from ...errors import SourceError
from ...sql import files as sql
from ...sql.file_options import FileOptions
from ...sql.quoting import Table, literal, quote
from ...sql.types import DataType, as_text
from .bench import Bench, Probe, Unmet, expect, scratch_name
from .loads import contract_for, run_load

_CSV = '\ufeffid,text\r\n1,"a,""b""\nc"\r\n\r\n2,\\N\r\n3,\r\n4,C:\\\r\n5\r\n'
_RECORDS = [("id", "text"), ("1", 'a,"b"\nc'), ("2", "\\N"), ("3", ""), ("4", "C:\\"), ("5", None)]
# One row: `ts` is the INT96 of 2024-01-02 03:04:05.678901, `day` that date, and `raw` the bytes 00 FF.
_PARQUET = base64.b64decode(
    "UEFSMRUGFRwVHFwVAhUAFQIVABUEFQASHAAAAAIBCGfExQsKAACYiiUAFQYVDBUMXBUCFQAVAhUAFQQVABIcAAAAAgEMTQAAFQYVEBUQXBUCFQAV"
    "AhUAFQQVABIcAAAAAgECAAAAAP8VBBlMNQAYBnNjaGVtYRUGABUGJQIYAnRzABUCJQIYA2RheSUMTGwAAAAVDCUCGANyYXcAFgIZHBk8JgAcFQYZ"
    "JQYAGRgCdHMVABYCFkwWTCYISRwVABUAFQIAPCkGGSYAAgAAACYAHBUCGSUGABkYA2RheRUAFgIWPBY8JlRJHBUAFQAVAgA8KQYZJgACAAAAJgAc"
    "FQwZJQYAGRgDcmF3FQAWAhZAFkAmkAFJHBUAFQAVAgA8FgQZBhkmAAIAAAAWyAEWAiYIFsgBACggcGFycXVldC1jcHAtYXJyb3cgdmVyc2lvbiAy"
    "Ny4wLjAZPBwAABwAABwAAAD5AAAAUEFSMQ=="
)


def _stage(bench: Bench, files: dict[str, bytes]) -> str:
    stage = bench.name()
    bench.sql(f"CREATE STAGE {stage}")
    for path, content in files.items():
        bench.session.put(io.BytesIO(content), f"@{stage}/{path}")
    return f"@{stage}"


def _stage_paths(bench: Bench) -> None:
    stage = _stage(bench, {"day1/a.txt": b"old", "day1/a.txt.bak": b"other", "day10/a.txt": b"later"})
    bench.session.put(io.BytesIO(b"new \xff"), f"{stage}/day1/a.txt")
    expect("The bytes of a file that was put twice", bench.session.get(f"{stage}/day1/a.txt"), b"new \xff")
    expect("Files found under a name that none has", bench.session.get_files([f"{stage}/day1/a"]), {})
    for path, count in (("day1", 3), ("day1/", 2), ("DAY1/", 0)):
        expect(f"Files that LIST finds under {path}", len(bench.sql(f"LIST {literal(f'{stage}/{path}')}")), count)
    name = bench.sql(f"LIST {literal(f'{stage}/day10/')}")[0][0]
    expect("A listed name after the stage's own", name.partition("/")[2], "day10/a.txt")


def _csv(bench: Bench) -> None:
    stage = _stage(bench, {"in/a.csv": _CSV.encode(), "in/a.csv.bak": b"0,other\n"})
    table, layout = bench.name(), sql.landing_layout(3, ())
    (copy,) = sql.copy_files(table, layout, f"{stage}/in/", ["a.csv"], FileOptions().format_clause("csv"))
    bench.sql(sql.create_landing(table, layout))
    report = bench.session.execute_committed(copy).records[0]
    expect("Rows loaded and errors seen", [report.get("rows_loaded"), report.get("errors_seen")], [len(_RECORDS), 0])
    rows = bench.sql(f"SELECT {sql.field(1)}, {sql.field(2)}, {sql.FILE} FROM {table} ORDER BY {sql.LINE}")
    expect("The records", [row[:2] for row in rows], _RECORDS)
    expect("METADATA$FILENAME", {row[2] for row in rows}, {"in/a.csv"})


def _load(bench: Bench, path: str, data_format: str, target: Table | None = None, **options: Any) -> dict[str, Any]:
    """Run a load, and give the text of its rows by column and type."""
    target = target or bench.name()
    source = {"type": "staged_files", "path": path, "format": data_format, "options": options}
    try:
        run_load(bench, contract_for(target, target) | {"source": source})
    except SourceError as error:
        raise Unmet(f"The load: expected no error, found: {error}") from None
    types = {name: DataType.parse(type_) for name, type_, *_ in bench.sql(f"DESC TABLE {target}")}
    rows = bench.sql(f"SELECT {', '.join(as_text(quote(name), type_) for name, type_ in types.items())} FROM {target}")
    return {f"{name} {types[name].family}": sorted(row[at] for row in rows) for at, name in enumerate(types)}


def _user_stage(bench: Bench) -> None:
    path = f"@~/{scratch_name()}/"
    try:
        bench.session.put(io.BytesIO(b"id\n1\n"), f"{path}a.csv")
        expect("The rows", _load(bench, path, "csv"), {"ID VARCHAR": ["1"]})
    finally:
        bench.session.try_execute(f"REMOVE {literal(path)}")


def _file_format(bench: Bench) -> None:
    stage, name = _stage(bench, {"a.csv": b"id\x01v\n1\x01a,b\n2\x01-\n", "empty.csv": b""}), bench.name()
    bench.sql(f"CREATE FILE FORMAT {name} FIELD_DELIMITER = '0x01' SKIP_HEADER = 1")
    found = _load(bench, stage, "csv", file_format=str(name))
    expect("The rows", found, {"ID VARCHAR": ["1", "2"], "V VARCHAR": ["-", "a,b"]})


def _json_lines(bench: Bench) -> None:
    stage = _stage(bench, {"a.jsonl": b'{"id": 1}\n{"id": 2, "x":\n{"id": 3}\n{"id": 4}\n'})
    found = _load(bench, stage, "jsonl", by_name=True, max_rejected_rows=1)
    expect("The rows around a line that is cut off", found, {"ID NUMBER": ["1", "3", "4"]})


def _parquet(bench: Bench) -> None:
    stage, target = _stage(bench, {"in/a.parquet": _PARQUET}), bench.name()
    bench.sql(f"CREATE TABLE {target} (TS TIMESTAMP_NTZ)")
    wanted = {"TS TIMESTAMP_NTZ": ["2024-01-02 03:04:05.678901000"], "DAY DATE": ["2024-01-02"], "RAW BINARY": ["00FF"]}
    expect("The row", _load(bench, stage, "parquet", target), wanted)


def _avro_long(number: int) -> bytes:
    """A number of 0 or more as Avro writes it: doubled, in groups of 7 bits with the lowest first."""
    written, rest = bytearray(), 2 * number
    while rest > 127:
        written.append(128 + rest % 128)
        rest //= 128
    return bytes([*written, rest])


def _avro_bytes(content: bytes) -> bytes:
    return _avro_long(len(content)) + content


def _avro(bench: Bench) -> None:
    types = {
        "day": {"type": "int", "logicalType": "date"},
        "ts": {"type": "long", "logicalType": "timestamp-millis"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
    }
    fields = [{"name": name, "type": type_} for name, type_ in types.items()]
    schema = json.dumps({"type": "record", "name": "r", "fields": fields}).encode()
    row, marker = _avro_long(19724) + _avro_long(1704164645678) + _avro_bytes(b"\xfb\x05"), bytes(range(240, 256))
    header = b"Obj\x01" + _avro_long(1) + _avro_bytes(b"avro.schema") + _avro_bytes(schema) + _avro_long(0) + marker
    stage = _stage(bench, {"in/a.avro": header + _avro_long(1) + _avro_bytes(row) + marker})
    wanted = {
        "DAY DATE": ["2024-01-02"],
        "TS TIMESTAMP_TZ": ["2024-01-02 03:04:05.678000000 +00:00"],
        "PRICE NUMBER": ["-12.75"],
    }
    expect("The row", _load(bench, stage, "avro"), wanted)


PROBES = (
    Probe("stage", "Stage paths are prefixes, and PUT and GET move exact bytes.", _stage_paths, "files and publishing"),
    Probe("csv", "CSV fields arrive as written: quotes, empty fields, backslashes, a BOM.", _csv, "CSV sources"),
    Probe("user_stage", "A file on the user stage is loaded.", _user_stage, "files at @~"),
    Probe("file_format", "A named format is understood, and an empty file is no error.", _file_format, "file formats"),
    Probe("json_lines", "A broken line of JSON costs no other line.", _json_lines, "max_rejected_rows with jsonl"),
    Probe("parquet", "Parquet's INT96, dates and bytes arrive unchanged.", _parquet, "Parquet sources"),
    Probe("avro", "Avro's schema is read, and its dates, times and decimals arrive unchanged.", _avro, "Avro sources"),
)
