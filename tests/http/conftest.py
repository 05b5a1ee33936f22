import pytest

from airflow_provider_contractforge_snowflake.sources.http.network import CONSENT_VARIABLE
from tests.http.server import Site


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    monkeypatch.delenv(CONSENT_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def elsewhere():
    with Site() as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client would have slept."""
    slept = []
    monkeypatch.setattr("airflow_provider_contractforge_snowflake.sources.http.client.sleep", slept.append)
    return slept
