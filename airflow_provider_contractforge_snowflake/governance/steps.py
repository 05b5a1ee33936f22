"""One declared thing and what became of it, and how many of them travel in one statement."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..errors import StatementError
from ..session import Session

Status = Literal["PENDING", "UNCHANGED", "APPLIED", "VALIDATED", "FAILED", "IGNORED"]
COMMENT, TAG, METRIC = "description", "tag", "data_metric_function"
GRANT, REVOKE, MASK, ROW_FILTER = "grant", "revoke", "column_mask", "row_filter"
ANNOTATIONS, POLICIES = (COMMENT, TAG, METRIC), (ROW_FILTER, MASK)
# Snowflake sets at most this many tags in one statement.
MAX_TAGS = 100


@dataclass
class Step:
    """A comment, tag, grant, policy or metric, and how it differs from what the table has.

    :param key: The tag, privilege, policy or function.
    :param template: The statement before and after its clauses. Steps with the same one are sent together.
    :param subject: Starts the clause, unless the clause before has the same one.
    :param group: If a shared statement fails, each group is tried by itself, so that one fault stops no other.
    """

    kind: str
    key: str
    column: str | None = None
    value: str | None = None
    previous: str | None = None
    principal: str | None = None
    template: tuple[str, str] = ("", "")
    subject: str = ""
    clause: str = ""
    group: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    status: Status = "PENDING"
    error: str | None = None
    sent: str | None = None
    query_id: str | None = None

    @property
    def sql(self) -> str | None:
        """The statement that makes this change alone."""
        return statement([self]) if self.clause else None

    @property
    def label(self) -> str:
        place = f" on {self.column}" if self.column else f" for {self.principal}" if self.principal else ""
        return f"{self.kind.replace('_', ' ')}{'' if self.kind == COMMENT else ' ' + self.key}{place}"

    def fail(self, error: str) -> None:
        self.status, self.error = "FAILED", error

    def as_change(self) -> dict[str, Any]:
        """The step as a plan lists it."""
        fields = {name: getattr(self, name) for name in ("key", "column", "principal", "previous", "value", "sql")}
        fields |= {"status": self.status, "message": self.error}
        return {"change_type": self.kind, **{name: value for name, value in fields.items() if value is not None}}


def statement(steps: Sequence[Step]) -> str:
    subjects = ["", *(step.subject for step in steps)]
    clauses = [
        step.clause if step.subject == last else step.subject + step.clause
        for step, last in zip(steps, subjects, strict=False)
    ]
    before, after = steps[0].template
    return before + ", ".join(clauses) + after


def having(steps: Iterable[Step], *statuses: Status) -> list[Step]:
    return [step for step in steps if step.status in statuses]


def problems(steps: Iterable[Step], most: int = 10) -> str:
    """A line for each distinct error, with the first step that met it."""
    first: dict[str | None, Step] = {}
    for step in steps:
        first.setdefault(step.error, step)
    lines = [f"\n  - {step.label}: {step.error}" for step in first.values()]
    return "".join(lines[:most]) + (f"\n  - and {len(lines) - most} more" if len(lines) > most else "")


def _grouped(steps: Iterable[Step], key: Callable[[Step], object]) -> list[list[Step]]:
    groups: dict[object, list[Step]] = {}
    for step in steps:
        groups.setdefault(key(step), []).append(step)
    return list(groups.values())


def apply(session: Session, steps: Iterable[Step]) -> None:
    """Send the pending steps in as few statements as Snowflake allows. A rejected one is marked, not raised."""
    for shared in _grouped(having(steps, "PENDING"), lambda step: step.template):
        size = MAX_TAGS if shared[0].kind == TAG else len(shared)
        for start in range(0, len(shared), size):
            together = shared[start : start + size]
            if not _send(session, together) and len(groups := _grouped(together, lambda step: step.group)) > 1:
                for group in groups:
                    _send(session, group)


def _send(session: Session, steps: Sequence[Step]) -> bool:
    sql, error = statement(steps), None
    try:
        query_id: str | None = session.execute(sql).query_id
    except StatementError as rejection:
        query_id, error = rejection.query_id, rejection.one_line
    for step in steps:
        step.status, step.error, step.sent, step.query_id = "FAILED" if error else "APPLIED", error, sql, query_id
    return error is None
