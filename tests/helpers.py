"""Short ways to set up tables, run contracts and read rows."""

import atexit
from contextlib import contextmanager

from airflow_provider_contractforge_snowflake import run_snowflake_contract

EVIDENCE = "CONTRACTFORGE.CF_EVIDENCE"


def contract(**fields):
    """A contract from LAB.S.SRC to LAB.S.T, unless the fields say otherwise."""
    return {
        "source": {"type": "table", "table": "LAB.S.SRC"},
        "target": {"catalog": "LAB", "schema": "S", "table": "T"},
        **fields,
    }


class Account:
    def __init__(self, server, connection):
        self.server = server
        self.connection = connection

    def sql(self, *statements):
        """Run statements and return the last one's rows."""
        with self.connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def touch(self, table="SRC", column="ID"):
        """Write a table and change no value, so that the next run cannot be left out."""
        self.sql(f"UPDATE {table} SET {column} = {column}")

    def rows(self, table="T", columns="*"):
        """A table's rows in a fixed order, NULLs last."""
        rows = self.sql(f"SELECT {columns} FROM {table}")
        return sorted(rows, key=lambda row: [(value is None, value) for value in row])

    def types(self, table="T"):
        return {row[0]: row[1] for row in self.sql(f"DESC TABLE {table}")}

    def evidence(self, kind, *columns):
        """Columns of ctrl_ingestion_<kind>, in a fixed order."""
        return self.rows(f'{EVIDENCE}."ctrl_ingestion_{kind}"', ", ".join(f'"{name}"' for name in columns))

    def run(self, contract, **arguments):
        return run_snowflake_contract(contract=contract, session=self.connection, **arguments)

    def snowpark(self):
        """A Snowpark session on a new connection, which ends with the account and not at the interpreter's exit."""
        from snowflake.snowpark import Session

        connection = self.server.connect(database=self.connection.database, schema=self.connection.schema)
        session = Session.builder.configs({"connection": connection}).create()
        atexit.unregister(session._close_at_exit)
        return session

    @contextmanager
    def watching(self):
        """Gives a list that afterwards holds the SQL of every request sent meanwhile."""
        sent, before = [], len(self.server.statements)
        yield sent
        sent += [statement.sql for statement in self.server.statements[before:]]
