"""A real Airflow of its own: scheduler, triggerer and, on Airflow 3, the API server. All of it listens on 127.0.0.1."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import pytest

from tests.airflow.harness import AIRFLOW_3, SETTINGS

AIRFLOW = Path(sys.executable).with_name("airflow")
PATIENCE_SECONDS = 180


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, home, environment):
        self.home, self.port, self.processes = home, _free_port(), {}
        transport = {"type": "file", "log_file_path": str(home / "lineage.jsonl"), "append": True}
        self.environment = {
            **os.environ,
            **SETTINGS,
            **environment,
            "PATH": f"{AIRFLOW.parent}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{self.port}/execution/",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.2",
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
        }

    def command(self, *arguments):
        done = subprocess.run([AIRFLOW, *arguments], env=self.environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    @contextmanager
    def running(self):
        self.command("db", "migrate")
        with ExitStack() as stack:
            if AIRFLOW_3:
                address = ("--host", "127.0.0.1", "--port", str(self.port))
                stack.enter_context(self._service("api-server", "--apps", "execution", *address))
            self.command("dags", "reserialize")
            if AIRFLOW_3:
                self.wait("the API server", self._listening)
            for name in ("scheduler", "triggerer"):
                stack.enter_context(self._service(name, "--skip-serve-logs"))
            yield self

    @contextmanager
    def serving_pages(self):
        """The API server alone, on a home that is ready. Gives its address."""
        with self._service("api-server", "--apps", "core", "--host", "127.0.0.1", "--port", str(self.port)):
            self.wait("the API server", self._listening)
            yield f"http://127.0.0.1:{self.port}"

    @contextmanager
    def _service(self, name, *arguments):
        with (self.home / f"{name}.out").open("w") as output:
            process = self.processes[name] = subprocess.Popen(
                [AIRFLOW, name, *arguments], env=self.environment, stdout=output, stderr=output, start_new_session=True
            )
        try:
            yield
        finally:
            # Airflow 2 puts its DAG processor in a process group of its own, and ends it only when asked nicely.
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def rows(self, sql, *values):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=30)) as database:
            return database.execute(sql, values).fetchall()

    def wait(self, what, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := condition()):
            if time.monotonic() > deadline or any(process.poll() is not None for process in self.processes.values()):
                tails = [(self.home / f"{name}.out").read_text()[-3000:] for name in self.processes]
                pytest.fail("\n\n".join([f"Gave up waiting for {what}.", *tails]))
            time.sleep(0.2)
        return found

    def finished(self, dag_id):
        """The state in which the DAG's first run ended."""
        sql = "SELECT state FROM dag_run WHERE dag_id = ? AND state IN ('success', 'failed') ORDER BY id"
        return self.wait(f"a run of {dag_id}", lambda: self.rows(sql, dag_id))[0][0]

    def task_log(self, dag_id):
        return "".join(path.read_text() for path in sorted(self.home.glob(f"logs/dag_id={dag_id}/**/*.log")))
