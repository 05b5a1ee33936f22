"""upsert, hash_diff_upsert and snapshot_reconcile_soft_delete."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...contracts.vocabulary import RESERVED_COLUMNS
from ...errors import SchemaError
from ...governance import Written
from ...sql import writes
from ...sql.batch import Batch, Staged
from ...sql.quoting import quote
from ...sql.relation import BOOLEAN, TEXT, Relation, all_of
from ...sql.schema import Fit, Pair
from ...sql.types import Column, DataType, row_hash
from ..context import Run
from ..gate import Report
from .base import Counts, Writer

_LOAD_COLUMNS = {*RESERVED_COLUMNS, "ingestion_date", "ingestion_sequence", "source_loaded_at", "source_loaded_at_utc"}


class Upsert(Writer):
    _deletions = 0
    # Set by a replay in which nothing tells whether the target's row is newer than the quarantined one.
    may_update = "TRUE"
    carried: Sequence[str] = ()

    @property
    def key_pairs(self) -> list[Pair]:
        return self.fit.pairs_of(self.keys)

    def changed(self) -> str:
        """When a matched row is rewritten."""
        return "TRUE"

    @property
    def _update_if(self) -> str:
        return all_of(self.changed(), writes.not_older(self.fit.pairs_of(self.version)), self.may_update)

    @property
    def compared_pairs(self) -> list[Pair]:
        return []

    def control_values(self) -> dict[str, str]:
        return {}

    def check(self, profile: Mapping[str, Any], report: Report) -> None:
        self._deletions = (profile.get("delete") or 0) + (profile.get("update") or 0)

    def statement(self) -> str:
        extra = self.control_values()
        source = writes.rows_to_write(self.batch, self.fit, extra | {name: name for name in self.carried})
        names = [*(pair.target.name for pair in self.fit.pairs), *extra]
        keys = [pair.target.name for pair in self.key_pairs]
        return writes.merge(self.run.target, source, names, keys, self._update_if)

    def write(self, report: Report) -> Counts:
        counts, session = Counts(), self.run.session
        if self._deletions and self.applies_deletes:
            gone = writes.delete_gone(self.run.target, self.batch, self.key_pairs)
            counts.deleted = session.execute(gone).count("deleted")
        if report.to_write > report.held:
            result = session.execute(self.statement())
            counts.inserted, counts.updated = result.count("inserted"), result.count("updated")
            counts.written, counts.query_id = min(counts.inserted + counts.updated, report.to_write), result.query_id
            if self._update_if == "TRUE" and len(self.fit.pairs) > len(self.keys):
                self.require_arrived(counts.written, report.to_write)
        return counts

    def written(self, report: Report, counts: Counts) -> Written:
        consulted = [pair.target for pair in (*self.compared_pairs, *self.fit.pairs_of(self.version))]
        spared = report.to_write - counts.written if self.version or self.may_update != "TRUE" else 0
        keys = [pair.target for pair in self.key_pairs]
        return Written(writes.rows_to_write(self.batch, self.fit), keys, consulted, spared)


class HashDiff(Upsert):
    def __init__(self, run: Run, relation: Relation) -> None:
        super().__init__(run, relation)
        contract = run.contract
        excluded = {*self.keys, *relation.resolve_all(contract.hash_exclude_columns, "hash_exclude_columns")}
        if contract.hash_strategy == "explicit":
            chosen = relation.resolve_all(contract.hash_keys, "hash_keys")
        else:
            # A derived column is compared like any other, unless it changes with each run, as a load time does.
            steady = [name for name in relation.names if name not in relation.stamps]
            chosen = [name for name in steady if name.lower() not in _LOAD_COLUMNS]
        self.compared = [name for name in chosen if name not in excluded]
        if not self.compared:
            raise SchemaError("No column is left to compare: name some in hash_keys, or use mode upsert.")

    def bind(self, batch: Batch, fit: Fit, existing: list[Column] | None) -> list[Staged]:
        pairs = fit.pairs_of([*self.keys, *self.compared])
        needs_every_value = self.run.contract.watermark or not batch.judged_by_row or fit.misfits or fit.ddl
        if not needs_every_value and all(pair.conversion == "{}" for pair in pairs):
            batch = batch.thinned(self.run.target, pairs[: len(self.keys)], pairs[len(self.keys) :])
        return super().bind(batch, fit, existing)

    @property
    def compared_pairs(self) -> list[Pair]:
        return self.fit.pairs_of(self.compared)

    def changed(self) -> str:
        return writes.differs(self.compared_pairs)


class Snapshot(Upsert):
    """The batch is the whole source: keys that it lacks are marked deleted, and revived when they return."""

    _missing = 0

    def __init__(self, run: Run, relation: Relation) -> None:
        super().__init__(run, relation)
        self.controls = [Column("IS_ACTIVE", BOOLEAN), Column("DELETED_AT", DataType.parse("TIMESTAMP_NTZ"))]
        self.controls.append(Column("ROW_HASH", TEXT))

    def _control(self, role: str) -> str:
        return quote(self.fit.controls[role].name)

    @property
    def compared_pairs(self) -> list[Pair]:
        return [pair for pair in self.fit.pairs if pair.source.name not in {*self.keys, *self.relation.stamps}]

    def changed(self) -> str:
        return f"(T.{self._control('IS_ACTIVE')} IS DISTINCT FROM TRUE OR {writes.differs(self.compared_pairs)})"

    def control_values(self) -> dict[str, str]:
        active, deleted_at, hashed = self.fit.controls.values()
        values = [(pair.value(), pair.target.type) for pair in (*self.key_pairs, *self.compared_pairs)]
        return {active.name: "TRUE", deleted_at.name: f"CAST(NULL AS {deleted_at.type})", hashed.name: row_hash(values)}

    def _active(self) -> str:
        known = self.fit.controls["IS_ACTIVE"] in (self.existing or ())
        return f"COALESCE({self._control('IS_ACTIVE')}, TRUE)" if known else "TRUE"

    def _absent(self) -> str:
        """Every staged key counts as present, a quarantined one too."""
        return all_of(self._active(), f"NOT {writes.in_batch(self.batch, self.key_pairs, quote(self.run.target.name))}")

    def questions(self) -> Mapping[str, str]:
        held = all(pair.target in (self.existing or ()) for pair in self.key_pairs)
        if not held or self.run.options.replay_quarantine:
            return {}
        count = f"SELECT COUNT(*) FROM {self.run.target} WHERE "
        return {"active": count + self._active(), "missing": count + self._absent()}

    def check(self, profile: Mapping[str, Any], report: Report) -> None:
        if self.run.options.replay_quarantine:
            return
        settings, self._missing = self.run.contract.snowflake, profile.get("missing", 0)
        if report.quarantined and not report.to_write:
            raise report.stop(self.run, [f"all {report.quarantined} rows of the snapshot were quarantined"])
        if not report.read and not settings.allow_empty_snapshot:
            reason = "the snapshot is empty; if that can be right, set extensions.snowflake.allow_empty_snapshot"
            raise report.stop(self.run, [reason])
        limit = settings.max_delete_ratio
        if limit is not None and self._missing and self._missing / profile["active"] > limit:
            reason = f"{self._missing} of {profile['active']} active keys are missing, above max_delete_ratio {limit}"
            raise report.stop(self.run, [reason])

    def write(self, report: Report) -> Counts:
        counts = super().write(report)
        if self._missing:
            now = self.run_time(self.fit.controls["DELETED_AT"].type)
            counts.deleted = self.run.session.execute(
                f"UPDATE {self.run.target} SET {self._control('IS_ACTIVE')} = FALSE, "
                f"{self._control('DELETED_AT')} = {now} WHERE {self._absent()}"
            ).count("updated")
        return counts
