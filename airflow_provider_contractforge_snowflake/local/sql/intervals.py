"""Values of the interval types, which are held as a number of months or of nanoseconds."""

from __future__ import annotations

import re
from decimal import Decimal

from .. import datatypes as t
from .. import errors

_SEPARATORS = {"MONTH": "-", "HOUR": " ", "MINUTE": ":", "SECOND": ":"}


def _fields(kind: t.Type) -> list[str]:
    names, ends = list(t.INTERVAL_UNITS), kind.kind.split()[1::2]
    return names[names.index(ends[0]) : names.index(ends[-1]) + 1]


def _invalid(text: object, kind: t.Type) -> errors.SqlError:
    return errors.SqlError(100000, f"Interval '{text}' is invalid or out of range for {kind}", "22015")


def parse(text: str, kind: t.Type) -> int:
    first, *rest = fields = _fields(kind)
    pattern = r"\s*([-+]?)\s*(\d+)" + "".join(rf"{_SEPARATORS[name]}(\d\d?)" for name in rest)
    found = re.fullmatch(pattern + (r"(\.\d*)?\s*" if fields[-1] == "SECOND" else r"()\s*"), text)
    if not found:
        raise _invalid(text, kind)
    sign, leading, *counts, fraction = found.groups("")
    held, limit = int(leading) * t.INTERVAL_UNITS[first], t.INTERVAL_UNITS[first]
    for name, count in zip(rest, counts, strict=True):
        amount = int(count) * t.INTERVAL_UNITS[name]
        if amount >= limit:
            raise _invalid(text, kind)
        held, limit = held + amount, t.INTERVAL_UNITS[name]
    return fit(f"{sign}{held + int(fraction[1:10].ljust(9, '0'))}", kind)


def fit(held: str, kind: t.Type) -> int:
    """The value without what is finer than the type's last field."""
    fields = _fields(kind)
    step = 10 ** (9 - kind.scale) if fields[-1] == "SECOND" else t.INTERVAL_UNITS[fields[-1]]
    size = abs(int(held)) // step * step
    if size >= t.INTERVAL_UNITS[fields[0]] * 10**kind.precision:
        raise _invalid(written(held, kind), kind)
    return -size if int(held) < 0 else size


def written(held: str, kind: t.Type) -> str:
    first, *rest = _fields(kind)
    leading, left = divmod(abs(int(held)), t.INTERVAL_UNITS[first])
    text = f"{'-' if int(held) < 0 else '+'}{leading}"
    for name in rest:
        count, left = divmod(left, t.INTERVAL_UNITS[name])
        text += f"{_SEPARATORS[name]}{count:02}"
    return f"{text}.{f'{left:09}'[: kind.scale]}" if kind.scale else text


def from_number(text: str, kind: t.Type) -> int:
    return fit(str(int(Decimal(text) * t.INTERVAL_UNITS[_fields(kind)[0]])), kind)


def to_number(held: str, kind: t.Type) -> str:
    return f"{Decimal(held) / t.INTERVAL_UNITS[_fields(kind)[0]]:f}"
