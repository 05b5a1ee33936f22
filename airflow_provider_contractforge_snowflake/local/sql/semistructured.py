"""VARIANT, OBJECT and ARRAY functions, over compact JSON text with sorted keys."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from .. import datatypes as t
from .. import errors
from ..display import Display
from ..variants import UNDEFINED, cast_text, elements, object_of, pairs_of
from . import json_parser
from .calls import Call, function
from .casts import Casts
from .python import python
from .values import Expr, constant, let, quote

_STEP = re.compile(r"""\[(\d+)\]|\['([^']*)'\]|"([^"]*)"|([^.:\[]+)""")


def held(value: Expr, function_name: str) -> str:
    """The SQL of a value that must be semi-structured or structured."""
    if not (value.type.is_json or value.type.is_structured or value.type == t.NULL):
        raise errors.invalid_arguments(function_name, value.type)
    return "NULL::VARCHAR" if value.type == t.NULL else value.sql


def as_variant(casts: Casts, value: Expr, function_name: str) -> str:
    """The SQL of a value that goes into an array or object."""
    if value.type.is_container or value.type.is_interval:
        raise errors.compilation(2016, f"Function {function_name} does not support {value.type} argument type", "22000")
    return casts.cast(value, t.VARIANT).sql


def defined(element: str) -> str:
    """An element of an array as a VARIANT, in which ``undefined`` is NULL."""
    return f"nullif({element}, '{UNDEFINED}')"


def items_of(array: str) -> str:
    return f"json_extract({array}, '$[*]')::VARCHAR[]"


def array_from(items: str) -> Expr:
    return Expr(let(lambda v: f"if(len({v}) = 0, '[]', '[' || array_to_string({v}, ',') || ']')", items), t.ARRAY)


def descend(casts: Casts, value: Expr, path: Sequence[str | int]) -> Expr:
    """The element at a path of keys and indexes."""
    if value.type.is_structured and path:
        field = _field(casts, value, constant(path[0]))
        return descend(casts, field, path[1:]) if path[1:] else field
    text = "".join(
        f"[{s}]" if isinstance(s, int) else '."' + s.replace("\\", "\\\\").replace('"', '\\"') + '"' for s in path
    )
    sql = f"json_extract({held(value, 'GET')}, {quote('$' + text)})::VARCHAR"
    return Expr(let(defined, sql) if text.endswith("]") else sql, t.VARIANT)


def _field(casts: Casts, value: Expr, key: Expr) -> Expr:
    """A part of a structured value, in its declared type."""
    kinds = {name: kind for name, kind, _ in value.type.fields}
    if value.type.kind == "STRUCTURED OBJECT" and key.value not in kinds:
        message = f"Function GET: expected structured object to contain field {key.value} but it did not."
        raise errors.SqlError(93201, message, "23001")
    name = Expr(casts.text(key).sql, t.TEXT) if value.type.kind == "MAP" else key
    return casts.convert(element(casts, Expr(value.sql, t.VARIANT), name), kinds.get(key.value) or kinds[""])


def element(casts: Casts, value: Expr, key: Expr) -> Expr:
    """GET."""
    if value.type.is_structured:
        return _field(casts, value, key)
    if isinstance(key.value, int) and key.value < 0:
        message = f"Invalid extraction path '{key.value}': array index {key.value} is out of bounds"
        raise errors.SqlError(1852, message, "22023")
    if isinstance(key.value, str | int):
        return descend(casts, value, [key.value])
    if key.type.kind == "NUMBER":
        path = let(lambda n: f"CASE WHEN {n} >= 0 THEN '$[' || {n} || ']' END", casts.cast(key, t.COUNT).sql)
    else:
        path = f"'/' || replace(replace({casts.text(key).sql}, '~', '~0'), '/', '~1')"
    return Expr(let(defined, f"json_extract({held(value, 'GET')}, {path})::VARCHAR"), t.VARIANT)


def steps(path: str) -> list[str | int]:
    return [int(index) if index else "".join(keys) for index, *keys in _STEP.findall(path)]


@function("GET")
def _get(call: Call) -> Expr:
    return element(call.compiler, call[0], call[1])


@function("GET_PATH")
def _get_path(call: Call) -> Expr:
    return descend(call.compiler, call[0], steps(call.constant(1)))


@function("GET_IGNORE_CASE")
def _get_ignore_case(call: Call) -> Expr:
    def body(v: str, key: str) -> str:
        position = f"list_position(list_transform(json_keys({v}), lambda k: lower(k)), lower({key}))"
        return f"json_extract({v}, '$.*')[coalesce(list_position(json_keys({v}), {key}), {position})]::VARCHAR"

    return Expr(let(body, held(call[0], call.name), call.text(1)), t.VARIANT)


@function("JSON_EXTRACT_PATH_TEXT")
def _path_text(call: Call) -> Expr:
    return call.compiler.text(descend(call.compiler, _parse_json(call), steps(call.constant(1))))


@function("PARSE_JSON TRY_PARSE_JSON")
def _parse_json(call: Call) -> Expr:
    flags = call.constant(1, "s") if "PARSE_JSON" in call.name else "s"
    options = {"lenient": call.name.startswith("TRY_"), "duplicates": flags.lower().endswith("d")}
    return Expr(json_parser.parsing(call.compiler.text(call[0]), **options), t.VARIANT)


def _fault(text: str) -> str | None:
    try:
        json_parser.parse(text)
    except errors.SqlError as error:
        return error.message
    return None


@function("CHECK_JSON")
def _check_json(call: Call) -> Expr:
    return Expr(python(_fault, call.text(0)), t.TEXT)


@function("TO_JSON")
def _to_json(call: Call) -> Expr:
    value = call[0]
    if value.type.kind == "VARCHAR":
        raise errors.invalid_arguments(call.name, value.type)
    return Expr(call.compiler.json_text(call.cast(0, t.VARIANT)), t.TEXT)


def sorted_object(unsorted: str) -> str:
    """An object whose keys were not known in advance."""
    values: dict[str, str] = {}
    for key, value in pairs_of(unsorted):
        if key in values:
            raise errors.SqlError(100103, f"Duplicate field key '{key}'", "22000")
        values[key] = value
    return object_of(values)


def build_object(casts: Casts, pairs: Sequence[tuple[Expr, Expr]], keep_nulls: bool = False) -> Expr:
    if odd := next((key.type for key, _ in pairs if key.type.kind not in {"VARCHAR", "NULL"}), None):
        raise errors.compilation(
            2270, f"Function OBJECT_CONSTRUCT does not support {odd} argument type for keys", "22000"
        )
    known = [key.value for key, _ in pairs if isinstance(key.value, str)]
    if len(set(known)) < len(known):
        duplicate = next(key for key in known if known.count(key) > 1)
        raise errors.SqlError(100103, f"Duplicate field key '{duplicate}'", "22000")
    ordered = len(known) == len(pairs)
    fields = []
    for key, value in sorted(pairs, key=lambda pair: pair[0].value) if ordered else pairs:
        label = (
            quote(json.dumps(key.value, ensure_ascii=False) + ":")
            if ordered
            else f"to_json({casts.text(key).sql})::VARCHAR || ':'"
        )
        item = as_variant(casts, value, "OBJECT_CONSTRUCT")
        fields.append(f"{label} || coalesce({item}, 'null')" if keep_nulls else f"{label} || {item}")
    sql = f"('{{' || concat_ws(',', {', '.join(fields) or 'NULL'}) || '}}')"
    return Expr(sql if ordered else python(sorted_object, sql), t.OBJECT, False)


@function("OBJECT_CONSTRUCT OBJECT_CONSTRUCT_KEEP_NULL")
def _object_construct(call: Call) -> Expr:
    if len(call) == 1 and call.nodes[0].is_star:
        pairs = [(constant(name), value) for name, value in call.compiler.expand(call.nodes[0], call.scope)]
    else:
        pairs = [(call[index], call[index + 1]) for index in range(0, len(call), 2)]
    return build_object(call.compiler, pairs, call.name.endswith("KEEP_NULL"))


@function("OBJECT_DELETE")
def _object_delete(call: Call) -> Expr:
    removal = ", ".join(f"{call.text(index)}, NULL" for index in range(1, len(call)))
    sql = f"json_merge_patch({call.cast(0, t.OBJECT)}, json_object({removal}))"
    return Expr(f"(CASE WHEN {call[0].sql} IS NOT NULL THEN json_normalize({sql})::VARCHAR END)", t.OBJECT)


@function("OBJECT_KEYS")
def _object_keys(call: Call) -> Expr:
    return Expr(f"to_json(json_keys({call.cast(0, t.OBJECT)}))::VARCHAR", t.ARRAY)


def build_array(casts: Casts, values: Sequence[Expr], compact: bool = False) -> Expr:
    items = [as_variant(casts, value, "ARRAY_CONSTRUCT") for value in values]
    listed = ", ".join(item if compact else f"coalesce({item}, '{UNDEFINED}')" for item in items)
    return Expr(f"('[' || concat_ws(',', {listed or 'NULL'}) || ']')", t.ARRAY, False)


@function("ARRAY_CONSTRUCT ARRAY_CONSTRUCT_COMPACT")
def _array_construct(call: Call) -> Expr:
    return build_array(call.compiler, call.args, call.name.endswith("COMPACT"))


@function("ARRAY_SIZE")
def _array_size(call: Call) -> Expr:
    return Expr(
        let("CASE WHEN starts_with({0}, '[') THEN json_array_length({0})::BIGINT END".format, held(call[0], call.name)),
        t.number(9),
    )


def _joined(array: str, separator: str, display: Display) -> str:
    items = (item if item and item != "null" else '""' for item in elements(array))
    return separator.join(cast_text(json.loads(item) if item[0] == '"' else item, "VARCHAR", display) for item in items)


@function("ARRAY_TO_STRING")
def _array_to_string(call: Call) -> Expr:
    separator = call.text(1)

    def body(array: str) -> str:
        general = python(_joined, array, separator, display=call.compiler.display)
        if call[1].value is None:
            return general
        texts = f"list_transform(json_extract_string(coalesce({array}, '[]'), '$[*]'), lambda x: coalesce(x, ''))"
        plain = f"coalesce(array_to_string({texts}, {separator}), '')"
        return f"CASE WHEN NOT contains({array}, '{t.EXACT_START}') THEN {plain} ELSE {general} END"

    return Expr(let(body, call.cast(0, t.ARRAY)), t.TEXT)


@function("ARRAY_CAT ARRAY_APPEND")
def _array_cat(call: Call) -> Expr:
    tail = call.cast(1, t.ARRAY) if call.name == "ARRAY_CAT" else build_array(call.compiler, [call[1]]).sql
    return array_from(f"({items_of(call.cast(0, t.ARRAY))} || {items_of(tail)})")


@function("ARRAY_COMPACT")
def _array_compact(call: Call) -> Expr:
    return array_from(f"list_filter({items_of(call.cast(0, t.ARRAY))}, lambda x: x NOT IN ('null', '{UNDEFINED}'))")


@function("ARRAY_SLICE")
def _array_slice(call: Call) -> Expr:
    first = let("if({0} < 0, {0}, {0} + 1)".format, call.integer(1))
    last = let("if({0} < 0, {0} - 1, {0})".format, call.integer(2))
    return array_from(f"list_slice({items_of(call.cast(0, t.ARRAY))}, {first}, {last})")


@function("SPLIT")
def _split(call: Call) -> Expr:
    parts = let(
        "CASE WHEN {1} = '' THEN [{0}] WHEN {1} <> '' THEN string_split({0}, {1}) END".format,
        call.text(0),
        call.text(1),
    )
    return Expr(f"to_json({parts})::VARCHAR", t.ARRAY)


@function("STRIP_NULL_VALUE")
def _strip_null(call: Call) -> Expr:
    return Expr(f"nullif({call.cast(0, t.VARIANT)}, 'null')", t.VARIANT)
