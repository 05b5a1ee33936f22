"""Six workloads, built by this product and by dbt-snowflake, with 100 ms added to each statement.

Each contender is a process that has built the tables once before, and logs in anew for each build. A time runs from the
first statement to the end of the last, so start-up and parsing do not count. Both must leave the same rows.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from airflow_provider_contractforge_snowflake.local import LocalSnowflake

from .workloads import projects

DBT_PYTHON = os.environ.get("DBT_PYTHON", ".venv-dbt/bin/python")
LATENCY = 0.1
_WRITES = ("INSERT", "MERGE", "UPDATE", "DELETE", "CREATE TABLE")


class Contender:
    def __init__(self, name, server, stack):
        self.name, self._server = name, server
        python, kind = (DBT_PYTHON, "dbt") if name == "dbt" else (sys.executable, "build")
        environ = {**os.environ, "DO_NOT_TRACK": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # With -P, `import dbt` does not find this file.
        command = [python, "-P", str(Path(__file__).with_name("client.py")), kind]
        self._process = stack.enter_context(subprocess.Popen(command, env=environ, **pipes))
        print(json.dumps(server.connect_options()), file=self._process.stdin, flush=True)

    def build(self, folder, workload, latency):
        server, request = self._server, {"project": str(folder / self.name), "threads": workload.threads}
        if self.name == "dbt":
            request["command"] = workload.dbt_command
        server.statements.clear()
        server.latency_seconds = latency
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        server.latency_seconds = 0
        if not answer:
            raise SystemExit(f"{workload.name}: {self.name} failed.")
        return figures_of(list(server.statements))


def figures_of(sent):
    """Statements that overlap make one round trip."""
    trips, busy_until = 0, None
    for statement in sorted(sent, key=lambda statement: statement.started):
        if busy_until is None or statement.started >= busy_until:
            trips, busy_until = trips + 1, statement.ended
        busy_until = min(busy_until, statement.ended)
    return {
        "statements": len(sent),
        "that write": sum(not one.describe_only and one.kind in _WRITES for one in sent),
        "in a row": trips,
        "seconds": (max(one.ended for one in sent) - min(one.started for one in sent)).total_seconds(),
    }


def compare(workloads, contenders, server, repeats):
    """The workloads share their tables. Gives a row for each."""
    cursor, first = server.connect().cursor(), workloads[0]
    with TemporaryDirectory() as name:
        folder = Path(name)
        for sql in ("CREATE OR REPLACE DATABASE LAB DATA_RETENTION_TIME_IN_DAYS = 0", *first.seed):
            cursor.execute(sql)
        projects.write(first.tables, folder, server.connect_options())
        for contender in contenders:
            contender.build(folder, first, 0)
        for workload in workloads:
            runs = {contender.name: [] for contender in contenders}
            for _ in range(workload.repeats or repeats):
                for sql in workload.change:
                    cursor.execute(sql)
                for contender in contenders:
                    runs[contender.name].append(contender.build(folder, workload, LATENCY))
            _require_same_rows(cursor, workload)
            dbt, ours = ({key: median(run[key] for run in runs[name]) for key in runs[name][0]} for name in runs)
            counts = {f"{key}: dbt/ours": f"{dbt[key]:.0f}/{ours[key]:.0f}" for key in dbt if key != "seconds"}
            times = {"dbt s": dbt["seconds"], "ours s": ours["seconds"], "dbt ÷ ours": dbt["seconds"] / ours["seconds"]}
            yield {"work": workload.name, **counts, **{key: round(value, 2) for key, value in times.items()}}


def _require_same_rows(cursor, workload):
    for table in workload.tables:
        dbt, ours = (cursor.execute(query).fetchone() for query in table.digests())
        if dbt != ours or not ours[0]:
            raise SystemExit(f"{workload.name}: {table.name} has different rows. dbt: {dbt}, ours: {ours}")


def measure(rows=200_000, repeats=3):
    with ExitStack() as stack:
        server = stack.enter_context(LocalSnowflake())
        contenders = [Contender(name, server, stack) for name in ("dbt", "ours")]
        return [row for group in projects.groups(rows) for row in compare(group, contenders, server, repeats)]
