"""One watermark from the format's three spellings."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from .faults import FieldError, FieldPath
from .source import Source
from .vocabulary import as_names

# Where each part may stand: the keys of source.watermark and of source.incremental.
WATERMARK_KEYS = {
    "columns": ("column", "watermark_column", "columns"),
    "lookback": ("lookback",),
    "override": ("watermark_value",),
    "initial": ("initial_value",),
}


@dataclass(frozen=True)
class Watermark:
    """How a run finds the rows that earlier runs did not load.

    :param columns: Compared in order.
    :param lookback: How far behind the stored value to read again.
    :param override: Used in place of the stored value.
    :param initial: Used while no value is stored.
    """

    columns: list[str]
    lookback: timedelta | Decimal | None = None
    override: str | None = None
    initial: str | None = None

    def leads_with(self, column: str) -> bool:
        return column.strip('"').upper() == self.columns[0].strip('"').upper()


# A bare m could be a minute or a month.
_SHORT_UNITS = {"second": "s sec secs", "minute": "min mins", "hour": "h hr hrs", "day": "d", "week": "w"}
_UNITS = {word: f"{unit}s" for unit, short in _SHORT_UNITS.items() for word in (unit, f"{unit}s", *short.split())}


def parse_duration(text: str) -> timedelta:
    match = re.fullmatch(r"(?i)(\d{1,6})\s*([a-z]+)", text.strip())
    if not (match and (unit := _UNITS.get(match[2].lower()))):
        raise ValueError(f"{text!r} is not a duration; write a whole number of seconds, minutes, hours, days or weeks")
    return timedelta(**{unit: int(match[1])})


def _columns(value: Any) -> list[str]:
    names = as_names(value)
    if not all(isinstance(name, str) and name.strip() and "," not in name for name in names):
        raise ValueError("should be a column name or a list of them")
    return [name.strip() for name in names]


def _lookback(value: Any) -> timedelta | Decimal:
    text = str(value).strip()
    return Decimal(text) if re.fullmatch(r"\d+(\.\d+)?", text) else parse_duration(text)


def _value(value: Any) -> str:
    if isinstance(value, list | dict | bool):
        raise ValueError("should be text or a number")
    return str(value)


_READERS = {"columns": _columns, "lookback": _lookback, "override": _value, "initial": _value}


def read_watermark(root_columns: list[str], source: Source) -> Watermark | None:
    parts: dict[str, Any] = {"columns": root_columns} if root_columns else {}
    places: dict[str, FieldPath] = {"columns": ("watermark_columns",)} if root_columns else {}
    declared = [
        (part, ("source", section, key), value)
        for section in ("watermark", "incremental")
        for part, keys in WATERMARK_KEYS.items()
        for key in keys
        if (value := getattr(source, section).get(key)) not in (None, [])
    ]
    for part, path, raw in declared:
        try:
            value = _READERS[part](raw)
        except ValueError as error:
            raise FieldError(path, str(error)) from None
        if parts.setdefault(part, value) != value:
            raise FieldError(path, f"contradicts {'.'.join(map(str, places[part]))}; keep one of them")
        places.setdefault(part, path)
    if parts and "columns" not in parts:
        raise FieldError(next(iter(places.values())), "needs a watermark column; add source.watermark.column")
    return Watermark(**parts) if parts else None
