"""What a diff has found."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass
class Rows:
    """The table against its rebuild.

    :param added: None if a row access policy hides some of the table's rows.
    :param removed: None if the table has rows that this contract does not account for.
    :param keys: What matches a row with its other version. Without any, a changed row is one removed and one added.
    :param columns: In how many of the changed rows each column differs.
    :param not_compared: Why, for each column that is left out.
    """

    before: int
    after: int
    added: int | None
    removed: int | None
    changed: int
    quarantined: int = 0
    keys: list[str] = field(default_factory=list)
    columns: dict[str, int] = field(default_factory=dict)
    not_compared: dict[str, str] = field(default_factory=dict)
    examples: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Diff:
    """One contract against its table.

    :param next_run: STARTS, CONTINUES, REFRESHES or STOPS: what an ordinary run would do with its progress.
    :param stop: The message with which that run would stop.
    :param error: The message with which a rebuild would fail.
    :param differs: A rebuild would change the table's rows, columns or governance.
    :param complete: Nothing that a rebuild could change was out of the comparison's reach.
    """

    step: str
    target: str
    next_run: str | None = None
    stop: str | None = None
    error: str | None = None
    differs: bool = False
    complete: bool = True
    schema_changes: list[dict[str, Any]] = field(default_factory=list)
    rows: Rows | None = None
    downstream: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        if self.error:
            return "FAILED"
        if self.differs or self.stop:
            return "CHANGED"
        return "SAME" if self.complete else "UNKNOWN"

    def limit(self, note: str) -> None:
        """Say what could not be compared."""
        self.complete = False
        self.notes.append(note)

    def to_dict(self) -> dict[str, Any]:
        return {"status": self.status, **asdict(self)}
