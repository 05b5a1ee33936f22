"""Reading an Avro file's schema with SQL, and turning its numbers and bytes into the values that they stand for."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

from .file_options import FileOptions
from .files import FILE, head_layout, heads
from .quoting import Table, literal
from .types import DataType, as_text, from_text

# GET cannot read an external stage, so the file is read as text in an encoding that has a character for each byte.
# The delimiter is the byte that gives the length of the key `avro.schema`, which never occurs in JSON.
_AS_TEXT = {"record_delimiter": "0x16", "encoding": "ISO88591", "replace_invalid_characters": True}
_LONGEST_SCHEMA = 2_000_000
HEAD_LAYOUT = head_layout(8, _LONGEST_SCHEMA)
SCHEMA_KEY = "avro.schema"
OUT_OF_RANGE = "__CF_OUT_OF_RANGE"

_EPOCH = date(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = (date.min - _EPOCH).days, (date.max - _EPOCH).days
_DAY = 86_400
_NTZ, _TZ = DataType.parse("TIMESTAMP_NTZ"), DataType.parse("TIMESTAMP_TZ")


@dataclass(frozen=True)
class Stored:
    """A field's type. With a `scale`, the file holds a count: of 10 ** -scale seconds or units, or else of days.

    :param members: The fields of a record that need converting.
    :param items: The type of an array's items, if they need it.
    """

    type: DataType | None
    scale: int | None = None
    members: tuple[tuple[str, Stored], ...] = ()
    items: Stored | None = None

    @property
    def needs_converting(self) -> bool:
        return self.scale is not None or bool(self.members or self.items)


def head_format(options: FileOptions) -> str:
    return FileOptions.of({**_AS_TEXT, "compression": options.compression}).format_clause("text")


def headers(table: Table) -> str:
    """Each distinct header from its schema on, and the files that have it. A zero byte ends it, before any row."""
    header = f"SPLIT_PART(SUBSTR(HEAD, NULLIF(POSITION('{SCHEMA_KEY}', HEAD), 0)), CHR(0), 1)"
    landed = heads(table, "", _LONGEST_SCHEMA)
    return f"SELECT {header}, TO_JSON(ARRAY_AGG({FILE})) FROM ({landed}) GROUP BY 1 ORDER BY MIN({FILE})"


def converted(variant: str, digits: str, stored: Stored) -> str:
    """The value as a VARIANT of its logical type, or NULL if it is none. One that Snowflake has converted is kept.

    :param digits: `magnitude` of the same value.
    """
    if stored.members or stored.items:
        return _nested(variant, stored, 1)
    if stored.type is None or stored.scale is None:
        return variant
    family, scale = stored.type.family, stored.scale
    if family == "NUMBER":
        value = _decimal(variant, digits, scale)
        return f"IFF(TYPEOF({variant}) IN ('INTEGER', 'DECIMAL'), {variant}, TO_VARIANT({value}))"
    if family == "DATE":
        value = f"DATEADD(DAY, {_count(variant, _FIRST_DAY, _LAST_DAY + 1)}, TO_DATE('{_EPOCH}', 'YYYY-MM-DD'))"
    elif family == "TIME":
        value = f"CAST(TO_TIMESTAMP_NTZ({_count(variant, 0, _DAY * 10**scale)}, {scale}) AS TIME)"
    else:
        count = _count(variant, _FIRST_DAY * _DAY * 10**scale, (_LAST_DAY + 1) * _DAY * 10**scale)
        value = f"COALESCE(TO_TIMESTAMP_NTZ({count}, {scale}), AS_TIMESTAMP_NTZ({variant}))"
        if family == _TZ.family:
            value = from_text(f"{as_text(value, _NTZ)} || ' +00:00'", _TZ)
    return f"COALESCE(TO_VARIANT({value}), IFF(TYPEOF({variant}) = 'INTEGER', NULL, {variant}))"


def _nested(variant: str, stored: Stored, depth: int) -> str:
    """A value inside a record or an array that cannot be converted becomes the text `OUT_OF_RANGE`."""
    if stored.items:
        item = f"__CF_E{depth}"
        items = f"TRANSFORM(AS_ARRAY({variant}), {item} VARIANT -> {_nested(item, stored.items, depth + 1)})"
        return f"IFF(IS_ARRAY({variant}), TO_VARIANT({items}), {variant})"
    if stored.members:
        record = f"AS_OBJECT({variant})"
        for name, member in stored.members:
            value = _nested(f"GET({variant}, {literal(name)})", member, depth)
            record = f"OBJECT_INSERT({record}, {literal(name)}, {value}, TRUE)"
        return f"IFF(IS_OBJECT({variant}), TO_VARIANT({record}), {variant})"
    value = converted(variant, "__CF_DIGITS", stored)
    if stored.type and stored.type.family == "NUMBER":
        # Only a lambda can name a value here, and the digits are used four times.
        value = f"GET(TRANSFORM([{magnitude(variant)}], __CF_DIGITS VARCHAR -> {value}), 0)"
    return f"IFF(STRIP_NULL_VALUE({variant}) IS NULL, {variant}, COALESCE({value}, TO_VARIANT('{OUT_OF_RANGE}')))"


def _count(variant: str, lowest: int, beyond: int) -> str:
    return f"IFF(AS_INTEGER({variant}) BETWEEN {lowest} AND {beyond - 1}, AS_INTEGER({variant}), NULL)"


def _is_negative(variant: str) -> str:
    return f"LEFT(HEX_ENCODE(AS_BINARY({variant})), 1) >= '8'"


def magnitude(variant: str) -> str:
    """Bytes in two's complement as 32 hexadecimal digits, inverted if they are negative. NULL beyond a NUMBER."""
    text, negative = f"HEX_ENCODE(AS_BINARY({variant}))", _is_negative(variant)
    digits = f"LTRIM(IFF({negative}, TRANSLATE({text}, '0123456789ABCDEF', 'FEDCBA9876543210'), {text}), '0')"
    padded, beyond = f"LPAD({digits}, 32, '0')", f"IFF({negative}, '{10**38 - 1:X}', '{10**38:X}')"
    return f"IFF(LENGTH({digits}) <= 32 AND {padded} < {beyond}, {padded}, NULL)"


def _decimal(variant: str, digits: str, scale: int) -> str:
    """The point is put into text, because a division would round."""
    first, *others = (f"TO_NUMBER(SUBSTR({digits}, {start}, 8), 'XXXXXXXX')" for start in (1, 9, 17, 25))
    number, negative = first, _is_negative(variant)
    for part in others:
        number = f"({number} * {2**32} + {part})"
    text = f"LPAD(TO_VARCHAR({number} + IFF({negative}, 1, 0)), 38, '0')"
    if scale:
        text = f"INSERT({text}, {39 - scale}, 0, '.')"
    return f"CAST(IFF({negative}, '-', '') || {text} AS NUMBER(38,{scale}))"
