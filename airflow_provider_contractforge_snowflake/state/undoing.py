"""A target's commits as `undo` needs them, and how undone ones stop counting."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ..evidence import EvidenceStore
from ..session import Session
from ..sql.history import COMMIT
from ..sql.quoting import Table, literal
from .commands import OF_COMMAND, CommandRecord
from .models import ChangeRules, EventTable, TargetState
from .store import StoredTarget


class Made(NamedTuple):
    """A commit that a run id stands for. Format 1 and other tools did not record its number."""

    target: Table
    number: int | None
    command: str | None


@dataclass(frozen=True)
class Commit:
    """A row of the log. A pipe's deployment has neither metrics nor a command.

    :param metrics: Those of the load that made it.
    """

    number: int
    run_id: str
    at: datetime
    state: TargetState
    metrics: dict[str, Any] = field(default_factory=dict)
    command: CommandRecord | None = None

    @property
    def statement(self) -> str | None:
        """The id of a statement in a load's transaction: its write, or else the last one before its evidence."""
        if not (self.metrics and self.state.table):
            return None
        return str(self.metrics["write_query_id"] or self.metrics["query_ids"][-1])


def _records(evidence: EvidenceStore) -> str:
    """A subquery with a row for each load and each command that has committed."""
    # A parent_run_id may also be the author's own label for runs that are no windows.
    parent = """IFF(STARTSWITH("run_id", "parent_run_id" || ':'), "parent_run_id", NULL)"""
    command = 'TRY_PARSE_JSON("source_metadata_json")'
    return (
        f'(SELECT "target_table" AS TARGET, "run_id" AS RUN_ID, {parent} AS PARENT, NULL AS COMMAND, '
        'TRY_PARSE_JSON("table_version_after"):commit::NUMBER AS COMMIT_NUMBER, "metrics_json" AS DETAILS '
        f"""FROM {evidence.table("runs")} WHERE "status" = 'SUCCESS' """
        'AND TRY_PARSE_JSON("table_version_after"):idle::BOOLEAN IS DISTINCT FROM TRUE '
        f'UNION ALL SELECT "target_table", "run_id", NULL, {command}:command::VARCHAR, {command}:commit::NUMBER, '
        f'"source_metadata_json" FROM {evidence.table("metadata")} WHERE {OF_COMMAND})'
    )


def commits_made_by(session: Session, evidence: EvidenceStore, run_id: str) -> list[Made]:
    """A windowed run stands for the commits of all its windows."""
    rows = session.execute(
        f"SELECT TARGET, COMMIT_NUMBER, COMMAND FROM {_records(evidence)} "
        f"WHERE RUN_ID = {literal(run_id)} OR PARENT = {literal(run_id)}"
    ).rows
    return [Made(Table.parse(target), number and int(number), command) for target, number, command in rows]


def read_log(session: Session, stored: StoredTarget, first: int) -> list[Commit]:
    """The commits from the one before `first` to the last, as far as they have not been pruned."""
    name, log = literal(str(stored.target)), stored.evidence.table("commits")
    before = f'SELECT MAX("commit_number") FROM {log} WHERE "target_table" = {name} AND "commit_number" < {first}'
    rows = session.execute(
        f'SELECT "commit_number", "run_id", "committed_at_utc", "state_json", COMMAND, DETAILS FROM {log} '
        f'LEFT JOIN {_records(stored.evidence)} AS R ON TARGET = "target_table" AND COMMIT_NUMBER = "commit_number" '
        f'AND RUN_ID = "run_id" WHERE "target_table" = {name} '
        f'AND "commit_number" BETWEEN COALESCE(({before}), {first}) AND {stored.commit} ORDER BY 1'
    ).rows
    return [
        Commit(
            int(number),
            run_id,
            at,
            TargetState.model_validate_json(state),
            json.loads(details) if details and not command else {},
            CommandRecord.model_validate_json(details) if command else None,
        )
        for number, run_id, at, state, command, details in rows
    ]


def restored(stored: StoredTarget, before: TargetState, first: Commit) -> TargetState:
    """The state that follows an undo of `first` and all after it. Policies and columns stay as they are now."""
    now, table = stored.state, first.state.table
    same_table = before.table and table and before.table.created == table.created
    if first.state.first_commit == first.number and not same_table:
        before = before.started_over(first.number)
    events = _surviving_events(before, now)
    state = before.but(
        undone=[*(span for span in now.undone if span[0] < first.number), (first.number, stored.next_commit)],
        governance=now.governance,
        events=events,
        stale_events=now.events.table if now.events and not events else now.stale_events,
        tombstones=now.tombstones,
    ).with_unchecked_events()
    if before.tombstones and before.tombstones.table != (now.tombstones and now.tombstones.table):
        # Their table has been dropped, so no contract may go on until a repair says how.
        return state.with_change_feed(ChangeRules(), None)
    return state.with_change_feed(before.change_rules, before.tombstones)


def _surviving_events(before: TargetState, now: TargetState) -> EventTable | None:
    """A table of events that has been replaced is gone. The next run then takes its events from the target."""
    return before.events if before.events and now.events and before.events.table == now.events.table else None


def traces(stored: StoredTarget, commits: Sequence[Commit]) -> dict[str, str]:
    """For each table that later runs read beside the state, the FROM clause of what these commits added to it."""
    numbers = ", ".join(str(commit.number) for commit in commits)
    runs = ", ".join(literal(commit.run_id) for commit in commits)

    def rows(kind: str, condition: str) -> str:
        return f'{stored.evidence.table(kind)} WHERE "target_table" = {literal(str(stored.target))} AND {condition}'

    quarantined_by = """TRY_TO_NUMBER(SPLIT_PART("record_ref", ':', 2))"""
    versions = ", ".join(literal(str(commit.number)) for commit in commits)
    copies = {"events": stored.state.events, "tombstones": stored.state.tombstones}
    return {
        **{kind: f"{copy.table} WHERE {COMMIT} IN ({numbers})" for kind, copy in copies.items() if copy},
        "files": rows("loaded_files", f'"commit_number" IN ({numbers})'),
        "watermarks": rows(
            "state", f'"last_run_id" IN ({runs}) AND COALESCE("last_table_version" IN ({versions}), TRUE)'
        ),
        "quarantined": rows("quarantine", f'"run_id" IN ({runs}) AND {quarantined_by} IN ({numbers})'),
        "settled": rows("replayed_rows", f'"run_id" IN ({runs})'),
    }
