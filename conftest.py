"""What holds for the unit tests and the integration tests alike."""

import os

import pytest

os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from tests.dialect import unparsable


@pytest.fixture(autouse=True)
def _every_kind_of_statement_parses(monkeypatch):
    """After each test, sqlfluff reads what the product sent to the local accounts that the test started."""
    accounts, enter = [], LocalSnowflake.__enter__

    def entering(server):
        accounts.append(enter(server).account)
        return server

    monkeypatch.setattr(LocalSnowflake, "__enter__", entering)
    yield
    assert not unparsable([statement for account in accounts for statement in account.log])
