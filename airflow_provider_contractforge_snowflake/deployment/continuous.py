"""Loads that Snowflake starts as data arrives: a pipe for files, a triggered task for a stream."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from ..context import locate
from ..contracts import Contract, ContractLike, Environment, EnvironmentLike
from ..environments.resolving import resolve_contract
from ..errors import ContractError, SourceError
from ..planning import plan_contract
from ..planning.subtargets import is_continuous, preference_obstacle
from ..request import Journal, Request, RunOptions
from ..session import Session, query_tag
from ..sql.quoting import Table, literal, new_name, quote, split_name
from ..state import Cache
from .bundle import artifact_stem, runtime_files
from .locations import artifact_folder
from .pipes import Pipe, Unrecorded
from .project import install_graph, require_deployable
from .runner import Runner
from .tasks import Task, TaskGraph, task_name, task_schema


@dataclass(frozen=True)
class ContinuousResult:
    """What was done to a contract's pipe or triggered task.

    :param status: DEPLOYED, REMOVED or UNCHANGED.
    :param kind: `pipe` or `task`.
    :param name: Its full name.
    :param commands: The statements that changed it.
    :param notes: What the reader should know.
    """

    status: str
    kind: str
    name: str
    commands: list[str]
    notes: list[str] = field(default_factory=list)


def check_continuous(contract: Contract, environment: Environment, *, remove: bool = False) -> None:
    """Raise what can be known without connecting. A contract that is no longer continuous can still be removed."""
    if not (remove or is_continuous(contract)):
        reason = preference_obstacle(contract) or "Set execution.preferred: continuous."
        raise ContractError(f"{contract.locate('execution')}: this contract is not loaded continuously. {reason}")
    if not contract.source.traits.incremental:
        raise ContractError(f"{contract.locate('source')}: only a stream or incremental files have a task or a pipe.")
    if remove:
        return
    plan_contract(contract, environment).require_runnable()
    if contract.source.kind == "stream":
        require_deployable(contract, environment, Runner(environment))
        if contract.source.table and len(split_name(contract.source.table)) < 3:
            raise ContractError(
                f"{contract.locate('source')}: a task's current schema is its own. Write database.schema.stream."
            )


def deploy_snowflake_continuous(
    contract: ContractLike,
    *,
    session: Any,
    environment: EnvironmentLike | None = None,
    remove: bool = False,
    unrecorded_files: Unrecorded | None = None,
) -> ContinuousResult:
    """Give a contract its pipe, or the task that its stream triggers. What is already as it should be is left alone.

    :param session: A connector connection or a Snowpark session.
    :param remove: Drop the pipe or the task instead. Runs then go on from where it stopped.
    :param unrecorded_files: `loaded` or `new`, for files that a pipe may have loaded longer ago than Snowflake shows.
    """
    loaded, settings = resolve_contract(contract, environment)
    check_continuous(loaded, settings, remove=remove)
    is_stream = loaded.source.kind == "stream"
    if unrecorded_files not in ((None,) if is_stream else (None, "loaded", "new")):
        raise ContractError("unrecorded_files is 'loaded' or 'new', and only for a pipe.")
    snowflake = Session(session, query_tag(action="deploy", target=str(loaded.target.name)))
    snowflake.require_account(settings)
    with snowflake.using(settings.snowflake.role, settings.snowflake.warehouse):
        if is_stream:
            return _task(snowflake, loaded, settings, remove)
        pipe = Pipe(snowflake, loaded, settings, unrecorded_files)
        name = pipe.remove() if remove else pipe.deploy()
        return ContinuousResult(_status(pipe.changed, remove), "pipe", name.dotted, pipe.commands, pipe.notes)


def _status(changed: object, remove: bool) -> str:
    return "UNCHANGED" if not changed else "REMOVED" if remove else "DEPLOYED"


def _task(session: Session, contract: Contract, environment: Environment, remove: bool) -> ContinuousResult:
    """The task is named after the stream, so a second contract cannot take the same stream's changes."""
    request = Request(session, contract, environment, "deploy", RunOptions(), Journal())
    stream = locate(session, request.source_parts(), Cache())
    task = Task(task_name("CF_STREAM", stream.database, stream.schema, stream.name))
    owner = {"stream": stream.dotted, "target": request.declared_target.dotted, "environment": environment.name}
    graph = TaskGraph(task_schema(environment), owner, (task,))
    name = f"{graph.schema.database}.{graph.schema.name}.{task.name}"
    if remove:
        commands = graph.removal() if graph.read(session) else []
        for statement in commands:
            session.execute(statement)
        return ContinuousResult(_status(commands, remove), "task", name, commands)
    _require_readable(session, stream)
    declared = contract.snowflake.warehouse or environment.snowflake.warehouse
    if not (warehouse := new_name(declared) if declared else session.connection.warehouse):
        raise ContractError("The task needs a warehouse: set the environment's parameters.snowflake.warehouse.")
    runner = Runner(environment)
    folder = artifact_folder(environment, None, None, runner.default_folder).qualified(session)
    files = runtime_files(contract, environment, artifact_stem(contract, task.name))
    environment_uri, contract_uri = map(folder.uri, files)
    when = f"SYSTEM$STREAM_HAS_DATA({literal(str(stream))})"
    task = replace(task, body=runner.call(contract_uri, environment_uri), warehouse=warehouse, when=when)
    commands, uploaded = install_graph(session, replace(graph, tasks=(task,)), runner, folder, files)
    return ContinuousResult(_status(commands or uploaded, remove), "task", name, commands)


def _require_readable(session: Session, stream: Table) -> None:
    """The stream is the author's. Creating or replacing it here could pass over changes."""
    shown = session.execute(f"SHOW STREAMS IN SCHEMA {quote(stream.database, stream.schema)}").records
    row = next((row for row in shown if row["name"] == stream.name), None)
    if row is None:
        raise SourceError(f"There is no stream {stream.dotted} that this role can see. Create it with CREATE STREAM.")
    if str(row["stale"]).lower() == "true":
        raise SourceError(
            f"The stream {stream.dotted} is stale, and its unread changes are lost. Load its table in full, then "
            "create the stream again."
        )
