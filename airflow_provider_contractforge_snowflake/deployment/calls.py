"""A CALL that outlives the session which submitted it."""

from __future__ import annotations

from contextlib import nullcontext, suppress
from typing import Any

from ..errors import SnowflakeError, SnowflakeUnavailableError
from ..runtime.procedure import recording_interruption
from ..session import Session, translated_errors
from ..sql.quoting import literal


def submit(session: Session, sql: str) -> str:
    """Start a statement and return its query id. The session needs ABORT_DETACHED_QUERY = FALSE."""
    with translated_errors(), session.connection.cursor() as cursor:
        cursor.execute_async(sql, _statement_params={"QUERY_TAG": session.tag})
        return str(cursor.sfqid)


def is_running(session: Session, query_id: str) -> bool:
    """Asking needs no warehouse."""
    try:
        with translated_errors():
            status = session.connection.get_query_status_throw_if_error(query_id)
    except SnowflakeError as error:
        # The connector also calls it a failed query when it is this session that has expired.
        if error.query_id == query_id and error.errno not in (None, -1):
            return False
        raise SnowflakeUnavailableError(f"The status of query {query_id} is unknown: {error}") from None
    return bool(session.connection.is_still_running(status))


def answer_of(session: Session, query_id: str, request: str | None) -> Any:
    """What a CALL that has ended returned, or its error. The run of one that was cut short is recorded."""
    # A task that 0.1.0 deferred has no request.
    recording = recording_interruption(session, request) if request else nullcontext()
    with recording, translated_errors(), session.connection.cursor() as cursor:
        cursor.get_results_from_sfqid(query_id)
        return cursor.fetchall()[0][0]


def cancel(session: Session, query_id: str, request: str | None = None) -> None:
    session.try_execute(f"SELECT SYSTEM$CANCEL_QUERY({literal(query_id)})")
    if request:
        # This waits for the CALL to end, which it may yet do well.
        with suppress(SnowflakeError):
            answer_of(session, query_id, request)
