"""The doctor's probes of publishing, the procedure and task graphs, in places that the user names."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field
from typing import Any

from ..contracts import load_environment
from ..deployment.locations import Folder, Schema
from ..deployment.project import Deployment
from ..deployment.runner import SIGNATURE, Runner
from ..errors import ContractForgeError, MissingObjectError, StateError
from ..session import Session, query_tag
from ..sql.quoting import Table, literal, new_name, quote
from .probes.deployment import Trial

_PROBES = {"stage-publish": Trial.from_stage, "procedure": Trial.through_procedure, "task-graph": Trial.through_tasks}


@dataclass
class Smoke:
    """A trial through objects whose names start with `table_prefix`.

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
        self.trial = Trial(self.environment, self.folder, [self.source, *self.targets])
        self._undo: list[str] = []

    def describe(self) -> dict[str, Any]:
        """What `execute` would create and run."""
        procedure = {} if self.kind == "stage-publish" else {"procedure": self.runner.ddl(self.folder)}
        inputs = {"contracts": self.trial.contracts, "environment": self.environment.to_mapping()}
        return {"smoke": self.kind, "status": "DRY_RUN", "stage": self.folder.uri(), **inputs, **procedure}

    def execute(self, connection: Any, *, cleanup: bool) -> dict[str, Any]:
        """Run and check. The report of a failure is the error's `.result`. Evidence rows are always kept."""
        session = Session(connection, query_tag(action=f"smoke-{self.kind}"))
        report = {**self.describe(), "status": "FAILED"}
        with session.using(self.role, self.warehouse):
            try:
                self._set_up(session)
                report["run_ids"] = _PROBES[self.kind](self.trial, session)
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
        self.trial.create_source(session)
        self._undo += [f"DROP TABLE IF EXISTS {table}" for table in (self.source, *self.targets)]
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
        if self.kind == "task-graph":
            with self.trial.project() as project:
                self._undo += reversed(Deployment(project, self.environment).tasks.removal())
