"""The demo's Airflow process. It runs `airflow dags test` for each line of input, so that Airflow starts only once."""

from __future__ import annotations

import json
import logging
import sys
from contextlib import suppress

from ...reconciliation import polling

MARK = "contractforge-demo-event "


def hostname() -> str:
    """Where Airflow says that a task ran, and so where its UI would ask for a log."""
    return "127.0.0.1"


def _send(**event: object) -> None:
    print(f"\n{MARK}{json.dumps(event)}", file=sys.__stdout__, flush=True)


class _Polls(logging.Handler):
    """Passes on what a sensor found, and holds the sensor until the demo has answered."""

    def emit(self, record: logging.LogRecord) -> None:
        _send(poll=record.getMessage())
        sys.stdin.readline()


def serve() -> None:
    from airflow.__main__ import main
    from airflow.models import DagRun

    def airflow(*arguments: str) -> None:
        sys.argv = ["airflow", *arguments]
        main()  # type: ignore[no-untyped-call]

    airflow("db", "migrate")
    # Not before the migration, which on Airflow 2 configures logging anew.
    polling.log.disabled = False
    polling.log.setLevel(logging.INFO)
    polling.log.addHandler(_Polls())
    for line in sys.stdin:
        dag_id = line.strip()
        earlier = {run.run_id for run in DagRun.find(dag_id=dag_id)}
        # A failed run exits, and its state says so below.
        with suppress(SystemExit):
            airflow("dags", "test", dag_id)
        [run] = [run for run in DagRun.find(dag_id=dag_id) if run.run_id not in earlier]
        tasks = {task.task_id: task.state for task in run.get_task_instances()}
        _send(run_id=run.run_id, state=run.state, tasks=tasks)
