"""The operators, the sensors in each mode, the trigger and the example sweep, through Airflow's task runner."""

import asyncio
import json
import runpy
import threading
import time
from pathlib import Path

import pytest
from airflow.providers.common.compat.sdk import AirflowFailException, AirflowSkipException, TaskDeferred

from airflow_provider_contractforge_snowflake.errors import ContractError, TransientError
from airflow_provider_contractforge_snowflake.operators import (
    ContractForgeSnowflakeReconcileCostOperator as CostOperator,
)
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator as RunOperator
from airflow_provider_contractforge_snowflake.reconciliation.cost import HISTORY_SIGNALS, SIGNALS
from airflow_provider_contractforge_snowflake.sensors import ContractForgeSnowflakeCostSensor as CostSensor
from airflow_provider_contractforge_snowflake.sensors import ContractForgeSnowflakeLineageSensor as LineageSensor
from tests.helpers import contract

pytestmark = pytest.mark.airflow
MODES = pytest.mark.parametrize("mode", [None, "poke", "reschedule"])


def hours_pass_at_each_poll(usage, hours):
    usage.sf.server.after(r"ACCOUNT_USAGE\.QUERY_HISTORY", lambda _: usage.wait(hours=hours), times=None)


@MODES
def test_a_run_and_its_sensors(sf, usage, airflow, mode):
    hours_pass_at_each_poll(usage, 5)
    with airflow.dag() as dag:
        load = RunOperator(task_id="load", contract=contract())
        waiting = {"run_id": load.output, "mode": mode, "poke_interval": 0}
        CostSensor(task_id="cost", max_credits=1, **waiting) >> LineageSensor(task_id="lineage", **waiting)
    run = airflow.run(dag)
    assert [run[name].result["status"] for name in ("cost", "lineage")] == ["RECORDED"] * 2
    assert "HISTORY_PENDING" in run["cost"].log
    assert (set(usage.signals(run["load"].result["run_id"])), len(usage.events())) == (set(SIGNALS), 1)


@MODES
def test_under_soft_fail_only_a_timeout_skips(sf, usage, airflow, mode):
    sf.run(contract(), run_id="r")
    with airflow.dag(default_args={"soft_fail": True, "mode": mode}) as dag:
        CostSensor(task_id="late", run_id="r", timeout=0)
        CostSensor(task_id="unknown", run_id="typo", retries=2)
        CostSensor(task_id="unconnected", run_id="r", snowflake_conn_id="typo")
    run = airflow.run(dag)
    assert [run[name].state for name in ("late", "unknown", "unconnected")] == ["skipped", "failed", "failed"]
    assert run["unknown"].tries == 1


def test_a_timeout_says_what_was_missing(sf, usage, airflow):
    sf.run(contract(), run_id="r")
    usage.wait(hours=1)
    task = airflow.run_task(CostSensor, run_id="r", timeout=0, mode="poke", retries=1)
    assert (task.state, task.tries, "Still missing: CREDITS_PENDING" in str(task.error)) == ("failed", 1, True)


def test_a_budget_broken_in_the_trigger_fails_after_recording(sf, usage, airflow):
    sf.run(contract(), run_id="r")
    hours_pass_at_each_poll(usage, 9)
    task = airflow.run_task(
        CostSensor, run_id="r", max_credits="{{ 1e-9 }}", poke_interval=0, soft_fail=True, retries=1
    )
    assert (task.state, task.tries, "cost more" in str(task.error)) == ("failed", 1, True)
    assert set(usage.signals()) == set(SIGNALS)


def test_credits_can_be_left_to_a_sweep_but_then_no_budget_passes(sf, usage, airflow):
    sf.run(contract(), run_id="r")
    usage.wait(hours=1)
    assert airflow.run_task(CostSensor, run_id="r", wait_for_credits=False).result["status"] == "RECORDED_WITH_WARNINGS"
    task = airflow.run_task(CostOperator, run_id="r", max_credits=100)
    assert (task.state, "CREDITS_PENDING" in str(task.error)) == ("failed", True)
    assert set(usage.signals()) == set(HISTORY_SIGNALS)
    with pytest.raises(ContractError, match="wait_for_credits"):
        CostSensor(task_id="x", run_id="r", max_credits=1, wait_for_credits=False)


def test_dry_and_absent_runs_are_not_waited_for_and_are_no_sweep(sf, usage, airflow):
    sf.run(contract(), run_id="other")
    usage.wait(hours=9)
    with airflow.dag() as dag:
        dry = RunOperator(task_id="dry", contract=contract(dry_run=True))
        silent = RunOperator(task_id="silent", contract=contract(dry_run=True), do_xcom_push=False)
        CostSensor(task_id="sensor", run_id=[dry.output, silent.output, None])
        CostOperator(task_id="operator", run_id=silent.output)
    run = airflow.run(dag)
    assert (run["sensor"].result["runs"], run["operator"].result["runs"], usage.signals("other")) == ([], [], {})


def test_mapped_runs_share_one_sensor(sf, usage, airflow):
    hours_pass_at_each_poll(usage, 9)
    with airflow.dag() as dag:
        loads = RunOperator.partial(task_id="load", contract=contract()).expand(parameters=[{"a": 1}, {"a": 2}])
        CostSensor(task_id="cost", run_id=[loads.output], poke_interval=0)
    assert airflow.run(dag)["cost"].result["run_counts"] == {"RECORDED": 2}


def test_the_trigger_survives_a_restart_and_leaves_the_loop_free(sf, usage, airflow):
    sf.run(contract(), run_id="r")
    with pytest.raises(TaskDeferred) as deferred:
        CostSensor(task_id="cost", run_id="r", environment={"secrets": {"token": "hunter2"}}).execute({})
    trigger = deferred.value.trigger
    stored = json.dumps(trigger.serialize()[1])
    assert (round((trigger.first_poll - time.time()) / 60), "hunter2" in stored) == (481, False)

    usage.wait(hours=9)
    polling, loop_ran = threading.Event(), threading.Event()
    sf.server.before(
        "ACCOUNT_USAGE", lambda _: (polling.set(), loop_ran.wait(10) or pytest.fail("The loop is blocked."))
    )

    async def restart():
        event = asyncio.ensure_future(anext(type(trigger)(**{**json.loads(stored), "first_poll": 0}).run()))
        while not (polling.is_set() or event.done()):
            await asyncio.sleep(0.01)
        loop_ran.set()
        return (await event).payload

    assert asyncio.run(restart())["result"]["status"] == "RECORDED"


def test_the_trigger_looks_once_more_at_the_timeout_and_an_error_there_is_not_soft(sf, usage, airflow):
    sf.run(contract(), run_id="r")
    sensor = CostSensor(task_id="cost", run_id="r", soft_fail=True)
    with pytest.raises(TaskDeferred) as deferred:
        sensor.execute({})
    deferred.value.trigger.deadline = 0

    def resume():
        event = asyncio.run(anext(deferred.value.trigger.run()))
        sensor.resume_execution(deferred.value.method_name, {"event": event.payload}, {})

    with pytest.raises(AirflowSkipException, match="Still missing: HISTORY_PENDING"):
        resume()
    sf.server.fail("ACCOUNT_USAGE", errno=904, message="invalid identifier")
    with pytest.raises(AirflowFailException, match="invalid identifier"):
        resume()


def test_a_trigger_that_crashed_is_no_timeout():
    sensor = CostSensor(task_id="cost", run_id="r", soft_fail=True)
    with pytest.raises(TransientError, match="Trigger failure"):
        sensor.resume_execution("__fail__", {"error": "Trigger failure"}, {})
    with pytest.raises(AirflowSkipException):
        sensor.resume_execution("__fail__", {"error": "Trigger timeout"}, {})


def test_the_example_sweep(sf, usage, airflow):
    sf.run(contract(), run_id="r")
    usage.wait(hours=9)
    sf.run(contract(), run_id="fresh")
    dag = runpy.run_path(str(Path(__file__).parents[2] / "dags_examples/reconcile_daily.py"))["dag"]
    run = airflow.run(dag)
    assert (run.state, run["cost"].result["run_counts"]) == ("success", {"RECORDED": 1, "PENDING": 1})
    assert (set(usage.signals()), len(usage.events())) == (set(SIGNALS), 1)
