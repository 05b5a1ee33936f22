"""From one attempt to one result: repeats, races, lost replies and the evidence of failure."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import Any

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_incrementing, wait_random_exponential

from ..errors import (
    ConcurrentRunError,
    ContractForgeError,
    MissingObjectError,
    SnowflakeError,
    StateError,
    TransientError,
)
from ..evidence import EvidenceRows
from ..evidence.tables import TABLE_NAMES
from ..governance import Governor
from ..session import LOCK_WAIT_ERRNO
from .context import Run
from .load import Load
from .opening import open_state, read_target
from .records import Outcome, add_run_rows, failure_rows, result_of, safe_message

log = logging.getLogger(__name__)

# Each lost race means that another run committed, so only this many runs of one target at once can exhaust it.
MAX_RACES = 64
_ALREADY_SUCCEEDED = "idempotency_key_already_succeeded"


class Attempts:
    """Runs a contract until it has a result, and records a failure before raising it."""

    def __init__(self, run: Run, planning_status: str) -> None:
        self._run = run
        self._outcome = Outcome(planning_status)
        self._committed = False

    def result(self) -> dict[str, Any]:
        contract = self._run.contract
        backoff = 1 if contract.retry_backoff_seconds is None else contract.retry_backoff_seconds
        races = Retrying(
            retry=retry_if_exception(_lost_race),
            stop=stop_after_attempt(MAX_RACES),
            wait=wait_random_exponential(0.05, 5),
            before_sleep=lambda _: log.info("Another run of this target committed first; starting again."),
            reraise=True,
        )
        retries = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, TransientError)),
            stop=stop_after_attempt(contract.retry_attempts or 1),
            wait=wait_incrementing(backoff, backoff),
            reraise=True,
        )
        options, left_to_logout = self._run.options, False
        try:
            result: dict[str, Any] = retries(races, self._attempt_with_evidence)
            left_to_logout = options.logs_out and not options.slice
            return result
        except BaseException as error:
            self._record_failure(error)
            raise
        finally:
            if not left_to_logout:
                self._run.drop_temporary()

    def _attempt_with_evidence(self) -> dict[str, Any]:
        """A run notices that an evidence table was dropped only when it comes to write there."""
        run = self._run
        try:
            return self._attempt()
        except MissingObjectError as error:
            if run.dry_run or not any(name in str(error).lower() for name in TABLE_NAMES.values()):
                raise
        run.store.create_missing(run.session, run.environment)
        return self._attempt()

    def _attempt(self) -> dict[str, Any]:
        run = self._run
        run.drop_temporary()
        outcome = self._outcome = Outcome(self._outcome.planning_status)
        open_state(run)
        if run.state.first_result and not run.dry_run:
            return self._repeat(run.state.first_result)
        if run.state.run_with_same_key:
            return self._skip(run.state.run_with_same_key)
        load = Load(run, outcome)
        load.plan()
        try:
            load.execute()
        except SnowflakeError:
            if not (outcome.committing and self._commit_took_effect()):
                raise
        if run.dry_run:
            outcome.schema_changes = load.fit.changes + load.governor.changes
            return result_of(run, outcome, "DRY_RUN")
        self._finish(load.governor)
        return outcome.result

    def _commit_took_effect(self) -> bool:
        """The reply to COMMIT was lost. The run's own record, written in that transaction, says what became of it."""
        with suppress(SnowflakeError):
            open_state(self._run)
            return self._run.state.first_result is not None
        return False

    def _repeat(self, first_result: dict[str, Any]) -> dict[str, Any]:
        run = self._run
        log.info("Run %s has already committed. Nothing is loaded again, and this is its first result.", run.run_id)
        if run.options.on_repeat:
            run.options.on_repeat()
        self._committed = True
        if (run.contract.access or run.contract.annotations) and (columns := read_target(run)):
            governor = Governor(run.session, run.contract, run.target, run.context, committed=True)
            self._outcome.governor = governor
            governor.inspect(columns, columns, run.state.memory)
            # Grants must never run ahead of a policy that has come off since.
            governor.protect()
            self._finish(governor)
        return first_result

    def _skip(self, earlier: str) -> dict[str, Any]:
        run = self._run
        if run.contract.idempotency_policy == "fail_if_success":
            raise StateError(f"Run {earlier} already succeeded with the idempotency key {run.idempotency_key!r}.")
        result = result_of(run, self._outcome, "SKIPPED", skip_reason=_ALREADY_SUCCEEDED, skipped_by_run_id=earlier)
        if not run.dry_run:
            rows = run.evidence_rows()
            add_run_rows(run, self._outcome, rows, result)
            self._write(rows)
        return result

    def _finish(self, governor: Governor) -> None:
        self._committed = True
        rows = self._run.evidence_rows()
        try:
            governor.finish(rows)
        finally:
            self._write(rows)

    def _write(self, rows: EvidenceRows) -> None:
        if rows:
            self._run.session.execute_committed(rows.insert())

    def _record_failure(self, error: BaseException) -> None:
        run, outcome = self._run, self._outcome
        if not isinstance(error, Exception):
            run.session.cancel()
        message = safe_message(run, outcome, error)
        result = result_of(run, outcome, "FAILED", error_message=message)
        if isinstance(error, ContractForgeError):
            error.args = (message,)
        # A timeout or a kill carries the result too.
        vars(error)["result"] = result
        # Without a context the state was never read, so there may be no evidence that we can write to.
        if run.dry_run or not run.context:
            return
        try:
            self._write(failure_rows(run, outcome, error, result, ran=not self._committed))
        except SnowflakeError as unrecorded:
            log.warning("The failure could not be recorded in the evidence: %s", unrecorded)


def _lost_race(error: BaseException) -> bool:
    """Snowflake also turns away the 21st statement that waits for one table's lock."""
    too_many_waiters = isinstance(error, SnowflakeError) and error.errno == LOCK_WAIT_ERRNO and "waiters" in str(error)
    return isinstance(error, ConcurrentRunError) or too_many_waiters
