"""Snowflake's column types: reading their spellings, and writing values as text that no session setting changes."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from ..errors import ContractError
from .quoting import TIMESTAMP_FORMAT, ZONED_FORMAT, literal

DEFAULT_TEXT_LENGTH = 16_777_216
ZONED = ("TIMESTAMP_LTZ", "TIMESTAMP_TZ")
TIMESTAMPS = ("TIMESTAMP_NTZ", *ZONED)
SEMI_STRUCTURED = ("VARIANT", "OBJECT", "ARRAY")
# The family of a type that the connector cannot describe. No table is given a value of it.
UNKNOWN = "UNKNOWN"

# Snowflake's synonyms and the Spark and BigQuery spellings found in portable contracts.
_SPELLINGS = {
    "NUMBER": "DECIMAL DEC NUMERIC BIGNUMERIC INT INTEGER BIGINT SMALLINT TINYINT BYTEINT LONG SHORT BYTE INT32 INT64",
    "FLOAT": "FLOAT4 FLOAT8 FLOAT32 FLOAT64 DOUBLE DOUBLEPRECISION REAL",
    "VARCHAR": "STRING TEXT CHAR CHARACTER NCHAR NVARCHAR NVARCHAR2 VARCHAR2 CHARVARYING",
    "BINARY": "VARBINARY BYTES",
    "BOOLEAN": "BOOL",
    "TIMESTAMP_NTZ": "TIMESTAMP DATETIME TIMESTAMPNTZ TIMESTAMPWITHOUTTIMEZONE",
    "TIMESTAMP_LTZ": "TIMESTAMPLTZ TIMESTAMPWITHLOCALTIMEZONE",
    "TIMESTAMP_TZ": "TIMESTAMPTZ TIMESTAMPWITHTIMEZONE",
    "VARIANT": "JSON",
    "OBJECT": "STRUCT MAP",
    **dict.fromkeys(("ARRAY", "DATE", "TIME", "GEOGRAPHY", "GEOMETRY", "DECFLOAT", "UUID"), ""),
}
_FAMILIES = {spelling: family for family, others in _SPELLINGS.items() for spelling in (family, *others.split())}
_TYPE = re.compile(r"(\w+)(?:\((\d+)(?:,(\d+))?\)|<.+>)?")
_VECTOR = re.compile(r"VECTOR\((INT|FLOAT),(\d+)\)")


@dataclass(frozen=True)
class DataType:
    """A type. `size` is a number's precision or a text's length; `scale` counts the digits after the point.

    :param spelling: The whole type as SQL, for a vector, an interval or a structured ARRAY, OBJECT or MAP.
    :param collation: Known only for a table's column and for a key, since a query's description has none.
    """

    family: str
    size: int | None = None
    scale: int | None = None
    spelling: str | None = None
    collation: str = ""

    def __str__(self) -> str:
        if self.spelling:
            return self.spelling
        arguments = ",".join(str(number) for number in (self.size, self.scale) if number is not None)
        return f"{self.family}({arguments})" if arguments else self.family

    @property
    def definition(self) -> str:
        """The type as a column is declared with it."""
        return f"{self} COLLATE {literal(self.collation)}" if self.collation else str(self)

    @classmethod
    def parse(cls, text: str) -> DataType:
        """Read a type as a contract or DESC TABLE spells it."""
        compact = "".join(text.upper().split())
        if vector := _VECTOR.fullmatch(compact):
            return cls("VECTOR", spelling=f"VECTOR({vector[1]}, {vector[2]})")
        found = _TYPE.fullmatch(compact)
        family = _FAMILIES.get(found[1]) if found else None
        if not found or not family:
            raise ContractError(f"{text!r} is not a type: use one of {', '.join(_SPELLINGS)} or a synonym")
        first, second = (int(number) if number else None for number in found.group(2, 3))
        if family == "NUMBER":
            return cls(family, first or 38, second or 0)
        if family in (*TIMESTAMPS, "TIME"):
            return cls(family, scale=9 if first is None else first)
        return cls(family, first if family in ("VARCHAR", "BINARY") else None)

    @property
    def for_new_column(self) -> DataType:
        """The same type, with text left unbounded: a bound saves nothing and stops a later load."""
        bounded = self.family in ("VARCHAR", "BINARY") and (self.size or 0) <= DEFAULT_TEXT_LENGTH
        return replace(self, size=None) if bounded else self

    @property
    def roomy(self) -> DataType:
        """A type that holds this one however it is widened in place."""
        return DataType("NUMBER", 38, self.scale) if self.family == "NUMBER" else self.for_new_column

    def declared_as(self, spelling: str) -> bool:
        """Whether a column so declared can read back as this type. Text without a size holds 16 MB, or 128 MB."""
        return spelling in (str(self), str(self.for_new_column)) or spelling == self.family in ("VARCHAR", "BINARY")


@dataclass(frozen=True)
class Column:
    """A column of a query or a table. Only a table's has more than a name and a type.

    :param has_default: It has a value when an INSERT leaves it out, as identity and virtual columns have too.
    :param generated: IDENTITY or VIRTUAL, for such a column.
    """

    name: str
    type: DataType
    nullable: bool = True
    has_default: bool = False
    comment: str | None = None
    policy: str | None = None
    generated: str | None = None


def as_text(sql: str, type_: DataType) -> str:
    """A value as canonical text: instants in UTC, and every digit but a FLOAT's. Hashes and watermarks rest on this."""
    match type_.family:
        case "VARCHAR":
            return sql
        case "TIMESTAMP_NTZ":
            return f"TO_VARCHAR({sql}, '{TIMESTAMP_FORMAT}')"
        case "TIMESTAMP_TZ" | "TIMESTAMP_LTZ":
            # Snowflake would write a zero offset as Z.
            return f"(TO_VARCHAR(CONVERT_TIMEZONE('UTC', {sql}), '{TIMESTAMP_FORMAT}') || ' +00:00')"
        case "DATE":
            return f"TO_VARCHAR({sql}, 'YYYY-MM-DD')"
        case "TIME":
            return f"TO_VARCHAR({sql}, 'HH24:MI:SS.FF9')"
        case "BINARY":
            return f"HEX_ENCODE({sql})"
        case "VARIANT" | "OBJECT" | "ARRAY":
            return f"TO_JSON(CAST({sql} AS {type_.family}))" if type_.spelling else f"TO_JSON({sql})"
        case "VECTOR":
            return f"TO_JSON(CAST({sql} AS ARRAY))"
        case "GEOGRAPHY" | "GEOMETRY":
            return f"ST_ASEWKT({sql})"
    return f"TO_VARCHAR({sql})"


def from_text(sql: str, type_: DataType) -> str:
    """The inverse of `as_text`."""
    match type_.family:
        case "VARCHAR":
            return sql
        case "TIMESTAMP_NTZ":
            return f"TO_TIMESTAMP_NTZ({sql}, '{TIMESTAMP_FORMAT}')"
        case "TIMESTAMP_TZ" | "TIMESTAMP_LTZ":
            return f"TO_{type_.family}({sql}, '{ZONED_FORMAT}')"
        case "DATE":
            return f"TO_DATE({sql}, 'YYYY-MM-DD')"
        case "TIME":
            return f"TO_TIME({sql}, 'HH24:MI:SS.FF9')"
        case "BINARY":
            return f"HEX_DECODE_BINARY({sql})"
        case "VARIANT" | "OBJECT" | "ARRAY":
            return f"CAST(PARSE_JSON({sql}) AS {type_})"
        case "VECTOR":
            return f"CAST(CAST(PARSE_JSON({sql}) AS ARRAY) AS {type_})"
        case "GEOGRAPHY" | "GEOMETRY":
            return f"TO_{type_.family}({sql})"
    return f"CAST({sql} AS {type_})"


def collate(sql: str, collation: str = "") -> str:
    """Text under a collation. With none it compares byte by byte, whatever the collation of its column."""
    return f"COLLATE({sql}, {literal(collation)})"


def distinct_text(sql: str, type_: DataType) -> str:
    """Text that differs whenever the value does. Snowflake writes about ten digits of a FLOAT, so the rest follows."""
    text = as_text(sql, type_)
    if type_.family == "VARCHAR":
        return collate(text)
    if type_.family != "FLOAT":
        return text
    rounded = f"TRY_TO_DOUBLE({text})"
    return f"({text} || COALESCE(IFF({sql} = {rounded}, '', '~' || TO_VARCHAR({sql} - {rounded})), ''))"


def long_float_text(sql: str) -> str:
    """The `distinct_text` of a FLOAT that `as_text` would round, and NULL for any other."""
    text = distinct_text(sql, DataType("FLOAT"))
    return f"IFF(CONTAINS({text}, '~'), {text}, NULL)"


def from_long_float_text(sql: str) -> str:
    """The inverse of `long_float_text`. The ten digits of a number near the largest are infinite, which gives NULL."""
    parts = " + ".join(f"TRY_TO_DOUBLE(SPLIT_PART({sql}, '~', {part}))" for part in (1, 2))
    return f"NULLIF({parts}, 'NaN'::FLOAT)"


def row_hash(values: list[tuple[str, DataType]]) -> str:
    """SHA-256 over the values as `<length>:<text>`, or `-` for NULL, joined by `|`. This is a stored format."""
    texts = [distinct_text(sql, type_) for sql, type_ in values]
    fields = ", ".join(f"COALESCE(TO_VARCHAR(LENGTH({text})) || ':' || {text}, '-')" for text in texts)
    return f"SHA2(CONCAT_WS('|', {fields}), 256)"
