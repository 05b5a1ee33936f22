"""Triggers that watch work which runs inside Snowflake. They only read, so a restarted one submits nothing."""

from __future__ import annotations

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS
from airflow.triggers.base import BaseTrigger, TriggerEvent

from ..errors import TransientError

if TYPE_CHECKING:
    from ..session import Session

MAX_FAILED_POLLS = 10


class _Watcher(BaseTrigger):
    """Polls over one login until the work has ended, and cancels it if the task is cleared or marked.

    `carried` joins the event: `airflow dags test` on Airflow 2 loses the keyword arguments of a deferral.
    """

    def __init__(
        self,
        *,
        hook_arguments: dict[str, Any],
        work: dict[str, Any],
        poll_interval: float,
        deadline: float | None = None,
        carried: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.carried = carried or {}
        self.hook_arguments = hook_arguments
        self.work = work
        self.poll_interval = poll_interval
        self.deadline = deadline
        self._ended = False

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("hook_arguments", "work", "poll_interval", "deadline", "carried")
        return f"{type(self).__module__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    @abstractmethod
    def _poll(self, session: Session) -> dict[str, Any]:
        """The event so far. Its `status` is RUNNING until the work has ended."""

    @abstractmethod
    def _cancel(self, session: Session) -> None: ...

    def _login(self, stack: ExitStack) -> Session:
        from ..hooks import ContractForgeSnowflakeHook

        return stack.enter_context(ContractForgeSnowflakeHook(**self.hook_arguments).session())

    async def run(self) -> AsyncIterator[TriggerEvent]:
        session: Session | None = None
        stack, failures = ExitStack(), 0
        try:
            while True:
                try:
                    session = session or await asyncio.to_thread(self._login, stack)
                    event, failures = await asyncio.to_thread(self._poll, session), 0
                    if event["status"] != "RUNNING" or (self.deadline and time.time() >= self.deadline):
                        break
                except TransientError as error:
                    if (failures := failures + 1) >= MAX_FAILED_POLLS:
                        raise
                    self.log.warning("Snowflake did not answer, so the next poll logs in again: %s", error)
                    session = None
                await asyncio.sleep(self.poll_interval)
        finally:
            await asyncio.to_thread(stack.close)
        self._ended = True
        yield TriggerEvent({**event, **self.carried})  # type: ignore[no-untyped-call]

    async def on_kill(self) -> None:
        """Airflow 3 calls this when a user stops the task, and not when the triggerer restarts."""

        def cancel() -> None:
            with ExitStack() as stack:
                self._cancel(self._login(stack))

        await asyncio.to_thread(cancel)

    async def cleanup(self) -> None:
        """Airflow 2 calls only this, whatever the reason, so its database has to tell a clear from a restart."""
        if not (AIRFLOW_V_3_0_PLUS or self._ended or await asyncio.to_thread(self._is_still_wanted)):
            await self.on_kill()

    def _is_still_wanted(self) -> bool:
        from airflow.models import TaskInstance
        from airflow.utils.session import create_session

        with create_session() as database:
            waiting = database.query(TaskInstance).filter_by(trigger_id=self.trigger_id, state="deferred")
            return waiting.first() is not None


class ContractForgeSnowflakeCallTrigger(_Watcher):
    """Fires when a CALL of the runner procedure has ended, well or not.

    :param hook_arguments: The arguments of `ContractForgeSnowflakeHook`.
    :param work: `{"query_id": ..., "request": ...}`, where the request is the CALL's first argument.
    :param poll_interval: Seconds between polls, which need no warehouse.
    """

    def _poll(self, session: Session) -> dict[str, Any]:
        from ..deployment import calls

        return {"status": "RUNNING" if calls.is_running(session, self.work["query_id"]) else "ENDED", **self.work}

    def _cancel(self, session: Session) -> None:
        from ..deployment import calls

        calls.cancel(session, self.work["query_id"], self.work.get("request"))


class ContractForgeSnowflakeTaskGraphTrigger(_Watcher):
    """Fires with each step's state when one run of a task graph has ended, or at the deadline.

    :param hook_arguments: The arguments of `ContractForgeSnowflakeHook`.
    :param work: The fields of a `deployment.graph_runs.GraphRun`.
    :param poll_interval: Seconds between queries of TASK_HISTORY.
    :param deadline: When to stop waiting, in seconds since the epoch.
    """

    def _poll(self, session: Session) -> dict[str, Any]:
        from ..deployment.graph_runs import GraphRun

        return GraphRun(**self.work).poll(session)

    def _cancel(self, session: Session) -> None:
        from ..deployment.graph_runs import GraphRun

        GraphRun(**self.work).cancel(session)
