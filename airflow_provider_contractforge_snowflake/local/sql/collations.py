"""COLLATE, COLLATION, and what other functions do with collated arguments."""

from __future__ import annotations

from dataclasses import replace

from .. import datatypes as t
from .. import errors
from .calls import Call, function
from .values import Expr, constant

# Their results take the collation of their arguments.
_KEEPING = {"LEFT", "RIGHT", "LPAD", "RPAD", "REPEAT", "INSERT", "LISTAGG", "TO_CHAR", "TO_VARCHAR", "REVERSE"}
# They would have to search or to tell values apart under the collation. Snowflake itself refuses many.
_REFUSING = ("REGEXP_", "RLIKE", "REPLACE", "SPLIT", "STRTOK", "TRANSLATE", "INITCAP", "MODE", "ARRAY_UNIQUE_AGG")


@function("COLLATE")
def _collate(call: Call) -> Expr:
    value = call.compiler.text(call[0])
    return replace(value, type=t.collated(value.type, call.constant(1)))


@function("COLLATION")
def _collation(call: Call) -> Expr:
    return constant(call[0].type.collation or None, t.TEXT)


def applied(call: Call, result: Expr) -> Expr:
    """The result of a call that was translated without regard to the collations of its arguments."""
    collation = next((kind.collation for kind in call.seen if kind.collation), None)
    if collation is None:
        return result
    special_case = call.name in {"UPPER", "LOWER"} and t.collation_parts(collation)[0][:2] in {"tr", "az", "lt"}
    if special_case or call.name.startswith(_REFUSING) or (call.distinct and call.name != "COUNT"):
        raise errors.unsupported(f"{call.name} under the collation '{collation}'")
    return replace(result, type=t.with_collation_of(result.type, call.seen)) if call.name in _KEEPING else result
