"""Arithmetic with Snowflake's precision, scale and rounding."""

from __future__ import annotations

from decimal import Decimal, InvalidOperation

from .. import datatypes as t
from .. import errors
from . import decfloats
from .casts import Casts
from .python import python
from .values import Expr, constant, let


def numeric(casts: Casts, value: Expr) -> Expr:
    """The value as the NUMBER or FLOAT that it is coerced to."""
    if value.type.kind in {"NUMBER", "FLOAT"}:
        return value
    if value.type == t.DECFLOAT or value.type.is_interval:
        raise errors.unsupported(f"this calculation with {value.type}")
    if value.type == t.NULL:
        return casts.cast(value, t.number(1))
    if isinstance(value.value, str):
        try:
            return constant(Decimal(value.value))
        except InvalidOperation:
            raise errors.SqlError(100038, f"Numeric value '{value.value}' is not recognized", "22018") from None
    return casts.cast(value, t.FLOAT)


def calculate(casts: Casts, operator: str, left: Expr, right: Expr) -> Expr:
    """``left operator right``, for one of ``+ - * / %``."""
    if t.DATE in (left.type, right.type) and operator in "+-":
        if left.type == right.type:
            return Expr(f"({left.sql} - {right.sql})", t.number(9))
        day, count = (left, right) if left.type == t.DATE else (right, left)
        return Expr(f"({day.sql} {operator} {casts.cast(count, t.COUNT).sql}::INTEGER)", t.DATE)
    if t.DECFLOAT in (left.type, right.type):
        operands = (casts.cast(value, t.DECFLOAT).sql for value in (left, right))
        return Expr(python(decfloats.calculate, *operands, operator=operator), t.DECFLOAT)
    a, b = numeric(casts, left), numeric(casts, right)
    nullable = a.nullable or b.nullable
    if t.FLOAT in (a.type, b.type):
        return Expr(f"({a.sql}::DOUBLE {operator} {b.sql}::DOUBLE)", t.FLOAT, nullable)
    if operator == "/":
        return divide(a, b, max(a.type.scale, min(a.type.scale + 6, 12)))
    if operator == "*":
        exact = t.number(a.type.precision + b.type.precision, a.type.scale + b.type.scale)
        scale = min(exact.scale, max(a.type.scale, b.type.scale, 12))
        kind = t.number(a.type.digits + b.type.digits + scale, scale)
        width = f"DECIMAL({exact.precision},{a.type.scale})" if exact.scale else exact.storage
        return Expr(f"({a.sql}::{width} * {b.sql})::{kind.storage}", kind, nullable)
    scale = max(a.type.scale, b.type.scale)
    kind = t.number(max(a.type.digits, b.type.digits) + scale + (operator != "%"), scale)
    sql = f"({casts.cast(a, kind).sql} {operator} {casts.cast(b, kind).sql})"
    return Expr(f"{sql}::{kind.storage}" if scale else sql, kind, nullable)


def _unscaled(value: Expr) -> str:
    # Through text, because DuckDB rescales 128-bit decimals slowly.
    return f"replace({value.sql}::VARCHAR, '.', '')::HUGEINT" if value.type.scale else f"{value.sql}::HUGEINT"


def divide(a: Expr, b: Expr, scale: int, *, rounds: bool = True) -> Expr:
    """Exact division in integers, rounding half away from zero: DuckDB's own goes through floats."""
    kind = t.number(a.type.digits + b.type.scale + scale, scale)
    factor = 2 * 10 ** (scale - a.type.scale + b.type.scale)
    template = f"({{0}} * {factor}{' + sign({0}) * abs({1})' if rounds else ''}) // ({{1}} * 2)"
    quotient = let(template.format, _unscaled(a), _unscaled(b))
    return Expr(
        f"({quotient}::DECIMAL(38,0) * {Decimal(1).scaleb(-scale):f})::{kind.storage}", kind, a.nullable or b.nullable
    )
