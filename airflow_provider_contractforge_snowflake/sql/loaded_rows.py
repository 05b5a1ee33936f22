"""Telling the rows that were loaded before from new ones, by a list of hashes.

`listed` is always a query for ROW_HASH and COMMIT_NUMBER. Each function marks rows, and adds no column that stays.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from . import types
from .conditions import FALSE, TRUE
from .preparation import skip_rows
from .quoting import Table, quote, quote_all
from .relation import BOOLEAN, INTEGER, SKIP, TEXT, Relation
from .schema import Pair

# Why a row is skipped: it was loaded before, or nothing tells whether it was.
SEEN, DOUBTFUL = "seen", "doubtful"


def _looked_up(rows: Relation, listed: str, hashed: str, name: str, aggregate: str) -> Relation:
    grouped = f"SELECT ROW_HASH AS __CF_LISTED, {aggregate} AS {name} FROM ({listed}) GROUP BY 1"
    return rows.extend({name: (name, INTEGER)}, tail=f"AS R LEFT JOIN ({grouped}) AS L ON {hashed} = __CF_LISTED")


def _tidied(marked: Relation, rows: Relation) -> Relation:
    return replace(
        marked, types={name: type_ for name, type_ in marked.types.items() if name in rows.types or name == SKIP}
    )


def skip_merged(
    rows: Relation, listed: str, row_hash: str, key_hash: str | None, keys: Sequence[str], changed: str = FALSE
) -> Relation:
    """For a keyed mode, where writing a row again does no harm.

    :param key_hash: Given if keys have been listed as well.
    :param changed: True on a row that has changed in a way that its hash does not show.
    """
    marked = rows.extend({"__CF_HASH": (row_hash, TEXT), "__CF_KEY": (key_hash or "NULL", TEXT)})
    marked = _looked_up(marked, listed, "__CF_HASH", "__CF_ROW_READ", "MAX(COMMIT_NUMBER)")
    doubts = [] if changed is FALSE else [changed]
    if key_hash:
        # A key's row went from x to y and back to x. Its hash is listed, but the key was read again after that.
        marked = _looked_up(marked, listed, "__CF_KEY", "__CF_KEY_READ", "MAX(COMMIT_NUMBER)")
        doubts.append("COALESCE(__CF_KEY_READ > __CF_ROW_READ, FALSE)")
    seen = "__CF_ROW_READ IS NOT NULL"
    if doubts:
        # Where the source keeps several rows of a key, they are versions, and none of them has changed.
        seen += f" AND NOT (({' OR '.join(doubts)}) AND COUNT(*) OVER (PARTITION BY {quote_all(keys)}) = 1)"
    return _tidied(skip_rows(marked, seen, SEEN), rows)


def skip_appended(
    rows: Relation,
    listed: str,
    row_hash: str,
    group_hash: str | None,
    group: Sequence[str],
    *,
    may_change: bool,
    reason: str = SEEN,
    whole_hash: str | None = None,
) -> Relation:
    """For an append, which must write each row exactly once.

    A row that changes keeps its group: its watermark, and its unique key if there is one. So a row that is not listed
    is new unless a listed row of its group is missing. Then it may be that very row.

    :param may_change: As many unknown rows as missing ones, or fewer, are the missing ones. Else they are doubtful.
    :param whole_hash: A hash of more columns. Of rows that `row_hash` takes for copies, those that it finds are known.
    """
    by_group = f"OVER (PARTITION BY {quote_all(group)})"
    marked = rows.extend({"__CF_HASH": (row_hash, TEXT), "__CF_GROUP": (group_hash or "NULL", TEXT)})
    marked = _looked_up(marked, listed, "__CF_HASH", "__CF_COPIES", "COUNT(*)")
    order = "__CF_HASH"
    if whole_hash:
        marked, order = _looked_up(marked, listed, whole_hash, "__CF_WHOLE", "COUNT(*)"), "__CF_WHOLE NULLS LAST"
    # An append keeps identical rows, so of three such rows with two listed, one is new.
    copy = f"ROW_NUMBER() OVER (PARTITION BY {', '.join([*map(quote, group), '__CF_HASH'])} ORDER BY {order})"
    marked = marked.extend({"__CF_KNOWN": (f"COALESCE({copy} <= __CF_COPIES, FALSE)", BOOLEAN)})
    if group_hash is None:
        return _tidied(skip_rows(marked, "__CF_KNOWN", reason), rows)
    marked = _looked_up(marked, listed, "__CF_GROUP", "__CF_LOADED", "COUNT(*)")
    changed = f"COUNT(*) {by_group} <= __CF_LOADED" if may_change else FALSE
    marked = skip_rows(marked, f"__CF_KNOWN OR {changed}", reason)
    return _tidied(skip_rows(marked, f"COUNT_IF(__CF_KNOWN) {by_group} < __CF_LOADED", DOUBTFUL), rows)


def skip_in_table(rows: Relation, table: Table, pairs: Sequence[Pair], among: str = TRUE) -> Relation:
    """Skip as many copies of each row as the table holds, going by these columns."""
    ours = types.row_hash([(f"CAST({p.value()} AS {p.target.type.for_new_column})", p.target.type) for p in pairs])
    theirs = types.row_hash([(quote(pair.target.name), pair.target.type) for pair in pairs])
    held, group = f"SELECT {theirs} AS ROW_HASH FROM {table}", [pairs[0].source.name]
    return skip_appended(rows, held, f"IFF({among}, {ours}, NULL)", None, group, may_change=False, reason="duplicate")
