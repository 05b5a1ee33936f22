"""How a VARIANT is held: as compact JSON text with sorted keys.

A value that JSON lacks is a marked string, ``<start>DATE:19000<end>``, which DuckDB's JSON functions pass along
like any other. A fraction that they would round is marked too, without a type. ``typed`` makes such values and
``json_text`` writes them as Snowflake does.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from . import datatypes as t
from .datatypes import EXACT_END, EXACT_START
from .display import DEFAULT, Display, float_text

# The SQL NULL in an array.
UNDEFINED = f'"{EXACT_START}UNDEFINED:{EXACT_END}"'
_MARK = re.compile(rf"{EXACT_START}(?:([A-Z_]+):)?([-+.\w]*){EXACT_END}")
_QUOTED_MARK = re.compile(f'"{_MARK.pattern}"')
_SEPARATOR = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()
_MICROSECOND = timedelta(microseconds=1)
_RANKS = {"f": "0", "t": "0", "{": "4", "[": "5", "n": "6"}


def typed(value: float | Decimal | date | time | bytes, kind: t.Type | None = None) -> str | int | float:
    """What stands for the value in a document that is then written with ``json.dumps(ensure_ascii=False)``.

    A datetime with a zone is a TIMESTAMP_LTZ unless ``kind`` is TIMESTAMP_TZ.
    """
    if isinstance(value, Decimal):
        held: str | int | float = json.loads(number(value))
        return held
    if isinstance(value, datetime):
        if kind and kind.kind == t.TZ.kind:
            return _mark(kind.kind, t.pack_tz(value))
        micros = (value.replace(tzinfo=value.tzinfo or UTC) - t.EPOCH) // _MICROSECOND
        return _mark((t.LTZ if value.tzinfo else t.NTZ).kind, micros)
    if isinstance(value, date):
        return _mark("DATE", (value - t.EPOCH.date()).days)
    if isinstance(value, time):
        return _mark("TIME", (datetime.combine(t.EPOCH, value, UTC) - t.EPOCH) // _MICROSECOND)
    return _mark("BINARY", value.hex().upper()) if isinstance(value, bytes) else _mark("DOUBLE", value)


def _mark(kind: str, payload: object) -> str:
    return f"{EXACT_START}{kind}:{payload}{EXACT_END}"


def number(value: Decimal) -> str:
    """The JSON of an exact number."""
    text = _plain(value)
    tiny = 0 < abs(value) < Decimal("0.0001")
    return _exact(text) if tiny or _is_long(text) else text


def _is_long(text: str) -> bool:
    return "." in text and len(text.lstrip("-")) > 16


def _exact(text: str) -> str:
    return f'"{EXACT_START}{text}{EXACT_END}"'


def _plain(value: Decimal) -> str:
    text = f"{value:f}" if value else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _moment(kind: str, payload: str) -> Any:
    """The Python value of a marked date, time, timestamp or binary."""
    if kind == "BINARY":
        return bytes.fromhex(payload)
    if kind == t.TZ.kind:
        return t.unpack_tz(int(payload))
    if kind == "DATE":
        return t.EPOCH.date() + timedelta(days=int(payload))
    moment = t.EPOCH + int(payload) * _MICROSECOND
    return moment.time() if kind == "TIME" else moment if kind == t.LTZ.kind else moment.replace(tzinfo=None)


def _shown(kind: str | None, payload: str, display: Display) -> str:
    if kind == "DOUBLE":
        return float_text(float(payload))
    return payload if kind in (None, "DECFLOAT", "UUID", "UNDEFINED") else display.text(_moment(kind, payload), kind)


def json_text(held: str, display: Display = DEFAULT) -> str:
    """What TO_JSON gives."""

    def written(mark: re.Match[str]) -> str:
        kind, payload = mark.groups()
        if kind == "DOUBLE":
            value = float(payload)
            return f"{value:.15e}" if math.isfinite(value) else json.dumps(value)
        if kind in (None, "UNDEFINED"):
            return payload or "undefined"
        return json.dumps(_shown(kind, payload, display), ensure_ascii=False)

    return _QUOTED_MARK.sub(written, held) if EXACT_START in held else held


def cast_text(text: str, target: str, display: Display) -> str:
    """Text from which the kind ``target`` is read. ``text`` is what DuckDB extracts from a VARIANT as a string."""
    mark = _MARK.fullmatch(text)
    if not mark:
        return json_text(text, display)
    kind, payload = mark.groups()
    if target == "VARCHAR" or kind in (None, "UUID"):
        return _shown(kind, payload, display)
    if kind == target in ("BINARY", "DECFLOAT") or kind == "DOUBLE":
        return payload
    if kind.startswith(("DATE", "TIME")) and target.startswith(("DATE", "TIME")):
        value = _moment(kind, payload)
        value = display.local(value) if kind == t.LTZ.kind else value
        return str(value.time() if target == "TIME" and isinstance(value, datetime) else value)
    # No type is read from text in quotes.
    return f'"{_shown(kind, payload, display)}"'


def identity(held: str) -> str:
    """Text that is equal for equal values, such as the DOUBLE and the INTEGER 5."""

    def canonical(mark: re.Match[str]) -> str:
        kind, payload = mark.groups()
        if kind == t.TZ.kind:
            return _mark(kind, int(payload) >> 12)
        if kind not in (None, "DOUBLE"):
            return mark[0]
        text = _plain(Decimal(payload))
        return _exact(text) if _is_long(text) else text

    return _QUOTED_MARK.sub(canonical, held)


def sort_key(held: str) -> str:
    """Text that sorts as the values do."""
    if mark := _QUOTED_MARK.fullmatch(held):
        kind, payload = mark.groups()
        if kind in (None, "DOUBLE"):
            return f"1{decimal_key(payload)}"
        if kind not in ("BINARY", "UUID", "UNDEFINED"):
            payload = decimal_key(str(int(payload) >> 12) if kind == t.TZ.kind else payload)
        return f"3{kind}:{payload}"
    if held[0] == '"':
        return f"2{json.loads(held)}"
    if held[0] == "[":
        return "5" + "".join(f"{sort_key(item or UNDEFINED)}\x01" for item in elements(held))
    return _RANKS[held[0]] + identity(held) if held[0] in _RANKS else f"1{decimal_key(held)}"


def decimal_key(text: str) -> str:
    """Text that sorts as the numbers do, with NaN last."""
    value = Decimal(text)
    if not value.is_finite():
        return "5" if value.is_nan() else "0" if value < 0 else "4"
    digits = "".join(map(str, value.as_tuple().digits)).rstrip("0")
    size = f"{value.adjusted() + 50000:05}{digits}"
    if value < 0:
        return "1" + size.translate(str.maketrans("0123456789", "9876543210")) + "~"
    return f"3{size}" if value else "2"


def _parts(held: str) -> list[str]:
    parts, end = [], 1
    while (gap := _SEPARATOR.match(held, end)) and held[gap.end()] not in "]}":
        end = _DECODER.raw_decode(held, gap.end())[1]
        parts.append(held[gap.end() : end])
    return parts


def elements(held: str) -> list[str | None]:
    """The elements of an array as they are held, with None for a SQL NULL."""
    return [None if part == UNDEFINED else part for part in _parts(held)]


def pairs_of(held: str) -> list[tuple[str, str]]:
    """The keys of an object, each with its value as it is held."""
    parts = _parts(held)
    return list(zip(map(json.loads, parts[::2]), parts[1::2], strict=True))


def array_of(items: Iterable[str | None]) -> str:
    return f"[{','.join(item or UNDEFINED for item in items)}]"


def object_of(values: Mapping[str, str]) -> str:
    return "{" + ",".join(f"{string(key)}:{values[key]}" for key in sorted(values)) + "}"


def string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
