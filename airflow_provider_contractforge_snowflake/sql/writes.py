"""The statements that change a target. All are DML, so its grants, policies and streams survive."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .batch import Batch, count_of
from .conditions import FALSE, TRUE, all_of, any_of, where
from .ordering import compare
from .preparation import comparable
from .quoting import Table, quote, quote_all
from .relation import SKIP, same_keys, select_from
from .schema import Pair, SchemaDiff


def _insert(overwrite: bool) -> str:
    return "INSERT OVERWRITE" if overwrite else "INSERT"


def insert(target: Table, diff: SchemaDiff, source: object, condition: str = TRUE, *, overwrite: bool = False) -> str:
    names = quote_all(pair.target.name for pair in diff.pairs)
    values = ", ".join(pair.value() for pair in diff.pairs)
    return f"{_insert(overwrite)} INTO {target} ({names})\nSELECT {values} FROM {source}{where(condition)}"


def route(target: Table, diff: SchemaDiff, batch: Batch, wanted: str, suspect: str, *, overwrite: bool) -> str:
    """Read the source once, sending `wanted` rows straight to the target and `suspect` ones to the batch table."""
    staged = quote_all(batch.relation.types)
    return (
        f"{_insert(overwrite)} ALL\n"
        f"WHEN {wanted} THEN INTO {target} ({quote_all(pair.target.name for pair in diff.pairs)}) "
        f"VALUES ({quote_all(pair.source.name for pair in diff.pairs)})\n"
        f"WHEN {suspect} THEN INTO {batch.table} ({staged}) VALUES ({staged})\n"
        f"{select_from(batch.relation.types, batch.relation.scope())}"
    )


def rows_to_write(
    batch: Batch, diff: SchemaDiff, extra: Mapping[str, str] | None = None, among: str | None = None
) -> str:
    """The rows that passed, under the target's column names and in its types."""
    items = {pair.target.name: pair.value() for pair in diff.pairs} | dict(extra or {})
    columns = ", ".join(f"{sql} AS {quote(name)}" for name, sql in items.items())
    return f"SELECT {columns} FROM {batch.table} WHERE {among or batch.to_write}"


def differs(pairs: Sequence[Pair], left: str = "T", right: str = "S") -> str:
    return any_of(
        " IS DISTINCT FROM ".join(comparable(f"{side}.{quote(p.target.name)}", p.target.type) for side in (left, right))
        for p in pairs
    )


def newer(version: Sequence[Pair], one: str, other: str) -> str:
    """True where the row with the alias `one` has a higher version than the other, compared column by column."""
    sql: str = FALSE
    for pair in reversed(version):
        name = quote(pair.target.name)
        higher, same = (compare(f"{one}.{name}", operator, f"{other}.{name}", pair.target.type) for operator in ">=")
        sql = f"({higher})" if sql is FALSE else f"({higher} OR {same} AND {sql})"
    return f"COALESCE({sql}, FALSE)"


def not_older(version: Sequence[Pair]) -> str:
    """False where the target's row (T) has a higher version than the batch's (S)."""
    return f"NOT {newer(version, 'T', 'S')}" if version else TRUE


def merge(target: Table, source: str, names: Sequence[str], keys: Sequence[str], update_if: str = TRUE) -> str:
    """Insert new keys; rewrite the other columns of a known key where `update_if` holds of T (target) and S."""
    sets = ", ".join(f"{quote(name)} = S.{quote(name)}" for name in names if name not in keys)
    condition = "" if update_if is TRUE else f" AND {update_if}"
    update = f"WHEN MATCHED{condition} THEN UPDATE SET {sets}\n" if sets else ""
    return (
        f"MERGE INTO {target} AS T USING (\n{source}\n) AS S ON {same_keys(keys, 'T', 'S')}\n{update}"
        f"WHEN NOT MATCHED THEN INSERT ({quote_all(names)}) VALUES ({quote_all(names, 'S.')})"
    )


def in_batch(batch: Batch, keys: Sequence[Pair], row: str, among: str = TRUE) -> str:
    """Whether the batch has the key of `row`, which is a target or its alias."""
    matches = [f"{pair.value('__CF_B.')} = {row}.{quote(pair.target.name)}" for pair in keys]
    return f"EXISTS (SELECT 1 FROM {batch.table} AS __CF_B WHERE {all_of(*matches, among)})"


def deleted_at_source(batch: Batch, keys: Sequence[Pair]) -> str:
    """True on the batch's rows that a stream reports as gone, unless the same key also arrives in the batch."""
    names = [pair.source.name for pair in keys]
    gone = "IN ('delete', 'update')"
    return (
        f"{SKIP} {gone} AND NOT EXISTS (SELECT 1 FROM {batch.table} AS OTHER "
        f"WHERE {same_keys(names, 'OTHER', quote(batch.table.name))} AND COALESCE(OTHER.{SKIP}, '') NOT {gone})"
    )


def delete_gone(target: Table, batch: Batch, keys: Sequence[Pair]) -> str:
    gone = rows_to_write(batch, SchemaDiff(list(keys)), among=deleted_at_source(batch, keys))
    matches = same_keys([pair.target.name for pair in keys], quote(target.name), "__CF_GONE")
    return f"DELETE FROM {target} USING ({gone}) AS __CF_GONE WHERE {matches}"


def count_held(target: Table, batch: Batch, pairs: Sequence[Pair]) -> str:
    """A query for how many different rows to write the target holds already."""
    ours = ", ".join(comparable(pair.value(), pair.target.type) for pair in pairs)
    theirs = ", ".join(comparable(quote(pair.target.name), pair.target.type) for pair in pairs)
    return count_of(f"SELECT {ours} FROM {batch.table} WHERE {batch.to_write} INTERSECT SELECT {theirs} FROM {target}")


def replace_all(target: Table, source: str, names: Sequence[str]) -> str:
    return f"INSERT OVERWRITE INTO {target} ({quote_all(names)})\n{source}"
