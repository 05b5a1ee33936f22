"""What is remembered of a target between runs, and the guard that lets only one of two racing runs commit.

Each target has a row in `cf_targets` with a commit number and a JSON memory. A run reads the row first and, as its
last statement before COMMIT, updates it on condition that the number has not moved. Snowflake enforces no keys, so
first runs that race may each add a row: the highest number counts, and the update moves them all.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ..errors import StateError
from ..sql.quoting import Table, literal
from ..sql.types import DataType, as_text
from .rows import to_json
from .store import EvidenceStore
from .tables import FORMAT_VERSION

READY = "READY"
# The target was found missing and is being created. Until a run commits, the memory is that of the table that is gone.
CREATING = "CREATING"
_WIDTH = 5


@dataclass
class TargetState:
    """A target's row, and its runs that bear on this one."""

    commit: int = 0
    memory: dict[str, Any] = field(default_factory=dict)
    guarded: bool = False
    creating: bool = False
    first_result: dict[str, Any] | None = None
    run_with_same_key: str | None = None
    # Commit number, contract, name and version of each loaded file, if they were asked for.
    files: list[tuple[int, str, str, str]] = field(default_factory=list)

    @property
    def next_commit(self) -> int:
        return self.commit + 1

    @property
    def epoch(self) -> int:
        """The first commit to the present table. Ledger rows and quarantine from before it no longer count."""
        return int(self.memory.get("epoch", 0))

    def start_over(self) -> None:
        kept: dict[str, Any] = {key: self.memory[key] for key in ("names", "described") if key in self.memory}
        if stale := self.memory.get("events", {}).get("table") or self.memory.get("stale_events"):
            kept["stale_events"] = stale
        self.memory = {**kept, "epoch": self.next_commit}


@dataclass
class Snapshot:
    """The answer to `read_state`: the session's context, and a state for each spelling of the target's name."""

    now: datetime
    context: dict[str, str | None]
    in_transaction: bool
    targets: dict[str, TargetState]


def state_query(store: EvidenceStore, target: Table, run_id: str, idempotency_key: str | None, *, files: bool) -> str:
    """Everything that a run must know first, in one statement and so from one moment."""
    mine = f'UPPER("target_table") = UPPER({literal(str(target))})'
    same_key = f' OR "idempotency_key" = {literal(idempotency_key)}' if idempotency_key else ""
    clock = as_text("SYSDATE()", DataType("TIMESTAMP_NTZ"))
    newer = f'WHERE "ctrl_schema_version" > {FORMAT_VERSION}'
    branches = [
        ("session", [clock, "TO_VARCHAR(CURRENT_TRANSACTION())", "CURRENT_ROLE()", "CURRENT_WAREHOUSE()"], ""),
        ("account", ["CURRENT_VERSION()", "CURRENT_ORGANIZATION_NAME()", "CURRENT_ACCOUNT_NAME()"], ""),
        (
            "target",
            ['"target_table"', 'TO_VARCHAR("commit_number")', '"status"', '"memory_json"'],
            f"FROM {store.table('targets')} WHERE {mine}",
        ),
        (
            "run",
            ['"target_table"', '"run_id"', '"metrics_json"', '"operation_metrics_json"'],
            f"""FROM {store.table("runs")} WHERE ("run_id" = {literal(run_id)}{same_key}) """
            f"""AND "status" = 'SUCCESS' AND {mine}""",
        ),
        *(
            ("format", ['TO_VARCHAR(MAX("ctrl_schema_version"))'], f"FROM {store.table(kind)} {newer}")
            for kind in ("runs", "metadata")
        ),
    ]
    if files:
        columns = [
            '"target_table"',
            """TO_VARCHAR("commit_number") || ':' || "feed\"""",
            '"file_name"',
            '"file_version"',
        ]
        branches.append(("file", columns, f"FROM {store.table('loaded_files')} WHERE {mine}"))
    return "\nUNION ALL ".join(
        f"SELECT {', '.join([literal(kind), *items, *['NULL'] * _WIDTH][:_WIDTH])} {rest}".rstrip()
        for kind, items, rest in branches
    )


def read_state(rows: list[tuple[Any, ...]], run_id: str) -> Snapshot:
    """Make sense of the rows of `state_query`."""
    by_kind: dict[str, list[tuple[Any, ...]]] = {"target": [], "run": [], "file": []}
    for kind, *values in rows:
        by_kind.setdefault(kind, []).append(tuple(values))
    for version, *_ in by_kind["format"]:
        refuse_newer(version)
    targets: dict[str, TargetState] = {}
    for name, commit, status, memory in sorted(by_kind["target"], key=lambda row: int(row[1])):
        state = targets.setdefault(name, TargetState(guarded=True))
        state.creating = status == CREATING or (state.creating and int(commit) == state.commit)
        state.commit, state.memory = int(commit), json.loads(memory) if memory else state.memory
    for name, found_id, metrics, summary in by_kind["run"]:
        state = targets.setdefault(name, TargetState())
        if found_id == run_id:
            head = {"status": "SUCCESS", "run_id": run_id, "target": name}
            stored = json.loads(summary or "{}").get("result", {})
            state.first_result = {**head, **stored, "metrics": json.loads(metrics or "{}")}
        else:
            state.run_with_same_key = found_id
    for name, origin, file, version in by_kind["file"]:
        commit, _, feed = origin.partition(":")
        targets.setdefault(name, TargetState()).files.append((int(commit), feed, file, version))
    clock, transaction, role, warehouse = by_kind["session"][0]
    version, organization, account, _ = by_kind["account"][0]
    context = {"role": role, "warehouse": warehouse, "version": version, "organization": organization}
    return Snapshot(datetime.fromisoformat(clock), {**context, "account": account}, bool(transaction), targets)


def seed_guard(store: EvidenceStore, target: Table, state: TargetState, status: str) -> str:
    """A row without a memory, which only a commit may change."""
    values = ", ".join(map(literal, (str(target), state.commit, status)))
    return f'INSERT INTO {store.table("targets")} ("target_table", "commit_number", "status") VALUES ({values})'


def advance_guard(
    store: EvidenceStore, target: Table, state: TargetState, run_id: str, now: datetime, condition: str = "TRUE"
) -> str:
    """Updates no row if another run has committed since `state` was read, or if `condition` does not hold."""
    table, mine = store.table("targets"), f'"target_table" = {literal(str(target))}'
    return (
        f"""UPDATE {table} SET "commit_number" = {state.next_commit}, "status" = '{READY}', """
        f'"memory_json" = {literal(to_json(state.memory))}, "run_id" = {literal(run_id)}, '
        f'"updated_at_utc" = {literal(now)} WHERE {mine} AND "commit_number" <= {state.commit} '
        f'AND NOT EXISTS (SELECT 1 FROM {table} AS G WHERE G.{mine} AND G."commit_number" > {state.commit})'
    ) + ("" if condition == "TRUE" else f" AND {condition}")


def refuse_newer(version: int | str | None) -> None:
    """Stop on evidence in a format that a later release wrote."""
    if version and int(version) > FORMAT_VERSION:
        raise StateError(
            f"The evidence is in format {version}, and this release reads formats up to {FORMAT_VERSION}. "
            "Upgrade airflow-provider-contractforge-snowflake."
        )
