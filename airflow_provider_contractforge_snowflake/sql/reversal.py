"""Taking back what some transactions did to a table's rows, through Time Travel.

Rows are told apart by a hash of all their values, and counted. Each transaction's rows before it count one up and its
rows after it one down, which leaves the copies to add or remove. So what others wrote meanwhile is not touched.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .quoting import ZONED_FORMAT, Table, literal, quote, quote_all
from .relation import TEXT, same_keys
from .schema import NO_COLLATION
from .types import Column, row_hash

# The copies of a row to add (or, below zero, to remove), those that the table has now, and this one's place among them.
_NET, _HELD, _PLACE, _HASH = "__CF_NET", "__CF_HELD", "__CF_PLACE", "__CF_HASH"


@dataclass(frozen=True)
class Reversal:
    """The statements of one undo.

    :param staged: A temporary table for the rows that differ.
    :param statements: The id of one statement of each transaction, oldest first.
    :param exactly: Go back to the rows before the first of them, whatever anyone has written since.
    """

    target: Table
    columns: Sequence[Column]
    staged: Table
    statements: Sequence[str]
    exactly: bool = False

    @property
    def _names(self) -> str:
        return quote_all(column.name for column in self.columns)

    @property
    def _hash(self) -> str:
        """The stored row hash takes one instant in two zones for the same value, which here it is not."""
        return row_hash(
            [
                (f"TO_VARCHAR({quote(column.name)}, '{ZONED_FORMAT}')", TEXT)
                if column.type.family == "TIMESTAMP_TZ"
                else (quote(column.name), column.type)
                for column in self.columns
            ]
        )

    def stage(self) -> str:
        def version(point: str, weight: int) -> str:
            return (
                f"SELECT {self._names}, {weight} AS __CF_WEIGHT, {0 if point else 1} AS __CF_NOW "
                f"FROM {self.target} {point}"
            )

        before = [version(f"BEFORE(STATEMENT => {literal(one)})", 1) for one in self.statements]
        after = [version(f"AT(STATEMENT => {literal(one)})", -1) for one in self.statements]
        versions = "\nUNION ALL ".join(
            [version("", -1), before[0]] if self.exactly else [version("", 0), *before, *after]
        )
        same = f"PARTITION BY {_HASH}"
        return (
            f"CREATE TEMPORARY TABLE {self.staged} {NO_COLLATION} AS SELECT * FROM (\n"
            f"SELECT {self._names}, {_HASH}, SUM(__CF_WEIGHT) OVER ({same}) AS {_NET}, "
            f"SUM(__CF_NOW) OVER ({same}) AS {_HELD}, ROW_NUMBER() OVER ({same} ORDER BY __CF_NOW) AS {_PLACE}\n"
            f"FROM (SELECT *, {self._hash} AS {_HASH} FROM ({versions}))\n) WHERE {_NET} <> 0"
        )

    def counts(self, keys: Sequence[str]) -> str:
        """One row: the rows to restore and to remove, those that `delete` will find, and those in conflict.

        A conflict is a row to remove that is no longer there, or another's row with a key that is to be restored.
        """
        sums = (f"GREATEST({_NET}, 0)", f"GREATEST(-{_NET}, 0)", f"IFF({_NET} < 0, {_HELD}, 0)")
        conflicts = f"COALESCE(SUM(GREATEST(-{_NET} - {_HELD}, 0)), 0)"
        taken = "SELECT 0 AS TAKEN"
        if keys and not self.exactly:
            staying = f"SELECT * FROM {self.target} WHERE {self._hash} NOT IN ({self._surplus})"
            taken = (
                f"SELECT COUNT(*) AS TAKEN FROM ({staying}) AS T "
                f"WHERE EXISTS (SELECT 1 FROM {self.staged} AS S WHERE S.{_NET} > 0 AND {same_keys(keys, 'S', 'T')})"
            )
        totals = ", ".join(f"COALESCE(SUM({sql}), 0) AS N{index}" for index, sql in enumerate(sums))
        return (
            f"SELECT N0, N1, N2, GREATEST(GONE, TAKEN) FROM (SELECT {totals}, {conflicts} AS GONE FROM {self.staged} "
            f"WHERE {_PLACE} = 1) AS A CROSS JOIN ({taken}) AS B"
        )

    @property
    def _surplus(self) -> str:
        return f"SELECT {_HASH} FROM {self.staged} WHERE {_NET} < 0"

    def delete(self) -> str:
        """No DELETE can tell equal rows apart, so all copies go, and `insert` puts back those that stay."""
        return f"DELETE FROM {self.target} WHERE {self._hash} IN ({self._surplus})"

    def insert(self) -> str:
        return (
            f"INSERT INTO {self.target} ({self._names}) SELECT {self._names} FROM {self.staged} "
            f"WHERE {_PLACE} <= {_NET} + IFF({_NET} < 0, {_HELD}, 0)"
        )
