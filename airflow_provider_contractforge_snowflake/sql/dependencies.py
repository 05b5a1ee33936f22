"""Whether the user's SQL gives the same answer for as long as its tables stay the same."""

from __future__ import annotations

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from ..contracts import Contract
from ..contracts.quality import MaxRowsRule, QuarantineRatioRule, SqlRule, VolumeRule
from . import fragments

# Session variables, names that are computed, samples, Time Travel, random values, and calls that sqlglot does not know.
_OPAQUE = (exp.Parameter, exp.Placeholder, exp.TableSample, exp.HistoricalData, exp.Changes, exp.Rand, exp.Uuid)
_OPAQUE_PREFIXES = ("AI", "Dynamic")
_KNOWN_CALLS = {"HASH", "HASH_AGG"}


def _is_opaque(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous):
        return node.name.upper() not in _KNOWN_CALLS
    if isinstance(node, exp.Table):
        return not isinstance(node.this, exp.Identifier)
    is_qualified_call = isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func)
    return is_qualified_call or isinstance(node, _OPAQUE) or type(node).__name__.startswith(_OPAQUE_PREFIXES)


def _repeatable(sql: str) -> exp.Expr | None:
    tree = fragments.parse(sql)
    if tree is None or fragments.is_volatile(sql, numbering=False) or any(map(_is_opaque, tree.walk())):
        return None
    return tree


def tables_deciding(query: str) -> list[tuple[str, ...]] | None:
    """The exact parts of the name of each table that a query reads. None if its rows depend on anything else."""
    if (tree := _repeatable(query)) is None:
        return None
    try:
        scopes = traverse_scope(tree)
    except SqlglotError:
        return None
    # A name that some WITH defines may still mean a table elsewhere in the query.
    local = {
        id(table) for scope in scopes for table in scope.tables if not table.db and table.name in scope.cte_sources
    }
    return sorted({fragments.parts_of(table) for table in tree.find_all(exp.Table) if id(table) not in local})


def _expressions(contract: Contract) -> list[str | None]:
    steps, shape = contract.transform, contract.effective_shape
    order = steps.deduplicate.order_by if steps.deduplicate else None
    return [
        contract.filter_expression,
        contract.delete_condition,
        *steps.derive.values(),
        *(column.expression for column in (shape.columns.values() if shape else ())),
        *(rule.expression for rule in contract.quality_rules.expressions),
        f"SUM(1) OVER (ORDER BY {order}\n)" if isinstance(order, str) else None,
    ]


def depends_on_rows_alone(contract: Contract) -> bool:
    """Whether its preparation and its rules need nothing but the source's rows and the run's parameters."""
    trees = [_repeatable(fragments.PLACEHOLDER.sub("0", sql)) for sql in _expressions(contract) if sql]
    rules = contract.quality_rules.custom.values()
    return all(tree and not tree.find(exp.Query) for tree in trees) and all(
        isinstance(rule, MaxRowsRule | QuarantineRatioRule) for rule in rules
    )


def judges_empty_batch(contract: Contract) -> bool:
    """Whether a rule can fail on a batch without rows. Freshness aside, which the feed's memory can settle."""
    rules = contract.quality_rules
    sums_up = any(fragments.is_aggregate(rule.expression) for rule in rules.expressions)
    return (
        bool(rules.min_rows) or sums_up or any(isinstance(one, SqlRule | VolumeRule) for one in rules.custom.values())
    )
