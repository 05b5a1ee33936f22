"""The runs to reconcile, as the evidence knows them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from ..contracts import Environment, EnvironmentLike, load_environment
from ..errors import ContractError, MissingObjectError, StateError
from ..evidence import EvidenceStore, refuse_newer
from ..evidence.store import OPEN_TRANSACTION
from ..session import Result, Session, query_tag
from ..sql.quoting import split_name
from .ledger import Entry, Ledger, values
from .result import Reconciliation, RunResult, name_runs
from .selection import RunsLike, wanted_runs

RETENTION_DAYS = 365
# Before the first recorded try come tries whose worker was killed; after the last, the commit and the grants.
_MARGINS = (timedelta(hours=6), timedelta(hours=1))
# contractforge-snowflake records only a run's end, and in its session's zone, which is -12 to +14 hours from UTC.
_UNZONED_MARGINS = (timedelta(hours=14 + 24), timedelta(hours=12 + 1))
QUERY_IDS = 'TRY_PARSE_JSON("operation_metrics_json"):query_ids'


def plain(name: str) -> str:
    """A dotted name without quotes, as query tags and lineage events spell it."""
    return name.replace('"', "")


@dataclass(frozen=True)
class Try:
    """One row of ctrl_ingestion_runs. `query_ids` are the statements that were sent before it was written."""

    status: str
    started: datetime
    finished: datetime
    query_ids: list[str]


@dataclass(eq=False)
class Run:
    """All tries of one run id on one target.

    :param tags: The run ids in its statements' tags. The first window also answers for its parent's statements.
    :param ours: False for a run of contractforge-snowflake.
    :param stored: The fingerprint of the rows that an earlier reconciliation left.
    """

    result: RunResult
    tags: list[str]
    ours: bool
    stored: str | None
    declared_source: str | None = None
    source_name: str | None = None
    tries: list[Try] = field(default_factory=list)

    @property
    def window(self) -> tuple[datetime, datetime]:
        before, after = _MARGINS if self.ours else _UNZONED_MARGINS
        return min(one.started for one in self.tries) - before, max(one.finished for one in self.tries) + after


@dataclass
class Work:
    """One call's runs, and the session and moment in which they are reconciled."""

    session: Session
    store: EvidenceStore
    now: datetime
    role: str
    namespace: str
    runs: list[Run]

    def ready(self, runs: Iterable[Run]) -> list[Run]:
        """Those that are not pending. The windows of a run wait for each other, or its total would be short."""
        held = {(run.result.family, run.result.target) for run in self.runs if run.result.pending}
        for run in self.runs:
            run.result.pending = (run.result.family, run.result.target) in held
        return [run for run in runs if not run.result.pending]

    def record(self, ledger: Ledger, entries: Mapping[Run, Entry]) -> Reconciliation:
        changed = [entry for run, entry in entries.items() if entry.fingerprint != run.stored]
        ledger.replace(self.session, self.store, self.now, changed)
        return Reconciliation([run.result for run in self.runs])


@contextmanager
def open_work(
    connection: Any,
    environment: EnvironmentLike | None,
    ledger: Ledger,
    run_id: RunsLike | None,
    target_table: str | None = None,
    sweep_filter: str = "TRUE",
) -> Iterator[Work]:
    """Read the runs in one statement. With no `run_id`, they are those whose rows in `ledger` are not final."""
    loaded = load_environment(environment)
    wanted = None if run_id is None else wanted_runs(run_id)
    if target_table is not None and len(split_name(target_table)) != 3:
        raise ContractError(f"target_table is {target_table!r}: write it in full, as database.schema.table.")
    # The tag has no run id, so none of these statements is ever taken for a run's.
    session = Session(connection, query_tag(operation=f"reconcile_{ledger.kind}"))
    with session.using(loaded.snowflake.role, loaded.snowflake.warehouse):
        store, found = _read(session, loaded, ledger, _choice(wanted, sweep_filter))
        rows = found.records
        if rows[0]["open_transaction"] and session.has_open_transaction():
            raise StateError(OPEN_TRANSACTION)
        refuse_newer(rows[0]["format_version"])
        now = rows[0]["now"]
        runs = [run for run in _group(rows, now) if _same_target(run, target_table)]
        if wanted is not None:
            runs = _pick(runs, wanted, target_table, store)
        namespace = f"snowflake://{rows[0]['organization_name']}-{rows[0]['account_name']}".lower()
        yield Work(session, store, now, rows[0]["role_name"], namespace, runs)


def ended_before(lag: timedelta) -> str:
    """A sweep's filter for the runs that ended, with all their tries and windows, longer ago than this."""
    return f"R.LAST_END < DATEADD(MINUTE, -{lag // timedelta(minutes=1)}, SYSDATE())"


def _choice(wanted: Sequence[Mapping[str, str | None]] | None, sweep_filter: str) -> tuple[str, str]:
    """A cheap condition on the table of runs, and one on its rows (R) and what is stored of them (S)."""
    if wanted is None:
        kept = f'"finished_at_utc" > DATEADD(DAY, -{RETENTION_DAYS - 1}, SYSDATE())'
        return kept, f"{sweep_filter} AND S.FINAL_TRIES IS DISTINCT FROM R.TRIES"
    # A window's id starts with its parent's. Its siblings are read too, to tell whether it is the first.
    split = [str(run["run_id"]).split(":") for run in wanted]
    starts = dict.fromkeys(":".join(parts[: count + 1]) for parts in split for count in range(len(parts)))
    ids = values([start] for start in starts)
    return f'"run_id" IN ({ids}) OR "parent_run_id" IN ({ids})' if wanted else "FALSE", "TRUE"


def _read(
    session: Session, environment: Environment, ledger: Ledger, choice: tuple[str, str]
) -> tuple[EvidenceStore, Result]:
    store = EvidenceStore.of(environment)
    with suppress(MissingObjectError):
        return store, session.execute(_query(store, ledger, choice))
    store = EvidenceStore.find(session, environment)
    try:
        return store, session.execute(_query(store, ledger, choice))
    except MissingObjectError as error:
        raise StateError(
            f"No run is recorded in {store.database}.{store.schema}, or this role cannot read it. "
            f"Pass the environment that the runs use. {error}"
        ) from None


def _query(store: EvidenceStore, ledger: Ledger, choice: tuple[str, str]) -> str:
    same_run = 'OVER (PARTITION BY "run_id", "target_table")'
    # A parent_run_id may also be the author's own label for runs that are no windows.
    family = """IFF(STARTSWITH("run_id", "parent_run_id" || ':'), "parent_run_id", "run_id")"""
    stored = ledger.summary(store, 'SELECT "run_id" FROM R')
    return f"""WITH R AS (
SELECT "run_id", "target_table", "status", "started_at_utc", "finished_at_utc", "source_table", "source_name",
  "operation_metrics_json", {family} AS FAMILY,
  MIN("run_id") OVER (PARTITION BY {family}, "target_table") AS ELDEST,
  MAX("finished_at_utc") OVER (PARTITION BY {family}, "target_table") AS LAST_END,
  COUNT(*) {same_run} AS TRIES, COUNT_IF("status" = 'SUCCESS') {same_run} AS SUCCESSES
FROM {store.table("runs")} WHERE {choice[0]}
), CHOSEN AS (
SELECT R."run_id", R."target_table", "status", "started_at_utc", "finished_at_utc", "source_table", "source_name",
  FAMILY, ELDEST, S.FINGERPRINT, TO_JSON({QUERY_IDS}) AS QUERY_IDS,
  TRY_PARSE_JSON("operation_metrics_json"):query_tag IS NOT NULL AS OURS
FROM R LEFT JOIN ({stored}) AS S ON S."run_id" = R."run_id" AND S."target_table" = R."target_table"
WHERE {choice[1]}
)
SELECT * FROM (
SELECT SYSDATE() AS NOW, CURRENT_ROLE() AS ROLE_NAME, CURRENT_TRANSACTION() AS OPEN_TRANSACTION,
  CURRENT_ORGANIZATION_NAME() AS ORGANIZATION_NAME, CURRENT_ACCOUNT_NAME() AS ACCOUNT_NAME,
  (SELECT MAX("ctrl_schema_version") FROM {store.table("runs")}) AS FORMAT_VERSION
) AS CONTEXT LEFT JOIN CHOSEN ON TRUE
ORDER BY "started_at_utc", "run_id", "target_table\""""


def _group(rows: Iterable[Mapping[str, Any]], now: datetime) -> list[Run]:
    runs: dict[tuple[str, str], Run] = {}
    for row in rows:
        if row["run_id"] is None:
            continue
        key = (row["run_id"], row["target_table"])
        if key not in runs:
            tags = list(dict.fromkeys([key[0], row["family"] if row["eldest"] == key[0] else key[0]]))
            runs[key] = Run(RunResult(*key, row["family"], timedelta()), tags, True, row["fingerprint"])
        run = runs[key]
        run.ours = run.ours and bool(row["ours"])
        run.declared_source, run.source_name = row["source_table"], row["source_name"]
        ids = [one for one in json.loads(row["query_ids"] or "null") or () if one]
        run.tries.append(Try(row["status"], row["started_at_utc"], row["finished_at_utc"], ids))
        run.result.age = max(timedelta(), now - row["finished_at_utc"])
    return list(runs.values())


def _same_target(run: Run, target: str | None) -> bool:
    return target is None or plain(run.result.target).upper() == plain(target).upper()


def _pick(
    runs: Sequence[Run], wanted: Sequence[Mapping[str, str | None]], target: str | None, store: EvidenceStore
) -> list[Run]:
    by_id: dict[str | None, list[Run]] = {}
    for run in runs:
        for name in {run.result.run_id, run.result.family}:
            by_id.setdefault(name, []).append(run)
    matches = [[run for run in by_id.get(one["run_id"], ()) if _same_target(run, one["target"])] for one in wanted]
    # A run can fail before it reaches the evidence, and its result must not keep the others from being reconciled.
    absent = [one for one, found in zip(wanted, matches, strict=True) if not found and one["status"] != "FAILED"]
    if unknown := [repr(one["run_id"]) for one in absent]:
        raise StateError(
            f"{store.table('runs').dotted} has no {name_runs(unknown)}{f' for {target}' if target else ''}. "
            "Check the id and the environment. A dry run is not recorded."
        )
    picked = list(dict.fromkeys(run for found in matches for run in found))
    if expired := [run.result.run_id for run in picked if run.result.age.days >= RETENTION_DAYS]:
        raise StateError(f"Account Usage keeps {RETENTION_DAYS} days, which no longer covers {name_runs(expired)}.")
    return picked
