"""What is asked of each database system, and what the DB-API drivers have in common."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa

from ...contracts.database import Address
from ...errors import ContractError, SourceError
from .values import SourceColumn

# Stands in a statement's text for the next bound value. No database takes this character in SQL.
VALUE = "\0"
BATCH_BYTES = 8 << 20
_FIRST_BATCH_ROWS = 100
_MOST_BATCH_ROWS = 20_000
# JDBC's settings that mean nothing to our drivers, and do not bear on security or on which rows come.
_JDBC_TUNING = {"preparethreshold", "defaultrowfetchsize", "tcpkeepalive", "usecursorfetch", "useunicode", "driver"}
_JDBC_TUNING |= {"characterencoding", "charset", "allowpublickeyretrieval", "servertimezone", "autoreconnect"}


class Sql(NamedTuple):
    """A statement, or a part of one, with the values that its markers stand for."""

    text: str
    values: tuple[object, ...] = ()

    def within(self, before: str, after: str = "") -> Sql:
        return Sql(before + self.text + after, self.values)

    def filled(self, spellings: Sequence[str]) -> str:
        first, *pieces = self.text.split(VALUE)
        return first + "".join(spelling + piece for spelling, piece in zip(spellings, pieces, strict=True))

    @property
    def with_nulls(self) -> str:
        """For a statement that is only compiled, and can take no values."""
        return self.filled(["NULL"] * len(self.values))


class UnfitValue(Exception):
    """The value in the column at this position is not of the column's kind."""


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise SourceError(
            f"This source needs {module}, which is not installed. Install it on the worker with: "
            f"pip install 'airflow-provider-contractforge-snowflake[{extra}]'"
        ) from None


def renamed(address: Address, names: Mapping[str, str]) -> dict[str, str]:
    """A URL's parameters under the driver's names. One that is dropped could be what asked for encryption."""
    if unknown := address.parameters.keys() - names.keys() - _JDBC_TUNING:
        raise ContractError(
            f"The URL has the parameter {min(unknown)}, which is none of {', '.join(names)}. Remove it, or use an "
            "Airflow connection."
        )
    return {names[name]: value for name, value in address.parameters.items() if name in names}


class Database(ABC):
    """An open connection. After `begin`, all that it reads is of one moment."""

    # Its name in sqlglot, whose tokenizer finds the strings and comments of the user's query.
    dialect: ClassVar[str]
    quotes: ClassVar[tuple[str, str]] = '"', '"'
    # They open a read-only transaction on one snapshot, and set the session so that values read the same everywhere.
    opening: ClassVar[Sequence[str]]
    # How far off a bound time may be once the driver and the column have rounded it.
    slack: ClassVar[timedelta] = timedelta(0)

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    @classmethod
    @abstractmethod
    def connect(cls, address: Address) -> Any:
        """A connection to the database at a URL."""

    @classmethod
    def connect_through(cls, hook: Any) -> Any:
        return hook.get_conn()

    @abstractmethod
    def describe(self, rows: Sql, table: str | None) -> list[SourceColumn]:
        """The columns of `rows`, which is what follows FROM, with the alias q. `table` is its table, if it is one."""

    @classmethod
    def is_transient(cls, error: Exception) -> bool:
        """Whether an error of the driver says that the server is busy or gone."""
        return isinstance(error, OSError) or type(error).__name__ in ("OperationalError", "InterfaceError")

    def begin(self) -> None:
        for statement in self.opening:
            self.cursor(Sql(statement)).close()

    def close(self) -> None:
        self.connection.close()

    def quote(self, name: str) -> str:
        opening, closing = self.quotes
        return opening + name.replace(closing, closing * 2) + closing

    def folded(self, name: str) -> str:
        """What the database makes of a name without quotes."""
        return name

    def locate(self, parts: Sequence[tuple[str, bool]]) -> str:
        return ".".join(self.quote(name if quoted else self.folded(name)) for name, quoted in parts)

    def compared(self, column: SourceColumn, value: object) -> tuple[str, str]:
        """A column and a bound value, as the two sides of a comparison."""
        return self.quote(column.name), VALUE

    def bindable(self, value: object) -> object:
        """The session is in UTC."""
        return value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) and value.tzinfo else value

    @property
    def driver(self) -> ModuleType:
        """The package of the connection's class, which DB-API has say how values are bound."""
        name = type(self.connection).__module__
        while not hasattr(sys.modules[name], "paramstyle"):
            name = name.rpartition(".")[0]
        return sys.modules[name]

    def statement(self, sql: Sql) -> tuple[Any, ...]:
        """The arguments of `cursor.execute`."""
        if not sql.values:
            return (sql.text,)
        values, style = tuple(map(self.bindable, sql.values)), self.driver.paramstyle
        if style in ("format", "pyformat"):
            return Sql(sql.text.replace("%", "%%")).filled(["%s"] * len(values)), values
        return sql.filled(["?" if style == "qmark" else f":v{index}" for index in range(len(values))]), values

    def cursor(self, sql: Sql, *arguments: Any) -> Any:
        cursor = self.connection.cursor(*arguments)
        cursor.execute(*self.statement(sql))
        return cursor

    def rows(self, sql: Sql) -> list[tuple[Any, ...]]:
        cursor = self.cursor(sql)
        rows = [tuple(row.values() if isinstance(row, dict) else row) for row in cursor.fetchall()]
        cursor.close()
        return rows

    def description(self, rows: Sql) -> list[Any]:
        cursor = self.cursor(rows.within("SELECT * FROM ", " WHERE 1 = 0"))
        description = list(cursor.description)
        cursor.fetchall()
        cursor.close()
        return description

    def selecting(self, columns: Sequence[SourceColumn], rows: Sql) -> Sql:
        items = (column.select.replace("{}", self.quote(column.name)) for column in columns)
        return rows.within(f"SELECT {', '.join(f'{sql} AS c{index}' for index, sql in enumerate(items))} FROM ")

    def batches(self, columns: Sequence[SourceColumn], rows: Sql) -> Iterator[list[Any]]:
        """The rows as an Arrow array for each column, a few megabytes at a time."""
        fetch, size = self.fetcher(self.selecting(columns, rows)), _FIRST_BATCH_ROWS
        while fetched := fetch(size):
            arrays = [pa.array(values) for values in zip(*fetched, strict=True)]
            row_bytes = sum(array.nbytes for array in arrays) // len(fetched) + 1
            size = min(BATCH_BYTES // row_bytes + 1, _MOST_BATCH_ROWS)
            yield arrays

    def fetcher(self, sql: Sql) -> Any:
        """A function that gives the next so many rows of a query, and holds no others in memory."""
        return self.cursor(sql).fetchmany
