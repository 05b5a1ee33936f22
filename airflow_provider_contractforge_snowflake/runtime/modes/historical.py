"""historical: type 2 history.

Every event is kept in a table of its own in the evidence schema, also those that changed nothing, because a late
event can turn one of them into a change. Events with neither a time nor a sequence cannot be late, and need no table.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import SchemaError
from ...governance import Governor, Written
from ...sql import writes
from ...sql.batch import Batch, Staged
from ...sql.fragments import embed
from ...sql.history import AT, COMMIT, DELETE, GONE, READ, History
from ...sql.quoting import Table
from ...sql.relation import BOOLEAN, SKIP, TEXT, Relation
from ...sql.schema import Fit, add_columns, column_list
from ...sql.types import TIMESTAMPS, Column, DataType
from ..context import Run, digest
from ..gate import Report
from .base import Counts, Writer


class Historical(Writer):
    def __init__(self, run: Run, relation: Relation) -> None:
        super().__init__(run, relation)
        contract = run.contract
        self._effective, self._sequence = (
            declared and relation.resolve(declared, field)
            for field in ("scd2_effective_from_column", "scd2_sequence_by")
            for declared in [getattr(contract, field)]
        )
        order = [name for name in dict.fromkeys((self._effective, self._sequence)) if name]
        self.required, self.identity = [*self.keys, *order[: bool(self._effective)]], [*self.keys, *order]
        untracked = {*self.identity, *relation.resolve_all(contract.hash_exclude_columns, "hash_exclude_columns")}
        self._tracked = relation.resolve_all(contract.scd2_change_columns, "scd2_change_columns") or [
            name for name in relation.names if name not in untracked | relation.stamps
        ]
        time = relation.type_of(self._effective) if self._effective else DataType.parse("TIMESTAMP_NTZ")
        if time.family not in ("DATE", *TIMESTAMPS):
            raise SchemaError(
                f"scd2_effective_from_column {self._effective} is {time}: cast it to a date or timestamp."
            )
        self.controls = [Column("VALID_FROM", time), Column("VALID_TO", time), Column("IS_CURRENT", BOOLEAN)]
        self.controls += [Column("ROW_HASH", TEXT), Column("CHANGED_COLUMNS", TEXT)]
        self._summary: Mapping[str, Any] = {}
        # An event that waited in quarantine did not arrive late.
        self._policy = "apply" if run.options.replay_quarantine else contract.scd2_late_arriving_policy

    def marked(self, relation: Relation) -> Relation:
        condition = self.run.fill_sql(self.run.contract.scd2_apply_as_deletes or "FALSE")
        return relation.extend({DELETE: (f"COALESCE({embed(condition)}, FALSE)", BOOLEAN)}, condition)

    def bind(self, batch: Batch, fit: Fit, existing: list[Column] | None) -> list[Staged]:
        super().bind(batch, fit, existing)
        held = {column.name for column in existing or ()}
        received = {column.name for column in fit.target_columns}

        def named(names: list[str]) -> list[str]:
            return [pair.target.name for pair in fit.pairs_of(names)]

        columns = [*(pair.target for pair in fit.pairs), *(c for c in existing or () if c.name not in received)]
        sequence = named([self._sequence])[0] if self._sequence else None
        self._require_windows(held, [*named(self.keys), *[sequence or ""] * bool(sequence)])
        # Under `apply`, an old event that now fills a newer column corrects its version. It is not late for that.
        rejects = self._policy == "reject"
        replayed, mirror = self.run.options.replay_quarantine, None
        if self._effective and self.applies_deletes and not replayed:
            mirror = named([self._effective])[0], self.run_time(fit.controls["VALID_FROM"].type)
        self._history = history = History(
            self.run.target,
            columns,
            fit.controls,
            named(self.keys),
            named(self._tracked),
            sequence,
            bool(self._effective),
            self.run.state.memory.get("events", {}).get("added", {}) if rejects else {},
            replayed,
            mirror,
        )
        self._events, self._stored = self._event_table()
        self._adopted = history.events_of_target(held) if existing is not None and not self._stored else None
        prior = history.stored_events(self._events, self._stored) if self._events and self._stored else self._adopted
        keep_late = self._policy != "ignore"
        plan = history.plan(
            self._incoming(), prior, self._stored or held, self.run.state.next_commit, keep_late=keep_late
        )
        self._plan = self.run.temporary("HISTORY")
        return [batch, Staged(self._plan, plan)]

    def _require_windows(self, held: set[str], identifying: list[str]) -> None:
        start, end = self.fit.controls["VALID_FROM"], self.fit.controls["VALID_TO"]
        if self.existing is not None and (lacking := {start.name, end.name, *identifying} - held):
            raise SchemaError(
                f"{self.run.target.dotted} lacks {', '.join(sorted(lacking))}, so its rows are no history of this "
                "contract. Add and fill that, or load into a new table."
            )
        time = self.controls[0].type
        for column in (start, end) if self._effective else ():
            widens = (time.family, column.type.family) == ("DATE", "TIMESTAMP_NTZ")
            if not widens and (column.type.family != time.family or (column.type.scale or 0) < (time.scale or 0)):
                raise SchemaError(f"{column.name} is {column.type} and {self._effective} is {time}: cast it to match.")

    def _event_table(self) -> tuple[Table | None, list[str]]:
        """The table of events and the columns it has. None of them while it is yet to be filled from the target."""
        if not (self._effective or self._sequence):
            return None, []
        types = {column.name: str(column.type.for_new_column) for column in self._history.event_columns}
        stored = self.run.state.memory.get("events")
        if stored and all(types.get(name, type_) == type_ for name, type_ in stored["columns"].items()):
            return Table.parse(stored["table"]), list(stored["columns"])
        name = f"cf_events_{digest([str(self.run.target), self.run.state.next_commit, types])}"
        return Table(self.run.store.database, self.run.store.schema, name), []

    def _incoming(self) -> str:
        fit, time = self.fit, self.fit.controls["VALID_FROM"].type
        received = {pair.target.name for pair in fit.pairs}
        lacking = {c.name: f"CAST(NULL AS {c.type})" for c in self._history.columns if c.name not in received}
        at = f"CAST({fit.pairs_of([self._effective])[0].value()} AS {time})" if self._effective else self.run_time(time)
        extra = lacking | ({READ: COMMIT} if self._history.replayed else {})
        rows = writes.rows_to_write(self.batch, fit, {**extra, AT: at, DELETE: DELETE, GONE: "FALSE"})
        if not self.applies_deletes or SKIP not in self.batch.relation.types:
            return rows
        gone = writes.deleted_at_source(self.batch, fit.pairs_of(self.keys))
        closing = {**extra, AT: self.run_time(time), DELETE: "TRUE", GONE: "TRUE"}
        return f"{rows} UNION ALL {writes.rows_to_write(self.batch, fit, closing, gone)}"

    def questions(self) -> Mapping[str, str]:
        return self._history.summary(self._plan)

    def check(self, profile: Mapping[str, Any], report: Report) -> None:
        self._summary = profile
        if profile["late"] and self._policy == "reject":
            reason = f"{profile['late']} rows are not later than their key's history, and the late policy is reject"
            raise report.stop(self.run, [reason])

    def prepare(self, governor: Governor) -> None:
        if self._events is None:
            return
        columns = self._history.event_columns
        if not self._stored:
            self.run.session.execute(f"CREATE TABLE IF NOT EXISTS {self._events} ({column_list(columns)})")
        elif added := [column for column in columns if column.name not in self._stored]:
            self.run.session.execute(add_columns(self._events, added))
        governor.protect_copy(self._events, self.run.state.memory)

    def statement(self) -> str:
        return self._history.merge(self._plan)

    def write(self, report: Report) -> Counts:
        session, memory, summary = self.run.session, self.run.state.memory, self._summary
        if (old := memory.pop("events", None)) and old["table"] != str(self._events):
            memory["stale_events"] = old["table"]
        self._stale = memory.pop("stale_events", None)
        if self._events:
            types = {column.name: str(column.type.for_new_column) for column in self._history.event_columns}
            added = {name: self.run.state.next_commit for name in types if old and name not in old["columns"]}
            added |= old.get("added", {}) if old else {}
            memory["events"] = {"table": str(self._events), "columns": types, "added": added}
            if summary["new events"] or self._adopted:
                session.execute(
                    self._history.remember(self._events, self._plan, self.run.state.next_commit, self._adopted)
                )
        if not summary["planned"]:
            return Counts()
        result = session.execute(self.statement())
        inserted, updated, deleted = map(result.count, ("inserted", "updated", "deleted"))
        written = min(int(summary["changes"] or 0), report.to_write)
        return Counts(written, inserted, updated, deleted, int(summary["expired"] or 0), result.query_id)

    def written(self, report: Report, counts: Counts) -> Written:
        """Every column is consulted, since a late event rewrites versions from what was stored."""
        keys = [pair.target for pair in self.fit.pairs_of(self.keys)]
        return Written(self._history.opened(self._plan), keys, [c for c in self._history.columns if c not in keys])

    def finish(self) -> None:
        if self._stale:
            self.run.session.tidy(f"DROP TABLE IF EXISTS {self._stale}")
