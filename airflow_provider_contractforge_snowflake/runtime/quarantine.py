"""Putting rows into quarantine, and through the gate again once a rule or a lookup table has been fixed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..context import RunContext
from ..evidence import EvidenceRows
from ..sources.quarantine import REFERENCE
from ..sql.batch import Batch, Profile
from ..sql.conditions import none_of
from ..sql.history import COMMIT
from ..sql.preparation import skip_rows
from ..sql.quoting import quote, quote_all
from ..sql.relation import Relation
from ..sql.rules import Rule
from ..sql.types import DataType
from ..state import Feed, TargetState


def quarantine(run: RunContext, feed: Feed, rows: EvidenceRows, batch: Batch, sensitive: Collection[str]) -> Feed:
    """Add the batch's quarantined rows to the evidence. The feed remembers their types, for a replay."""
    types = dict(feed.quarantined_columns)
    for column in batch.relation.columns:
        old, new = types.get(column.name), column.type
        if old and old.family == new.family == "NUMBER":
            # Earlier rows must still fit, so a number's scale never shrinks.
            new = DataType("NUMBER", 38, max(old.scale or 0, new.scale or 0))
        types[column.name] = new
    columns = batch.quarantine_columns(sensitive, f"{feed.id}:{run.stored.next_commit}:")
    rows.add_query("quarantine", columns, f"{batch.table} WHERE {batch.quarantined}")
    return feed.but(quarantined_columns=types, quarantined_stamps=sorted(batch.relation.stamps))


def note_load(run: RunContext, state: TargetState, profile: Profile) -> TargetState:
    """Remember which commits' quarantined rows no later load has made obsolete."""
    commit, replaces, part = run.stored.next_commit, run.contract.mode.traits.replaces, run.options.slice
    if profile.read or replaces or state.last_load is None:
        state = state.but(last_load=commit)
    if not replaces:
        return state
    standing = []
    if part:
        start, end = part.start.isoformat(), part.end.isoformat()
        standing = [window for window in state.quarantining_windows if window[1] <= start or end <= window[0]]
        if profile.quarantined:
            standing.append((start, end, commit))
    return state.but(quarantining_windows=standing)


def replayed_batch(
    run: RunContext, relation: Relation, rules: Sequence[Rule], identity: Sequence[str], version: Sequence[str]
) -> Batch:
    """Only row rules apply, since these rows are no batch of the source. A row that fails stays where it is."""
    kept = [replace(rule, effect="quarantine") for rule in rules if rule.broken and rule.effect != "warn"]
    batch = Batch.of(run.temporary_name("BATCH"), relation, kept)
    if not identity:
        return batch
    passes = none_of(rule.broken or "" for rule in batch.rules)
    order = ", ".join(f"{name} DESC NULLS LAST" for name in (*map(quote, version), COMMIT, REFERENCE))
    rank = f"ROW_NUMBER() OVER (PARTITION BY {quote_all(identity)}, {passes} ORDER BY {order})"
    return replace(batch, relation=skip_rows(batch.relation, f"{passes} AND {rank} > 1", "duplicate"))


def settle_replayed(rows: EvidenceRows, batch: Batch) -> None:
    rows.add_query("replayed_rows", {"record_ref": REFERENCE}, f"{batch.table} WHERE NOT {batch.quarantined}")
