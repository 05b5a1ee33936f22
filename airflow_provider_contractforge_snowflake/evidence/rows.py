"""Rows for several evidence tables, written by one multi-table INSERT."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import date, datetime

from .. import __version__
from ..sql.quoting import literal, quote, quote_all
from ..sql.types import from_text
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
        self._rows: list[tuple[str, dict[str, str]]] = []
        self._queries: list[tuple[str, dict[str, str], str]] = []

    def __bool__(self) -> bool:
        return bool(self._rows or self._queries)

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
        self._rows.append((kind, self._row(kind, values)))

    def add_query(self, kind: str, expressions: Mapping[str, str], source: str, /, **values: object) -> None:
        """Add the rows of `SELECT expressions FROM source`, which never leave the warehouse."""
        row = self._row(kind, values)
        constants = {name: from_text(literal(text), column_type(name)) for name, text in row.items()}
        self._queries.append((kind, {**constants, **expressions}, source))

    def insert(self) -> str:
        """The statement. Rows travel as JSON, so its size follows the values and not the tables' width."""
        used: dict[str, dict[str, None]] = {}
        for kind, row in (*self._rows, *(query[:2] for query in self._queries)):
            used.setdefault(kind, {}).update(dict.fromkeys(row))
        names = list(dict.fromkeys(name for columns in used.values() for name in columns))
        values = ", ".join(f"({literal(kind)}, {literal(to_json(row))})" for kind, row in self._rows)
        fields = {name: from_text(f"GET(FIELDS, {literal(name)})::VARCHAR", column_type(name)) for name in names}
        branches = [_branch(literal(kind), row, names, source) for kind, row, source in self._queries]
        if self._rows:
            parsed = f"(SELECT COLUMN1 AS KIND, PARSE_JSON(COLUMN2) AS FIELDS FROM VALUES {values})"
            branches.insert(0, _branch("KIND", fields, names, parsed))
        routes = "".join(
            f"WHEN KIND = {literal(kind)} THEN INTO {self._store.table(kind)} ({quote_all(columns)}) "
            f"VALUES ({quote_all(columns)})\n"
            for kind, columns in used.items()
        )
        return f"INSERT ALL\n{routes}" + "\nUNION ALL\n".join(branches)


def _branch(kind: str, expressions: Mapping[str, str], names: list[str], source: str) -> str:
    columns = ", ".join(f"{expressions.get(name, f'NULL::{column_type(name)}')} AS {quote(name)}" for name in names)
    return f"SELECT {kind} AS KIND, {columns} FROM {source}"
