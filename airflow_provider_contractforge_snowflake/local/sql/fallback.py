"""Scalar functions with no translation of their own: sqlglot's is used, and DuckDB says what type comes out."""

from __future__ import annotations

from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.generators.duckdb import DuckDBGenerator
from sqlglot.parsers.snowflake import SnowflakeParser

from .. import datatypes as t
from .. import errors
from ..tokens import DIALECT
from . import formats
from .calls import Call
from .values import Expr

_FROM_DUCKDB = {kind.storage: kind for kind in (t.TEXT, t.FLOAT, t.BOOLEAN, t.DATE, t.TIME, t.NTZ, t.BINARY)}
_FROM_DUCKDB["TIMESTAMP WITH TIME ZONE"] = t.LTZ


class _Generator(DuckDBGenerator):
    def lambda_sql(self, expression: exp.Lambda, arrow_sep: str = ":", wrap: bool = False) -> str:
        # DuckDB no longer takes the arrow form.
        return f"lambda {self.expressions(expression, flat=True)}: {self.sql(expression, 'this')}"


def _argument(value: Expr, sql: str) -> exp.Expr:
    if isinstance(value.value, str):
        return exp.Literal.string(value.value)
    if type(value.value) is int:
        return exp.Literal.number(value.value)
    storage = value.type.storage
    if value.type.kind == "TIMESTAMP_TZ":
        sql, storage = formats.wall(Expr(sql, value.type)), "TIMESTAMP"
    elif storage == "HUGEINT":
        storage = "BIGINT"
    node = exp.Var(this=f"({sql}::{storage})")
    node.type = exp.DataType.build(storage, dialect="duckdb")
    return node


def _generate(call: Call, arguments: list[exp.Expr]) -> str:
    build = SnowflakeParser.FUNCTIONS[call.name]
    try:
        try:
            tree = build(arguments)
        except TypeError:
            tree = build(arguments, dialect=DIALECT)
        if isinstance(tree, exp.AggFunc) or tree.error_messages(arguments):
            raise errors.unsupported(f"this call of {call.name}")
        return str(_Generator(dialect="duckdb", unsupported_level=ErrorLevel.RAISE).generate(tree))
    except SqlglotError:
        raise errors.unsupported(f"this call of {call.name}") from None


def translate(call: Call) -> Expr:
    if call.name not in SnowflakeParser.FUNCTIONS:
        raise errors.compilation(
            2140, f"Unknown function {call.name}. The local Snowflake may not emulate it.", "42601"
        )
    refusal = errors.unsupported(f"the function {call.name} with these arguments")
    if call.over or any(value.type.is_json for value in call.args):
        raise refusal
    probe = _generate(call, [_argument(value, f"NULL::{value.type.storage}") for value in call.args])
    try:
        storage = call.compiler.statement.fetch(f"DESCRIBE SELECT {probe}")[0][1]
    except errors.SqlError:
        raise refusal from None
    if storage.startswith("DECIMAL"):
        kind = t.number(*map(int, storage[8:-1].split(",")))
    elif storage.endswith(("INT", "INTEGER")):
        kind = t.NUMBER
    elif storage in _FROM_DUCKDB:
        kind = _FROM_DUCKDB[storage]
    else:
        raise refusal
    return Expr(f"({_generate(call, [_argument(value, value.sql) for value in call.args])})::{kind.storage}", kind)
