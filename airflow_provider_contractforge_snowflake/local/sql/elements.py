"""Functions over the elements of a VARIANT: strict casts, ranges and lambdas."""

from __future__ import annotations

from sqlglot import exp

from .. import datatypes as t
from .. import errors
from ..tokens import name_of
from .calls import Call, function
from .scope import Scope
from .semistructured import _array, _items
from .values import Expr, let


@function("AS_ARRAY AS_OBJECT")
def _as_nested(call: Call) -> Expr:
    opening, kind = ("[", t.ARRAY) if call.name == "AS_ARRAY" else ("{", t.OBJECT)
    return Expr(let(lambda v: f"CASE WHEN starts_with({v}, '{opening}') THEN {v} END", call.cast(0, t.VARIANT)), kind)


@function("ARRAY_GENERATE_RANGE")
def _generate_range(call: Call) -> Expr:
    return Expr(f"to_json(range({', '.join(map(call.integer, range(max(len(call), 2))))}))::VARCHAR", t.ARRAY)


@function("TRANSFORM FILTER")
def _higher_order(call: Call) -> Expr:
    node, item = call.node(1), call.compiler.alias()
    if not isinstance(node, exp.Lambda) or len(node.expressions) != 1:
        raise errors.unsupported(f"{call.name} without a lambda of one argument")
    name = name_of(node.expressions[0])

    def as_column(part: exp.Expr) -> exp.Expr:
        # sqlglot leaves the argument as a bare name, cast to its type if it declares one.
        bare = isinstance(part, exp.Identifier) and not isinstance(part.parent, exp.Column) and part.arg_key == "this"
        return exp.Column(this=part.copy()) if bare and name_of(part) == name else part

    body = exp.Paren(this=node.this.copy()).transform(as_column)
    value = call.compiler.expression(body, Scope(call.scope, {name: Expr(item, t.VARIANT)}))
    # DuckDB cannot bind a lambda to a constant NULL.
    items = _items(f"coalesce({call.cast(0, t.ARRAY)}, '[]')")
    if call.name == "FILTER":
        result = f"list_filter({items}, lambda {item}: {call.compiler.cast(value, t.BOOLEAN).sql})"
    else:
        result = f"list_transform({items}, lambda {item}: coalesce({call.compiler.cast(value, t.VARIANT).sql}, 'null'))"
    return Expr(f"(CASE WHEN {call[0].sql} IS NOT NULL THEN {_array(result).sql} END)", t.ARRAY)
