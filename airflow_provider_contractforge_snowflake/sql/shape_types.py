"""The types of nested values: declared in a Spark-style schema, or seen in the data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import ContractError
from .types import DataType

VARIANT, OBJECT, ARRAY, FLOAT = map(DataType, ("VARIANT", "OBJECT", "ARRAY", "FLOAT"))
MAX_DIGITS = 38
MAX_NESTING = 64
# Snowflake cannot change a column's scale, so a guessed one leaves room for later batches.
_ROOMY_SCALE = 18
_TOKEN = re.compile(r"`(?:[^`]|``)+`|'(?:[^'\\]|\\.)*'|\w+(?:\s*\([\d\s,]*\))?|\S")


@dataclass(frozen=True)
class Struct:
    fields: Mapping[str, Nested]


@dataclass(frozen=True)
class ArrayOf:
    item: Nested


# None stands for a value that no schema describes.
Nested = DataType | Struct | ArrayOf | None


def parse_schema(text: str) -> Nested:
    """Read `STRUCT<id: INT, xs: ARRAY<DOUBLE>>`, any other type, or a bare list of fields: `id INT, name STRING`."""
    tokens = _TOKEN.findall(text)
    if len(tokens) > 1 and tokens[1] != "<":
        tokens = ["STRUCT", "<", *tokens, ">"]
    reader = _Reader(tokens)
    type_ = reader.type(0)
    reader.expect("")
    return type_


class _Reader:
    def __init__(self, tokens: list[str]) -> None:
        self._left = tokens[::-1]

    def _next(self) -> str:
        return self._left.pop() if self._left else ""

    def _take(self, word: str) -> bool:
        found = bool(self._left) and self._left[-1].upper() == word
        if found:
            self._left.pop()
        return found

    def expect(self, wanted: str) -> None:
        if (found := self._next()) != wanted:
            found, wanted = (repr(token) if token else "its end" for token in (found, wanted))
            raise ContractError(f"the schema has {found} where {wanted} belongs")

    def type(self, depth: int) -> Nested:
        if depth > MAX_NESTING:
            raise ContractError(f"the schema nests more than {MAX_NESTING} levels")
        word = self._next().upper()
        if word not in ("STRUCT", "ARRAY", "MAP") or not self._take("<"):
            return DataType.parse(word)
        type_: Nested = self._struct(depth + 1) if word == "STRUCT" else ArrayOf(self.type(depth + 1))
        if word == "MAP":
            self.expect(",")
            self.type(depth + 1)
            type_ = OBJECT
        self.expect(">")
        return type_

    def _struct(self, depth: int) -> Struct:
        fields: dict[str, Nested] = {}
        while not fields or self._take(","):
            token = self._next()
            if not re.fullmatch(r"\w+|`.+`", token):
                raise ContractError(f"the schema has {token!r} where a field's name belongs")
            name = token[1:-1].replace("``", "`") if token[0] == "`" else token
            if name in fields:
                raise ContractError(f"the schema declares the field {name!r} twice")
            self._take(":")
            fields[name] = self.type(depth)
            if self._take("COMMENT"):
                self._next()
        return Struct(fields)


@dataclass
class Seen:
    """What the JSON values under one key were.

    :param kinds: Any of `string`, `boolean`, `number`, `object` and `array`. A null is no kind.
    :param whole: The most digits before a point; `scale` is the most after one.
    :param floats: Every number is the same after a trip through a FLOAT.
    """

    kinds: set[str] = field(default_factory=set)
    whole: int = 0
    scale: int = 0
    floats: bool = True

    def add(self, other: Seen) -> None:
        self.kinds |= other.kinds
        self.whole, self.scale = max(self.whole, other.whole), max(self.scale, other.scale)
        self.floats &= other.floats

    def fits(self, type_: DataType) -> bool:
        """Whether a column of the type holds every value unchanged."""
        kind = {"VARCHAR": "string", "NUMBER": "number", "FLOAT": "number"}.get(type_.family, type_.family.lower())
        if type_ == VARIANT or not self.kinds:
            return True
        if self.kinds != {kind}:
            return False
        if type_.family == "NUMBER":
            scale = type_.scale or 0
            return self.scale <= scale and self.whole <= (type_.size or MAX_DIGITS) - scale
        return self.floats or type_ != FLOAT

    def column_type(self, *preferred: DataType | None, fractions_as_float: bool = False) -> DataType:
        """The first of the preferred types that fits, else the plainest one that does."""
        scale = max(self.scale, min(_ROOMY_SCALE, MAX_DIGITS - self.whole))
        exact = DataType("NUMBER", MAX_DIGITS, min(scale, MAX_DIGITS - 1))
        plain = [DataType("VARCHAR"), DataType("BOOLEAN"), DataType("NUMBER", MAX_DIGITS, 0)]
        plain += [FLOAT, exact] if fractions_as_float else [exact, FLOAT]
        candidates = (*preferred, *(plain if self.kinds else ()), VARIANT)
        return next(type_ for type_ in candidates if type_ and self.fits(type_))
