"""The trigger that waits for Account Usage."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from ..errors import TerminalError
from ..reconciliation.polling import Poll


class ContractForgeSnowflakeReconcileTrigger(BaseTrigger):
    """Polls until the evidence is recorded. It holds no session in between, and a poll is safe to repeat.

    :param hook: The arguments of `ContractForgeSnowflakeHook`.
    :param poll: The fields of a `Poll`.
    :param first_poll: When to start, in seconds since the epoch, so that a restart does not begin the wait anew.
    :param deadline: When to look for the last time, likewise.
    """

    def __init__(self, hook: dict[str, Any], poll: dict[str, Any], first_poll: float, deadline: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.hook = hook
        self.poll = poll
        self.first_poll = first_poll
        self.deadline = deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {name: getattr(self, name) for name in ("hook", "poll", "first_poll", "deadline")}
        return f"{type(self).__module__}.{type(self).__qualname__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        due = self.first_poll
        while True:
            await asyncio.sleep(max(0, min(due, self.deadline) - time.time()))
            event = await asyncio.to_thread(self._look)
            if event.get("wait") is None or max(due, time.time()) >= self.deadline:
                yield TriggerEvent(event)  # type: ignore[no-untyped-call]
                return
            due = time.time() + event["wait"]

    def _look(self) -> dict[str, Any]:
        """Everything that blocks is here, imports included. An error travels as an event, for the task to raise."""
        try:
            from ..hooks import ContractForgeSnowflakeHook

            poll = Poll(**self.poll)
            with ContractForgeSnowflakeHook(**self.hook).session() as session:
                found = poll.reconcile(session)
            return {"wait": poll.judge(found), "result": found.to_dict()}
        except Exception as error:
            return {"error": str(error) or type(error).__name__, "terminal": isinstance(error, TerminalError)}
