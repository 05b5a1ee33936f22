"""The run operator's second way to work: one CALL of the runner procedure, awaited or deferred."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..errors import ContractError

if TYPE_CHECKING:
    from airflow.providers.common.compat.sdk import Context

    from .run import ContractForgeSnowflakeRunOperator


def choose_mode(execution_mode: str | None, deferrable: bool, poll_interval: float) -> str:
    mode = execution_mode or ("procedure" if deferrable else "worker")
    if mode not in ("worker", "procedure"):
        raise ContractError(f"execution_mode should be 'worker' or 'procedure', not {execution_mode!r}.")
    if deferrable and mode == "worker":
        raise ContractError("Only a run inside Snowflake can be deferred: set execution_mode='procedure'.")
    if poll_interval <= 0:
        raise ContractError("poll_interval should be a positive number of seconds.")
    return mode


def call_procedure(task: ContractForgeSnowflakeRunOperator, context: Context) -> dict[str, Any]:
    """Send the contract that was just planned, so a publish in between cannot change what runs."""
    from ..deployment import calls
    from ..deployment.locations import artifact_folder
    from ..deployment.runner import Runner
    from ..runtime.procedure import read_answer
    from ..triggers.deployment import ContractForgeSnowflakeCallTrigger

    with task.reporting_failure(context):
        # A procedure cannot switch role or warehouse, so the CALL gets a login of its own with the right ones.
        with task.prepared(context) as job:
            runner = Runner(job.environment)
            call = runner.request(job.contract, job.run_id, job.options)
        if task.deferrable and task.statement_timeout is None:
            # Airflow tells nobody when a deferred task times out, so Snowflake has to keep the limit.
            task.statement_timeout = task.execution_timeout
        with task.connect(job.environment, context, detached=task.deferrable) as session:
            if not runner.is_current(session):
                task.log.info("Installing the procedure %s.", runner.name)
                folder = artifact_folder(job.environment, None, None, runner.default_folder)
                runner.install(session, folder.qualified(session))
            task.log.info("Run %s starts in the procedure %s.", job.run_id, runner.name)
            if not task.deferrable:
                result = read_answer(session.execute(call).rows[0][0], job.options.on_repeat)
                return task.finish(context, result, job.contract.target.name)
            query_id = calls.submit(session, call)
    task.log.info("Waiting for query %s.", query_id)
    hook_arguments = task.hook_arguments(job.environment)
    known = {"login": hook_arguments, "target": list(job.contract.target.name), "append": bool(job.options.on_repeat)}
    trigger = ContractForgeSnowflakeCallTrigger(
        hook_arguments=hook_arguments, work={"query_id": query_id}, poll_interval=task.poll_interval, carried=known
    )
    return task.defer(trigger=trigger, method_name="execute_complete")


def read_call(task: ContractForgeSnowflakeRunOperator, context: Context, event: dict[str, Any]) -> dict[str, Any]:
    """Fetch the result of the CALL that the trigger saw end."""
    from ..deployment import calls
    from ..hooks import ContractForgeSnowflakeHook
    from ..runtime.procedure import read_answer

    with task.reporting_failure(context), ContractForgeSnowflakeHook(**event["login"]).session() as session:
        answer = calls.value_of(session, event["query_id"])
        result = read_answer(answer, task._explain_repeat if event["append"] else None)
    return task.finish(context, result, event["target"])
