"""What holds for the unit tests and the integration tests alike."""

import gc
import os

import pytest

os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from tests.dialect import unparsable


def pytest_addoption(parser):
    parser.addoption("--no-sqlfluff", action="store_true", help="Do not parse the statements that the product sends.")


def pytest_configure():
    # Airflow and the SQL parsers make many objects. At Python's default, collecting them takes a tenth of the time.
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def parsed_kinds(tmp_path_factory):
    """A folder that all workers of one run share."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "parsed-kinds"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def _every_kind_of_statement_parses(monkeypatch, pytestconfig, parsed_kinds):
    """After each test, sqlfluff reads what the product sent to the local accounts that the test started."""
    accounts, enter = [], LocalSnowflake.__enter__

    def entering(server):
        accounts.append(enter(server).account)
        return server

    monkeypatch.setattr(LocalSnowflake, "__enter__", entering)
    yield
    if not pytestconfig.getoption("--no-sqlfluff"):
        assert not unparsable([statement for account in accounts for statement in account.log], parsed_kinds)
