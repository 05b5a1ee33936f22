"""Carrying a target's state over to the name that its table has been given."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

from ...context import RunContext, open_run
from ...errors import ConcurrentRunError, StateError
from ...evidence import EvidenceRows
from ...request import Request
from ...sql.quoting import literal
from ...state import StoredTarget, TargetState
from ...state.models import TableState
from ...state.store import Reading, guard_of
from .commit import Change


@dataclass(frozen=True)
class Move(RunContext):
    """The target under both names. Its commits go on from the higher number, since its records refer to them.

    :param own_commit: The last commit under the new name.
    """

    former: StoredTarget
    own_commit: int


def open_for_move(request: Request, from_table: str) -> Move:
    run = open_run(request)
    if not run.account:
        raise StateError(f"{run.store.database}.{run.store.schema} holds no evidence that this role can read.")
    parts = run.qualify(from_table)
    former = Reading(run.session, run.store, parts, run.run_id, None, files=False).of(run.locate(parts))
    if not run.dry_run:
        run.stored.create_guard(run.session)
    stored = replace(run.stored, commit=max(run.stored.commit, former.commit), has_guard=True)
    known: dict[str, Any] = {field.name: getattr(run, field.name) for field in fields(run)} | {"stored": stored}
    return Move(**known, former=former, own_commit=run.stored.commit)


def move(run: Move) -> Change:
    former, table, names = run.former, run.stored.table, (run.former.target.dotted, run.target.dotted)
    if former.target == run.target or not former.state.feeds:
        raise StateError(f"{names[0]} has no progress to move to {names[1]}.")
    # Format 1 did not record which table it wrote, so that no table is left under the old name must do.
    written = former.state.table
    if table is None or (written.created != table.created if written else former.table):
        raise StateError(f"{names[1]} is not the table that was loaded as {names[0]}. Rename it, or use state adopt.")
    if any(feed.pipe for feed in former.state.feeds):
        raise StateError(f"A pipe loads {names[0]}. Remove it with deploy-continuous --remove first.")
    if run.progress.loaded_under_this_name:
        raise StateError(f"Runs have loaded {names[1]} under that name, so it has progress of its own.")
    feeds = [
        feed.but(watermark=feed.watermark and feed.watermark.but(in_target=True, commits=[]))
        for feed in former.state.feeds
    ]
    state = former.state.but(feeds=feeds, table=written or TableState(created=table.created, has_rows=bool(table.rows)))

    def write(rows: EvidenceRows) -> None:
        session, old, new = run.session, literal(str(former.target)), literal(str(run.target))
        guard = guard_of(run.store, run.target)
        unmoved = f'UPDATE {guard} SET "commit_number" = "commit_number" WHERE "commit_number" <= {run.own_commit}'
        if not session.execute(unmoved).count("updated"):
            raise ConcurrentRunError(f"A run wrote to {names[1]} first.")
        for kind in ("loaded_files", "quarantine", "replayed_rows"):
            session.execute(f'UPDATE {run.store.table(kind)} SET "target_table" = {new} WHERE "target_table" = {old}')
        left = EvidenceRows(run.store, run.now(), run_id=run.run_id)
        if not former.store(session, TargetState(first_commit=former.next_commit), left):
            raise ConcurrentRunError(f"A run wrote to {names[0]} first.")

    if not run.dry_run:
        former.create_guard(run.session)
    return Change(state, {"moved_from": str(former.target), "feeds": [feed.name or feed.id for feed in feeds]}, write)
