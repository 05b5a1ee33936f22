"""SQL Server and Oracle, which cannot run here. A stand-in driver gives what their documentation says that they do."""

import sys
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from types import ModuleType, SimpleNamespace

import pytest
import sqlglot

from tests.helpers import contract


def stand_in(monkeypatch, module, paramstyle, description, described, rows):
    """Returns the logins and the statements that it is given."""
    logins, sent = [], []

    class Cursor:
        def execute(self, sql, values=(), **_):
            sent.append((sql, values))
            self.description, self.left = description, described if "describe_first" in sql else rows

        def fetchall(self):
            return self.left

        def fetchmany(self, size):
            given, self.left = self.left, []
            return given

        def close(self):
            self.left = []

    connection = type("Connection", (), {"__module__": module, "cursor": Cursor, "close": object})
    driver = ModuleType(module)
    driver.paramstyle, driver.connect = paramstyle, lambda *text, **more: logins.append(text or more) or connection()
    monkeypatch.setitem(sys.modules, module, driver)
    return logins, sent


def oracle_column(name, type_, precision=None, scale=None):
    return name, SimpleNamespace(name=f"DB_TYPE_{type_}"), None, None, precision, scale, True


@pytest.mark.parametrize("dialect", ["tsql", "oracle"])
def test_the_statements_parse_and_the_values_arrive(sf, monkeypatch, dialect):
    rows = [("7", ".5", "2024-03-01 10:20:30.1234560 +02:00", "é")]
    if dialect == "tsql":
        described = [
            ("id", "decimal", 9, 0),
            ("p", "money", 19, 4),
            ("at", "datetimeoffset", 34, 7),
            ("n", "xml", 0, 0),
        ]
        logins, sent = stand_in(monkeypatch, "mssql_python", "pyformat", None, described, rows)
        url = "jdbc:sqlserver://db:1433;databaseName=shop;encrypt=true;password={{ secret:db/password }}"
        login = ("server={db,1433};database={shop};pwd={a;}}b};encrypt={yes}",)
    else:
        description = [oracle_column("ID", "NUMBER", 9, 0), oracle_column("P", "NUMBER", 0, -127)]
        description += [oracle_column("AT", "TIMESTAMP_TZ"), oracle_column("N", "VARCHAR")]
        logins, sent = stand_in(monkeypatch, "oracledb", "named", description, None, rows)
        url = "oracle://u:{{ secret:db/password }}@db/shop"
        login = {"user": "u", "password": "a;}b", "host": "db", "port": 1521, "service_name": "shop"}
    source = {"type": "jdbc", "url": url, "table": "sales.orders", "watermark": {"column": "id", "initial_value": 5}}
    sf.run(contract(source=source), secrets=lambda *_: "a;}b")
    moment = datetime(2024, 3, 1, 10, 20, 30, 123456, timezone(timedelta(hours=2)))
    assert (sf.rows(), logins) == ([(7, Decimal("0.5"), moment, "é")], [login])
    query, values = sent[-1]
    assert [table.name.upper() for table in sqlglot.parse_one(query, dialect).find_all(sqlglot.exp.Table)] == ["ORDERS"]
    assert values == (5,)
    assert "TRANSACTION" in str(sent[:2])
