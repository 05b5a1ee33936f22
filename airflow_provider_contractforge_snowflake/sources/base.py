"""What every kind of source must do, and what it comes down to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from ..context import RunContext
from ..evidence import EvidenceRows
from ..sql.relation import Relation, relation_of
from ..sql.types import Column, DataType


@dataclass(frozen=True)
class Extract:
    """A query that gives the source's rows. It is evaluated once.

    :param sql: The query, or None when there is nothing new to read.
    :param inputs: The true sources, for lineage: dotted table names, stage paths or URLs without secrets.
    :param columns: Its columns, if they are known without asking Snowflake.
    :param volatile: Upper-case names of columns that differ from run to run for the same row.
    :param informative: Those of them that depend on the row's data as well.
    :param metrics: Plain JSON for the run's result.
    :param record: Adds rows that must commit with the write, such as the files that were loaded. It is also
        given the numbers of rows written and quarantined.
    :param downloaded: What to add to `TargetState.downloaded`.
    :param prepared: The rows, if they have been through the contract's preparation before.
    """

    sql: str | None
    inputs: list[str]
    columns: list[Column] | None = None
    volatile: Set[str] = frozenset()
    informative: Set[str] = frozenset()
    metrics: Mapping[str, Any] = field(default_factory=dict)
    record: Callable[[EvidenceRows, int, int], None] | None = None
    downloaded: Mapping[str, dict[str, str]] = field(default_factory=dict)
    prepared: Relation | None = None


@dataclass(frozen=True)
class Reader(ABC):
    """Reads one kind of source. Its module gives it the name READER."""

    run: RunContext

    @abstractmethod
    def read(self, existing: Sequence[Column] | None) -> Extract:
        """`existing` are the target's columns, or None if there is no target. A source in the warehouse gets none."""

    def relation(self, extract: Extract, columns: Sequence[Column]) -> Relation:
        """The rows as the contract's preparation is to see them."""
        assert extract.sql
        return relation_of(extract.sql, columns, extract.volatile, extract.informative)

    def declared_columns(self) -> Mapping[str, DataType | None]:
        """The exact names of the columns, and their types, as far as the contract gives them."""
        return {}

    def sketch(self, columns: list[Column]) -> Extract:
        """What `read` would give if the source had these columns, for rendering a run without Snowflake."""
        return replace(self.read(None), columns=columns)
