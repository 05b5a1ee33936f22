"""A view whose column is the time of the reading statement."""

import pytest

from airflow_provider_contractforge_snowflake import manage_snowflake_state
from tests.helpers import contract
from tests.repairs.fields import HISTORY, MARKED, UPSERT
from tests.repairs.test_refresh import SNAPSHOT

HASH_DIFF = UPSERT | {"mode": "hash_diff_upsert", "hash_strategy": "all_columns_except"}


def view(sf, loaded_at):
    sf.sql(f"CREATE OR REPLACE VIEW SRC AS SELECT *, {loaded_at}::TIMESTAMP_LTZ AS LOADED_AT FROM BASE")


@pytest.fixture(autouse=True)
def _base(sf):
    sf.sql("CREATE TABLE BASE AS SELECT $1 AS ID, 'a' AS V, '2024-01-01'::TIMESTAMP_NTZ AS TS FROM VALUES (1), (2)")
    view(sf, "CURRENT_TIMESTAMP()")


@pytest.mark.parametrize("fields", [HASH_DIFF, SNAPSHOT, HISTORY])
def test_it_is_compared_only_while_it_is_no_load_time(sf, fields):
    def written():
        return sf.run(contract(**fields))["metrics"]["rows_written"]

    assert (written(), written()) == (2, 0)
    view(sf, "'2020-01-01'")
    assert written() == 2
    view(sf, "CURRENT_TIMESTAMP()")
    sf.sql("UPDATE BASE SET V = 'b' WHERE ID = 1")
    assert written() == 1
    assert sf.evidence("runs", "status") == [("SUCCESS",)] * 4


def test_an_append_finds_its_rows_in_an_adopted_table(sf):
    sf.sql("CREATE TABLE T AS SELECT * FROM SRC", "INSERT INTO BASE SELECT 3, V, TS FROM BASE WHERE ID = 1")
    manage_snowflake_state("adopt", contract(**MARKED), session=sf.connection)
    sf.run(contract(**MARKED))
    assert sf.rows(columns="ID") == [(1,), (2,), (3,)]
