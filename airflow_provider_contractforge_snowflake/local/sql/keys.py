"""What stands for a value when it is grouped, compared or sorted."""

from __future__ import annotations

from .. import datatypes as t
from .. import errors, variants
from .python import python
from .values import Expr, let

# ICU's strength for each pair of "ignores case" and "ignores accents".
_STRENGTHS = {(True, True): "ks-level1", (True, False): "ks-level2", (False, True): "ks-level1-kc-true"}
_ICU_OPTIONS = {"pi": "ka-shifted", "fu": "kf-upper", "fl": "kf-lower"}
_CONVERSIONS = ("upper", "lower", "trim", "ltrim", "rtrim")


def if_marked(held: str, python_sql: str) -> str:
    """Most VARIANTs are plain JSON and need no call of Python."""
    return f"CASE WHEN contains({held}, '{t.EXACT_START}') THEN {python_sql} ELSE {held} END"


def comparable(value: Expr) -> str:
    """SQL that is equal within a group: a TIMESTAMP_TZ counts by its instant alone, and text by its collation."""
    if value.type.collation:
        return _collation_key(value.sql, value.type.collation)
    return f"({value.sql} >> 12)" if value.type.kind == "TIMESTAMP_TZ" else value.sql


def equatable(value: Expr) -> str:
    """SQL for one side of ``=``."""
    if value.type.is_json or value.type.is_structured:
        return let(lambda v: if_marked(v, python(variants.identity, v)), value.sql)
    return comparable(value)


def sortable(value: Expr) -> str:
    """SQL for one side of ``<``."""
    if value.type.is_json or value.type.fields:
        return python(variants.sort_key, value.sql)
    return python(variants.decimal_key, value.sql) if value.type == t.DECFLOAT else comparable(value)


def sorts_itself(value: Expr) -> bool:
    return value.type.kind == "TIMESTAMP_TZ" or sortable(value) == value.sql


def _converted(sql: str, specifiers: list[str]) -> str:
    for name in _CONVERSIONS:
        if name in specifiers:
            sql = f"{name}({sql}, ' ')" if name.endswith("trim") else f"{name}({sql})"
    return sql


def _collation_key(sql: str, collation: str) -> str:
    locale, specifiers = t.collation_parts(collation)
    sql = _converted(sql, specifiers)
    if not locale:
        return sql
    options = [_ICU_OPTIONS[name] for name in specifiers if name in _ICU_OPTIONS]
    if strength := _STRENGTHS.get(("ci" in specifiers, "ai" in specifiers)):
        options.append(strength)
    tag = "-".join([locale.replace("_", "-"), *(["u", *options] if options else [])])
    return f"icu_sort_key({sql}, '{tag}')"


def searchable(value: Expr, operation: str) -> str:
    """Text in which a piece of other text is looked for, by LIKE, CONTAINS and their kin."""
    _, specifiers = t.collation_parts(value.type.collation)
    if {"ai", "pi", "trim", "ltrim", "rtrim"} & set(specifiers):
        raise errors.unsupported(f"{operation} under the collation '{value.type.collation}'")
    return f"lower({value.sql})" if "ci" in specifiers else _converted(value.sql, specifiers)
