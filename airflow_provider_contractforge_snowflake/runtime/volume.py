"""The volume rule: a batch has about as many rows as the feed's loads had at the same time of earlier weeks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from ..context import RunContext
from ..contracts.quality import VolumeRule
from ..contracts.watermark import parse_duration
from ..sql.rules import Rule, Tally, Verdict, weighed
from ..state import Feed
from ..state.counts import MINUTE, Counts
from .starts import covers_interval

ACCEPT, RESET = "accept-volume", "reset-volume"
_REPAIRS = {ACCEPT: "let the next load pass whatever its size", RESET: "learn a new level from the next loads"}
# The end comes first, since it is nearest to the time at which a run without dates would find the same rows.
_DATES = ("data_interval_end", "logical_date", "data_interval_start", "ds")


def _declared(run: RunContext) -> dict[str, VolumeRule]:
    return {name: rule for name, rule in run.contract.quality_rules.custom.items() if isinstance(rule, VolumeRule)}


@dataclass(frozen=True)
class _Load:
    """This run among the feed's earlier loads."""

    run: RunContext

    @cached_property
    def counts(self) -> Counts:
        return Counts(self.run.feed.counts)

    @cached_property
    def date(self) -> datetime | None:
        run = self.run
        given = (run.moment(name) for name in _DATES if name in run.options.parameters)
        return run.options.slice.end if run.options.slice else next(filter(None, given), None)

    @cached_property
    def at(self) -> int:
        return int((self.date or self.run.started).replace(tzinfo=UTC).timestamp())

    @property
    def accumulates(self) -> bool:
        """Whether it reads all that has come since the last load, however long ago that was."""
        return self.run.contract.incremental and self.run.interval is None

    @property
    def elapsed(self) -> int:
        return self.at - self.counts.loads[-1][0] if self.counts.loads else self.counts.gap

    @property
    def is_extra(self) -> bool:
        """Whether it comes before the next load is due, so that little can have arrived."""
        gap = self.counts.gap
        repeated = self.date is not None and self.elapsed <= 0
        return self.accumulates and (repeated or (gap > MINUTE and self.elapsed < gap / 2))

    @property
    def unlike_others(self) -> str | None:
        """Why its size says nothing, if that is so."""
        run, part, slicing = self.run, self.run.options.slice, self.run.contract.execution.slicing
        if run.options.full_refresh or run.options.restate:
            return "a full refresh or a restatement"
        every = slicing and slicing.every
        if part and every and (part.catches_up or part.end - part.start < parse_duration(every)):
            return "a part of a window"
        if self.accumulates and not run.feed.has_rows:
            return "a first load"
        if (run.contract.incremental or run.contract.mode.traits.appends) and covers_interval(run):
            return "an interval that was loaded before"
        return None

    def usual(self) -> tuple[int, float] | None:
        """The least and the most rows that are usual for it."""
        counts, unusual = self.counts, self.run.feed.unusual
        ordinary = Counts([(at, None if at in unusual else rows) for at, rows in counts.loads])
        if not (usual := ordinary.usual(self.at) or counts.usual(self.at)):
            return None
        (least, most), recent = usual, ordinary.recent(self.at) or [0]
        # Rows that come now and then may come at another hour.
        most = most or max(recent)
        if self.accumulates:
            if self.is_extra or counts.loads[-1][1] is None:
                # It shares its rows with another load.
                least, most = 0, max(most, *recent)
            if (missed := round(self.elapsed / counts.gap)) > 1:
                most = max(most, *recent) * missed
            return least, most or math.inf
        if self.run.interval is None:
            # A source that is read whole may be growing.
            most = max([most, *counts.recent(self.at)[-1:]])
        # A date that is run again may have the rows that it was allowed before.
        again = [rows for at, rows in counts.known if self.date and at == self.at]
        return min([least, *again]), max([most, *again]) or math.inf


def volume_rules(run: RunContext) -> list[Rule]:
    if run.options.replay_quarantine:
        return []
    return [_rule(run, name, declared) for name, declared in _declared(run).items()]


def _rule(run: RunContext, name: str, declared: VolumeRule) -> Rule:
    rule, load = weighed(name, declared.type, declared, run.contract.on_quality_fail), _Load(run)
    if load.unlike_others or not (usual := load.usual()):
        reason = load.unlike_others or "too few earlier loads"
        return replace(rule, judge=lambda _, tally: Verdict(0, tally.judged, {"not_judged": reason}))
    least = math.floor(usual[0] * declared.min_ratio)
    most = math.ceil(usual[1] * declared.max_ratio) if usual[1] < math.inf else None

    def judge(_: Any, tally: Tally) -> Verdict:
        beyond = max(0, least - tally.judged, 0 if most is None else tally.judged - most)
        details: dict[str, Any] = {"expected": [least, most]}
        if beyond and run.feed.any_volume:
            return Verdict(0, tally.judged, details | {"accepted": True})
        if beyond and rule.effect == "stop":
            details["repairs"] = {effect: run.command(f"state {action}") for action, effect in _REPAIRS.items()}
        return Verdict(beyond, tally.judged, details)

    rows = f"at least {least}" if most is None else f"{least} to {most}"
    return replace(rule, judge=judge, limit=f"{rows} rows, going by earlier loads")


def remember_volume(run: RunContext, feed: Feed, results: Sequence[Mapping[str, Any]]) -> Feed:
    """The feed with this load's count."""
    if run.options.replay_quarantine or run.options.restate:
        return feed
    if not (own := [result for result in results if result["rule"] == "volume"]):
        return feed.but(counts=[], unusual=[], any_volume=False)
    load, rows = _Load(run), own[0]["observed_value"]
    others = [count for count in feed.counts if not (load.date and count[0] == load.at)]
    is_measure = not (load.unlike_others or load.is_extra)
    accepted = any("accepted" in result for result in own)
    # Windows that are run again on the way to the one that stopped must not use up its pass.
    if accepted or (is_measure and others == feed.counts):
        feed = feed.but(any_volume=False)
    if is_measure:
        counts = Counts(others).adding(load.at, rows)
        # A date that is run again stays unusual until its size changes.
        unusual = [at for at, n in counts if (at in feed.unusual and (at, n) in feed.counts)]
        return feed.but(counts=counts, unusual=sorted({*unusual, load.at}) if accepted else unusual)
    if load.accumulates and rows:
        # It has taken rows that the next load would have had.
        return feed.but(counts=load.counts.adding(load.at - min(0, load.elapsed), None))
    return feed
