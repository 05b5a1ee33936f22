"""Snowflake's transactions on DuckDB's.

DuckDB gives snapshots where Snowflake gives read committed, so a transaction that touches a table changed since its
snapshot carries its own writes over to a new one. DuckDB has no savepoints either, so after a failed statement the
earlier ones are run again; when that might give other rows, the transaction is aborted loudly instead.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import duckdb

from . import errors
from .catalog import Table
from .locks import Mode
from .sql.values import quote, volatile

if TYPE_CHECKING:
    from .session import Session
    from .statement import Statement

Rows = list[tuple[Any, ...]]
Run = Callable[[str], Rows]
# DuckDB numbers uncommitted rows from here.
_UNCOMMITTED = 36028797018960000


class Transaction:
    """A session's DuckDB connection and whatever it has not yet committed. ``id`` is set while one is open."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.mutex = threading.RLock()
        self.running: Statement | None = None
        self.connection = session.account.storage.cursor()
        self._locks = session.account.locks
        self._zone = ""
        self._reset()

    def _reset(self) -> None:
        self.id: int | None = None
        self._snapshot: int | None = None
        self._aborted: str | None = None
        self._written: dict[Table, Mode] = {}
        # For each changed table, the last committed row that the snapshot holds.
        self._last_row: dict[Table, int] = {}
        # What to run again after a failure (zone, SQL, carried rows), and the tables that its outcome depends on.
        self._redo: list[tuple[str, str, Any]] = []
        self._depends: set[Table] = set()
        self._depends_since = 0

    def _execute(self, zone: str, sql: str, carried: Any = None) -> Rows:
        try:
            if zone != self._zone:
                self.connection.execute(f"SET SESSION TimeZone = {quote(zone)}")
                self._zone = zone
            if carried is not None:
                self.connection.register("carried", carried)
            return self.connection.execute(sql).fetchall()
        except duckdb.Error as error:
            self._undo()
            raise errors.from_duckdb(error) from error

    def _run(self, statement: Statement, sql: str) -> Rows:
        self.running = statement
        try:
            statement.check()
            return self._execute(statement.parameters["TIMEZONE"], sql)
        finally:
            self.running = None

    def _start(self) -> None:
        self._snapshot = self._locks.version
        self.connection.begin()

    def _undo(self) -> None:
        if self._snapshot is not None:
            self._snapshot = None
            with suppress(duckdb.TransactionException):
                self.connection.rollback()

    def _repair(self) -> None:
        if self._snapshot is None and self._redo and not self._aborted:
            with self._locks.commit:
                changed = any(self._locks.changed.get(table, 0) > self._depends_since for table in self._depends)
                repeatable = not changed and not any(volatile(sql) for _, sql, _ in self._redo)
                if repeatable:
                    self._start()
                    for step in self._redo:
                        self._execute(*step)
            if not repeatable:
                self.abandon("one of its statements failed, and the local Snowflake cannot repeat the earlier ones")
        if self._aborted:
            raise errors.SqlError(671, f"The transaction was aborted because {self._aborted}. Run ROLLBACK.", "25000")

    def _refresh(self, statement: Statement, wanted: Mapping[Table, Mode]) -> None:
        """Make sure that the statement sees everything committed before it."""
        statement.check_definitions([*statement.compiler.reads, *wanted])
        self._repair()
        if self._snapshot is None:
            return
        read = [*statement.compiler.reads, *(table for table, mode in wanted.items() if mode > Mode.INSERT)]
        versions = [self._locks.changed.get(t, 0) for t in read] + [self._locks.defined.get(t, 0) for t in wanted]
        if max(versions, default=0) > self._snapshot:
            self._carry_over()

    def _carry_over(self) -> None:
        redo: list[tuple[str, str, Any]] = []
        for table in self._written:
            last = self._last_row.get(table)
            mine = f"SELECT * FROM {table.id} WHERE rowid >= {_UNCOMMITTED if last is None else 0}"
            if last is not None:
                redo.append((self._zone, f"DELETE FROM {table.id} WHERE rowid <= {last}", None))
            redo.append(
                (self._zone, f"INSERT INTO {table.id} FROM carried", self.connection.sql(mine).to_arrow_table())
            )
        with self._locks.commit:
            self._undo()
            self._redo, self._depends, self._depends_since = redo, set(self._last_row), self._locks.version
            self._start()
            for table in self._last_row:
                self._mark_last_row(table)
            for step in redo:
                self._execute(*step)

    def _mark_last_row(self, table: Table) -> None:
        sql = f"SELECT coalesce(max(rowid), -1) FROM {table.id} WHERE rowid < {_UNCOMMITTED}"
        self._last_row[table] = self._execute(self._zone, sql)[0][0]

    def read(self, statement: Statement, sql: str) -> Rows:
        with self.mutex:
            self._refresh(statement, {})
            return self._run(statement, sql)

    @contextmanager
    def _locked(self, statement: Statement, wanted: Mapping[Table, Mode]) -> Iterator[None]:
        try:
            while True:
                with self.mutex:
                    statement.check()
                    if self._locks.take(self, wanted):
                        self._locks.leave(statement)
                        yield
                        return
                with statement.unlocked():
                    self._locks.wait(statement, wanted)
        finally:
            self._locks.leave(statement)

    @contextmanager
    def write(self, statement: Statement, wanted: Mapping[Table, Mode]) -> Iterator[Run]:
        """One atomic write. Outside a transaction it commits."""
        steps: list[tuple[str, str, Any]] = []

        def run(sql: str) -> Rows:
            if not sql.startswith("SELECT"):
                steps.append((statement.parameters["TIMEZONE"], sql, None))
            return self._run(statement, sql)

        with self._locked(statement, wanted):
            if not statement.session.parameters["AUTOCOMMIT"] and not statement.is_ddl:
                self.begin()
            try:
                self._enter(statement, wanted)
                statement.record.transaction_id = self.id or next(self.session.account.serial)
                yield run
            except BaseException:
                if self.id is None:
                    self.rollback()
                elif steps:
                    self._undo()
                raise
            self._redo += steps
            self._depends.update(statement.compiler.reads, self._last_row)
            self._written.update({table: max(mode, self._written.get(table, mode)) for table, mode in wanted.items()})
            if self.id is None:
                self.commit()

    def _enter(self, statement: Statement, wanted: Mapping[Table, Mode]) -> None:
        self._refresh(statement, wanted)
        if self._snapshot is None:
            self._depends_since = self._locks.version
            self._last_row.clear()
            self._start()
        for table, mode in wanted.items():
            if self.id and mode == Mode.CHANGE and table not in self._last_row:
                self._mark_last_row(table)

    def begin(self) -> None:
        with self.mutex:
            self.id = self.id or next(self.session.account.serial)

    def commit(self) -> None:
        with self.mutex:
            if self.id is None and self._snapshot is None:
                return
            try:
                self._repair()
                self._publish()
            except errors.SqlError:
                self.rollback()
                raise
            written = list(self._written)
            self._reset()
            try:
                for family in self.session.account.families:
                    family.committed(self.session, written)
            finally:
                self._locks.release(self)

    def _publish(self) -> None:
        if self._snapshot is None:
            return
        with self._locks.commit:
            self._execute(self._zone, "COMMIT")
            self._locks.version += 1
            for table, mode in self._written.items():
                self._locks.changed[table] = self._locks.version
                if mode == Mode.DEFINE:
                    self._locks.defined[table] = self._locks.version

    def rollback(self) -> None:
        with self.mutex:
            self._undo()
            self._reset()
            for family in self.session.account.families:
                family.rolled_back(self.session)
            self._locks.release(self)

    def abandon(self, reason: str) -> None:
        """Roll back, and fail the session's statements until it ends the transaction itself."""
        with self.mutex:
            open_id = self.id
            self.rollback()
            if open_id:
                self.id, self._aborted = open_id, reason
