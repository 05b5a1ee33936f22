"""The load plan: all that a run will do, worked out from the state and the two schemas before any row is judged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..context import RunContext
from ..governance import Governor
from ..modes import Append, Historical, Overwrite, Writer, writer_of
from ..sources.preparing import Prepared, prepared_keys
from ..sql import watermarks
from ..sql.batch import Batch, TemporaryTable
from ..sql.preparation import deduplicate, with_keys_of
from ..sql.quoting import quote
from ..sql.relation import Relation
from ..sql.schema import SchemaDiff, compare_schemas
from ..sql.selection import interval_column
from ..sql.types import Column
from .clocks import clock_flags, with_flags, with_load_times
from .deletions import Deletions
from .gate import check_required_columns, check_without_batch, rules_for
from .preconditions import require_accounted, require_keys_served
from .properties import with_properties
from .quarantine import replayed_batch, skip_held
from .records import Outcome
from .repeats import Repeat, find_repeat
from .watermark import Loaded, WatermarkRead


@dataclass(frozen=True)
class LoadPlan:
    """Running, previewing and rendering all start from one of these.

    :param existing: The target's columns, or None if there is no target.
    :param writer: None if there is nothing to read.
    :param repeat: Set if an append without a watermark reads rows that the target may hold.
    :param governor: None if there is no target, and this run makes none.
    :param deletions: Set if the source's keys are compared with the target's.
    """

    run: RunContext
    source: Prepared
    existing: Sequence[Column] | None
    writer: Writer | None
    watermark: WatermarkRead | None
    repeat: Repeat | None
    temporary_tables: Sequence[TemporaryTable]
    governor: Governor | None
    deletions: Deletions | None

    @property
    def diff(self) -> SchemaDiff:
        return self.writer.diff if self.writer else SchemaDiff()

    @property
    def clock_flags(self) -> dict[str, str]:
        """Those that the batch has."""
        if not (self.writer and self.source.relation):
            return {}
        flags = clock_flags(self.source.relation, ())
        return {name: flag for name, flag in flags.items() if flag in self.writer.batch.relation.types}

    @property
    def looks_up_rows(self) -> bool:
        """Whether an append looks for its rows in the target."""
        return bool(self.repeat or (self.watermark and self.watermark.loaded is Loaded.TARGET))

    @property
    def reads_again(self) -> bool:
        """Whether rows that earlier runs judged may be judged again."""
        feed = self.run.feed
        if self.repeat or self.run.progress.earlier_loads(standing=False):
            return True
        return self.watermark.reads_again if self.watermark else feed.incremental and not feed.has_rows

    @property
    def changes(self) -> list[dict[str, object]]:
        """What the run changes in the target's schema and governance."""
        return [*self.diff.changes, *(self.governor.changes if self.governor else ())]

    @property
    def changes_target(self) -> bool:
        """Whether DDL must precede the transaction."""
        return bool(self.diff.ddl or (self.governor and self.governor.pending))

    @property
    def router(self) -> Append | None:
        """The writer, if rows can skip staging. A failed gate then undoes the write, which it cannot do to DDL."""
        run, writer = self.run, self.writer
        # A run must see which of its quarantined rows it has read anew.
        settles = self.reads_again and run.feed.quarantined_columns
        needs_batch = self.watermark or settles or run.options.replay_quarantine or run.dry_run or self.changes_target
        return writer if isinstance(writer, Append) and writer.can_route and not needs_batch else None


def plan_load(run: RunContext, source: Prepared, existing: Sequence[Column] | None, outcome: Outcome) -> LoadPlan:
    """Raises if the run must stop. What it has learned by then is in `outcome`, for the evidence."""
    writer = watermark = repeat = deletions = governor = None
    outcome.extract = source.extract
    if source.relation is not None:
        check_required_columns(run, source.relation, outcome.report)
        writer, watermark, repeat, deletions = _plan_write(run, source, existing)
    else:
        check_without_batch(run, outcome.report)
        writer = Historical.following_target(run, existing)
    require_accounted(run, has_start=bool(watermark and watermark.start))
    if writer:
        require_keys_served(run, existing, writer.current_rows)
    temporary_tables = [
        *(watermark.temporary_tables if watermark else ()),
        *(repeat.temporary_tables if repeat else ()),
        *(writer.temporary_tables if writer else ()),
    ]
    received = writer.diff.target_columns if writer else []
    columns = list({column.name: column for column in (*(existing or ()), *received)}.values())
    outcome.columns = columns if writer else []
    plan = LoadPlan(run, source, existing, writer, watermark, repeat, temporary_tables, None, deletions)
    if columns:
        given = run.session, run.contract, run.target, run.account.get("role"), run.state
        reads_target = bool(writer and writer.reads_target) or plan.looks_up_rows
        governor = outcome.governor = Governor(*given, existing, columns, reads_target=reads_target)
        governor.require_upheld()
    return replace(plan, governor=governor)


def _plan_write(
    run: RunContext, source: Prepared, existing: Sequence[Column] | None
) -> tuple[Writer, WatermarkRead | None, Repeat | None, Deletions | None]:
    contract, options, relation = run.contract, run.options, source.relation
    assert relation
    mode = (
        Overwrite if contract.mode.traits.appends and (options.full_refresh or options.restate) else writer_of(contract)
    )
    layout, replays = mode.layout_of(run, with_load_times(run, relation)), options.replay_quarantine
    relation = with_keys_of(relation, layout.keys, existing or ())
    # Replayed rows met the schema policy when they were read, so only their values are checked.
    policy = "permissive" if replays else contract.schema_policy
    widen = "TYPE_WIDENING" in contract.snowflake.reviewed and not replays
    diff = compare_schemas(run.target, relation.columns, layout.controls, existing, policy, widen=widen)
    diff = with_properties(run, diff, existing)
    rules = rules_for(run, relation, layout.required, existing)
    version = _version_of(run, relation) if layout.identity else []
    shared = [pair for pair in diff.pairs if pair.target in (existing or ())]
    if replays:
        batch = replayed_batch(
            run, mode.annotate(run, skip_held(run, relation, shared)), rules, layout.identity, version
        )
        return mode(run, layout, batch, diff, existing, version), None, None, None
    step = contract.transform.deduplicate
    if step and options.restate and mode is Overwrite and contract.watermark and not contract.execution.slicing:
        # The row that wins may lie outside the range, where the table keeps it.
        relation, step = deduplicate(relation, step, run.fill_sql), None
    rows = _within_bounds(run, relation)
    watermark = WatermarkRead(run, rows, existing, shared) if contract.watermark else None
    rows = watermark.rows if watermark else rows
    repeat = find_repeat(run, rows, shared)
    rows = repeat.rows if repeat else rows
    if layout.identity:
        if run.source_kind.in_warehouse and (layout.compared or run.reads_the_past):
            rows = with_flags(rows, clock_flags(rows, layout.identity))
        rows = with_load_times(run, rows)
    if step:
        rows = deduplicate(rows, step, run.fill_sql)
    if watermark:
        rows = watermark.drop_seen(rows, compares=bool(layout.compared))
    # All of a source is how it stands now, even if it has been restored to older rows.
    may_be_older = watermark.may_bring_older_rows and not options.from_start if watermark else run.reads_the_past
    # Rows that may go straight to the target, and a window's rule on the source, still need what has landed.
    landed = source.extract.table if (watermark or layout.keys) and not options.slice else None
    table = landed or run.temporary_name("BATCH")
    batch = Batch.of(table, mode.annotate(run, rows), rules)
    writer = mode(run, layout, batch, diff, existing, version if may_be_older else [])
    if deletions := Deletions.of(writer, prepared_keys(run, source)):
        writer = replace(writer, rows=Batch.of(table, mode.annotate(run, deletions.added_to(rows)), rules))
    return writer, watermark, repeat, deletions


def _within_bounds(run: RunContext, relation: Relation) -> Relation:
    if not (bounds := run.bounds):
        return relation
    name, watermark = relation.resolve(bounds.column, "The window"), run.contract.watermark
    within = watermarks.within(Column(name, relation.type_of(name)), bounds.start, bounds.end)
    # A NULL watermark is in no range, and must still be refused.
    return relation.where(
        f"{within} OR {quote(name)} IS NULL" if watermark and watermark.leads_with(bounds.column) else within
    )


def _version_of(run: RunContext, relation: Relation) -> list[str]:
    """The columns that tell which of a key's rows is the newer: the watermark's, or the one that picks the range."""
    contract = run.contract
    if contract.watermark:
        return relation.resolve_all(contract.watermark.columns, "The watermark")
    if contract.execution.slicing and contract.execution.slicing.column:
        return [relation.resolve(contract.execution.slicing.column, "The window")]
    column = interval_column(contract, relation.names) if run.interval_parameters else None
    return [column] if column else []
