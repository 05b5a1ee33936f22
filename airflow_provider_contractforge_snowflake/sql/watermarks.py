"""Watermark values: their stored text, and the comparisons that select rows by them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal, InvalidOperation

from ..errors import ContractError, SchemaError
from .quoting import literal, quote
from .types import TIMESTAMPS, ZONED, Column, DataType, as_text, from_text

_ORDERED = ("NUMBER", "FLOAT", "VARCHAR", "DATE", "TIME", *TIMESTAMPS)
_EXACT = Context(prec=80)


def require_ordered(column: Column) -> Column:
    if column.type.family not in _ORDERED:
        raise SchemaError(f"The watermark column {column.name} is {column.type}: cast it to a number, text or a time.")
    return column


def stored_text(sql: str, type_: DataType) -> str:
    """What to select so that `str()` of the result is the value's stored text. SQL would round a FLOAT."""
    return sql if type_.family == "FLOAT" else as_text(sql, type_)


def canonical(text: str, type_: DataType) -> str:
    """The stored text of a value that a person or another tool wrote. A time without an offset is UTC."""
    try:
        if type_.family in ("NUMBER", "FLOAT"):
            return f"{Decimal(text):f}"
        if type_.family not in ("DATE", *TIMESTAMPS):
            return text
        moment = datetime.fromisoformat(text.strip())
    except (ValueError, InvalidOperation):
        raise ContractError(f"The watermark value {text!r} is not a {type_}: write a number or an ISO time.") from None
    fraction = re.search(r":\d\d\.\d{6}(\d+)", text)
    nanoseconds = fraction[1].ljust(3, "0")[:3] if fraction else "000"
    return _written(moment.astimezone(UTC) if moment.tzinfo else moment, nanoseconds, type_)


def _written(moment: datetime, nanoseconds: str, type_: DataType) -> str:
    if type_.family == "DATE":
        return moment.date().isoformat()
    text = moment.replace(tzinfo=None).isoformat(" ", "microseconds") + nanoseconds
    return f"{text} +00:00" if type_.family in ZONED else text


def moved_back(text: str, type_: DataType, lookback: timedelta | Decimal) -> str:
    if isinstance(lookback, Decimal) and type_.family in ("NUMBER", "FLOAT"):
        return f"{_EXACT.subtract(Decimal(text), lookback):f}"
    if isinstance(lookback, timedelta) and type_.family in ("DATE", *TIMESTAMPS):
        step = timedelta(days=math.ceil(lookback / timedelta(days=1))) if type_.family == "DATE" else lookback
        return _written(datetime.fromisoformat(text[:26]) - step, text[26:29], type_)
    raise ContractError(
        f"A lookback of {lookback} does not suit a {type_} watermark: times take '15 minutes', numbers 100."
    )


def at_least(text: str, other: str, type_: DataType) -> bool:
    """Compare the stored texts of two numbers or two times."""
    return Decimal(text) >= Decimal(other) if type_.family in ("NUMBER", "FLOAT") else text >= other


def constant(text: str, type_: DataType) -> str:
    return literal(Decimal(text)) if type_.family == "NUMBER" else from_text(literal(text), type_)


def beyond(columns: Sequence[Column], values: Sequence[str], *, or_equal: bool = False) -> str:
    """True where the row's watermark is past `values`, compared column by column. `values` may be fewer."""
    column, value = quote(columns[0].name), constant(values[0], columns[0].type)
    if len(values) == 1:
        return f"{column} {'>=' if or_equal else '>'} {value}"
    # The first comparison on its own lets Snowflake prune.
    return f"({column} >= {value} AND ({column} > {value} OR {beyond(columns[1:], values[1:], or_equal=or_equal)}))"


def is_now(name: str, type_: DataType) -> str:
    """True where a timestamp is the time at which the statement started, in the session's zone or in UTC."""
    clocks = ["CURRENT_TIMESTAMP()"] if type_.family in ZONED else ["CURRENT_TIMESTAMP()", "SYSDATE()"]
    return " OR ".join(f"{quote(name)} = CAST({clock} AS {type_})" for clock in clocks)


def bound(moment: datetime, column: Column) -> str:
    """A window's bound, which is UTC, as a constant to compare with `column`."""
    if column.type.family not in ("DATE", *TIMESTAMPS):
        raise SchemaError(f"The window column {column.name} is {column.type}: cast it to a date or a timestamp.")
    return literal(moment.replace(tzinfo=UTC if column.type.family in ZONED else None))


def within(column: Column, start: datetime, end: datetime) -> str:
    return f"{quote(column.name)} >= {bound(start, column)} AND {quote(column.name)} < {bound(end, column)}"
