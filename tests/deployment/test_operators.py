import asyncio
import runpy
import threading
from datetime import timedelta
from pathlib import Path

import pytest

from airflow_provider_contractforge_snowflake import deploy_snowflake_project
from airflow_provider_contractforge_snowflake.contracts import Environment, load_contract
from airflow_provider_contractforge_snowflake.deployment import calls
from airflow_provider_contractforge_snowflake.deployment.runner import Runner
from airflow_provider_contractforge_snowflake.errors import ContractError
from airflow_provider_contractforge_snowflake.operators import (
    ContractForgeSnowflakeDeployProjectOperator as Deploy,
)
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakePublishOperator as Publish
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator as Run
from airflow_provider_contractforge_snowflake.operators import (
    ContractForgeSnowflakeRunProjectOperator as RunProject,
)
from airflow_provider_contractforge_snowflake.request import RunOptions
from airflow_provider_contractforge_snowflake.session import Session
from airflow_provider_contractforge_snowflake.triggers.deployment import ContractForgeSnowflakeCallTrigger
from tests.airflow.harness import AIRFLOW_3
from tests.deployment.projects import ROWS, eventually, rewrite_tasks, write_project
from tests.helpers import contract

pytestmark = pytest.mark.airflow


def test_the_publish_operators_output_feeds_a_deferred_run_that_a_clear_does_not_double(lab, airflow):
    with airflow.dag() as dag:
        published = Publish(task_id="publish", contract=contract(), stage="@LAB.S.ART", prefix="{{ dag.dag_id }}")
        Run(task_id="run", contract=published.output, deferrable=True, poll_interval=0.1)
    run = airflow.run(dag)
    assert run.state == "success", run["run"].error
    assert f"/{dag.dag_id}/runtime/" in run["publish"].xcom["contract_uri"]
    assert run["run"].result["metrics"]["rows_written"] == 2
    assert lab.evidence("runs", "master_job_id") == [(dag.dag_id,)]
    assert "already committed" in airflow.clear(run, "run")["run"].log
    assert lab.rows() == ROWS
    assert [record.sql.split()[0] for record in lab.server.statements if "PROCEDURE " in record.sql] == ["CREATE"]


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_failed_gate_in_the_procedure_is_reported_and_not_retried(lab, airflow, deferrable):
    arguments = {"execution_mode": "procedure", "deferrable": deferrable, "poll_interval": 0.1, "retries": 1}
    gated = contract(quality_rules={"min_rows": 5})
    task = airflow.run_task(Run, contract=gated, execution_timeout=timedelta(hours=1), **arguments)
    assert (task.state, task.tries, task.result["status"]) == ("failed", 1, "FAILED")
    (call,) = (query for query in lab.server.account.queries.values() if query.record.sql.startswith("CALL"))
    assert (call.parameters["STATEMENT_TIMEOUT_IN_SECONDS"] == 3600) is deferrable


SLOW = contract(source={"type": "sql", "query": "SELECT SYSTEM$WAIT(60) AS V"})


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_call_that_times_out_leaves_a_run_record(lab, airflow, deferrable):
    arguments = {"execution_mode": "procedure", "deferrable": deferrable, "poll_interval": 0.1}
    task = airflow.run_task(Run, contract=SLOW, statement_timeout=timedelta(seconds=2), **arguments)
    assert (task.state, task.result["status"]) == ("failed", "FAILED")
    assert [record.errno for record in lab.server.statements if record.sql.startswith("CALL")] == [630]
    for kind in ("runs", "errors"):
        assert lab.evidence(kind, "run_id", "status") == [(task.result["run_id"], "FAILED")]


def test_killing_a_task_that_awaits_its_call_leaves_a_run_record(lab, airflow):
    tasks = []
    lab.server.before("^CREATE TEMPORARY TABLE", lambda _: tasks[0].on_kill())
    arguments = {"execution_mode": "procedure", "pre_execute": lambda context: tasks.append(context["task"])}
    assert airflow.run_task(Run, contract=SLOW, **arguments).state == "failed"
    assert lab.evidence("runs", "status") == [("FAILED",)]


@pytest.mark.parametrize(("declared", "status"), [(SLOW, "FAILED"), (contract(), "SUCCESS")])
def test_clearing_a_deferred_task_leaves_one_run_record(lab, airflow, declared, status):
    session, runner = Session(lab.connection), Runner(Environment())
    runner.install(session, runner.default_folder)
    request = runner.request_text(load_contract(declared), "cleared", RunOptions())
    work = {"query_id": calls.submit(session, runner.call(request, None)), "request": request}
    if status == "SUCCESS":
        calls.answer_of(session, work["query_id"], None)
    asyncio.run(ContractForgeSnowflakeCallTrigger(hook_arguments={}, work=work, poll_interval=1).on_kill())
    assert lab.evidence("runs", "run_id", "status") == [("cleared", status)]


def test_a_deferred_call_whose_session_expires_is_retried_and_loads_once(lab, airflow):
    def expire(record):
        threading.Thread(target=lab.server.account.sessions[record.session_id].close).start()
        eventually(lambda: record.session_id not in lab.server.account.sessions)

    lab.server.before("^COMMIT", expire)
    task = airflow.run_task(Run, contract=contract(), deferrable=True, poll_interval=0.1, retries=1)
    assert (task.state, task.tries, lab.rows()) == ("success", 2, ROWS)


@pytest.mark.parametrize("arguments", [{"execution_mode": "task"}, {"execution_mode": "worker", "deferrable": True}])
def test_modes_that_cannot_be(arguments):
    with pytest.raises(ContractError, match="execution_mode"):
        Run(task_id="run", contract=contract(), **arguments)


@pytest.fixture
def watched(lab, airflow):
    """A statement that runs until it is released, and a way to make triggers for it."""
    release = threading.Event()
    lab.server.before("'slow'", lambda _: release.wait(60))
    query_id = calls.submit(Session(lab.connection), "SELECT SYSTEM$WAIT(0.2), 'slow'")
    arguments = {"hook_arguments": {}, "work": {"query_id": query_id}, "poll_interval": 0.02}
    yield ContractForgeSnowflakeCallTrigger(**arguments), release, lab.server.statements[-1]
    release.set()


def test_a_restarted_trigger_submits_nothing_and_survives_a_lost_session(lab, watched, mocker):
    trigger, release, record = watched
    mocker.patch.object(type(trigger), "_is_still_wanted", return_value=True)

    async def restart():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(trigger.run()), 0.5)
        await trigger.cleanup()
        before = set(lab.server.account.sessions)
        event = asyncio.ensure_future(anext(type(trigger)(**trigger.serialize()[1]).run()))
        for number in await asyncio.to_thread(eventually, lambda: set(lab.server.account.sessions) - before):
            lab.server.account.sessions[number].close()
        release.set()
        return await event

    with lab.watching() as sent:
        assert asyncio.run(restart()).payload == {"status": "ENDED", "query_id": record.query_id}
    assert (sent, record.status) == ([], "SUCCESS")


def test_clearing_a_deferred_task_cancels_its_query(lab, watched):
    trigger, release, record = watched
    trigger.trigger_id = 12345
    asyncio.run(trigger.on_kill() if AIRFLOW_3 else trigger.cleanup())
    release.set()
    assert eventually(lambda: record.errno) == 604


def test_a_project_is_deployed_and_run_and_a_clear_does_not_double_an_append(lab, airflow):
    write_project(airflow.folder / "shop", {"a": []})
    with airflow.dag() as dag:
        Deploy(task_id="deploy", project="shop") >> RunProject(
            task_id="run", project="shop", deferrable=True, poll_interval=0.2
        )
    run = airflow.run(dag)
    assert (run["deploy"].result["status"], run["run"].result["status"]) == ("DEPLOYED", "SUCCEEDED")
    run = airflow.clear(run)
    assert (run["deploy"].result["status"], run["run"].result["status"]) == ("UNCHANGED", "SUCCEEDED")
    assert lab.rows("A") == ROWS


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_failed_graph_fails_the_task(lab, airflow, deferrable):
    deploy_snowflake_project(write_project(airflow.folder / "shop", {"a": []}), session=lab.connection)
    rewrite_tasks(lab, a="AS SELECT 1 / 0")
    task = airflow.run_task(RunProject, project="shop", deferrable=deferrable, poll_interval=0.1)
    assert (task.state, task.result["steps"][0]["state"]) == ("failed", "FAILED")


def test_a_timeout_cancels_the_graph_run(lab, airflow):
    deploy_snowflake_project(write_project(airflow.folder / "shop", {"a": []}), session=lab.connection)
    rewrite_tasks(lab, a="AS SELECT SYSTEM$WAIT(60)")
    task = airflow.run_task(RunProject, project="shop", poll_interval=0.1, execution_timeout=timedelta(seconds=2))
    assert task.state == "failed"
    eventually(lambda: ("CANCELLED",) in lab.sql("SELECT STATE FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY())"), 10)


def test_the_example_dag(sf, airflow):
    path = Path(__file__).parents[2] / "dags_examples" / "inside_snowflake.py"
    sf.sql("CREATE DATABASE SHOP")
    run = airflow.run(runpy.run_path(str(path))["dag"])
    assert run.state == "success", [task.error for task in run.tasks.values()]
    assert [step["state"] for step in run["run_project"].result["steps"]] == ["SUCCEEDED"] * 3
    assert run["run_revenue"].result["metrics"]["rows_written"] == 2
    assert sf.rows("SHOP.GOLD.REVENUE", "REVENUE") == [(19.5,), (200.5,)]
