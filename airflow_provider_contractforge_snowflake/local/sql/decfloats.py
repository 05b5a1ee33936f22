"""DECFLOAT, which is held as the one text that Snowflake writes for each value."""

from __future__ import annotations

import json
import re
from decimal import ROUND_HALF_UP, Context, Decimal, DecimalException
from functools import reduce

from .. import datatypes as t
from .. import errors

_CONTEXT = Context(prec=38, rounding=ROUND_HALF_UP, Emin=-16383, Emax=16384)
_WIDE = Context(prec=80, rounding=ROUND_HALF_UP)
SPELLING = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"
_OPERATIONS = {
    "+": _CONTEXT.add,
    "-": _CONTEXT.subtract,
    "*": _CONTEXT.multiply,
    "/": _CONTEXT.divide,
    "%": _CONTEXT.remainder,
}


def _out_of_range(kind: t.Type, value: object) -> errors.SqlError:
    return errors.SqlError(100046, f"Number out of representable range: type {kind}, value {value}", "22003")


def _written(value: Decimal) -> str:
    try:
        value = _CONTEXT.normalize(value) if value else Decimal(0)
    except DecimalException:
        raise _out_of_range(t.DECFLOAT, value) from None
    plain = f"{value:f}"
    return plain if sum(map(str.isdigit, plain)) <= 38 else f"{value:e}".replace("e+", "e")


def parse(text: str, *, binary: bool = False) -> str:
    """The DECFLOAT of a number's text. With ``binary`` that is a FLOAT, whose exact value counts."""
    if not re.fullmatch(SPELLING, text):
        raise errors.SqlError(100038, f"Numeric value '{text}' is not recognized", "22018")
    return _written(Decimal(float(text)) if binary else Decimal(text))


def to_number(text: str, target: t.Type, *, binary: bool = False) -> str:
    value = Decimal(float(text)) if binary else Decimal(text)
    if value.is_finite() and value.adjusted() < 40:
        rounded = _WIDE.quantize(value, Decimal(1).scaleb(-target.scale))
        if rounded.copy_abs() < 10**target.digits:
            return f"{rounded:f}"
    raise _out_of_range(target, text)


def calculate(left: str, right: str, operator: str) -> str:
    if operator in "/%" and not Decimal(right):
        raise errors.SqlError(100051, "Division by zero", "22012")
    try:
        return _written(_OPERATIONS[operator](Decimal(left), Decimal(right)))
    except DecimalException:
        raise _out_of_range(t.DECFLOAT, f"{left} {operator} {right}") from None


def total(values: str) -> str:
    """The sum of a JSON array of DECFLOATs."""
    return reduce(lambda a, b: calculate(a, b, "+"), json.loads(values), "0")
