"""Three small proofs that publishing, the procedure and task graphs work in an account."""

from __future__ import annotations

import json
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..contracts import load_environment
from ..errors import ContractForgeError, MissingObjectError, StateError
from ..evidence import EvidenceStore
from ..runtime.api import run_snowflake_contract
from ..session import Session, query_tag
from ..sql.quoting import Table, literal, new_name, quote
from .bundle import MANIFEST, sha256
from .locations import Folder, Schema
from .project import build_snowflake_project_cleanup_plan, deploy_snowflake_project, run_snowflake_project
from .publish import publish_snowflake_contract
from .runner import SIGNATURE, Runner

_SOURCE_ROWS = "(1, 'first'), (2, 'second'), (3, NULL)"
_LOADED_ROWS = [(1, "first"), (2, "second")]


@dataclass
class Smoke:
    """Loads three rows, of which a rule quarantines one, through objects whose names start with `table_prefix`.

    :param kind: `stage-publish`, `procedure` or `task-graph`.
    :param stage_name: A stage to use. One that exists is kept, with only this smoke's files removed.
    :param prefix: The folder on the stage, below which each smoke takes one of its own.
    """

    kind: str
    database: str
    source_schema: str
    target_schema: str
    evidence_schema: str
    table_prefix: str
    warehouse: str | None = None
    role: str | None = None
    stage_name: str | None = None
    prefix: str | None = None
    procedure_name: str | None = None
    # Makes every name new, so a smoke never replaces, or later drops, what it did not create.
    mark: str = field(default_factory=lambda: uuid.uuid4().hex[:8].upper())

    def _object(self, schema: str, role: str) -> Table:
        return Table(new_name(self.database), new_name(schema), f"{new_name(self.table_prefix)}_{self.mark}_{role}")

    def __post_init__(self) -> None:
        self.source = self._object(self.source_schema, "SOURCE")
        self.targets = [self._object(self.target_schema, name) for name in ("BRONZE", "SILVER")]
        self.targets = self.targets[: 2 if self.kind == "task-graph" else 1]
        home = self._object(self.target_schema, "ARTIFACTS")
        given = Folder.parse(self.stage_name or str(home), f"{self.prefix or 'smoke'}/{self.mark}")
        self.folder = Folder((*(home.database, home.schema)[: 3 - len(given.stage)], *given.stage), given.prefix)
        database, schema = quote(home.database), quote(home.schema)
        procedure = self.procedure_name or quote(self._object(self.target_schema, "RUNNER").name)
        settings = {"warehouse": self.warehouse, "role": self.role, "runner_procedure": procedure}
        settings |= {"task_database": database, "task_schema": schema}
        settings |= {} if "." in procedure else {"runtime_database": database, "runtime_schema": schema}
        self.environment = load_environment(
            {
                "name": "smoke",
                "evidence": {"database": database, "schema": quote(new_name(self.evidence_schema))},
                "artifacts": {"uri": self.folder.uri()},
                "parameters": {"snowflake": settings},
            }
        )
        self.runner = Runner(self.environment)
        self._undo: list[str] = []

    def contracts(self) -> list[dict[str, Any]]:
        return [
            {
                "source": {"type": "table", "table": str(source)},
                "target": {
                    "catalog": quote(target.database),
                    "schema": quote(target.schema),
                    "table": quote(target.name),
                },
                "mode": "append",
                "quality_rules": {"not_null": ["NAME"]},
                "on_quality_fail": "quarantine",
            }
            for source, target in zip([self.source, *self.targets], self.targets, strict=False)
        ]

    def describe(self) -> dict[str, Any]:
        """What `execute` would create and run."""
        procedure = {} if self.kind == "stage-publish" else {"procedure": self.runner.ddl(self.folder)}
        inputs = {"contracts": self.contracts(), "environment": self.environment.to_mapping()}
        return {"smoke": self.kind, "status": "DRY_RUN", "stage": self.folder.uri(), **inputs, **procedure}

    def execute(self, connection: Any, *, cleanup: bool) -> dict[str, Any]:
        """Run and check. The report of a failure is the error's `.result`. Evidence rows are always kept."""
        session = Session(connection, query_tag(action=f"smoke-{self.kind}"))
        steps: dict[str, Callable[[Session], list[str]]] = {
            "stage-publish": self._from_stage,
            "procedure": self._through_procedure,
            "task-graph": self._through_tasks,
        }
        report = {**self.describe(), "status": "FAILED"}
        with session.using(self.role, self.warehouse):
            try:
                self._set_up(session)
                report["run_ids"] = steps[self.kind](session)
                self._check_rows(session)
                report["status"] = "SUCCESS"
            except ContractForgeError as error:
                error.result = report
                raise
            finally:
                report["cleanup_commands"] = left = self._undo[::-1]
                report["cleaned_up"] = cleanup
                for statement in left if cleanup else ():
                    session.execute(statement)
        return report

    def _set_up(self, session: Session) -> None:
        for schema in {Schema(table.database, table.schema) for table in (self.source, *self.targets)}:
            schema.create(session)
        session.execute(f"CREATE TABLE {self.source} (ID NUMBER(38, 0), NAME VARCHAR)")
        self._undo += [f"DROP TABLE IF EXISTS {table}" for table in (self.source, *self.targets)]
        session.execute_committed(f"INSERT INTO {self.source} VALUES {_SOURCE_ROWS}")
        try:
            session.execute(f"LIST {literal(self.folder.uri() + '/')}")
            self._undo.append(f"REMOVE {literal(self.folder.uri() + '/')}")
        except MissingObjectError:
            # Not a temporary stage, which a task's session could not see.
            session.execute(f"CREATE STAGE {self.folder.stage_name}")
            self._undo.append(f"DROP STAGE IF EXISTS {self.folder.stage_name}")
        if self.kind != "stage-publish":
            if self.runner.installed(session):
                raise StateError(f"The procedure {self.runner.name} exists. Give the smoke a name that it may drop.")
            self._undo.append(f"DROP PROCEDURE IF EXISTS {self.runner.name}{SIGNATURE}")

    def _publish(self, session: Session) -> tuple[str, str]:
        published = publish_snowflake_contract(self.contracts()[0], session=session, environment=self.environment)
        return published.contract_uri, published.environment_uri

    def _from_stage(self, session: Session) -> list[str]:
        contract, environment = self._publish(session)
        checksums = json.loads(session.get(self.folder.uri(MANIFEST)))["checksums"]
        files = session.get_files([self.folder.uri(name) for name in checksums], required=True)
        _expect("checksums", {name: f"sha256:{sha256(files[self.folder.uri(name)])}" for name in checksums}, checksums)
        return [run_snowflake_contract(session=session, contract_uri=contract, environment_uri=environment)["run_id"]]

    def _through_procedure(self, session: Session) -> list[str]:
        self.runner.install(session, self.folder)
        return [json.loads(session.execute(self.runner.call(*self._publish(session))).rows[0][0])["run_id"]]

    def _through_tasks(self, session: Session) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            steps: list[dict[str, Any]] = []
            for name, contract in zip(("bronze", "silver"), self.contracts(), strict=True):
                Path(folder, file := f"{name}.ingestion.json").write_text(json.dumps(contract))
                steps.append({"name": name, "contracts": {"snowflake": file}, "depends_on": [s["name"] for s in steps]})
            project = Path(folder, "project.yaml")
            project.write_text(json.dumps({"name": f"{self.table_prefix}_{self.mark}", "execution_order": steps}))
            self._undo += build_snowflake_project_cleanup_plan(project, environment=self.environment).commands[-2::-1]
            given: dict[str, Any] = {"session": session, "environment": self.environment}
            deploy_snowflake_project(project, **given)
            run = run_snowflake_project(project, **given, wait=True, poll_interval_seconds=2, max_wait_seconds=900)
        runs = EvidenceStore.find(session, self.environment).table("runs")
        recorded = session.execute(
            f'SELECT "run_id", "target_table" FROM {runs} WHERE "master_run_id" = {literal(run.graph_run_group_id)} '
            'ORDER BY "started_at_utc"'
        ).rows
        _expect("targets in the graph run's evidence", [row[1] for row in recorded], list(map(str, self.targets)))
        return [row[0] for row in recorded]

    def _check_rows(self, session: Session) -> None:
        for target in self.targets:
            _expect(
                f"rows of {target}", session.execute(f"SELECT ID, NAME FROM {target} ORDER BY ID").rows, _LOADED_ROWS
            )


def _expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise StateError(f"The {what} should be {expected}, but are {found}.")
