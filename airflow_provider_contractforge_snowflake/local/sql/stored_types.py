"""The AS_ functions of scalar types, which give NULL for a VARIANT of any other type."""

from __future__ import annotations

from .. import datatypes as t
from .calls import Call, function
from .casts import unmarked
from .values import Expr, constant


@function("AS_DOUBLE AS_REAL")
def _as_double(call: Call) -> Expr:
    return Expr(f"try_cast({unmarked(call.cast(0, t.VARIANT))} AS DOUBLE)", t.FLOAT)


@function("AS_BINARY AS_DATE AS_TIME AS_TIMESTAMP_LTZ AS_TIMESTAMP_NTZ AS_TIMESTAMP_TZ")
def _as_other(call: Call) -> Expr:
    """A VARIANT is JSON here, so it holds these values as strings and never as their own types."""
    call.cast(0, t.VARIANT)
    return constant(None, t.named(call.name.removeprefix("AS_")))
