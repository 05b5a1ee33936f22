"""The one place where names and values become SQL, and where a declared name finds a real one."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

from ..errors import ContractError

MAX_NAME_LENGTH = 255
TIMESTAMP_FORMAT = "YYYY-MM-DD HH24:MI:SS.FF9"
ZONED_FORMAT = f"{TIMESTAMP_FORMAT} TZH:TZM"

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_QUOTED = re.compile(r'"(?:[^"]|"")+"')
_PART = re.compile(rf'{_QUOTED.pattern}|[^."]+')
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "''", "\0": "\\x00", "\n": "\\n", "\r": "\\r"})


def quote(*parts: str) -> str:
    """Write exact names as one dotted identifier."""
    for part in parts:
        if not 0 < len(part) <= MAX_NAME_LENGTH or "\0" in part:
            raise ContractError(f"{part[:60]!r} cannot be a Snowflake name: use 1 to {MAX_NAME_LENGTH} characters.")
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def quote_all(names: Iterable[str], prefix: str = "") -> str:
    """Write exact column names as a comma-separated list, each after `prefix`."""
    return ", ".join(prefix + quote(name) for name in names)


def literal(value: object) -> str:
    """Write a Python value as a constant that means the same under any session settings."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case float() | Decimal() if not math.isfinite(value):
            return f"'{float(value)}'::FLOAT"
        case int() | float() | Decimal():
            digits = f"{value:f}" if isinstance(value, Decimal) else repr(value)
            # After a minus sign, a second one would open a comment.
            return f"({digits})" if digits.startswith("-") else digits
        case str():
            return "'" + value.translate(_ESCAPES) + "'"
        case datetime() if value.tzinfo:
            text = value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")
            return f"TO_TIMESTAMP_TZ('{text}000 +00:00', '{ZONED_FORMAT}')"
        case datetime():
            return f"TO_TIMESTAMP_NTZ('{value.isoformat(' ', 'microseconds')}000', '{TIMESTAMP_FORMAT}')"
        case date():
            return f"TO_DATE('{value.isoformat()}', 'YYYY-MM-DD')"
    raise ContractError(f"A {type(value).__name__} cannot be an SQL value: use text, a number, a boolean or a date.")


def is_quoted(declared: str) -> bool:
    return _QUOTED.fullmatch(declared) is not None


def unquote(declared: str) -> str:
    return declared[1:-1].replace('""', '"') if is_quoted(declared) else declared


def like_clause(declared: str) -> str:
    """Narrows a SHOW to a name. It ignores case and may let more through."""
    return " LIKE " + literal(re.sub(r"[^A-Za-z0-9]", "_", unquote(declared)))


def new_name(declared: str) -> str:
    """The exact name of a new object: upper case as Snowflake would make it, unless it is quoted or needs quotes."""
    return declared.upper() if _PLAIN.fullmatch(declared) else unquote(declared)


def split_name(dotted: str) -> list[str]:
    """Split `db.schema."a.b"` into declared parts, keeping their quotes."""
    parts = _PART.findall(dotted)
    if ".".join(parts) != dotted or not 0 < len(parts) <= 3:
        raise ContractError(f"{dotted!r} is not a name: write name, schema.name or database.schema.name.")
    return parts


def object_name(dotted: str) -> str:
    """Write a declared dotted name (a stage, role, tag or policy) as SQL, folding case as Snowflake would."""
    return quote(*map(new_name, split_name(dotted)))


class Names:
    """Real names to look declared ones up in: exactly, else by a unique match that ignores case."""

    def __init__(self, names: Iterable[str]) -> None:
        self._folded: dict[str, list[str]] = {}
        for name in names:
            self._folded.setdefault(name.upper(), []).append(name)

    def find(self, declared: str) -> str | None:
        """The real name, or None. A quoted name matches only exactly."""
        return self._match(unquote(declared), exactly=is_quoted(declared))

    def counterpart(self, name: str) -> str | None:
        """The real name that stands for a real name of another table, or None."""
        return self._match(name, exactly=False)

    def _match(self, name: str, *, exactly: bool) -> str | None:
        candidates = self._folded.get(name.upper(), [])
        if name in candidates:
            return name
        if exactly or not candidates:
            return None
        if len(candidates) > 1:
            raise ContractError(f"{name!r} could mean any of {quote_all(candidates)}: spell it exactly.")
        return candidates[0]


@dataclass(frozen=True)
class Table:
    """The exact, full name of a table or another schema object. `str()` gives it as SQL."""

    database: str
    schema: str
    name: str

    def __str__(self) -> str:
        return quote(self.database, self.schema, self.name)

    @classmethod
    def parse(cls, sql: str) -> Table:
        """Read back what `str()` wrote."""
        return cls(*map(new_name, split_name(sql)))

    @property
    def dotted(self) -> str:
        """The name for people: no quotes."""
        return f"{self.database}.{self.schema}.{self.name}"

    def sibling(self, name: str) -> Table:
        return Table(self.database, self.schema, name)
