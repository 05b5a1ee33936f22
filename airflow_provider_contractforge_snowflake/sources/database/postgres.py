"""PostgreSQL, through ADBC, which reads COPY's binary form straight into Arrow."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from typing import Any

from ...contracts.database import Address
from . import values
from .base import BATCH_BYTES, VALUE, Database, Sql, renamed, require
from .values import Kind, SourceColumn

_AS_TEXT = "{}::text"
# The driver would let `infinity` wrap around to an ordinary date.
_FINITE = "CASE WHEN {} > '20000-01-01' THEN '20000-01-01' WHEN {} < '1000-01-01 BC' THEN '1000-01-01 BC' ELSE {} END"
_KINDS: dict[str, tuple[Kind, str]] = {
    **dict.fromkeys(("smallint", "integer", "bigint"), (values.INTEGER, "{}")),
    "real": (values.REAL, "{}"),
    "double precision": (values.DOUBLE, "{}"),
    "money": (values.UNSCALED, "{}::numeric::text"),
    "boolean": (values.BOOLEAN, "{}"),
    # A cast would trim the spaces of a CHAR.
    **dict.fromkeys(("text", "character varying", "character"), (values.TEXT, "{}")),
    # A cast would add /32 to an address.
    "inet": (values.TEXT, "abbrev({})"),
    "bytea": (values.BINARY, "{}"),
    "date": (values.DATE, _FINITE),
    "timestamp without time zone": (values.TIMESTAMP, _FINITE),
    "timestamp with time zone": (values.INSTANT, _FINITE),
    "time without time zone": (values.TIME, _AS_TEXT),
    **dict.fromkeys(("json", "jsonb"), (values.JSON, _AS_TEXT)),
}
_PARAMETERS = {name: name for name in ("sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "options", "ssl")}
_PARAMETERS |= {name: name for name in ("connect_timeout", "application_name", "channel_binding", "currentschema")}
_PARAMETERS |= {name: name for name in ("target_session_attrs", "gssencmode", "port")}
_PARAMETERS |= {"connecttimeout": "connect_timeout", "applicationname": "application_name"}
_DEFAULTS = {"connect_timeout": "30", "application_name": "contractforge", "keepalives_idle": "60"}
# Classes of SQLSTATE: the connection, a conflict, resources, and an operator's intervention.
_TRANSIENT_STATES = ("08", "40", "53", "57P")
_REFUSED_LOGIN = re.compile(r"authentication failed|does not exist|pg_hba|no password|certificate|not support SSL")


def _settings(given: Mapping[str, object]) -> str:
    """libpq's connection string."""
    escaped = {name: re.sub(r"['\\]", r"\\\g<0>", str(value)) for name, value in given.items() if value is not None}
    return " ".join(f"{name}='{value}'" for name, value in escaped.items())


def _open(settings: str) -> Any:
    driver = require("adbc_driver_postgresql.dbapi", "postgres")
    return driver.connect(f"{_settings(_DEFAULTS)} {settings} client_encoding=UTF8", autocommit=True)


class Postgres(Database):
    dialect = "postgres"
    opening = (
        "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SELECT set_config('TimeZone', 'UTC', true), set_config('DateStyle', 'ISO', true), "
        "set_config('IntervalStyle', 'iso_8601', true), set_config('extra_float_digits', '3', true)",
    )

    @classmethod
    def connect(cls, address: Address) -> Any:
        given = renamed(address, _PARAMETERS)
        if given.pop("ssl", "").lower() == "true":
            given.setdefault("sslmode", "verify-full")
        if schema := given.pop("currentschema", None):
            given["options"] = f"{given.get('options', '')} -c search_path={schema}"
        login = {"user": address.user, "password": address.password}
        return _open(
            _settings({"host": address.host, "port": address.port, "dbname": address.database} | login | given)
        )

    @classmethod
    def connect_through(cls, hook: Any) -> Any:
        """The hook's URI lacks the connection's extras, such as sslmode. Its own login shows all that it uses."""
        with closing(hook.get_conn()) as own:
            settings = getattr(own, "dsn", None) or own.info.dsn
            password = _settings({"password": own.info.password or None})
        return _open(f"{settings} {password}")

    @classmethod
    def is_transient(cls, error: Exception) -> bool:
        if state := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
            return bool(state.startswith(_TRANSIENT_STATES))
        return "connect" in str(error).lower() and not _REFUSED_LOGIN.search(str(error))

    def folded(self, name: str) -> str:
        return name.lower()

    def locate(self, parts: Sequence[tuple[str, bool]]) -> str:
        exact, folded = ".".join(self.quote(name) for name, _ in parts), super().locate(parts)
        found = exact != folded and self.rows(Sql(f"SELECT to_regclass({VALUE}) IS NOT NULL", (exact,)))[0][0]
        return exact if found else folded

    def statement(self, sql: Sql) -> tuple[Any, ...]:
        """COPY takes no parameters. So each value is bound to quote_literal, and the server's own spelling is used."""
        return (sql.filled([self._constant(value) for value in sql.values]),)

    def _constant(self, value: object) -> str:
        if value is None:
            return "NULL"
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT quote_literal($1)", (str(self.bindable(value)),))
            constant: str = cursor.fetchone()[0]
        if isinstance(value, str):
            return constant
        # A whole number stays one, since comparing with a numeric would pass over the column's index.
        types = {bool: "boolean", int: "bigint", datetime: "timestamp"}
        return f"{constant}::{types.get(type(value), 'date' if hasattr(value, 'year') else 'numeric')}"

    def describe(self, rows: Sql, table: str | None) -> list[SourceColumn]:
        names = [column[0] for column in self.description(rows)]
        # COALESCE turns a domain into its base type.
        types = ", ".join(f"pg_typeof(COALESCE({self.quote(name)}, NULL))::text" for name in names)
        nothing = rows.within(f"SELECT {types} FROM (SELECT 1) AS one LEFT JOIN (SELECT * FROM ", " LIMIT 0) q ON TRUE")
        found = dict(zip(names, self.rows(nothing)[0], strict=True))
        declared = self._declared(table) if table and "numeric" in found.values() else {}
        return [_column(name, type_, declared.get(name, "")) for name, type_ in found.items()]

    def _declared(self, table: str) -> dict[str, str]:
        """Only a table's or a view's columns tell their precision."""
        query = f"SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = {VALUE}"
        return dict(self.rows(Sql(f"{query}::regclass", (table,))))

    def batches(self, columns: Sequence[SourceColumn], rows: Sql) -> Iterator[list[Any]]:
        options = {"adbc.postgresql.batch_size_hint_bytes": BATCH_BYTES}
        statement = self.statement(self.selecting(columns, rows))
        with self.connection.cursor(adbc_stmt_kwargs=options) as cursor:
            cursor.execute(*statement)
            for batch in cursor.fetch_record_batch():
                yield batch.columns


def _column(name: str, type_: str, declared: str) -> SourceColumn:
    """Any other type, such as a UUID, an enum or an interval, arrives as the text that PostgreSQL writes for it."""
    if type_ == "numeric":
        digits = re.fullmatch(r"numeric\((\d+),(\d+)\)", declared)
        return SourceColumn(name, values.decimal(*map(int, digits.groups())) if digits else values.UNSCALED, _AS_TEXT)
    if type_.endswith("[]"):
        return SourceColumn(name, values.ARRAY, "to_json({})::text")
    return SourceColumn(name, *_KINDS.get(type_, (values.TEXT, _AS_TEXT)))
