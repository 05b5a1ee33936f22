"""Real Airflow in a home of its own, with its log kept out of sight."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from .. import Failure
from . import worker


@dataclass(frozen=True)
class DagRun:
    run_id: str
    state: str
    tasks: dict[str, str | None]

    @property
    def succeeded(self) -> bool:
        """A failed teardown leaves the DAG run's own state alone, so every task is asked too."""
        return {self.state, *self.tasks.values()} == {"success"}


@dataclass
class ScratchAirflow:
    process: subprocess.Popen[str]
    log: IO[str]

    def _log_lines(self, line: str) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{line}\n".encode())

    def run(self, dag_id: str, on_poll: Callable[[str], None]) -> DagRun:
        """Run a DAG to its end. `on_poll` gets each message of a sensor's poll, before the sensor goes on."""
        assert self.process.stdout
        self._log_lines(dag_id)
        for line in self.process.stdout:
            if not line.startswith(worker.MARK):
                self.log.write(line)
            elif "poll" in (event := json.loads(line.removeprefix(worker.MARK))):
                on_poll(event["poll"])
                self._log_lines("")
            else:
                return DagRun(**event)
        raise Failure(f"Airflow stopped before the DAG run ended. Its log is in {self.log.name}.")


@contextmanager
def scratch_airflow(dags: Path, variables: Mapping[str, str], log: Path) -> Iterator[ScratchAirflow]:
    """Start Airflow on a DAG file or folder. It sees none of the caller's Airflow settings, so none of their data."""
    with (
        TemporaryDirectory(prefix="contractforge-airflow-") as home,
        log.open("w", buffering=1, encoding="utf-8") as kept,
    ):
        environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "OPENLINEAGE"))},
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
            "PYTHONUNBUFFERED": "1",
            "PYTHONIOENCODING": "utf-8",
            **variables,
        }
        with subprocess.Popen(
            # -P: a folder named airflow where the user stands must not pass for the package.
            [sys.executable, "-P", "-c", f"import {worker.__name__} as worker; worker.serve()"],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                yield ScratchAirflow(process, kept)
            finally:
                process.kill()
