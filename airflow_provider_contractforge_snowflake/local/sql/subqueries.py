"""Subqueries, of which Snowflake takes a correlated one only if it can turn it into a join."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import exp

from .. import errors
from .calls import AGGREGATES
from .scope import Scope
from .values import Relation

if TYPE_CHECKING:
    from .compiler import Compiler


def subquery(compiler: Compiler, node: exp.Expr, outer: Scope, *, scalar: bool = False) -> Relation:
    """A scalar subquery, or the rows after EXISTS, IN, ANY, ALL or LATERAL."""
    border = Scope(outer)
    relation = compiler.query(node, border)
    if scalar and len(relation.columns) > 1:
        raise errors.compilation(2, "Unsupported: Scalar subquery with multi-column SELECT clause.", "0A000")
    if border.passed:
        lateral = isinstance(node.parent, exp.Lateral)
        if any(map(_is_limited, _layers(node))) or (scalar and not _has_one_row(node)):
            raise _refusal()
        if not lateral and any(scope.flattens_outer for scope in border.passed):
            raise _refusal()
    return relation


def _refusal() -> errors.SqlError:
    return errors.compilation(2031, "Unsupported subquery type cannot be evaluated", "42601")


def _layers(node: exp.Expr) -> list[exp.Expr]:
    """The brackets around a query, and last the query itself."""
    return [node, *_layers(node.this)] if isinstance(node, exp.Subquery | exp.Paren) else [node]


def _is_limited(node: exp.Expr) -> bool:
    limit = node.args.get("limit")
    return limit is not None and not isinstance(limit.expression, exp.Null) and not _has_no_source(node)


def _has_no_source(node: exp.Expr) -> bool:
    return isinstance(node, exp.Select) and not node.args.get("from_")


def _has_one_row(node: exp.Expr) -> bool:
    """Whether the query's form alone shows that it has at most one row."""
    select = _layers(node)[-1]
    if not isinstance(select, exp.Select) or select.args.get("group"):
        return False
    if _has_no_source(select) or any(map(_aggregates, select.expressions)):
        return True
    sources = [select.args["from_"].this, *(join.this for join in select.args.get("joins") or ())]
    return all(_has_one_row(source) or source.name.upper() == "DUAL" for source in sources)


def _aggregates(item: exp.Expr) -> bool:
    calls = (node for node in item.walk(prune=lambda node: isinstance(node, exp.Query)) if type(node) is exp.Anonymous)
    return any(call.name.upper() in AGGREGATES and not isinstance(call.parent, exp.Window) for call in calls)
