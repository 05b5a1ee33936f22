"""Which files an incremental source has loaded. The record commits with their rows."""

from __future__ import annotations

from typing import Any

from ...context import RunContext
from ...errors import Field, SourceError, StateError, option
from ...evidence import EvidenceRows, to_json
from ...planning.subtargets import uses_pipe
from ...sql.quoting import literal
from ...state.progress import RESET
from .places import File


def require_no_pipe(run: RunContext) -> None:
    """The ledger does not know the files that a pipe loads, so a run would load them again."""
    if not run.dry_run and (uses_pipe(run.contract) or run.feed.pipe):
        raise StateError(
            f"A pipe loads these files into {run.target.dotted}, and a run would double their rows. Deploy the "
            "contract with deploy-continuous. To go back to runs, give that command --remove, and take "
            "execution.preferred and the subtarget out of the contract."
        )


def new_files(run: RunContext, files: list[File], on_changed: str | None) -> list[File]:
    feed = run.feed
    if run.options.full_refresh:
        _require_still_staged(run, files)
    loaded = {
        one.name: one.version
        for one in sorted(run.stored.files)
        if one.feed == feed.id and one.commit >= feed.first_commit
    }
    changed = [file for file in files if loaded.get(file.name, file.version) != file.version]
    if changed:
        found = f"{len(changed)} files have changed since they were loaded, first {changed[0].name}."
        if on_changed in (None, "fail") or (on_changed == "reload" and run.contract.mode.traits.appends):
            raise SourceError(found, *_choices(run))
        run.warn("FILE_CHANGED", f"{found} They are {'ignored' if on_changed == 'ignore' else 'loaded again'}.")
    again = set() if on_changed == "ignore" else set(changed)
    return [file for file in files if file.name not in loaded or file in again]


def _choices(run: RunContext) -> tuple[str | Field, ...]:
    keep = option("on_changed_file", "ignore")
    if not run.contract.mode.traits.appends:
        return (
            " Set ",
            option("on_changed_file", "reload"),
            " to load them again, or ",
            keep,
            " to keep what was loaded.",
        )
    return (
        f" Appending them could double their rows. To load all files afresh, run `{run.command('run --full-refresh')}`."
        " If a rewritten file holds only new rows, set ",
        option("on_changed_file", "append"),
        ". To keep what was loaded, set ",
        keep,
        ".",
    )


def _require_still_staged(run: RunContext, files: list[File]) -> None:
    progress, feed = run.progress, run.progress.own_feed
    loaded = {one.name for one in run.stored.files if one.feed == feed.id and one.commit >= feed.first_commit}
    if progress.table_has_rows and (gone := sorted(loaded - {file.name for file in files})):
        raise progress.stop(
            f"A full refresh would lose the rows of {len(gone)} files that have left the stage, first {gone[0]}.",
            {RESET: "give those rows up, before the full refresh"},
            "Put the files back.",
        )


def add_to_ledger(rows: EvidenceRows, files: list[File], feed: str, commit: int) -> None:
    if files:
        listed = literal(to_json([[file.name, file.version] for file in files]))
        rows.add_query(
            "loaded_files",
            {"file_name": "GET(F.VALUE, 0)::VARCHAR", "file_version": "GET(F.VALUE, 1)::VARCHAR"},
            f"TABLE(FLATTEN(INPUT => PARSE_JSON({listed}))) AS F",
            feed=feed,
            commit_number=commit,
        )


def record_files(
    run: RunContext,
    files: list[File],
    place: str,
    metrics: dict[str, Any],
    rows: EvidenceRows,
    written: int | None = None,
    quarantined: int | None = None,
) -> None:
    """A pipe's files come without counts, which their own evidence holds."""
    commit = run.stored.next_commit
    add_to_ledger(rows, files, run.feed.id, commit)
    rows.add(
        "streams",
        stream_run_id=run.run_id,
        idempotency_key=run.idempotency_key,
        idempotency_policy=run.contract.idempotency_policy,
        target_catalog=run.target.database,
        target_layer=run.contract.layer,
        runtime_entrypoint=run.options.entrypoint,
        source_type=run.contract.source.kind,
        source_path=place,
        trigger="available_now",
        checkpoint_location=run.store.table("loaded_files").dotted,
        status="SUCCESS",
        started_at_utc=run.started,
        duration_seconds=round((run.now() - run.started).total_seconds(), 3),
        batches_processed=int(bool(files)),
        total_rows_read=metrics.get("file_rows", 0),
        total_rows_written=written,
        total_rows_quarantined=quarantined,
        batch_id=str(commit),
        batch_metrics_json=metrics,
        **run.options.correlation,
    )
