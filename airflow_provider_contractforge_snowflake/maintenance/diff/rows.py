"""Comparing two sets of rows in the warehouse, in three statements whatever their columns."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ...context import RunContext
from ...sql.conditions import any_of
from ...sql.preparation import comparable
from ...sql.quoting import quote
from ...sql.schema import NO_COLLATION
from ...sql.types import Column, as_text
from .result import Rows

HIDDEN = "***"
_LONGEST = 200


@dataclass(frozen=True)
class Comparison:
    """Equal rows cancel out, copy for copy. A key that is left with one row on each side has changed.

    :param before: What to select FROM for the table's rows, and `after` for those of its rebuild.
    :param keys: Some of `columns`, by name.
    """

    run: RunContext
    before: str
    after: str
    columns: Sequence[Column]
    keys: Sequence[str]

    @property
    def _aliases(self) -> dict[str, str]:
        return {column.name: f"C{index}" for index, column in enumerate(self.columns)}

    @property
    def _changes(self) -> dict[str, str]:
        """For each column that can change, the condition that it has."""
        others = {name: alias for name, alias in self._aliases.items() if self.keys and name not in self.keys}
        return {name: f"{alias} IS DISTINCT FROM OLD_{alias}" for name, alias in others.items()}

    def _differences(self) -> str:
        """A row for each difference, with its KIND and its number of COPIES. A changed row has its OLD_ values."""
        aliases = self._aliases
        values = [f"{comparable(quote(one.name), one.type)} AS {aliases[one.name]}" for one in self.columns]
        sides = " UNION ALL ".join(
            f"SELECT {', '.join([*values, f'{side} AS SIDE'])} FROM {rows}"
            for side, rows in ((1, self.after), (-1, self.before))
        )
        names = ", ".join(aliases.values())
        left = f"SELECT {names}, SUM(SIDE) AS NET FROM ({sides}) GROUP BY {names} HAVING SUM(SIDE) <> 0"
        kind = "IFF(NET > 0, 'added', 'removed')"
        if not self._changes:
            return f"SELECT *, {kind} AS KIND, ABS(NET) AS COPIES FROM ({left})"
        key = f"PARTITION BY {', '.join(aliases[name] for name in self.keys)}"
        old = ", ".join(f"LAG({aliases[n]}) OVER ({key} ORDER BY NET) AS OLD_{aliases[n]}" for n in self._changes)
        paired = f"SUM(NET) OVER ({key}) = 0 AND SUM(ABS(NET)) OVER ({key}) = 2"
        return (
            f"SELECT *, IFF(PAIRED, 'changed', {kind}) AS KIND, ABS(NET) AS COPIES "
            f"FROM (SELECT *, {paired} AS PAIRED, {old} FROM ({left})) WHERE NOT (PAIRED AND NET < 0)"
        )

    def rows(self, hidden: Collection[str], examples: int) -> Rows:
        """The values of `hidden` columns never leave the warehouse."""
        table, changes = self.run.temporary_name("DIFF"), self._changes
        self.run.create_temporary(table, f"CREATE TEMPORARY TABLE {table} {NO_COLLATION} AS\n{self._differences()}")
        counts = [f"SUM(IFF(KIND = '{kind}', COPIES, 0))" for kind in ("added", "removed", "changed")]
        counts += [f"COUNT_IF(KIND = 'changed' AND {condition})" for condition in changes.values()]
        items = ", ".join(f"{sql} AS N{index}" for index, sql in enumerate(counts))
        answer = self.run.session.execute(
            f"SELECT * FROM (SELECT COUNT(*) AS TOTAL FROM {self.after}) AS A "
            f"CROSS JOIN (SELECT {items} FROM {table}) AS D"
        ).rows[0]
        after, added, removed, changed, *by_column = (int(number or 0) for number in answer)
        rows = Rows(after - added + removed, after, added, removed, changed, keys=list(self.keys))
        rows.columns = {name: number for name, number in zip(changes, by_column, strict=True) if number}
        if examples and (added or removed or changed) and any(name not in hidden for name in self._aliases):
            rows.examples = self._examples(table, list(rows.columns), hidden, examples)
        return rows

    def _examples(self, table: object, changed: list[str], hidden: Collection[str], most: int) -> list[dict[str, Any]]:
        aliases = self._aliases
        shown = [column for column in self.columns if column.name not in hidden]
        items = {("after", one.name): _shown(aliases[one.name], one) for one in shown}
        items |= {("before", one.name): _shown(f"OLD_{aliases[one.name]}", one) for one in shown if one.name in changed}
        flags = {("differs", name): f"(KIND = 'changed' AND {self._changes[name]})" for name in changed}
        ordering = [one.name for one in shown if one.name in self.keys] or [one.name for one in shown]
        order = ", ".join(aliases[name] for name in ordering)
        # Rows that differ in other columns take turns, so that a common change does not crowd out a rare one.
        turn = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(['KIND', *flags.values()])} ORDER BY {order})"
        items |= flags
        found = self.run.session.execute(
            f"SELECT KIND, {', '.join(items.values())} FROM (SELECT *, {turn} AS TURN FROM {table}) "
            f"QUALIFY ROW_NUMBER() OVER (PARTITION BY KIND ORDER BY TURN, {order}) <= {most} ORDER BY KIND, {order}"
        ).rows
        return [self._example(kind, dict(zip(items, values, strict=True))) for kind, *values in found]

    def _example(self, kind: str, found: dict[tuple[str, str], Any]) -> dict[str, Any]:
        def values(side: str, names: Collection[str]) -> dict[str, str | None]:
            return {name: _cut(found.get((side, name), HIDDEN)) for name in names}

        others = [name for name in self._aliases if name not in self.keys]
        example = {"change": kind, "key": values("after", self.keys), "before": {}, "after": {}}
        if kind != "changed":
            return example | {"after" if kind == "added" else "before": values("after", others)}
        differing = [name for name in others if found.get(("differs", name))]
        return example | {side: values(side, differing) for side in ("before", "after")}


def _shown(alias: str, column: Column) -> str:
    """Snowflake's text has only ten digits of a FLOAT, and some types are text already once they are comparable."""
    if column.type.family == "FLOAT":
        return alias
    text = as_text(alias, column.type) if comparable(alias, column.type) == alias else alias
    return f"LEFT({text}, {_LONGEST + 1})"


def _cut(value: object) -> str | None:
    text = str(value)
    return None if value is None else text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def unrelated_columns(run: RunContext, before: str, after: str, columns: Sequence[Column]) -> list[str]:
    """Those of the columns in which two sets of rows, neither of them empty, have no value in common."""

    def unrelated(column: Column) -> str:
        sides = [f"SELECT {comparable(quote(column.name), column.type)} AS V FROM {rows}" for rows in (before, after)]
        filled = any_of(f"(SELECT COUNT(V) FROM ({side})) > 0" for side in sides)
        return f"{filled} AND (SELECT COUNT(V) FROM ({' INTERSECT '.join(sides)})) = 0"

    if not columns:
        return []
    both = " AND ".join(f"(SELECT COUNT(*) FROM {rows}) > 0" for rows in (before, after))
    has_rows, *answers = run.session.execute(f"SELECT {both}, {', '.join(map(unrelated, columns))}").rows[0]
    return [column.name for column, answer in zip(columns, answers, strict=True) if has_rows and answer]
