"""The handler of the runner procedure, and the two ends of a request to it."""

from __future__ import annotations

import json
import logging
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from importlib import import_module
from typing import Any

from .. import errors
from ..context import open_run
from ..contracts import Contract
from ..errors import ContractError, ContractForgeError, SnowflakeError, StatementError
from ..planning import plan_contract
from ..request import Request, RunOptions
from ..session import Session
from ..sql.quoting import literal
from ..state.fingerprints import digest
from .api import repeats_safely, run_contract
from .attempts import Attempts
from .inputs import is_staged, load_inputs

log = logging.getLogger(__name__)

HANDLER = f"{__name__}.run"
SECRET_SCOPE = "snowflake"
CONFIG_KEY = "contractforge"

# The handler raised, and so has recorded its run itself.
_PYTHON_ERROR = 100357
_TASK_INFO = ("CURRENT_TASK_NAME", "CURRENT_ROOT_TASK_NAME", "CURRENT_TASK_GRAPH_RUN_GROUP_ID")
_OPTIONS = ("dry_run", "replay_quarantine", "full_refresh", "restate", "label", "tag", "correlation", "entrypoint")
# A parameter becomes an SQL constant of its own type, which JSON would lose. A datetime is also a date.
_TYPED: dict[type, Any] = {datetime: datetime.fromisoformat, date: date.fromisoformat, Decimal: Decimal}


def run(session: Any, contract_uri: str, environment_uri: str | None) -> str:
    """Run a published contract, or a request from `write_request`, and return the result as JSON."""
    session = Session(session)
    if not is_staged(contract_uri):
        return _answer(session, contract_uri)
    task = _current_task(session)
    contract, environment = load_inputs(session, contract_uri, environment_uri or None)
    run_id, options = _task_run(contract, *task) if task else (str(uuid.uuid4()), {})
    # An error must leave the procedure, or the task would succeed.
    options = {"secrets": _secret, "entrypoint": HANDLER, **options}
    return json.dumps(run_contract(session, contract, environment, run_id, RunOptions(**options)))


def _current_task(session: Session) -> tuple[str, str, str, str | None] | None:
    """These functions fail outside a task, and nothing else tells whether one is running.

    The configuration may also fail in a graph that has none, which must not cost the task its identity.
    """
    calls = ", ".join(f"SYSTEM$TASK_RUNTIME_INFO('{name}')" for name in _TASK_INFO)
    for config in ("SYSTEM$GET_TASK_GRAPH_CONFIG()", "NULL"):
        try:
            return session.execute(f"SELECT {calls}, {config}").rows[0]
        except StatementError as error:
            if re.search("TASK_RUNTIME_INFO.* within a task", str(error)):
                break
    return None


def _task_run(contract: Contract, task: str, root: str, group: str, config: str | None) -> tuple[str, dict[str, Any]]:
    """Snowflake's retries keep the group, and ours the configured id, so neither repeats a step that committed."""
    given = json.loads(config or "{}").get(CONFIG_KEY, {})
    shared = (None if repeats_safely(contract) else given.get("append_run_id")) or given.get("run_id") or group
    correlation = {"master_job_id": task, "master_run_id": group, "run_group_id": shared}
    tag = {"task": task, "root_task": root, "graph_run_group_id": group}
    return f"{shared}-{digest(task)[:12]}", {"correlation": correlation, "tag": tag}


def _secret(scope: str, alias: str) -> str:
    if scope != SECRET_SCOPE:
        raise ContractError(f"Inside Snowflake a secret is written {{{{ secret:{SECRET_SCOPE}/{alias} }}}}.")
    secrets = import_module("_snowflake")
    match secrets.get_secret_type(alias):
        case "OAUTH2":
            return str(secrets.get_oauth_access_token(alias))
        case "PASSWORD":
            return str(secrets.get_username_password(alias).password)
    return str(secrets.get_generic_secret_string(alias))


def write_request(contract: Mapping[str, Any], environment: Mapping[str, Any], run_id: str, options: RunOptions) -> str:
    """A whole run as the procedure's first argument, so that nothing has to be published first."""
    request = {"contract": contract, "environment": environment, "run_id": run_id}
    parameters = {name: _typed(value) for name, value in options.parameters.items()}
    return json.dumps(
        {**request, "parameters": parameters, "options": {key: getattr(options, key) for key in _OPTIONS}}
    )


def _typed(value: object) -> list[object]:
    kind = next((kind.__name__ for kind in _TYPED if isinstance(value, kind)), None)
    return [kind, str(value) if kind else value]


def _options_of(request: Mapping[str, Any], **more: Any) -> RunOptions:
    readers = {kind.__name__: read for kind, read in _TYPED.items()}
    parameters = {
        name: readers[kind](value) if kind else value for name, (kind, value) in request["parameters"].items()
    }
    return RunOptions(**request["options"], parameters=parameters, **more)


@contextmanager
def recording_interruption(session: Session, text: str) -> Iterator[None]:
    """Record the run of a request whose CALL is cancelled or times out in the block: Snowflake ends the handler."""
    try:
        yield
    except BaseException as error:
        if not (isinstance(error, SnowflakeError) and error.errno == _PYTHON_ERROR):
            _record_interruption(session, json.loads(text), error)
        raise


def _record_interruption(session: Session, request: Mapping[str, Any], error: BaseException) -> None:
    if not isinstance(error, Exception):
        session.cancel()
    try:
        session.execute("ROLLBACK")
        contract, environment = load_inputs(session, request["contract"], request["environment"])
        run = Request.of(session, contract, environment, request["run_id"], _options_of(request))
        Attempts(run, str(plan_contract(contract, environment).status)).record_interruption(error)
    except ContractForgeError as unrecorded:
        log.warning("The end of the CALL could not be recorded in the evidence: %s", unrecorded)


def record_stopped_task(
    session: Session, uris: Sequence[str], task: tuple[str, str, str, str | None], error: SnowflakeError
) -> None:
    """Record the run of a task's CALL that Snowflake cut short, unless it has a record.

    :param task: The task's name, its root's, the graph run group and the configuration.
    """
    if error.errno == _PYTHON_ERROR:
        return
    try:
        contract, environment = load_inputs(session, uris[0], next(iter(uris[1:]), None) or None)
        run_id, options = _task_run(contract, *task)
        run = Request.of(session, contract, environment, run_id, RunOptions(entrypoint=HANDLER, **options))
        recorded = (
            f'SELECT 1 FROM {open_run(run).store.table("runs")} WHERE "master_run_id" = {literal(task[2])} '
            f"""AND SPLIT_PART("master_job_id", '.', -1) = {literal(task[0].rpartition(".")[2])} """
            """AND ("status" <> 'SUCCESS' OR "parent_run_id" IS NULL)"""
        )
        if not session.execute(recorded).rows:
            Attempts(run, str(plan_contract(contract, environment).status)).record_interruption(error)
    except ContractForgeError as unrecorded:
        log.warning("The end of the task %s could not be recorded in the evidence: %s", task[0], unrecorded)


def _answer(session: Session, text: str) -> str:
    """A failure is returned, not raised: Snowflake would wrap it in a traceback and lose its kind and result."""
    try:
        request = json.loads(text)
        run_id = request["run_id"]
    except (TypeError, ValueError, KeyError):
        raise ContractError("The first argument should be a published contract: '@stage/path/name'.") from None
    answer: dict[str, Any] = {}
    options = _options_of(request, secrets=_secret, on_repeat=lambda: answer.update(repeated=True))
    try:
        inputs = load_inputs(session, request["contract"], request["environment"])
        answer["result"] = run_contract(session, *inputs, run_id, options)
    except ContractForgeError as error:
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        answer |= {"error": kind.__name__, "message": str(error), "result": error.result}
    return json.dumps(answer)


def read_answer(text: str, on_repeat: Callable[[], None] | None = None) -> dict[str, Any]:
    """The result of a request, or the error that ended it inside Snowflake."""
    answer = json.loads(text)
    if on_repeat and answer.get("repeated"):
        on_repeat()
    result: dict[str, Any] = answer["result"]
    if "error" not in answer:
        return result
    error: ContractForgeError = getattr(errors, answer["error"])(answer["message"])
    error.result = result
    raise error
