"""A change feed: of all events of a key, in whatever order they come, the one with the highest sequence decides.

Among events with the same sequence a delete wins, and then the values decide. That orders all events, so only the
highest so far need be known. It is the target's row, or else the key's tombstone: its sequence, in a table of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .batch import Batch
from .conditions import all_of, any_of
from .history import COMMIT, DELETE
from .ordering import NUMBER, magnitude, sort_terms
from .preparation import skip_rows
from .quoting import Table, quote, quote_all
from .relation import BOOLEAN, TEXT, same_keys
from .schema import Pair, SchemaDiff
from .types import row_hash
from .writes import newer, rows_to_write

# Orders events that have the same sequence. `TIED` is true on an event that has won by it.
_RANK, TIED = "__CF_TIE_RANK", "__CF_TIED"


def _tie_rank(values: Sequence[tuple[str, Pair]]) -> str:
    """The fuller row is the higher, so that an event which is read again fills a column that was added since."""
    filled = " + ".join(f"IFF({sql} IS NULL, 0, 1)" for sql, _ in values)
    # 1 in the batch is 1.00 in a target that has decimals.
    hashed = [
        (f"CAST({sql} AS {pair.target.type.roomy})" if pair.target.type.family == "NUMBER" else sql, pair.target.type)
        for sql, pair in values
    ]
    return f"(TO_VARCHAR(10000 + {filled}) || {row_hash(hashed)})"


def newest_only(
    batch: Batch, keys: Sequence[Pair], sequence: Sequence[Pair], content: Sequence[Pair], arrival: Sequence[str]
) -> Batch:
    """Skip all events of a key but the highest. One that goes to quarantine, or has no place, does not compete.

    :param arrival: Columns that order the deliveries of one event, of which the first is kept.
    """
    competes = all_of(batch.passed, *(f"{quote(pair.source.name)} IS NOT NULL" for pair in (*keys, *sequence)))
    rivals = f"{quote_all(pair.source.name for pair in keys)}, {competes}"
    rank = f"IFF({DELETE}, 'delete', {_tie_rank([(pair.value(), pair) for pair in content])})"
    rows, terms = batch.relation.extend({_RANK: (rank, TEXT)}), []
    for index, pair in enumerate(sequence):
        name, size = quote(pair.source.name), f"__CF_SIZE_{index}"
        if pair.source.type.family == "VARCHAR":
            rows = rows.extend({size: (magnitude(name, rivals), NUMBER)})
            terms += sort_terms(name, size)
        else:
            terms.append(name)
    same_place = f"OVER (PARTITION BY {rivals}, {', '.join(terms)})"
    rows = rows.extend({TIED: (f"NOT {DELETE} AND {_RANK} <> MIN({_RANK}) {same_place}", BOOLEAN)})
    # 'delete' sorts above the digits with which every other rank starts.
    order = ", ".join([*(f"{term} DESC" for term in (*terms, _RANK)), *map(quote, arrival)])
    staged = replace(rows, types={**batch.relation.types, TIED: BOOLEAN})
    lost = f"{competes} AND ROW_NUMBER() OVER (PARTITION BY {rivals} ORDER BY {order}) > 1"
    # A quarantined event beside a good one of its key is no repeated key.
    rules = [replace(one, among=all_of(one.among, batch.passed)) if one.repeated else one for one in batch.rules]
    return replace(batch, relation=skip_rows(staged, lost, "duplicate"), rules=rules)


@dataclass(frozen=True)
class Changes:
    """The SQL over a batch that has one event for each key. T is a row of the target, S an event and D a tombstone.

    :param content: The columns whose values settle a tie.
    :param tombstones: A query for those that count, if there can be any.
    :param corrects: An event wins a tie with the target's row.
    """

    target: Table
    batch: Batch
    diff: SchemaDiff
    keys: Sequence[Pair]
    sequence: Sequence[Pair]
    content: Sequence[Pair]
    tombstones: str | None
    corrects: bool

    def _same_key(self, other: str) -> str:
        return same_keys([pair.target.name for pair in self.keys], "S", other)

    @property
    def _placing(self) -> list[str]:
        return list(dict.fromkeys(pair.target.name for pair in (*self.keys, *self.sequence)))

    def rows(self, *, deletes: bool) -> str:
        """The deletes, or the other events."""
        among = all_of(self.batch.to_write, DELETE if deletes else f"NOT {DELETE}")
        return rows_to_write(self.batch, self.diff, among=among)

    def _marked(self, events: str) -> str:
        """The events, each with whether a tombstone of its key is as high."""
        if not self.tombstones:
            return f"SELECT *, FALSE AS __CF_BURIED FROM ({events})"
        covers = f"{self._same_key('D')} AND NOT {newer(self.sequence, 'S', 'D')}"
        return (
            f"SELECT S.*, D.{COMMIT} IS NOT NULL AS __CF_BURIED FROM ({events}) AS S\n"
            f"LEFT JOIN ({self.tombstones}) AS D ON {covers}\n"
            f"QUALIFY ROW_NUMBER() OVER (PARTITION BY {quote_all((p.target.name for p in self.keys), 'S.')} "
            f"ORDER BY D.{COMMIT}) = 1"
        )

    def _rank(self, alias: str) -> str:
        return _tie_rank([(f"{alias}.{quote(pair.target.name)}", pair) for pair in self.content])

    @property
    def _not_older(self) -> str:
        return f"NOT {newer(self.sequence, 'T', 'S')}"

    @property
    def _newer(self) -> str:
        """A row without a sequence was not written by the feed, and is older than any event."""
        return any_of([newer(self.sequence, "S", "T"), *(f"T.{quote(p.target.name)} IS NULL" for p in self.sequence)])

    def merge(self) -> str:
        names = [pair.target.name for pair in self.diff.pairs]
        sets = ", ".join(
            f"{name} = S.{name}"
            for pair in self.diff.pairs
            if pair not in self.keys and (name := quote(pair.target.name))
        )
        wins_tie = f"{self._rank('S')} {'<>' if self.corrects else '>'} {self._rank('T')}"
        events = self._marked(rows_to_write(self.batch, self.diff, {DELETE: DELETE}))
        return (
            f"MERGE INTO {self.target} AS T USING (\n{events}\n) AS S ON {self._same_key('T')}\n"
            f"WHEN MATCHED AND S.{DELETE} AND ({self._newer} OR {self._not_older}) THEN DELETE\n"
            f"WHEN MATCHED AND ({self._newer} OR {self._not_older} AND {wins_tie}) THEN UPDATE SET {sets}\n"
            f"WHEN NOT MATCHED AND NOT S.{DELETE} AND NOT S.__CF_BURIED "
            f"THEN INSERT ({quote_all(names)}) VALUES ({quote_all(names, 'S.')})"
        )

    def count_ties(self, *, with_target: bool) -> str:
        """A query for the keys whose highest sequence came with different values."""
        events = rows_to_write(self.batch, self.diff, {TIED: TIED}, all_of(self.batch.to_write, f"NOT {DELETE}"))
        if not with_target:
            return f"SELECT COUNT_IF({TIED}) FROM ({events})"
        with_row = f"NOT {self._newer} AND {self._rank('S')} <> {self._rank('T')}"
        return (
            f"SELECT COUNT_IF({self._not_older} AND (S.{TIED} OR {with_row})) FROM ({events}) AS S "
            f"LEFT JOIN {self.target} AS T ON {self._same_key('T')}"
        )

    @property
    def new_deletes(self) -> str:
        """A query for the deletes that no tombstone stands for yet."""
        return f"SELECT {quote_all(self._placing)} FROM ({self._marked(self.rows(deletes=True))}) WHERE NOT __CF_BURIED"

    def bury(self, table: Table, commit: int) -> str:
        return (
            f"INSERT INTO {table} ({quote_all(self._placing)}, {COMMIT})\nSELECT *, {commit} FROM ({self.new_deletes})"
        )

    def count_visible(self, table: Table, commit: int) -> str:
        """A query for how many of a commit's tombstones the loading role sees as they were written."""
        same = f"{same_keys(self._placing, 'S', 'D')} AND D.{COMMIT} = {commit}"
        return f"SELECT COUNT(*) FROM ({self.rows(deletes=True)}) AS S JOIN {table} AS D ON {same}"
