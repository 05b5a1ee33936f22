"""The demo's Airflow process. It runs `airflow dags test` for each line of input, so that Airflow starts only once."""

from __future__ import annotations

import json
import sys
from contextlib import suppress

REPLY = "contractforge-demo-reply "


def serve() -> None:
    from airflow.__main__ import main
    from airflow.models import DagRun

    def airflow(*arguments: str) -> None:
        sys.argv = ["airflow", *arguments]
        main()  # type: ignore[no-untyped-call]

    airflow("db", "migrate")
    for line in sys.stdin:
        dag_id = line.strip()
        earlier = {run.run_id for run in DagRun.find(dag_id=dag_id)}
        # A failed run exits, and its state says so below.
        with suppress(SystemExit):
            airflow("dags", "test", dag_id)
        [run] = [run for run in DagRun.find(dag_id=dag_id) if run.run_id not in earlier]
        tasks = {task.task_id: task.state for task in run.get_task_instances()}
        reply = json.dumps({"run_id": run.run_id, "state": run.state, "tasks": tasks})
        print(f"\n{REPLY}{reply}", file=sys.__stdout__, flush=True)
