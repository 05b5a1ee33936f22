"""Where the integration tests run: on the local Snowflake, or on the account that CONTRACTFORGE_TEST_CONNECTION names.

The variable holds the name of a connection in Snowflake's connections.toml. Its role must be able to create a database.
"""

import os
import uuid
from contextlib import ExitStack, contextmanager

import pytest

from integration_test.building import source, wheel  # noqa: F401
from tests.helpers import Account

REAL = os.environ.get("CONTRACTFORGE_TEST_CONNECTION")


class Scratch(Account):
    """A session whose current schema is S in a database of its own. `server` is None on a real account."""

    def __init__(self, server, connection):
        super().__init__(server, connection)
        self.database = f"CF_TEST_{uuid.uuid4().hex[:12].upper()}"
        self.environment = {"evidence": {"database": self.database, "schema": "CF_EVIDENCE"}}

    def run(self, contract, **arguments):
        return super().run(contract, **{"environment": self.environment, **arguments})

    def evidence(self, kind, *columns):
        table = f'{self.database}.CF_EVIDENCE."ctrl_ingestion_{kind}"'
        return self.rows(table, ", ".join(f'"{name}"' for name in columns))


@contextmanager
def scratch_database():
    with ExitStack() as stack:
        if REAL:
            import snowflake.connector

            account = Scratch(None, stack.enter_context(snowflake.connector.connect(connection_name=REAL)))
        else:
            from airflow_provider_contractforge_snowflake.local import LocalSnowflake

            server = stack.enter_context(LocalSnowflake())
            account = Scratch(server, server.connect())
        account.sql(f"CREATE DATABASE {account.database}")
        stack.callback(account.sql, f"DROP DATABASE {account.database}")
        account.sql(f"CREATE SCHEMA {account.database}.S", f"USE SCHEMA {account.database}.S")
        yield account


@pytest.fixture
def scratch():
    """A `Scratch` database, dropped after the test."""
    with scratch_database() as account:
        yield account


@pytest.fixture(scope="module")
def module_scratch():
    """A `Scratch` database that the tests of one file share."""
    with scratch_database() as account:
        yield account


@pytest.fixture
def connection(scratch):
    """The connector connection of `scratch`."""
    return scratch.connection
