"""A full refresh, planned and judged by the run's own code, whose write goes to a temporary table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any

from ...context import RunContext
from ...contracts.execution import Window, parse_moment
from ...errors import ContractForgeError, TerminalError
from ...modes import Writer
from ...runtime.clocks import clock_flags, load_times_in, with_flags
from ...runtime.execute import execute
from ...runtime.plan import LoadPlan, plan_load
from ...runtime.preconditions import require_runnable
from ...runtime.records import Outcome
from ...sources.preparing import Prepared
from ...sql.conditions import TRUE, any_of
from ...sql.quoting import Table, quote
from ...sql.schema import NO_COLLATION, column_list
from ...sql.selection import interval_can_widen
from ...sql.types import Column
from ...sql.watermarks import within
from ...state import TargetState


@dataclass(frozen=True)
class Rebuild(RunContext):
    """The run that would rebuild a table.

    :param stand_ins: For each table that an earlier step has rebuilt, the temporary one to read in its place.
    :param stood_in: Collects those that were read.
    """

    stand_ins: Mapping[Table, Table]
    stood_in: set[Table]

    @classmethod
    def in_place_of(
        cls, run: RunContext, parameters: Mapping[str, object], stand_ins: Mapping[Table, Table]
    ) -> Rebuild:
        windows = _windows(run)
        span = (min(start for start, _ in windows), max(end for _, end in windows)) if windows else None
        options = replace(run.options, parameters=parameters, full_refresh=True, restate=span)
        given: dict[str, Any] = {one.name: getattr(run, one.name) for one in fields(run)} | {"options": options}
        return cls(**given, stand_ins=stand_ins, stood_in=set())

    def locate(self, parts: Sequence[str]) -> Table:
        table = super().locate(parts)
        if table in self.stand_ins:
            self.stood_in.add(table)
        return self.stand_ins.get(table, table)

    @property
    def refusal(self) -> ContractForgeError | None:
        """Why `run --full-refresh` would not even begin."""
        try:
            require_runnable(self)
        except TerminalError as error:
            return error
        return None

    @property
    def others_rows(self) -> str | None:
        """Whose rows the table may hold beside those that this run reads."""
        if self.replaces_table_by_mode or not self.progress.table_has_rows:
            return None
        if self.progress.other_feeds or self.progress.own_feed.varies:
            return "other contracts or other parameter values"
        return "other intervals" if self.interval_parameters and not interval_can_widen(self.contract) else None


def _windows(run: RunContext) -> list[tuple[str, str]]:
    """The ranges to which a windowed contract keeps."""

    def moment(text: str | None) -> str:
        return (parse_moment(text).replace(tzinfo=None) if text else datetime.fromisoformat("1900-01-01")).isoformat()

    block = run.contract.execution.slicing
    if isinstance(block, Window) and block.windows:
        return [(moment(one.start), moment(one.end)) for one in block.windows]
    return [(moment(block.start), moment(block.end))] if block else []


def plan_rebuild(run: Rebuild, source: Prepared, existing: Sequence[Column] | None, outcome: Outcome) -> LoadPlan:
    """Its profile finds the load times that a view hides. No write depends on them, so it need not plan again."""
    run.journal.load_times = run.load_times
    if source.relation and run.source_kind.in_warehouse:
        source = replace(source, relation=with_flags(source.relation, clock_flags(source.relation, ())))
    return plan_load(run, source, existing, outcome)


def rehearse(plan: LoadPlan, writer: Writer, outcome: Outcome) -> Table:
    """Stage and judge the batch, and write it to a new temporary table of the target's shape. Raises as a run would."""
    run, scratch = plan.run, plan.run.temporary_name("REBUILT")
    run.create_temporary(scratch, f"CREATE TEMPORARY TABLE {scratch} ({column_list(outcome.columns)}) {NO_COLLATION}")
    redirected = replace(writer, run=replace(run, stored=replace(run.stored, target=scratch, state=TargetState())))
    read_first = plan.temporary_tables[: -len(writer.temporary_tables)]
    execute(replace(plan, writer=redirected, temporary_tables=[*read_first, *redirected.temporary_tables]), outcome)
    run.journal.load_times = load_times_in(run, plan.clock_flags, outcome.report.profile.answers)
    run.session.execute_committed(redirected.statement())
    return scratch


def in_scope(writer: Writer, columns: Sequence[Column]) -> list[str]:
    """What picks the rows to compare from a table with these columns: current and active ones, within any windows."""
    run, names = writer.run, {column.name for column in columns}
    controls = [column.name for column in writer.diff.controls.values() if column.name in names]
    conditions = [writer.current_rows] if any(quote(name) in writer.current_rows for name in controls) else []
    active = writer.diff.controls.get("IS_ACTIVE")
    if active and active.name in names:
        conditions.append(f"COALESCE({quote(active.name)}, TRUE)")
    if run.bounds:
        column = writer.diff.pairs_of([writer.batch.relation.resolve(run.bounds.column, "The window")])[0].target
        conditions.append(any_of(within(column, *one) for one in _windows(run)) if column.name in names else TRUE)
    return conditions
