"""The wording of faults in users' files."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice

FieldPath = tuple[str | int, ...]


class FieldError(ValueError):
    """A fault in a field below the section that is being read."""

    def __init__(self, path: FieldPath, message: str) -> None:
        super().__init__(message)
        self.path = path


def nearest(word: object, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    spelled = {name.lower(): name for name in valid}
    found = get_close_matches(str(word).lower()[:100], spelled, n=1, cutoff=cutoff)
    return spelled[found[0]] if found else None


def suggestion(word: object, valid: Iterable[str]) -> str:
    """Name the nearest valid word, or all of them when none is near."""
    names = sorted(valid)
    found = nearest(word, names)
    return f"did you mean {found!r}?" if found else "use one of: " + ", ".join(names[:80])


def refuse_unknown(keys: Iterable[str], known: Collection[str], path: FieldPath = ()) -> None:
    for key in keys:
        if key not in known:
            raise FieldError((*path, key), f"unknown field; {suggestion(key, known)}")


def refuse_misspelled(keys: Iterable[str], known: Collection[str], path: FieldPath = ()) -> None:
    """Where other tools' keys may pass, one that was meant for us may not."""
    refuse_unknown((key for key in keys if key not in known and nearest(key, known, 0.8)), known, path)


def dotted(path: FieldPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def listing(messages: Iterable[str]) -> str:
    """The first ten messages, one on each line."""
    first = list(islice(messages, 11))
    return "\n".join([*first[:10], "and more"] if len(first) > 10 else first)
