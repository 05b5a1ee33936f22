"""Publishing, the runner procedure and task graphs. The smoke commands run the same trials under names of their own."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from ...contracts import Environment, load_environment
from ...deployment.bundle import MANIFEST, sha256
from ...deployment.locations import Folder, Schema
from ...deployment.project import deploy_snowflake_project, run_snowflake_project
from ...deployment.publish import publish_snowflake_contract
from ...deployment.runner import Runner
from ...deployment.tasks import Task, TaskGraph, task_schema
from ...evidence import EvidenceStore
from ...runtime.api import run_snowflake_contract
from ...session import Session
from ...sql.quoting import Table, literal, quote
from .access import creating, grants_to_create, try_all
from .bench import Bench, Probe, expect
from .loads import contract_for, scratch_environment

_PACKAGES = "DATABASE ROLE SNOWFLAKE.PYPI_REPOSITORY_USER"


@dataclass(frozen=True)
class Trial:
    """Loads three rows, of which a rule quarantines one, from the first table through each of the others."""

    environment: Environment
    folder: Folder
    tables: Sequence[Table]

    @property
    def contracts(self) -> list[dict[str, Any]]:
        rules = {"mode": "append", "quality_rules": {"not_null": ["NAME"]}, "on_quality_fail": "quarantine"}
        return [contract_for(source, target, **rules) for source, target in pairwise(self.tables)]

    def create_source(self, session: Session) -> None:
        rows = "SELECT * FROM VALUES (1, 'first'), (2, 'second'), (3, NULL)"
        session.execute(f"CREATE TABLE {self.tables[0]} (ID NUMBER(38, 0), NAME VARCHAR) AS {rows}")

    def from_stage(self, session: Session) -> list[str]:
        """Like the next two, it checks the rows and returns the run ids."""
        contract, environment = self._publish(session)
        checksums = json.loads(session.get(self.folder.uri(MANIFEST)))["checksums"]
        files = session.get_files([self.folder.uri(name) for name in checksums], required=True)
        expect("Checksums", {name: f"sha256:{sha256(files[self.folder.uri(name)])}" for name in checksums}, checksums)
        result = run_snowflake_contract(session=session, contract_uri=contract, environment_uri=environment)
        return self._checked(session, [result["run_id"]])

    def through_procedure(self, session: Session) -> list[str]:
        runner = Runner(self.environment)
        runner.install(session, self.folder)
        answer = session.execute(runner.call(*self._publish(session))).rows[0][0]
        return self._checked(session, [json.loads(answer)["run_id"]])

    def through_tasks(self, session: Session) -> list[str]:
        given: dict[str, Any] = {"session": session, "environment": self.environment}
        with self.project() as project:
            deploy_snowflake_project(project, **given)
            run = run_snowflake_project(project, **given, wait=True, poll_interval_seconds=2, max_wait_seconds=900)
        runs = EvidenceStore.find(session, self.environment).table("runs")
        recorded = session.execute(
            f'SELECT "run_id", "target_table" FROM {runs} WHERE "master_run_id" = {literal(run.graph_run_group_id)} '
            'ORDER BY "started_at_utc"'
        ).rows
        expect("Targets in the graph run's evidence", [row[1] for row in recorded], list(map(str, self.tables[1:])))
        return self._checked(session, [row[0] for row in recorded])

    @contextmanager
    def project(self) -> Iterator[Path]:
        """A project in which each contract depends on those before it."""
        with tempfile.TemporaryDirectory() as folder:
            steps: list[dict[str, Any]] = []
            for name, contract in zip(("bronze", "silver"), self.contracts, strict=False):
                Path(folder, file := f"{name}.ingestion.json").write_text(json.dumps(contract))
                steps.append({"name": name, "contracts": {"snowflake": file}, "depends_on": [s["name"] for s in steps]})
            project = Path(folder, "project.yaml")
            project.write_text(json.dumps({"name": self.tables[0].name, "execution_order": steps}))
            yield project

    def _publish(self, session: Session) -> tuple[str, str]:
        published = publish_snowflake_contract(self.contracts[0], session=session, environment=self.environment)
        return published.contract_uri, published.environment_uri

    def _checked(self, session: Session, run_ids: list[str]) -> list[str]:
        for target in self.tables[1:]:
            rows = session.execute(f"SELECT ID, NAME FROM {target} ORDER BY ID").rows
            expect("Rows of a loaded table", rows, [(1, "first"), (2, "second")])
        return run_ids


def _trial(bench: Bench, procedure: Table) -> Trial:
    """The real runner under a name of its own, so one that is deployed stays as it is."""
    stage, settings = bench.name(), bench.environment.unplaced().snowflake.to_mapping()
    settings |= {"runner_procedure": str(procedure), "runtime_create_database": False, "runtime_create_schema": False}
    settings |= dict.fromkeys(("runtime_database", "runtime_schema", "runtime_wheel_uri"))
    settings |= {"task_database": quote(bench.database), "task_schema": quote(bench.schema)}
    folder = Folder((stage.database, stage.schema, stage.name))
    places = {"artifacts": {"uri": folder.uri()}, "parameters": {"snowflake": settings}}
    trial = Trial(load_environment(scratch_environment(bench) | places), folder, [bench.name(), bench.name()])
    bench.sql(f"CREATE STAGE {stage}")
    trial.create_source(bench.session)
    return trial


def _publish(bench: Bench) -> None:
    _trial(bench, bench.name()).from_stage(bench.session)


def _procedure(bench: Bench) -> None:
    with creating(bench, "PROCEDURE", Runner(bench.environment).schema) as name:
        trial = _trial(bench, name)
        with bench.needing(*grants_to_create("PROCEDURE", name.database, name.schema), _PACKAGES):
            trial.through_procedure(bench.session)


def _tasks(bench: Bench) -> None:
    def in_its_schema() -> None:
        with creating(bench, "TASK", task_schema(bench.environment)) as name:
            task = Task(name.name, warehouse=bench.session.connection.warehouse)
            with bench.needing(*grants_to_create("TASK", name.database, name.schema)):
                bench.sql(TaskGraph(Schema(name.database, name.schema), {}, (task,)).ddl(task))

    def run_graph() -> None:
        with bench.needing("EXECUTE TASK ON ACCOUNT", _PACKAGES):
            _trial(bench, bench.name()).through_tasks(bench.session)

    try_all([in_its_schema, run_graph])


PROBES = (
    Probe("publish", "A published contract reads back unchanged, and runs.", _publish, "publishing"),
    Probe(
        "procedure", "The runner procedure can be created, and loads a table.", _procedure, "running inside Snowflake"
    ),
    Probe(
        "tasks", "The role may create tasks, and a task graph loads a table.", _tasks, "task graphs and triggered tasks"
    ),
)
