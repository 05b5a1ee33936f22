"""Functions that rearrange arrays and objects. They run in Python, on elements that stay as they are held."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import zip_longest

from .. import datatypes as t
from .. import errors
from ..variants import array_of, elements, identity, object_of, pairs_of, sort_key
from .calls import Call, function
from .python import python
from .semistructured import as_variant
from .values import Expr

Item = str | None
Body = Callable[..., object]


def _takes(name: str, result: t.Type, *types: t.Type, optional: int = 0) -> Callable[[Body], Body]:
    """Register a function. Any NULL argument but a VARIANT makes the result NULL."""

    def register(body: Body) -> Body:
        def guarded(*operands: Item) -> object:
            missing = any(operand is None and kind != t.VARIANT for operand, kind in zip(operands, types, strict=False))
            return None if missing else body(*operands)

        @function(name)
        def translate(call: Call) -> Expr:
            call.expect(len(types) - optional, len(types))
            operands = [
                as_variant(call.compiler, call[index], name) if kind == t.VARIANT else call.cast(index, kind)
                for index, kind in enumerate(types[: len(call)])
            ]
            return Expr(f"{python(guarded, *operands, takes_nulls=True)}::{result.storage}", result)

        guarded.__name__ = body.__name__
        return body

    return register


def _key(item: Item) -> Item:
    return item and identity(item)


def _matched(array: str, other: str) -> Iterator[tuple[Item, bool]]:
    """Each element, and whether it has a partner in the other array that no earlier one has taken."""
    partners = Counter(map(_key, elements(other)))
    for item in elements(array):
        partners[_key(item)] -= 1
        yield item, partners[_key(item)] >= 0


@_takes("ARRAY_EXCEPT", t.ARRAY, t.ARRAY, t.ARRAY)
def _except(array: str, other: str) -> str:
    return array_of(item for item, found in _matched(array, other) if not found)


@_takes("ARRAY_INTERSECTION", t.ARRAY, t.ARRAY, t.ARRAY)
def _intersection(array: str, other: str) -> str:
    return array_of(item for item, found in _matched(array, other) if found)


@_takes("ARRAYS_OVERLAP", t.BOOLEAN, t.ARRAY, t.ARRAY)
def _overlap(array: str, other: str) -> bool:
    return any(found for _, found in _matched(array, other))


@_takes("ARRAY_DISTINCT", t.ARRAY, t.ARRAY)
def _distinct(array: str) -> str:
    return array_of({_key(item): item for item in elements(array)}.values())


@_takes("ARRAY_CONTAINS", t.BOOLEAN, t.VARIANT, t.ARRAY)
def _contains(value: Item, array: str) -> bool | None:
    return _position(value, array) is not None or (None if value is None else False)


@_takes("ARRAY_POSITION", t.number(9), t.VARIANT, t.ARRAY)
def _position(value: Item, array: str) -> int | None:
    return next((index for index, item in enumerate(elements(array)) if _key(item) == _key(value)), None)


@_takes("ARRAY_REMOVE", t.ARRAY, t.ARRAY, t.VARIANT)
def _remove(array: str, value: Item) -> str | None:
    return value and array_of(item for item in elements(array) if _key(item) != _key(value))


@_takes("ARRAY_REMOVE_AT", t.ARRAY, t.ARRAY, t.COUNT)
def _remove_at(array: str, position: str) -> str:
    items = elements(array)
    if -len(items) <= int(position) < len(items):
        del items[int(position)]
    return array_of(items)


@_takes("ARRAY_INSERT", t.ARRAY, t.ARRAY, t.COUNT, t.VARIANT)
def _insert(array: str, position: str, value: Item) -> str:
    items, index = elements(array), int(position)
    if index < -len(items):
        raise errors.unsupported("ARRAY_INSERT before the start of an array")
    items += [None] * (index - len(items))
    items.insert(index, value)
    return array_of(items)


@_takes("ARRAY_PREPEND", t.ARRAY, t.ARRAY, t.VARIANT)
def _prepend(array: str, value: Item) -> str:
    return array_of([value, *elements(array)])


@_takes("ARRAY_REVERSE", t.ARRAY, t.ARRAY)
def _reverse(array: str) -> str:
    return array_of(reversed(elements(array)))


@_takes("ARRAY_SORT", t.ARRAY, t.ARRAY, t.BOOLEAN, t.BOOLEAN, optional=2)
def _sort(array: str, ascending: str = "true", nulls_first: str = "") -> str:
    items, descending = elements(array), ascending == "false"
    values: list[Item] = [*sorted(filter(None, items), key=sort_key, reverse=descending)]
    nulls: list[Item] = [None] * items.count(None)
    return array_of(nulls + values if (nulls_first == "true" if nulls_first else descending) else values + nulls)


@_takes("ARRAY_MAX", t.VARIANT, t.ARRAY)
def _max(array: str) -> Item:
    return max(filter(None, elements(array)), key=sort_key, default=None)


@_takes("ARRAY_MIN", t.VARIANT, t.ARRAY)
def _min(array: str) -> Item:
    return min(filter(None, elements(array)), key=sort_key, default=None)


@_takes("ARRAY_FLATTEN", t.ARRAY, t.ARRAY)
def _flatten(array: str) -> str | None:
    inner = elements(array)
    if any(item and not item.startswith("[") for item in inner):
        message = "Not an array: 'Input argument to ARRAY_FLATTEN is not an array of arrays'"
        raise errors.SqlError(100107, message, "22000")
    return None if None in inner else array_of(item for part in filter(None, inner) for item in elements(part))


@_takes("ARRAYS_TO_OBJECT", t.OBJECT, t.ARRAY, t.ARRAY)
def _to_object(keys: str, values: str) -> str:
    names, items = elements(keys), elements(values)
    if len(names) != len(items):
        raise errors.SqlError(215001, "Key array and value array had unequal lengths in ARRAYS_TO_OBJECT", "22000")
    if any(name and not name.startswith('"') for name in names):
        raise errors.SqlError(215002, "Key supplied for ARRAYS_TO_OBJECT does not have string type", "22000")
    result = "{}"
    for name, item in zip(names, items, strict=True):
        result = str(_object_insert(result, name and json.loads(name), item or "null"))
    return result


def _zip(*arrays: str) -> str:
    rows = zip_longest(*map(elements, arrays))
    objects = [object_of({f"${index}": item or "null" for index, item in enumerate(row, 1)}) for row in rows]
    return array_of(objects or ["{}"])


@function("ARRAYS_ZIP")
def _arrays_zip(call: Call) -> Expr:
    return Expr(python(_zip, *(call.cast(index, t.ARRAY) for index in range(max(len(call), 1)))), t.ARRAY)


def _object_insert(held: Item, key: Item, value: Item, update: Item = "false") -> Item:
    if held is None or key is None or (value is None and update != "true"):
        return held
    values = dict(pairs_of(held))
    if update != "true" and key in values:
        raise errors.SqlError(100103, f"Duplicate field key '{key}'", "22000")
    if value is not None:
        values[key] = value
    else:
        values.pop(key, None)
    return object_of(values)


@function("OBJECT_INSERT")
def _insert_member(call: Call) -> Expr:
    operands = [call.cast(0, t.OBJECT), call.text(1), as_variant(call.compiler, call[2], call.name)]
    operands += [call.cast(3, t.BOOLEAN)] if len(call) > 3 else []
    return Expr(python(_object_insert, *operands, takes_nulls=True), t.OBJECT)


def _pick(held: str, keys: str) -> str:
    wanted = json.loads(keys)
    return object_of({key: value for key, value in pairs_of(held) if key in wanted})


@function("OBJECT_PICK")
def _object_pick(call: Call) -> Expr:
    listed = f"to_json([{', '.join(call.text(index) for index in range(1, len(call)))}])"
    return Expr(python(_pick, call.cast(0, t.OBJECT), call[1].sql if call[1].type == t.ARRAY else listed), t.OBJECT)


def union(arrays: str) -> str:
    """ARRAY_UNION_AGG of an array of arrays: each value as often as the array that has it most."""
    result: list[Item] = []
    for array in filter(None, elements(arrays)):
        result += [item for item, found in _matched(array, array_of(result)) if item and not found]
    return array_of(result)
