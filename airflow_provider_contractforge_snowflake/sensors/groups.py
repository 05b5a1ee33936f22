"""The tasks that a project's `reconcile` argument adds after its steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..contracts.faults import suggestion
from ..contracts.vocabulary import as_list
from ..errors import ContractError
from ..operators.reconcile import (
    ContractForgeSnowflakeReconcileCostOperator,
    ContractForgeSnowflakeReconcileLineageOperator,
)
from .reconcile import ContractForgeSnowflakeCostSensor, ContractForgeSnowflakeLineageSensor

if TYPE_CHECKING:
    from airflow.providers.common.compat.sdk import TaskGroup

    from ..operators.run import ContractForgeSnowflakeRunOperator

_WAIT = "wait"
_LOOKS = {
    "cost": ContractForgeSnowflakeReconcileCostOperator,
    "lineage": ContractForgeSnowflakeReconcileLineageOperator,
}
_SENSORS = {"cost": ContractForgeSnowflakeCostSensor, "lineage": ContractForgeSnowflakeLineageSensor}
# These mean something only to a task that waits for the group's own runs.
_WAITING = {
    *("max_credits", "wait_for_credits", "deferrable", "mode", "poke_interval", "timeout"),
    *("soft_fail", "silent_fail", "never_fail", "exponential_backoff", "max_wait"),
}


def add_reconciling(
    group: TaskGroup,
    steps: Sequence[ContractForgeSnowflakeRunOperator],
    reconcile: bool | str | Sequence[str],
    given: Mapping[str, Any],
) -> None:
    words = [] if reconcile is True else as_list(reconcile)
    for word in words:
        if word not in (known := (*_LOOKS, _WAIT)):
            raise ContractError(f"reconcile has {word!r}; {suggestion(str(word), known)}")
    waits = _WAIT in words or not _WAITING.isdisjoint(given)
    connecting = {name: getattr(steps[0], name) for name in ("snowflake_conn_id", "environment")}
    for step in steps:
        if any(getattr(step, name) != value for name, value in connecting.items()) or (waits and not step.do_xcom_push):
            raise ContractError(
                f"reconcile adds one task for all steps, so {step.task_id} must have the others' connection and "
                f"environment{', and push its result to XCom' * waits}. Put it in a group of its own."
            )
    for subject in [word for word in words if word != _WAIT] or ["cost"]:
        arguments = {"task_id": f"reconcile_{subject}", "dag": group.dag, "task_group": group, **connecting, **given}
        runs: dict[str, Any] = {"run_id": [step.output for step in steps]} if waits else {"due_only": True}
        task = (_SENSORS if waits else _LOOKS)[subject](**runs | arguments)
        if not waits:
            task.set_upstream(steps)
        # A teardown holds up nothing after the group, also runs after a failed step, and does not decide the DAG
        # run's state.
        task.as_teardown()
