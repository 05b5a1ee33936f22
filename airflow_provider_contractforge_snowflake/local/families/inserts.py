"""INSERT, INSERT OVERWRITE and multi-table INSERT."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from .. import errors
from ..catalog import Column, Table, generated, shown
from ..family import Family, claims
from ..results import DML, Result
from ..sql.compiler import Compiler
from ..sql.queries import only, require_one_type, values_cell
from ..sql.scope import Scope
from ..sql.values import NULL, Expr, Relation, volatile
from ..statement import Statement
from ..tokens import name_of

_INSERTED = "number of rows inserted"


def target(compiler: Compiler, node: exp.Expr, *privileges: str) -> Table:
    """The table that a DML statement writes."""
    table = compiler.statement.session.table(compiler.qualify(compiler.parts(node)))
    if table.query is not None:
        raise errors.compilation(
            2203, f"Object found is of type 'VIEW', not specified type 'TABLE': {table.name}", "42601"
        )
    for privilege in privileges:
        compiler.statement.authorize(privilege, table)
    compiler.statement.require_warehouse()
    return table


def described(*names: str) -> Result:
    return Result(Result.counts(dict.fromkeys(names, 0)).columns, [], DML)


def listed(table: Table, nodes: Sequence[exp.Expr]) -> list[Column]:
    """The columns that a statement names, or all."""
    by_name = {column.name: column for column in table.columns}
    names = [name_of(node.this if isinstance(node, exp.Column) else node) for node in nodes]
    if len(set(names)) < len(names):
        raise errors.compilation(2025, f"duplicate column name '{shown(max(names, key=names.count))}'", "42601")
    return [by_name.get(name) or table.column(name) for name in names] or table.columns


def is_default(node: exp.Expr) -> bool:
    return isinstance(node, exp.Var | exp.Column) and node.sql().upper() == "DEFAULT"


def default_of(compiler: Compiler, column: Column) -> Expr:
    return compiler.snippet(column.default) if column.default else NULL


def stored(compiler: Compiler, table: Table, columns: Sequence[Column], values: Sequence[Expr | None]) -> str:
    """A whole row of the table, in its order: the values for ``columns``, and defaults for None and for the rest."""
    if len(values) != len(columns):
        message = f"Insert value list does not match column list expecting {len(columns)} but got {len(values)}"
        raise errors.compilation(2020, message, "21S01")
    given = {column.slot: value for column, value in zip(columns, values, strict=True)}
    return ", ".join(compiler.assign(given.get(c.slot) or default_of(compiler, c), table, c) for c in table.columns)


def insert_sql(compiler: Compiler, table: Table, columns: Sequence[Column], relation: Relation) -> str:
    """The DuckDB statement that inserts a relation into these columns, with Snowflake's conversions and checks."""
    source = compiler.source_of(relation)
    row = stored(compiler, table, columns, [value for _, value in source.columns])
    return f"INSERT INTO {table.into} SELECT {row} FROM {source.sql}"


def _destination(compiler: Compiler, node: exp.Expr, overwrite: bool) -> tuple[Table, list[Column]]:
    named = isinstance(node, exp.Schema)
    table = target(compiler, node.this if named else node, "INSERT", *["DELETE"] * overwrite)
    return table, listed(table, node.expressions if named else [])


@dataclass
class _Branch:
    table: Table
    row: str
    condition: str


class Inserts(Family):
    @claims("INSERT", describes=True)
    def insert(self, statement: Statement) -> Result:
        tokens, compiler = statement.tokens, statement.compiler
        overwrite = bool(tokens.peek("OVERWRITE"))
        tokens.position -= 1
        node = tokens.parse()
        if isinstance(node, exp.MultitableInserts):
            return self._insert_many(statement, node, overwrite)
        only(node, {"this", "expression", "overwrite"})
        table, columns = _destination(compiler, node.this, overwrite)
        if node.expression is None:
            raise tokens.error()
        if isinstance(node.expression, exp.Values):
            sql = f"INSERT INTO {table.into} VALUES {self._rows(statement, node.expression, table, columns)}"
        else:
            sql = insert_sql(compiler, table, columns, compiler.query(node.expression))
        if statement.describe_only:
            return described(_INSERTED)
        with statement.writing([table], [table] * overwrite) as run:
            if overwrite and table in compiler.reads:
                scratch = generated("s")
                run(f"CREATE TEMP TABLE {scratch} AS {sql.removeprefix(f'INSERT INTO {table.into} ')}")
                statement.session.transaction.empty(table, run)
                count = run(f"INSERT INTO {table.into} FROM {scratch}")[0][0]
                run(f"DROP TABLE {scratch}")
            else:
                if overwrite:
                    statement.session.transaction.empty(table, run)
                count = run(sql)[0][0]
        return Result.counts({_INSERTED: count})

    def _rows(self, statement: Statement, node: exp.Values, table: Table, columns: list[Column]) -> str:
        compiler, rows, scope = statement.compiler, [], Scope()
        for compiler.bindings in statement.bindings or [{}]:
            for row in node.expressions:
                cells = [None if is_default(cell) else values_cell(compiler, cell, scope) for cell in row.expressions]
                rows.append(cells)
        listed_rows = ", ".join(f"({stored(compiler, table, columns, cells)})" for cells in rows)
        for column in zip(*rows, strict=True):
            require_one_type(compiler, [cell for cell in column if cell])
        return listed_rows

    def _insert_many(self, statement: Statement, node: exp.MultitableInserts, overwrite: bool) -> Result:
        compiler = statement.compiler
        relation = compiler.query(node.args["source"])
        source, scope = compiler.source_of(relation), Scope()
        scope.add(source)
        branches = self._branches(compiler, node, scope, overwrite)
        counts = {branch.table: 0 for branch in branches}
        names = [f"{_INSERTED} into {table.name.name}" for table in counts]
        if statement.describe_only:
            return described(*names)
        # Reading a plain source once per table gives the same rows, and is cheaper than copying it.
        direct = compiler.repeatable and len(relation.sql) * len(branches) < 30_000
        direct = direct and not volatile(relation.sql) and not set(counts) & set(compiler.reads)
        scratch = generated("s")
        with statement.writing(counts, counts if overwrite else ()) as run:
            if not direct:
                run(f"CREATE TEMP TABLE {scratch} AS {relation.sql}")
            for table in counts if overwrite else ():
                statement.session.transaction.empty(table, run)
            rows = source.sql if direct else f"{scratch} AS {source.alias}"
            for branch in branches:
                counts[branch.table] += run(
                    f"INSERT INTO {branch.table.into} SELECT {branch.row} FROM {rows} WHERE {branch.condition}"
                )[0][0]
            if not direct:
                run(f"DROP TABLE {scratch}")
        return Result([Result.counts({name: 0}).columns[0] for name in names], [list(counts.values())], DML)

    def _branches(
        self, compiler: Compiler, node: exp.MultitableInserts, scope: Scope, overwrite: bool
    ) -> list[_Branch]:
        branches, earlier, condition = [], ["false"], "true"
        for clause in node.expressions:
            unclaimed = f"({' OR '.join(earlier)}) IS NOT TRUE"
            if clause.expression:
                earlier.append(compiler.condition(clause.expression, scope))
                condition = f"{earlier[-1]} AND {unclaimed}" if node.text("kind").upper() == "FIRST" else earlier[-1]
            elif clause.args.get("else_"):
                condition = unclaimed
            table, columns = _destination(compiler, clause.this.this, overwrite)
            values: list[Expr | None] = [value for _, value in scope.star]
            if written := clause.this.expression:
                cells = written.expressions[0].expressions
                if not all(isinstance(cell, exp.Column | exp.Parameter | exp.Null | exp.Var) for cell in cells):
                    raise errors.unsupported("anything but a column, DEFAULT or NULL in a multi-table INSERT's VALUES")
                values = [None if is_default(cell) else compiler.expression(cell, scope) for cell in cells]
            branches.append(_Branch(table, stored(compiler, table, columns, values), condition))
        return branches
