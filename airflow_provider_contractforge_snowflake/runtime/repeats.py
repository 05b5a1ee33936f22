"""An append without a watermark that reads rows a second time: an interval, or the files of a restored table.

It adds the rows that the target lacks. One of those may be a loaded row that has changed since. The column that picks
the interval shows that, as a watermark would. Without one, the rows that are found must be as many as were written.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..context import RunContext
from ..sql.batch import Profile, TemporaryTable
from ..sql.conditions import TRUE
from ..sql.loaded_rows import DOUBTFUL, SEEN
from ..sql.quoting import quote
from ..sql.relation import Relation
from ..sql.schema import Pair
from ..sql.selection import INTERVAL_PARAMETERS, interval_can_widen, interval_column
from ..state.progress import REFRESHING, RESET
from .clocks import clock_flags, with_flags
from .held import Held, read_once, unique_key_of


@dataclass(frozen=True)
class Repeat:
    """The rows, with those skipped that the target holds.

    :param least: If fewer are found, some have changed or gone.
    :param most: If more are found, some only look like rows of another interval.
    """

    run: RunContext
    rows: Relation
    temporary_tables: Sequence[TemporaryTable] = ()
    least: int = 0
    most: int | None = None

    def require_told_apart(self, profile: Profile) -> None:
        run, found = self.run, int(profile.answers[SEEN] or 0)
        lacking = profile.answers[DOUBTFUL] or (found < self.least and profile.to_write)
        if not (lacking or (self.most is not None and found > self.most)):
            return
        if run.feed.unchecked_files:
            raise run.progress.stop(
                f"{run.target.dotted} has rows that no file has, and lacks others that may be the same rows.",
                REFRESHING | {f"state set {run.now().isoformat()}": "keep the table as it is, and load only new files"},
                "If it was restored, give `state set` the time to which, so that later files are loaded again.",
            )
        problem = f"This interval was loaded into {run.target.dotted} before, with other rows."
        advice = "Mode overwrite with a window or extensions.snowflake.overwrite_interval replaces an interval's rows."
        repairs = {RESET: "add all of the interval's rows, once you have deleted those from before"}
        if profile.answers[DOUBTFUL] and run.interval:
            advice = "To add only the new rows, declare quality_rules.unique_key."
            start, end = (bound.rstrip("+").replace(" ", "T") for bound in run.interval)
            restates = run.options.slice or interval_can_widen(run.contract)
            repairs = {f"run --restate {start} {end}": "replace the interval's rows"} if restates else {}
            advice += "" if repairs else " To load them all again, first delete the interval's rows from the table."
        raise run.progress.stop(f"{problem} Its new rows cannot be told from loaded ones.", repairs, advice)


def find_repeat(run: RunContext, rows: Relation, pairs: Sequence[Pair]) -> Repeat | None:
    """None unless the target may hold some of the rows. `pairs` are the columns that both have."""
    if not (run.contract.mode.traits.appends and run.progress.table_has_rows and pairs):
        return None
    held = {pair.source.name for pair in pairs} - rows.volatile
    key = unique_key_of(run, rows)
    key = key if held.issuperset(key) else []
    if run.feed.unchecked_files:
        return Repeat(run, Held(run, pairs, {}).skip(rows), least=run.feed.rows_in_files)
    if not (run.span and run.interval):
        return None
    part = run.options.slice
    column = rows.resolve(part.column, "The window") if part else interval_column(run.contract, rows.names)
    column = column if column in held else None
    earlier, counted = (run.progress.earlier_loads(standing=standing) for standing in (False, True))
    if not ((earlier or _is_covered(run)) if column else counted):
        return None
    flags, tables = clock_flags(rows, [*key, column or ""]), []
    among: str = TRUE
    rows = with_flags(rows, flags)
    least = sum(metrics["rows_written"] for metrics in counted)
    most = None if column else least + sum(metrics["rows_quarantined"] for metrics in counted)
    group = key
    if column:
        read, rows, within = read_once(run, rows, quote(column))
        tables, among = [read], f"{within} OR {quote(column)} IS NULL"
        if key or (earlier and not run.progress.shares_table):
            group, least = list(dict.fromkeys([column, *key])), 0
    return Repeat(run, Held(run, pairs, flags, among).skip(rows, group, by_key=bool(key)), tables, least, most)


def _is_covered(run: RunContext) -> bool:
    """Whether the feed has loaded the interval before an edit, or under the table's former name."""
    assert run.interval
    start, end = run.interval
    only_interval = run.used_parameters().keys() <= INTERVAL_PARAMETERS
    return only_interval and any(first <= start and end <= last for first, last in run.feed.covered)
