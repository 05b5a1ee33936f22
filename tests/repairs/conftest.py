import pytest

from airflow_provider_contractforge_snowflake import undo_snowflake_run
from tests.cli.conftest import account, cli, save  # noqa: F401


@pytest.fixture
def undo(sf):
    return lambda run_id, **options: undo_snowflake_run(run_id, session=sf.connection, **options)


@pytest.fixture
def src(sf):
    """`sf` with a source of two rows."""
    sf.sql("CREATE TABLE SRC (ID INT, V VARCHAR)", "INSERT INTO SRC VALUES (1, 'a'), (2, 'b')")
    return sf
