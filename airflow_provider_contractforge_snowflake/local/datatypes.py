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
# DuckDB's JSON functions read fractions as floats, so a long one is held as a string between these noncharacters.
EXACT_START, EXACT_END = "\ufdd0", "\ufdd1"
EXACT_MARKS = f'"?{EXACT_START}|{EXACT_END}"?'

_STORAGE = {
    "FLOAT": "DOUBLE",
    "BOOLEAN": "BOOLEAN",
    "DATE": "DATE",
    "TIME": "TIME",
    "BINARY": "BLOB",
    "TIMESTAMP_NTZ": "TIMESTAMP",
    "TIMESTAMP_LTZ": "TIMESTAMPTZ",
    "TIMESTAMP_TZ": "HUGEINT",
}


@dataclass(frozen=True, slots=True)
class Type:
    """A Snowflake type. The kind ``NULL`` is that of a bare NULL, which fits any other."""

    kind: str
    precision: int = 0
    scale: int = 0
    length: int = 0

    def __str__(self) -> str:
        if self.kind == "NUMBER":
            return f"NUMBER({self.precision},{self.scale})"
        if self.kind in {"VARCHAR", "BINARY"}:
            return f"{self.kind}({self.length})"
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
        return {"NUMBER": "FIXED", "FLOAT": "REAL", "VARCHAR": "TEXT", "NULL": "TEXT"}.get(self.kind, self.kind)

    @property
    def is_timestamp(self) -> bool:
        return self.kind.startswith("TIMESTAMP")

    @property
    def is_json(self) -> bool:
        return self.kind in {"VARIANT", "OBJECT", "ARRAY"}

    @property
    def digits(self) -> int:
        """Digits before the decimal point."""
        return self.precision - self.scale


def number(precision: int = 38, scale: int = 0) -> Type:
    return Type("NUMBER", min(precision, 38), min(scale, 37))


def varchar(length: int = TEXT_LENGTH) -> Type:
    return Type("VARCHAR", length=length)


NUMBER, COUNT, TEXT = number(), number(18), varchar()
FLOAT, BOOLEAN, DATE, NULL = Type("FLOAT"), Type("BOOLEAN"), Type("DATE"), Type("NULL")
VARIANT, OBJECT, ARRAY = Type("VARIANT"), Type("OBJECT"), Type("ARRAY")
TIME, BINARY = Type("TIME", scale=9), Type("BINARY", length=8_388_608)
NTZ, LTZ, TZ = (Type(f"TIMESTAMP_{zone}", scale=9) for zone in ("NTZ", "LTZ", "TZ"))

_SYNONYMS = {
    NUMBER: "NUMBER,DECIMAL,DEC,NUMERIC,INT,INTEGER,BIGINT,SMALLINT,TINYINT,BYTEINT",
    FLOAT: "FLOAT,FLOAT4,FLOAT8,DOUBLE,DOUBLE PRECISION,REAL",
    TEXT: "VARCHAR,STRING,TEXT,VARCHAR2,NVARCHAR,NVARCHAR2,CHAR VARYING,NCHAR VARYING,CHARACTER VARYING",
    varchar(1): "CHAR,CHARACTER,NCHAR",
    BINARY: "BINARY,VARBINARY",
    NTZ: "TIMESTAMP_NTZ,TIMESTAMPNTZ,DATETIME,TIMESTAMP WITHOUT TIME ZONE",
    LTZ: "TIMESTAMP_LTZ,TIMESTAMPLTZ,TIMESTAMP WITH LOCAL TIME ZONE",
    TZ: "TIMESTAMP_TZ,TIMESTAMPTZ,TIMESTAMP WITH TIME ZONE",
    **{plain: plain.kind for plain in (BOOLEAN, DATE, TIME, VARIANT, OBJECT, ARRAY)},
}
BY_NAME = {name: base for base, names in _SYNONYMS.items() for name in names.split(",")}
# Of two kinds that meet in one expression, the later wins.
_PRECEDENCE = ("VARIANT", "VARCHAR", "NUMBER", "FLOAT", "BOOLEAN", "DATE", NTZ.kind, LTZ.kind, TZ.kind)


def named(name: str, sizes: Sequence[int] = (), timestamp: str = "TIMESTAMP_NTZ") -> Type:
    """The type written ``name(sizes)``; ``timestamp`` is what a bare TIMESTAMP means."""
    base = BY_NAME.get(timestamp.upper() if name == "TIMESTAMP" else name)
    if base is None:
        raise errors.compilation(2040, f"Unsupported data type '{name}'.", "42601")
    if not sizes:
        return base
    scale = sizes[1] if len(sizes) > 1 else 0
    if base.kind == "NUMBER" and 0 < sizes[0] <= 38 and scale <= min(sizes[0], 37):
        return number(sizes[0], scale)
    if base.length and sizes[0] <= 8 * TEXT_LENGTH:
        return replace(base, length=sizes[0])
    if base.scale and sizes[0] <= 9:
        return replace(base, scale=sizes[0])
    raise errors.compilation(2040, f"Invalid size for data type '{name}': {', '.join(map(str, sizes))}.", "42601")


def common(types: Iterable[Type]) -> Type:
    """The type that values of all these types are coerced to."""
    result = NULL
    for other in types:
        if other not in (result, NULL):
            result = other if result == NULL else _wider(result, other)
    return result


def _wider(a: Type, b: Type) -> Type:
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
    """The Python value of what DuckDB holds."""
    if value is not None and kind.is_json:
        return re.sub(EXACT_MARKS, "", value)
    return unpack_tz(value) if value is not None and kind.kind == "TIMESTAMP_TZ" else value


def unpack_tz(packed: int) -> datetime:
    offset = timedelta(minutes=packed % 4096 - 1440)
    wall = EPOCH + (timedelta(microseconds=packed // 4096 - TZ_BIAS) + offset)
    return wall.replace(tzinfo=timezone(offset))
