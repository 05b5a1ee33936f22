"""A session's output formats, for the values that are written as text in Python."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Mapping
from datetime import date, datetime, time
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from . import datatypes as t
from .parameters import DEFAULTS

ELEMENTS = {
    "YYYY": "%Y",
    "UUUU": "%Y",
    "YY": "%y",
    "MMMM": "%B",
    "MON": "%b",
    "MM": "%m",
    "DD": "%d",
    "DY": "%a",
    "HH24": "%H",
    "HH12": "%I",
    "HH": "%H",
    "AM": "%p",
    "PM": "%p",
    "MI": "%M",
    "SS": "%S",
}
PIECE = re.compile(rf'"[^"]*"|FF\d?|TZH:?TZM|TZH|{"|".join(ELEMENTS)}|.', re.IGNORECASE | re.DOTALL)
_FORMATTED = ("DATE", "TIME", t.NTZ.kind, t.LTZ.kind, t.TZ.kind, "BINARY")


class Display(NamedTuple):
    zone: str
    patterns: tuple[str, ...]

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Display:
        fallback = parameters["TIMESTAMP_OUTPUT_FORMAT"]
        return cls(parameters["TIMEZONE"], tuple(parameters[f"{k}_OUTPUT_FORMAT"] or fallback for k in _FORMATTED))

    def pattern(self, kind: str) -> str:
        return self.patterns[_FORMATTED.index(kind)]

    def local(self, value: datetime) -> datetime:
        return value.astimezone(ZoneInfo(self.zone))

    def text(self, value: date | time | bytes, kind: str) -> str:
        if isinstance(value, bytes):
            return base64.b64encode(value).decode() if self.pattern(kind).upper() == "BASE64" else value.hex().upper()
        if not isinstance(value, datetime):
            value = datetime.combine(t.EPOCH, value) if isinstance(value, time) else datetime.combine(value, time())
        moment = self.local(value) if kind == t.LTZ.kind else value
        return "".join(_piece(moment, piece) for piece in PIECE.findall(self.pattern(kind)))


DEFAULT = Display.of(DEFAULTS)


def _piece(moment: datetime, piece: str) -> str:
    element = piece.upper()
    if element.startswith("FF"):
        return f"{moment.microsecond:06}000"[: int(element[2:] or 9)]
    if element.startswith("TZH"):
        offset = moment.strftime("%z")
        return element.replace("TZH", offset[:3]).replace("TZM", offset[3:5]) if moment.utcoffset() else "Z"
    if element in {"YYYY", "UUUU"}:
        return f"{moment.year:04}"
    return moment.strftime(ELEMENTS[element]) if element in ELEMENTS else piece.strip('"')


def float_text(value: float) -> str:
    """Snowflake writes ten significant digits, and up to five more for a large number."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    return f"{value:.{10 + min(5, int(math.log10(max(abs(value), 1))))}g}"
