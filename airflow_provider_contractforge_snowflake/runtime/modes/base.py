"""What a load asks of a write mode."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...contracts.base import flag
from ...errors import SchemaError, StateError
from ...governance import Governor, Written
from ...sql.batch import Batch, Staged
from ...sql.marks import bound
from ...sql.relation import Relation
from ...sql.schema import Fit
from ...sql.types import Column, DataType
from ..context import Run
from ..gate import Report


@dataclass
class Counts:
    """`written` counts rows of the batch; the others count rows of the target."""

    written: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    expired: int = 0
    query_id: str | None = None


class Writer(ABC):
    """A write mode. A load calls its methods in the order in which they stand here."""

    batch: Batch
    fit: Fit
    # The target's columns before this run; None if there is no target.
    existing: list[Column] | None

    def __init__(self, run: Run, relation: Relation) -> None:
        self.run = run
        self.relation = relation
        self.keys = relation.resolve_all(run.contract.merge_keys if run.contract.mode.keyed else (), "merge_keys")
        # Batch columns that may not be NULL, and those that together may not repeat.
        self.required = self.identity = self.keys
        # The mode's own columns in the target.
        self.controls: list[Column] = []
        # Batch columns that order a key's versions, when the batch may hold older ones than the target.
        self.version: list[str] = []
        self.applies_deletes = flag(run.contract.source.read.get("apply_deletes"))

    @property
    def reads_target(self) -> bool:
        """Whether the outcome depends on the rows that the target shows."""
        return bool(self.keys)

    def marked(self, relation: Relation) -> Relation:
        """The rows to stage, with anything that the mode must note about each."""
        return relation

    def bind(self, batch: Batch, fit: Fit, existing: list[Column] | None) -> list[Staged]:
        """Learn the batch and how it fits the target. Returns the temporary tables to fill, in order."""
        self.batch, self.fit, self.existing = batch, fit, existing
        return [batch]

    def questions(self) -> Mapping[str, str]:
        """Queries of one value each that the profile is to answer for `check`."""
        return {}

    def check(self, profile: Mapping[str, Any], report: Report) -> None:  # noqa: B027
        """Raise if the batch passed its rules and still must not be written."""

    def prepare(self, governor: Governor) -> None:  # noqa: B027
        """Send the mode's own DDL, after the target's and before the transaction."""

    @abstractmethod
    def statement(self) -> str:
        """The main write."""

    @abstractmethod
    def write(self, report: Report) -> Counts:
        """Change the target, inside the transaction."""

    def written(self, report: Report, counts: Counts) -> Written | None:
        """What the target must now show, in a mode that reads it."""
        return None

    def finish(self) -> None:  # noqa: B027
        """Tidy up after the commit."""

    def run_time(self, type_: DataType) -> str:
        """Now, as a constant for a column of this type."""
        if type_.family == "DATE":
            raise SchemaError(f"A DATE column of {self.run.target.dotted} cannot hold the run's time: use a timestamp.")
        # Snowflake refuses to store a TIMESTAMP_TZ in a TIMESTAMP_LTZ column without a cast.
        now = bound(self.run.now(), Column("of the run's time", type_))
        return f"CAST({now} AS {type_.family})"

    def require_arrived(self, arrived: int, expected: int) -> None:
        if arrived < expected:
            raise StateError(
                f"Only {arrived} of {expected} rows reached {self.run.target.dotted}, so the load was undone. A table "
                "with ERROR_LOGGING diverts rows that break its constraints: add quality rules that match them."
            )
