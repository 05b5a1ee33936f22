import pytest

from airflow_provider_contractforge_snowflake.local import LocalSnowflake


@pytest.fixture(scope="module")
def cursor():
    """One server for a whole module of cases that each ask one question."""
    with LocalSnowflake() as snowflake:
        yield snowflake.connect().cursor()
