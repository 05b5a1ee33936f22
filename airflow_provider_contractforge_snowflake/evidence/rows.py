"""Rows for several evidence tables, written by one multi-table INSERT."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime

from ..sql.quoting import Table, literal, quote, quote_all
from ..sql.types import Column, DataType, from_text
from ..version import __version__
from .store import EvidenceStore
from .tables import COLUMNS, FORMAT_VERSION, column_type


def to_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)


def _stored(value: object) -> str:
    match value:
        case datetime():
            return value.isoformat(" ", "microseconds") + "000"
        case str() | date():
            return str(value)
    return to_json(value)


class EvidenceRows:
    """Collects rows, then gives the one statement that writes them all.

    :param store: Where they go.
    :param now: UTC without a zone. It fills the time and date columns that a row leaves out, as `shared` fills others.
    :param shared: Values for every table that has such a column, `run_id` and `target_table` for instance.
    """

    def __init__(self, store: EvidenceStore, now: datetime, **shared: object) -> None:
        self._store = store
        self._now = now
        self._shared = {"framework_version": __version__, "ctrl_schema_version": FORMAT_VERSION, **shared}
        self._rows: dict[str, list[dict[str, str]]] = {}
        self._queries: list[tuple[str, dict[str, str], Mapping[str, str], str]] = []
        self._copies: list[tuple[Table, Sequence[Column], str]] = []

    def __bool__(self) -> bool:
        return bool(self._rows or self._queries or self._copies)

    def shared(self, name: str) -> object:
        return self._shared.get(name)

    def _row(self, kind: str, values: Mapping[str, object]) -> dict[str, str]:
        if unknown := values.keys() - COLUMNS[kind]:
            raise KeyError(f"{kind} has no column {sorted(unknown)}")
        row: dict[str, object] = {}
        for name in COLUMNS[kind]:
            clock = self._now if name.endswith("_utc") else self._now.date() if name.endswith("_date") else None
            row[name] = values.get(name, self._shared.get(name, clock))
        return {name: _stored(value) for name, value in row.items() if value is not None}

    def add(self, kind: str, /, **values: object) -> None:
        """Add a row. Lists and mappings are stored as JSON."""
        self._rows.setdefault(kind, []).append(self._row(kind, values))

    def add_query(self, kind: str, expressions: Mapping[str, str], source: str, /, **values: object) -> None:
        """Add the rows of `SELECT expressions FROM source`, which never leave the warehouse."""
        self._queries.append((kind, self._row(kind, values), expressions, source))

    def add_copy(self, table: Table, columns: Sequence[Column], source: str) -> None:
        """Add the rows of `source` to a table that has columns of its own, such as a history's events."""
        self._copies.append((table, columns, source))

    def insert(self) -> str:
        """The statement. A value that a table's rows share is written once, and the others travel as JSON."""
        routes: list[str] = []
        payloads: list[str] = []
        fields: dict[str, str] = {}
        # Snowflake documents only columns of the query in the VALUES clauses, so each constant gets an alias.
        aliases: dict[str, str] = {}
        types: dict[str, DataType] = {}

        def clause(table: Table, values: Mapping[str, str], type_of: Callable[[str], DataType]) -> dict[str, str]:
            """Add a table's clause, and return what the query must select for it."""
            for name, sql in values.items():
                types[aliases.setdefault(sql, f"__CF_E{len(aliases)}")] = type_of(name)
            chosen = ", ".join(aliases[sql] for sql in values.values())
            routes.append(f"WHEN ROUTE = {len(routes)} THEN INTO {table} ({quote_all(values)}) VALUES ({chosen})\n")
            return {aliases[sql]: sql for sql in values.values()}

        def route(kind: str, row: Mapping[str, str], computed: Mapping[str, str]) -> dict[str, str]:
            values = {name: from_text(literal(text), column_type(name)) for name, text in row.items()} | dict(computed)
            return clause(self._store.table(kind), values, column_type)

        for kind, rows in self._rows.items():
            names = dict.fromkeys(name for row in rows for name in row)
            varying = [name for name in names if any(row.get(name) != rows[0].get(name) for row in rows)]
            payloads += [
                f"({len(routes)}, {literal(to_json({n: row[n] for n in varying if n in row}))})" for row in rows
            ]
            read = {name: from_text(f"GET(FIELDS, {literal(name)})::VARCHAR", column_type(name)) for name in varying}
            fields |= route(kind, rows[0], read)
        parsed = f"(SELECT COLUMN1 AS ROUTE, PARSE_JSON(COLUMN2) AS FIELDS FROM VALUES {', '.join(payloads)})"
        branches: list[tuple[str, Mapping[str, str], str]] = [("ROUTE", fields, parsed)] if payloads else []
        for kind, row, expressions, source in self._queries:
            branches.append((str(len(routes)), route(kind, row, expressions), source))
        for table, columns, source in self._copies:
            own = {column.name: column.type for column in columns}
            values = {name: f"__CF_COPY.{quote(name)}" for name in own}
            branches.append((str(len(routes)), clause(table, values, own.__getitem__), f"{source} AS __CF_COPY"))
        query = "\nUNION ALL\n".join(_branch(*branch, types) for branch in branches)
        return f"INSERT ALL\n{''.join(routes)}" + (f"SELECT * FROM ({query})" if branches[1:] else query)


def _branch(route: str, expressions: Mapping[str, str], source: str, types: Mapping[str, DataType]) -> str:
    columns = "".join(f", {expressions.get(alias, f'NULL::{type_}')} AS {alias}" for alias, type_ in types.items())
    return f"SELECT {route} AS ROUTE{columns} FROM {source}"
