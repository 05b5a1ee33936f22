"""The lineage of runs as Snowflake saw it, from ACCESS_HISTORY."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..contracts import EnvironmentLike
from ..evidence import PRODUCER
from .flow import TRUNCATED, Flow, Origin
from .history import ACCESS_HISTORY, NoAccess, Row, hold_for, read_statements
from .lags import PATIENCE
from .ledger import Entry, Ledger, values
from .result import Reconciliation
from .runs import Run, Work, ended_before, open_work, plain
from .selection import RunsLike

EVENT_TYPE = "NATIVE_ACCESS_HISTORY"
_LEDGER = Ledger("lineage", "event_type", (EVENT_TYPE,), "event_json", "event_time_utc")
_UNAVAILABLE = "LINEAGE_UNAVAILABLE"
_ARRAYS = ("direct_objects_accessed", "base_objects_accessed", "objects_modified")
_WRITES = {"INSERT", "MULTI_TABLE_INSERT", "MERGE", "UPDATE", "DELETE", "COPY", "CREATE_TABLE_AS_SELECT"}


def reconcile_snowflake_access_history_lineage(
    *, session: Any, environment: EnvironmentLike | None = None, run_id: RunsLike | None = None, due_only: bool = False
) -> Reconciliation:
    """Record in ctrl_ingestion_lineage the objects and columns that runs really read. It is safe to repeat.

    :param session: A connector connection or a Snowpark session.
    :param environment: A mapping or a path. It says where the evidence is.
    :param run_id: A run's id, its result, or a list of these. By default every successful run that has no such event.
    :param due_only: With no `run_id`, leave out the runs of the last 3 hours, whose records may still be to come.
    """
    due = ended_before(ACCESS_HISTORY.lag) if due_only else "TRUE"
    with open_work(session, environment, _LEDGER, run_id, sweep_filter=f"R.SUCCESSES > 0 AND {due}") as work:
        succeeded = [run for run in work.runs if _committed(run) is not None]
        for run in set(work.runs).difference(succeeded):
            run.result.warnings["NO_LINEAGE"] = "It failed or was skipped, so no rows moved and nothing is recorded."
        statements = read_statements(work, succeeded)
        writes = {run: _writes(run, statements[run]) for run in work.ready(statements)}
        records = _read_records(work, writes)
        overdue = any(writes[run] and run.result.age >= ACCESS_HISTORY.lag for run in work.ready(writes))
        is_empty = overdue and not records and _has_no_row(work)
        for run in work.ready(writes):
            missing = [query_id for query_id in writes[run] if query_id not in records]
            if is_empty and missing and run.result.age >= ACCESS_HISTORY.lag:
                run.result.warnings[_UNAVAILABLE] = (
                    f"{ACCESS_HISTORY} has no row at all. It needs Enterprise Edition: on Standard Edition, "
                    "use the COMPLETE events that runs record themselves, and do not reconcile lineage."
                )
            elif missing and run.result.age < PATIENCE:
                hold_for(run, ACCESS_HISTORY, missing, len(writes[run]))
            elif missing:
                run.result.warnings["LINEAGE_INCOMPLETE"] = (
                    f"{ACCESS_HISTORY} still lacks query {missing[0]} after a day, so sources may be missing."
                )
        entries = {
            run: _entry(work, run, [records[query_id] for query_id in writes[run] if query_id in records])
            for run in work.ready(writes)
        }
        return work.record(_LEDGER, entries)


def _has_no_row(work: Work) -> bool:
    """Standard Edition has the view, and leaves it empty."""
    return not work.session.execute(f"SELECT 1 FROM {ACCESS_HISTORY} LIMIT 1").rows


def _committed(run: Run) -> list[str] | None:
    """The statements of the try that succeeded, if one did."""
    tries = [one for one in run.tries if one.status == "SUCCESS"]
    return [query_id for one in tries for query_id in one.query_ids] if tries else None


def _writes(run: Run, statements: Sequence[Row]) -> list[str]:
    """Those that moved rows, in the order they were sent. The INSERT of the evidence follows them and is not one."""
    moved = {row["query_id"] for row in statements if row["succeeded"] and row["kind"] in _WRITES}
    return [query_id for query_id in _committed(run) or () if query_id in moved]


def _read_records(work: Work, writes: Mapping[Run, Sequence[str]]) -> dict[str, Row]:
    ids = [[query_id] for own in writes.values() for query_id in own]
    columns = [f"TO_JSON({name}) AS {name}_json" for name in _ARRAYS]
    try:
        rows = ACCESS_HISTORY.read(work, writes, columns, f"QUERY_ID IN ({values(ids)})") if ids else []
    except NoAccess as denied:
        for run in writes:
            run.result.hold("NO_ACCESS", f"{denied} The view also needs Enterprise Edition.")
        return {}
    return {row["query_id"]: row | {name: json.loads(row[f"{name}_json"] or "[]") for name in _ARRAYS} for row in rows}


def _entry(work: Work, run: Run, records: Sequence[Row]) -> Entry:
    result = run.result
    flow = Flow(result.target, plain(run.declared_source).split(", ") if run.declared_source else (), work.store)
    for record in records:
        flow.add(record["base_objects_accessed"], record["objects_modified"])
    if any(f'"{TRUNCATED}"' in (record[f"{name}_json"] or "") for record in records for name in _ARRAYS):
        result.warnings["LINEAGE_TRUNCATED"] = "Snowflake cut an oversized record short, so columns may be missing."
    origin = flow.origin or Origin()
    result.sources = sorted(origin.objects)
    row = {
        "event_type": EVENT_TYPE,
        "source_table": ", ".join(result.sources) or None,
        "source_name": run.source_name,
        "namespace": work.namespace,
        "producer": PRODUCER,
    }
    # The view of a new account may only be late, so sweeps look again for a while.
    final = _UNAVAILABLE not in result.warnings or result.age >= PATIENCE
    event = _event(work, run, origin, records)
    return Entry(result.run_id, result.target, event, [row], len(run.tries) if final else None)


def _event(work: Work, run: Run, origin: Origin, records: Sequence[Row]) -> dict[str, Any]:
    """An OpenLineage run event. Snowflake's own records go in a facet, less the columns that the event has already."""
    target = {"namespace": work.namespace, "name": plain(run.result.target)}
    fields = {
        column: {
            "inputFields": [{"namespace": work.namespace, "name": name, "field": own} for name, own in sorted(pairs)]
        }
        for column, pairs in origin.columns.items()
        if pairs
    }
    native = [
        {"query_id": record["query_id"], "query_start_time": f"{record['started'].isoformat()}Z"}
        | {
            name: [{key: item[key] for key in sorted(item) if key != "columns"} for item in record[name]]
            for name in _ARRAYS
        }
        for record in records
    ]
    facet = {"declared_source": run.declared_source, "warnings": list(run.result.warnings), "access_history": native}
    return {
        "eventType": "OTHER",
        "eventTime": f"{(records[-1]['started'] if records else run.tries[-1].finished).isoformat()}Z",
        "producer": PRODUCER,
        "run": {"runId": run.result.run_id, "facets": {"contractforge": facet}},
        "job": target,
        "inputs": [{"namespace": work.namespace, "name": name} for name in run.result.sources],
        "outputs": [{**target, "facets": {"columnLineage": {"fields": fields}}}],
    }
