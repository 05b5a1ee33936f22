"""The load plan: all that a run will do, worked out from the state and the two schemas before any row is judged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..context import RunContext
from ..governance import Governor
from ..modes import Append, Layout, Writer, writer_of
from ..sources.preparing import Prepared
from ..sql import watermarks
from ..sql.batch import Batch, TemporaryTable
from ..sql.preparation import deduplicate, with_keys_of
from ..sql.quoting import quote
from ..sql.relation import Relation
from ..sql.schema import SchemaDiff, compare_schemas
from ..sql.types import Column
from .gate import check_required_columns, check_without_batch, rules_for
from .quarantine import replayed_batch
from .records import Outcome
from .watermark import WatermarkRead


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
        needs_batch = self.watermark or run.options.replay_quarantine or run.dry_run or self.changes_target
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
    temporary_tables = writer.temporary_tables if writer else []
    received = writer.diff.target_columns if writer else []
    columns = list({column.name: column for column in (*(existing or ()), *received)}.values())
    outcome.columns = columns if writer else []
    if columns:
        given = run.session, run.contract, run.target, run.account.get("role"), run.state
        governor = outcome.governor = Governor(
            *given, existing, columns, reads_target=bool(writer and writer.reads_target)
        )
        governor.require_upheld()
    return LoadPlan(run, source, existing, writer, watermark, temporary_tables, governor)


def _plan_write(
    run: RunContext, relation: Relation, existing: Sequence[Column] | None
) -> tuple[Writer, WatermarkRead | None]:
    contract, mode = run.contract, writer_of(run.contract.mode)
    layout, replays = mode.layout_of(run, relation), run.options.replay_quarantine
    relation = with_keys_of(relation, layout.keys, existing or ())
    # Replayed rows met the schema policy when they were read, so only their values are checked.
    policy = "permissive" if replays else contract.schema_policy
    widen = "TYPE_WIDENING" in contract.snowflake.reviewed and not replays
    diff = compare_schemas(run.target, relation.columns, layout.controls, existing, policy, widen=widen)
    rules = rules_for(run, relation, layout.required, existing)
    if replays:
        ordered_by = contract.watermark.columns if contract.watermark and layout.identity else ()
        version = relation.resolve_all(ordered_by, "The watermark")
        batch = replayed_batch(run, mode.annotate(run, relation), rules, layout.identity, version)
        return mode(run, layout, batch, diff, existing, version), None
    watermark = WatermarkRead(run, relation) if contract.watermark else None
    rows = mode.annotate(run, _select_rows(run, relation, layout, watermark))
    version = watermark.names if watermark and watermark.may_bring_older_rows else []
    return mode(run, layout, Batch.of(run.temporary_name("BATCH"), rows, rules), diff, existing, version), watermark


def _select_rows(run: RunContext, relation: Relation, layout: Layout, watermark: WatermarkRead | None) -> Relation:
    """The window, the watermark, then deduplication."""
    rows = relation
    if part := run.options.slice:
        name = relation.resolve(part.column, "The window")
        window = watermarks.within(Column(name, relation.type_of(name)), part.start, part.end)
        # A NULL watermark is in no window, and must still be refused.
        on_watermark = watermark and not run.windows_across_watermark
        rows = rows.where(f"{window} OR {quote(name)} IS NULL" if on_watermark else window)
    if watermark:
        rows = watermark.select(rows)
    if step := run.contract.transform.deduplicate:
        rows = deduplicate(rows, step, run.fill_sql)
    return watermark.drop_seen(rows, compares=bool(layout.compared)) if watermark else rows
