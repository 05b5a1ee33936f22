import sqlite3
from contextlib import closing
from dataclasses import dataclass

import pytest

from tests.databases import servers
from tests.helpers import contract


@dataclass
class Shop:
    """An empty source database, and the account that it is loaded into."""

    sf: object
    type: str
    url: str
    sql: object
    server: object = None

    def contract(self, source=None, **fields):
        """Reads the table `orders`, unless `source` has a query."""
        source = {**({} if "query" in (source or {}) else {"table": "orders"}), **(source or {})}
        auth = {"type": "basic", "username": "shop", "password": "{{ secret:shop/password }}"}
        login = {"auth": auth} if self.server else {}
        return contract(source={"type": self.type, "name": "orders", "url": self.url, **login, **source}, **fields)

    def run(self, contract, **arguments):
        return self.sf.run(contract, secrets=lambda scope, key: servers.PASSWORD, **arguments)

    def load(self, source=None, **fields):
        return self.run(self.contract(source, **fields))


@pytest.fixture(scope="session")
def postgres_server():
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    with servers.mariadb() as server:
        yield server


@pytest.fixture
def postgres(sf, postgres_server):
    postgres_server.sql("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    return Shop(sf, "postgres", postgres_server.url, postgres_server.sql, postgres_server)


@pytest.fixture
def mariadb(sf, mariadb_server):
    mariadb_server.sql("DROP DATABASE shop", "CREATE DATABASE shop CHARACTER SET utf8mb4")
    return Shop(sf, "mariadb", mariadb_server.url, mariadb_server.sql, mariadb_server)


@pytest.fixture
def sqlite(sf, tmp_path):
    def sql(*statements):
        with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
            return [connection.execute(statement).fetchall() for statement in statements][-1]

    return Shop(sf, "sqlite", f"sqlite:///{tmp_path}/shop.db", sql)


@pytest.fixture(params=["postgres", "mariadb", "sqlite"])
def shop(request):
    return request.getfixturevalue(request.param)
