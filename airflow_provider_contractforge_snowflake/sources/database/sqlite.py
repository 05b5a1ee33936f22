"""SQLite, through ADBC. Any column there can hold any value, so each value is checked against its column's kind."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from ...contracts.database import Address
from ...errors import SourceError
from . import values
from .base import VALUE, Database, Sql, UnfitValue, require
from .values import Kind, SourceColumn

_BATCH_ROWS = 20_000
# SQLite keeps 15 digits of a number with a fraction in a NUMERIC column.
_DECIMAL_TEXT = "IIF(typeof({}) = 'real', printf('%!.15g', {}), CAST({} AS TEXT))"
_AS_TEXT = "CAST({} AS TEXT)"
# The words that SQLite looks for in a declared type, in its own order, and those by which programs declare more.
_DECLARED: dict[str, tuple[Kind, str]] = {
    "INT": (values.INTEGER, "{}"),
    "CHAR|CLOB|TEXT": (values.TEXT, "{}"),
    "BLOB": (values.BINARY, "{}"),
    "REAL|FLOA|DOUB": (values.DOUBLE, "{}"),
    "BOOL": (values.BOOLEAN, "{}"),
    "JSON": (values.JSON, "json({})"),
    "DEC|NUM|MONEY": (values.UNSCALED, _DECIMAL_TEXT),
}
_TIMES = {"STAMP|DATETIME": values.TIMESTAMP, "DATE": values.DATE, "TIME": values.TIME}
_BY_STORAGE: list[tuple[set[str], Kind, str]] = [
    ({"text"}, values.TEXT, "{}"),
    ({"integer"}, values.INTEGER, "{}"),
    ({"integer", "real"}, values.DOUBLE, "{}"),
    ({"blob"}, values.BINARY, "{}"),
]
_EXAMPLES = {"int64": "0", "bool": "0", "double": "0.0", "binary": "x''"}


class Sqlite(Database):
    dialect = "sqlite"
    # A name in double quotes would be taken for a string, if no column has it.
    quotes = "`", "`"
    opening = ("BEGIN",)

    @classmethod
    def connect(cls, address: Address) -> Any:
        driver, path = require("adbc_driver_sqlite.dbapi", "sqlite"), Path(address.database or "").resolve()
        if not path.is_file():
            raise SourceError(f"There is no SQLite file {path}.")
        return driver.connect(f"{path.as_uri()}?mode=ro", autocommit=True)

    @classmethod
    def connect_through(cls, hook: Any) -> Any:
        with closing(hook.get_conn()) as own:
            _, _, path = own.execute("PRAGMA database_list").fetchone()
        return cls.connect(Address("sqlite", database=path))

    @classmethod
    def is_transient(cls, error: Exception) -> bool:
        return "is locked" in str(error)

    def bindable(self, value: object) -> object:
        value = super().bindable(value)
        return float(value) if isinstance(value, Decimal) else str(value) if isinstance(value, date) else value

    def compared(self, column: SourceColumn, value: object) -> tuple[str, str]:
        """Times are text, in any of several spellings."""
        name, marker = super().compared(column, value)
        return (f"julianday({name})", f"julianday({VALUE})") if isinstance(value, date) else (name, marker)

    def describe(self, rows: Sql, table: str | None) -> list[SourceColumn]:
        # A view shows the declared types of a query's columns. A temporary one is not written to the file.
        self.cursor(Sql(f"CREATE TEMP VIEW cf_source AS SELECT * FROM {rows.with_nulls}")).close()
        declared = dict(self.rows(Sql("SELECT name, upper(type) FROM pragma_table_info('cf_source')")))
        # It calls a column that has no type a BLOB, which the table itself does not.
        of_table = self.rows(Sql(f"PRAGMA table_xinfo({table})")) if table and "`.`" not in table else []
        declared = {name: type_.removeprefix("BLOB") for name, type_ in declared.items()}
        declared |= {name: (type_ or "").upper() for _, name, type_, *_ in of_table if name in declared}
        found = {name: self._by_declaration(name, type_, rows) for name, type_ in declared.items()}
        by_values = self._by_values([name for name, column in found.items() if column is None], rows)
        return [column or by_values[name] for name, column in found.items()]

    def _by_declaration(self, name: str, type_: str, rows: Sql) -> SourceColumn | None:
        if digits := re.fullmatch(r"(?:DECIMAL|NUMERIC) *\( *(\d+) *, *(\d+) *\)", type_):
            return SourceColumn(name, values.decimal(*map(int, digits.groups())), _DECIMAL_TEXT)
        if known := next((known for words, known in _DECLARED.items() if re.search(words, type_)), None):
            return SourceColumn(name, *known)
        kind = next((kind for words, kind in _TIMES.items() if re.search(words, type_)), None)
        if kind is None:
            return None
        column = self.quote(name)
        first = self.rows(rows.within(f"SELECT {column} FROM ", f" WHERE {column} IS NOT NULL LIMIT 1"))
        example = first[0][0] if first else ""
        if not isinstance(example, str):
            return None
        has_offset = re.search(r":\d\d.*(Z|[+-]\d\d:?\d\d)$", example) and kind is values.TIMESTAMP
        return SourceColumn(name, values.WITH_OFFSET if has_offset else kind, _AS_TEXT)

    def _by_values(self, names: Sequence[str], rows: Sql) -> dict[str, SourceColumn]:
        if not names:
            return {}
        items = ", ".join(f"group_concat(DISTINCT nullif(typeof({self.quote(name)}), 'null'))" for name in names)
        columns = {}
        for name, listed in zip(names, self.rows(rows.within(f"SELECT {items} FROM "))[0], strict=True):
            held = set(listed.split(",") if listed else ())
            fitting = (SourceColumn(name, kind, select) for allowed, kind, select in _BY_STORAGE if held <= allowed)
            columns[name] = next(fitting, SourceColumn(name, values.TEXT, _AS_TEXT))
        return columns

    def batches(self, columns: Sequence[SourceColumn], rows: Sql) -> Iterator[list[Any]]:
        """The driver takes its types from the first rows, so a row of examples goes ahead of the real ones."""
        examples = ", ".join(_EXAMPLES.get(str(column.kind.stored), "''") for column in columns)
        sql, skipped = self.selecting(columns, rows).within(f"SELECT {examples} UNION ALL "), 1
        with self.connection.cursor(adbc_stmt_kwargs={"adbc.sqlite.query.batch_rows": _BATCH_ROWS}) as cursor:
            try:
                cursor.execute(*self.statement(sql))
                for batch in cursor.fetch_record_batch():
                    yield batch.slice(skipped).columns
                    skipped = 0
            except (OSError, self.connection.Error) as error:
                if found := re.search(r"Type mismatch in column (\d+)", str(error)):
                    raise UnfitValue(int(found[1])) from None
                raise
