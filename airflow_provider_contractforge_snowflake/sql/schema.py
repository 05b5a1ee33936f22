"""How a batch's columns meet the target's: what is added, what is converted, and what must be checked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import SchemaError
from .quoting import Names, Table, quote, quote_all
from .types import DEFAULT_TEXT_LENGTH, SEMI_STRUCTURED, TIMESTAMPS, UNKNOWN, Column, DataType, collate

# For our own tables, whose text must compare byte by byte whatever the default of their schema.
NO_COLLATION = "DEFAULT_DDL_COLLATION = ''"
# Snowflake refuses these as the name of a column, even in quotes.
_RESERVED = {"CONSTRAINT", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER"}
_RESERVED |= {"LOCALTIME", "LOCALTIMESTAMP"}
# Other loaders fill these, so a batch may lack them under any policy.
_MAY_BE_ABSENT = {"INGESTION_TS_UTC", "__RUN_ID", "INGESTION_DATE", "SOURCE_SYSTEM", "INGESTION_SEQUENCE"}
_MAY_BE_ABSENT |= {"ROW_HASH", "VALID_FROM", "VALID_TO", "IS_CURRENT", "CHANGED_COLUMNS", "IS_ACTIVE", "DELETED_AT"}
# Changes of family that keep every value, and the SQL that makes them.
_CONVERSIONS = {
    ("DATE", "TIMESTAMP_NTZ"): "CAST({} AS TIMESTAMP_NTZ)",
    ("TIMESTAMP_LTZ", "TIMESTAMP_TZ"): "CONVERT_TIMEZONE('UTC', {})",
    ("NUMBER", "DECFLOAT"): "CAST({} AS DECFLOAT)",
    **{(family, "VARIANT"): "TO_VARIANT({})" for family in ("OBJECT", "ARRAY", "NUMBER", "FLOAT", "BOOLEAN")},
}
# Casts that keep a value if the cast back gives it again.
_CHECKED_CASTS = {("NUMBER", "FLOAT"), ("DECFLOAT", "NUMBER"), ("ARRAY", "VECTOR")}
_FLOAT_DIGITS = 15


@dataclass(frozen=True)
class Pair:
    """A batch column, the target column that receives it, and any SQL that converts the value at `{}`."""

    source: Column
    target: Column
    conversion: str | None = None

    def value(self, prefix: str = "") -> str:
        column = prefix + quote(self.source.name)
        if self.target.type.collation != self.source.type.collation and not self.conversion:
            # The source's column may have another, and Snowflake refuses to compare or unite two.
            return collate(column, self.target.type.collation)
        return self.conversion.format(column) if self.conversion else column


@dataclass(frozen=True)
class LossCheck:
    """Rows on which `condition` holds would not arrive unchanged. `problem` says why, and what to do."""

    condition: str
    problem: str
    # Snowflake may convert a value before it tests where the row goes.
    converts: bool = True


@dataclass
class SchemaDiff:
    """The outcome of comparing a batch with the target. `controls` holds the mode's own columns by its names."""

    pairs: list[Pair] = field(default_factory=list)
    controls: dict[str, Column] = field(default_factory=dict)
    loss_checks: list[LossCheck] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)
    ddl: list[str] = field(default_factory=list)
    # The target's columns that the batch lacks, and that no other loader is known to fill.
    absent: list[str] = field(default_factory=list)

    @property
    def target_columns(self) -> list[Column]:
        return [*(pair.target for pair in self.pairs), *self.controls.values()]

    def pairs_of(self, names: Sequence[str]) -> list[Pair]:
        by_source = {pair.source.name: pair for pair in self.pairs}
        return [by_source[name] for name in names]


def column_list(columns: Sequence[Column]) -> str:
    return ", ".join(f"{quote(column.name)} {column.type.for_new_column.definition}" for column in columns)


def add_columns(table: Table, columns: Sequence[Column]) -> str:
    return f"ALTER TABLE {table} ADD COLUMN " + ", ".join(f"IF NOT EXISTS {column_list([one])}" for one in columns)


def compare_schemas(
    table: Table,
    batch: Sequence[Column],
    controls: Sequence[Column],
    existing: Sequence[Column] | None,
    policy: str,
    *,
    widen: bool = False,
) -> SchemaDiff:
    """Match columns by name under a schema policy. `existing` is None while there is no target."""
    if taken := [column.name for column in batch if column.name.upper() in {one.name.upper() for one in controls}]:
        raise SchemaError(f"This mode writes {quote_all(taken)} itself: rename the source column with column_mapping.")
    _require_storable(batch)
    present = {column.name: column for column in existing or ()}
    names, diff = Names(present), SchemaDiff()
    added: list[Column] = []
    for column in (*batch, *controls):
        target = present.get(names.counterpart(column.name) or "")
        if target is None:
            target = Column(column.name, column.type.for_new_column)
            added.append(target)
        if column in controls:
            diff.controls[column.name] = target
        else:
            _pair(diff, table, column, target, policy, widen)
    received = [column.name for column in diff.target_columns]
    if twice := sorted(name for name, count in Counter(received).items() if count > 1):
        raise SchemaError(f"Two batch columns differ only in case and would both fill {quote_all(twice)}: rename one.")
    if existing is None:
        diff.ddl.append(f"CREATE TABLE IF NOT EXISTS {table} ({column_list(added)})")
        diff.changes.append({"change_type": "create_table", "columns": {c.name: str(c.type) for c in added}})
        return diff
    diff.absent = _check_missing(table, [present[name] for name in present.keys() - set(received)], policy)
    if added:
        diff.ddl.append(add_columns(table, added))
        if policy == "strict":
            raise SchemaError(
                f"{table.dotted} lacks {quote_all(column.name for column in added)} and schema_policy is strict. "
                f"Use additive_only, leave the column out with select_columns, or run: {diff.ddl[-1]}"
            )
        diff.changes += [{"change_type": "add_column", "column": c.name, "source_type": str(c.type)} for c in added]
    return diff


def _require_storable(batch: Sequence[Column]) -> None:
    if reserved := [column.name for column in batch if column.name in _RESERVED]:
        raise SchemaError(f"Snowflake lets no column be called {quote_all(reserved)}: rename it with column_mapping.")
    if unknown := [column.name for column in batch if column.type.family == UNKNOWN]:
        raise SchemaError(
            f"The Snowflake connector does not know the type of {quote_all(unknown)}. Upgrade it, give the column a "
            "type in transform.cast, or leave it out with select_columns."
        )


def _check_missing(table: Table, absent: list[Column], policy: str) -> list[str]:
    if needed := sorted(column.name for column in absent if not column.nullable and not column.has_default):
        raise SchemaError(f"The batch lacks {quote_all(needed)}, which {table.dotted} declares NOT NULL: supply it.")
    missing = sorted(one.name for one in absent if not one.generated and one.name.upper() not in _MAY_BE_ABSENT)
    if missing and policy != "permissive":
        raise SchemaError(
            f"The batch lacks {quote_all(missing)} of {table.dotted} and schema_policy is {policy}. "
            "Supply the column, or use permissive to leave it to its default."
        )
    return missing


def _pair(diff: SchemaDiff, table: Table, source: Column, target: Column, policy: str, widen: bool) -> None:
    have, want, sql = source.type, target.type, quote(source.name)
    if target.generated == "VIRTUAL":
        raise SchemaError(f"{table.dotted} computes {quote(target.name)} itself: leave it out with select_columns.")
    if want.family == UNKNOWN:
        raise SchemaError(
            f"The type of {quote(target.name)} in {table.dotted} is not supported: leave it out with select_columns."
        )
    conversion, loses = _conversion(sql, have, want)
    widening = _widening(table, source, target)
    if loses and widening and widen and policy != "strict":
        diff.ddl.append(widening)
        change = {"column": target.name, "source_type": str(have), "target_type": str(want)}
        diff.changes.append({"change_type": "widen_column", **change})
        target, loses = Column(target.name, _widened(have, want), target.nullable), None
    problem = f"{source.name} is {have} in the batch and {want} in {table.dotted}. " + _remedy(table, source, target)
    # A query's description tells neither a UUID from text, nor the fields of an interval or a structured type.
    by_value = have.family == "VARCHAR" or (want.spelling and want.family != "VECTOR")
    family = "VARCHAR" if want.family == "UUID" and have.family == "VARCHAR" else want.family
    typed_alike = have.family == family and (not loses or by_value)
    if policy == "strict" and not typed_alike:
        raise SchemaError(f"schema_policy is strict, and {problem}")
    if loses:
        diff.loss_checks.append(LossCheck(f"COALESCE({loses}, FALSE)", problem))
    if not target.nullable:
        advice = f"{target.name} is NOT NULL in {table.dotted}. Fill it, or quarantine its NULLs with a not_null rule."
        diff.loss_checks.append(LossCheck(f"{sql} IS NULL", advice, converts=False))
    diff.pairs.append(Pair(source, target, conversion))


def _conversion(sql: str, have: DataType, want: DataType) -> tuple[str | None, str | None]:
    """The SQL that converts the value at `{}`, and the condition under which it would change, where there are any."""
    families, cast = (have.family, want.family), f"CAST({{}} AS {want})"
    if have.family == want.family and have.spelling == want.spelling:
        return None, _loses(sql, have, want)
    if lossless := _CONVERSIONS.get(families):
        return lossless, None
    if families == ("VARCHAR", "UUID"):
        convert = "TRY_TO_UUID(CAST({} AS VARCHAR))"
        return convert, f"{sql} IS NOT NULL AND {convert.format(sql)} IS NULL"
    if families == ("NUMBER", "FLOAT") and (have.size or 38) <= _FLOAT_DIGITS:
        return cast, None
    if families in _CHECKED_CASTS or (have.family == want.family != "VECTOR"):
        return cast, f"{sql} <> CAST({cast.format(sql)} AS {have})"
    # A bare NULL in a query is described as text, and fits anywhere.
    return f"CAST(NULL AS {want})", f"{sql} IS NOT NULL"


def _loses(sql: str, have: DataType, want: DataType) -> str | None:
    """Where a value of the same family would be rounded or overflow, if any could."""
    tests = []
    if have.family == "NUMBER":
        whole = (want.size or 38) - (want.scale or 0)
        tests += [f"ABS({sql}) >= {10**whole}"] if (have.size or 38) - (have.scale or 0) > whole else []
        tests += [f"{sql} <> TRUNC({sql}, {want.scale})"] if (have.scale or 0) > (want.scale or 0) else []
    elif have.family in (*TIMESTAMPS, "TIME") and (have.scale or 0) > (want.scale or 0):
        tests.append(f"{sql} <> CAST({sql} AS {want})")
    elif want.size and want.size < min(have.size or DEFAULT_TEXT_LENGTH, _unbounded(want)):
        tests.append(f"LENGTH({sql}) > {want.size}")
    return " OR ".join(tests) or None


def _unbounded(type_: DataType) -> int:
    """The length that DESC TABLE shows for a column declared without one. Past it Snowflake fails, loudly."""
    return DEFAULT_TEXT_LENGTH // 2 if type_.family == "BINARY" else DEFAULT_TEXT_LENGTH


def _widened(have: DataType, want: DataType) -> DataType:
    """Snowflake refuses a change of type that does not repeat the column's collation."""
    return replace(have.for_new_column, collation=want.collation)


def _widening(table: Table, source: Column, target: Column) -> str | None:
    """The ALTER that makes room, where Snowflake has one: longer text, or more digits at the same scale."""
    have, want = source.type, target.type
    if have.family == want.family and have.family in ("VARCHAR", "NUMBER") and have.scale == want.scale:
        return f"ALTER TABLE {table} ALTER COLUMN {quote(target.name)} SET DATA TYPE {_widened(have, want).definition}"
    return None


def _remedy(table: Table, source: Column, target: Column) -> str:
    if widening := _widening(table, source, target):
        return f"Review and run: {widening}; or list TYPE_WIDENING under extensions.snowflake.reviewed."
    old, name = quote(f"{target.name[:240]}_OLD"), quote(target.name)
    hint = (
        " Text becomes semi-structured through PARSE_JSON in derive." if target.type.family in SEMI_STRUCTURED else ""
    )
    return (
        f"If converting it is what you want, say so in transform.cast.{hint} Snowflake cannot change this type in "
        f"place; to replace the column, review and run: ALTER TABLE {table} RENAME COLUMN {name} TO {old}; "
        f"ALTER TABLE {table} ADD COLUMN {name} {source.type.for_new_column}; UPDATE {table} SET {name} = {old}"
    )
