"""Snowflake's data types, and how DuckDB holds each."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from . import errors

TEXT_LENGTH = 16_777_216
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# DuckDB keeps no offset, so a TIMESTAMP_TZ is one integer: (microseconds + TZ_BIAS) * 4096 + offset minutes + 1440.
TZ_BIAS = 2**60
# Inside a VARIANT, these noncharacters enclose a value that JSON lacks. See ``variants``.
EXACT_START, EXACT_END = "\ufdd0", "\ufdd1"
# The months or nanoseconds in each field of an interval.
INTERVAL_UNITS = {"YEAR": 12, "MONTH": 1, "DAY": 86400 * 10**9, "HOUR": 3600 * 10**9, "MINUTE": 60 * 10**9}
INTERVAL_UNITS["SECOND"] = 10**9
# In the order of their numbers in the protocol.
INTERVALS = [
    f"INTERVAL {fields}"
    for fields in (
        *("YEAR TO MONTH", "YEAR", "MONTH", "DAY TO SECOND", "DAY TO MINUTE", "DAY TO HOUR", "DAY"),
        *("HOUR TO SECOND", "HOUR TO MINUTE", "HOUR", "MINUTE TO SECOND", "MINUTE", "SECOND"),
    )
]
_SPECIFIERS = {"cs", "ci", "as", "ai", "ps", "pi", "fl", "fu", "upper", "lower", "trim", "ltrim", "rtrim"}
_NOT_EMULATED = {"GEOGRAPHY", "GEOMETRY", "FILE", "PERIOD", "IPADDRESS"}

_STORAGE = {
    "FLOAT": "DOUBLE",
    "BOOLEAN": "BOOLEAN",
    "DATE": "DATE",
    "TIME": "TIME",
    "BINARY": "BLOB",
    "TIMESTAMP_NTZ": "TIMESTAMP",
    "TIMESTAMP_LTZ": "TIMESTAMPTZ",
    "TIMESTAMP_TZ": "HUGEINT",
    **dict.fromkeys(INTERVALS, "HUGEINT"),
}
_FAMILIES = {"NUMBER": "FIXED", "FLOAT": "REAL", "VARCHAR": "TEXT", "NULL": "TEXT"}
_FAMILIES |= {"STRUCTURED ARRAY": "ARRAY", "STRUCTURED OBJECT": "OBJECT"}
_FAMILIES |= dict.fromkeys(INTERVALS[:3], "INTERVAL_YEAR_MONTH") | dict.fromkeys(INTERVALS[3:], "INTERVAL_DAY_TIME")
# A part of a structured type or a VECTOR: its key if it has one, its type, and whether it may be NULL.
Field = tuple[str, "Type", bool]


@dataclass(frozen=True)
class Type:
    """A Snowflake type. The kind ``NULL`` is that of a bare NULL, which fits any other.

    A VECTOR's ``precision`` is its dimension. An ``explicit`` collation is written in the statement, and so wins over a
    column's.
    """

    kind: str
    precision: int = 0
    scale: int = 0
    length: int = 0
    collation: str = ""
    explicit: bool = False
    fields: tuple[Field, ...] = ()

    def __setstate__(self, state: Sequence[Any] | dict[str, Any]) -> None:
        # The first release pickled a list of the first four fields.
        vars(self).update(state if isinstance(state, dict) else vars(Type(*state)))

    def __str__(self) -> str:
        if self.is_interval:
            return _interval_name(self)
        if self.kind == "VECTOR":
            return f"VECTOR({'FLOAT' if self.fields[0][1] == FLOAT else 'INT'}, {self.precision})"
        if self.is_structured:
            parts = (f"{key} {kind}{'' if nullable else ' NOT NULL'}".strip() for key, kind, nullable in self.fields)
            return f"{self.family}({', '.join(parts)})"
        if self.kind == "DECFLOAT":
            return f"DECFLOAT({self.precision})"
        if self.kind == "NUMBER":
            return f"NUMBER({self.precision},{self.scale})"
        if self.kind in {"VARCHAR", "BINARY"}:
            return f"{self.kind}({self.length})" + (f" COLLATE '{self.collation}'" if self.collation else "")
        return f"{self.kind}({self.scale})" if self.kind.startswith("TIME") else self.kind

    @property
    def storage(self) -> str:
        """The DuckDB type. Semi-structured values are compact JSON text with sorted keys."""
        if self.kind != "NUMBER":
            return _STORAGE.get(self.kind, "VARCHAR")
        if self.scale:
            return f"DECIMAL({self.precision},{self.scale})"
        return "BIGINT" if self.precision <= 18 else "HUGEINT"

    @property
    def family(self) -> str:
        """The name that the protocol and SHOW COLUMNS use."""
        return _FAMILIES.get(self.kind, self.kind)

    @property
    def is_timestamp(self) -> bool:
        return self.kind.startswith("TIMESTAMP")

    @property
    def is_json(self) -> bool:
        return self.kind in {"VARIANT", "OBJECT", "ARRAY"}

    @property
    def is_structured(self) -> bool:
        return self.kind in {"STRUCTURED ARRAY", "STRUCTURED OBJECT", "MAP"}

    @property
    def is_container(self) -> bool:
        """A structured type or a VECTOR: neither mixes with other types without a cast."""
        return self.is_structured or self.kind == "VECTOR"

    @property
    def is_interval(self) -> bool:
        return self.kind.startswith("INTERVAL")

    @property
    def digits(self) -> int:
        """Digits before the decimal point."""
        return self.precision - self.scale


def _interval_name(kind: Type) -> str:
    first, _, last = kind.kind.partition(" TO ")
    if first.endswith("SECOND"):
        return f"{first}({kind.precision},{kind.scale})"
    last = f"SECOND({kind.scale})" if last == "SECOND" else last
    return f"{first}({kind.precision})" + (f" TO {last}" if last else "")


def number(precision: int = 38, scale: int = 0) -> Type:
    return Type("NUMBER", min(precision, 38), min(scale, 37))


def varchar(length: int = TEXT_LENGTH) -> Type:
    return Type("VARCHAR", length=length)


NUMBER, COUNT, TEXT = number(), number(18), varchar()
FLOAT, BOOLEAN, DATE, NULL = Type("FLOAT"), Type("BOOLEAN"), Type("DATE"), Type("NULL")
VARIANT, OBJECT, ARRAY = Type("VARIANT"), Type("OBJECT"), Type("ARRAY")
TIME, BINARY = Type("TIME", scale=9), Type("BINARY", length=8_388_608)
NTZ, LTZ, TZ = (Type(f"TIMESTAMP_{zone}", scale=9) for zone in ("NTZ", "LTZ", "TZ"))
DECFLOAT, UUID = Type("DECFLOAT", 38), Type("UUID")
YEAR_TO_MONTH, DAY_TO_SECOND = Type("INTERVAL YEAR TO MONTH", 9), Type("INTERVAL DAY TO SECOND", 9, 9)

_SYNONYMS = {
    NUMBER: "NUMBER,DECIMAL,DEC,NUMERIC,INT,INTEGER,BIGINT,SMALLINT,TINYINT,BYTEINT",
    FLOAT: "FLOAT,FLOAT4,FLOAT8,DOUBLE,DOUBLE PRECISION,REAL",
    TEXT: "VARCHAR,STRING,TEXT,VARCHAR2,NVARCHAR,NVARCHAR2,CHAR VARYING,NCHAR VARYING,CHARACTER VARYING",
    varchar(1): "CHAR,CHARACTER,NCHAR",
    BINARY: "BINARY,VARBINARY",
    NTZ: "TIMESTAMP_NTZ,TIMESTAMPNTZ,DATETIME,TIMESTAMP WITHOUT TIME ZONE",
    LTZ: "TIMESTAMP_LTZ,TIMESTAMPLTZ,TIMESTAMP WITH LOCAL TIME ZONE",
    TZ: "TIMESTAMP_TZ,TIMESTAMPTZ,TIMESTAMP WITH TIME ZONE",
    **{plain: plain.kind for plain in (BOOLEAN, DATE, TIME, VARIANT, OBJECT, ARRAY, DECFLOAT, UUID)},
}
BY_NAME = {name: base for base, names in _SYNONYMS.items() for name in names.split(",")}
# Of two kinds that meet in one expression, the later wins.
_PRECEDENCE = ("VARIANT", "VARCHAR", "NUMBER", "FLOAT", "DECFLOAT", "BOOLEAN", "DATE", NTZ.kind, LTZ.kind, TZ.kind)


def named(name: str, sizes: Sequence[int] = (), timestamp: str = "TIMESTAMP_NTZ") -> Type:
    """The type written ``name(sizes)``; ``timestamp`` is what a bare TIMESTAMP means."""
    base = BY_NAME.get(timestamp.upper() if name == "TIMESTAMP" else name)
    if name in _NOT_EMULATED:
        raise errors.unsupported(f"the type {name}")
    if base is None:
        raise errors.compilation(2040, f"Unsupported data type '{name}'.", "42601")
    if not sizes or (base == DECFLOAT and list(sizes) == [38]):
        return base
    scale = sizes[1] if len(sizes) > 1 else 0
    if base.kind == "NUMBER" and 0 < sizes[0] <= 38 and scale <= min(sizes[0], 37):
        return number(sizes[0], scale)
    if base.length and sizes[0] <= 8 * TEXT_LENGTH:
        return replace(base, length=sizes[0])
    if base.scale and sizes[0] <= 9:
        return replace(base, scale=sizes[0])
    raise errors.compilation(2040, f"Invalid size for data type '{name}': {', '.join(map(str, sizes))}.", "42601")


def collation_parts(collation: str) -> tuple[str, list[str]]:
    """A collation's locale, which is empty for the order of code points, and its other specifiers."""
    specifiers = collation.lower().split("-") if collation else []
    locale = specifiers.pop(0) if specifiers and specifiers[0] not in _SPECIFIERS else ""
    needs_locale = {"ci", "ai", "pi", "fl", "fu"} & set(specifiers)
    if locale in {"utf8", "bin"}:
        locale = ""
    if not re.fullmatch(r"([a-z]{2,3}(_[a-z]{2,4})*)?", locale) or set(specifiers) - _SPECIFIERS:
        raise errors.compilation(2320, f"Invalid collation specification '{collation}'", "22023")
    if needs_locale and not locale:
        raise errors.unsupported(f"the collation '{collation}', which names no locale")
    return locale, specifiers


def collated(kind: Type, collation: str) -> Type:
    """Text under ``COLLATE 'collation'``."""
    if kind.kind != "VARCHAR":
        raise errors.compilation(2321, f"Cannot specify column collation for data type '{kind}'", "42846")
    collation_parts(collation)
    return replace(kind, collation=collation.lower(), explicit=True)


def with_collation_of(kind: Type, types: Iterable[Type]) -> Type:
    """``kind`` under the collation that wins among these types."""
    found = [other for other in types if other.collation]
    found = [other for other in found if other.explicit] or found
    if not found:
        return kind
    if rival := next((other.collation for other in found if other.collation != found[0].collation), None):
        raise errors.compilation(2322, f"Incompatible collations: '{rival}' and '{found[0].collation}'", "42846")
    return replace(kind, collation=found[0].collation, explicit=found[0].explicit)


def common(types: Iterable[Type]) -> Type:
    """The type that values of all these types are coerced to."""
    result, types = NULL, list(types)
    for other in types:
        if other not in (result, NULL):
            result = other if result == NULL else _wider(result, other)
    return with_collation_of(result, types) if result.kind == "VARCHAR" else result


def _wider(a: Type, b: Type) -> Type:
    if a.is_interval and a.family == b.family:
        return YEAR_TO_MONTH if a.family == YEAR_TO_MONTH.family else DAY_TO_SECOND
    if a.kind == b.kind:
        scale = max(a.scale, b.scale)
        if a.kind == "NUMBER":
            return number(max(a.digits, b.digits) + scale, scale)
        return replace(a, scale=scale, length=max(a.length, b.length))
    low, high = sorted((a, b), key=lambda t: _PRECEDENCE.index(t.kind) if t.kind in _PRECEDENCE else 99)
    if high.kind == "NUMBER":
        return number(38, max(high.scale, 5)) if low.kind == "VARCHAR" else FLOAT
    if low.is_json and high.is_json:
        return VARIANT
    return TEXT if high.kind == "VARCHAR" else high


def pack_tz(value: datetime) -> int:
    minutes = (value.utcoffset() or timedelta()) // timedelta(minutes=1)
    return ((value - EPOCH) // timedelta(microseconds=1) + TZ_BIAS) * 4096 + minutes + 1440


def unpack(value: Any, kind: Type) -> Any:
    """The Python value of what DuckDB holds. A VARIANT stays as it is held."""
    return unpack_tz(value) if value is not None and kind.kind == "TIMESTAMP_TZ" else value


def unpack_tz(packed: int) -> datetime:
    offset = timedelta(minutes=packed % 4096 - 1440)
    wall = EPOCH + (timedelta(microseconds=packed // 4096 - TZ_BIAS) + offset)
    return wall.replace(tzinfo=timezone(offset))
