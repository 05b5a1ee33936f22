"""Which watermark a run starts from: its feed's, that of the old interval which it repeats, or an inherited one.

A run whose rows are picked by an interval older than the newest one loaded is a backfill. It continues from that
interval's own watermark, and leaves the feed's alone.

Windows on another column say nothing of each other's watermark values. Each has a watermark of its own, which starts
where the feed stood before it had such windows, and the feed's is the highest of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..context import RunContext
from ..errors import StateError
from ..sql import watermarks
from ..sql.types import Column
from ..state import Feed, WatermarkState
from ..state.watermarks import read_interval, read_peer_watermark

_MOST_INTERVALS = 200


class Start(NamedTuple):
    """The watermark that a run continues from, and its feed as it then stands.

    :param from_peer: contractforge-snowflake stored it, and dropped a time's last three digits.
    """

    watermark: WatermarkState | None
    feed: Feed
    from_peer: bool = False


def find_start(run: RunContext, columns: Sequence[Column]) -> Start:
    feed = run.feed
    if run.windows_across_watermark:
        inherited = None if feed.has_windows or feed.watermark else _of_peer(run, columns)
        if not feed.has_windows:
            feed = feed.but(has_windows=True, before_windows=feed.watermark or inherited)
        start = Start(_of_interval(run) or feed.before_windows, feed, inherited is not None)
    elif run.is_backfill:
        start = Start(_of_interval(run), feed)
    else:
        inherited = None if feed.watermark else _of_peer(run, columns)
        start = Start(feed.watermark or inherited, feed, inherited is not None)
    stored, settings = start.watermark, run.contract.watermark
    assert settings
    if not stored or [name.upper() for name in stored.columns] == [column.name.upper() for column in columns]:
        return start
    if settings.initial is None and settings.override is None:
        raise StateError(
            f"The stored watermark of {run.target.dotted} is on {', '.join(stored.columns)}, and the contract "
            "now names other columns. Say where they start with source.incremental.initial_value."
        )
    return Start(None, feed.but(watermark=None, before_windows=None))


def _of_interval(run: RunContext) -> WatermarkState | None:
    assert run.interval
    start, end = run.interval
    if not any(first < end and start < last for first, last in run.feed.covered):
        return None
    own = read_interval(run.session, run.stored, run.feed, start)
    if own and own.end >= end:
        return own.watermark
    if run.contract.mode.traits.appends:
        raise StateError(
            f"The interval from {start} overlaps rows that were loaded under other bounds, so appending it would "
            "double them. Run it with the bounds it first had, or use upsert or a windowed overwrite."
        )
    return None


def _of_peer(run: RunContext, columns: Sequence[Column]) -> WatermarkState | None:
    """Only one feed can take over the watermark of contractforge-snowflake 0.2.0, in the table that it left."""
    column, settings = columns[0], run.contract.watermark
    assert settings
    if run.state.first_commit or not run.account or len(columns) > 1 or settings.initial is not None:
        return None
    value = read_peer_watermark(run.session, run.stored, run.contract.target, column.name)
    if value is None:
        return None
    if run.state.peer_feed in (None, run.feed.id):
        return WatermarkState(columns=[column.name], values=[watermarks.canonical(value, column.type)])
    if run.contract.mode.traits.appends and not run.contract.snowflake.state_key:
        raise StateError(
            f"contractforge-snowflake left one watermark for {run.target.dotted}, and another contract has taken "
            "it over. If this one ran then too, copy that watermark_value from ctrl_ingestion_state to "
            "source.incremental.initial_value. If it is new, set extensions.snowflake.state_key."
        )
    return None


def advanced(run: RunContext, feed: Feed, reached: WatermarkState | None, first: Column) -> Feed:
    """The feed once a run has reached this watermark. `first` is the watermark's first column."""
    if interval := run.interval:
        # What a feed loaded before it had intervals counts as all that lies before its first.
        had_none = feed.watermark and not (feed.covered or run.windows_across_watermark)
        covered = [("", interval[0])] if had_none else feed.covered
        feed = feed.but(covered=_merged([*covered, interval]), newest_start=max(interval[0], feed.newest_start))
    if reached and not run.is_backfill:
        return feed.but(watermark=reached)
    if reached and run.windows_across_watermark:
        highest = not feed.watermark or watermarks.at_least(reached.values[0], feed.watermark.values[0], first.type)
        if highest:
            return feed.but(watermark=WatermarkState(columns=reached.columns, values=reached.values))
    return feed


def _merged(intervals: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Join touching intervals. Of too many, the oldest gaps count as covered, which errs on the side of refusing."""
    merged: list[tuple[str, str]] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    if len(merged) > _MOST_INTERVALS:
        return [(merged[0][0], merged[-_MOST_INTERVALS][1]), *merged[-_MOST_INTERVALS + 1 :]]
    return merged
