"""SQL conditions. One that is known to hold always or never is `TRUE` or `FALSE`, which `is` tells from any text."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum


class Constant(StrEnum):
    TRUE = "TRUE"
    FALSE = "FALSE"


TRUE, FALSE = Constant.TRUE, Constant.FALSE


def all_of(*conditions: str) -> str:
    return " AND ".join(condition for condition in conditions if condition is not TRUE) or TRUE


def any_of(conditions: Iterable[str]) -> str:
    joined = " OR ".join(condition for condition in conditions if condition is not FALSE)
    return f"({joined})" if joined else FALSE


def none_of(conditions: Iterable[str]) -> str:
    either = any_of(conditions)
    return TRUE if either is FALSE else f"NOT {either}"


def where(condition: str) -> str:
    return "" if condition is TRUE else f" WHERE {condition}"
