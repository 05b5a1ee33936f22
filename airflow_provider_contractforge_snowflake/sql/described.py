"""Types and columns, from what the connector says of a query and DESC TABLE of a table. No type is guessed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import ContractError
from .types import TIMESTAMPS, UNKNOWN, Column, DataType

_FAMILIES = {"FIXED": "NUMBER", "REAL": "FLOAT", "TEXT": "VARCHAR", "TIMESTAMP": "TIMESTAMP_NTZ", "MAP": "OBJECT"}
_WITHOUT_ARGUMENTS = ("FLOAT", "BOOLEAN", "DATE", "VARIANT", "OBJECT", "ARRAY", "GEOGRAPHY", "GEOMETRY", "FILE")
# The connector does not tell an interval's fields. These hold every value of their kind.
_INTERVALS = {"INTERVAL_DAY_TIME": "INTERVAL DAY(9) TO SECOND(9)", "INTERVAL_YEAR_MONTH": "INTERVAL YEAR(9) TO MONTH"}
_ELEMENTS = {"FIXED": "INT", "REAL": "FLOAT"}
_COLLATED = re.compile(r"(.+) COLLATE '([\w-]*)'")
# DESC TABLE does not quote the field names of a structured type, so only plain ones can be sent back.
_SPELLED_OUT = re.compile(r"(ARRAY|OBJECT|MAP|INTERVAL)[( ][\w (),]+")


def type_of_result(column: Any, names: Mapping[int, str]) -> DataType:
    """The type of a column in a cursor's description. `names` are the connector's, by their code."""
    name = names.get(column.type_code, UNKNOWN)
    family = _FAMILIES.get(name, name)
    if family == "NUMBER":
        return _fixed(column.precision, column.scale)
    if family in (*TIMESTAMPS, "TIME"):
        return DataType(family, scale=column.scale)
    if family in ("VARCHAR", "BINARY"):
        return DataType(family, column.internal_size)
    if family in _INTERVALS:
        return DataType(family, spelling=_INTERVALS[family])
    fields = getattr(column, "fields", None)
    if family == "VECTOR" and fields and (element := _ELEMENTS.get(names.get(fields[0].type_code, UNKNOWN))):
        return DataType.parse(f"VECTOR({element}, {column.vector_dimension})")
    return DataType(family if family in _WITHOUT_ARGUMENTS else UNKNOWN)


def _fixed(precision: int | None, scale: int | None) -> DataType:
    """The connector gives this code to a NUMBER, to a DECFLOAT, and to every type that is newer than it is."""
    if precision and scale is not None and scale <= precision <= 38:
        return DataType("NUMBER", precision, scale)
    return DataType("DECFLOAT" if precision == 38 and scale is None else UNKNOWN)


def column_of_table(row: Mapping[str, Any]) -> Column:
    """A row of DESC TABLE."""
    is_identity = (row["default"] or "").startswith("IDENTITY ")
    generated = "VIRTUAL" if row["kind"] != "COLUMN" else "IDENTITY" if is_identity else None
    return Column(
        row["name"],
        _declared_type(row["type"]),
        nullable=row["null?"] == "Y",
        has_default=row["default"] is not None or generated is not None,
        comment=row["comment"],
        policy=row.get("policy name"),
        generated=generated,
    )


def _declared_type(text: str) -> DataType:
    if collated := _COLLATED.fullmatch(text):
        return replace(_declared_type(collated[1]), collation=collated[2])
    if found := _SPELLED_OUT.fullmatch(text):
        interval = "INTERVAL_YEAR_MONTH" if "YEAR" in text or "MONTH" in text else "INTERVAL_DAY_TIME"
        return DataType(interval if found[1] == "INTERVAL" else _FAMILIES.get(found[1], found[1]), spelling=text)
    try:
        return DataType.parse(text)
    except ContractError:
        return DataType(text if text in _WITHOUT_ARGUMENTS else UNKNOWN)
