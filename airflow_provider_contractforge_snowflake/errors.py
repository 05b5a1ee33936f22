"""The errors that the product raises. Trying again can cure a transient error, never a terminal one."""

from __future__ import annotations

from typing import Any


class ContractForgeError(Exception):
    """Base of every error here. One that ended a run carries that run's plain-JSON result."""

    result: dict[str, Any] | None = None


class TerminalError(ContractForgeError):
    """The same input fails the same way until someone changes it."""


class TransientError(ContractForgeError):
    """A later try may succeed."""


class ContractError(TerminalError, ValueError):
    """A contract, project, environment or argument is invalid."""


class PlanError(TerminalError):
    """The planner does not let the contract run."""


class SourceError(TerminalError):
    """The source cannot be read completely and unambiguously."""


class SchemaError(TerminalError):
    """The batch does not fit the target under the contract's schema policy."""


class QualityError(TerminalError):
    """The batch failed the quality gate."""


class StateError(TerminalError):
    """Stored state or evidence forbids the run."""


class GovernanceError(TerminalError):
    """Declared comments, tags, grants or policies cannot be upheld."""


class SourceUnavailableError(TransientError):
    """A source outside Snowflake is busy or cannot be reached."""


class ConcurrentRunError(TransientError):
    """Another run committed to the same target first."""


class SnowflakeError(ContractForgeError):
    """Snowflake, or the way to it, failed a statement."""

    def __init__(self, message: str, *, errno: int | None = None, query_id: str | None = None) -> None:
        super().__init__(message)
        self.errno = errno
        self.query_id = query_id


class StatementError(SnowflakeError, TerminalError):
    """Snowflake rejected the statement, its data or the login."""


class MissingObjectError(StatementError):
    """An object does not exist or the role may not see it; Snowflake does not say which."""


class SnowflakeUnavailableError(SnowflakeError, TransientError):
    """The connection broke, a lock or time limit ran out, or Snowflake had an incident."""
