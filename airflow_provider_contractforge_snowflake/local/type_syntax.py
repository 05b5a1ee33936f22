"""Reads the name of a data type."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from . import datatypes as t
from . import errors

if TYPE_CHECKING:
    from .tokens import Tokens

_LONG_NAMES = ("DOUBLE PRECISION", "CHAR VARYING", "CHARACTER VARYING", "NCHAR VARYING")
INTERVAL_FIELDS = tuple(name + plural for name in t.INTERVAL_UNITS for plural in ("", "S"))


def read_type(tokens: Tokens, timestamp: str) -> t.Type:
    """A type with its sizes and collation; ``timestamp`` is what a bare TIMESTAMP means."""
    if tokens.accept("INTERVAL"):
        return read_interval(tokens)
    if tokens.accept("VECTOR"):
        return _vector(tokens)
    if tokens.peek("ARRAY (", "OBJECT (", "MAP ("):
        return _structured(tokens, timestamp)
    name = tokens.accept(*_LONG_NAMES) or tokens.identifier()
    sizes = tokens.items(tokens.integer) if tokens.peek("(") else []
    if zone := tokens.accept("WITH TIME ZONE", "WITH LOCAL TIME ZONE", "WITHOUT TIME ZONE"):
        name = f"{name} {zone}"
    kind = t.named(name, sizes, timestamp)
    return t.collated(kind, tokens.string()) if tokens.accept("COLLATE") else kind


def read_interval(tokens: Tokens) -> t.Type:
    """What follows INTERVAL, such as ``DAY(2) TO SECOND(3)``."""
    names: list[str] = []
    sizes: list[int] = []
    while not names or (len(names) == 1 and tokens.accept("TO")):
        names.append(tokens.expect(*INTERVAL_FIELDS).removesuffix("S"))
        given = tokens.items(tokens.integer) if tokens.peek("(") else []
        sizes += given or [9]
    kind = t.Type(f"INTERVAL {' TO '.join(names)}", sizes[0], [*sizes, 9][1] if names[-1] == "SECOND" else 0)
    if kind.kind not in t.INTERVALS or not 0 < kind.precision <= 9 or kind.scale > 9:
        raise errors.compilation(2040, f"Unsupported data type '{kind}'.", "42601")
    return kind


def _vector(tokens: Tokens) -> t.Type:
    tokens.expect("(")
    element = t.FLOAT if tokens.expect("FLOAT", "INT") == "FLOAT" else t.NUMBER
    tokens.expect(",")
    dimension = tokens.integer()
    tokens.expect(")")
    if not 0 < dimension <= 4096:
        raise errors.compilation(2040, f"Invalid vector dimension '{dimension}'.", "42601")
    return t.Type("VECTOR", dimension, fields=(("", element, False),))


def _structured(tokens: Tokens, timestamp: str) -> t.Type:
    name = tokens.expect("ARRAY", "OBJECT", "MAP")

    def field() -> t.Field:
        key = ""
        if name == "OBJECT":
            # A key keeps its case, with quotes or without.
            start, key = tokens.position, tokens.identifier()
            key = key if tokens.text(start).startswith('"') else tokens.text(start)
        kind = replace(read_type(tokens, timestamp), explicit=False)
        if kind.is_interval or kind.kind == "VECTOR" or kind.collation:
            raise errors.unsupported(f"{kind} inside a structured type")
        return key, kind, not tokens.accept("NOT NULL")

    fields = tuple(tokens.items(field))
    if len(fields) != {"ARRAY": 1, "MAP": 2}.get(name, len(fields)):
        raise errors.syntax(")")
    return t.Type(name if name == "MAP" else f"STRUCTURED {name}", fields=fields)
