"""Reading staged files in a query: FROM @stage, and INFER_SCHEMA."""

from __future__ import annotations

import json
import re
import threading
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from .. import datatypes as t
from .. import errors
from ..catalog import Column, generated, shown
from ..family import Family
from ..results import Result
from ..sql.queries import only
from ..sql.values import Relation, constant, quote, relation_of
from ..staging.formats import Format
from ..staging.storage import StagedFile
from .stages import Stages, only_options

if TYPE_CHECKING:
    from ..account import Account
    from ..session import Session
    from ..sql.calls import Call
    from ..sql.compiler import Compiler
    from ..staging.scans import Scan
    from ..statement import Statement

_INFERRED = {"COLUMN_NAME": t.TEXT, "TYPE": t.TEXT, "NULLABLE": t.BOOLEAN, "EXPRESSION": t.TEXT}
_INFERRED |= {"FILENAMES": t.TEXT, "ORDER_ID": t.NUMBER}
_LOOKS = {"BOOLEAN": "(?i)true|false", "DATE": r"\d{4}-\d\d-\d\d", "TIMESTAMP_NTZ": r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?"}
_LOOKS |= {"TIME": r"\d\d:\d\d(:[\d.]+)?", "NUMBER": r"[+-]?\d+(\.\d+)?", "REAL": r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?"}


def read(file: StagedFile, options: Format, *, with_lines: bool = False) -> Scan:
    """A file that cannot be opened at all is one fault."""
    # Arrow takes a while to import, and most accounts never read a file.
    from ..staging import delimited, documents, scans

    readers = {"JSON": documents.read_json, "PARQUET": documents.read_parquet}
    readers |= {"AVRO": documents.read_avro, "ORC": documents.read_orc}
    try:
        data = scans.decompressed(file.local.read_bytes(), options)
        if options["TYPE"] == "CSV":
            return delimited.read_csv(data, options, with_lines=with_lines)
        return readers[options["TYPE"]](data, options) if data else scans.Scan()
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        message = f"Error parsing the {options['TYPE'].lower()} file: {error}"
        return scans.Scan(faults=[scans.Fault(1, 100079, message)])


class Staged(Family):
    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self._spooled: dict[int, list[tuple[threading.Event, Path]]] = {}

    def relation_over(self, statement: Statement, scans: Mapping[StagedFile, Scan], options: Format) -> Relation:
        """The records as ``$1``, ``$2`` and so on. DuckDB knows a record's file by ``i`` and its row by ``n``."""
        import pyarrow as pa
        from pyarrow import parquet

        width = max([1, *(len(scan.columns) for scan in scans.values())])
        typed = next((scan for scan in scans.values() if scan.kinds), None)
        stored = [array.type for array in typed.columns] if typed else [pa.string()] * width
        schema = pa.schema([("i", pa.int64()), ("n", pa.int64()), *((f"f{n}", one) for n, one in enumerate(stored, 1))])
        parts = [
            pa.record_batch(
                [
                    pa.repeat(index, scan.rows),
                    pa.arange(1, scan.rows + 1),
                    *scan.columns,
                    *[pa.nulls(scan.rows, pa.string())] * (width - len(scan.columns)),
                ],
                schema,
            )
            for index, scan in enumerate(scans.values())
            if scan.rows
        ]
        facts = {
            "i": pa.arange(0, len(scans)),
            "name": pa.array([file.filename for file in scans], pa.string()),
            "key": pa.array([file.md5 for file in scans], pa.string()),
            "modified": pa.array([file.modified.replace(tzinfo=None) for file in scans], pa.timestamp("us")),
        }
        rows, files = self._spool(statement), self._spool(statement)
        parquet.write_table(pa.Table.from_batches(parts, schema), rows, compression="none", write_statistics=False)
        parquet.write_table(pa.table(facts), files)
        is_csv = options["TYPE"] == "CSV"
        kinds = (typed and typed.kinds) or [t.TEXT if is_csv else t.VARIANT] * width
        columns = [Column(f"${n}", kind, slot=f"f{n}") for n, kind in enumerate(kinds, 1)]
        beyond = {int(n) for n in re.findall(r"\$(\d+)", statement.tokens.sql) if is_csv and width < int(n) <= 4096}
        hidden = {f"${n}": (t.TEXT, "absent") for n in beyond} | {
            "METADATA$FILENAME": (t.TEXT, "name"),
            "METADATA$FILE_ROW_NUMBER": (t.COUNT, "n"),
            "METADATA$FILE_CONTENT_KEY": (t.TEXT, "key"),
            "METADATA$FILE_LAST_MODIFIED": (t.NTZ, "modified"),
            "METADATA$START_SCAN_TIME": (t.LTZ, "scanned"),
        }
        columns += [Column(name, kind, slot=slot, hidden=True) for name, (kind, slot) in hidden.items()]
        # A lookup in lists keeps the records in order, which a join would not.
        lookups = ", ".join(
            f"(SELECT list({name} ORDER BY i) FROM read_parquet({quote(str(files))}))[i + 1] AS {name}"
            for name in ("name", "key", "modified")
        )
        more = f"{lookups}, NULL::VARCHAR AS absent, {constant(statement.now, t.LTZ).sql} AS scanned"
        return Relation(f"(SELECT *, {more} FROM read_parquet({quote(str(rows))}))", columns)

    def _spool(self, statement: Statement) -> Path:
        """A file that lasts until its statement can no longer be run again by its transaction."""
        if statement.session.transaction.id is None:
            self._sweep(statement.session)
        path = self.account.folder / "scans" / f"{generated('r')}.parquet"
        path.parent.mkdir(exist_ok=True)
        self._spooled.setdefault(statement.session.id, []).append((statement.finished, path))
        return path

    def _sweep(self, session: Session) -> None:
        spooled = self._spooled.get(session.id, [])
        for entry in [entry for entry in spooled if entry[0].is_set() or session.closed]:
            entry[1].unlink(missing_ok=True)
            spooled.remove(entry)

    def session_closed(self, session: Session) -> None:
        self._sweep(session)

    def location(self, compiler: Compiler, node: exp.Table) -> Relation | None:
        if not node.this or not node.name.startswith("@"):
            return None
        only(node, {"this", "format", "pattern", "alias", "joins"})
        statement, stages = compiler.statement, self.account.family(Stages)
        statement.require_warehouse()
        location, given, pattern = (
            stages.locate(statement.session, node.name),
            node.args.get("format"),
            node.args.get("pattern"),
        )
        name = given and (given.name if given.is_string else shown(*compiler.parts(given)))
        options = stages.file_format(statement.session, name, location.stage)
        if options.get("PARSE_HEADER"):
            raise errors.compilation(2005, "PARSE_HEADER is only allowed for CSV INFER_SCHEMA and MATCH_BY_COLUMN_NAME")
        scans = _faultless([] if statement.describe_only else location.files(pattern and pattern.name), options)
        return self.relation_over(statement, scans, options)

    def table_function(self, call: Call) -> Relation | None:
        if call.name != "INFER_SCHEMA":
            return None
        given, listed = call.options("FILES"), call.keywords().get("FILES")
        only_options(given, "LOCATION FILE_FORMAT IGNORE_CASE MAX_FILE_COUNT MAX_RECORDS_PER_FILE", call.name)
        if not given.get("FILE_FORMAT") or not re.match("@[^%]*(/|$)", given.get("LOCATION", "")):
            raise errors.compilation(1008, "INFER_SCHEMA needs a named or user stage and a named file format.", "22023")
        session, stages = call.compiler.statement.session, self.account.family(Stages)
        location, options = stages.locate(session, given["LOCATION"]), stages.file_format(session, given["FILE_FORMAT"])
        files = location.files()
        if listed:
            named = location.named([node.name for node in listed.find_all(exp.Literal)])
            files = [file or _missing(name) for name, file in named.items()]
        types: dict[str, list[str]] = {}
        holders: dict[str, list[str]] = {}
        for file, scan in _faultless(files[: given.get("MAX_FILE_COUNT")], options).items():
            for name, kind in _types(scan, options, given.get("MAX_RECORDS_PER_FILE")).items():
                key = name.upper() if given.get("IGNORE_CASE") else name
                types.setdefault(key, []).append(kind)
                holders.setdefault(key, []).append(file.filename)
        rows = []
        for order, (name, kinds) in enumerate(types.items()):
            kind = _widest(kinds, "TEXT" if options["TYPE"] in {"CSV", "JSON"} else "VARIANT")
            path = f"GET_IGNORE_CASE($1, '{name}')" if given.get("IGNORE_CASE") else f"$1:{name}"
            expression = f"${order + 1}::{kind}" if options["TYPE"] == "CSV" else f"{path}::{kind}"
            rows.append(
                dict(zip(_INFERRED, (name, kind, True, expression, ", ".join(holders[name]), order), strict=True))
            )
        return relation_of(Result.of(_INFERRED, rows))


def missing_file(name: str) -> errors.SqlError:
    return errors.SqlError(100112, f"Remote file '{name}' was not found. The file might not exist.", "22000")


def _missing(name: str) -> StagedFile:
    raise missing_file(name)


def _faultless(files: Sequence[StagedFile], options: Format) -> dict[StagedFile, Scan]:
    scans = {file: read(file, options) for file in files}
    for file, scan in scans.items():
        if scan.faults:
            raise scan.faults[0].error(file.filename)
    return scans


def _types(scan: Scan, options: Format, limit: int | None) -> dict[str, str]:
    if scan.types is not None:
        return scan.types
    values: dict[str, list[Any]] = {}
    if options["TYPE"] == "CSV":
        names = scan.header or [f"c{position + 1}" for position in range(len(scan.columns))]
        values = {name: column[:limit].to_pylist() for name, column in zip(names, scan.columns, strict=False)}
    else:
        for record in map(json.loads, scan.columns[0][:limit].to_pylist() if scan.columns else ()):
            for key, value in record.items() if isinstance(record, dict) else ():
                values.setdefault(key, []).append(value)
    return {name: _looks_like([value for value in found if value is not None]) for name, found in values.items()}


def _looks_like(values: list[Any]) -> str:
    if any(isinstance(value, dict | list) for value in values):
        return "ARRAY" if all(isinstance(value, list) for value in values) else "OBJECT"
    texts = [str(value) for value in values]
    kind = next((k for k, look in _LOOKS.items() if texts and all(re.fullmatch(look, text) for text in texts)), "TEXT")
    if kind != "NUMBER":
        return kind
    parts = [text.lstrip("+-").partition(".") for text in texts]
    return _widest([f"NUMBER({len(whole) + len(fraction)}, {len(fraction)})" for whole, _, fraction in parts], kind)


def _widest(kinds: list[str], otherwise: str) -> str:
    sizes = [re.fullmatch(r"NUMBER\((\d+), (\d+)\)", kind) for kind in set(kinds)]
    if all(sizes):
        common = t.common(t.number(int(size[1]), int(size[2])) for size in sizes if size)
        return f"NUMBER({common.precision}, {common.scale})"
    return kinds[0] if len(sizes) == 1 else otherwise
