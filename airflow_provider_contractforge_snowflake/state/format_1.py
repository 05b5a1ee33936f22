"""The migration from format 1, which kept one row of JSON for each target in `cf_targets`.

A target is read from there until its first commit in format 2. That commit's transaction also retires the old row,
under format 1's own guard. So a crash leaves one format or the other, and of a run of the first release and one of
this release that race, only one commits.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from ..contracts import Contract
from ..errors import MissingObjectError
from ..evidence import PRODUCER, EvidenceRows, EvidenceStore
from ..session import Session
from ..sql import fragments
from ..sql.quoting import Table, literal
from ..sql.selection import INTERVAL_PARAMETERS, query_of
from ..sql.types import DataType
from .fingerprints import digest
from .models import Cache, Feed, Selection, TableState, TargetState

_RETIRED = "MOVED"
# Not JSON, so that nothing of the first release can take it for a state.
_NOTICE = "This state is now in cf_commits, in format 2. Upgrade airflow-provider-contractforge-snowflake."


def _table(evidence: EvidenceStore) -> Table:
    return Table(evidence.database, evidence.schema, "cf_targets")


def read(session: Session, evidence: EvidenceStore, target: Table | None) -> dict[str, tuple[int, TargetState, Cache]]:
    """The commit number, state and cache of each spelling of a target, or of all targets, that has not moved yet."""
    mine = f'UPPER("target_table") = UPPER({literal(str(target))})' if target else "TRUE"
    try:
        rows = session.execute(
            f'SELECT "target_table", "commit_number", "status", "memory_json" FROM {_table(evidence)} '
            f'WHERE {mine} ORDER BY "commit_number"'
        ).rows
    except MissingObjectError:
        return {}
    # First runs that raced each added a row, and one that found the table missing added a row without a memory.
    by_target: dict[str, list[tuple[int, str, str | None]]] = {}
    for name, commit, status, memory in rows:
        by_target.setdefault(name, []).append((int(commit), status, memory))
    states = {}
    for name, own in by_target.items():
        commit = own[-1][0]
        statuses = {status for number, status, _ in own if number == commit}
        if _RETIRED not in statuses:
            memory = json.loads(next((text for _, _, text in reversed(own) if text), "{}"))
            cache = Cache(names=memory.get("names", {}), file_width=memory.get("file_width", 0))
            states[name] = commit, _state(memory, commit, table_was_missing="CREATING" in statuses), cache
    return states


def _state(memory: Mapping[str, Any], commit: int, *, table_was_missing: bool) -> TargetState:
    return TargetState.model_validate(
        {
            **memory,
            "table": TableState(created="before it was dropped") if table_was_missing else None,
            "feeds": [_feed(entry) for entry in memory.get("feeds", ())],
            "first_commit": memory.get("epoch", 0),
            "format_1_commit": commit,
            "peer_feed": memory.get("peer_heir"),
        }
    )


def _feed(entry: Mapping[str, Any]) -> Feed:
    columns = entry.get("quarantined_columns", {})
    return Feed.model_validate(
        {
            **entry,
            "name": entry["key"] or entry["name"] or entry["label"],
            "selection": Selection(text=entry["selection"], arguments=entry["arguments"], format=1),
            "incremental": entry["keeps_progress"],
            # Backfills and windows kept lists of their own, which the target now stands in for.
            "watermark": entry.get("mark") and {**entry["mark"], "in_target": "before_windows" in entry},
            "has_rows": True,
            "quarantined_columns": {name: DataType(*parts) for name, parts in columns.items()},
        }
    )


def announce_move(rows: EvidenceRows) -> None:
    """The first release looks here for a newer format, and stops if it finds one."""
    rows.add("metadata", component=f"{PRODUCER} migration")


def retire(session: Session, evidence: EvidenceStore, target: Table, commit: int) -> bool:
    """Returns False if a run of the first release has committed since `commit`. Otherwise none can any more."""
    table, mine = _table(evidence), f'"target_table" = {literal(str(target))}'
    return bool(
        session.execute(
            f'UPDATE {table} SET "commit_number" = {commit + 1}, "status" = {literal(_RETIRED)}, '
            f'"memory_json" = {literal(_NOTICE)} WHERE {mine} AND "commit_number" <= {commit} '
            f'AND NOT EXISTS (SELECT 1 FROM {table} AS G WHERE G.{mine} AND G."commit_number" > {commit})'
        ).count("updated")
    )


def fingerprints(contract: Contract, parameters: Mapping[str, object]) -> tuple[Selection, list[str]]:
    """A contract's selection and outputs as format 1 made them, from the SQL that sqlglot generates."""
    source, query = contract.source, query_of(contract)
    if query:
        tables = fragments.tables_in(query)
        tables += [name for kind, name in fragments.PLACEHOLDER.findall(query) if kind != "param"]
    else:
        reference = source.reference and source.reference.key
        place = reference or source.table or source.path or source.options.get("stage") or digest(source.http_url)
        tables = [str(place)]
    tree, clauses = fragments.parse(query) if query else None, query
    if tree:
        picking = [name for name in sorted(fragments.parameters_in(query)) if fragments.picks(query, name) != []]
        lines = [*map(_generated, tree.find_all(*fragments.CLAUSES)), *(f"{{{{ param:{name} }}}}" for name in picking)]
        clauses = "\n".join(lines)
    parts = [clauses, contract.filter_expression, source.path, source.options.get("pattern"), source.http_url]
    parts += [source.request.get("params"), *filter(None, map(source.request.get, ("json", "body")))]
    text = "\n".join(str(part or "") for part in parts)
    arguments = {name: parameters.get(name) for name in sorted(fragments.parameters_in(text) - INTERVAL_PARAMETERS)}
    selection = Selection(
        text=digest([sorted(map(str.upper, tables)), text]), arguments=digest(arguments) if arguments else "", format=1
    )
    selects = tree.find_all(exp.Select) if tree else ()
    outputs: list[object] = [_generated(item) for select in selects for item in select.expressions]
    outputs += [*contract.transform.derive.items(), *contract.column_mapping.items()]
    outputs += [name.upper() for name in contract.select_columns]
    for step in contract.effective_shape.arrays if contract.effective_shape else ():
        outputs.append(
            " ".join(f"{name}={getattr(step, name)!r}" for name in ("path", "mode", "alias", "allow_cartesian"))
        )
    return selection, [digest(output)[:8] for output in outputs]


def _generated(node: exp.Expr) -> str:
    return node.sql("snowflake", normalize=True, comments=False)
