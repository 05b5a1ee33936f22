"""A CALL that outlives the session which submitted it."""

from __future__ import annotations

from typing import Any

from ..errors import SnowflakeError, SnowflakeUnavailableError
from ..session import Session, translated_errors
from ..sql.quoting import literal


def submit(session: Session, sql: str) -> str:
    """Start a statement and return its query id. The session needs ABORT_DETACHED_QUERY = FALSE."""
    with translated_errors(), session.connection.cursor() as cursor:
        cursor.execute_async(sql, _statement_params={"QUERY_TAG": session.tag})
        return str(cursor.sfqid)


def is_running(session: Session, query_id: str) -> bool:
    """Asking needs no warehouse."""
    with translated_errors():
        return bool(session.connection.is_still_running(session.connection.get_query_status(query_id)))


def value_of(session: Session, query_id: str) -> Any:
    """What a CALL that has ended returned, or its error."""
    try:
        with translated_errors(), session.connection.cursor() as cursor:
            cursor.get_results_from_sfqid(query_id)
            return cursor.fetchall()[0][0]
    except SnowflakeError as error:
        if error.errno in (None, -1):
            raise SnowflakeUnavailableError(f"Query {query_id} ended without a result: {error}") from None
        raise


def cancel(session: Session, query_id: str) -> None:
    session.tidy(f"SELECT SYSTEM$CANCEL_QUERY({literal(query_id)})")
