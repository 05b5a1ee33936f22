"""How long the command line takes to start, and to plan one contract."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .dag_parse import write_project

COMMAND = ("-m", "airflow_provider_contractforge_snowflake.cli")
CASES = {
    "Python alone": ("-c", "pass"),
    "--help": (*COMMAND, "--help"),
    "plan, 1 contract": (*COMMAND, "plan", "one/contracts/t0.ingestion.yaml"),
    "plan, 1 contract with a reference in a project of 500": (*COMMAND, "plan", "many/contracts/t1.ingestion.yaml"),
}
REPEATS = 5


def measure() -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder, "one"), 1)
        write_project(Path(folder, "many"), 500)
        # An installed package has its bytecode, so a first, untimed run writes it.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}

        def seconds(arguments: tuple[str, ...]) -> float:
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

        timings = {name: [seconds(arguments) for _ in range(1 + REPEATS)][1:] for name, arguments in CASES.items()}
    return [{"Command": name, "Median seconds": round(statistics.median(times), 3)} for name, times in timings.items()]
