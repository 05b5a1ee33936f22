"""A table or view, read in place."""

from __future__ import annotations

from collections.abc import Sequence

from ..sql.types import Column
from .base import Extract, Reader


class TableReader(Reader):
    def read(self, existing: Sequence[Column] | None) -> Extract:
        table = self.run.locate(self.run.source_parts())
        return Extract(f"SELECT * FROM {table}", [table.dotted])


READER = TableReader
