"""The one transaction of a load: its rows, then quarantine, evidence and state, and last the guard."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import ConcurrentRunError
from ..evidence import EvidenceRows
from ..modes import Writer
from ..sql.conditions import TRUE
from ..state import TargetState
from ..state.models import TableState
from ..state.store import TableFacts
from ..state.watermarks import table_version
from .drift import remember_absent
from .freshness import remember_newest
from .intervals import advanced
from .plan import LoadPlan
from .quarantine import note_load, quarantine, settle_replayed
from .records import Outcome, WatermarkReport, change_of, success_rows
from .redaction import redact_quarantine
from .watermark import shown


def sensitive_columns(plan: LoadPlan) -> set[str]:
    """The batch's columns whose values may not leave the target."""
    hidden = plan.governor.sensitive if plan.governor else set()
    return {pair.source.name for pair in plan.diff.pairs if pair.target.name.upper() in hidden}


@contextmanager
def committing(plan: LoadPlan, outcome: Outcome, table: TableFacts | None) -> Iterator[None]:
    """The block writes the rows. `table` is the target as it was before."""
    run, writer, extract = plan.run, plan.writer, plan.source.extract
    with run.session.transaction():
        outcome.write_started = run.now()
        yield
        rows, profile, counts = run.evidence_rows(), outcome.report.profile, outcome.counts
        state = _record_batch(plan, writer, outcome, rows) if writer else run.state.with_feed(run.feed)
        if extract.record:
            extract.record(rows, counts.written, profile.quarantined)
        read_back = plan.governor and writer and plan.governor.read_back(writer.written(profile, counts), run.store)
        if read_back:
            read_back.record(rows)
        if governor := plan.governor:
            governor.note_redacted(redact_quarantine(run, governor.sensitive, quarantines=bool(profile.quarantined)))
        success_rows(run, outcome, rows)
        stale, state = state.stale_events, _completed(plan, state, table, outcome)
        if not run.stored.store(run.session, state, rows, read_back.condition if read_back else TRUE):
            if read_back:
                read_back.require_passed(run.session)
            raise ConcurrentRunError(f"Another run wrote to {run.target.dotted} first.")
        outcome.committing = True
    if stale:
        run.session.try_execute(f"DROP TABLE IF EXISTS {stale}")


def _record_batch(plan: LoadPlan, writer: Writer, outcome: Outcome, rows: EvidenceRows) -> TargetState:
    """Add the rows that quarantine and the watermark keep of the batch, and give the state that refers to them."""
    run, watermark, profile = plan.run, plan.watermark, outcome.report.profile
    state, feed = writer.remember(run.state, outcome.counts), run.feed
    if writer.replays:
        settle_replayed(rows, writer.batch)
        return state
    if watermark:
        reached, previous = outcome.reached, watermark.feed.watermark or watermark.start
        if reached:
            watermark.list_rows(rows, writer.batch, reached)
        feed = advanced(run, watermark.feed, reached, watermark.columns[0])
        version = table_version(run.stored, feed, run.interval, reached)
        outcome.watermark = WatermarkReport(
            watermark.names, shown(previous), shown(feed.watermark), shown(reached), version
        )
        if watermark.from_peer:
            state = state.but(peer_feed=feed.id)
    if profile.quarantined:
        feed = quarantine(run, feed, rows, writer.batch, sensitive_columns(plan))
    feed = remember_newest(run, feed, outcome.report.results)
    return note_load(run, remember_absent(writer, state).with_feed(feed), profile)


def _completed(plan: LoadPlan, state: TargetState, table: TableFacts | None, outcome: Outcome) -> TargetState:
    """The state, with the table that was written and what was learned of the source and of governance."""
    run, counts, contract = plan.run, outcome.counts, plan.run.contract
    written = None
    if table:
        overwritten = plan.writer and contract.mode.traits.replaces and not (run.options.slice or contract.mode.keyed)
        left = 0 if overwritten and not run.options.replay_quarantine else (table.rows or 0) - counts.deleted
        written = TableState(
            created=table.created,
            has_rows=counts.inserted > 0 or left > 0,
            mode=str(contract.mode),
            keys=sorted(key.strip('"').upper() for key in contract.merge_keys if contract.mode.keyed),
            feed=run.feed.id,
        )
    return state.but(
        table=written,
        stale_events=None,
        last_change=change_of(run, outcome) or state.last_change,
        governance=plan.governor.state if plan.governor else state.governance,
        flattened={**state.flattened, **plan.source.flattened},
        downloaded={**state.downloaded, **plan.source.extract.downloaded},
    )
