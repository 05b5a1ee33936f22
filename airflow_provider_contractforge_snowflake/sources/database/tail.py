"""Seeing, without Snowflake, that a database has nothing new.

A run reads again the rows at its watermark, and those within its lookback. These are the tail of what the last run
read, which stored a digest of them. If the tail is the same and nothing lies beyond it, there is nothing to upload.
"""

from __future__ import annotations

import hashlib
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...context import RunContext
from ...errors import TerminalError
from ...sql.dependencies import judges_empty_batch
from ...sql.types import Column
from ...sql.watermarks import Cursor
from ...state.fingerprints import digest
from .selecting import ordering_column, value_of
from .values import SourceColumn

_MOST_BYTES = 32 << 20
_MOST_ROWS = 50_000


class Tail:
    """The newest rows of one reading. It is given up if they are too many, or cannot be put in order here."""

    def __init__(self, run: RunContext, columns: dict[str, SourceColumn]) -> None:
        self._run, self._columns, settings = run, columns, run.contract.watermark
        ordinary = settings and not (settings.override or run.interval or run.bounds)
        name = ordering_column(run.contract, settings.columns[0], columns) if settings and ordinary else None
        self._index = list(columns).index(name) if name else None
        self._lookback = settings.lookback if settings else None
        self._batches: list[Any] = []
        self._newest: Any = None
        # Rows up to this value were let go, since there were too many.
        self._dropped: Any = None
        self._keys = hashlib.sha256()
        self._loaded = self._stored_value(name) if name and not judges_empty_batch(run.contract) else None

    def _stored_value(self, name: str) -> Any:
        stored = self._run.feed.watermark
        if not (stored and stored.tail and stored.values and stored.floor and not stored.in_target):
            return None
        with suppress(TerminalError, ValueError, ArithmeticError):
            return value_of(Cursor.of(Column(name, self._columns[name].kind.type), stored.values[0]), stored.values[0])
        return None

    def _values(self, batch: Any) -> Any:
        """The watermark's values. Text counts only if it holds times without a zone."""
        values = batch.column(self._index)
        is_time = pa.types.is_string(values.type) or pa.types.is_timestamp(values.type)
        return values.cast(pa.timestamp("us")) if is_time else values

    def add(self, batch: Any) -> None:
        if self._index is None:
            return
        try:
            self._add(batch)
        except (pa.ArrowException, ValueError, TypeError, OverflowError):
            self._index = None

    def _add(self, batch: Any) -> None:
        values = self._values(batch)
        if values.null_count:
            raise ValueError("A NULL watermark must reach Snowflake, to be refused.")
        highest = pc.max(values).as_py()
        if self._newest is None or highest > self._newest:
            self._newest = highest
            self._batches = [kept for old in self._batches if (kept := self._within(old)).num_rows]
        self._batches.append(self._within(batch))
        if sum(one.nbytes for one in self._batches) > _MOST_BYTES or sum(map(len, self._batches)) > _MOST_ROWS:
            self._batches, self._dropped = [], self._newest

    @property
    def _floor(self) -> Any:
        lookback: Any = self._lookback
        if isinstance(lookback, timedelta) and not hasattr(self._newest, "hour"):
            lookback = timedelta(days=lookback.days + bool(lookback.seconds))
        if isinstance(lookback, Decimal) and isinstance(self._newest, int):
            lookback = int(lookback)
        return self._newest - lookback if lookback else self._newest

    def _within(self, batch: Any) -> Any:
        return batch.filter(pc.greater_equal(self._values(batch), self._floor))

    def add_keys(self, batch: Any) -> None:
        """The source's keys, where deleted ones are looked for. In another order they only cost an upload."""
        self._keys.update(batch.serialize())

    @property
    def may_be_unchanged(self) -> bool:
        """False as soon as a row lies beyond the stored watermark."""
        if self._index is None or self._loaded is None:
            return False
        with suppress(TypeError):
            return self._newest is None or bool(self._newest <= self._loaded)
        return False

    def digest(self, commit: int) -> str:
        """Empty if there is none. Keys say that nothing was deleted only until the commit after `commit`."""
        if self._index is None or self._newest is None or (self._dropped is not None and self._dropped >= self._floor):
            return ""
        contract = self._run.contract
        rows = sorted(repr(row) for batch in self._batches for row in batch.to_pylist())
        types = {name: str(column.kind.type) for name, column in self._columns.items()}
        keys = [self._keys.hexdigest(), commit] if contract.finds_deletes else None
        declared = {name: value for name, value in contract.to_mapping().items() if name != "_metadata"}
        return digest([declared, types, rows, keys])

    @property
    def is_unchanged(self) -> bool:
        stored = self._run.feed.watermark
        reaches = self.may_be_unchanged and self._newest == self._loaded
        return bool(reaches and stored and stored.tail == self.digest(self._run.stored.commit))
