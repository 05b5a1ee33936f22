"""Which files count as loaded in a table that someone has filled, replaced or restored."""

from __future__ import annotations

from ...context import RunContext
from ...errors import ContractError
from ...sources.files.ledger import loaded_files
from ...sources.files.places import File, list_files
from ...sources.files.reading import FileReader
from ...sql.ordering import instant_of
from ...sql.quoting import literal
from ...state import Feed


def _staged(run: RunContext) -> list[File]:
    place, _, options = FileReader(run).settings()
    return list_files(run, place, options)[0]


def adopt_files(run: RunContext, feed: Feed) -> tuple[Feed, list[File]]:
    """The feed with a new ledger, and the files in it.

    A table does not show which files it has. If the feed has loaded none, the staged ones are taken for the table's.
    Otherwise it may have been restored, so the next run reads them all again.
    """
    feed = feed.but(first_commit=run.stored.next_commit)
    if not run.progress.table_has_rows:
        return feed, []
    staged, known = _staged(run), loaded_files(run, feed.id)
    if not known:
        return feed, staged
    names = {file.name for file in staged}
    whole = {one.commit for one in known} - {one.commit for one in known if one.name not in names}
    return feed.but(unchecked_files=True, rows_in_files=_rows_not_of_others(run, whole)), []


def _rows_not_of_others(run: RunContext, commits: set[int]) -> int:
    """How many of the table's rows no other commits than these can have written."""
    number = 'TRY_PARSE_JSON("table_version_after"):commit::NUMBER'
    (written,) = run.session.execute(
        f'SELECT COALESCE(SUM("rows_written"), 0) FROM {run.store.table("runs")} '
        f"""WHERE "target_table" = {literal(str(run.target))} AND "status" = 'SUCCESS' """
        f"AND COALESCE({number} >= {run.state.first_commit} "
        f"AND {number} NOT IN ({', '.join(map(str, sorted(commits))) or 0}), TRUE)"
    ).rows[0]
    return max(((run.stored.table and run.stored.table.rows) or 0) - int(written), 0)


def files_loaded_until(run: RunContext, value: str) -> tuple[Feed, list[File]]:
    """The feed with a new ledger, of the staged files that it had loaded by this time."""
    if not (moment := instant_of(value)):
        raise ContractError(f"For files, set takes the ISO time up to which the table has them, and not {value!r}.")
    own = run.progress.own_feed
    loaded = dict(
        run.session.execute(
            f'SELECT "file_name", MIN("loaded_at_utc") <= {literal(moment)} FROM {run.store.table("loaded_files")} '
            f'WHERE "target_table" = {literal(str(run.target))} AND "feed" = {literal(own.id)} GROUP BY 1'
        ).rows
    )
    feed = own.but(
        lost=None,
        has_rows=run.progress.table_has_rows,
        first_commit=run.stored.next_commit,
        unchecked_files=not all(loaded.values()),
        rows_in_files=0,
    )
    return feed, [file for file in _staged(run) if loaded.get(file.name)]
