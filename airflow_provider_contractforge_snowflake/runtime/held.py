"""Finding an append's rows in the target itself, where no list says which of them were loaded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..context import RunContext
from ..modes import Writer
from ..sql.batch import TemporaryTable
from ..sql.conditions import FALSE, TRUE, where
from ..sql.loaded_rows import skip_appended
from ..sql.quoting import quote
from ..sql.relation import Relation, select_from
from ..sql.schema import Pair
from ..state import Feed
from .clocks import steady_hash


def unique_key_of(run: RunContext, relation: Relation) -> list[str]:
    """The contract's unique key, if it can recognize a row in a later run."""
    key = relation.resolve_all(run.contract.quality_rules.unique_key, "quality_rules.unique_key")
    return key if relation.volatile.isdisjoint(key) else []


def read_once(run: RunContext, rows: Relation, value: str) -> tuple[TemporaryTable, Relation, str]:
    """A table of the rows, a query of it, and a condition that spares the target's rows outside their range."""
    read = TemporaryTable(run.temporary_name("READ"), rows)
    lowest, highest = (f"(SELECT {function}({value}) FROM {read.table})" for function in ("MIN", "MAX"))
    return read, replace(rows, sql=select_from(rows.types, read.table)), f"{value} BETWEEN {lowest} AND {highest}"


@dataclass(frozen=True)
class Held:
    """The target's rows, as the batch would have them.

    :param pairs: The columns that both have.
    :param flags: The clock flags of the rows that are looked up.
    :param among: True on the target's rows that are worth a look.
    """

    run: RunContext
    pairs: Sequence[Pair]
    flags: Mapping[str, str]
    among: str = TRUE

    def skip(self, rows: Relation, group: Sequence[str] = (), *, by_key: bool = False) -> Relation:
        """Skip as many copies of each row as the target holds.

        :param group: Columns that a row keeps when it changes. With them, a changed row is not taken for a new one.
        :param by_key: The group is a unique key.
        """
        pairs = [pair for pair in self.pairs if pair.source.name not in rows.volatile] or self.pairs
        names = [pair.source.name for pair in pairs]
        if not names:
            return rows
        values = [
            f"CAST({quote(pair.target.name)} AS {pair.source.type.for_new_column}) AS {quote(pair.source.name)}"
            for pair in pairs
        ]
        # The target has the time of an earlier statement where the batch has this one's.
        values += [f"{TRUE if name in self.run.load_times else FALSE} AS {flag}" for name, flag in self.flags.items()]
        held = f"(SELECT * FROM (SELECT {', '.join(values)} FROM {self.run.target}){where(self.among)})"
        # A column that was added later is NULL in the rows from before.
        always = [name for name in names if name.upper() in self.run.feed.columns or name in group] or names
        hashes = {"row": steady_hash(rows, always, self.flags)}
        if always != names:
            hashes["whole"] = steady_hash(rows, names, self.flags, "whole")
        if group:
            hashes["group"] = steady_hash(rows, group, self.flags, "group")
        listed = " UNION ALL ".join(f"SELECT {sql} AS ROW_HASH FROM {held}" for sql in hashes.values())
        return skip_appended(
            rows, listed, hashes["row"], hashes.get("group"), group, may_change=by_key, whole_hash=hashes.get("whole")
        )


def with_columns(feed: Feed, writer: Writer) -> Feed:
    """The feed, with the columns by which any of its rows can be found once this batch is written."""
    run = writer.run
    fresh = run.options.full_refresh or run.replaces_table_by_mode or not run.progress.table_has_rows
    pairs = [pair for pair in writer.diff.pairs if fresh or pair.target in (writer.existing or ())]
    names = [pair.source.name.upper() for pair in pairs]
    return feed.but(columns=[name for name in names if fresh or not feed.columns or name in feed.columns])
