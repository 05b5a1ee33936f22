"""The check that every test's statements pass through can fail."""

from types import SimpleNamespace

from airflow_provider_contractforge_snowflake.session import query_tag
from tests.dialect import unparsable


def sent(sql):
    return [SimpleNamespace(sql=sql, query_tag=query_tag(), errno=None)]


def test_sql_of_another_dialect_is_caught(tmp_path):
    assert unparsable(sent("INSERT INTO T BY NAME FROM S RETURNING *"), tmp_path)
    assert not unparsable(
        sent("INSERT OVERWRITE INTO T (A) SELECT B FROM S QUALIFY RANK() OVER (ORDER BY B) = 1"), tmp_path
    )
