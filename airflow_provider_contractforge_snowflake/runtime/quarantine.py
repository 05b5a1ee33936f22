"""Putting rows into quarantine, and through the gate again once a rule or a lookup table has been fixed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..contracts import Mode
from ..errors import StateError
from ..evidence import EvidenceRows
from ..sql.batch import EXACT, REDACTED, Batch
from ..sql.history import COMMIT
from ..sql.preparation import skip_rows
from ..sql.quoting import Names, literal, quote, quote_all
from ..sql.relation import BOOLEAN, INTEGER, TEXT, Relation, none_of
from ..sql.rules import Rule
from ..sql.types import SEMI_STRUCTURED, Column, DataType, from_long_float_text, from_text
from .context import Run
from .feed import Feed
from .gate import Report
from .identity import own_entry
from .modes import Writer
from .modes.merges import HashDiff, Upsert
from .opening import read_target

_REFERENCE, _LATEST = "__CF_REFERENCE", "__CF_LATEST"


def quarantine(run: Run, rows: EvidenceRows, batch: Batch, sensitive: Collection[str]) -> None:
    """Add the batch's quarantined rows to the evidence. `record_ref` is `<contract>:<commit>:<unique id>`."""
    entry = own_entry(run)
    types = {c.name: [c.type.family, c.type.size, c.type.scale] for c in batch.relation.columns}
    known = entry.setdefault("quarantined_columns", {})
    entry["quarantined_stamps"] = sorted(batch.relation.stamps)
    for name, (family, size, scale) in types.items():
        old = known.get(name)
        # Earlier rows must still fit, so a number's scale never shrinks.
        known[name] = (
            [family, 38, max(scale or 0, old[2])] if old and family == old[0] == "NUMBER" else [family, size, scale]
        )
    columns = batch.quarantine_columns(sensitive, f"{entry['id']}:{run.state.next_commit}:")
    rows.add_query("quarantine", columns, f"{batch.table} WHERE {batch.quarantined}")


def note_load(run: Run, report: Report) -> None:
    """Remember which commits' quarantined rows no later load has made obsolete."""
    memory, commit, mode = run.state.memory, run.state.next_commit, run.contract.mode
    if report.read or mode in (Mode.OVERWRITE, Mode.SNAPSHOT) or "last_load" not in memory:
        memory["last_load"] = commit
    if mode is Mode.OVERWRITE:
        windows = memory.pop("quarantining_windows", [])
        if part := run.options.slice:
            start, end = part.start.isoformat(), part.end.isoformat()
            standing = [window for window in windows if window[1] <= start or end <= window[0]]
            memory["quarantining_windows"] = standing + [[start, end, commit]] * bool(report.quarantined)


class Replay:
    """Reads a contract's quarantined rows in place of its source. A row that passes is never read again."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def open(self) -> tuple[Feed, Relation | None, list[Column] | None]:
        run, existing = self._run, read_target(self._run)
        if existing is None:
            raise StateError(f"There is no {run.target.dotted} to replay into. Run the contract first.")
        entry = own_entry(run)
        waiting = (
            f'SELECT "record_ref" AS {_REFERENCE}, PARSE_JSON("record_payload") AS FIELDS, '
            f"""TRY_TO_NUMBER(SPLIT_PART("record_ref", ':', 2)) AS {COMMIT} """
            f"FROM {run.store.table('quarantine')} AS Q "
            f'WHERE "target_table" = {literal(str(run.target))} AND NOT EXISTS (SELECT 1 FROM '
            f'{run.store.table("replayed_rows")} AS R WHERE R."record_ref" = Q."record_ref")'
        )
        reasons = {
            "of_other_contracts": f"NOT COALESCE(STARTSWITH({_REFERENCE}, {literal(entry['id'] + ':')}), FALSE)",
            "superseded": self._superseded,
            "not_restorable": f"GET(FIELDS, {literal(REDACTED)}) IS NOT NULL",
        }
        verdict = "CASE " + " ".join(f"WHEN {sql} THEN '{name}'" for name, sql in reasons.items()) + " ELSE 'read' END"
        sorted_rows = f"(SELECT *, {verdict} AS VERDICT FROM ({waiting}))"
        counts = run.session.execute(f"SELECT VERDICT, COUNT(*), MIN({_REFERENCE}) FROM {sorted_rows} GROUP BY 1").rows
        metrics = {f"quarantine_{name}": count for name, count, _ in counts}
        for name, count, example in counts:
            if name != "read":
                run.warn(
                    f"REPLAY_{name.upper()}", f"{count} rows stay in quarantine: {_WHY_NOT[name]} One is {example}."
                )
        feed = Feed(None, [run.store.table("quarantine").dotted], metrics=metrics)
        if "quarantine_read" not in metrics:
            return feed, None, existing
        # The target had every column of these rows, so one that it lacks now was dropped on purpose.
        held = Names(column.name for column in existing)
        types = {name: DataType(*t) for name, t in entry["quarantined_columns"].items() if held.counterpart(name)}
        values = ", ".join(f"{_restored(name, type_)} AS {quote(name)}" for name, type_ in types.items())
        feed.sql = f"SELECT {values}, {_REFERENCE}, {COMMIT} FROM {sorted_rows} WHERE VERDICT = 'read'"
        stamps = frozenset(entry.get("quarantined_stamps", ()))
        return feed, Relation(feed.sql, {**types, _REFERENCE: TEXT, COMMIT: INTEGER}, stamps), existing

    @property
    def _superseded(self) -> str:
        """True on a row that a later load has made obsolete."""
        contract, memory = self._run.contract, self._run.state.memory
        unordered = not (contract.scd2_effective_from_column or contract.scd2_sequence_by)
        replaces = contract.mode in (Mode.OVERWRITE, Mode.SNAPSHOT) or (contract.mode is Mode.HISTORICAL and unordered)
        standing = ", ".join(str(int(commit)) for *_, commit in memory.get("quarantining_windows", ())) or "0"
        return f"{COMMIT} < {memory.get('last_load', 0) if replaces else 0} AND {COMMIT} NOT IN ({standing})"

    def batch(self, relation: Relation, rules: Sequence[Rule], writer: Writer) -> Batch:
        """Only row rules apply, since these rows are no batch of the source. A row that fails stays where it is."""
        run = self._run
        kept = [replace(rule, effect="quarantine") for rule in rules if rule.broken and rule.effect != "warn"]
        batch = Batch.of(run.temporary("BATCH"), writer.marked(relation), kept)
        if not writer.identity:
            return batch
        watermark = run.contract.watermark
        writer.version = relation.resolve_all(watermark.columns, "The watermark") if watermark else []
        passes = none_of(rule.broken or "" for rule in batch.rules)
        order = ", ".join(f"{name} DESC NULLS LAST" for name in (*map(quote, writer.version), COMMIT, _REFERENCE))
        rank = f"ROW_NUMBER() OVER (PARTITION BY {quote_all(writer.identity)}, {passes} ORDER BY {order})"
        rows = skip_rows(batch.relation, f"{passes} AND {rank} > 1", "duplicate")
        # A hash diff that does not compare the watermark leaves an old one on a row whose newer version was the same.
        stale = isinstance(writer, HashDiff) and not set(writer.version) <= {*writer.compared, *writer.keys}
        if isinstance(writer, Upsert) and (stale or not watermark):
            # The target cannot order versions, so only what the latest load quarantined is sure to be newer.
            latest = f"{COMMIT} >= {run.state.memory.get('last_load', 0)}"
            rows = rows.extend({_LATEST: (latest, BOOLEAN)})
            writer.may_update, writer.carried = f"S.{_LATEST}", [_LATEST]
        return replace(batch, relation=rows)

    def record(self, rows: EvidenceRows, writer: Writer | None) -> None:
        if writer:
            settled = f"{writer.batch.table} WHERE NOT {writer.batch.quarantined}"
            rows.add_query("replayed_rows", {"record_ref": _REFERENCE}, settled)


_WHY_NOT = {
    "of_other_contracts": "another contract or tool put them there.",
    "superseded": "a later load has replaced the table's rows.",
    "not_restorable": "their masked or PII values were never stored, so load them from the source again.",
}


def _restored(name: str, type_: DataType) -> str:
    value = f"STRIP_NULL_VALUE(GET(FIELDS, {literal(name)}))"
    if type_.family == "FLOAT":
        exact = f"CAST(GET(GET(FIELDS, {literal(EXACT)}), {literal(name)}) AS VARCHAR)"
        return f"COALESCE({from_long_float_text(exact)}, CAST({value} AS FLOAT))"
    if type_.family in ("NUMBER", "BOOLEAN", *SEMI_STRUCTURED):
        return f"CAST({value} AS {type_})"
    return from_text(f"CAST({value} AS VARCHAR)", type_)
