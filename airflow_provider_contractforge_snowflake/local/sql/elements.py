"""Functions over the elements of a VARIANT: ranges and lambdas."""

from __future__ import annotations

from sqlglot import exp

from .. import datatypes as t
from .. import errors
from ..tokens import name_of
from ..variants import UNDEFINED
from .calls import Call, function
from .scope import Scope
from .semistructured import array_from, as_variant, defined, items_of
from .values import Expr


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
    value = call.compiler.expression(body, Scope(call.scope, {name: Expr(defined(item), t.VARIANT)}))
    # DuckDB cannot bind a lambda to a constant NULL.
    items = items_of(f"coalesce({call.cast(0, t.ARRAY)}, '[]')")
    if call.name == "FILTER":
        result = f"list_filter({items}, lambda {item}: {call.compiler.cast(value, t.BOOLEAN).sql})"
    else:
        element = as_variant(call.compiler, value, call.name)
        result = f"list_transform({items}, lambda {item}: coalesce({element}, '{UNDEFINED}'))"
    return Expr(f"(CASE WHEN {call[0].sql} IS NOT NULL THEN {array_from(result).sql} END)", t.ARRAY)
