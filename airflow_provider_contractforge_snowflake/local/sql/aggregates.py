"""Aggregate and window functions."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from .. import datatypes as t
from .. import errors
from .arithmetic import calculate
from .calls import Call, function
from .casts import comparable
from .scalars import hashed
from .values import NULL, Expr

_RENAMED = {
    "BOOLAND_AGG": "bool_and",
    "BOOLOR_AGG": "bool_or",
    "MAX_BY": "arg_max_null",
    "MIN_BY": "arg_min_null",
    "STDDEV": "stddev_samp",
    "VARIANCE": "var_samp",
    "ANY_VALUE": "first",
}


@function("COUNT APPROX_COUNT_DISTINCT", aggregate=True)
def _count(call: Call) -> Expr:
    call.distinct |= call.name != "COUNT"
    if isinstance(call.node(0), exp.Star) and not call.distinct:
        return Expr(call.aggregate("count", "*"), t.COUNT, False)
    keys = [comparable(value) for value in call.args]
    if len(keys) == 1:
        return Expr(call.aggregate("count", keys[0]), t.COUNT, False)
    present = " AND ".join(f"{key} IS NOT NULL" for key in keys)
    return Expr(call.aggregate("count", f"CASE WHEN {present} THEN row({', '.join(keys)}) END"), t.COUNT, False)


@function("COUNT_IF", aggregate=True)
def _count_if(call: Call) -> Expr:
    matches = call.aggregate("sum", f"CASE WHEN {call.cast(0, t.BOOLEAN)} THEN 1 ELSE 0 END")
    return Expr(f"{matches}::BIGINT", t.number(13))


@function("SUM AVG", aggregate=True)
def _sum(call: Call) -> Expr:
    value = call.number(0)
    kind = value.type if value.type == t.FLOAT else t.number(value.type.precision + 12, value.type.scale)
    total = Expr(f"{call.aggregate('sum', value.sql)}::{kind.storage}", kind)
    if call.name == "SUM":
        return total
    return calculate(call.compiler, "/", total, Expr(f"nullif({call.aggregate('count', value.sql)}, 0)", t.COUNT))


@function("MIN MAX ANY_VALUE MODE MAX_BY MIN_BY", aggregate=True)
def _pick(call: Call) -> Expr:
    if len(call) != 1 + call.name.endswith("_BY"):
        raise errors.unsupported(f"{call.name} with {len(call)} arguments")
    return Expr(
        call.aggregate(_RENAMED.get(call.name, call.name), ", ".join(v.sql for v in call.args)), call.args[0].type
    )


@function("BOOLAND_AGG BOOLOR_AGG", aggregate=True)
def _logical(call: Call) -> Expr:
    return Expr(call.aggregate(_RENAMED[call.name], call.cast(0, t.BOOLEAN)), t.BOOLEAN)


@function("STDDEV STDDEV_SAMP STDDEV_POP VARIANCE VAR_SAMP VAR_POP CORR COVAR_POP COVAR_SAMP", aggregate=True)
def _statistic(call: Call) -> Expr:
    arguments = ", ".join(call.cast(index, t.FLOAT) for index in range(len(call)))
    return Expr(call.aggregate(_RENAMED.get(call.name, call.name), arguments), t.FLOAT)


@function("MEDIAN", aggregate=True)
def _median(call: Call) -> Expr:
    value = call.number(0)
    kind = value.type if value.type == t.FLOAT else t.number(value.type.precision + 3, value.type.scale + 3)
    return Expr(call.aggregate("median", call.compiler.cast(value, kind).sql), kind)


@function("HASH_AGG", aggregate=True)
def _hash_agg(call: Call) -> Expr:
    return hashed([Expr(f"{call.aggregate('sum', hashed(call.args).sql)}::VARCHAR", t.TEXT)])


def _joined(call: Call, value: str, separator: str) -> str:
    if call.distinct and call.order:
        # DuckDB lets DISTINCT order only by the aggregated expression, which here is the converted one.
        items = replace(call, distinct=False).aggregate("list", value, f"{value} IS NOT NULL")
        unique = f"list_transform([{items}], lambda l: list_filter(l, lambda x, i: list_position(l, x) = i))[1]"
        return f"coalesce(array_to_string({unique}, {separator}), '')"
    return f"coalesce({call.aggregate('string_agg', f'{value}, {separator}')}, '')"


@function("LISTAGG", aggregate=True)
def _listagg(call: Call) -> Expr:
    return Expr(_joined(call, call.text(0), call.text(1) if len(call) > 1 else "''"), t.TEXT)


@function("ARRAY_AGG ARRAYAGG ARRAY_UNIQUE_AGG", aggregate=True)
def _array_agg(call: Call) -> Expr:
    call.distinct |= call.name == "ARRAY_UNIQUE_AGG"
    items = _joined(call, call.cast(0, t.VARIANT), "','")
    return Expr(f"('[' || {items} || ']')", t.ARRAY)


@function("OBJECT_AGG", aggregate=True)
def _object_agg(call: Call) -> Expr:
    pairs = _joined(call, f"to_json({call.text(0)})::VARCHAR || ':' || {call.cast(1, t.VARIANT)}", "','")
    return Expr(f"json_normalize('{{' || {pairs} || '}}')::VARCHAR", t.OBJECT)


def _require_order(call: Call) -> None:
    if "ORDER BY" not in call.over:
        raise errors.compilation(
            2061, f"Window function type [{call.name}] requires ORDER BY in window specification.", "42601"
        )


@function("ROW_NUMBER RANK DENSE_RANK NTILE PERCENT_RANK CUME_DIST")
def _rank(call: Call) -> Expr:
    _require_order(call)
    kind = t.FLOAT if call.name in {"PERCENT_RANK", "CUME_DIST"} else t.COUNT
    return Expr(call.aggregate(call.name, call.integer(0) if len(call) else ""), kind, False)


@function("LAG LEAD")
def _neighbour(call: Call) -> Expr:
    _require_order(call)
    value, default = call.compiler.unify(call[0], call[2] if len(call) > 2 else NULL)
    return Expr(
        call.aggregate(call.name, f"{value.sql}, {call.integer(1) if len(call) > 1 else 1}, {default.sql}"), value.type
    )


@function("FIRST_VALUE LAST_VALUE NTH_VALUE")
def _positional(call: Call) -> Expr:
    _require_order(call)
    if call.over.endswith(("FIRST)", "LAST)")):
        call.over = f"{call.over[:-1]} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
    value = call[0]
    return Expr(call.aggregate(call.name, value.sql + (f", {call.integer(1)}" if len(call) > 1 else "")), value.type)


@function("GROUPING")
def _grouping(call: Call) -> Expr:
    return Expr(f"grouping({', '.join(map(comparable, call.args))})", t.COUNT, False)
