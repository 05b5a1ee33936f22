"""A value inside a nested column: the way to it, and how it is read without being changed."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..errors import ContractError, SchemaError
from .quoting import Names, is_quoted, literal, unquote
from .shape_types import ARRAY, MAX_DIGITS, OBJECT, VARIANT, ArrayOf, Nested, Struct
from .types import SEMI_STRUCTURED, TIMESTAMPS, ZONED, DataType, as_text, from_text

_QUOTED = r'"(?:[^"]|"")+"'
_NAME = rf'{_QUOTED}|[^."\[\]]+'
_STEP = re.compile(rf"\[(\d+)\]|({_NAME})")
_PATH = re.compile(rf"(?:{_NAME})(?:\.(?:{_NAME})|\[\d+\])*")
_WORD = rf"(?:{_QUOTED}|[^\W\d][\w$]*+)"
# Strings and comments are matched too, so that a path inside one is passed over.
_DOTTED_IN_SQL = re.compile(
    rf"'(?:[^'\\]|\\.)*'|\$\$.*?\$\$|(?:--|//)[^\n]*|/\*.*?\*/"
    rf"|(?<![\w$.:])(?P<path>{_WORD}(?:\[\d+\])*\.{_WORD}(?:\.{_WORD}|\[\d+\])*+)(?!\s*\()|{_WORD}",
    re.DOTALL,
)
_HAS_OFFSET = r".*:[0-9.]+ ?(Z|[+-][0-9]{2}(:?[0-9]{2})?)"
_NTZ = DataType("TIMESTAMP_NTZ", scale=9)

Typed = tuple[str, DataType | None]


def split_path(path: str) -> list[str | int]:
    """`a."b.c"[0]` as names, with their quotes, and positions."""
    if not _PATH.fullmatch(path):
        raise ContractError(
            f'{path!r} is not a path: write column.key.key, with [0] for a position and "…" around dots'
        )
    return [name or int(position) for position, name in _STEP.findall(path)]


def replace_paths(sql: str, read: Callable[[str], str | None]) -> str:
    """Replace each `column.key` in an expression, which Snowflake would take for `table.column`, if `read` knows it."""
    return _DOTTED_IN_SQL.sub(lambda found: (found["path"] and read(found["path"])) or found[0], sql)


@dataclass(frozen=True)
class Value:
    """A VARIANT expression.

    :param path: What messages call it.
    :param faults: Conditions under which reading it would lose data, each with the SQL of a message.
    """

    sql: str
    path: str
    type: Nested = None
    faults: tuple[tuple[str, str], ...] = ()

    def unless(self, condition: str, message: str, detail: str) -> Value:
        """The same value, whose reading fails the statement where `condition` holds. `detail` is SQL."""
        fault = (condition, f"{literal(f'{self.path} {message} ')} || {detail}")
        return self if fault in self.faults else replace(self, faults=(*self.faults, fault))

    def holding(self, wanted: DataType) -> Value:
        """The same value, which must be an OBJECT or an ARRAY. Snowflake would read anything else as empty."""
        declared = OBJECT if isinstance(self.type, Struct) else ARRAY if isinstance(self.type, ArrayOf) else self.type
        if declared not in (None, VARIANT, wanted):
            raise SchemaError(f"The shape reads {self.path} as an {wanted}, and its schema says {declared}.")
        kind = f"TYPEOF({self.sql})"
        return self.unless(f"{kind} NOT IN ('{wanted}', 'NULL_VALUE')", f"should be an {wanted} and is", kind)

    def field(self, key: str, *, exactly: bool) -> Value:
        parent = self.holding(OBJECT)
        fields = self.type.fields if isinstance(self.type, Struct) else {}
        exactly = exactly or sum(name.upper() == key.upper() for name in fields) > 1
        sql = f"{'GET' if exactly else 'GET_IGNORE_CASE'}({self.sql}, {literal(key)})"
        return Value(sql, f"{self.path}.{key}", fields.get(key), parent.faults)

    def step(self, step: str | int) -> Value:
        """The item at a position, or the field that a declared name means."""
        if isinstance(step, int):
            return Value(f"GET({self.sql}, {step})", f"{self.path}[{step}]", self.item, self.holding(ARRAY).faults)
        key = Names(self.type.fields).find(step) if isinstance(self.type, Struct) else unquote(step)
        if key is None:
            assert isinstance(self.type, Struct)
            raise SchemaError(
                f"The schema of {self.path} has no field {step!r}. It has: {', '.join(self.type.fields)}."
            )
        return self.field(key, exactly=is_quoted(step))

    @property
    def item(self) -> Nested:
        return self.type.item if isinstance(self.type, ArrayOf) else None

    def checked(self, sql: str) -> str:
        """`sql`, unless there is a fault. SQL cannot raise, so the message is cast to a number and quoted."""
        if not self.faults:
            return sql
        cases = " ".join(f"WHEN {condition} THEN {message}" for condition, message in self.faults)
        return f"IFF(CAST(CASE {cases} ELSE '1' END AS NUMBER) = 1, {sql}, NULL)"

    def array(self) -> str:
        return self.holding(ARRAY).checked(f"AS_ARRAY({self.sql})")

    def read(self) -> Typed:
        """As a column of the declared type. A JSON null becomes NULL, which rules can see."""
        type_ = self.type or VARIANT
        if isinstance(type_, ArrayOf) or type_ == ARRAY:
            return self.array(), ARRAY
        if isinstance(type_, Struct) or type_ == OBJECT:
            return self.holding(OBJECT).checked(f"AS_OBJECT({self.sql})"), OBJECT
        value, converted = self, convert(self.sql, type_)
        if type_.family == "NUMBER":
            text, finer = f"CAST({self.sql} AS VARCHAR)", min((type_.scale or 0) + 18, MAX_DIGITS - 1)
            exact = f"TRY_CAST({text} AS NUMBER({MAX_DIGITS},{finer}))"
            rounds = f"{exact} <> TRUNC({exact}, {type_.scale})"
            value = self.unless(rounds, f"is declared {type_}, which would round", text)
        return value.checked(converted), type_

    def cast(self, type_: DataType) -> Typed:
        """As a column of the type that the author asks for, which may round."""
        if type_.family in SEMI_STRUCTURED or type_ == self.type:
            return replace(self, type=type_).read()
        if isinstance(self.type, DataType) and self.type.family not in (*SEMI_STRUCTURED, "VARCHAR"):
            return f"CAST({self.read()[0]} AS {type_})", type_
        return self.checked(convert(self.sql, type_)), type_


def convert(variant: str, type_: DataType) -> str:
    """A VARIANT as a scalar type. A time without an offset is UTC, and a column without a zone gets UTC."""
    text = f"CAST({variant} AS VARCHAR)"
    if type_ == VARIANT:
        return f"STRIP_NULL_VALUE({variant})"
    if type_.family == "BINARY":
        return f"BASE64_DECODE_BINARY({text})"
    if type_.family not in TIMESTAMPS:
        return f"CAST({variant} AS {type_})"
    # A number goes through text, where its unit is recognised. A stored timestamp would lose digits there.
    bare = f"IFF(TYPEOF({variant}) = 'TIMESTAMP_NTZ', CAST({variant} AS TIMESTAMP_NTZ), CAST({text} AS TIMESTAMP_NTZ))"
    zoned = f"CAST({variant} AS TIMESTAMP_TZ)"
    has_zone = f"TYPEOF({variant}) IN ('TIMESTAMP_TZ', 'TIMESTAMP_LTZ') OR REGEXP_LIKE({text}, {literal(_HAS_OFFSET)})"
    if type_.family in ZONED:
        bare = from_text(f"{as_text(bare, _NTZ)} || ' +00:00'", DataType("TIMESTAMP_TZ"))
    else:
        zoned = f"CAST(CONVERT_TIMEZONE('UTC', {zoned}) AS TIMESTAMP_NTZ)"
    return f"CAST(IFF({has_zone}, {zoned}, {bare}) AS {type_})"
