"""The row counts of a feed's recent loads, and what they lead one to expect of the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median_high, median_low

# A load's time in seconds since the epoch, and its rows. A load that says nothing of the usual size has None.
Count = tuple[int, int | None]

MINUTE, HOUR, WEEK = 60, 3600, 7 * 24 * 3600
WEEKS = 4
_FEWEST_WEEKS, _FEWEST_LOADS, _LATEST = 2, 5, 24
# Loads this far apart in the week are alike. The least covers a change to summer time, and the most is the same day.
_LEAST_REACH, _MOST_REACH = 2 * HOUR, 12 * HOUR


@dataclass(frozen=True)
class Counts:
    """:param loads: Oldest first."""

    loads: Sequence[Count]

    @cached_property
    def known(self) -> list[tuple[int, int]]:
        return [(at, rows) for at, rows in self.loads if rows is not None]

    @cached_property
    def gap(self) -> int:
        """The usual seconds from one load to the next, and at least a minute."""
        gaps = [later[0] - earlier[0] for earlier, later in pairwise(self.loads[-_LATEST:])]
        return max(MINUTE, median_high(gaps or [0]))

    def recent(self, at: int) -> list[int]:
        """The rows of the week's loads up to this time, and of earlier ones if those are few."""
        before = [(time, rows) for time, rows in self.known if time <= at]
        week = sum(time >= at - WEEK - _MOST_REACH for time, _ in before)
        return [rows for _, rows in before[-max(week, _FEWEST_LOADS) :]]

    def usual(self, at: int) -> tuple[int, int] | None:
        """The least and the most rows that are usual for a load at this time, or None if too little is known."""
        reach = min(max(self.gap // 2, _LEAST_REACH), _MOST_REACH)
        alike = (
            [rows for time, rows in self.known if abs(at - weeks * WEEK - time) < reach]
            for weeks in range(-WEEKS, WEEKS + 1)
            if weeks
        )
        if len(found := [week for week in alike if week]) >= _FEWEST_WEEKS:
            return median_low(map(min, found)), median_high(map(max, found))
        if len(recent := self.recent(at)) < _FEWEST_LOADS:
            return None
        # A part of a week says nothing of its other days and hours.
        age = at - self.known[0][0]
        return (min(recent), max(recent)) if age < _LEAST_REACH or age > WEEK - reach else None

    def adding(self, at: int, rows: int | None) -> list[Count]:
        """The latest loads, and one an hour of those that a later load may be compared with: about 700 at most."""
        loads = sorted([*self.loads, (at, rows)], key=lambda load: load[0])
        since = loads[-1][0] - WEEKS * WEEK - _MOST_REACH
        hourly = {time // HOUR: (time, n) for time, n in loads[:-_LATEST] if time >= since and n is not None}
        return [*hourly.values(), *loads[-_LATEST:]]
