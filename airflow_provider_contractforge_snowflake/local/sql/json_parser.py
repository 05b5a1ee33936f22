"""PARSE_JSON, which takes more than JSON: bare keys, single quotes, words in any case and gaps in arrays."""

from __future__ import annotations

import json
import re
from decimal import Decimal

from .. import errors, variants
from .python import python
from .values import Expr, let

# A literal shorter than this is read more quickly by Python than DuckDB plans the other way.
_SHORT = 2000
_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[-+.\w$]+|\S""")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")
_DOUBLE = re.compile(rf"{_NUMBER.pattern}(e[-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
# What DuckDB would read differently: a double, a fraction that it would rewrite, and a comma before a closing bracket.
_UNUSUAL = r"(^|[:,\[])\s*-?([0-9.]+[eE]|[0-9.]{17}|0\.0000|[0-9]+\.0+\b|[NIi]|n[aA])|,\s*\]"


def parsing(value: Expr, *, lenient: bool, duplicates: bool) -> str:
    """The SQL of PARSE_JSON, which leaves the ordinary documents in a column to DuckDB."""

    def slow(text: str) -> str:
        return python(parse, text, lenient=lenient, duplicates=duplicates)

    def body(text: str) -> str:
        unusual = f"NOT json_valid({text}) OR regexp_matches({text}, '{_UNUSUAL}')"
        return f"CASE WHEN {unusual} THEN {slow(text)} WHEN {_repeats_key(text)} THEN {slow(text)} ELSE {text} END"

    short = isinstance(value.value, str) and len(value.value) < _SHORT
    return f"json_normalize({slow(value.sql) if short else let(body, value.sql)})::VARCHAR"


def _repeats_key(text: str) -> str:
    # DuckDB cannot bind a lambda to a constant NULL.
    document = f"coalesce({text}, 'null')"
    objects = f"list_filter(json_keys({document}, '$..*'), lambda k: len(k) > 1)"
    keys = f"list_append({objects}, json_keys({document}))"
    return f"list_contains(list_transform({keys}, lambda k: len(k) > list_unique(k)), true)"


def parse(text: str, *, lenient: bool = False, duplicates: bool = False) -> str | None:
    tokens = _TOKEN.findall(text)[::-1]
    try:
        held = _value(tokens, duplicates) if tokens else None
        if tokens:
            raise ValueError("more than one document in the input")
    except (ValueError, IndexError, RecursionError) as error:
        if lenient:
            return None
        reason = error if isinstance(error, _Duplicate) else text[:100]
        raise errors.SqlError(100069, f"Error parsing JSON: {reason}", "22P02") from None
    return held


class _Duplicate(ValueError):
    """A key that an object has twice."""


def _value(tokens: list[str], duplicates: bool) -> str | None:
    token = tokens.pop()
    if token == "[":
        return _array(tokens, duplicates)
    if token == "{":
        return _object(tokens, duplicates)
    if token[0] in "\"'":
        return variants.string(_string(token))
    if token.lower() in {"true", "false", "null", "undefined"}:
        return None if token.lower() == "undefined" else token.lower()
    if _NUMBER.fullmatch(token) and sum(map(str.isdigit, token.lstrip("+-0"))) <= 38:
        return variants.number(Decimal(token))
    if _DOUBLE.fullmatch(token):
        return f'"{variants.typed(float(token))}"'
    raise ValueError(token)


def _string(token: str) -> str:
    if len(token) < 2:
        raise ValueError(token)
    inner = re.sub(r'\\.|"', lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), token[1:-1])
    text: str = json.loads(f'"{inner}"', strict=False)
    return text.encode().decode()


def _array(tokens: list[str], duplicates: bool) -> str:
    items: list[str | None] = []
    separator = tokens.pop() if tokens[-1] == "]" else ","
    while separator == ",":
        items.append(None if tokens[-1] in {",", "]"} else _value(tokens, duplicates))
        separator = tokens.pop()
    if separator != "]":
        raise ValueError(separator)
    return variants.array_of(items)


def _object(tokens: list[str], duplicates: bool) -> str:
    values: dict[str, str] = {}
    while (token := tokens.pop()) != "}":
        key = _string(token) if token[0] in "\"'" else token
        if not (key != token or re.fullmatch(r"[\w$]+", key)) or tokens.pop() != ":":
            raise ValueError(token)
        if key in values and not duplicates:
            raise _Duplicate(f'duplicate object attribute "{key}"')
        if value := _value(tokens, duplicates):
            values[key] = value
        if tokens[-1] != "}" and tokens.pop() != ",":
            raise ValueError(token)
    return variants.object_of(values)
