"""The load plan: all that a run will do, worked out from the state and the two schemas before any row is judged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..context import RunContext
from ..governance import Governor
from ..modes import Append, Overwrite, Writer, writer_of
from ..sources.preparing import Prepared
from ..sql import watermarks
from ..sql.batch import Batch, TemporaryTable
from ..sql.loaded_rows import skip_in_table
from ..sql.preparation import deduplicate, with_keys_of
from ..sql.quoting import quote
from ..sql.relation import Relation
from ..sql.schema import SchemaDiff, compare_schemas
from ..sql.selection import interval_column
from ..sql.types import Column
from .gate import check_required_columns, check_without_batch, rules_for
from .preconditions import require_accounted, require_keys_served
from .properties import with_properties
from .quarantine import replayed_batch, skip_held
from .records import Outcome
from .watermark import Loaded, WatermarkRead


@dataclass(frozen=True)
class LoadPlan:
    """Running, previewing and rendering all start from one of these.

    :param existing: The target's columns, or None if there is no target.
    :param writer: None if there is nothing to read.
    :param governor: None if there is no target, and this run makes none.
    """

    run: RunContext
    source: Prepared
    existing: Sequence[Column] | None
    writer: Writer | None
    watermark: WatermarkRead | None
    temporary_tables: Sequence[TemporaryTable]
    governor: Governor | None

    @property
    def diff(self) -> SchemaDiff:
        return self.writer.diff if self.writer else SchemaDiff()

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
        # A feed that starts again must see which of its quarantined rows it has read anew.
        settles = run.feed.incremental and not run.feed.has_rows and run.feed.quarantined_columns
        needs_batch = self.watermark or settles or run.options.replay_quarantine or run.dry_run or self.changes_target
        return writer if isinstance(writer, Append) and writer.can_route and not needs_batch else None


def plan_load(run: RunContext, source: Prepared, existing: Sequence[Column] | None, outcome: Outcome) -> LoadPlan:
    """Raises if the run must stop. What it has learned by then is in `outcome`, for the evidence."""
    writer = watermark = governor = None
    outcome.extract = source.extract
    if source.relation is not None:
        check_required_columns(run, source.relation, outcome.report)
        writer, watermark = _plan_write(run, source.relation, existing)
    else:
        check_without_batch(run, outcome.report)
    require_accounted(run, has_start=bool(watermark and watermark.start))
    if writer:
        require_keys_served(run, existing, writer.current_rows)
    temporary_tables = [
        *(watermark.temporary_tables if watermark else ()),
        *(writer.temporary_tables if writer else ()),
    ]
    received = writer.diff.target_columns if writer else []
    columns = list({column.name: column for column in (*(existing or ()), *received)}.values())
    outcome.columns = columns if writer else []
    if columns:
        given = run.session, run.contract, run.target, run.account.get("role"), run.state
        reads_target = bool(writer and writer.reads_target) or bool(watermark and watermark.loaded is Loaded.TARGET)
        governor = outcome.governor = Governor(*given, existing, columns, reads_target=reads_target)
        governor.require_upheld()
    return LoadPlan(run, source, existing, writer, watermark, temporary_tables, governor)


def _plan_write(
    run: RunContext, relation: Relation, existing: Sequence[Column] | None
) -> tuple[Writer, WatermarkRead | None]:
    contract, options = run.contract, run.options
    mode = (
        Overwrite if contract.mode.traits.appends and (options.full_refresh or options.restate) else writer_of(contract)
    )
    layout, replays = mode.layout_of(run, relation), options.replay_quarantine
    relation = with_keys_of(relation, layout.keys, existing or ())
    # Replayed rows met the schema policy when they were read, so only their values are checked.
    policy = "permissive" if replays else contract.schema_policy
    widen = "TYPE_WIDENING" in contract.snowflake.reviewed and not replays
    diff = compare_schemas(run.target, relation.columns, layout.controls, existing, policy, widen=widen)
    diff = with_properties(run, diff, existing)
    rules = rules_for(run, relation, layout.required, existing)
    version = _version_of(run, relation) if layout.identity else []
    if replays:
        relation = skip_held(run, relation, [pair for pair in diff.pairs if pair.target in (existing or ())])
        batch = replayed_batch(run, mode.annotate(run, relation), rules, layout.identity, version)
        return mode(run, layout, batch, diff, existing, version), None
    rows = _within_bounds(run, relation)
    watermark = WatermarkRead(run, rows, existing, diff) if contract.watermark else None
    rows = watermark.rows if watermark else rows
    if step := contract.transform.deduplicate:
        rows = deduplicate(rows, step, run.fill_sql)
    if watermark:
        rows = watermark.drop_seen(rows, compares=bool(layout.compared))
    if run.feed.unchecked_files and contract.mode.traits.appends:
        pairs = [one for one in diff.pairs if one.target in (existing or ()) and one.source.name not in rows.volatile]
        rows = skip_in_table(rows, run.target, pairs) if pairs else rows
    may_be_older = watermark.may_bring_older_rows if watermark else run.reads_the_past
    batch = Batch.of(run.temporary_name("BATCH"), mode.annotate(run, rows), rules)
    return mode(run, layout, batch, diff, existing, version if may_be_older else []), watermark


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
