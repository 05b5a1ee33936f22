import re

import pytest

from airflow_provider_contractforge_snowflake import run_snowflake_contract
from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from tests.airflow.harness import airflow, airflow_home  # noqa: F401
from tests.helpers import EVIDENCE, Account


@pytest.fixture(scope="session")
def evidence_ddl():
    """The statements with which an account's first run defines the evidence schema, less its target's guard."""
    database = EVIDENCE.partition(".")[0]
    defines = re.compile(rf'(CREATE|ALTER) (?!TEMPORARY)[A-Z ]+"{database}"(?!.*cf_guard_)')
    with LocalSnowflake() as server:
        first = {"source": {"type": "sql", "query": "SELECT 1 AS ID"}, "target": {"table": "T"}}
        run_snowflake_contract(contract=first, session=server.connect())
        return [sent.sql for sent in server.statements if defines.match(sent.sql) and not sent.errno]


@pytest.fixture
def sf(local_snowflake, evidence_ddl, request):
    """A session whose current schema is the empty LAB.S.

    The evidence tables exist and have no rows, unless the test is marked `empty_account`.
    """
    if not request.node.get_closest_marker("empty_account"):
        # Inside the account, which saves a request for each statement.
        session = local_snowflake.account.open_session()
        for statement in evidence_ddl:
            session.sql(statement)
        session.close()
    with local_snowflake.connect() as connection:
        account = Account(local_snowflake, connection)
        account.sql("CREATE DATABASE LAB", "CREATE SCHEMA LAB.S", "USE SCHEMA LAB.S")
        yield account
