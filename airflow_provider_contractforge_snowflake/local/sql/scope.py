"""What names mean at one place in a query."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .. import errors
from ..catalog import shown
from .values import Expr, Relation

Named = tuple[str, Expr]


@dataclass
class Source:
    """One item of a FROM clause: the name that qualifies it, its DuckDB SQL with an alias, and its columns."""

    name: Sequence[str]
    sql: str
    alias: str
    columns: list[Named]
    hidden: list[Named]

    @classmethod
    def of(cls, relation: Relation, name: Sequence[str], alias: str) -> Source:
        source = cls(name, f"{relation.sql} AS {alias}", alias, [], [])
        for column in relation.columns:
            value = Expr(f"{alias}.{column.slot}", column.type, column.nullable)
            (source.hidden if column.hidden else source.columns).append((column.name, value))
        return source

    def answers_to(self, qualifier: Sequence[str]) -> bool:
        return not qualifier or list(self.name[-len(qualifier) :]) == list(qualifier)

    def make_optional(self) -> None:
        self.columns = [(name, replace(value, nullable=True)) for name, value in self.columns]


class Scope:
    """The columns and aliases of one SELECT, and through ``parent`` those of the queries around it."""

    def __init__(self, parent: Scope | None = None, names: Mapping[str, Expr] | None = None) -> None:
        self.parent = parent
        self.sources: list[Source] = []
        self.star: list[Named] = []
        self.aliases: dict[str, Expr] = dict(names or {})
        self.aliases_first = False
        self.ctes: dict[str, Relation] = {}
        # Grouping keys that DuckDB sees only through their stand-ins, such as the instant of a TIMESTAMP_TZ.
        self.indirect_keys: set[str] = set()
        # The scopes from which a name was looked for through this one, and found further out.
        self.passed: list[Scope] = []
        self.flattens_outer = False
        self._outer: list[str] = []
        self._index: dict[str, list[tuple[Source, Expr]]] = defaultdict(list)
        self._merged: dict[str, Expr] = {}

    def add(self, source: Source) -> None:
        self.sources.append(source)
        self.star += source.columns
        for name, value in source.columns + source.hidden:
            self._index[name].append((source, value))

    def make_optional(self) -> None:
        """Mark every column as nullable, as the other side of an outer join does."""
        self.star = [(name, replace(value, nullable=True)) for name, value in self.star]
        for source in self.sources:
            source.make_optional()
        for found in self._index.values():
            found[:] = [(source, replace(value, nullable=True)) for source, value in found]

    def merge(self, columns: Mapping[str, Expr]) -> None:
        """Make the columns of a USING clause one column each."""
        self._merged.update(columns)
        self.star = [*columns.items(), *(item for item in self.star if item[0] not in columns)]

    def grouped(self, value: Expr) -> Expr:
        """A value as it can be selected after GROUP BY."""
        return (
            replace(value, sql=f"min({value.sql})") if self.indirect_keys and value.sql in self.indirect_keys else value
        )

    def cte(self, name: str) -> Relation | None:
        return self.ctes.get(name) or (self.parent.cte(name) if self.parent else None)

    def columns_of(self, qualifier: Sequence[str]) -> list[Named]:
        return [column for source in self.sources if source.answers_to(qualifier) for column in source.columns]

    def find(self, name: str, qualifier: Sequence[str] = ()) -> Expr | None:
        passed: list[Scope] = []
        scope: Scope | None = self
        while scope and not (found := scope.own(name, qualifier)):
            passed.append(scope)
            scope = scope.parent
        if found and passed:
            self._outer.append(found.sql)
            for between in passed:
                between.passed.append(self)
        return found

    def is_outer(self, value: Expr) -> bool:
        """Whether an expression of this scope uses a column of a query around it."""
        return any(sql in value.sql for sql in self._outer)

    def own(self, name: str, qualifier: Sequence[str] = ()) -> Expr | None:
        if not qualifier and self.aliases_first and name in self.aliases:
            return self.aliases[name]
        if not qualifier and name in self._merged:
            return self._merged[name]
        found = [value for source, value in self._index.get(name, ()) if source.answers_to(qualifier)]
        if len(found) > 1:
            raise errors.compilation(2028, f"ambiguous column name '{shown(name)}'", "42601")
        if found:
            return found[0]
        if not qualifier and name in self.aliases:
            return self.aliases[name]
        if name[:1] == "$" and name[1:].isdigit() and 0 < int(name[1:]) <= len(columns := self.columns_of(qualifier)):
            return columns[int(name[1:]) - 1][1]
        return None

    def column(self, name: str, qualifier: Sequence[str] = ()) -> Expr:
        if found := self.find(name, qualifier):
            return found
        raise errors.invalid_identifier(name if name[:1] == "$" else shown(*qualifier, name))
