"""The processor time of the commands that read a whole project, each in a new process."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from .dag_parse import write_project
from .startup import COMMAND

SIZES = (50, 500)
CASES = ("ls", "validate", "plan", "plan --json", "validate --environment dev.yaml")
DEV = "parameters: {snowflake: {schema_prefix: DEV_, databases: {RAW: RAW_DEV}}}"
REPEATS = 5


def measure() -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            write_project(Path(folder, str(size)), size)
            Path(folder, str(size), "dev.yaml").write_text(DEV)
        # An installed package has its bytecode. The first run writes it, and so is never the least.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}

        def seconds(case: str, size: int) -> float:
            before, command = _used(), [sys.executable, *COMMAND, *case.split()]
            subprocess.run(command, cwd=Path(folder, str(size)), env=environment, check=True, capture_output=True)
            return round(_used() - before, 2)

        return [
            {
                "Command": case,
                **{f"{size} steps, s": min(seconds(case, size) for _ in range(REPEATS)) for size in SIZES},
            }
            for case in CASES
        ]


def _used() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
