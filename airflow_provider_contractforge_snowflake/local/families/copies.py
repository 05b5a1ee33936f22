"""COPY INTO a table, and the load metadata that makes it skip a file."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

import duckdb
from sqlglot import exp

from .. import datatypes as t
from .. import errors
from ..catalog import Column, Table
from ..family import Family, claims
from ..results import Result
from ..sql.calls import AGGREGATES
from ..sql.queries import only
from ..sql.scope import Scope, Source
from ..sql.values import NULL, Expr, constant, quote, volatile
from ..staging.formats import Format, invalid
from ..staging.storage import Location, StagedFile
from ..tokens import Tokens, name_of
from .rows import Row, fails
from .staged import Staged, missing_file, read
from .stages import COPY_DEFAULTS, Stages, only_options

if TYPE_CHECKING:
    from ..account import Account
    from ..session import Session
    from ..staging.scans import Fault, Scan
    from ..statement import Statement

_OPTIONS = "FILES PATTERN FILE_FORMAT STORAGE_INTEGRATION MATCH_BY_COLUMN_NAME INCLUDE_METADATA LOAD_UNCERTAIN_FILES"
_REMEMBERED = timedelta(days=64)
_RESULT = {"file": t.TEXT, "status": t.TEXT}
_RESULT |= dict.fromkeys(("rows_parsed", "rows_loaded", "error_limit", "errors_seen"), t.NUMBER)
_RESULT |= {"first_error": t.TEXT, "first_error_line": t.NUMBER, "first_error_character": t.NUMBER}
_RESULT |= {"first_error_column_name": t.TEXT}


@dataclass
class Copy:
    """A parsed COPY. ``options`` holds only what the statement or its stage gives."""

    table: Table
    columns: list[Column]
    location: Location
    transform: exp.Select | None
    file_format: Format
    options: dict[str, Any]

    @property
    def by_name(self) -> bool:
        return str(self.options.get("MATCH_BY_COLUMN_NAME", "NONE")).upper() != "NONE"

    @property
    def on_error(self) -> str:
        return str(self.options.get("ON_ERROR", "ABORT_STATEMENT")).upper()


@dataclass
class Loaded:
    """What became of one file. ``row`` is its row of the result."""

    name: str
    md5: str
    size: int
    at: datetime
    row: dict[str, Any] = field(default_factory=dict)


class Copies(Family):
    """``store`` has each table's loaded files by its id. A pipe calls ``parse`` and ``load``, and keeps its own."""

    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self._pending: dict[int, list[tuple[str, Loaded]]] = {}

    @claims("COPY INTO")
    def copy(self, statement: Statement) -> Result:
        copy = self.parse(statement, statement.tokens)
        statement.require_warehouse()
        options, files, absent = copy.options, [], []
        if "FILES" in options:
            for name, file in copy.location.named(options["FILES"]).items():
                if file:
                    files.append(file)
                elif copy.on_error == "ABORT_STATEMENT":
                    raise missing_file(name)
                else:
                    failure = {"errors_seen": 1, "first_error": missing_file(name).message}
                    absent.append(
                        {"file": name, "status": "LOAD_FAILED", "rows_parsed": 0, "rows_loaded": 0, **failure}
                    )
        else:
            files = copy.location.files(options.get("PATTERN"))
        files = [file for file in files if options.get("FORCE") or self._is_new(statement, copy, file)]
        if limit := options.get("SIZE_LIMIT"):
            files = [file for index, file in enumerate(files) if sum(f.size for f in files[:index]) <= limit]
        if not files and not absent:
            return Result.status("Copy executed with 0 files processed.")
        rows = [loaded.row for loaded in self.load(statement, copy, files, remember=True)] + absent
        statement.record.rows_inserted = sum(row["rows_loaded"] for row in rows)
        return Result.of(_RESULT, [row for row in rows if row["errors_seen"] or not options.get("RETURN_FAILED_ONLY")])

    def _is_new(self, statement: Statement, copy: Copy, file: StagedFile) -> bool:
        pending = {e.name: e for table, e in self._pending.get(statement.session.id, ()) if table == copy.table.id}
        earlier = pending.get(file.name) or self.store.get(copy.table.id, {}).get(file.name)
        if earlier is None or earlier.md5 != file.md5:
            return True
        return bool(copy.options.get("LOAD_UNCERTAIN_FILES")) and statement.now - earlier.at > _REMEMBERED

    def parse(self, statement: Statement, tokens: Tokens) -> Copy:
        """``tokens`` stand just past COPY INTO."""
        session, stages = statement.session, self.account.family(Stages)
        if tokens.word().startswith("@") or tokens.at_string:
            raise errors.unsupported("unloading with COPY")
        table = session.table(session.qualify(tokens.name()))
        if table.query is not None:
            raise errors.compilation(2203, f"Object found is of type 'VIEW', not 'TABLE': {table.name}", "42601")
        statement.authorize("INSERT", table)
        columns = (
            [table.column(name) for name in tokens.items(tokens.identifier)]
            if tokens.peek("(")
            else table.stored_columns
        )
        transform, source = None, f"@{'.%'.join(str(table.name).rsplit('.', 1))}"
        if tokens.accept("FROM ("):
            transform, source = _transform(tokens.until())
            tokens.expect(")")
        elif tokens.accept("FROM"):
            source = tokens.location()
        given = tokens.options()
        tokens.end()
        only_options(given, f"{_OPTIONS} {' '.join(COPY_DEFAULTS)}", "COPY")
        location = stages.locate(session, source, given.get("STORAGE_INTEGRATION"))
        file_format = stages.file_format(session, given.get("FILE_FORMAT"), location.stage)
        copy = Copy(table, list(columns), location, transform, file_format, location.stage.copy_options | given)
        _check(copy)
        return copy

    def load(
        self, statement: Statement, copy: Copy, files: Sequence[StagedFile], *, remember: bool = False
    ) -> list[Loaded]:
        """Load these files, whatever was loaded before. With ``remember``, a later COPY skips them."""
        scans = _by_columns(copy, files) or {file: read(file, copy.file_format) for file in files}
        misshapen = {file: _misshapen(copy, scan) for file, scan in scans.items()}
        if copy.by_name and copy.file_format["TYPE"] == "CSV":
            scans = {file: _in_table_order(copy, scan) for file, scan in scans.items()}
        compiler = statement.compiler
        relation = self.account.family(Staged).relation_over(statement, scans, copy.file_format)
        alias = copy.transform and copy.transform.args["from_"].this.args.get("alias")
        source = compiler.source_of(relation, [name_of(alias.this)] if alias else ())
        values = _values(statement, copy, source, typed=any(scan.kinds for scan in scans.values()))
        row = Row(compiler, copy.table, copy.columns, values).sql
        assigned = {c.name: compiler.assign(v, copy.table, c) for c, v in zip(copy.columns, values, strict=True)}
        results, left_out = [], ["false"]
        with closing(_Probe(statement, source, assigned)) as probe:
            for index, (file, scan) in enumerate(scans.items()):
                bad = probe.failing.get(index, {}) | misshapen[file]
                result = _outcome(copy, file, scan, bad, partial(probe.error, index))
                results.append(Loaded(file.name, file.md5, file.size, statement.now, result))
                if bad or scan.faults:
                    rows = f" AND n IN (SELECT unnest({list(bad)}::BIGINT[]))" if result["rows_loaded"] else ""
                    left_out.append(f"(i = {index}{rows})")
        with statement.writing([copy.table]) as run:
            run(f"INSERT INTO {copy.table.into} SELECT {row} FROM {source.sql} WHERE NOT ({' OR '.join(left_out)})")
            loaded = [(copy.table.id, result) for result in results if result.row["status"] != "LOAD_FAILED"]
            self._pending.setdefault(statement.session.id, []).extend(loaded if remember else ())
        for file, done in zip(files, results, strict=True):
            if copy.options.get("PURGE") and done.row["status"] != "LOAD_FAILED":
                file.local.unlink(missing_ok=True)
        return results

    def committed(self, session: Session, written: list[Table]) -> None:
        for table, loaded in self._pending.pop(session.id, ()):
            self.store.setdefault(table, {})[loaded.name] = loaded

    def rolled_back(self, session: Session) -> None:
        self._pending.pop(session.id, None)

    def truncated(self, table: Table) -> None:
        self.store.pop(table.id, None)

    def dropped(self, table: Table) -> None:
        self.truncated(table)


def _transform(text: str) -> tuple[exp.Select, str]:
    node = Tokens(text).parse()
    source = node.args["from_"].this if isinstance(node, exp.Select) and node.args.get("from_") else None
    clauses = {key for key, value in node.args.items() if value} - {"expressions", "from_"}
    aggregates = any(call.name.upper() in AGGREGATES for call in node.find_all(exp.Anonymous))
    if not isinstance(node, exp.Select) or not source or not source.name.startswith("@") or clauses or aggregates:
        raise errors.compilation(
            2098, "COPY statement only supports simple SELECT from stage statements for import.", "0A000"
        )
    only(source, {"this", "alias"})
    return node, source.name


def _check(copy: Copy) -> None:
    options, is_csv = copy.file_format, copy.file_format["TYPE"] == "CSV"
    if not re.fullmatch(r"ABORT_STATEMENT|CONTINUE|SKIP_FILE(_\d+%?)?", copy.on_error):
        raise invalid("ON_ERROR", copy.on_error)
    refusals = {
        "match_by_column_name is not supported with copy transform.": copy.by_name and copy.transform,
        "For CSV, PARSE_HEADER and MATCH_BY_COLUMN_NAME go together.": is_csv
        and copy.by_name != options["PARSE_HEADER"],
        "INCLUDE_METADATA needs MATCH_BY_COLUMN_NAME, and for CSV ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE.": (
            "INCLUDE_METADATA" in copy.options and (not copy.by_name or options.get("ERROR_ON_COLUMN_COUNT_MISMATCH"))
        ),
        f"{options['TYPE']} file format can produce one and only one column of type variant, object, or array.": not (
            is_csv or copy.by_name or copy.transform or [column.type.is_json for column in copy.columns] == [True]
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise errors.compilation(2019, message, "0A000")


def _folded(copy: Copy, name: str) -> str:
    return name.upper() if "INSENSITIVE" in copy.options["MATCH_BY_COLUMN_NAME"].upper() else name


def _by_columns(copy: Copy, files: Sequence[StagedFile]) -> dict[StagedFile, Scan] | None:
    if not (copy.by_name and copy.file_format["TYPE"] == "PARQUET"):
        return None
    from ..staging.columnar import read_columns

    found = {file: read_columns(file, copy.file_format, copy.columns, partial(_folded, copy)) for file in files}
    scans = {file: scan for file, scan in found.items() if scan}
    layouts = {tuple(array.type for array in scan.columns) for scan in scans.values()}
    return scans if len(scans) == len(files) and len(layouts) == 1 else None


def _in_table_order(copy: Copy, scan: Scan) -> Scan:
    import pyarrow as pa

    present = {_folded(copy, name): column for name, column in zip(scan.header or (), scan.columns, strict=False)}
    absent = pa.nulls(scan.rows, pa.string())
    return replace(scan, columns=[present.get(_folded(copy, column.name), absent) for column in copy.columns])


def _misshapen(copy: Copy, scan: Scan) -> dict[int, Any]:
    """The rows with the wrong number of fields, each with its error."""
    if copy.file_format["TYPE"] != "CSV" or copy.transform or not scan.rows:
        return {}
    strict = copy.file_format["ERROR_ON_COLUMN_COUNT_MISMATCH"]
    expected = len(copy.columns) if strict else len(scan.header) if scan.header else scan.widths[0]
    message = "Number of columns in file ({}) does not match that of the corresponding table ({})"
    return {
        number: errors.SqlError(100080, message.format(width, expected))
        for number, width in enumerate(scan.widths, 1)
        if width != expected
    }


def _values(statement: Statement, copy: Copy, source: Source, *, typed: bool) -> list[Expr]:
    compiler, scope, options = statement.compiler, Scope(), copy.file_format
    scope.add(source)
    if copy.transform:
        values = [value for node in copy.transform.expressions for _, value in compiler.expand(node, scope)]
        if len(values) != len(copy.columns):
            return values
    elif copy.by_name and options["TYPE"] != "CSV" and not typed:
        get = "GET_IGNORE_CASE" if _folded(copy, "a") == "A" else "GET"
        record = scope.column("$1")
        values = [
            compiler.snippet(f"STRIP_NULL_VALUE({get}(R, K))", {"R": record, "K": constant(c.name)})
            for c in copy.columns
        ]
        values = [_cleaned(value, options) for value in values]
    else:
        values = [scope.find(f"${position}") or NULL for position in range(1, len(copy.columns) + 1)]
    for name, metadata in copy.options.get("INCLUDE_METADATA", {}).items():
        values[copy.columns.index(copy.table.column(name))] = scope.column(metadata)
    return [_as_loaded(statement, copy, value, column.type) for value, column in zip(values, copy.columns, strict=True)]


def _cleaned(value: Expr, options: Format) -> Expr:
    """TRIM_SPACE and NULL_IF, on a semi-structured field that is matched by name."""
    text = f"json_extract_string({value.sql}, '$')"
    sql = value.sql
    if options["TRIM_SPACE"]:
        text = f"trim({text})"
        sql = f"""if(starts_with({sql}, '"'), to_json({text})::VARCHAR, {sql})"""
    return Expr(f"if({text} IN ({', '.join(map(quote, options['NULL_IF'])) or 'NULL'}), NULL, {sql})", t.VARIANT)


def _as_loaded(statement: Statement, copy: Copy, value: Expr, target: t.Type) -> Expr:
    """What the file format and the copy options do to a value on its way into a column."""
    compiler = statement.compiler
    if target.is_json:
        return compiler.snippet("PARSE_JSON(V)", {"V": value}) if value.type.kind == "VARCHAR" else value
    pattern = copy.file_format.get(f"{target.kind.partition('_')[0]}_FORMAT", "AUTO")
    if value.type.kind in {"VARCHAR", "VARIANT"} and pattern not in {"AUTO", "HEX"}:
        return compiler.snippet(f"TO_{target.kind}(V, P)", {"V": compiler.text(value), "P": constant(pattern)})
    if target.kind == "VARCHAR" and (
        copy.options.get("TRUNCATECOLUMNS") or copy.options.get("ENFORCE_LENGTH") is False
    ):
        return Expr(f"left({compiler.text(value).sql}, {target.length})", target)
    return value


class _Probe:
    """Finds the rows whose values do not convert, on a connection of its own: a failure would end a transaction."""

    def __init__(self, statement: Statement, source: Source, assigned: dict[str, str]) -> None:
        self._source, self._assigned = source, assigned
        self._connection = statement.account.storage.cursor()
        self._connection.execute(f"SET SESSION TimeZone = {quote(statement.parameters['TIMEZONE'])}")
        tests = "".join(
            f" WHEN {fails(sql)} THEN {quote(name)}"
            for name, sql in assigned.items()
            if "(" in sql and not volatile(sql)
        )
        # By file and row, the first column at fault.
        self.failing: dict[int, dict[int, Any]] = {}
        if tests:
            query = f"SELECT * FROM (SELECT i, n, CASE{tests} END AS c FROM {source.sql}) WHERE c IS NOT NULL"
            for index, number, column in self._connection.execute(query).fetchall():
                self.failing.setdefault(index, {})[number] = column

    def error(self, index: int, number: int, column: str) -> errors.SqlError:
        try:
            query = f"SELECT {self._assigned[column]} FROM {self._source.sql} WHERE i = {index} AND n = {number}"
            self._connection.execute(query).fetchall()
        except duckdb.Error as error:
            return errors.from_duckdb(error)
        return errors.SqlError(100000, "The value cannot be converted", "22000")

    def close(self) -> None:
        self._connection.close()


def _outcome(copy: Copy, file: StagedFile, scan: Scan, bad: dict[int, Any], explain: Any) -> dict[str, Any]:
    """``bad`` gives a row's error, or the column that ``explain`` finds the error of."""
    from ..staging.scans import Fault

    faults: list[Fault] = scan.faults[:1]
    if bad:
        number, cause = min(bad.items())
        lines = scan.lines or read(file, copy.file_format, with_lines=True).lines
        error, column = (explain(number, cause), cause) if isinstance(cause, str) else (cause, None)
        where = column and f'"{copy.table.name.name}"["{column}"]'
        faults.append(Fault(lines[number - 1] if lines else number, error.errno, error.message, where))
    first = min(faults, key=lambda fault: fault.line, default=None)
    if first and copy.on_error == "ABORT_STATEMENT":
        raise first.error(file.filename)
    parsed, seen = scan.rows + len(scan.faults), len(bad) + len(scan.faults)
    limit = max(parsed, 1) if copy.on_error == "CONTINUE" else 1
    if found := re.search(r"(\d+)(%?)", copy.on_error):
        limit = math.floor(parsed * int(found[1]) / 100) + 1 if found[2] else int(found[1])
    status = "LOAD_FAILED" if seen >= limit else "PARTIALLY_LOADED" if seen else "LOADED"
    counts = (parsed, 0 if seen >= limit else parsed - seen, limit, seen)
    details = (first.message, first.line, 1, first.column) if first else ()
    return dict(zip(_RESULT, (file.name, status, *counts, *details), strict=False))
