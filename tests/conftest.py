import pytest

from tests.airflow.harness import airflow, airflow_home  # noqa: F401
from tests.helpers import Account


@pytest.fixture
def sf(local_snowflake):
    """A session on an empty local Snowflake whose current schema is LAB.S."""
    with local_snowflake.connect() as connection:
        account = Account(local_snowflake, connection)
        account.sql("CREATE DATABASE LAB", "CREATE SCHEMA LAB.S", "USE SCHEMA LAB.S")
        yield account
