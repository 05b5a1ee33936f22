"""Deleting old evidence, and never a row that a later run, retry, backfill or replay reads.

Each DELETE decides by itself what must stay, so a printed one is as safe next month, or beside a running load.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ..contracts import Environment, EnvironmentLike, load_environment
from ..contracts.faults import suggestion
from ..errors import ContractError, MissingObjectError, StateError
from ..evidence import EvidenceStore
from ..evidence.state import refuse_newer
from ..reconciliation.lineage import EVENT_TYPE
from ..reconciliation.pipes import HAS_PIPE, HISTORY_DAYS, TRIGGER
from ..reconciliation.runs import RETENTION_DAYS
from ..session import Session, query_tag
from ..sql.quoting import literal, quote

MAX_DAYS = 36_500
_SCOPE = '{"scope":"'
_SCOPE_LENGTH = len(_SCOPE) + 16
# The tables that nothing but reports read, by the column that dates a row.
_LOGS = {
    "errors": "error_ts_utc",
    "quality": "checked_at_utc",
    "schema_changes": "change_ts_utc",
    "explain": "captured_at_utc",
    "metadata": "updated_at_utc",
    "annotations": "annotation_ts_utc",
    "access": "access_ts_utc",
    "operations": "recorded_at_utc",
}
_DATES = {"errors": "error_date", "annotations": "annotation_date", "access": "access_date"}


@dataclass(frozen=True)
class Deletion:
    """The DELETE of one evidence table.

    :param target: The kind of evidence, such as `runs`.
    :param kept: Which rows stay whatever their age.
    :param rows_deleted: None unless it was executed.
    :param skipped: Why it could not be executed.
    """

    target: str
    table: str
    command: str
    kept: str = ""
    rows_deleted: int | None = None
    skipped: str | None = None


def _older(days: int, *columns: str) -> str:
    moment = f"COALESCE({', '.join(map(quote, columns))})" if columns[1:] else quote(columns[0])
    return f"{moment} < DATEADD(DAY, -{days}, SYSDATE())"


def _among(query: str, *conditions: str) -> str:
    """Whether the query, whose first column is a target's name, has a row of this target that meets the conditions."""
    where = " AND ".join(['ITS_TARGET = "target_table"', *conditions])
    return f"EXISTS (SELECT 1 FROM ({query}) WHERE {where})"


def _rules(store: EvidenceStore, days: int) -> dict[str, tuple[list[str], str]]:
    """For each table, the conditions on a row to delete, and what stays. A table precedes those that depend on it."""
    targets, state = store.table("targets"), store.table("state")
    # A sweep would fetch these again for as long as Account Usage has them.
    reconciled = max(days, RETENTION_DAYS)
    pipes = f'SELECT "target_table" AS ITS_TARGET, {literal(TRIGGER)} AS ITS_TRIGGER FROM {targets} WHERE {HAS_PIPE}'
    of_pipe = f'"trigger" IS NOT DISTINCT FROM {literal(TRIGGER)}'
    costs = f'SELECT "target_table" AS ITS_TARGET, "run_id" AS ITS_RUN FROM {store.table("cost")}'
    progress = (
        'SELECT "target_table" AS ITS_TARGET, MAX("commit_number") AS LAST_COMMIT, '
        f'MAX(PARSE_JSON("memory_json"):epoch::NUMBER) AS FIRST_COMMIT FROM {targets} GROUP BY 1'
    )
    scoped = f'STARTSWITH("last_table_version", {literal(_SCOPE)})'
    listed = (
        f'SELECT T."target_table" AS ITS_TARGET, GET(C.VALUE, 0)::NUMBER AS ITS_COMMIT FROM {targets} AS T, '
        'LATERAL FLATTEN(INPUT => PARSE_JSON(T."memory_json"):feeds) AS F, '
        "LATERAL FLATTEN(INPUT => F.VALUE:mark:commits) AS C "
        f'UNION ALL SELECT T."target_table", GET(C.VALUE, 0)::NUMBER FROM {targets} AS T, '
        'LATERAL FLATTEN(INPUT => PARSE_JSON(T."memory_json"):feeds) AS F, '
        "LATERAL FLATTEN(INPUT => F.VALUE:before_windows:commits) AS C "
        f'UNION ALL SELECT S."target_table", GET(C.VALUE, 0)::NUMBER FROM (SELECT * FROM {state} WHERE {scoped}) AS S, '
        'LATERAL FLATTEN(INPUT => TRY_PARSE_JSON(S."last_table_version"):mark:commits) AS C'
    )
    # A run reads the newest row of each series: an interval's mark, or the watermark of contractforge-snowflake.
    peers = """"last_table_version" IS NULL AND "last_status" = 'SUCCESS' AND "watermark_value" <> ''"""
    series = (
        f'CASE WHEN {scoped} THEN LEFT("last_table_version", {_SCOPE_LENGTH}) '
        f'WHEN {peers} THEN UPPER("watermark_column") END'
    )
    place = (
        f"""IFF({scoped}, GET(TRY_PARSE_JSON("last_table_version"), 'commit')::NUMBER, """
        'DATE_PART(EPOCH_MICROSECOND, "last_updated_at_utc"))'
    )
    newest = (
        f'SELECT "target_table" AS ITS_TARGET, {series} AS ITS_SERIES, MAX({place}) AS ITS_PLACE '
        f"FROM {state} GROUP BY 1, 2"
    )

    def references(kind: str) -> str:
        query = f'SELECT "target_table" AS ITS_TARGET, "record_ref" AS ITS_REF FROM {store.table(kind)}'
        return _among(query, 'ITS_REF = "record_ref"')

    return {
        **{
            kind: ([_older(days, column, *([_DATES[kind]] if kind in _DATES else []))], "")
            for kind, column in _LOGS.items()
        },
        "cost": ([_older(reconciled, "captured_at_utc")], f"The last {RETENTION_DAYS} days."),
        "lineage": (
            [
                _older(days, "event_time_utc"),
                f'("event_type" IS DISTINCT FROM {literal(EVENT_TYPE)} OR {_older(reconciled, "event_time_utc")})',
            ],
            f"Reconciled lineage of the last {RETENTION_DAYS} days.",
        ),
        "runs": (
            [
                _older(days, "finished_at_utc", "run_ts_utc"),
                """"status" <> 'SUCCESS'""",
                "NOT " + _among(costs, 'ITS_RUN = "run_id"'),
            ],
            "Successful runs, which make a run id or an idempotency key count, and tries whose cost is kept.",
        ),
        "streams": (
            [
                _older(days, "ended_at_utc", "started_at_utc"),
                f"(NOT ({of_pipe}) OR {_older(HISTORY_DAYS + 1, 'ended_at_utc')})",
                "NOT " + _among(pipes, 'ITS_TRIGGER = "trigger"'),
            ],
            "The files of a deployed pipe.",
        ),
        "locks": ([_older(days, "released_at_utc", "expires_at_utc")], "Reconciliation's guard row."),
        "state": (
            [
                _older(days, "last_updated_at_utc"),
                "NOT " + _among(newest, f"ITS_SERIES = {series}", f"ITS_PLACE = {place}"),
            ],
            "The mark of each interval, and the last watermarks of contractforge-snowflake.",
        ),
        "loaded_rows": (
            [
                _among(progress, 'LAST_COMMIT > "commit_number"'),
                "NOT " + _among(listed, 'ITS_COMMIT = "commit_number"'),
            ],
            "The hashes that a watermark or an interval's mark refers to.",
        ),
        "loaded_files": (
            [_older(days, "loaded_at_utc"), _among(progress, 'FIRST_COMMIT > "commit_number"')],
            "Every file, unless its target has been dropped and loaded anew.",
        ),
        "quarantine": (
            [_older(days, "quarantined_at_utc"), references("replayed_rows")],
            "Rows that have not been replayed.",
        ),
        "replayed_rows": ([f"NOT {references('quarantine')}"], "Those whose quarantined row is still there."),
    }


def _plan(store: EvidenceStore, days: int, targets: Collection[str]) -> list[Deletion]:
    if type(days) is not int or not 1 <= days <= MAX_DAYS:
        raise ContractError(f"The retention should be a whole number of days from 1 to {MAX_DAYS}.")
    rules, wanted = _rules(store, days), {target.lower() for target in targets}
    if unknown := sorted(wanted - rules.keys()):
        raise ContractError(
            f"{unknown[0]!r} is no kind of evidence that can be pruned; {suggestion(unknown[0], rules)}"
        )
    return [
        Deletion(kind, table.dotted, f"DELETE FROM {table}\nWHERE " + "\nAND ".join(conditions), kept)
        for kind, (conditions, kept) in rules.items()
        if (kind in wanted or not wanted) and (table := store.table(kind))
    ]


def prune_snowflake_evidence(
    retention_days: int,
    *,
    session: Any = None,
    environment: EnvironmentLike | None = None,
    targets: Collection[str] = (),
) -> list[Deletion]:
    """The deletes of the evidence that is older than `retention_days` and that no later run needs.

    :param session: With one, they are executed, each in a transaction of its own. Without, nothing connects.
    :param environment: A mapping or a path. It says where the evidence is.
    :param targets: Only these kinds of evidence, such as `runs` or `quality`.
    """
    settings = load_environment(environment)
    plan = _plan(EvidenceStore.of(settings), retention_days, targets)
    if session is None:
        return plan
    snowflake = Session(session, query_tag(action="retention"))
    with snowflake.using(settings.snowflake.role, settings.snowflake.warehouse):
        return [_execute(snowflake, one) for one in _plan(_open(snowflake, settings), retention_days, targets)]


def _open(session: Session, environment: Environment) -> EvidenceStore:
    store = EvidenceStore.find(session, environment)
    query = f'SELECT CURRENT_TRANSACTION(), (SELECT MAX("ctrl_schema_version") FROM {store.table("runs")})'
    try:
        transaction, version = session.execute(query).rows[0]
    except MissingObjectError:
        raise StateError(f"{store.database}.{store.schema} holds no evidence that this role can read.") from None
    if transaction:
        raise StateError("The session has an open transaction, which this would commit. Commit or roll it back first.")
    refuse_newer(version)
    return store


def _execute(session: Session, deletion: Deletion) -> Deletion:
    try:
        return replace(deletion, rows_deleted=session.execute_committed(deletion.command).count("deleted"))
    except MissingObjectError as error:
        # Evidence that only contractforge-snowflake has written lacks our own tables.
        return replace(deletion, skipped=str(error).splitlines()[-1])
