"""Following a run's rows through its temporary tables, from the records of ACCESS_HISTORY."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..evidence import EvidenceStore
from .runs import plain

TRUNCATED = "TRUNCATED"
_TEMPORARY = re.compile(r"\.CF_[A-Z_]+_[0-9A-F]{16}$")
_NOT_DATA = {"FUNCTION", "PROCEDURE"}

Item = Mapping[str, Any]


@dataclass
class Origin:
    """Where the rows of a table came from: objects, and for each column (object, column) pairs."""

    objects: set[str] = field(default_factory=set)
    columns: dict[str, set[tuple[str, str]]] = field(default_factory=dict)


def name_of(item: Item) -> str:
    return plain(item.get("objectName") or item.get("location") or "")


class Flow:
    """Takes a run's writes in order, and knows for each table written where its rows first came from.

    :param declared: The sources that the run recorded. They stand for its temporary stage, whose URL is not logged.
    """

    def __init__(self, target: str, declared: Collection[str], store: EvidenceStore) -> None:
        self._target = plain(target)
        self._declared = declared
        # Under QUOTED_IDENTIFIERS_IGNORE_CASE they are in upper case.
        starts = ("ctrl_ingestion_", "cf_", "CTRL_INGESTION_", "CF_")
        self._bookkeeping = tuple(f"{store.database}.{store.schema}.{start}" for start in starts)
        self._written: dict[str, Origin] = {}

    @property
    def origin(self) -> Origin | None:
        """That of the target, if it was written."""
        return self._written.get(self._target)

    def add(self, read: Iterable[Item], modified: Iterable[Item]) -> None:
        objects = {name for item in read for name in self._objects(item)}
        for table in modified:
            if name_of(table) != self._target and not _TEMPORARY.search(name_of(table)):
                continue
            columns = {
                column["columnName"]: {pair for item in column.get("baseSources") or () for pair in self._columns(item)}
                for column in table.get("columns") or ()
                if column.get("columnName", TRUNCATED) != TRUNCATED
            }
            origin = self._written.setdefault(name_of(table), Origin())
            origin.objects |= objects
            for name, sources in columns.items():
                origin.columns.setdefault(name, set()).update(sources)

    def _temporary(self, item: Item) -> Origin | None:
        if not _TEMPORARY.search(name_of(item)):
            return None
        is_stage = str(item.get("objectDomain")).upper() == "STAGE"
        return Origin(set(self._declared)) if is_stage else self._written.get(name_of(item), Origin())

    def _is_source(self, item: Item) -> bool:
        """A run also reads its target and our own tables, to compare rows and to keep its place."""
        name = name_of(item)
        own = name == self._target or name.startswith(self._bookkeeping)
        is_data = str(item.get("objectDomain")).upper() not in _NOT_DATA
        return is_data and name not in ("", TRUNCATED) and (not own or name in self._declared)

    def _objects(self, item: Item) -> set[str]:
        if between := self._temporary(item):
            return between.objects
        return {name_of(item)} if self._is_source(item) else set()

    def _columns(self, item: Item) -> set[tuple[str, str]]:
        column = item.get("columnName", TRUNCATED)
        if between := self._temporary(item):
            return between.columns.get(column, set())
        return {(name_of(item), column)} if self._is_source(item) and column != TRUNCATED else set()
