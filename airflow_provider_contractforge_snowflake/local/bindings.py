"""Server-side bind variables."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta, timezone
from decimal import Decimal
from typing import Any

from . import datatypes as t
from .sql.values import Expr, constant


def decode(bindings: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Expr]]:
    """The variables by name: once, or once for each row of ``executemany``."""
    columns = [
        [
            _value(bound["type"], text)
            for text in (bound["value"] if isinstance(bound["value"], list) else [bound["value"]])
        ]
        for bound in bindings.values()
    ]
    return [dict(zip(bindings, row, strict=True)) for row in zip(*columns, strict=True)]


def _value(kind: str, text: Any) -> Expr:
    if text is None:
        return constant(None)
    if kind == "DATE":
        return constant((t.EPOCH + timedelta(milliseconds=int(text))).date(), t.DATE)
    if kind.startswith("TIME"):
        nanoseconds, _, offset = text.partition(" ")
        moment = t.EPOCH + timedelta(microseconds=int(nanoseconds) // 1000)
        moment = moment.astimezone(timezone(timedelta(minutes=int(offset or 1440) - 1440)))
        return constant(moment.time() if kind == "TIME" else moment, t.named(kind))
    if kind == "BINARY":
        return constant(bytes.fromhex(text), t.BINARY)
    if kind == "BOOLEAN":
        return constant(str(text).lower() in {"true", "1"})
    return constant(Decimal(text) if kind == "FIXED" else float(text) if kind == "REAL" else text)
