"""A stream: the changes to a table since they were last read."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import SourceError
from ..sql.quoting import quote, quote_all
from ..sql.relation import SKIP, TEXT, Relation
from ..sql.types import Column
from .base import Extract
from .table import TableReader

_OWN_COLUMNS = ("METADATA$ACTION", "METADATA$ISUPDATE", "METADATA$ROW_ID")


class StreamReader(TableReader):
    def relation(self, extract: Extract, columns: Sequence[Column]) -> Relation:
        """The rows without the stream's own columns. The old half of an update, and a deleted row, are skipped."""
        stream = super().relation(extract, columns)
        if not set(_OWN_COLUMNS) <= stream.types.keys():
            raise SourceError(f"source.table is not a stream: it lacks {quote_all(_OWN_COLUMNS)}.")
        action, is_update, _ = map(quote, _OWN_COLUMNS)
        skip = f"IFF({action} = 'DELETE', IFF({is_update}, 'update', 'delete'), NULL)"
        kept = {name: (quote(name), stream.types[name]) for name in stream.names if name not in _OWN_COLUMNS}
        return stream.project({**kept, SKIP: (skip, TEXT)})

    def sketch(self, columns: list[Column]) -> Extract:
        return super().sketch([*columns, *(Column(name, TEXT) for name in _OWN_COLUMNS)])


READER = StreamReader
