"""Conversions between Snowflake's types."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from .. import datatypes as t
from .. import errors
from ..catalog import Column, Table, shown
from . import formats
from .values import Expr, constant, let

_UNRECOGNIZED = {
    "NUMBER": (100038, "22018", "Numeric value '{}' is not recognized"),
    "FLOAT": (100038, "22018", "Numeric value '{}' is not recognized"),
    "BOOLEAN": (100037, "22018", "Boolean value '{}' is not recognized"),
    "DATE": (100040, "22007", "Date '{}' is not recognized"),
    "TIME": (100108, "22007", "Time '{}' is not recognized"),
    "BINARY": (100115, "22000", "The following string is not a legal hex-encoded value: '{}'"),
}
_BAD_TIMESTAMP = (100035, "22007", "Timestamp '{}' is not recognized")
_ISO_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:([T ]\d\d:\d\d:\d\d(?:\.\d{1,6}0{0,3})?) ?(Z|[+-]\d\d:?\d\d)?)?")


def or_fail(attempt: str, source: str, failure: str) -> str:
    """``attempt``, unless it turned a value into NULL."""
    return f"coalesce({attempt}, CASE WHEN {source} IS NOT NULL THEN {failure} END)"


def comparable(value: Expr) -> str:
    """SQL that is equal for equal values: a TIMESTAMP_TZ compares by its instant alone."""
    return f"({value.sql} >> 12)" if value.type.kind == "TIMESTAMP_TZ" else value.sql


def exact_json(text: str) -> str:
    """JSON text with its long fractions marked, so that they keep their digits."""
    start, end = t.EXACT_START, t.EXACT_END
    long = "|".join(rf"\d{{{whole},}}\.\d{{{16 - whole},}}" for whole in range(1, 16))
    # Strings are matched too, so that the digits in them are passed over.
    token = rf"""("(?:[^"\\]|\\.)*")|(-?(?:{long})(?:[eE][-+]?\d+)?)"""
    marked = rf"""regexp_replace({text}, '{token}', '\1"{start}\2{end}"', 'g')"""
    return f"""if(regexp_matches({text}, '[0-9.]{{17}}'), replace({marked}, '"{start}{end}"', ''), {text})"""


def unmarked(text: str) -> str:
    return f"regexp_replace({text}, '{t.EXACT_MARKS}', '', 'g')"


def _json_text(sql: str) -> str:
    if sql.startswith("json_extract(") and sql.endswith("')::VARCHAR"):
        return unmarked(f"json_extract_string{sql.removeprefix('json_extract').removesuffix('::VARCHAR')}")
    return unmarked(f"json_extract_string({sql}, '$')")


def _plain_number(value: Expr) -> str:
    """A number as text, without trailing zeros."""
    return f"rtrim(rtrim({_number_text(value)}, '0'), '.')" if value.type.scale else f"{value.sql}::VARCHAR"


def _float_text(sql: str) -> str:
    """Snowflake writes ten significant digits, and up to five more for a large number."""
    digits = f"(10 + least(5, floor(log10(greatest(abs({sql}), 1))))::INT)"
    return f"if(isnan({sql}), 'NaN', printf('%.' || {digits} || 'g', {sql}))"


def _number_text(value: Expr) -> str:
    # DuckDB drops the zero before the point when a type has no digit there.
    widened = f"::DECIMAL({value.type.scale + 1},{value.type.scale})" * (value.type.digits == 0)
    return f"{value.sql}{widened}::VARCHAR"


class Casts:
    """Converts expressions under one statement's session parameters."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self._parameters = parameters

    def cast(self, value: Expr, target: t.Type, *, lenient: bool = False, pattern: str | None = None) -> Expr:
        """``value::target``. With ``lenient``, text that does not convert gives NULL."""
        source = value.type
        if target in (source, t.NULL):
            return value
        if source == t.NULL:
            return Expr(f"{value.sql}::{target.storage}", target)
        if target.is_json:
            sql = self._to_json(value, target)
        elif target.kind == "VARCHAR":
            return self._fit(self.text(value), target, lenient)
        elif source.is_json:
            sql = self._from_json(value, target)
        elif source.kind == "VARCHAR":
            sql = self._from_text(value, target, lenient, pattern)
        else:
            sql = _between_scalars(value, target)
        if target.kind.startswith("TIME") and target.scale < 6:
            sql = _truncated(sql, target)
        return Expr(sql, target, value.nullable or lenient or source.is_json)

    def unify(self, *values: Expr) -> list[Expr]:
        kind = t.common(value.type for value in values)
        return [self.cast(value, kind) for value in values]

    def assign(self, value: Expr, table: Table, column: Column) -> str:
        """The SQL that stores ``value`` in a column, or fails as Snowflake would."""
        source, target = value.type, column.type
        if source != t.NULL and (
            (target.is_json and not source.is_json)
            or (source.kind in {"OBJECT", "ARRAY"} and not target.is_json)
            or (target.is_timestamp and source.kind == "NUMBER")
            or (source.kind == "TIMESTAMP_TZ" and target.kind in {"TIMESTAMP_NTZ", "TIMESTAMP_LTZ"})
        ):
            detail = f"expecting {target} but got {source} for column {shown(column.name)}"
            raise errors.compilation(2023, f"Expression type does not match column data type, {detail}", "22000")
        stored = self.cast(value, target)
        if column.nullable:
            return stored.sql
        message = (
            f"DML operation to table {shown(table.name.name)} failed on column {shown(column.name)} "
            "with error: NULL result in a non-nullable column"
        )
        return f"coalesce({stored.sql}, {errors.raising(100072, '22000', message)})"

    def text(self, value: Expr) -> Expr:
        """Any value as text of any length."""
        kind = value.type
        if kind.kind == "VARCHAR":
            return value
        if kind.is_json:
            return Expr(_json_text(value.sql), t.TEXT)
        if kind.kind == "DATE" or kind.kind.startswith("TIME"):
            pattern = self._parameters[f"{kind.kind}_OUTPUT_FORMAT"] or self._parameters["TIMESTAMP_OUTPUT_FORMAT"]
            sql = formats.render(value, pattern)
        elif kind.kind == "BINARY":
            sql = f"{'base64' if self._parameters['BINARY_OUTPUT_FORMAT'].upper() == 'BASE64' else 'hex'}({value.sql})"
        elif kind.kind == "FLOAT":
            sql = let(_float_text, value.sql)
        else:
            sql = _number_text(value) if kind.scale else f"{value.sql}::VARCHAR"
        return Expr(sql, t.TEXT, value.nullable)

    def _fit(self, value: Expr, target: t.Type, lenient: bool) -> Expr:
        if value.type.length <= target.length or target.length >= t.TEXT_LENGTH:
            return replace(value, type=target)

        def body(text: str) -> str:
            failure = errors.raising(100078, "22000", "String '{}' is too long and would be truncated", text)
            return f"CASE WHEN length({text}) > {target.length} THEN {'NULL' if lenient else failure} ELSE {text} END"

        return Expr(let(body, value.sql), target, value.nullable or lenient)

    def _to_json(self, value: Expr, target: t.Type) -> str:
        kind = value.type
        if kind.is_json:
            sql = value.sql
        elif kind.kind == "NUMBER":
            sql = _plain_number(value)
        else:
            sql = f"to_json({(value if kind in (t.FLOAT, t.BOOLEAN) else self.text(value)).sql})::VARCHAR"
        if kind == t.FLOAT or (kind.kind == "NUMBER" and kind.scale and kind.precision > 15):
            marked = f"""'"{t.EXACT_START}' || {{0}} || '{t.EXACT_END}"'"""
            sql = let(
                f"if(regexp_matches({{0}}, '^-?[0-9.]{{{{17}}}}') AND contains({{0}}, '.'), {marked}, {{0}})".format,
                sql,
            )
        if target == t.VARIANT:
            return sql
        opening = "{" if target == t.OBJECT else "["

        def body(v: str) -> str:
            otherwise = _variant_failure(v, target) if target == t.OBJECT else f"'[' || {v} || ']'"
            return f"CASE WHEN starts_with({v}, '{opening}') THEN {v} WHEN {v} <> 'null' THEN {otherwise} END"

        return let(body, sql)

    def _from_json(self, value: Expr, target: t.Type) -> str:
        def body(text: str) -> str:
            attempt = _parse(text, target, self._input_format(target, None))
            if target.kind in {"NUMBER", "FLOAT"}:
                attempt += f", (CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END)::{target.storage}"
            return or_fail(attempt, text, _variant_failure(text, target))

        return let(body, _json_text(value.sql))

    def _input_format(self, target: t.Type, given: str | None) -> str | None:
        pattern = given or self._parameters.get(f"{target.kind.partition('_')[0]}_INPUT_FORMAT")
        return None if not pattern or pattern.upper() == "AUTO" else pattern

    def _from_text(self, value: Expr, target: t.Type, lenient: bool, pattern: str | None) -> str:
        pattern = self._input_format(target, pattern)
        if pattern is None and (known := _known_moment(value.value, target)):
            return known.sql

        def body(text: str) -> str:
            attempt = _parse(text, target, pattern)
            if lenient:
                return attempt
            failure = errors.raising(*_UNRECOGNIZED.get(target.kind, _BAD_TIMESTAMP), text)
            if target.kind == "NUMBER":
                too_large = errors.raising(100039, "22003", "Numeric value '{}' is out of range", text)
                failure = f"CASE WHEN isfinite({_parse(text, t.FLOAT, None)}) THEN {too_large} ELSE {failure} END"
            return or_fail(attempt, text, failure)

        return let(body, value.sql)


def _between_scalars(value: Expr, target: t.Type) -> str:
    source = value.type
    if source.kind in {"NUMBER", "FLOAT"} and target.kind == "NUMBER":
        return _to_number(value, target)
    if {source.kind, target.kind} <= {"NUMBER", "FLOAT", "BOOLEAN"}:
        return f"({value.sql} <> 0)" if target == t.BOOLEAN else f"{value.sql}::{target.storage}"
    if source.kind == target.kind:
        return value.sql
    if source.kind == "NUMBER" and target.is_timestamp:
        return let(lambda v: formats.from_epoch(f"({v}::DECIMAL(28,6) * 1000000)::BIGINT", target), value.sql)
    if source.is_timestamp or (source == t.DATE and target.is_timestamp):
        if target.kind == "TIMESTAMP_LTZ":
            return formats.instant(value)
        if target.kind == "TIMESTAMP_TZ":
            return let(
                lambda v: formats.zoned(formats.wall(Expr(v, source)), formats.offset(Expr(v, source))), value.sql
            )
        if target.kind in {"TIMESTAMP_NTZ", "DATE", "TIME"}:
            return f"{formats.wall(value)}::{target.storage}"
    raise errors.compilation(1007, f"invalid type: can not convert a value of type '{source}' to '{target}'", "22023")


def _variant_failure(value: str, target: t.Type) -> str:
    return errors.raising(100071, "22000", f"Failed to cast variant value {{}} to {target.family}", value)


def _known_moment(text: object, target: t.Type) -> Expr | None:
    """An ISO literal, read here: that spares DuckDB the planning of the general parser."""
    found = _ISO_MOMENT.fullmatch(text) if isinstance(text, str) else None
    if found and (target.kind in {"DATE", "TIMESTAMP_NTZ"} or (target.is_timestamp and found[3])):
        with suppress(ValueError):
            moment = datetime.fromisoformat("".join(found.groups("")))
            return constant(moment.date() if target == t.DATE else moment, target)
    return None


def _parse(text: str, target: t.Type, pattern: str | None) -> str:
    if target.kind in {"NUMBER", "FLOAT"}:
        # DuckDB reads 1_000 as a number.
        clean = f"replace({text}, '_', '?')"
        if target == t.FLOAT:
            return f"try_cast({clean} AS DOUBLE)"
        exact = f"try_cast({clean} AS DECIMAL({target.precision},{target.scale}))::{target.storage}"
        if target.digits < 18:
            return exact
        # DuckDB parses 128-bit decimals slowly.
        quick = f"try_cast({text} AS BIGINT)::{target.storage}"
        return rf"CASE WHEN regexp_full_match({text}, '-?\d{{1,18}}') THEN {quick} ELSE {exact} END"
    if target == t.BOOLEAN:
        return (
            f"CASE WHEN lower(trim({text})) IN ('true', 't', 'yes', 'y', 'on', '1') THEN true "
            f"WHEN lower(trim({text})) IN ('false', 'f', 'no', 'n', 'off', '0') THEN false END"
        )
    if target.kind == "BINARY":
        return f"CASE WHEN regexp_full_match({text}, '([0-9a-fA-F]{{2}})*') THEN unhex({text}) END"
    return formats.parse(text, target, pattern)


def _to_number(value: Expr, target: t.Type) -> str:
    source = value.type
    if source.kind == "NUMBER" and source.scale <= target.scale and source.digits <= target.digits:
        return value.sql if source.storage == target.storage else f"{value.sql}::{target.storage}"
    if source.kind == "NUMBER" and not source.scale and not target.scale:

        def body(v: str) -> str:
            failure = errors.raising(
                100046, "22003", f"Number out of representable range: type {target}, value {{}}", v
            )
            return f"CASE WHEN abs({v}) >= {10**target.precision} THEN {failure} ELSE {v}::{target.storage} END"

        return let(body, value.sql)
    return f"{value.sql}::DECIMAL({target.precision},{target.scale})::{target.storage}"


def _truncated(sql: str, target: t.Type) -> str:
    def body(v: str) -> str:
        excess = f"(microsecond({formats.wall(Expr(v, target))}) % {10 ** (6 - target.scale)})"
        return f"{v} - {excess} * 4096" if target.kind == "TIMESTAMP_TZ" else f"{v} - to_microseconds({excess})"

    return let(body, sql)
