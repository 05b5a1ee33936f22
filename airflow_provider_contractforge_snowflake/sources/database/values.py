"""The kinds of value that a database gives, and how each travels through Arrow and Parquet unchanged."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...sql.types import DataType

# The scale of a new column whose source declares none, unless its first values need more.
DEFAULT_SCALE = 9
_MAX_DIGITS = 38
_ANY_NUMBER = pa.decimal256(2 * _MAX_DIGITS, _MAX_DIGITS)
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?"


@dataclass(frozen=True)
class Kind:
    """One way from a source's column to Snowflake's.

    :param stored: Its type in the Parquet file.
    :param holds: What the Snowflake type can hold, for the message that refuses anything else.
    :param check: Takes the array as the driver gave it, and raises ValueError if a value would change.
    :param finish: The SQL that gives the value from the landed text. None if it lands in its own type.
    """

    type: DataType
    stored: Any
    holds: str
    check: Callable[[Any], Any] = lambda array: array
    finish: str | None = None

    def convert(self, array: Any) -> Any:
        """Arrow's casts raise where they would lose anything."""
        return array.cast(self.stored) if array.null_count == len(array) else self.check(array).cast(self.stored)


@dataclass(frozen=True)
class SourceColumn:
    """`select` is the source's SQL that gives the value in a form which its kind can take. {} is the column."""

    name: str
    kind: Kind
    select: str = "{}"


def _between(low: object, high: object, type_: Any) -> Callable[[Any], Any]:
    def check(array: Any) -> Any:
        array = array.cast(type_)
        outside = pc.or_(pc.less(array, pa.scalar(low, type_)), pc.greater(array, pa.scalar(high, type_)))
        if pc.any(outside).as_py():
            raise ValueError("out of range")
        return array

    return check


def _matching(pattern: str) -> Callable[[Any], Any]:
    def check(array: Any) -> Any:
        if not pc.all(pc.match_substring_regex(array.cast(pa.string()), f"^{pattern}$")).as_py():
            raise ValueError("of another form")
        return array

    return check


def _valid_text(array: Any) -> Any:
    array.validate(full=True)
    return array


def _as_written(array: Any) -> Any:
    """A 4-byte 0.1 is 0.1, and not the 0.10000000149 that widening it would give."""
    return array.cast(pa.float32()).cast(pa.string())


def _require_short(number: str) -> None:
    if len(Decimal(number).as_tuple().digits) > _MAX_DIGITS:
        raise ValueError("too many digits")


def _exact_json(array: Any) -> Any:
    """Snowflake would turn a longer number into a FLOAT."""
    for text in array.filter(pc.match_substring_regex(array, rf"[0-9.]{{{_MAX_DIGITS + 1}}}")).to_pylist():
        json.loads(text, parse_int=_require_short, parse_float=_require_short)
    return array


def _kind(type_: str, *rest: Any, **more: Any) -> Kind:
    return Kind(DataType.parse(type_), *rest, **more)


_YEARS = "real dates from the year 1 to 9999"
_MOMENT = rf"\d{{4}}-\d\d-\d\d[ T]{_CLOCK}"
_JSON = f"JSON whose numbers have at most {_MAX_DIGITS} digits"

TEXT = _kind("VARCHAR", pa.string(), "text in UTF-8", _valid_text)
BINARY = _kind("BINARY", pa.binary(), "bytes")
INTEGER = _kind("NUMBER", pa.int64(), "whole numbers")
DOUBLE = _kind("FLOAT", pa.float64(), "numbers")
REAL = replace(DOUBLE, check=_as_written)
BOOLEAN = _kind("BOOLEAN", pa.bool_(), "true and false, or 1 and 0", _between(0, 1, pa.int64()))
DATE = _kind("DATE", pa.date32(), _YEARS, _between(date.min, date.max, pa.date32()))
TIMESTAMP = _kind(
    "TIMESTAMP_NTZ",
    pa.timestamp("us"),
    f"{_YEARS}, without a zone",
    _between(datetime.min, datetime.max, pa.timestamp("us")),  # noqa: DTZ901
)
INSTANT = _kind("TIMESTAMP_LTZ", pa.timestamp("us", "UTC"), _YEARS, TIMESTAMP.check)
# These land as text, since Parquet keeps no offset, and a count of nanoseconds spans only 584 years.
TIME = _kind("TIME", pa.string(), "times from 00:00 to 23:59:59", _matching(_CLOCK), "TO_TIME({}, 'AUTO')")
FINE_TIMESTAMP = _kind("TIMESTAMP_NTZ", pa.string(), _YEARS, _matching(_MOMENT), "TO_TIMESTAMP_NTZ({}, 'AUTO')")
WITH_OFFSET = _kind(
    "TIMESTAMP_TZ",
    pa.string(),
    f"{_YEARS}, each with its offset",
    _matching(rf"{_MOMENT} ?(Z|[+-]\d\d:?\d\d)"),
    "TO_TIMESTAMP_TZ({}, 'AUTO')",
)
# Of a key that repeats, the last counts, as it does in the source.
JSON = _kind("VARIANT", pa.string(), _JSON, _exact_json, "PARSE_JSON({}, 'd')")
ARRAY = _kind("ARRAY", pa.string(), _JSON, _exact_json, "CAST(PARSE_JSON({}, 'd') AS ARRAY)")
# A number whose scale only its values show. `Digits` finds it.
UNSCALED = _kind("NUMBER", pa.string(), f"numbers of at most {_MAX_DIGITS} digits", finish="{}")


def decimal(precision: int | None, scale: int | None) -> Kind:
    """The column gets 38 digits, which cost nothing, so that it stays the same when the source's grows."""
    if precision is None or scale is None or not (0 <= scale < _MAX_DIGITS and precision <= _MAX_DIGITS):
        return UNSCALED
    return Kind(DataType("NUMBER", _MAX_DIGITS, scale), pa.decimal128(_MAX_DIGITS, scale), UNSCALED.holds)


class Digits:
    """How many digits the values of one column have needed so far, before the point and after it."""

    def __init__(self) -> None:
        self.whole = self.fraction = 0

    def add(self, texts: Any) -> None:
        if texts.null_count == len(texts):
            return
        numbers = texts.cast(_ANY_NUMBER)
        extremes = pc.min_max(numbers).as_py().values()
        self.whole = max(self.whole, *(number.adjusted() + 1 for number in extremes))
        while not pc.round(numbers, self.fraction, "towards_zero").equals(numbers):
            self.fraction += 1
        if self.whole + self.fraction > _MAX_DIGITS or self.fraction == _MAX_DIGITS:
            raise ValueError("too many digits")

    def kind(self, earlier: DataType | None) -> Kind:
        """The column keeps its earlier scale wherever the values fit that."""
        wanted = earlier.scale or 0 if earlier and earlier.family == "NUMBER" else DEFAULT_SCALE
        type_ = DataType("NUMBER", _MAX_DIGITS, max(self.fraction, min(wanted, _MAX_DIGITS - self.whole)))
        return replace(UNSCALED, type=type_, finish=f"CAST({{}} AS {type_})")
