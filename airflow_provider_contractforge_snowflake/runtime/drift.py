"""Columns that the source no longer has. The run that first finds one absent reports it."""

from __future__ import annotations

from ..modes import Writer
from ..sql.quoting import quote_all
from ..state import TargetState


def report_vanished(writer: Writer) -> None:
    run = writer.run
    reported = run.state.absent_columns.get(run.feed.name or "")
    # In a table that someone else made, a column with a default is meant to be left out.
    first = run.state.table is None and not run.state.format_1_commit
    defaulted = {column.name for column in writer.existing or () if column.has_default and first}
    vanished = [name for name in writer.diff.absent if name not in {*(reported or ()), *defaulted}]
    if vanished and not writer.replays:
        run.warn(
            "COLUMNS_VANISHED",
            f"The batch lacks {quote_all(vanished)} of {run.target.dotted}, which is no longer filled. "
            "For a renamed column, use column_mapping. To stop such runs, set schema_policy: additive_only.",
        )


def remember_absent(writer: Writer, state: TargetState) -> TargetState:
    columns = state.absent_columns | {writer.run.feed.name or "": writer.diff.absent}
    return state.but(absent_columns={feed: names for feed, names in columns.items() if names})
