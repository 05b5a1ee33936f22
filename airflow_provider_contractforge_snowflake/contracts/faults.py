"""The wording of faults in users' files."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

FieldPath = tuple[str | int, ...]


class FieldError(ValueError):
    """A fault in a field below the section that is being read."""

    def __init__(self, path: FieldPath, message: str) -> None:
        super().__init__(message)
        self.path = path


def suggestion(word: object, valid: Iterable[str]) -> str:
    """Name the nearest valid word, or all of them when none is near."""
    spelled = {name.lower(): name for name in sorted(valid)}
    nearest = get_close_matches(str(word).lower()[:100], spelled, n=1)
    if nearest:
        return f"did you mean {spelled[nearest[0]]!r}?"
    return "use one of: " + ", ".join(list(spelled.values())[:60])


def dotted(path: FieldPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
