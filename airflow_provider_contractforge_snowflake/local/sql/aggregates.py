"""Aggregate and window functions."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from .. import datatypes as t
from .. import errors
from ..variants import UNDEFINED
from . import arrays, decfloats
from .arithmetic import calculate, divide
from .calls import Call, function
from .keys import comparable, equatable, sortable, sorts_itself
from .python import python
from .scalars import hashed
from .semistructured import array_from, as_variant, sorted_object
from .values import NULL, Expr

_RENAMED = {
    "BOOLAND_AGG": "bool_and",
    "BOOLOR_AGG": "bool_or",
    "MAX_BY": "arg_max_null",
    "MIN_BY": "arg_min_null",
    "SKEW": "skewness",
    "ANY_VALUE": "first",
}


@function("COUNT APPROX_COUNT_DISTINCT HLL", aggregate=True)
def _count(call: Call) -> Expr:
    call.distinct |= call.name != "COUNT"
    if isinstance(star := call.node(0), exp.Star) and not call.distinct and not any(star.args.values()):
        return Expr(call.aggregate("count", "*"), t.COUNT, False)
    # COUNT takes a JSON null for NULL.
    keys = [f"nullif({equatable(v)}, 'null')" if v.type == t.VARIANT else comparable(v) for v in call.args]
    if len(keys) == 1:
        return Expr(call.aggregate("count", keys[0]), t.COUNT, False)
    present = " AND ".join(f"{key} IS NOT NULL" for key in keys)
    return Expr(call.aggregate("count", f"CASE WHEN {present} THEN row({', '.join(keys)}) END"), t.COUNT, False)


@function("COUNT_IF", aggregate=True)
def _count_if(call: Call) -> Expr:
    matches = call.aggregate("sum", f"CASE WHEN {call.cast(0, t.BOOLEAN)} THEN 1 ELSE 0 END")
    return Expr(f"{matches}::BIGINT", t.number(13))


def _total(call: Call, value: Expr) -> Expr:
    kind = value.type
    if kind == t.DECFLOAT:
        return Expr(
            python(decfloats.total, f"to_json({call.aggregate('list', value.sql, f'{value.sql} IS NOT NULL')})"), kind
        )
    kind = kind if kind == t.FLOAT else t.number(kind.precision + 12, kind.scale)
    return Expr(f"{call.aggregate('sum', value.sql)}::{kind.storage}", kind)


def _size(call: Call, value: Expr, less: int = 0) -> Expr:
    """The number of values, as a divisor."""
    return Expr(f"nullif(greatest({call.aggregate('count', value.sql)} - {less}, 0), 0)", t.COUNT)


@function("SUM AVG", aggregate=True)
def _sum(call: Call) -> Expr:
    value = call[0] if call[0].type == t.DECFLOAT else call.number(0)
    total = _total(call, value)
    if call.name == "SUM":
        return total
    if (
        value.type.kind == "NUMBER"
        and call.over
        and ("ORDER BY" not in call.over or "ROWS BETWEEN" in call.over.upper())
    ):
        # Over a whole partition or a frame of rows, Snowflake adds only three digits.
        return divide(total, _size(call, value), min(value.type.scale + 3, 37), rounds=False)
    return calculate(call.compiler, "/", total, _size(call, value))


@function("RATIO_TO_REPORT")
def _ratio(call: Call) -> Expr:
    total = _total(call, call.number(0))
    return calculate(call.compiler, "/", call.number(0), replace(total, sql=f"nullif({total.sql}, 0)"))


@function("MIN MAX ANY_VALUE MODE", aggregate=True)
def _pick(call: Call) -> Expr:
    call.expect(1, 1)
    value = call.args[0]
    if call.name in {"MIN", "MAX"} and not sorts_itself(value):
        return Expr(call.aggregate(f"arg_{call.name}", f"{value.sql}, {sortable(value)}"), value.type)
    return Expr(call.aggregate(_RENAMED.get(call.name, call.name), value.sql), value.type)


@function("MAX_BY MIN_BY", aggregate=True)
def _pick_by(call: Call) -> Expr:
    key = sortable(call[1])
    if len(call) == 2:
        return Expr(call.aggregate(_RENAMED[call.name], f"{call[0].sql}, {key}"), call[0].type)
    call.order = f" ORDER BY {key} {'DESC' if call.name == 'MAX_BY' else 'ASC'}"
    item = f"coalesce({as_variant(call.compiler, call[0], call.name)}, '{UNDEFINED}')"
    return array_from(f"coalesce({call.aggregate('list', item, f'{key} IS NOT NULL')}, [])[:{int(call.constant(2))}]")


@function("BOOLAND_AGG BOOLOR_AGG", aggregate=True)
def _logical(call: Call) -> Expr:
    return Expr(call.aggregate(_RENAMED[call.name], call.cast(0, t.BOOLEAN)), t.BOOLEAN)


@function("BOOLXOR_AGG", aggregate=True)
def _exactly_one(call: Call) -> Expr:
    return Expr(f"({call.aggregate('sum', f'{call.cast(0, t.BOOLEAN)}::INTEGER')} = 1)", t.BOOLEAN)


@function(
    " ".join(f"BIT{a}{b}{c}AGG" for a in ("", "_") for b in ("AND", "OR", "XOR") for c in ("", "_")), aggregate=True
)
def _bitwise(call: Call) -> Expr:
    return Expr(call.aggregate(f"bit_{call.name[3:-3].strip('_')}", call.cast(0, t.NUMBER)), t.NUMBER)


@function("STDDEV STDDEV_SAMP STDDEV_POP VARIANCE VARIANCE_SAMP VARIANCE_POP VAR_SAMP VAR_POP", aggregate=True)
def _spread(call: Call) -> Expr:
    """The variance of NUMBERs is a rounded NUMBER, and their deviation is the root of that."""
    value, sample, compiler = call.number(0), not call.name.endswith("POP"), call.compiler
    if value.type == t.FLOAT or call.distinct:
        variance = Expr(call.aggregate("var_samp" if sample else "var_pop", f"{value.sql}::DOUBLE"), t.FLOAT)
    else:
        total, size = _total(call, value), _size(call, value)
        squares = calculate(compiler, "*", size, _total(call, calculate(compiler, "*", value, value)))
        spread = calculate(compiler, "-", squares, calculate(compiler, "*", total, total))
        variance = calculate(compiler, "/", spread, calculate(compiler, "*", size, _size(call, value, int(sample))))
    return Expr(f"sqrt({variance.sql}::DOUBLE)", t.FLOAT) if call.name.startswith("STDDEV") else variance


@function(
    "CORR COVAR_POP COVAR_SAMP SKEW REGR_AVGX REGR_AVGY REGR_COUNT REGR_INTERCEPT REGR_R2 REGR_SLOPE REGR_SXX REGR_SXY "
    "REGR_SYY",
    aggregate=True,
)
def _statistic(call: Call) -> Expr:
    arguments = ", ".join(call.cast(index, t.FLOAT) for index in range(len(call)))
    sql = call.aggregate(_RENAMED.get(call.name, call.name), arguments)
    if call.name == "REGR_COUNT":
        return Expr(f"{sql}::BIGINT", t.COUNT, False)
    # What is not defined is NULL.
    return Expr(f"nullif({sql}, 'NaN'::DOUBLE)", t.FLOAT)


@function("MEDIAN PERCENTILE_CONT PERCENTILE_DISC", aggregate=True)
def _percentile(call: Call) -> Expr:
    if call.name == "MEDIAN":
        value, share = call.number(0), 0.5
    elif call.within is None or len(call.within.expressions) != 1:
        raise errors.unsupported(f"{call.name} without one key in WITHIN GROUP")
    else:
        key = call.within.expressions[0]
        value = replace(call, nodes=[key.this]).number(0)
        share, call.order = -call.constant(0) if key.args.get("desc") else call.constant(0), ""
        if key.args.get("desc") and not share:
            share = 1
    if call.name == "PERCENTILE_DISC":
        return Expr(call.aggregate("quantile_disc", f"{value.sql}, {share}"), value.type)
    kind = value.type if value.type == t.FLOAT else t.number(value.type.precision + 3, value.type.scale + 3)
    return Expr(call.aggregate("quantile_cont", f"{call.compiler.cast(value, kind).sql}, {share}"), kind)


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
    items = _joined(call, as_variant(call.compiler, call[0], call.name), "','")
    return Expr(f"('[' || {items} || ']')", t.ARRAY)


@function("ARRAY_UNION_AGG", aggregate=True)
def _array_union_agg(call: Call) -> Expr:
    return Expr(python(arrays.union, f"""'[' || {_joined(call, call.cast(0, t.ARRAY), "','")} || ']'"""), t.ARRAY)


@function("OBJECT_AGG", aggregate=True)
def _object_agg(call: Call) -> Expr:
    pairs = _joined(call, f"to_json({call.text(0)})::VARCHAR || ':' || {call.cast(1, t.VARIANT)}", "','")
    return Expr(python(sorted_object, f"'{{' || {pairs} || '}}'"), t.OBJECT)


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


@function("CONDITIONAL_TRUE_EVENT")
def _true_event(call: Call) -> Expr:
    _require_order(call)
    if " OVER (" in call[0].sql or not call.over.endswith(("FIRST)", "LAST)")):
        raise errors.unsupported("CONDITIONAL_TRUE_EVENT with a frame or with a window function inside")
    call.over = f"{call.over[:-1]} ROWS UNBOUNDED PRECEDING)"
    return Expr(call.aggregate("count", f"CASE WHEN {call.cast(0, t.BOOLEAN)} THEN 1 END"), t.COUNT, False)


@function("GROUPING GROUPING_ID")
def _grouping(call: Call) -> Expr:
    return Expr(f"grouping({', '.join(map(comparable, call.args))})", t.COUNT, False)
