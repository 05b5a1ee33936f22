"""The first steps of a run: find the evidence and the target, and read what is known of them."""

from __future__ import annotations

from contextlib import suppress

from ..errors import MissingObjectError, StateError
from ..evidence import EvidenceStore, to_json
from ..evidence.state import Snapshot, TargetState, read_state, state_query
from ..governance import is_private
from ..sql.quoting import Table
from ..sql.types import Column
from .context import Run


def open_state(run: Run) -> None:
    """Set the run's store, target, state and clock. In steady state this takes one statement."""
    snapshot = _snapshot(run)
    if snapshot and snapshot.in_transaction:
        raise StateError("The session has an open transaction, which a run would commit. Commit or roll it back first.")
    targets = snapshot.targets if snapshot else {}
    key = to_json(run.target_parts)
    known = [name for name, state in targets.items() if state.memory.get("names", {}).get(key) == name]
    run.state = TargetState()
    run.aim_at(Table.parse(known[0]) if known else run.locate(run.target_parts))
    run.state = targets.get(str(run.target), run.state)
    run.state.memory.setdefault("names", {})[key] = str(run.target)
    if snapshot:
        if not run.context:
            run.started = snapshot.now
        run.set_clock(snapshot.now)
        run.context = snapshot.context
        run.scratch_schema = (run.store.database, run.store.schema)
    else:
        database, schema = run.session.namespace
        run.scratch_schema = (database, schema) if database and schema else (run.target.database, run.target.schema)


def _snapshot(run: Run) -> Snapshot | None:
    """None only on a dry run before any evidence exists."""
    # A parameter that the key lacks must stop the run here, and not when its record is written.
    declared_key = run.idempotency_key

    def read() -> Snapshot:
        key = declared_key if run.contract.idempotency_policy != "always_run" else None
        query = state_query(
            run.store, run.target, run.run_id, key, files=run.contract.source.kind == "incremental_files"
        )
        return read_state(run.session.execute(query).rows, run.run_id)

    with suppress(MissingObjectError):
        return read()
    guess, run.store = run.store, EvidenceStore.find(run.session, run.environment)
    if run.store != guess:
        with suppress(MissingObjectError):
            return read()
    if run.dry_run:
        return None
    if run.session.execute("SELECT CURRENT_TRANSACTION()").rows[0][0]:
        return Snapshot(run.now(), {}, in_transaction=True, targets={})
    run.store.create_missing(run.session, run.environment)
    return read()


def read_target(run: Run) -> list[Column] | None:
    """The target's columns, or None if there is no target."""
    with suppress(MissingObjectError):
        columns = run.session.table_columns(run.target)
        run.private |= is_private(columns, run.state.memory)
        return columns
    return None


def forget_dropped_target(run: Run, existing: list[Column] | None) -> None:
    """A target that was dropped starts over, even if the run that created it again died before its commit."""
    if existing is None or (run.state.creating and not run.session.execute(f"SELECT 1 FROM {run.target} LIMIT 1").rows):
        run.state.start_over()
