"""What a probe works with, and how it says that something does not hold."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ...contracts import Environment
from ...errors import MissingObjectError, SnowflakeError, StatementError, TerminalError
from ...session import Session
from ...sql.quoting import Table, quote

# Insufficient privileges, no active warehouse, and a task whose owner lacks EXECUTE TASK.
_DENIED_ERRNOS = {3001, 606, 91089}


class Unmet(TerminalError):
    """What the product relies on does not hold. `grants` would cure it. `summary` has no name or value."""

    def __init__(self, message: str, grants: Sequence[str] = (), summary: str = "") -> None:
        super().__init__(message)
        self.grants = list(grants)
        self.summary = summary or ("A privilege or an object is missing." if grants else "The claim does not hold.")


class Untested(Exception):
    """The probe cannot run in this account, for a reason that is no fault. The message names nothing in it."""


@dataclass(frozen=True)
class Probe:
    """One thing to prove.

    :param claim: What holds if `run` returns.
    :param needed_for: The feature that depends on it, or None if every load does.
    """

    name: str
    claim: str
    run: Callable[[Bench], None]
    needed_for: str | None = None


def expect(what: str, found: object, wanted: object) -> None:
    """`what` goes into bug reports, so it must name nothing in the account."""
    if found != wanted:
        message = f"{what}: expected {wanted!r}, found {found!r}."
        raise Unmet(message, summary=message if _only_numbers([found, wanted]) else f"{what}: not as expected.")


def _only_numbers(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_only_numbers, value))
    return value is None or isinstance(value, int)


def is_denial(error: StatementError) -> bool:
    return isinstance(error, MissingObjectError) or error.errno in _DENIED_ERRNOS


def scratch_name() -> str:
    return f"CF_DOCTOR_{uuid.uuid4().hex[:12].upper()}"


@dataclass
class Bench:
    """A session, another of the same role if there is one, and the scratch schema."""

    session: Session
    second: Session | None
    environment: Environment
    role: str
    database: str
    schema: str = field(default_factory=scratch_name)
    # The DROP statements that have not succeeded yet.
    litter: list[str] = field(default_factory=list)

    def name(self) -> Table:
        return Table(self.database, self.schema, scratch_name())

    def sql(self, *statements: str) -> list[tuple[Any, ...]]:
        """The last statement's rows."""
        return [self.session.execute(statement) for statement in statements][-1].rows

    def table(self, *numbers: int) -> Table:
        """A new table with these values of N."""
        table, rows = self.name(), " UNION ALL ".join(f"SELECT {number}" for number in numbers)
        self.sql(f"CREATE TABLE {table} (N NUMBER)" + (f" AS {rows}" if rows else ""))
        return table

    def numbers(self, table: Table) -> list[int]:
        return [number for (number,) in self.sql(f"SELECT N FROM {table} ORDER BY N")]

    def grant(self, what: str) -> str:
        return f"GRANT {what} TO ROLE {quote(self.role)};"

    @contextmanager
    def needing(self, *privileges: str) -> Iterator[None]:
        """If Snowflake refuses the block, these are what the role lacks."""
        try:
            yield
        except StatementError as error:
            if not is_denial(error):
                raise
            raise Unmet(error.one_line, list(map(self.grant, privileges))) from None

    @contextmanager
    def dropping(self, what: str) -> Iterator[None]:
        """Remove an object after the block, however it ends."""
        self.litter.append(statement := f"DROP {what}")
        try:
            yield
        finally:
            self._sweep(statement)

    def _sweep(self, statement: str) -> None:
        if statement not in self.litter:
            return
        try:
            self.session.execute(statement)
        except MissingObjectError:
            pass
        except SnowflakeError:
            return
        self.litter.remove(statement)
