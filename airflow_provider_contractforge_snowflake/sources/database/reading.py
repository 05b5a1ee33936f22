"""From a database to its rows in a temporary table."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from tenacity import Retrying, before_sleep_log, retry_if_exception_type, stop_after_attempt, wait_exponential

from ...context import RunContext
from ...contracts.database import table_of
from ...errors import SourceError, SourceUnavailableError
from ...sql.conditions import TRUE
from ...sql.files import select
from ...sql.quoting import quote
from ...sql.relation import BOOLEAN, TEXT
from ...sql.types import Column, DataType
from ...state.fingerprints import digest
from ..base import Extract, Reader
from .base import Database, Sql, UnfitValue
from .connecting import Connector
from .landing import Landing
from .selecting import chosen_columns, key_columns, narrowed, rows_of
from .tail import Tail
from .values import UNSCALED, Digits, Kind, SourceColumn

log = logging.getLogger(__name__)

ATTEMPTS = 3
# True on a landed row that only says that the source has its key.
_KEY_ONLY = "__CF_KEY_ONLY"


class DatabaseReader(Reader):
    @property
    def needs_target(self) -> bool:
        return False

    def read(self, existing: Sequence[Column] | None) -> Extract:
        """A reading that breaks off starts again, on a new snapshot and into a new table."""
        retrying = Retrying(
            retry=retry_if_exception_type(SourceUnavailableError),
            stop=stop_after_attempt(ATTEMPTS),
            wait=wait_exponential(0.5),
            before_sleep=before_sleep_log(log, logging.WARNING),
            reraise=True,
        )
        return retrying(self._read_once)

    def _read_once(self) -> Extract:
        connector = Connector(self.run)
        with connector.open() as database:
            with connector.errors("refused the query"):
                rows, table = rows_of(self.run, database)
                columns = chosen_columns(self.run.contract, database.describe(rows, table))
            reading = _Reading(self.run, connector, database, columns)
            return reading.empty() if self.run.options.plans_only else reading.land(rows)

    def sketch(self, columns: list[Column]) -> Extract:
        return Extract(f"SELECT * FROM {self.run.temporary_name('LANDING')}", [], columns)


class _Reading:
    """One reading of one snapshot."""

    def __init__(
        self, run: RunContext, connector: Connector, database: Database, columns: dict[str, SourceColumn]
    ) -> None:
        self._run, self._connector, self._database, self._columns = run, connector, database, columns
        self._input = f"{connector.label}/{run.fill_text(table_of(run.contract.source) or 'query')}"
        self._memory = digest(["database", run.feed.id])
        self._digits = {name: Digits() for name, column in columns.items() if column.kind is UNSCALED}
        # COPY leaves a column NULL if it matches no name in the file, so only plain names are trusted to that.
        self._landed = {
            name: name if re.fullmatch(r"[A-Z][A-Z0-9_]*", name) else f"__CF_{index}"
            for index, name in enumerate(columns)
        }

    def land(self, rows: Sql) -> Extract:
        run, columns, tail = self._run, self._columns, Tail(self._run, self._columns)
        wanted = narrowed(run, self._database, rows, columns)
        finds_deletes = run.contract.finds_deletes and not (run.options.full_refresh or run.bounds)
        # A reading of all the rows has all the keys.
        reads_keys = finds_deletes and wanted != rows
        key_parts = key_columns(run.contract, columns) if finds_deletes else {}
        layout = {self._landed[name]: TEXT if one.kind.finish else one.kind.type for name, one in columns.items()}
        metrics = {"rows_fetched": 0, "keys_fetched": 0} if reads_keys else {"rows_fetched": 0}
        with Landing(run, layout | ({_KEY_ONLY: BOOLEAN} if reads_keys else {})) as landing:
            for batch in self._batches(columns, wanted):
                metrics["rows_fetched"] += batch.num_rows
                tail.add(batch)
                if not tail.may_be_unchanged:
                    landing.release()
                landing.write(batch)
                if finds_deletes and not reads_keys:
                    tail.add_keys(batch.select([self._landed[name] for name in key_parts]))
            if reads_keys:
                landing.end_part()
                for batch in self._batches(key_parts, rows):
                    metrics["keys_fetched"] += batch.num_rows
                    tail.add_keys(batch)
                    landing.write(batch.append_column(_KEY_ONLY, pa.repeat(True, batch.num_rows)))
            # The source need not hold its snapshot while Snowflake works.
            self._database.close()
            if tail.is_unchanged:
                return Extract(None, [self._input], metrics=metrics)
            if not any(metrics.values()):
                empty = replace(self.empty(), metrics=metrics)
                return replace(empty, keys=empty.sql) if finds_deletes else empty
            landing.copy()
        sql = self._select(str(landing.table), f"{_KEY_ONLY} IS NULL" if reads_keys else TRUE)
        keys = self._select(str(landing.table), _KEY_ONLY if reads_keys else TRUE) if finds_deletes else None
        return replace(
            self.empty(),
            sql=sql,
            keys=keys,
            table=None if finds_deletes else landing.table,
            metrics={**metrics, "parts": landing.parts, "bytes": landing.bytes},
            tail=tail.digest(run.stored.next_commit),
        )

    def _batches(self, columns: Mapping[str, SourceColumn], rows: Sql) -> Iterator[Any]:
        names = list(columns)
        with self._connector.errors("failed while it was read", may_quote_rows=True):
            try:
                for arrays in self._database.batches(list(columns.values()), rows):
                    if len(arrays[0]):
                        converted = [self._converted(*pair) for pair in zip(names, arrays, strict=True)]
                        yield pa.record_batch(converted, names=[self._landed[name] for name in names])
            except UnfitValue as error:
                raise self._refusal(names[error.args[0]]) from None

    def _converted(self, name: str, array: Any) -> Any:
        try:
            converted = self._columns[name].kind.convert(array)
            if name in self._digits:
                self._digits[name].add(converted)
        except (ValueError, pa.ArrowException):
            raise self._refusal(name) from None
        return converted

    def _refusal(self, name: str) -> SourceError:
        """It quotes no value, which could be one that the target masks."""
        column = self._columns[name]
        return SourceError(
            f"The column {column.name} of {self._input} has a value that would not arrive unchanged: "
            f"{column.kind.type.family} takes {column.kind.holds}. Nothing was written. Correct it at the source, "
            "leave the column out with select_columns, or convert it in source.query, to text or to NULL for instance."
        )

    def _kinds(self) -> dict[str, Kind]:
        earlier = {
            name: DataType.parse(text) for name, text in self._run.state.downloaded.get(self._memory, {}).items()
        }
        return {
            name: self._digits[name].kind(earlier.get(name)) if name in self._digits else column.kind
            for name, column in self._columns.items()
        }

    def _select(self, table: str, condition: str) -> str:
        items = {name: (kind.finish or "{}").format(quote(self._landed[name])) for name, kind in self._kinds().items()}
        if condition is TRUE and all(sql == quote(name) for name, sql in items.items()):
            return f"SELECT * FROM {table}"
        return select(items, f"SELECT * FROM {table}", condition)

    def empty(self) -> Extract:
        """The source's columns, without a row."""
        columns = [Column(name, kind.type) for name, kind in self._kinds().items()]
        scales = {column.name: str(column.type) for column in columns if column.name in self._digits}
        return replace(Extract.empty(columns, [self._input]), downloaded={self._memory: scales} if scales else {})
