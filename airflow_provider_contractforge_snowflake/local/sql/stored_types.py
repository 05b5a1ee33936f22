"""TYPEOF, and the IS_ and AS_ functions, which ask what type a VARIANT holds."""

from __future__ import annotations

from .. import datatypes as t
from .. import errors
from .calls import Call, function
from .values import Expr, let, quote, unmarked

_MARKED = ("BINARY", "DATE", "TIME", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ")
# The stored types that each name after IS_ or AS_ covers.
_COVERS = {
    **{name: [name] for name in (*_MARKED, "NULL_VALUE", "OBJECT", "ARRAY", "BOOLEAN", "VARCHAR", "INTEGER")},
    "CHAR": ["VARCHAR"],
    "DATE_VALUE": ["DATE"],
    **dict.fromkeys(("DECIMAL", "NUMBER"), ["DECIMAL", "INTEGER"]),  # noqa: RUF024
    **dict.fromkeys(("DOUBLE", "REAL"), ["DOUBLE", "DECIMAL", "INTEGER"]),  # noqa: RUF024
}


def _type_name(v: str) -> str:
    mark = f"if(contains({v}, ':'), split_part(({v})[3:], ':', 1), if(contains({v}, '.'), 'DECIMAL', 'INTEGER'))"
    number = f"if(regexp_matches({v}, '[eENI]'), 'DOUBLE', if(contains({v}, '.'), 'DECIMAL', 'INTEGER'))"
    return (
        f"CASE ({v})[1] WHEN '{{' THEN 'OBJECT' WHEN '[' THEN 'ARRAY' WHEN 'n' THEN 'NULL_VALUE' "
        f"WHEN 't' THEN 'BOOLEAN' WHEN 'f' THEN 'BOOLEAN' "
        f"""WHEN '"' THEN CASE WHEN ({v})[2] = '{t.EXACT_START}' THEN {mark} ELSE 'VARCHAR' END """
        f"ELSE CASE WHEN {v} IS NOT NULL THEN {number} END END"
    )


def _holds(v: str, name: str) -> str:
    if name in {"OBJECT", "ARRAY"}:
        return f"starts_with({v}, '{'{' if name == 'OBJECT' else '['}')"
    return f"({_type_name(v)} IN ({', '.join(map(quote, _COVERS[name]))}))"


def _subject(call: Call) -> str:
    value = call[0]
    if value.type.is_container:
        raise errors.invalid_arguments(call.name, value.type)
    return call.compiler.cast(value, t.VARIANT).sql


@function("TYPEOF")
def _typeof(call: Call) -> Expr:
    return Expr(let(_type_name, _subject(call)), t.TEXT)


@function(" ".join(f"IS_{name}" for name in _COVERS if name != "NUMBER"))
def _is(call: Call) -> Expr:
    return Expr(let(lambda v: _holds(v, call.name[3:]), _subject(call)), t.BOOLEAN)


@function(" ".join(f"AS_{name}" for name in _COVERS if not name.endswith("_VALUE")))
def _as(call: Call) -> Expr:
    """The value if it has this type, and else NULL."""
    name = call.name[3:]
    kind = t.TEXT if name == "CHAR" else t.named(name, [call.constant(index) for index in range(1, len(call))])

    def body(v: str) -> str:
        if name in _MARKED:
            return unmarked(v, kind)
        if kind == t.FLOAT:
            exact = f"""replace(replace({v}, '"{t.EXACT_START}', ''), '{t.EXACT_END}"', '')"""
            return f"coalesce({unmarked(v, kind)}, try_cast({exact} AS DOUBLE))"
        value = v if kind.is_json else call.compiler.cast(Expr(v, t.VARIANT), kind).sql
        return f"CASE WHEN {_holds(v, name)} THEN {value} END"

    return Expr(let(body, _subject(call)), kind)
