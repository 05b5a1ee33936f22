"""A query together with its columns, which each step of a load wraps in one more SELECT."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from ..errors import SchemaError
from .conditions import TRUE, where
from .fragments import names_in, reads_data
from .quoting import Names, quote, quote_all
from .types import Column, DataType

HIDDEN_PREFIX = "__CF_"
# NULL on a row that is to be judged and written; otherwise why it is not.
SKIP = "__CF_SKIP"
TEXT = DataType("VARCHAR")
BOOLEAN = DataType("BOOLEAN")
INTEGER = DataType("NUMBER", 38, 0)

Expressions = Mapping[str, tuple[str, DataType | None]]


@dataclass(frozen=True)
class Relation:
    """A query and its columns by exact name. A type is None until Snowflake has described the query.

    Names that start with `HIDDEN_PREFIX` are ours: every step carries them along, and no table receives them.
    `volatile` names the columns whose value for the same source row differs from run to run. Of those, the
    `informative` ones depend on the row's data as well.
    """

    sql: str
    types: Mapping[str, DataType | None]
    volatile: frozenset[str] = frozenset()
    informative: frozenset[str] = frozenset()

    @property
    def stamps(self) -> frozenset[str]:
        """The columns that tell of the run and not of the row, as a load time does. No mode compares them."""
        return self.volatile - self.informative

    @cached_property
    def names(self) -> list[str]:
        """The user's columns."""
        return [name for name in self.types if not name.startswith(HIDDEN_PREFIX)]

    @cached_property
    def lookup(self) -> Names:
        return Names(self.names)

    @property
    def columns(self) -> list[Column]:
        return [Column(name, self.type_of(name)) for name in self.names]

    def type_of(self, name: str) -> DataType:
        type_ = self.types[name]
        assert type_ is not None, f"{name} has not been described"
        return type_

    def resolve(self, declared: str, field: str) -> str:
        """The column that a contract's `field` means."""
        name = self.lookup.find(declared)
        if name is None:
            near = get_close_matches(declared.upper(), self.names, n=1)
            hint = f"Did you mean {near[0]}?" if near else f"It has: {', '.join(self.names[:30])}."
            raise SchemaError(f"{field} names the column {declared!r}, which the batch lacks. {hint}")
        return name

    def resolve_all(self, declared: Iterable[str], field: str) -> list[str]:
        return [self.resolve(name, field) for name in declared]

    def scope(self, *fragments: str) -> str:
        """What to select FROM so that the user's SQL, left as it is, finds columns spelled in another case."""
        folded: dict[str, list[str]] = {}
        for name in self.names:
            folded.setdefault(name.upper(), []).append(name)
        words = sorted({word for fragment in fragments for word in names_in(fragment)} - self.types.keys())
        aliases = [
            f"{quote(matches[0])} AS {quote(word)}"
            for word in words
            if len(matches := folded.get(word.upper(), [])) == 1
        ]
        return f"(SELECT *, {', '.join(aliases)} FROM (\n{self.sql}\n))" if aliases else f"(\n{self.sql}\n)"

    def project(self, columns: Expressions, *fragments: str, tail: str = "") -> Relation:
        """Select only `columns` (name to SQL and type). `fragments` are the user's SQL among them or in `tail`."""
        hidden = {name: (quote(name), type_) for name, type_ in self.types.items() if name.startswith(HIDDEN_PREFIX)}
        chosen = {**columns, **{name: column for name, column in hidden.items() if name not in columns}}
        items = ", ".join(sql if sql == quote(name) else f"{sql} AS {quote(name)}" for name, (sql, _) in chosen.items())
        volatile, stamps = self.volatile | self._tainted(columns), {name.upper() for name in self.stamps}
        # The caller may yet declare a column volatile that the user's SQL computes.
        unsteady = [
            name
            for name, (sql, _) in columns.items()
            if name in volatile or (fragments and sql != quote(name) and not name.startswith(HIDDEN_PREFIX))
        ]
        return Relation(
            f"SELECT {items} FROM {self.scope(*fragments)} {tail}".rstrip(),
            {name: type_ for name, (_, type_) in chosen.items()},
            volatile,
            frozenset(name for name in unsteady if reads_data(columns[name][0], stamps)),
        )

    def extend(self, columns: Expressions, *fragments: str, tail: str = "") -> Relation:
        """Keep every column, and add or replace `columns`."""
        if not columns and not tail:
            return self
        kept = {name: (quote(name), self.types[name]) for name in self.names}
        return self.project({**kept, **columns}, *fragments, tail=tail)

    def where(self, condition: str, *fragments: str) -> Relation:
        return self.extend({}, *fragments, tail=f"WHERE {condition}")

    def typed(self, columns: Iterable[Column]) -> Relation:
        """The same query, with the types that Snowflake reported."""
        # Under QUOTED_IDENTIFIERS_IGNORE_CASE they come back in upper case.
        own = Names(self.types)
        described = {own.counterpart(column.name) or column.name: column.type for column in columns}
        return replace(self, types={**self.types, **described})

    def _tainted(self, columns: Expressions) -> frozenset[str]:
        if not self.volatile:
            return frozenset()
        volatile = {name.upper() for name in self.volatile}
        return frozenset(name for name, (sql, _) in columns.items() if volatile & set(map(str.upper, names_in(sql))))


def relation_of(
    sql: str, columns: Iterable[Column], volatile: Collection[str] = (), informative: Collection[str] = ()
) -> Relation:
    """A source's query and described columns as a relation."""
    types: dict[str, DataType | None] = {}
    for column in columns:
        if column.name in types:
            raise SchemaError(f"The source has two columns named {quote(column.name)}: give one another alias.")
        if column.name.startswith(HIDDEN_PREFIX) and column.name != SKIP:
            raise SchemaError(f"The source column {column.name} has a reserved prefix: rename it in a query.")
        types[column.name] = column.type
    unsteady = frozenset(name for name in types if name.upper() in volatile)
    return Relation(sql, types, unsteady, frozenset(name for name in unsteady if name.upper() in informative))


def same_keys(keys: Iterable[str], left: str, right: str) -> str:
    """A join condition over columns that both sides name alike."""
    return " AND ".join(f"{left}.{quote(key)} = {right}.{quote(key)}" for key in keys)


def select_from(names: Iterable[str], source: object, condition: str = TRUE) -> str:
    return f"SELECT {quote_all(names)} FROM {source}{where(condition)}"
