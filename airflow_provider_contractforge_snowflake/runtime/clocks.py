"""Load times that a view hides. Such a column gives itself away by holding the time of the very statement.

A run plans with the columns that did so in the last batch. If its own batch shows others, it plans again.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..context import RunContext
from ..sql.quoting import literal, quote
from ..sql.relation import BOOLEAN, TEXT, Relation
from ..sql.types import TIMESTAMPS, row_hash
from ..sql.watermarks import is_now


def clock_flags(relation: Relation, excluded: Collection[str]) -> dict[str, str]:
    """The columns that could be one, each with the name of a flag that says on which rows it is."""
    return {
        column.name: f"__CF_CLOCK_{index}"
        for index, column in enumerate(relation.columns)
        if column.type.family in TIMESTAMPS
        and (column.type.scale or 0) >= 3
        and column.name not in {*excluded, *relation.volatile}
    }


def with_flags(relation: Relation, flags: Mapping[str, str]) -> Relation:
    return relation.extend({flag: (is_now(name, relation.type_of(name)), BOOLEAN) for name, flag in flags.items()})


def with_load_times(run: RunContext, relation: Relation) -> Relation:
    """The same rows, whose hidden load times count as stamps."""
    return replace(relation, volatile=relation.volatile | (clock_flags(relation, ()).keys() & run.load_times))


def questions(flags: Mapping[str, str]) -> dict[str, str]:
    return {flag: f"COUNT_IF({flag})" for flag in flags.values()}


def load_times_in(run: RunContext, flags: Mapping[str, str], answers: Mapping[str, Any]) -> list[str]:
    """The columns that are flagged on every row of the batch."""
    if not (flags and answers["staged"]):
        return run.load_times
    return [name for name, flag in flags.items() if answers[flag] == answers["staged"]]


def steady_hash(relation: Relation, names: Sequence[str], flags: Mapping[str, str], salt: str | None = None) -> str:
    """The hash of these columns, in which a flagged value counts as NULL."""
    values = [(f"IFF({flags[n]}, NULL, {quote(n)})" if n in flags else quote(n), relation.type_of(n)) for n in names]
    return row_hash([(literal(salt), TEXT), *values] if salt else values)
