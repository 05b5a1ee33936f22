"""Stages and the reading of files."""

from __future__ import annotations

import io

from ...sql import files as sql
from ...sql.file_options import FileOptions
from ...sql.quoting import literal
from .bench import Bench, Probe, expect

_CSV = '\ufeffid,text\r\n1,"a,""b""\nc"\r\n\r\n2,\\N\r\n3,\r\n4,C:\\\r\n5\r\n'
_RECORDS = [("id", "text"), ("1", 'a,"b"\nc'), ("2", "\\N"), ("3", ""), ("4", "C:\\"), ("5", None)]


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


PROBES = (
    Probe("stage", "Stage paths are prefixes, and PUT and GET move exact bytes.", _stage_paths, "files and publishing"),
    Probe("csv", "CSV fields arrive as written: quotes, empty fields, backslashes, a BOM.", _csv, "CSV sources"),
)
