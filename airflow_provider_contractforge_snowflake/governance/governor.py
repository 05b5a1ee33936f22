"""Governance's part in one run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..contracts import Contract
from ..evidence import EvidenceRows
from ..session import Session
from ..sql.quoting import Table
from ..sql.types import Column


class Governor:
    """A load calls these methods in the order in which they stand here."""

    def __init__(self, session: Session, contract: Contract, target: Table, context: Mapping[str, str | None]) -> None:
        # Upper-case names of the columns whose values may not leave the target.
        self.sensitive: set[str] = set()
        self.changes: list[dict[str, Any]] = []
        self.warnings: list[tuple[str, str]] = []
        # Whether `protect` has DDL to send.
        self.pending = False
        # For the run's metrics.
        self.summary: dict[str, Any] = {}

    def inspect(self, existing: Sequence[Column] | None, planned: Sequence[Column], memory: dict[str, Any]) -> None:
        """Read the present state and work out the difference, changing nothing."""
        self.sensitive = {column.name.upper() for column in existing or () if column.policy}

    def protect(self) -> None:
        """Send what must hold before rows land. The gate has passed and the columns exist."""

    def protect_copy(self, table: Table, memory: dict[str, Any]) -> None:
        """Give a table that holds copies of the target's rows the target's protection."""

    def record(self, rows: EvidenceRows) -> None:
        """Add the evidence of the steps so far, for a run that commits or fails."""

    def finish(self, rows: EvidenceRows) -> None:
        """Send what follows the commit. The caller writes `rows` if any were added, even if this raises."""
