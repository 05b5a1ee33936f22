"""What every kind of source comes down to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..evidence import EvidenceRows
from ..sql.types import Column


@dataclass
class Feed:
    """A query that gives the source's rows. It is evaluated once.

    :param sql: The query, or None when there is nothing new to read.
    :param inputs: The true sources, for lineage: dotted table names, stage paths or URLs without secrets.
    :param columns: Its columns, if they are known without asking Snowflake.
    :param volatile: Upper-case names of columns that differ from run to run for the same row.
    :param informative: Those of them that depend on the row's data as well.
    :param consumed: Reading it moves an offset, so it is read inside the run's transaction.
    :param metrics: Plain JSON for the run's result.
    :param record: Adds rows that must commit with the write, such as the files that were loaded. It is also
        given the numbers of rows written and quarantined.
    """

    sql: str | None
    inputs: list[str]
    columns: list[Column] | None = None
    volatile: set[str] = field(default_factory=set)
    informative: set[str] = field(default_factory=set)
    consumed: bool = False
    metrics: dict[str, Any] = field(default_factory=dict)
    record: Callable[[EvidenceRows, int, int], None] | None = None
