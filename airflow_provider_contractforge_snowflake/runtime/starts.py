"""Which watermark a run starts from, and the intervals that its feed has loaded."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from ..context import RunContext
from ..errors import ContractError, StateError
from ..sql.quoting import Names, quote
from ..sql.selection import intervals_not_on
from ..sql.types import Column
from ..sql.watermarks import Cursor, orders_query
from ..state import Feed, WatermarkState
from ..state.progress import ADOPTING, REFRESHING
from ..state.watermarks import read_peer_watermark

_MOST_INTERVALS = 200


class Start(NamedTuple):
    """The watermark that a run continues from, in the types that its columns have now.

    :param from_peer: contractforge-snowflake stored it, and dropped a time's last three digits.
    """

    watermark: WatermarkState | None
    cursors: list[Cursor]
    from_peer: bool = False


def given_start(columns: Sequence[Column], given: str | None) -> Start:
    """A value that a person or another tool wrote. It is a JSON list if there are several columns."""
    if given is None:
        return Start(None, [Cursor.of(column) for column in columns])
    texts = [given]
    if len(columns) > 1:
        try:
            texts = [str(value) for value in json.loads(given)]
        except (ValueError, TypeError):
            raise ContractError("Give a value for several watermark columns as a JSON list in text.") from None
    cursors = [Cursor.of(column, texts[index] if index < len(texts) else None) for index, column in enumerate(columns)]
    names, orders = [cursor.name for cursor in cursors], [cursor.order for cursor in cursors]
    return Start(WatermarkState(columns=names, values=_canonical(cursors, texts), orders=orders), cursors)


def _canonical(cursors: Sequence[Cursor], texts: Sequence[str]) -> list[str]:
    return [cursor.canonical(text) for cursor, text in zip(cursors, texts, strict=False)]


def ordered_by(run: RunContext, cursors: Sequence[Cursor], table: object) -> list[Cursor]:
    """The cursors, with each text column in the order that suits all its values in a table."""
    if not any(cursor.is_text for cursor in cursors):
        return list(cursors)
    *orders, _ = run.session.execute(orders_query(cursors, table)).rows[0]
    return [replace(cursor, order=order) for cursor, order in zip(cursors, orders, strict=True)]


def find_start(run: RunContext, columns: Sequence[Column], existing: Sequence[Column] | None) -> Start:
    settings, stored = run.contract.watermark, run.feed.watermark
    assert settings
    declared = given_start(columns, settings.initial or settings.override)
    if stored is None:
        return _of_peer(run, columns) or declared
    was_reset = stored.in_target and not stored.values
    if was_reset or [name.upper() for name in stored.columns] != [column.name.upper() for column in columns]:
        # The stored watermark says nothing of these columns. The target shows which rows were loaded.
        anew = declared.watermark or WatermarkState(columns=[column.name for column in columns], values=[])
        return declared._replace(watermark=anew.but(in_target=True))
    cursors = [Cursor.of(column) for column in columns]
    if stored.orders:
        cursors = [
            replace(one, order=order) if one.is_text else one for one, order in zip(cursors, stored.orders, strict=True)
        ]
    elif stored.values:
        cursors = _of_format_1(run, stored, cursors, existing)
        # Format 1 compared text as it is. Rows that are past its watermark in the right order may have been loaded.
        stored = stored.but(in_target=True) if any(one.order != "plain" for one in cursors) else stored
    floor, commits = stored.floor and _canonical(cursors, stored.floor), [] if stored.in_target else stored.commits
    commits = [(commit, cursors[0].canonical(value)) for commit, value in commits]
    orders = [cursor.order for cursor in cursors] if stored.orders or stored.values else None
    return Start(
        stored.but(values=_canonical(cursors, stored.values), floor=floor, commits=commits, orders=orders), cursors
    )


def _of_format_1(
    run: RunContext, stored: WatermarkState, cursors: list[Cursor], existing: Sequence[Column] | None
) -> list[Cursor]:
    held = Names(column.name for column in existing or ())
    named = ", ".join(f"{quote(held.counterpart(one.name) or one.name)} AS {quote(one.name)}" for one in cursors)
    found = ordered_by(run, cursors, f"(SELECT {named} FROM {run.target})")
    # The stored value may be of a row that never reached the target.
    fitting = [Cursor.of(Column(one.name, one.type), value) for one, value in zip(found, stored.values, strict=False)]
    cursors = found if fitting == found[: len(fitting)] else cursors
    # A time without a zone may be local, and so up to 14 hours ahead.
    if cursors[0].is_after(cursors[0].canonical(stored.values[0]), run.now() + timedelta(days=1)):
        problem = f"The watermark of {run.target.dotted} is in the future, so runs have been passing over new rows."
        raise run.progress.stop(problem, ADOPTING | REFRESHING)
    return cursors


def _of_peer(run: RunContext, columns: Sequence[Column]) -> Start | None:
    """Only one feed can take over the watermark of contractforge-snowflake 0.2.0, in the table that it left."""
    settings, state = run.contract.watermark, run.state
    assert settings
    if state.first_commit or run.feed.first_commit or not run.account or len(columns) > 1 or settings.initial:
        return None
    value = read_peer_watermark(run.session, run.stored, run.contract.target, columns[0].name)
    if value is None:
        return None
    if state.peer_feed in (None, run.feed.id):
        return given_start(columns, value)._replace(from_peer=True)
    if run.contract.mode.traits.appends and not run.contract.snowflake.state_key:
        raise StateError(
            f"contractforge-snowflake left one watermark for {run.target.dotted}, and another contract has taken "
            "it over. If this one ran then too, copy that watermark_value from ctrl_ingestion_state to "
            "source.incremental.initial_value. If it is new, set extensions.snowflake.state_key."
        )
    return None


def covers_interval(run: RunContext) -> bool:
    """Whether the feed has loaded some of the run's interval."""
    own = run.interval
    return own is not None and any(first < own[1] and own[0] < last for first, last in run.feed.covered)


def repeats_interval(run: RunContext) -> bool:
    """Whether the run's interval may hold rows that its feed has passed, so that the watermark cannot select them."""
    if run.interval is None:
        return False
    settings, part = run.contract.watermark, run.options.slice
    assert settings
    if part:
        on_watermark = settings.leads_with(part.column)
    else:
        on_watermark = not any(intervals_not_on(run.contract, settings.columns[0]))
    return covers_interval(run) or run.is_backfill or (not on_watermark and run.feed.watermark is not None)


def with_interval(run: RunContext, feed: Feed) -> Feed:
    """The feed once it has loaded the run's interval."""
    if run.interval is None:
        return feed
    # What a feed loaded before it had intervals counts as all that lies before the end of its first.
    had_none = feed.watermark and not feed.covered
    merged: list[tuple[str, str]] = []
    for start, end in sorted([*feed.covered, ("", run.interval[1]) if had_none else run.interval]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    if len(merged) > _MOST_INTERVALS:
        # The oldest gaps then count as covered, which only costs their backfills a look at the target.
        merged = [(merged[0][0], merged[-_MOST_INTERVALS][1]), *merged[-_MOST_INTERVALS + 1 :]]
    return feed.but(covered=merged, newest_start=max(run.interval[0], feed.newest_start))
