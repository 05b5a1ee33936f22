"""Retries, clears, DAG runs created again, mapped tasks, kills and timeouts."""

import os
import signal
import threading
from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import task

from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator as Run
from tests.helpers import contract

pytestmark = pytest.mark.airflow

UPSERT = contract(mode="upsert", merge_keys=["ID"])
ONE_ID = contract(source={"type": "sql", "query": "SELECT * FROM LAB.S.SRC WHERE ID = {{ param:id }}"})
WRITE = '^MERGE INTO .*"T"'


def dag_of(airflow, **arguments):
    with airflow.dag() as dag:
        Run(task_id="load", **arguments)
    return dag


def fail_first_try(context, result=None):
    if context["ti"].try_number == 1:
        raise OSError("The worker broke after the commit.")


def test_a_transient_error_is_retried_under_the_same_run_id(airflow, sf, source):
    sf.server.fail("^COMMIT")

    done = airflow.run_task(Run, contract=contract(), retries=1)

    assert (done.state, done.tries, sf.rows()) == ("success", 2, source)
    run_id = done.result["run_id"]
    assert sf.evidence("runs", "run_id", "status") == [(run_id, "FAILED"), (run_id, "SUCCESS")]


@pytest.mark.parametrize("repeat_append", [False, True])
def test_a_retry_after_the_commit_loads_nothing(airflow, sf, source, repeat_append):
    done = airflow.run_task(
        Run, contract=contract(), retries=1, post_execute=fail_first_try, repeat_append=repeat_append
    )

    assert (done.state, done.tries, done.result["metrics"]["rows_written"]) == ("success", 2, 3)
    assert sf.rows() == source


@pytest.mark.parametrize("retries", [0, 2])
def test_a_clear_or_a_recreated_dag_run_loads_again(airflow, sf, source, retries):
    run = airflow.run(dag_of(airflow, contract=UPSERT, retries=retries))

    for name, again in enumerate((airflow.clear, airflow.clear, lambda run: airflow.run(run.dag))):
        sf.sql(f"UPDATE SRC SET NAME = '{name}'")
        run = again(run)
        assert sf.rows(columns="DISTINCT NAME") == [(str(name),)]


def test_a_plain_append_is_repeated_only_on_request(airflow, sf, source):
    dag = dag_of(airflow, contract=contract())
    first = airflow.run(dag)
    assert "repeat_append" not in first["load"].log

    for again in (airflow.clear(first), airflow.run(dag)):
        assert again["load"].result == first["load"].result
        assert "repeat_append=True" in again["load"].log
    assert sf.rows() == source

    dag.get_task("load").repeat_append = True
    airflow.clear(first)
    assert len(sf.rows()) == 6


def test_an_append_that_failed_runs_when_cleared(airflow, sf, source):
    run = airflow.run(dag_of(airflow, contract=contract(quality_rules={"not_null": ["NAME"]})))
    sf.sql("DELETE FROM SRC WHERE NAME IS NULL")

    assert (run.state, airflow.clear(run).state, sf.rows()) == ("failed", "success", source[:2])


def test_each_input_of_a_mapped_append_loads_once_however_the_list_changes(airflow, sf, source):
    ids = [1, 2]
    with airflow.dag() as dag:
        inputs = task(lambda: [{"id": number} for number in ids], task_id="list")()
        Run.partial(task_id="load", contract=ONE_ID).expand(parameters=inputs)
    run = airflow.run(dag)
    assert sf.rows() == source[:2]

    ids[:] = [3, 1]
    airflow.clear(run)

    assert sf.rows() == source


def test_mapped_appends_that_differ_only_once_rendered_do_not_collide(airflow, sf, source):
    with airflow.dag() as dag:
        mapped = Run.partial(task_id="load", contract=ONE_ID, parameters={"id": "{{ ti.map_index + 1 }}"})
        mapped.expand(statement_timeout=[60, 60])

    airflow.run(dag)

    assert sf.rows() == source[:2]


def test_mapped_contracts_keep_watermarks_of_their_own(airflow, sf, source):
    def reading(condition):
        query = {"type": "sql", "query": f"SELECT * FROM LAB.S.SRC WHERE {condition}"}
        return contract(source=query, watermark_columns=["ID"])

    with airflow.dag() as dag:
        Run.partial(task_id="load").expand(contract=[reading("ID > 1"), reading("ID = 1")])

    run = airflow.run(dag)

    (stopped,) = (done for done in run.tasks.values() if done.state == "failed")
    assert "state_key" in str(stopped.error)


class Stall:
    """Holds a lock on the target, so that the task's write waits in Snowflake until it is cancelled."""

    def __init__(self, sf, when_waiting):
        self.sf = sf
        sf.run(UPSERT)
        sf.sql("UPDATE SRC SET NAME = 'changed'", "BEGIN", "UPDATE T SET NAME = NAME")
        sf.server.before(WRITE, lambda record: (setattr(self, "write", record), when_waiting()))

    def check(self, done, rows):
        assert (done.state, done.result["status"]) == ("failed", "FAILED")
        assert self.write.errno == 604
        self.sf.sql("ROLLBACK")
        assert self.sf.rows() == rows
        assert (done.result["run_id"], "FAILED") in self.sf.evidence("runs", "run_id", "status")


def soon(number):
    return threading.Timer(0.2, os.kill, (os.getpid(), number)).start


def test_a_timeout_cancels_the_statement_and_records_the_failure(airflow, sf, source):
    # The alarm that execution_timeout has set rings early, once the write is known to be waiting.
    stall = Stall(sf, soon(signal.SIGALRM))

    stall.check(airflow.run_task(Run, contract=UPSERT, execution_timeout=timedelta(minutes=1)), source)


def test_a_kill_cancels_the_statement_and_records_the_failure(airflow, sf, source):
    stall = Stall(sf, soon(signal.SIGTERM))

    stall.check(airflow.run_task(Run, contract=UPSERT), source)


def test_a_kill_between_statements_does_not_let_the_run_commit(airflow, sf, source):
    sf.run(UPSERT)
    sf.sql("UPDATE SRC SET NAME = 'changed'")
    sf.server.after(WRITE, lambda _: os.kill(os.getpid(), signal.SIGTERM))

    done = airflow.run_task(Run, contract=UPSERT)

    assert (done.state, sf.rows()) == ("failed", source)


def test_a_kill_before_the_login_loads_nothing(airflow, sf, source):
    done = airflow.run_task(Run, contract=UPSERT, pre_execute=lambda _: os.kill(os.getpid(), signal.SIGTERM))

    assert (done.state, sf.sql("SHOW TABLES LIKE 'T'")) == ("failed", [])
