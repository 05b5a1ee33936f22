"""One small interface over a connector connection or a Snowpark session."""

from __future__ import annotations

import json
import logging
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from .environments.placement import Placement
from .errors import MissingObjectError, SnowflakeError, SnowflakeUnavailableError, SourceError, StatementError
from .sql.described import column_of_table, type_of_result
from .sql.quoting import Names, like_clause, literal, new_name, quote
from .sql.types import Column

if TYPE_CHECKING:
    from .contracts import Environment

log = logging.getLogger(__name__)

A = TypeVar("A")
B = TypeVar("B")

MAX_TAG_LENGTH = 2000
LOCK_WAIT_ERRNO = 625
_MISSING_ERRNOS = {2003, 2043}
_MAX_QUEUE_SECONDS = 3600
_NO_FILE_ERRNO = 253006
_FILES_PER_GET = 200
# An incident, a cancellation, a lock wait, a time limit, a closed or failed request, an expired session.
_TRANSIENT_ERRNOS = {603, 604, LOCK_WAIT_ERRNO, 630, 250002, 250003, 390111, 390112, 390114}
# No statement takes a session's schema away again. So a connection notes where creating one put it, and where it was.
_DISPLACED = "_contractforge_displaced"


@dataclass(frozen=True)
class Result:
    """What a statement returned."""

    query_id: str
    columns: list[str]
    rows: list[tuple[Any, ...]]

    @property
    def records(self) -> list[dict[str, Any]]:
        """The rows by lower-case column name."""
        names = [name.lower() for name in self.columns]
        return [dict(zip(names, row, strict=True)) for row in self.rows]

    def count(self, action: str) -> int:
        """Rows `inserted`, `updated` or `deleted`. Snowflake leaves out the actions that a statement lacks."""
        return int(self.records[0].get(f"number of rows {action}", 0))


@contextmanager
def translated_errors() -> Iterator[None]:
    """Turn the connector's errors into ours, which say whether trying again can help."""
    from snowflake.connector import errors

    try:
        yield
    except errors.Error as error:
        rejected = isinstance(error, errors.DatabaseError | errors.ForbiddenError) and not isinstance(
            error, errors.OperationalError | errors.InternalError
        )
        kind: type[SnowflakeError] = MissingObjectError if error.errno in _MISSING_ERRNOS else StatementError
        if not rejected or error.errno in _TRANSIENT_ERRNOS:
            kind = SnowflakeUnavailableError
        # No chaining: a run masks sensitive values in this message, and the cause would print them again.
        raise kind(str(error), errno=error.errno, query_id=error.sfqid) from None


def _queue_is_full(error: BaseException) -> bool:
    """Snowflake lets 20 statements wait for one table's lock. A wait that times out has the same number."""
    return isinstance(error, SnowflakeError) and error.errno == LOCK_WAIT_ERRNO and "waiters" in str(error)


def query_tag(**fields: object) -> str:
    """The structured QUERY_TAG. Later fields are left out if the tag would pass Snowflake's limit."""
    tag: dict[str, object] = {"product": "contractforge", "adapter": "snowflake", **fields}
    while len(text := json.dumps(tag, separators=(",", ":"))) > MAX_TAG_LENGTH:
        tag.popitem()
    return text


class Session:
    """Sends statements one by one, each with a query tag, and leaves the caller's session settings alone.

    :param session: A connector connection, a Snowpark session, or another `Session` to share a connection with.
    :param tag: The QUERY_TAG of every statement, from `query_tag`.
    """

    def __init__(self, session: Any, tag: str | None = None) -> None:
        self.raw: Any = session.raw if isinstance(session, Session) else session
        self._snowpark: Any = None if hasattr(self.raw, "cursor") else self.raw
        # Snowpark sends its own statements through this connection's cursor, inside procedures too.
        self.connection: Any = self.raw if self._snowpark is None else self._snowpark.connection
        self._asked: dict[str, str | None] = session._asked if isinstance(session, Session) else {}
        self.tag = tag or query_tag()
        self.query_ids: list[str] = []
        self.statement_count = 0
        self._began = 0
        self._anticipated: dict[tuple[str, str], Future[list[Column]]] = {}

    @property
    def _in_procedure(self) -> bool:
        """The test by which Snowpark, too, knows that it runs inside Snowflake."""
        from snowflake.connector.description import PLATFORM

        return self._snowpark is not None and PLATFORM == "XP"

    def _current(self, kind: str) -> str | None:
        """The connector knows this without asking, except that in a procedure it may not have been told."""
        name: str | None = getattr(self.connection, kind)
        if name is None and self._in_procedure and kind not in self._asked:
            self._asked[kind] = self.execute(f"SELECT CURRENT_{kind.upper()}()").rows[0][0]
        return name or self._asked.get(kind)

    @property
    def namespace(self) -> tuple[str | None, str | None]:
        """The exact names of the current database and schema, as the caller chose them."""
        current = self._current("database"), self._current("schema")
        forced, chosen = vars(self.connection).get(_DISPLACED, (None, current))
        return chosen if current == forced else current

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        self.statement_count += 1
        with translated_errors(), self.connection.cursor() as cursor:
            yield cursor

    @contextmanager
    def user_cursor(self) -> Iterator[Any]:
        """A cursor for the user's own code. Its statements are tagged and counted like ours, and its errors are raw."""
        with self.connection.cursor() as cursor:
            send = cursor.execute

            def execute(*arguments: Any, **options: Any) -> Any:
                options["_statement_params"] = {**(options.get("_statement_params") or {}), "QUERY_TAG": self.tag}
                self.statement_count += 1
                try:
                    return send(*arguments, **options)
                finally:
                    self.query_ids += [cursor.sfqid] if cursor.sfqid and cursor.sfqid not in self.query_ids else []

            cursor.execute = execute
            yield cursor

    def execute(self, sql: str, **options: Any) -> Result:
        """A statement that a full lock queue turns away has done nothing, and is sent again in its transaction."""
        from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random_exponential

        resending = Retrying(
            retry=retry_if_exception(_queue_is_full),
            stop=stop_after_delay(_MAX_QUEUE_SECONDS),
            wait=wait_random_exponential(0.1, 10),
            reraise=True,
        )
        return resending(self._send, sql, **options)

    def _send(self, sql: str, **options: Any) -> Result:
        try:
            with self._cursor() as cursor:
                cursor.execute(sql, _statement_params={"QUERY_TAG": self.tag}, **options)
                result = Result(cursor.sfqid, [column[0] for column in cursor.description or ()], cursor.fetchall())
        except SnowflakeError as error:
            self.query_ids += [error.query_id] if error.query_id else []
            raise
        self.query_ids.append(result.query_id)
        log.debug("Query %s: %s", result.query_id, sql.split(maxsplit=1)[0])
        return result

    def describe(self, query: str) -> list[Column]:
        """The columns of a query, which is compiled and not run."""
        return self.anticipated(query) or self._describe(query)

    def anticipated(self, query: str | None) -> list[Column] | None:
        asked = self._anticipated.get(("query", query or ""))
        return asked.result() if asked else None

    def _describe(self, query: str) -> list[Column]:
        with self._cursor() as cursor:
            # Only the form that Snowpark calls tells a vector's element type and dimension.
            describe = getattr(cursor, "_describe_internal", cursor.describe)
            described = describe(query, _statement_params={"QUERY_TAG": self.tag})
        return columns_of(described)

    def table_columns(self, table: object) -> list[Column]:
        """The columns of a table or view, with their constraints, comments and masking policies."""
        asked = self._anticipated.pop(("table", str(table)), None)
        return asked.result() if asked else self._table_columns(str(table))

    def _table_columns(self, table: str) -> list[Column]:
        return [column_of_table(row) for row in self.execute(f"DESC TABLE {table}").records]

    @contextmanager
    def anticipating(self, table: object, query: str | None) -> Iterator[None]:
        """Ask at once for the columns that the block is likely to want. A table's answer serves only the first time."""
        if self._snowpark is not None:
            yield
            return
        with ThreadPoolExecutor(2) as pool:
            self._anticipated["table", str(table)] = pool.submit(self._table_columns, str(table))
            if query:
                self._anticipated["query", query] = pool.submit(self._describe, query)
            try:
                yield
            finally:
                self._anticipated.clear()

    def anticipates(self, table: object) -> bool:
        return ("table", str(table)) in self._anticipated

    def list_names(self, kind: str, scope: str = "ACCOUNT", like: str | None = None) -> list[str]:
        """The names that `SHOW <kind>` lists. `like` ignores case and may let more through."""
        pattern = "" if like is None else like_clause(like)
        scope = "" if scope == "ACCOUNT" else f" IN {scope}"
        return [row["name"] for row in self.execute(f"SHOW TERSE {kind}{pattern}{scope}").records]

    def find_schema(self, database: str, schema: str) -> tuple[str, str, bool]:
        """The exact names behind a declared schema, and whether it exists. Missing parts are spelled as new."""
        found_database, found = self.find(database, schema)
        return found_database or new_name(database), found or new_name(schema), found is not None

    def find(self, *declared: str) -> list[str | None]:
        """The exact names of a database, its schema and perhaps an object there. None for each that is missing."""
        kinds, usual = ("DATABASES", "SCHEMAS", "OBJECTS"), [new_name(part) for part in declared]

        def listed(within: Sequence[str]) -> list[str]:
            scope = f"{('DATABASE', 'SCHEMA')[len(within) - 1]} {quote(*within)}" if within else "ACCOUNT"
            return self.list_names(kinds[len(within)], scope, declared[len(within)])

        def guessed(level: int) -> list[str] | None:
            with suppress(StatementError):
                return listed(usual[:level])
            return None

        # Most names are spelled as usual, so all levels are asked for at once.
        answers = self.all_at_once([partial(guessed, level) for level in range(len(declared))])
        found: list[str] = []
        for part, answer in zip(declared, answers, strict=True):
            names = answer if answer is not None and found == usual[: len(found)] else listed(found)
            if (name := Names(names).find(part)) is None:
                break
            found.append(name)
        return [*found, *[None] * (len(declared) - len(found))]

    def create_schema(self, database: str, schema: str, with_database: bool, with_schema: bool = True) -> None:
        """Create what is missing and allowed. IF NOT EXISTS alone would need the privilege even when it exists."""
        chosen = self.namespace
        before, created = [name for name in chosen if name], None
        try:
            if with_database and database not in self.list_names("DATABASES", like=database):
                created = self.execute(f"CREATE DATABASE IF NOT EXISTS {quote(database)}")
            if with_schema and schema not in self.list_names("SCHEMAS", f"DATABASE {quote(database)}", schema):
                created = self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(database, schema)}")
        finally:
            # Snowflake makes a new database or schema the session's, where the user's unqualified names would go.
            if created and before:
                self.execute(f"USE {'SCHEMA' if before[1:] else 'DATABASE'} {quote(*before)}")
            if created and not all(chosen):
                vars(self.connection)[_DISPLACED] = (self._current("database"), self._current("schema")), chosen

    def all_at_once(self, steps: Sequence[Callable[[], A]]) -> list[A]:
        if not steps[1:]:
            return [step() for step in steps]
        first, others = self.concurrently(steps[0], partial(self.all_at_once, steps[1:]))
        return [first, *others]

    def concurrently(self, first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
        """Overlap the round trips of two independent steps. Procedures have no threads to rely on."""
        if self._snowpark is not None:
            return first(), second()
        pool = ThreadPoolExecutor(1)
        later = pool.submit(second)
        pool.shutdown(wait=False)
        try:
            return first(), later.result()
        except BaseException as error:
            # A statement that arrived after the caller's ROLLBACK would commit by itself.
            while not (isinstance(error, Exception) or later.done()):
                self.cancel()
                wait([later], timeout=1)
            wait([later])
            raise

    @contextmanager
    def transaction(self, meanwhile: Callable[[], object] | None = None) -> Iterator[None]:
        """Commit the block or undo all of it. Snowflake keeps a transaction open after a failed statement.

        :param meanwhile: Sends only queries, which may run beside BEGIN. The block starts once it has returned.
        """
        try:
            if meanwhile:
                self.concurrently(meanwhile, lambda: self.execute("BEGIN"))
            else:
                self.execute("BEGIN")
            self._began = len(self.query_ids)
            yield
            self.execute("COMMIT")
        except BaseException as error:
            if not isinstance(error, Exception):
                self.cancel()
            self.try_execute("ROLLBACK")
            raise

    @property
    def ids_in_transaction(self) -> list[str]:
        """The query ids of the statements since the last BEGIN."""
        return self.query_ids[self._began :]

    def has_open_transaction(self) -> bool:
        """Asked alone, since a query that reads a table has a transaction of its own, which might show."""
        return bool(self.execute("SELECT CURRENT_TRANSACTION()").rows[0][0])

    def ignores_quoted_case(self) -> bool:
        """Whether QUOTED_IDENTIFIERS_IGNORE_CASE is set, which upper-cases quoted names too."""
        return self.execute('SELECT 1 AS "a"').columns == ["A"]

    def execute_committed(self, sql: str, *, alone: bool = False) -> Result:
        """Send one DML statement and make it last, whatever the session's AUTOCOMMIT.

        :param alone: No transaction is open, so under AUTOCOMMIT the statement needs no COMMIT.
        """
        result = self.execute(sql)
        # The connector keeps what Snowflake reports of that setting, and goes by it when a connection is closed.
        if not (alone and getattr(self.connection, "_session_parameters", {}).get("AUTOCOMMIT") is True):
            self.execute("COMMIT")
        return result

    def require_account(self, environment: Environment) -> None:
        """Refuse an environment that is for another account. The connector knows its own without asking."""
        if environment.snowflake.account and not self._in_procedure:
            Placement.of(environment).require_account(getattr(self.connection, "account", None))

    @contextmanager
    def using(self, role: str | None, warehouse: str | None) -> Iterator[None]:
        """Switch to a declared role and warehouse, if the session has others, and back afterwards."""
        with ExitStack() as undo:
            for kind, declared in (("role", role), ("warehouse", warehouse)):
                current = declared and self._current(kind)
                if declared and new_name(declared) not in (current, current and new_name(current)):
                    if self._in_procedure:
                        raise StatementError(
                            f"The run asks for the {kind} {declared}, but the procedure was called with "
                            f"{current} and cannot switch. Call it, or deploy its task, with that {kind}."
                        )
                    try:
                        self.execute(f"USE {kind.upper()} {quote(new_name(declared))}")
                    except StatementError as error:
                        advice = "Check its name in the contract or the environment, and that it is granted."
                        error.reword(f"The {kind} {declared} cannot be used. {advice} ", error.text)
                        raise
                    if current:
                        undo.callback(self.try_execute, f"USE {kind.upper()} {quote(current)}")
            yield

    def try_execute(self, sql: str) -> None:
        """Send a statement that tidies up, whose failure must not hide how the work itself ended."""
        try:
            self.execute(sql)
        except SnowflakeError as error:
            log.warning("%s failed: %s", sql, error)

    def cancel(self) -> None:
        """Stop whatever this session is running. Safe to call from a signal handler or another thread."""
        self.try_execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(self.connection.session_id)})")

    def put(self, content: IO[bytes], location: str) -> None:
        """Upload a stream, uncompressed, as the file `@stage/path/name`, replacing one that is there."""
        if self._in_procedure:
            self._snowpark.file.put_stream(content, location, auto_compress=False, overwrite=True)
            return
        folder, name = posixpath.split(location)
        self.execute(
            f"PUT {literal('file://' + name)} {literal(folder + '/')} AUTO_COMPRESS = FALSE OVERWRITE = TRUE",
            file_stream=content,
        )

    def put_folder(self, folder: Path, location: str) -> None:
        """Upload the files in a folder, as they are, to `@stage/path/`."""
        if not self._in_procedure:
            files = literal(f"file://{folder.as_posix()}/*")
            self.execute(f"PUT {files} {literal(location)} AUTO_COMPRESS = FALSE OVERWRITE = TRUE")
            return
        for path in folder.iterdir():
            with path.open("rb") as content:
                self.put(content, location + path.name)

    def get(self, location: str) -> bytes:
        """Download exactly the file `@stage/path/name`, though a stage path is a prefix."""
        return self.get_files([location], required=True)[location]

    def get_files(self, locations: Sequence[str], *, required: bool = False) -> dict[str, bytes]:
        """Those of these exact files that exist. Names in one folder that start alike share a request."""
        groups: dict[tuple[str, str], list[str]] = {}
        for folder, name in map(posixpath.split, dict.fromkeys(locations)):
            groups.setdefault((folder, name.partition(".")[0]), []).append(name)
        download = self._read_streams if self._in_procedure else self._download
        files = {
            f"{folder}/{name}": content
            for (folder, _), names in groups.items()
            for at in range(0, len(names), _FILES_PER_GET)
            for name, content in download(folder, names[at : at + _FILES_PER_GET])
        }
        if required and (missing := [location for location in locations if location not in files]):
            raise SourceError(f"There is no file {missing[0]}. Publish it, or check the path's letter case.")
        return files

    def _download(self, folder: str, names: list[str]) -> list[tuple[str, bytes]]:
        paths = "|".join(re.escape(f"{folder}/{name}".partition("/")[2]) for name in names)
        location = posixpath.join(folder, posixpath.commonprefix(names))
        with tempfile.TemporaryDirectory() as local:
            try:
                self.execute(
                    f"GET {literal(location)} {literal(f'file://{local}/')} PATTERN = {literal(f'(.*/)?({paths})')}"
                )
            except SnowflakeError as error:
                if error.errno != _NO_FILE_ERRNO:
                    raise
            return [(name, Path(local, name).read_bytes()) for name in names if Path(local, name).is_file()]

    def _read_streams(self, folder: str, names: list[str]) -> Iterator[tuple[str, bytes]]:
        """A procedure cannot send GET, and its errors do not tell a missing file from one that it may not read."""
        from snowflake.connector.errors import Error
        from snowflake.snowpark.exceptions import SnowparkClientException

        for name in names:
            try:
                yield name, self._snowpark.file.get_stream(f"{folder}/{name}").read()
            except (Error, SnowparkClientException) as error:
                raise SourceError(f"{folder}/{name} cannot be read: {error}") from None


def columns_of(description: Sequence[Any]) -> list[Column]:
    """The columns in a cursor's description."""
    from snowflake.connector.constants import FIELD_ID_TO_NAME

    return [Column(column.name, type_of_result(column, FIELD_ID_TO_NAME)) for column in description]
