"""VARIANT, OBJECT and ARRAY functions, over compact JSON text with sorted keys."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from .. import datatypes as t
from .. import errors
from ..catalog import Column
from .calls import Call, function
from .casts import Casts, exact_json, unmarked
from .values import Expr, Relation, constant, let, quote, slotted

_STEP = re.compile(r"""\[(\d+)\]|\['([^']*)'\]|"([^"]*)"|([^.:\[]+)""")
_TYPE_NAMES = (
    "CASE json_type({0}) WHEN 'UBIGINT' THEN 'INTEGER' WHEN 'BIGINT' THEN 'INTEGER' WHEN 'NULL' THEN 'NULL_VALUE' "
    "WHEN 'DOUBLE' THEN if(contains({0}, 'e'), 'DOUBLE', if(contains({0}, '.'), 'DECIMAL', 'INTEGER')) "
    "ELSE json_type({0}) END"
)
_TESTS = {
    **{f"IS_{name}": [name] for name in ("NULL_VALUE", "OBJECT", "ARRAY", "BOOLEAN", "VARCHAR", "INTEGER")},
    "IS_CHAR": ["VARCHAR"],
    "IS_DECIMAL": ["DECIMAL", "INTEGER"],
    "IS_DOUBLE": ["DOUBLE", "DECIMAL", "INTEGER"],
}


def _json(value: Expr, function_name: str) -> str:
    if not value.type.is_json and value.type != t.NULL:
        raise errors.compilation(
            1044, f"Invalid argument types for function '{function_name}': ({value.type})", "42P13"
        )
    return "NULL::VARCHAR" if value.type == t.NULL else value.sql


def _items(array: str) -> str:
    return f"list_transform(json_extract({array}, '$[*]'), lambda x: coalesce(x::VARCHAR, 'null'))"


def _array(items: str) -> Expr:
    return Expr(let(lambda v: f"if(len({v}) = 0, '[]', '[' || array_to_string({v}, ',') || ']')", items), t.ARRAY)


def descend(value: Expr, steps: Sequence[str | int]) -> Expr:
    """The element at a path of keys and indexes."""
    path = "".join(
        f"[{s}]" if isinstance(s, int) else '."' + s.replace("\\", "\\\\").replace('"', '\\"') + '"' for s in steps
    )
    return Expr(f"json_extract({_json(value, 'GET')}, {quote('$' + path)})::VARCHAR", t.VARIANT)


def element(casts: Casts, value: Expr, key: Expr) -> Expr:
    """GET."""
    if isinstance(key.value, str | int):
        return descend(value, [key.value])
    if key.type.kind == "NUMBER":
        path = f"'$[' || {casts.cast(key, t.COUNT).sql} || ']'"
    else:
        path = f"'/' || replace(replace({casts.text(key).sql}, '~', '~0'), '/', '~1')"
    return Expr(f"json_extract({_json(value, 'GET')}, {path})::VARCHAR", t.VARIANT)


def _steps(path: str) -> list[str | int]:
    return [int(index) if index else "".join(keys) for index, *keys in _STEP.findall(path)]


@function("GET")
def _get(call: Call) -> Expr:
    return element(call.compiler, call[0], call[1])


@function("GET_PATH")
def _get_path(call: Call) -> Expr:
    return descend(call[0], _steps(call.constant(1)))


@function("GET_IGNORE_CASE")
def _get_ignore_case(call: Call) -> Expr:
    def body(v: str, key: str) -> str:
        position = f"list_position(list_transform(json_keys({v}), lambda k: lower(k)), lower({key}))"
        return f"json_extract({v}, '$.*')[coalesce(list_position(json_keys({v}), {key}), {position})]::VARCHAR"

    return Expr(let(body, _json(call[0], call.name), call.text(1)), t.VARIANT)


@function("JSON_EXTRACT_PATH_TEXT")
def _path_text(call: Call) -> Expr:
    return call.compiler.text(descend(_parse_json(call), _steps(call.constant(1))))


@function("PARSE_JSON TRY_PARSE_JSON")
def _parse_json(call: Call) -> Expr:
    def body(text: str) -> str:
        failure = errors.raising(100069, "22P02", "Error parsing JSON: {}", f"left({text}, 100)")
        otherwise = "" if call.name.startswith("TRY_") else f" WHEN trim({text}) <> '' THEN {failure}"
        return f"CASE WHEN json_valid({text}) THEN json_normalize({exact_json(text)})::VARCHAR{otherwise} END"

    return Expr(let(body, call.text(0)), t.VARIANT)


@function("TO_JSON")
def _to_json(call: Call) -> Expr:
    value = call[0]
    sql = _json(value, call.name) if value.type.kind == "VARCHAR" else call.compiler.cast(value, t.VARIANT).sql
    return Expr(unmarked(sql), t.TEXT)


def build_object(casts: Casts, pairs: Sequence[tuple[Expr, Expr]], keep_nulls: bool = False) -> Expr:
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
        item = casts.cast(value, t.VARIANT).sql
        fields.append(f"{label} || coalesce({item}, 'null')" if keep_nulls else f"{label} || {item}")
    sql = f"('{{' || concat_ws(',', {', '.join(fields) or 'NULL'}) || '}}')"
    return Expr(sql if ordered else f"json_normalize({sql})::VARCHAR", t.OBJECT, False)


@function("OBJECT_CONSTRUCT OBJECT_CONSTRUCT_KEEP_NULL")
def _object_construct(call: Call) -> Expr:
    if len(call) == 1 and call.nodes[0].is_star:
        pairs = [(constant(name), value) for name, value in call.compiler.expand(call.nodes[0], call.scope)]
    else:
        pairs = [(call[index], call[index + 1]) for index in range(0, len(call), 2)]
    return build_object(call.compiler, pairs, call.name.endswith("KEEP_NULL"))


@function("OBJECT_INSERT OBJECT_DELETE")
def _object_change(call: Call) -> Expr:
    inserting = call.name == "OBJECT_INSERT"
    removal = ", ".join(f"{call.text(index)}, NULL" for index in range(1, 2 if inserting else len(call)))
    sql = f"json_merge_patch({call.cast(0, t.OBJECT)}, json_object({removal}))"
    if inserting:
        sql = f"json_deep_merge({sql}, {build_object(call.compiler, [(call[1], call[2])]).sql})"
    return Expr(f"(CASE WHEN {call[0].sql} IS NOT NULL THEN json_normalize({sql})::VARCHAR END)", t.OBJECT)


@function("OBJECT_KEYS")
def _object_keys(call: Call) -> Expr:
    return Expr(f"to_json(json_keys({call.cast(0, t.OBJECT)}))::VARCHAR", t.ARRAY)


def build_array(casts: Casts, values: Sequence[Expr], compact: bool = False) -> Expr:
    items = [casts.cast(value, t.VARIANT).sql for value in values]
    listed = ", ".join(item if compact else f"coalesce({item}, 'null')" for item in items)
    return Expr(f"('[' || concat_ws(',', {listed or 'NULL'}) || ']')", t.ARRAY, False)


@function("ARRAY_CONSTRUCT ARRAY_CONSTRUCT_COMPACT")
def _array_construct(call: Call) -> Expr:
    return build_array(call.compiler, call.args, call.name.endswith("COMPACT"))


@function("ARRAY_SIZE")
def _array_size(call: Call) -> Expr:
    return Expr(
        let(
            "CASE WHEN starts_with({0}, '[') THEN json_array_length({0})::BIGINT END".format, _json(call[0], call.name)
        ),
        t.number(9),
    )


@function("ARRAY_TO_STRING")
def _array_to_string(call: Call) -> Expr:
    texts = f"list_transform(json_extract_string({call.cast(0, t.ARRAY)}, '$[*]'), lambda x: coalesce(x, ''))"
    return Expr(unmarked(f"array_to_string({texts}, {call.text(1)})"), t.TEXT)


@function("ARRAY_CONTAINS")
def _array_contains(call: Call) -> Expr:
    return Expr(f"list_contains({_items(call.cast(1, t.ARRAY))}, {call.cast(0, t.VARIANT)})", t.BOOLEAN)


@function("ARRAY_CAT ARRAY_APPEND")
def _array_cat(call: Call) -> Expr:
    tail = call.cast(1, t.ARRAY) if call.name == "ARRAY_CAT" else build_array(call.compiler, [call[1]]).sql
    return _array(f"({_items(call.cast(0, t.ARRAY))} || {_items(tail)})")


@function("ARRAY_COMPACT")
def _array_compact(call: Call) -> Expr:
    return _array(f"list_filter({_items(call.cast(0, t.ARRAY))}, lambda x: x <> 'null')")


@function("ARRAY_SLICE")
def _array_slice(call: Call) -> Expr:
    first = let("if({0} < 0, {0}, {0} + 1)".format, call.integer(1))
    last = let("if({0} < 0, {0} - 1, {0})".format, call.integer(2))
    return _array(f"list_slice({_items(call.cast(0, t.ARRAY))}, {first}, {last})")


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


@function(f"TYPEOF {' '.join(_TESTS)}")
def _typeof(call: Call) -> Expr:
    name = let(_TYPE_NAMES.format, unmarked(call.cast(0, t.VARIANT)))
    if call.name == "TYPEOF":
        return Expr(name, t.TEXT)
    return Expr(f"({name} IN ({', '.join(map(quote, _TESTS[call.name]))}))", t.BOOLEAN)


def flatten(call: Call) -> Relation:
    """The FLATTEN table function."""
    source = call.compiler.expression(call.keywords().get("INPUT") or call.node(0), call.scope)
    options = call.options("INPUT")
    prefix, outer, mode = options.pop("PATH", ""), options.pop("OUTER", False), options.pop("MODE", "BOTH").upper()
    if any(options.values()):
        raise errors.unsupported(f"FLATTEN with {', '.join(options)}")
    this = descend(source, _steps(prefix)).sql if prefix else _json(source, "FLATTEN")
    paths = {"ARRAY": "WHEN '[' THEN json_extract(j, '$[*]')", "OBJECT": "WHEN '{' THEN json_extract(j, '$.*')"}
    branches = paths.get(mode) or " ".join(paths.values())
    rows = (
        f"SELECT j, unnest(l) AS v, unnest(if(len(l) > 0, json_keys(j), [])) AS k, unnest(range(len(l))) AS i"
        f"{', unnest([1])' * bool(outer)} FROM (SELECT j, CASE j[1] {branches} END AS l FROM (SELECT {this} AS j))"
    )
    outputs = {
        "SEQ": ("hash(j)::HUGEINT", t.NUMBER),
        "KEY": ("k", t.TEXT),
        "PATH": (f"{quote(prefix)} || coalesce({quote('.' if prefix else '')} || k, '[' || i || ']')", t.TEXT),
        "INDEX": ("if(k IS NULL, i, NULL)::HUGEINT", t.NUMBER),
        "VALUE": ("if(i IS NULL, NULL, coalesce(v::VARCHAR, 'null'))", t.VARIANT),
        "THIS": ("j", t.VARIANT),
    }
    selected = ", ".join(f"{sql} AS o{index}" for index, (sql, _) in enumerate(outputs.values()))
    return Relation(
        f"LATERAL (SELECT {selected} FROM ({rows}))",
        slotted([Column(name, kind) for name, (_, kind) in outputs.items()]),
    )
