"""Identity and virtual columns, CHECK constraints, and the names that no column may have."""

from __future__ import annotations

import uuid
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from .. import errors
from ..catalog import Column, Table, generated, shown
from ..family import Family
from ..results import Result
from ..sql.calls import AGGREGATES
from ..sql.compiler import Compiler
from ..sql.values import Expr, volatile
from ..statement import Statement
from ..tokens import Tokens, name_of
from .rows import enforcement

_RESERVED = {"CONSTRAINT", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER"}
_RESERVED |= {"LOCALTIME", "LOCALTIMESTAMP"}
_BIGINT = 2**63 - 1


class Check(NamedTuple):
    name: str
    condition: str


def require_allowed(name: str) -> None:
    """Quotes do not help with these names."""
    if name in _RESERVED:
        raise errors.compilation(1003, f"invalid column definition name '{name}' (ANSI reserved)")


def _bracketed(tokens: Tokens) -> str:
    tokens.expect("(")
    text = tokens.until()
    tokens.expect(")")
    return text


def read_check(tokens: Tokens) -> Check | None:
    """``[CONSTRAINT name] CHECK (condition)``, if that comes next."""
    if not (tokens.peek("CHECK (") or (tokens.peek("CONSTRAINT") and tokens.word(2) == "CHECK")):
        return None
    name = tokens.identifier() if tokens.accept("CONSTRAINT") else f"SYS_CONSTRAINT_{uuid.uuid4()}"
    tokens.expect("CHECK")
    return Check(name, _bracketed(tokens))


def read_generation(statement: Statement, column: Column) -> bool:
    """Read AUTOINCREMENT, IDENTITY or ``AS (expression)`` into the column, if one comes next."""
    tokens = statement.tokens
    if tokens.accept("GENERATED ALWAYS AS", "AS"):
        column.expression = _bracketed(tokens)
        tokens.accept("VIRTUAL")
        return True
    if not tokens.accept("AUTOINCREMENT", "IDENTITY"):
        return False
    start = step = 1
    if tokens.accept("("):
        start = tokens.integer()
        tokens.expect(",")
        step = tokens.integer()
        tokens.expect(")")
    if tokens.accept("START WITH", "START"):
        start = tokens.integer()
    if tokens.accept("INCREMENT BY", "INCREMENT"):
        step = tokens.integer()
    if column.type.kind not in {"NUMBER", "FLOAT"} or not step:
        raise errors.compilation(2262, f"Column {shown(column.name)} cannot be an identity column.", "22000")
    column.default = f"IDENTITY START {start} INCREMENT {step} {tokens.accept('ORDER', 'NOORDER') or 'NOORDER'}"
    start_sequence(statement, column)
    return True


def start_sequence(statement: Statement, column: Column) -> None:
    """Give an identity column a sequence of its own."""
    _, _, start, _, step, _ = str(column.default).split()
    column.sequence = generated("q")
    limits = f"MINVALUE -{_BIGINT} MAXVALUE {_BIGINT}"
    statement.account.write(f"CREATE SEQUENCE {column.sequence} START {start} INCREMENT {step} {limits}")


def _mentions(sql: str, column: Column) -> bool:
    return any(name_of(node.this) == column.name for node in Tokens(sql).parse().find_all(exp.Column))


def require_unused(table: Table, column: Column, verb: str) -> None:
    """Before a column is dropped or renamed."""
    for other in table.columns:
        if other.expression and _mentions(other.expression, column):
            message = f"Cannot {verb} column '{column.name}' because virtual column {shown(other.name)} depends on it."
            raise errors.compilation(11208, message)
    if any(_mentions(condition, column) for condition in table.checks.values()):
        raise errors.unsupported(f"a change that would {verb} a column of a CHECK constraint")


def _plain(table: Table) -> dict[str, Expr]:
    return {column.name: Expr(column.slot, column.type) for column in table.stored_columns}


def validate(compiler: Compiler, table: Table) -> None:
    """Refuse virtual columns and CHECK constraints that Snowflake would."""
    known = _plain(table)
    for name in table.checks:
        enforcement(compiler, table, name, known)
    for column in table.columns:
        if column.expression:
            known[column.name] = _virtual_value(compiler, column, column.expression, known)


def _virtual_value(compiler: Compiler, column: Column, expression: str, known: dict[str, Expr]) -> Expr:
    tree, name = Tokens(expression).parse(), shown(column.name)
    if not column.nullable or column.default:
        raise errors.compilation(11207, f"Cannot set NOT NULL constraint or a default on virtual column {name}.")
    if tree.find(exp.Select):
        raise errors.compilation(11202, f"Invalid usage of subquery in {name} virtual column definition.")
    value = compiler.snippet(expression, known)
    calls = {call.name.upper() for call in tree.find_all(exp.Anonymous)}
    timed = tree.find(exp.CurrentTimestamp, exp.CurrentDate) or calls & {*_RESERVED, "SYSDATE"}
    if volatile(value.sql) or timed or calls & AGGREGATES or tree.find(exp.Window):
        message = f"Invalid usage of non-deterministic function in {name} virtual column definition."
        raise errors.compilation(11201, message)
    if value.type.kind not in {column.type.kind, "NULL"}:
        raise errors.compilation(
            1482,
            f"Data type of virtual column does not match the data type of its expression for column '{column.name}'. "
            f"Expected data type '{column.type}', found '{value.type}'.",
        )
    return value


class Columns(Family):
    def protect(self, compiler: Compiler, table: Table, columns: dict[str, Expr]) -> None:
        """A virtual column is stored as NULL. It is computed here, from columns that policies have already masked."""
        for column in table.columns:
            if column.expression:
                value = compiler.cast(compiler.snippet(column.expression, columns), column.type)
                columns[column.name] = Expr(value.sql, column.type)

    def alter_table(self, statement: Statement, table: Table) -> Result | None:
        tokens = statement.tokens
        if tokens.accept("DROP CONSTRAINT"):
            if (name := tokens.identifier()) not in table.checks:
                return None
            checks = {other: condition for other, condition in table.checks.items() if other != name}
            check = None
        elif tokens.accept("ADD") and (check := read_check(tokens)):
            if check.name in table.checks:
                raise errors.exists(check.name)
            checks = {**table.checks, check.name: check.condition}
        else:
            return None
        validates = tokens.accept("ENABLE NOVALIDATE", "ENABLE VALIDATE") != "ENABLE NOVALIDATE"
        tokens.end()
        statement.authorize("OWNERSHIP", table)
        with statement.writing(locks=[table]) as run:
            if check:
                test = enforcement(statement.compiler, replace(table, checks=checks), check.name, _plain(table))
                run(f"SELECT count({test}) FROM {table.id} WHERE {validates}")
            table.checks = checks
        return Result.status()
