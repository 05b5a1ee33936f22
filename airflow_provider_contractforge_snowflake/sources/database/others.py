"""Redshift, SQL Server and Oracle, through DB-API. Values that a driver would round are read as text."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from typing import Any

from ...contracts.database import Address
from . import values
from .base import VALUE, Database, Sql, renamed, require
from .values import Kind, SourceColumn

_Kinds = dict[Any, tuple[Kind, str]]


class Redshift(Database):
    dialect = "redshift"
    # The driver has begun the transaction.
    opening = (
        "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY",
        "SET timezone TO 'UTC'",
        "SET datestyle TO ISO",
    )

    @classmethod
    def connect(cls, address: Address) -> Any:
        given: dict[str, Any] = renamed(address, {"sslmode": "sslmode", "ssl": "ssl"})
        given["ssl"] = given.get("ssl", "true").lower() != "false"
        place = {"host": address.host, "port": address.port or 5439, "database": address.database}
        driver = require("redshift_connector", "redshift")
        return driver.connect(**place, user=address.user, password=address.password, **given)

    def folded(self, name: str) -> str:
        return name.lower()

    def describe(self, rows: Sql, table: str | None) -> list[SourceColumn]:
        text = "CAST({} AS VARCHAR(65535))"
        by_oid: _Kinds = {
            16: (values.BOOLEAN, "{}"),
            **dict.fromkeys((20, 21, 23), (values.INTEGER, "{}")),
            700: (values.REAL, "{}"),
            701: (values.DOUBLE, "{}"),
            1700: (values.UNSCALED, text),
            1082: (values.DATE, text),
            1083: (values.TIME, text),
            1114: (values.TIMESTAMP, text),
            1184: (values.INSTANT, text.format("{} AT TIME ZONE 'UTC'")),
            **dict.fromkeys((3000, 3001), (values.TEXT, "ST_AsEWKT({})")),
            4000: (values.JSON, "JSON_SERIALIZE({})"),
            6551: (replace(values.TEXT, type=values.BINARY.type, finish="HEX_DECODE_BINARY({})"), "TO_HEX({})"),
        }
        return [SourceColumn(one[0], *by_oid.get(one[1], (values.TEXT, text))) for one in self.description(rows)]

    def fetcher(self, sql: Sql) -> Any:
        """The driver would fetch the whole result. A cluster of one node gives at most 1,000 rows at a time."""
        self.cursor(sql.within("DECLARE contractforge CURSOR FOR ")).close()
        return lambda size: self.rows(Sql(f"FETCH FORWARD {min(size, 1000)} FROM contractforge"))


class SqlServer(Database):
    dialect = "tsql"
    quotes = "[", "]"
    # It has no read-only transaction. The query stands in a subquery, and nothing is committed.
    opening = ("SET TRANSACTION ISOLATION LEVEL SNAPSHOT", "SET TEXTSIZE 2147483647")
    slack = timedelta(minutes=1)

    @classmethod
    def connect(cls, address: Address) -> Any:
        names = ("encrypt", "trustservercertificate", "hostnameincertificate", "applicationintent", "authentication")
        given = renamed(address, {name: name for name in (*names, "multisubnetfailover", "logintimeout")})
        timeout = int(given.pop("logintimeout", 30))
        given = {name: {"true": "yes", "false": "no"}.get(value.lower(), value) for name, value in given.items()}
        server = f"{address.host},{address.port}" if address.port else address.host
        settings = {"server": server, "database": address.database, "uid": address.user, "pwd": address.password}
        text = ";".join(f"{name}={{{value.replace('}', '}}')}}}" for name, value in (settings | given).items() if value)
        return require("mssql_python", "sqlserver").connect(text, timeout=timeout)

    def statement(self, sql: Sql) -> tuple[Any, ...]:
        """pymssql leaves a percent sign alone only beside named values. The other drivers take question marks."""
        if not sql.values:
            return (sql.text,)
        named = {f"v{index}": self.bindable(value) for index, value in enumerate(sql.values)}
        if self.driver.__name__.startswith("pymssql"):
            return sql.filled([f"%({name})s" for name in named]), named
        return sql.filled(["?"] * len(named)), tuple(named.values())

    def describe(self, rows: Sql, table: str | None) -> list[SourceColumn]:
        text, time = "CONVERT(NVARCHAR(MAX), {})", "CONVERT(VARCHAR(40), {}, 121)"
        by_name: _Kinds = {
            "bit": (values.BOOLEAN, "CAST({} AS INT)"),
            **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), (values.INTEGER, "{}")),
            "real": (values.REAL, "{}"),
            "float": (values.DOUBLE, "{}"),
            **dict.fromkeys(("money", "smallmoney"), (values.decimal(19, 4), "CONVERT(VARCHAR(40), {}, 2)")),
            "date": (values.DATE, time),
            "time": (values.TIME, time),
            **dict.fromkeys(("datetime", "smalldatetime"), (values.TIMESTAMP, time)),
            "datetime2": (values.FINE_TIMESTAMP, time),
            "datetimeoffset": (values.WITH_OFFSET, time),
            **dict.fromkeys(("binary", "varbinary", "image"), (values.BINARY, "{}")),
            # A rowversion, which makes a good watermark.
            "timestamp": (values.INTEGER, "CAST({} AS BIGINT)"),
            "json": (values.JSON, text),
        }
        described = self.rows(
            Sql(
                "SELECT name, TYPE_NAME(system_type_id), precision, scale "
                f"FROM sys.dm_exec_describe_first_result_set({VALUE}, NULL, 0) ORDER BY column_ordinal",
                (f"SELECT * FROM {rows.with_nulls}",),
            )
        )
        if described[0][0] is None:
            # That view hides an error in the query.
            self.description(rows)
        return [
            SourceColumn(name, values.decimal(precision, scale), text)
            if type_ in ("decimal", "numeric")
            else SourceColumn(name, *by_name.get(type_, (values.TEXT, text)))
            for name, type_, precision, scale in described
        ]


class Oracle(Database):
    dialect = "oracle"
    opening = ("ALTER SESSION SET TIME_ZONE = '+00:00' NLS_NUMERIC_CHARACTERS = '.,'", "SET TRANSACTION READ ONLY")
    slack = timedelta(seconds=1)

    @classmethod
    def connect(cls, address: Address) -> Any:
        given = renamed(address, {"sid": "sid", "protocol": "protocol"})
        place = {"host": address.host, "port": address.port or 1521, "service_name": address.database}
        driver = require("oracledb", "oracle")
        where = place if address.host else {"dsn": address.database}
        return driver.connect(user=address.user, password=address.password, **where, **given)

    def folded(self, name: str) -> str:
        return name.upper()

    def describe(self, rows: Sql, table: str | None) -> list[SourceColumn]:
        # S writes a space before a year, and a minus sign before one BC, which is then refused.
        moment = "LTRIM(TO_CHAR({}, 'SYYYY-MM-DD HH24:MI:SS%s'))"
        by_name: _Kinds = {
            "BOOLEAN": (values.BOOLEAN, "{}"),
            "BINARY_FLOAT": (values.REAL, "{}"),
            "BINARY_DOUBLE": (values.DOUBLE, "{}"),
            **dict.fromkeys(("CLOB", "NCLOB", "LONG", "NVARCHAR", "NCHAR"), (values.TEXT, "{}")),
            **dict.fromkeys(("RAW", "LONG_RAW", "BLOB"), (values.BINARY, "{}")),
            # A DATE has a time of day.
            "DATE": (values.TIMESTAMP, moment % ""),
            "TIMESTAMP": (values.FINE_TIMESTAMP, moment % ".FF9"),
            **dict.fromkeys(("TIMESTAMP_TZ", "TIMESTAMP_LTZ"), (values.WITH_OFFSET, moment % ".FF9 TZH:TZM")),
            "JSON": (values.JSON, "JSON_SERIALIZE({} RETURNING CLOB)"),
        }
        return [
            SourceColumn(name, values.decimal(precision or None, scale), "TO_CHAR({}, 'TM9')")
            if type_.name == "DB_TYPE_NUMBER"
            else SourceColumn(name, *by_name.get(type_.name.removeprefix("DB_TYPE_"), (values.TEXT, "TO_CHAR({})")))
            for name, type_, _, _, precision, scale, _ in self.description(rows)
        ]

    def fetcher(self, sql: Sql) -> Any:
        cursor = self.connection.cursor()
        cursor.arraysize = 1000
        cursor.execute(*self.statement(sql), fetch_lobs=False)
        return cursor.fetchmany
