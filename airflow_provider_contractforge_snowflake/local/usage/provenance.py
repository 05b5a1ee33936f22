"""Which source columns a statement wrote to which columns. As in Snowflake, filters and EXISTS are no sources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from ..catalog import Table
from ..tokens import Tokens, name_of

Sources = frozenset[tuple[Table, str]]
Columns = list[tuple[str, Sources]]
_NONE: Sources = frozenset()


@dataclass
class _Scope:
    """What names mean in one query: its relations by alias, then its own select list, then the query around it."""

    outer: _Scope | None = None
    ctes: dict[str, Columns] = field(default_factory=dict)
    relations: list[tuple[str, Columns]] = field(default_factory=list)
    aliases: Columns = field(default_factory=list)

    def columns(self, qualifier: str = "") -> Columns:
        return [column for alias, columns in self.relations if qualifier in ("", alias) for column in columns]

    def find(self, qualifier: str, name: str) -> Sources:
        for own, sources in self.columns(qualifier) + ([] if qualifier else self.aliases):
            if own == name:
                return sources
        return self.outer.find(qualifier, name) if self.outer else _NONE

    def cte(self, name: str) -> Columns | None:
        return self.ctes[name] if name in self.ctes else self.outer.cte(name) if self.outer else None


def _name(node: exp.Expr | None) -> str:
    return name_of(node.this if isinstance(node, exp.Column | exp.TableAlias) else node) if node and node.name else ""


def _renamed(columns: Columns, alias: exp.Expr | None) -> Columns:
    names = [name_of(name) for name in (alias.args.get("columns") or () if alias else ())]
    return [(names[index] if index < len(names) else own, sources) for index, (own, sources) in enumerate(columns)]


class Tracer:
    """Traces one statement.

    :param tables: Every table and view that the statement touched, as they were then.
    :param through_views: Trace to base tables, and not to the views that the statement names.
    """

    def __init__(self, tables: Sequence[Table], *, through_views: bool) -> None:
        self._tables = tables
        self._through_views = through_views

    def written(self, node: exp.Expr, created: Table | None) -> dict[Table, dict[str, Sources]]:
        """For each table that a parsed DML statement, or the query of a CTAS, writes: its columns' sources."""
        found: dict[Table, dict[str, Sources]] = {}
        writes = self._into(created, (), self._query(node, None)) if created else self._writes(node)
        for table, column, sources in writes:
            columns = found.setdefault(table, {})
            columns[column] = columns.get(column, _NONE) | sources
        return found

    def _writes(self, node: exp.Expr) -> Iterator[tuple[Table, str, Sources]]:
        scope = _Scope()
        if isinstance(node, exp.Insert):
            yield from self._insert(node.this, self._query(node.expression, None))
        elif isinstance(node, exp.MultitableInserts):
            scope.relations.append(("", self._query(node.args["source"], None)))
            for insert in (clause.this for clause in node.expressions):
                cells = insert.expression and self._cells(insert.expression.expressions[0], scope)
                yield from self._insert(insert.this, cells or scope.columns())
        elif isinstance(node, exp.Merge | exp.Update):
            for source in (node.this, node.args.get("using"), node.args.get("from_")):
                self._join(source.this if isinstance(source, exp.From) else source, scope)
            actions = [when.args["then"] for when in node.args["whens"].expressions] if "whens" in node.args else [node]
            for action in actions:
                if isinstance(action, exp.Update):
                    cells = [("", self._sources(pair.expression, scope)) for pair in action.expressions]
                    yield from self._into(self._table(node.this), [pair.this for pair in action.expressions], cells)
                elif isinstance(action, exp.Insert):
                    names = action.this.expressions if action.this else ()
                    cells = self._cells(action.expression, _Scope(relations=scope.relations[1:]))
                    yield from self._into(self._table(node.this), names, cells)

    def _cells(self, row: exp.Expr, scope: _Scope) -> Columns:
        return [("", self._sources(cell, scope)) for cell in row.expressions]

    def _insert(self, into: exp.Expr, cells: Columns) -> Iterator[tuple[Table, str, Sources]]:
        listed = isinstance(into, exp.Schema)
        return self._into(self._table(into.this if listed else into), into.expressions if listed else (), cells)

    def _into(
        self, table: Table | None, names: Sequence[exp.Expr], cells: Columns
    ) -> Iterator[tuple[Table, str, Sources]]:
        if table:
            columns = [_name(name) for name in names] or [column.name for column in table.columns]
            yield from ((table, column, sources) for column, (_, sources) in zip(columns, cells, strict=False))

    def _table(self, node: exp.Expr) -> Table | None:
        parts = tuple(
            name_of(part) for key in ("catalog", "db", "this") if isinstance(part := node.args.get(key), exp.Identifier)
        )
        return next((table for table in self._tables if parts and table.name[-len(parts) :] == parts), None)

    def _query(self, node: exp.Expr, outer: _Scope | None) -> Columns:
        scope = _Scope(outer)
        for cte in node.args["with_"].expressions if node.args.get("with_") else ():
            scope.ctes[_name(cte.args["alias"])] = _renamed(self._query(cte.this, scope), cte.args["alias"])
        if isinstance(node, exp.Subquery | exp.Paren):
            return self._query(node.this, scope)
        if isinstance(node, exp.SetOperation):
            left, right = self._query(node.this, scope), self._query(node.expression, scope)
            return [(name, first | second) for (name, first), (_, second) in zip(left, right, strict=False)]
        if isinstance(node, exp.Values):
            return [(f"COLUMN{index + 1}", _NONE) for index in range(len(node.expressions[0].expressions))]
        self._join(node.args["from_"].this if node.args.get("from_") else None, scope)
        for join in node.args.get("joins") or ():
            self._join(join.this, scope)
        for item in node.expressions:
            scope.aliases += self._item(item, scope)
        return scope.aliases

    def _join(self, node: exp.Expr | None, scope: _Scope) -> None:
        if node is None:
            return
        alias = node.args.get("alias")
        own = _name(node.this) if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier) else ""
        if isinstance(node, exp.Subquery | exp.Values) or isinstance(node.this, exp.Subquery):
            columns = self._query(node if isinstance(node, exp.Values) else node.this, scope)
        elif not own:
            # A table function: each of FLATTEN's columns comes from its input.
            sources = self._sources(node.this, scope)
            columns = [(name, sources) for name in ("SEQ", "KEY", "PATH", "INDEX", "VALUE", "THIS")]
        elif node.args.get("db") or (cte := scope.cte(own)) is None:
            columns = self._stored(self._table(node))
        else:
            columns = cte
        scope.relations.append((_name(alias) or own, _renamed(columns, alias)))
        for join in node.args.get("joins") or ():
            self._join(join.this, scope)

    def _stored(self, table: Table | None) -> Columns:
        if table is None:
            return []
        if table.query is None or not self._through_views:
            return [(column.name, frozenset({(table, column.name)})) for column in table.columns]
        others = Tracer([other for other in self._tables if other is not table], through_views=True)
        inner = others._query(Tokens(table.query).parse(), None)
        return [(column.name, sources) for column, (_, sources) in zip(table.columns, inner, strict=False)]

    def _item(self, item: exp.Expr, scope: _Scope) -> Columns:
        if not (isinstance(item, exp.Star) or (isinstance(item, exp.Column) and isinstance(item.this, exp.Star))):
            name = item.args["alias"] if isinstance(item, exp.Alias) else item if isinstance(item, exp.Column) else None
            return [(_name(name), self._sources(item, scope))]
        star = item if isinstance(item, exp.Star) else item.this
        excluded = {_name(column) for column in star.args.get("except_") or ()}
        renames = {_name(one.this): _name(one.args["alias"]) for one in star.args.get("rename") or ()}
        replaced: Mapping[str, Sources] = dict(
            pair for one in star.args.get("replace") or () for pair in self._item(one, scope)
        )
        return [
            (renames.get(name, name), replaced.get(name, sources))
            for name, sources in scope.columns(_name(item.args.get("table")))
            if name not in excluded
        ]

    def _sources(self, node: exp.Expr, scope: _Scope) -> Sources:
        found: set[tuple[Table, str]] = set()
        for part in node.walk(prune=lambda part: isinstance(part, exp.Query | exp.Exists | exp.Column)):
            if isinstance(part, exp.Query):
                found.update(*(sources for _, sources in self._query(part, scope)))
            elif isinstance(part, exp.Column) and isinstance(part.this, exp.Identifier):
                found |= scope.find(_name(part.args.get("table")), _name(part))
        return frozenset(found)
