"""Clustering keys, transient tables and Iceberg tables."""

import re

import pytest

from airflow_provider_contractforge_snowflake import (
    deploy_snowflake_project,
    manage_snowflake_state,
    plan_snowflake_contract,
)
from airflow_provider_contractforge_snowflake.errors import PlanError, QualityError, SchemaError
from tests.deployment.projects import write_project
from tests.helpers import contract


@pytest.fixture
def src(sf):
    sf.sql('CREATE TABLE SRC (ID INT, "region" VARCHAR, AT DATE)', "INSERT INTO SRC VALUES (1, 'EU', '2024-01-01')")
    return sf


def declaring(fields=None, **settings):
    return contract(watermark_columns=["id"], extensions={"snowflake": settings}, **fields or {})


def facts(sf, column):
    return sf.sql(f"SELECT {column} FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_NAME = 'T'")[0][0]


def sent_by(sf, fields):
    sf.touch()
    with sf.watching() as sent:
        sf.run(fields)
    return sent


def test_a_clustering_key_is_sent_only_when_it_differs(src):
    by_day = declaring(cluster_by=["REGION", "to_date(at)"])

    def alters(fields):
        return [sql.partition('"T" ')[2] for sql in sent_by(src, fields) if sql.startswith("ALTER")]

    src.run(by_day)
    assert facts(src, "CLUSTERING_KEY") == 'LINEAR("region", CAST(AT AS DATE))'
    assert len(sent_by(src, by_day)) == len(sent_by(src, declaring()))
    src.sql("ALTER TABLE T CLUSTER BY (id, at)")
    assert alters(declaring()) == alters(declaring(cluster_by="id, at")) == []
    (change,) = plan_snowflake_contract(by_day, session=src.connection).changes
    assert change == {"change_type": "cluster_by", "key": '"region", to_date(at)', "previous": "LINEAR(id, at)"}
    with pytest.raises(QualityError):
        src.run(by_day | {"quality_rules": {"min_rows": 9}})
    assert facts(src, "CLUSTERING_KEY") == "LINEAR(id, at)"
    assert (alters(by_day), alters(by_day)) == (['CLUSTER BY ("region", to_date(at))'], [])
    none = declaring(cluster_by=[])
    assert (alters(none), alters(none), facts(src, "CLUSTERING_KEY")) == (["DROP CLUSTERING KEY"], [], None)
    with pytest.raises(SchemaError, match=r"names 'regoin'.*did you mean 'region'"):
        src.run(declaring(cluster_by="regoin"))
    with pytest.raises(PlanError, match=r"cluster_by\[0\]"):
        src.run(declaring(cluster_by=["id); DROP TABLE SRC; --"]))
    assert src.rows("T", "ID") == [(1,)]


def test_a_table_of_the_other_kind_stops_the_run_with_statements_that_work(src):
    src.run(declaring(transient=True))
    assert facts(src, "IS_TRANSIENT") == "YES"
    for number, transient in ((2, False), (3, True)):
        src.sql(f"INSERT INTO SRC (ID) VALUES ({number})")
        with pytest.raises(SchemaError, match="cannot change that in place") as stop:
            src.run(declaring(transient=transient))
        src.sql(*str(stop.value).splitlines()[1].split(";"), "DROP TABLE T_COPY")
        manage_snowflake_state("adopt", declaring(transient=transient), session=src.connection)
        src.run(declaring(transient=transient))
        assert (facts(src, "IS_TRANSIENT") == "YES", len(src.rows())) == (transient, number)


def test_an_iceberg_target_is_never_a_plain_table(src):
    iceberg = declaring({"target": {"table": "T", "catalog_type": "Iceberg"}})
    with pytest.raises(SchemaError, match="is to be an Iceberg table") as stop:
        src.run(iceberg)
    src.sql("CREATE TABLE T (ID INT)")
    with pytest.raises(SchemaError, match="is a plain table"):
        src.run(iceberg)
    src.sql("DROP TABLE T", re.search("CREATE ICEBERG.*", str(stop.value))[0])
    src.run(declaring({"target": iceberg["target"], "transform": {"derive": {"n": "7"}}}, cluster_by="id"))
    assert (src.rows("T", "ID, N"), facts(src, "IS_ICEBERG")) == ([(1, 7)], "YES")
    src.sql("DROP TABLE T")
    with pytest.raises(SchemaError, match="was an Iceberg table"):
        src.run(declaring())
    assert src.sql("SHOW TABLES LIKE 'T'") == []


def test_a_contracts_warehouse_wins_and_the_session_gets_its_own_back(sf, tmp_path):
    sf.sql("CREATE WAREHOUSE BIG", "CREATE WAREHOUSE OF_ENV", "CREATE WAREHOUSE MINE", "USE WAREHOUSE MINE")
    source = {"type": "sql", "query": "SELECT CURRENT_WAREHOUSE() AS W"}
    fields = contract(source=source, extensions={"snowflake": {"warehouse": "{{ var:heavy }}"}})
    environment = {"parameters": {"snowflake": {"warehouse": "of_env", "variables": {"heavy": "big"}}}}
    sf.run(fields, environment=environment)
    assert (sf.rows(), sf.sql("SELECT CURRENT_WAREHOUSE()")) == ([("BIG",)], [("MINE",)])

    project = write_project(tmp_path, {"a": [], "b": []}, {"a": fields}, environment)
    commands = deploy_snowflake_project(project, session=sf.connection, dry_run=True).commands
    tasks = dict(re.findall(r'TASK \S+"SHOP__(\w)".*?WAREHOUSE = "(\w+)"', "\n".join(commands), re.DOTALL))
    assert tasks == {"A": "BIG", "B": "OF_ENV"}
