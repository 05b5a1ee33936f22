"""Table locks, and the record of which commit last changed each table."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from datetime import timedelta
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from .errors import SqlError

if TYPE_CHECKING:
    from .catalog import Table
    from .statement import Statement
    from .transactions import Transaction

_ABANDONED_AFTER = timedelta(minutes=5)
_MAX_WAITERS = 20


class Mode(IntEnum):
    """INSERT waits only for DDL; UPDATE, DELETE and MERGE (CHANGE) also wait for each other."""

    INSERT = 1
    CHANGE = 2
    DEFINE = 3


class _Place(NamedTuple):
    """A statement's place in the queue for some locks."""

    wanted: Mapping[Table, Mode]
    deadline: float


class Locks:
    def __init__(self) -> None:
        self.commit = threading.Lock()
        self.version = 0
        self.changed: dict[Table, int] = {}
        self.defined: dict[Table, int] = {}
        self._condition = threading.Condition()
        self._held: dict[Transaction, dict[Table, Mode]] = {}
        self._waiting: dict[Transaction, Mapping[Table, Mode]] = {}
        self._queued: dict[Statement, _Place] = {}

    def _blockers(self, owner: Transaction, wanted: Mapping[Table, Mode]) -> list[Transaction]:
        return [
            other
            for other, held in self._held.items()
            if other is not owner and any(_conflict(held.get(table), mode) for table, mode in wanted.items())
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
        """Return once the locks are free; raise on a full queue, LOCK_TIMEOUT, a deadlock or cancellation.

        The statement keeps its place in the queue until ``leave``, since another may take the locks before it does.
        """
        owner = statement.session.transaction
        try:
            while True:
                with self._condition:
                    blockers = self._blockers(owner, wanted)
                    if not blockers:
                        return
                    idle = [blocker for blocker in blockers if blocker.session.idle() > _ABANDONED_AFTER]
                    if not idle:
                        self._pause(statement, wanted, blockers[0])
                for blocker in idle:
                    blocker.abandon("it was idle for 5 minutes while blocking another transaction")
        finally:
            statement.record.status = "RUNNING"
            self._waiting.pop(owner, None)

    def leave(self, statement: Statement) -> None:
        with self._condition:
            self._queued.pop(statement, None)

    def _pause(self, statement: Statement, wanted: Mapping[Table, Mode], blocker: Transaction) -> None:
        owner, limit = statement.session.transaction, statement.parameters["LOCK_TIMEOUT"]
        table = next(table for table, mode in wanted.items() if _conflict(self._held[blocker].get(table), mode))
        statement.check()
        if statement not in self._queued:
            if wanted[table] == Mode.CHANGE and self._waiters(table) >= _MAX_WAITERS:
                reason = f"the number of waiters for this lock exceeds the {_MAX_WAITERS} statements limit"
                raise _aborted(statement, table, blocker, reason)
            self._queued[statement] = _Place(wanted, time.monotonic() + limit)
        self._waiting[owner] = wanted
        if self._waits_for(owner, owner):
            del self._waiting[owner]
            raise SqlError(
                626, "Deadlock detected: this statement was aborted, and its transaction is still open.", "57014"
            )
        if time.monotonic() >= self._queued[statement].deadline:
            raise _aborted(statement, table, blocker, f"waiting for this lock is limited to {limit} seconds")
        statement.record.status = "BLOCKED"
        self._condition.wait(0.05)

    def _waiters(self, table: Table) -> int:
        return sum(place.wanted.get(table) == Mode.CHANGE for place in self._queued.values())


def _conflict(held: Mode | None, wanted: Mode) -> bool:
    return held is not None and (Mode.DEFINE in (held, wanted) or held == wanted == Mode.CHANGE)


def _aborted(statement: Statement, table: Table, blocker: Transaction, reason: str) -> SqlError:
    return SqlError(
        625,
        f"Statement '{blocker.session.last_query_id}' has locked table '{table.name.name}' in transaction "
        f"{blocker.id} and this lock has not yet been released.\n"
        f"Your statement '{statement.record.query_id}' was aborted because {reason}.",
        "57014",
    )
