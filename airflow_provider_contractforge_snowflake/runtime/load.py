"""One attempt at a load: stage, judge, change the schema, then write and record in one transaction."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import ConcurrentRunError, StatementError
from ..evidence.state import CREATING, READY, advance_guard, seed_guard
from ..governance import Governor
from ..sql import marks
from ..sql.batch import Batch, Staged
from ..sql.preparation import deduplicate
from ..sql.quoting import quote
from ..sql.relation import Relation
from ..sql.schema import Fit, fit_batch
from ..sql.types import Column
from .context import Run
from .feed import Feed
from .gate import Gate, check_required_columns, rules_for
from .modes import Append, Writer, writer_for
from .opening import read_target
from .quarantine import Replay, note_load, quarantine
from .records import Outcome, success_rows
from .sources import open_source
from .watermark import Progress

log = logging.getLogger(__name__)

MAX_PLAN_LENGTH = 100_000


class _Rehearsed(Exception):
    """Leaves a transaction by its rollback, once the gate has seen the rows."""


class Load:
    """Call `plan`, then `execute`. What they learn gathers in `outcome`, for the evidence of success or failure."""

    def __init__(self, run: Run, outcome: Outcome) -> None:
        self.run, self.outcome = run, outcome
        self.governor = outcome.governor = Governor(run.session, run.contract, run.target, run.context)
        self.progress: Progress | None = None
        self.writer: Writer | None = None
        self.fit = Fit()
        self.staged: list[Staged] = []

    def plan(self) -> None:
        """Work out every statement from the state and the two schemas. No row of a table is read yet."""
        run = self.run
        self.replay = Replay(run) if run.options.replay_quarantine else None
        with self._timed("prepare"):
            self.feed, relation, self.existing = self._open()
        self.outcome.feed = self.feed
        if relation is not None:
            self.writer = self._plan_write(relation)
        if self.existing is not None or self.writer:
            reads = bool(self.writer and self.writer.reads_target)
            self.governor.inspect(self.existing, self._planned_columns(), run.state.memory, reads_target=reads)

    def _open(self) -> tuple[Feed, Relation | None, list[Column] | None]:
        return self.replay.open() if self.replay else open_source(self.run)

    def _plan_write(self, relation: Relation) -> Writer:
        run, contract = self.run, self.run.contract
        check_required_columns(run, relation, self.outcome.report)
        writer = writer_for(run, relation)
        widen = "TYPE_WIDENING" in contract.snowflake.reviewed and not self.replay
        # Replayed rows met the schema policy when they were read, so only their values are checked.
        policy = "permissive" if self.replay else contract.schema_policy
        self.fit = fit_batch(run.target, relation.columns, writer.controls, self.existing, policy, widen=widen)
        rules = rules_for(run, relation, writer.required)
        if self.replay:
            batch = self.replay.batch(relation, rules, writer)
        else:
            batch = Batch.of(run.temporary("BATCH"), writer.marked(self._select_rows(relation, writer)), rules)
        self.staged = writer.bind(batch, self.fit, self.existing)
        self.outcome.columns = self._planned_columns()
        return writer

    def _select_rows(self, relation: Relation, writer: Writer) -> Relation:
        """The window, the watermark, then deduplication."""
        run, rows = self.run, relation
        if part := run.options.slice:
            name = relation.resolve(part.column, "The window")
            window = marks.within(Column(name, relation.type_of(name)), part.start, part.end)
            # A NULL watermark is in no window, and must still be refused.
            marked = run.contract.watermark and run.contract.watermark.leads_with(part.column)
            rows = rows.where(f"{window} OR {quote(name)} IS NULL" if marked else window)
        if run.contract.watermark:
            self.progress = Progress(run, relation)
            rows = self.progress.select(rows)
            if self.progress.may_bring_older_rows:
                writer.version = [column.name for column in self.progress.columns]
        if step := run.contract.transform.deduplicate:
            rows = deduplicate(rows, step, run.fill_sql)
        return self.progress.drop_seen(rows) if self.progress else rows

    def _planned_columns(self) -> list[Column]:
        return list({column.name: column for column in (*(self.existing or ()), *self.fit.target_columns)}.values())

    @property
    def _changes_schema(self) -> bool:
        return bool(self.fit.ddl) or self.governor.pending

    @property
    def router(self) -> Append | None:
        """The writer, if rows can skip staging. A failed gate then undoes the write, which it cannot do to DDL."""
        needs_batch = self.progress or self.replay or self.run.dry_run or self._changes_schema
        return self.writer if isinstance(self.writer, Append) and self.writer.can_route and not needs_batch else None

    def execute(self) -> None:
        if self.writer is None:
            self._commit_nothing()
        elif router := self.router:
            self._route(router)
        elif self.feed.consumed:
            self._consume(self.writer)
        else:
            self._stage(self.writer)

    def _commit_nothing(self) -> None:
        if not self.run.dry_run:
            self._change_target()
            with self._committing():
                log.info("There is nothing new to read.")

    def _stage(self, writer: Writer) -> None:
        with self._timed("stage"):
            for staged in self.staged:
                self.run.session.execute(staged.create_filled())
        if self._changes_schema or self.run.dry_run:
            self._judge(writer)
        else:
            self.run.session.together(lambda: self._judge(writer), lambda: self._explain(writer.statement()))
        if self.run.dry_run:
            return
        if self._change_target():
            self._explain(writer.statement())
        with self._committing(), self._timed("write"):
            self.outcome.counts = writer.write(self.outcome.report)

    def _route(self, writer: Append) -> None:
        session, checked = self.run.session, writer.suspect != "FALSE"
        if checked:
            session.execute(writer.batch.create_empty())
        else:
            self.run.release(writer.batch.table)
        self._change_target()
        self._explain(writer.routing())
        with self._committing():
            with self._timed("write"):
                result = session.execute(writer.routing())
            # A multi-table INSERT gives one count for each table, under names that are not documented.
            inserted = sum(map(int, result.rows[0]))
            profile = self._profile(writer, {"routed": f"COUNT_IF({writer.routed})"}, {}) if checked else {}
            self._decide(writer, profile, inserted - (profile.get("staged") or 0) - (profile.get("routed") or 0))
            counts = self.outcome.counts
            counts.written = counts.inserted = self.outcome.report.to_write
            counts.query_id = result.query_id

    def _consume(self, writer: Writer) -> None:
        """A stream's offset moves when the statement that read it commits, so the gate sits inside the transaction."""
        session = self.run.session
        for staged in self.staged:
            session.execute(staged.create_empty())

        def fill_and_judge() -> None:
            with self._timed("stage"):
                for staged in self.staged:
                    session.execute(staged.fill())
            self._judge(writer)

        if self._changes_schema or self.run.dry_run:
            try:
                with session.transaction():
                    fill_and_judge()
                    raise _Rehearsed
            except _Rehearsed:
                if self.run.dry_run:
                    return
            del self.outcome.report.results[bool(self.run.contract.quality_rules.required_columns) :]
        self._change_target()
        self._explain(writer.statement())
        with self._committing():
            fill_and_judge()
            with self._timed("write"):
                self.outcome.counts = writer.write(self.outcome.report)

    @property
    def _sensitive(self) -> set[str]:
        return {pair.source.name for pair in self.fit.pairs if pair.target.name.upper() in self.governor.sensitive}

    def _gate(self, writer: Writer) -> Gate:
        return Gate(self.run, writer.batch, self.outcome.report, writer.identity, self.fit.misfits, self._sensitive)

    def _judge(self, writer: Writer) -> None:
        with self._timed("quality"):
            aggregates, queries = self.progress.measures(writer.batch) if self.progress else ({}, {})
            self._decide(writer, self._profile(writer, aggregates, {**queries, **writer.questions()}))

    def _profile(self, writer: Writer, aggregates: dict[str, str], queries: dict[str, str]) -> dict[str, Any]:
        shows_rows = writer.batch.quarantined != "FALSE" or any(
            rule.repeated or rule.measure or rule.call for rule in writer.batch.rules
        )
        profile = self._gate(writer).profile(aggregates, queries | self.governor.questions(shows_rows=shows_rows))
        self.governor.observe(profile)
        return profile

    def _decide(self, writer: Writer, profile: dict[str, Any], unstaged: int = 0) -> None:
        self._gate(writer).judge(profile, unstaged)
        if self.progress:
            self.progress.advance(profile)
        writer.check(profile, self.outcome.report)
        if deletes := profile.get("delete"):
            self.feed.metrics["deletes_read"] = deletes
            if not (writer.applies_deletes and writer.keys):
                advice = "A keyed mode with source.read.apply_deletes: true mirrors them."
                self.run.warn(
                    "STREAM_DELETES_KEPT", f"{deletes} rows were deleted at the source and stay here. {advice}"
                )

    def _explain(self, statement: str) -> None:
        settings = self.run.contract.snowflake
        if not settings.explain_enabled:
            return
        try:
            rows = self.run.session.execute(f"EXPLAIN USING {settings.explain_format} {statement}").rows
        except StatementError as error:
            self.outcome.explain_error = str(error)
        else:
            lines = ("\t".join("" if value is None else str(value) for value in row) for row in rows)
            self.outcome.plan_text = "\n".join(lines)[:MAX_PLAN_LENGTH]

    def _change_target(self) -> bool:
        """Send the DDL, which commits and so cannot wait for the transaction. Returns whether the target needed any."""
        run, session, changes = self.run, self.run.session, self._changes_schema
        creates = self.existing is None and self.writer is not None
        if creates or not run.state.guarded:
            session.execute_committed(seed_guard(run.store, run.target, run.state, CREATING if creates else READY))
        if creates:
            session.create_schema(run.target.database, run.target.schema, with_database=False)
        for statement in self.fit.ddl:
            self.outcome.ddl.append({"sql": statement, "query_id": session.execute(statement).query_id})
        if self.fit.ddl:
            self._confirm_schema()
        if self.existing is not None or creates:
            self.governor.protect()
        if self.writer:
            self.writer.prepare(self.governor)
        return changes

    def _confirm_schema(self) -> None:
        """IF NOT EXISTS says nothing when another run added the same name with another type."""
        self.outcome.schema_changes = self.fit.changes
        actual = {column.name: column.type.for_new_column for column in read_target(self.run) or ()}
        for column in self.fit.target_columns:
            if actual.get(column.name) != column.type.for_new_column and column not in (self.existing or ()):
                raise ConcurrentRunError(f"Another run changed the column {column.name} of {self.run.target.dotted}.")

    @contextmanager
    def _committing(self) -> Iterator[None]:
        """The one transaction: the block's writes, then quarantine, state and evidence, and last the guard."""
        run, outcome, writer = self.run, self.outcome, self.writer
        with run.session.transaction():
            outcome.write_started = run.now()
            yield
            rows = run.evidence_rows()
            if self.replay:
                self.replay.record(rows, writer)
            elif writer:
                note_load(run, outcome.report)
                if outcome.report.quarantined:
                    quarantine(run, rows, writer.batch, self._sensitive)
                if self.progress:
                    outcome.watermark = self.progress.record(rows, writer.batch)
            if self.feed.record:
                self.feed.record(rows, outcome.counts.written, outcome.report.quarantined)
            written = writer.written(outcome.report, outcome.counts) if writer else None
            seen = self.governor.read_back(written, rows, run.store)
            success_rows(run, outcome, rows)
            run.session.execute(rows.insert())
            # Last, because it locks a table that all targets share until the commit.
            guard = advance_guard(run.store, run.target, run.state, run.run_id, run.now(), seen)
            if not run.session.execute(guard).count("updated"):
                self.governor.require_read_back()
                raise ConcurrentRunError(f"Another run wrote to {run.target.dotted} first.")
            outcome.committing = True
        if writer:
            writer.finish()

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = self.run.now()
        yield
        self.outcome.durations[stage] = round((self.run.now() - start).total_seconds(), 3)
