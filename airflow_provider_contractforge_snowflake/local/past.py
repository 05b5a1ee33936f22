"""Reading a table or a view at a point in time."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from . import errors

if TYPE_CHECKING:
    from sqlglot import exp

    from .catalog import Name, Table
    from .sql.compiler import Compiler
    from .sql.scope import Scope
    from .sql.values import Relation


def moment(compiler: Compiler, clause: exp.Expr) -> datetime:
    return next(found for family in compiler.statement.account.families if (found := family.moment(compiler, clause)))


def read(compiler: Compiler, node: exp.Table, scope: Scope) -> tuple[Relation, Name]:
    """``FROM name AT(...)``. The columns, a view's definition and the policies are today's."""
    parts = compiler.parts(node)
    if len(parts) == 1 and scope.cte(parts[0]):
        raise errors.compilation(2, "AT and BEFORE cannot select historical data from a CTE.", "0A000")
    name = compiler.qualify(parts)
    table = compiler.statement.session.table(name, "Object")
    outer, compiler.moment = compiler.moment, moment(compiler, node.args["when"])
    relation = compiler.read(table)
    compiler.moment = outer
    return relation, name


def rows(compiler: Compiler, table: Table) -> str:
    """DuckDB SQL for a table's rows at the compiler's moment. A policy's body always reads the current ones."""
    in_policy = any(view.kind.endswith("POLICY") for view in compiler.views)
    if compiler.moment is None or table.query is not None or in_policy:
        return table.id
    compiler.travelled.add(table)
    transaction = compiler.statement.session.transaction
    return compiler.statement.account.history.rows(table, compiler.moment, transaction.writer, transaction.retired)
