"""Reading Account Usage: each view once, inside the runs' time windows, and each query under its run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from ..errors import MissingObjectError, StatementError
from ..evidence.tables import TABLE_NAMES
from ..sql.quoting import literal, quote
from .lags import ACCESS_LAG, CREDITS_LAG, HISTORY_LAG, PATIENCE
from .ledger import values
from .runs import QUERY_IDS, Run, Work, plain

Row = dict[str, Any]

INCOMPLETE = "HISTORY_INCOMPLETE"
_INSUFFICIENT_PRIVILEGES = 3001
_SHORTEST_GAP = timedelta(hours=12)
# contractforge-snowflake leaves its tag on the session, so what the caller sends after the run carries it too.
_LEFTOVER_TAG = timedelta(seconds=10)
TAGGED_RUN = "TRY_PARSE_JSON(QUERY_TAG):run_id::VARCHAR"


class NoAccess(Exception):
    """The role cannot read a view. The message holds the cure."""


@dataclass(frozen=True)
class View:
    """An Account Usage view, its documented lag and the column that bounds a read."""

    name: str
    lag: timedelta
    time_column: str = "START_TIME"

    def __str__(self) -> str:
        return f"SNOWFLAKE.ACCOUNT_USAGE.{self.name}"

    def read(self, work: Work, runs: Iterable[Run], columns: Iterable[str], where: str, qualify: str = "") -> list[Row]:
        """The rows in the runs' windows, oldest first. A query that is listed twice is returned once."""
        during = " OR ".join(
            f"{self.time_column} BETWEEN {literal(start.replace(tzinfo=UTC))} AND {literal(end.replace(tzinfo=UTC))}"
            for start, end in _merged(run.window for run in runs)
        )
        selected = ", ".join(["QUERY_ID", f"{in_utc(self.time_column)} AS STARTED", *columns])
        query = f"SELECT {selected}\nFROM {self}\nWHERE ({during})\nAND {where}"
        try:
            rows = work.session.execute(f"SELECT * FROM ({query}) QUALIFY {qualify}" if qualify else query).records
        except StatementError as error:
            if not (isinstance(error, MissingObjectError) or error.errno == _INSUFFICIENT_PRIVILEGES):
                raise
            raise NoAccess(
                f"The role cannot read {self}. As ACCOUNTADMIN, run: "
                f"GRANT DATABASE ROLE SNOWFLAKE.GOVERNANCE_VIEWER TO ROLE {quote(work.role)};"
            ) from None
        rows.sort(key=lambda row: (row["started"], row["query_id"], row.get("ended") or row["started"]))
        return list({row["query_id"]: row for row in rows}.values())


QUERY_HISTORY = View("QUERY_HISTORY", HISTORY_LAG)
ACCESS_HISTORY = View("ACCESS_HISTORY", ACCESS_LAG, "QUERY_START_TIME")
ATTRIBUTION = View("QUERY_ATTRIBUTION_HISTORY", CREDITS_LAG)


def in_utc(column: str) -> str:
    return f"CONVERT_TIMEZONE('UTC', {column})::TIMESTAMP_NTZ"


def _merged(windows: Iterable[tuple[datetime, datetime]]) -> list[tuple[datetime, datetime]]:
    """A few ranges that cover them all, so that one old run does not widen the read to the months in between."""
    merged: list[tuple[datetime, datetime]] = []
    for start, end in sorted(windows):
        if merged and start - merged[-1][1] < _SHORTEST_GAP:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def of_runs(work: Work, runs: Collection[Run]) -> str:
    """True for a query with one of the runs' tags or, should a procedure have dropped the tag, their recorded ids."""
    ids = values([tag] for tag in dict.fromkeys(tag for run in runs for tag in run.tags))
    recorded = (
        f"SELECT SENT.VALUE::VARCHAR FROM {work.store.table('runs')}, LATERAL FLATTEN(INPUT => {QUERY_IDS}) AS SENT "
        f'WHERE "run_id" IN ({ids})'
    )
    return f"({TAGGED_RUN} IN ({ids}) OR QUERY_ID IN ({recorded}))"


def read_statements(work: Work, runs: Sequence[Run], columns: Iterable[str] = ()) -> dict[Run, list[Row]]:
    """The statements of each run, oldest first. For a day, a run is held if one that it recorded is not there."""
    if not runs:
        return {}
    own = [
        f"{in_utc('END_TIME')} AS ENDED",
        "UPPER(QUERY_TYPE) AS KIND",
        "UPPER(EXECUTION_STATUS) = 'SUCCESS' AS SUCCEEDED",
        f"STARTSWITH(QUERY_TEXT, 'INSERT') AND CONTAINS(QUERY_TEXT, {literal(TABLE_NAMES['runs'])}) AS RECORDS_RUN",
        f"{TAGGED_RUN} AS TAGGED_RUN",
        "TRY_PARSE_JSON(QUERY_TAG):target::VARCHAR AS TAGGED_TARGET",
    ]
    try:
        statements = _assign(runs, QUERY_HISTORY.read(work, runs, [*own, *columns], of_runs(work, runs)))
    except NoAccess as denied:
        for run in runs:
            run.result.hold("NO_ACCESS", str(denied))
        return {}
    for run, rows in statements.items():
        recorded = dict.fromkeys(query_id for one in run.tries for query_id in one.query_ids)
        if rows:
            run.result.age = work.now - max(row["ended"] for row in rows)
        seen = {row["query_id"] for row in rows}
        if (missing := [query_id for query_id in recorded if query_id not in seen]) or not rows:
            if run.result.age < PATIENCE:
                hold_for(run, QUERY_HISTORY, missing, len(recorded))
            else:
                which = f"{len(missing)} of the run's statements, {missing[0]} among them" if missing else "the run"
                run.result.warnings[INCOMPLETE] = (
                    f"After a day {QUERY_HISTORY} still lacks {which}. Reconcile the run by its id to look again."
                )
    return statements


def hold_for(run: Run, view: View, missing: Sequence[str], expected: int) -> None:
    what = (
        f"{len(missing)} of {expected} statements, {missing[0]} among them" if missing else "the run's last statements"
    )
    minutes = view.lag // timedelta(minutes=1)
    run.result.hold("HISTORY_PENDING", f"{view} does not show {what}. It lags by up to {minutes} minutes.")


def _assign(runs: Sequence[Run], rows: Iterable[Row]) -> dict[Run, list[Row]]:
    by_id = {query_id: run for run in runs for one in run.tries for query_id in one.query_ids}
    by_tag: dict[str, list[Run]] = {}
    for run in runs:
        for tag in run.tags:
            by_tag.setdefault(tag, []).append(run)
    statements: dict[Run, list[Row]] = {run: [] for run in runs}
    for row in rows:
        owners = (run for run in by_tag.get(row["tagged_run"], ()) if _tag_fits(run, row))
        if owner := by_id.get(row["query_id"]) or next(owners, None):
            statements[owner].append(row)
    for run, own in statements.items():
        if not run.ours and (records := [row for row in own if row["records_run"]]):
            own[:] = [row for row in own if row["started"] <= records[-1]["ended"] + _LEFTOVER_TAG]
    return statements


def _tag_fits(run: Run, row: Mapping[str, Any]) -> bool:
    """One run id may have served several targets. A tag names none before the contract has been read."""
    start, end = run.window
    target = row["tagged_target"] or run.result.target
    return start <= row["started"] <= end and plain(target).upper() == plain(run.result.target).upper()
