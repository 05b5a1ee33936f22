"""Table locks, and the record of which commit last changed each table."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from datetime import timedelta
from enum import IntEnum
from typing import TYPE_CHECKING

from .errors import SqlError

if TYPE_CHECKING:
    from .catalog import Table
    from .statement import Statement
    from .transactions import Transaction

_ABANDONED_AFTER = timedelta(minutes=5)


class Mode(IntEnum):
    """INSERT waits only for DDL; UPDATE, DELETE and MERGE (CHANGE) also wait for each other."""

    INSERT = 1
    CHANGE = 2
    DEFINE = 3


class Locks:
    def __init__(self) -> None:
        self.commit = threading.Lock()
        self.version = 0
        self.changed: dict[Table, int] = {}
        self.defined: dict[Table, int] = {}
        self._condition = threading.Condition()
        self._held: dict[Transaction, dict[Table, Mode]] = {}
        self._waiting: dict[Transaction, Mapping[Table, Mode]] = {}

    def _blockers(self, owner: Transaction, wanted: Mapping[Table, Mode]) -> list[Transaction]:
        return [
            other
            for other, held in self._held.items()
            if other is not owner and any(table in held and held[table] + mode >= 4 for table, mode in wanted.items())
        ]

    def take(self, owner: Transaction, wanted: Mapping[Table, Mode]) -> bool:
        """Take all the locks, or none."""
        with self._condition:
            if self._blockers(owner, wanted):
                return False
            held = self._held.setdefault(owner, {})
            held.update({table: max(mode, held.get(table, mode)) for table, mode in wanted.items()})
            return True

    def release(self, owner: Transaction) -> None:
        with self._condition:
            self._held.pop(owner, None)
            self._condition.notify_all()

    def _waits_for(self, owner: Transaction, target: Transaction) -> bool:
        pending = [owner]
        seen: set[Transaction] = set()
        while pending:
            current = pending.pop()
            found = set(self._blockers(current, self._waiting.get(current, {}))) - seen
            seen |= found
            pending += found
        return target in seen

    def wait(self, statement: Statement, wanted: Mapping[Table, Mode]) -> None:
        """Return once the locks are free; raise on LOCK_TIMEOUT, a deadlock or cancellation."""
        owner = statement.session.transaction
        deadline = time.monotonic() + statement.parameters["LOCK_TIMEOUT"]
        statement.record.status = "BLOCKED"
        try:
            while True:
                with self._condition:
                    blockers = self._blockers(owner, wanted)
                    if not blockers:
                        return
                    idle = [blocker for blocker in blockers if blocker.session.idle() > _ABANDONED_AFTER]
                    if not idle:
                        self._pause(statement, wanted, blockers[0], deadline)
                for blocker in idle:
                    blocker.abandon("it was idle for 5 minutes while blocking another transaction")
        finally:
            statement.record.status = "RUNNING"
            self._waiting.pop(owner, None)

    def _pause(self, statement: Statement, wanted: Mapping[Table, Mode], blocker: Transaction, deadline: float) -> None:
        owner = statement.session.transaction
        statement.check()
        self._waiting[owner] = wanted
        if self._waits_for(owner, owner):
            del self._waiting[owner]
            raise SqlError(
                626, "Deadlock detected: this statement was aborted, and its transaction is still open.", "57014"
            )
        if time.monotonic() >= deadline:
            table = next(table for table in wanted if table in self._held[blocker])
            raise SqlError(
                625,
                f"Statement '{blocker.session.last_query_id}' has locked table '{table.name.name}' in transaction "
                f"{blocker.id} and this lock has not yet been released.\n"
                f"Your statement '{statement.record.query_id}' was "
                f"aborted because waiting for this lock is limited to {statement.parameters['LOCK_TIMEOUT']} seconds.",
                "57014",
            )
        self._condition.wait(0.02)
