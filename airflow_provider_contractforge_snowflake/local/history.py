"""The earlier versions of tables' rows, which Time Travel reads.

Each transaction has a number, its *writer*. A row's hidden column ``born`` holds the writer that inserted or last
updated it, and the table ``commits`` says when each writer committed. Just before a commit, the rows that it removes or
updates are copied to the table's *archive*, with the writer as ``died``. So an insert copies nothing. Nor does emptying
a large table: that one is *retired* under another name, and an empty one takes its place.

The rows at a moment are then those that were not born after it, and that are either current or died after it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from . import errors
from .catalog import Table
from .datatypes import EPOCH

if TYPE_CHECKING:
    from .account import Account

_WRITER = "getvariable('writer')"
# DuckDB counts a byte's bits from the highest, and Arrow from the lowest.
_MIRRORED_AND_INVERTED = bytes(int(f"{byte:08b}"[::-1], 2) ^ 0xFF for byte in range(256))


def _micros(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def _moment(micros: int) -> datetime:
    return EPOCH + timedelta(microseconds=micros)


def _unset_bits(bitmap: bytes, size: int) -> Any:
    """The positions of the zeros among a DuckDB bit string's first bits, as an Arrow table."""
    import pyarrow as pa
    import pyarrow.compute as pc

    zeros = pa.Array.from_buffers(pa.bool_(), size, [None, pa.py_buffer(bitmap.translate(_MIRRORED_AND_INVERTED))])
    return pa.table({"position": pc.indices_nonzero(zeros)})


def _archive(table: Table) -> str:
    return f"{table.id}_archive"


def _columns(table: Table) -> str:
    return ", ".join(f"{column.slot} {column.type.storage}" for column in table.columns)


def _current(table: Table) -> str:
    return f"CREATE TABLE {table.id} ({_columns(table)}, born BIGINT DEFAULT {_WRITER})"


def _empty_archive(table: Table) -> str:
    return f"CREATE TABLE IF NOT EXISTS {_archive(table)} ({_columns(table)}, born BIGINT, died BIGINT)"


def creation(table: Table) -> list[str]:
    """The DuckDB statements that make a table."""
    if table.has_history:
        return [_current(table), _empty_archive(table), *(creation(table.errors) if table.errors else ())]
    temporary = "TEMP " if table.kind == "TEMPORARY" else ""
    return [f"CREATE {temporary}TABLE {table.id} ({_columns(table)})"]


def retirement(table: Table, writer: int) -> list[str]:
    return [f"ALTER TABLE {table.id} RENAME TO {table.id}_{writer}", _current(table)]


def commit_entry(writer: int, moment: datetime, tables: Iterable[Table], retired: Collection[Table]) -> str:
    rows = ", ".join(f"({writer}, '{table.id}', {_micros(moment)}, {table in retired})" for table in tables)
    return f"INSERT INTO commits VALUES {rows}"


class History:
    """It reads and writes on connections of its own, so it sees only what is committed."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._query("CREATE TABLE IF NOT EXISTS commits (writer BIGINT, id VARCHAR, micros BIGINT, retired BOOLEAN)")
        latest = self._query("SELECT id, max(micros) FROM commits GROUP BY id")
        self.last_commits = {table_id: _moment(micros) for table_id, micros in latest}
        for table in account.catalog.tables.values():
            if table.has_history and table.history_since is None:
                self._adopt(table)

    def _query(self, sql: str) -> list[tuple[Any, ...]]:
        with self._account.storage.cursor() as cursor:
            return cursor.execute(sql).fetchall()

    def _adopt(self, table: Table) -> None:
        """Start the history of a table that the first release made."""
        self._query(f"ALTER TABLE {table.id} ADD COLUMN IF NOT EXISTS born BIGINT DEFAULT 0")
        self._query(f"ALTER TABLE {table.id} ALTER born SET DEFAULT {_WRITER}; {_empty_archive(table)}")
        table.history_since = self._account.now()

    def archive(self, table: Table, writer: int, rows: range, surviving: bytes | None = None) -> None:
        """Copy the committed rows with these row ids, except those whose bit is set in ``surviving``."""
        if not rows or not self._account.catalog.retention(table):
            return
        sql = (
            f"INSERT INTO {_archive(table)} BY NAME SELECT *, {writer} AS died FROM {table.id} "
            f"WHERE rowid >= {rows.start} AND rowid < {rows.stop}"
        )
        if surviving is None:
            self._account.write(sql)
        elif gone := _unset_bits(surviving, rows.stop):
            self._account.write(f"{sql} AND rowid IN (SELECT position::BIGINT FROM gone)", gone=gone)

    def _retired(self, table: Table, condition: str = "true") -> list[int]:
        sql = f"SELECT writer FROM commits WHERE id = '{table.id}' AND retired AND {condition}"
        return [writer for (writer,) in self._query(sql)]

    def parts(self, table: Table) -> list[str]:
        """The DuckDB tables that hold a table's earlier rows. They must keep the same columns as it."""
        if not table.has_history:
            return []
        return [_archive(table), *(f"{table.id}_{writer}" for writer in self._retired(table))]

    def earliest(self, table: Table) -> datetime:
        """The moment after which the table can be read."""
        retained = self._account.now() - timedelta(days=self._account.catalog.retention(table))
        return max(table.history_since or table.created, retained)

    def rows(self, table: Table, moment: datetime, writer: int, retired: Collection[Table]) -> str:
        """DuckDB SQL for the table at a moment, in the open transaction of ``writer``, which has retired these."""
        if not table.has_history:
            raise errors.unsupported("Time Travel on a temporary table")
        if moment <= self.earliest(table):
            raise errors.SqlError(
                707,
                f"Time travel data is not available for table {table.name.name}. The requested time is either beyond "
                "the allowed time travel period or before the object creation time.",
                "02000",
            )
        if moment > self._account.now():
            raise errors.SqlError(708, f"Future data is not yet available for table {table.name.name}.", "02000")
        after = f"micros > {_micros(moment)}"
        later = f"(SELECT writer FROM commits WHERE id = '{table.id}' AND {after} UNION ALL SELECT {writer})"
        writers = self._retired(table, after)
        if table in retired:
            writers.append(writer)
        sources = [table.id, f"{_archive(table)} WHERE died IN {later}", *(f"{table.id}_{one}" for one in writers)]
        union = " UNION ALL ".join(f"SELECT {table.slots}, born FROM {source}" for source in sources)
        return f"(SELECT {table.slots} FROM ({union}) WHERE born NOT IN {later})"

    def committed_at(self, writer: int) -> datetime | None:
        found = self._query(f"SELECT micros FROM commits WHERE writer = {writer} LIMIT 1")
        return _moment(found[0][0]) if found else None

    def changed_at(self, table: Table) -> datetime:
        return self.last_commits.get(table.id, table.created)

    def expire(self, tables: Iterable[Table]) -> None:
        """Give up for good what is beyond retention, so that a longer period cannot bring it back."""
        for table in tables:
            if table.has_history:
                table.history_since = self.earliest(table)

    def purge(self, table: Table) -> None:
        """Free the space of what ``expire`` has given up."""
        old = f"micros <= {_micros(table.history_since or table.created)}"
        ours = f"id = '{table.id}' AND {old}"
        steps = [f"DROP TABLE {table.id}_{writer}" for writer in self._retired(table, old)]
        steps.append(f"UPDATE commits SET retired = false WHERE retired AND {ours}")
        steps.append(f"DELETE FROM {_archive(table)} WHERE died IN (SELECT writer FROM commits WHERE {ours})")
        self._account.write("; ".join(steps))

    def erasure(self, table: Table) -> str:
        """The DuckDB statements that remove a table with its history."""
        names = [table.id, *self.parts(table)]
        if table.errors:
            names.append(table.errors.id)
        return "; ".join(f"DROP TABLE IF EXISTS {name}" for name in names)

    def erase(self, table: Table) -> None:
        self._account.write(self.erasure(table))
