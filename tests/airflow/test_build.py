"""A project as one task, and the DAG's tasks in an environment."""

import os
import signal
from datetime import timedelta

import pytest

from airflow_provider_contractforge_snowflake import ContractForgeSnowflakeTaskGroup, table_asset
from airflow_provider_contractforge_snowflake.errors import ContractError
from airflow_provider_contractforge_snowflake.operators import (
    ContractForgeSnowflakeBuildOperator,
    ContractForgeSnowflakeRunOperator,
)
from tests.projects import step, write_project

pytestmark = pytest.mark.airflow
CONTRACTS = {
    "a": step("LAB.S.SRC"),
    "log": step("SELECT id, {{ param:ds }} AS day FROM {{ table_ref:bronze.a }}", mode="append"),
    "b": step("SELECT COUNT(*) AS N FROM {{ table_ref:bronze.log }}"),
}


def uris(*names):
    return [table_asset(name).uri for name in names]


def test_a_retry_and_a_clear_never_repeat_an_append(sf, airflow, source, tmp_path):
    write_project(tmp_path / "p", CONTRACTS)
    lost = sf.server.fail(r'^INSERT OVERWRITE.*"B"', errno=603)
    with airflow.dag() as dag:
        task = ContractForgeSnowflakeBuildOperator(
            task_id="all", project=tmp_path / "p", environment_key="dev", retries=1
        )
    assert [asset.uri for asset in task.inlets] == uris("LAB.S.SRC")
    run = airflow.run(dag)
    assert (run.state, lost.fired) == ("success", 1)
    assert [(one["step"], one["repeated"]) for one in run["all"].result["steps"]] == [
        ("a", True),
        ("log", True),
        ("b", False),
    ]
    assert [uri for uri, _ in airflow.asset_events(dag)] == uris("LAB.DEV_S.A", "LAB.DEV_S.B", "LAB.DEV_S.LOG")

    sf.sql("DELETE FROM SRC WHERE ID > 1")
    assert airflow.clear(run).state == "success"
    assert (sf.rows("DEV_S.A", "ID"), sf.rows("DEV_S.LOG", "ID"), sf.rows("DEV_S.B")) == (
        [(1,)],
        [(1,), (2,), (3,)],
        [(3,)],
    )


def test_a_stopped_build_starts_no_further_step(sf, airflow, source, tmp_path):
    write_project(tmp_path / "p", CONTRACTS)
    with airflow.dag() as dag:
        ContractForgeSnowflakeBuildOperator(task_id="all", project=tmp_path / "p", execution_timeout=timedelta(hours=1))
    sf.server.before(r'^INSERT OVERWRITE.*"A"', lambda _: os.kill(os.getpid(), signal.SIGALRM))
    run = airflow.run(dag)
    assert run.state == "failed"
    assert [one["status"] for one in run["all"].result["steps"]][1:] == ["HELD", "HELD"]
    assert sf.sql("SHOW TABLES LIKE 'LOG'") == []


def test_tasks_and_their_assets_follow_the_environment(sf, airflow, source, tmp_path):
    project = write_project(tmp_path / "p", CONTRACTS, dev={"schema_prefix": "DEV_", "connection": "other"})
    sf.run(project / "a.ingestion.json")
    inside = {"b": {"execution_mode": "procedure"}}
    with airflow.dag() as dag:
        steps = ContractForgeSnowflakeTaskGroup(
            project=project, environment_key="pr", select="log+", step_args=inside
        ).steps
    assert [asset.uri for task in steps.values() for asset in (*task.inlets, *task.outlets)] == uris(
        "LAB.S.A", "LAB.PR_S.LOG", "LAB.PR_S.LOG", "LAB.PR_S.B"
    )
    assert (airflow.run(dag).state, sf.rows("PR_S.B")) == ("success", [(3,)])

    with airflow.dag():
        named = ContractForgeSnowflakeTaskGroup(project=project, environment_key="dev").steps["a"]
        with pytest.raises(ContractError, match="A DAG does not read git"):
            ContractForgeSnowflakeTaskGroup("other", project=project, select="changed:HEAD")
    assert named.snowflake_conn_id == "other"
    with airflow.dag() as dag:
        lone = ContractForgeSnowflakeRunOperator(
            task_id="a", contract=project / "a.ingestion.json", environment_key="dev"
        )
    assert [asset.uri for asset in lone.outlets] == uris("LAB.DEV_S.A")
    assert "is for the connection 'other'" in str(airflow.run(dag)["a"].error)
