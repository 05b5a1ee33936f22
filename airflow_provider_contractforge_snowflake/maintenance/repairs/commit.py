"""How a command commits: one transaction under the target's guard, with its evidence, and once for each id."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from ...errors import ConcurrentRunError, SnowflakeError, SnowflakeUnavailableError
from ...evidence import EvidenceRows
from ...runtime.attempts import MAX_RACES
from ...session import Session
from ...state import StoredTarget, TargetState
from ...state.commands import CommandRecord, read_command


class Opened(Protocol):
    """A command with what is on record of its target. A `RunContext` is one."""

    @property
    def session(self) -> Session: ...
    @property
    def run_id(self) -> str: ...
    @property
    def dry_run(self) -> bool: ...
    @property
    def stored(self) -> StoredTarget: ...
    def now(self) -> datetime: ...


T = TypeVar("T", bound=Opened)


@dataclass(frozen=True)
class Change:
    """What a command has decided to do.

    :param state: The target's next state, or None if there is nothing to do.
    :param details: Plain JSON for the result and the evidence.
    :param write: Sends the command's own DML inside the transaction, and may add evidence rows.
    :param undoable: `undo` may take it back, by restoring the earlier state and reopening the rows that it settled.
    """

    state: TargetState | None
    details: Mapping[str, Any]
    write: Callable[[EvidenceRows], None] | None = None
    undoable: bool = False


def commit_command(command: str, read: Callable[[], T], decide: Callable[[T], Change]) -> dict[str, Any]:
    """Read the state, decide and commit. A lost race starts again, and an id that has committed gets its first result.

    The result's status is SUCCESS, DRY_RUN, or SKIPPED if there was nothing to do.
    """
    races = Retrying(
        retry=retry_if_exception_type(ConcurrentRunError),
        stop=stop_after_attempt(MAX_RACES),
        wait=wait_random_exponential(0.05, 5),
        reraise=True,
    )
    return races(lambda: _attempt(command, read(), decide))


def _attempt(command: str, opened: T, decide: Callable[[T], Change]) -> dict[str, Any]:
    session, stored, run_id = opened.session, opened.stored, opened.run_id
    if not opened.dry_run and (earlier := read_command(session, stored, command, run_id)):
        return earlier.result
    change = decide(opened)
    status = "SKIPPED" if change.state is None else "DRY_RUN" if opened.dry_run else "SUCCESS"
    result = {"status": status, "command": command, "run_id": run_id, "target": str(stored.target), **change.details}
    if change.state is None or opened.dry_run:
        return result
    rows = EvidenceRows(stored.evidence, opened.now(), run_id=run_id, target_table=str(stored.target))
    CommandRecord(command=command, commit=stored.next_commit, undoable=change.undoable, result=result).add_to(rows)
    stored.create_guard(session)
    try:
        with session.transaction():
            if change.write:
                change.write(rows)
            if not stored.store(session, change.state, rows):
                raise ConcurrentRunError(f"A run wrote to {stored.target.dotted} first.")
    except SnowflakeUnavailableError:
        # The reply to COMMIT may be all that was lost.
        with suppress(SnowflakeError):
            if read_command(session, stored, command, run_id):
                return result
        raise
    return result
