"""Where a watermarked run starts: at the contract's mark, that of the old interval it repeats, or an inherited one."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from ..contracts import Mode
from ..errors import StateError
from ..evidence import to_json
from ..sql import fragments, marks
from ..sql.quoting import literal, quote, unquote
from ..sql.selection import INTERVAL_STARTS, selecting_text
from ..sql.types import TIMESTAMPS, Column
from .context import Run, digest
from .identity import Entry


@dataclass
class Mark:
    """How far a contract has loaded. This is a stored format.

    :param values: The highest watermark read, one text for each column.
    :param floor: From here up, `cf_loaded_rows` lists every row that was read. None if it lists none yet.
    :param commits: The commits that hold those rows, each with the first watermark column's value after it.
    :param hashed: The columns in those rows' hashes.
    :param recipe: A fingerprint of how the hashed columns were computed.
    :param outputs: Fingerprints of the query's select lists at that time.
    """

    columns: list[str]
    values: list[str]
    floor: list[str] | None = None
    commits: list[list[Any]] = field(default_factory=list)
    hashed: list[str] = field(default_factory=list)
    recipe: str = ""
    outputs: list[str] = field(default_factory=list)


class Position:
    """Finds the mark that a run continues from, and stores the one that it reaches.

    A run whose rows are picked by an interval older than the newest one loaded is a backfill. It continues from its
    own interval's mark, which is kept in ctrl_ingestion_state, and leaves the contract's mark alone.

    Windows on another column say nothing of each other's watermark values. Each has a mark of its own, which starts
    where the contract stood before it had such windows, and the contract's mark is the highest of them.
    """

    def __init__(self, run: Run, entry: Entry, columns: list[Column]) -> None:
        self._run, self._entry, self._columns = run, entry, columns
        self._interval = _interval(run)
        # The start was stored by contractforge-snowflake, which dropped a time's last three digits.
        self.cut_to_microseconds = False
        covered: list[list[str]] = entry.get("covered", [])
        self.head = Mark(**entry["mark"]) if "mark" in entry else None
        self._apart = _cuts_across_watermark(run)
        self.backfill = is_backfill(run, entry)
        if self._apart:
            if "before_windows" not in entry:
                before = self.head or self._of_peer()
                entry["before_windows"] = before and asdict(before)
            self.start = self._of_interval(covered) or (entry["before_windows"] and Mark(**entry["before_windows"]))
        else:
            self.start = self._of_interval(covered) if self.backfill else self.head or self._of_peer()
        if self.start and [name.upper() for name in self.start.columns] != [c.name.upper() for c in columns]:
            self._change_columns(self.start)

    def _change_columns(self, old: Mark) -> None:
        watermark = self._run.contract.watermark
        assert watermark
        if watermark.initial is None and watermark.override is None:
            raise StateError(
                f"The stored watermark of {self._run.target.dotted} is on {', '.join(old.columns)}, and the contract "
                "now names other columns. Say where they start with source.incremental.initial_value."
            )
        self.start = self.head = None
        if self._apart:
            self._entry["before_windows"] = None

    @property
    def _scope(self) -> str:
        return f'{{"scope":"{digest([self._entry["id"], self._interval and self._interval[0]])}"'

    def _of_interval(self, covered: list[list[str]]) -> Mark | None:
        assert self._interval
        run, (start, end) = self._run, self._interval
        if not any(first < end and start < last for first, last in covered):
            return None
        rows = run.session.execute(
            f'SELECT "last_table_version" FROM {run.store.table("state")} WHERE "target_table" = '
            f'{literal(str(run.target))} AND STARTSWITH("last_table_version", {literal(self._scope)})'
        ).rows
        own = max((json.loads(text) for (text,) in rows), key=lambda stored: stored["commit"], default=None)
        if own and own["end"] >= end:
            return Mark(**own["mark"]) if own["mark"] else None
        if run.contract.mode is Mode.APPEND:
            raise StateError(
                f"The interval from {start} overlaps rows that were loaded under other bounds, so appending it would "
                "double them. Run it with the bounds it first had, or use upsert or a windowed overwrite."
            )
        return None

    def _of_peer(self) -> Mark | None:
        """The watermark that contractforge-snowflake 0.2.0 left. It kept one for each target and column."""
        run, column = self._run, self._columns[0]
        if run.state.epoch or not run.context or len(self._columns) > 1:
            return None
        declared = quote(*(unquote(part) for part in run.contract.target.name if part))
        rows = run.session.execute(
            f'SELECT "watermark_value" FROM {run.store.table("state")} WHERE "target_table" IN '
            f'({literal(str(run.target))}, {literal(declared)}) AND UPPER("watermark_column") = '
            f"""{literal(column.name.upper())} AND "last_status" = 'SUCCESS' AND "last_table_version" IS NULL """
            """AND "watermark_value" <> '' ORDER BY "last_updated_at_utc" DESC LIMIT 1"""
        ).rows
        watermark = run.contract.watermark
        assert watermark
        if not rows or watermark.initial is not None:
            return None
        if run.state.memory.setdefault("peer_heir", self._entry["id"]) == self._entry["id"]:
            self.cut_to_microseconds = column.type.family in TIMESTAMPS
            return Mark([column.name], [marks.canonical(rows[0][0], column.type)])
        if run.contract.mode is Mode.APPEND and not self._entry["key"]:
            raise StateError(
                f"contractforge-snowflake left one watermark for {run.target.dotted}, and another contract has taken "
                "it over. If this one ran then too, copy that watermark_value from ctrl_ingestion_state to "
                "source.incremental.initial_value. If it is new, set extensions.snowflake.state_key."
            )
        return None

    def store(self, reached: Mark | None) -> str:
        """Put the new mark in the target's memory, and return its details for ctrl_ingestion_state."""
        entry = self._entry
        if self._interval:
            earlier = [["", self._interval[0]]] if self.head and not (self._apart or "newest_start" in entry) else []
            entry["covered"] = _merged([*entry.get("covered", earlier), list(self._interval)])
            entry["newest_start"] = max(self._interval[0], entry.get("newest_start", ""))
        if reached and not self.backfill:
            self.head, entry["mark"] = reached, asdict(reached)
        elif reached and self._apart:
            type_ = self._columns[0].type
            if not self.head or marks.at_least(reached.values[0], self.head.values[0], type_):
                self.head = Mark(reached.columns, reached.values)
                entry["mark"] = asdict(self.head)
        if not self._interval:
            return to_json({"commit": self._run.state.next_commit})
        details = {"commit": self._run.state.next_commit, "end": self._interval[1], "mark": reached and asdict(reached)}
        return f"{self._scope},{to_json(details)[1:]}"


def is_backfill(run: Run, entry: Entry) -> bool:
    interval = _interval(run)
    return _cuts_across_watermark(run) or bool(interval and interval[0] < entry.get("newest_start", ""))


def _cuts_across_watermark(run: Run) -> bool:
    part, watermark = run.options.slice, run.contract.watermark
    return bool(part and watermark and not watermark.leads_with(part.column))


def _interval(run: Run) -> tuple[str, str] | None:
    """The bounds by which this run picks its rows, if it picks them by a window or by the data interval."""
    if part := run.options.slice:
        return None if part.catches_up else (_text(part.start), _text(part.end))
    for name in sorted(fragments.parameters_in(selecting_text(run.contract)) & INTERVAL_STARTS):
        if start := run.moment(name):
            return _text(start), max(_text(run.moment("data_interval_end") or start), _text(start) + "+")
    return None


def _text(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(" ", "microseconds")


def _merged(intervals: list[list[str]], most: int = 200) -> list[list[str]]:
    """Join touching intervals. Past `most`, the oldest gaps count as covered, which errs on the side of refusing."""
    merged: list[list[str]] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(end, merged[-1][1])
        else:
            merged.append([start, end])
    return merged if len(merged) <= most else [[merged[0][0], merged[-most][1]], *merged[-most + 1 :]]
