"""Casts of VECTOR and of the structured ARRAY, OBJECT and MAP, all of which are held like a VARIANT."""

from __future__ import annotations

import json
import struct
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import datatypes as t
from .. import errors, variants
from .python import python
from .values import Expr, let, quote

if TYPE_CHECKING:
    from .casts import Casts

_MISMATCH = errors.raising(220000, "22000", "Typed object schema mismatch in conversion")
_PLAIN = {"STRUCTURED ARRAY": t.ARRAY, "VECTOR": t.ARRAY, "STRUCTURED OBJECT": t.OBJECT, "MAP": t.OBJECT}


def coercible(source: t.Type, target: t.Type) -> bool:
    """Whether a type, or a part of a structured one, becomes the other without a cast."""
    if source.kind == target.kind == "VECTOR":
        return source == target
    if source.is_structured and source.kind == target.kind:
        if [name for name, _, _ in source.fields] != [name for name, _, _ in target.fields]:
            return False
        return all(coercible(a[1], b[1]) for a, b in zip(source.fields, target.fields, strict=True))
    return source.kind == target.kind or {source.kind, target.kind} in ({"NUMBER", "FLOAT"}, {t.LTZ.kind, t.TZ.kind})


def cast(casts: Casts, value: Expr, target: t.Type) -> Expr:
    """An explicit cast from or to one of these types."""
    source = value.type
    plain = {_PLAIN.get(kind.kind, kind) for kind in (source, target)}
    if plain - {t.VARIANT} not in ({t.ARRAY}, {t.OBJECT}) or (source.kind == "VECTOR" and target == t.VARIANT):
        raise errors.not_convertible(source, target)
    if target.kind == "VECTOR":
        return Expr(python(_vector, value.sql, kind=target), target)
    if source.kind == "VECTOR" and source.fields[0][1] == t.FLOAT:
        value = Expr(_array(casts, value.sql, source.fields[0]), t.ARRAY)
    if target.is_json:
        return replace(value, type=target)
    opening = "[" if _PLAIN[target.kind] == t.ARRAY else "{"

    def body(v: str) -> str:
        converted = _array(casts, v, target.fields[0]) if opening == "[" else _object(casts, v, target)
        return f"CASE WHEN starts_with({v}, '{opening}') THEN {converted} WHEN {v} <> 'null' THEN {_MISMATCH} END"

    return Expr(let(body, value.sql), target)


def _member(casts: Casts, held: str, field: t.Field, absent: str) -> str:
    _, kind, nullable = field
    value = Expr(f"nullif({held}, '{variants.UNDEFINED}')", t.VARIANT)
    converted = casts.convert(casts.convert(value, kind), t.VARIANT)
    return f"coalesce({converted.sql}, {quote(absent) if nullable else _MISMATCH})"


def _joined(opening: str, items: str, closing: str) -> str:
    return f"('{opening}' || coalesce(array_to_string({items}, ','), '') || '{closing}')"


def _array(casts: Casts, held: str, field: t.Field) -> str:
    item = f"e{len(str(field))}"
    member = _member(casts, f"{item}::VARCHAR", field, variants.UNDEFINED)
    items = _joined("[", f"list_transform(json_extract({held}, '$[*]'), lambda {item}: {member})", "]")
    return f"CASE WHEN {held} IS NOT NULL THEN {items} END"


def _object(casts: Casts, held: str, target: t.Type) -> str:
    if target.kind == "MAP":
        key, index = f"k{len(str(target))}", f"i{len(str(target))}"
        name = casts.text(casts.cast(Expr(key, t.TEXT), target.fields[0][1])).sql
        member = _member(casts, f"json_extract({held}, '$.*')[{index}]::VARCHAR", target.fields[1], "null")
        pairs = f"list_transform(json_keys({held}), lambda {key}, {index}: to_json({name})::VARCHAR || ':' || {member})"
        return f"json_normalize({_joined('{', pairs, '}')})::VARCHAR"
    fields = sorted(target.fields, key=lambda field: field[0])
    members = [
        f"{quote(variants.string(field[0]) + ':')} || "
        + _member(casts, f"json_extract({held}, '$.*')[{position}]::VARCHAR", field, "null")
        for position, field in enumerate(fields, 1)
    ]
    keys = ", ".join(quote(name) for name, _, _ in fields)
    converted = _joined("{", f"[{', '.join(members)}]::VARCHAR[]", "}")
    return f"CASE WHEN json_keys({held}) = [{keys}]::VARCHAR[] THEN {converted} ELSE {_MISMATCH} END"


def _vector(held: str, kind: t.Type) -> str:
    """Its elements have 32 bits."""
    items = variants.elements(held) if held.startswith("[") else []
    if len(items) != kind.precision:
        raise errors.SqlError(220000, "Array-like value being cast to a vector has incorrect dimension", "22000")
    try:
        numbers = [float(variants.json_text(item or "")) for item in items]
        if kind.fields[0][1] == t.FLOAT:
            layout, values = f"{len(items)}f", list(numbers)
        else:
            layout, values = f"{len(items)}i", [int(number) if number.is_integer() else number for number in numbers]
        return json.dumps(struct.unpack(layout, struct.pack(layout, *values)), separators=(",", ":"))
    except (ValueError, OverflowError, struct.error):
        raise errors.SqlError(220000, "Array-like value being cast to a vector has invalid elements", "22000") from None
