"""Tags on databases, schemas, tables and columns, and the masking policies that come with them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .. import errors
from ..catalog import Column, Table, shown
from ..family import claims
from ..results import Result
from ..tokens import parse_name
from .attachable import Attachable, Definition, column_clauses, information_function, references, table_named
from .roles import denied

if TYPE_CHECKING:
    from ..sql.calls import Call
    from ..sql.values import Relation
    from ..statement import Statement

MAX_VALUE, MAX_PER_STATEMENT, MAX_PER_TABLE = 256, 100, 50
_ACTIONS = ("SET TAG", "UNSET TAG")
_REFERENCES = (
    "TAG_DATABASE TAG_SCHEMA TAG_NAME TAG_VALUE APPLY_METHOD LEVEL OBJECT_DATABASE OBJECT_SCHEMA OBJECT_NAME DOMAIN "
    "COLUMN_NAME"
)
# A column's slot, or None for the table, and a tag. Its value is None where it is to be unset.
Changes = list[tuple[tuple[str | None, Definition], str | None]]


class Tags(Attachable):
    @claims("CREATE TAG")
    def create(self, statement: Statement) -> Result:
        def read_values(tag: Definition) -> None:
            tokens = statement.tokens
            while tokens.accept("," if tag.allowed_values else "ALLOWED_VALUES"):
                tag.allowed_values.append(tokens.string())

        return self.define(statement, "TAG", read_values)

    @claims("DROP TAG")
    def drop(self, statement: Statement) -> Result:
        return self.remove(statement, "TAG")

    @claims("ALTER TAG")
    def alter(self, statement: Statement) -> Result:
        from .policies import MASKING, Policies

        tokens, tag = statement.tokens, self.owned(statement, "TAG")
        if not (action := tokens.accept(f"SET {MASKING}", f"UNSET {MASKING}")):
            raise errors.unsupported("this form of ALTER TAG")
        policy = self.account.family(Policies).find(statement, MASKING)
        tokens.end()
        tag.masks = [one for one in tag.masks if one.returns.kind != policy.returns.kind]
        tag.masks += [policy] if action.startswith("SET") else []
        return Result.status()

    @claims("SHOW TAGS")
    def show(self, statement: Statement) -> Result:
        return self.listing(
            statement,
            "TAG",
            "allowed_values",
            lambda tag: json.dumps(tag.allowed_values) if tag.allowed_values else None,
        )

    @claims("ALTER DATABASE", "ALTER SCHEMA")
    def alter_container(self, statement: Statement) -> Result | None:
        tokens = statement.tokens
        noun, parts = tokens.word(-1), tokens.name()
        if not (action := tokens.accept(*_ACTIONS)):
            return None
        held = self.attached.setdefault(self._container(statement, noun, parts), {})
        changes = self._read(statement, None, None, action)
        tokens.end()
        for key, value in changes:
            held[key] = value
        return Result.status()

    def _container(self, statement: Statement, noun: str, parts: Sequence[str]) -> str:
        names = [statement.session.database or "", *parts][-2:] if noun == "SCHEMA" else parts
        self.account.catalog.require_schema(*names)
        return self._container_id(*names)

    def _container_id(self, database: str, schema: str | None = None) -> str:
        """One that is made again under the same name has another."""
        catalog = self.account.catalog
        found = catalog.schemas.get((database, schema)) if schema else catalog.databases.get(database)
        return f"{database}.{schema} {found and found.created.timestamp()}"

    def alter_table(self, statement: Statement, table: Table) -> Result | None:
        tokens = statement.tokens
        if action := tokens.accept(*_ACTIONS):
            clauses: list[Changes] | None = [self._read(statement, table, None, action)]
            tokens.end()
        else:
            clauses = column_clauses(statement, table, _ACTIONS, lambda *clause: self._read(statement, table, *clause))
        if clauses is None:
            return None
        changes = [change for clause in clauses for change in clause]
        after = {
            key: value
            for key, value in {**self.attached.get(table.id, {}), **dict(changes)}.items()
            if value is not None
        }
        if len(changes) > MAX_PER_STATEMENT or len({tag for slot, tag in after if slot}) > MAX_PER_TABLE:
            raise errors.compilation(3540, "The number of tag associations exceeds the limit.")
        self.attached[table.id] = after
        return Result.status()

    def _read(self, statement: Statement, table: Table | None, column: Column | None, action: str) -> Changes:
        tokens = statement.tokens
        changes: Changes = []
        while True:
            tag, value = self.find(statement, "TAG"), None
            if not self.may_apply(statement, tag, table):
                raise denied("table", table.name.name) if table else denied("tag", tag.name.name)
            if action == "SET TAG":
                tokens.expect("=")
                value = tokens.string()
                if len(value) > MAX_VALUE or value not in (tag.allowed_values or [value]):
                    raise errors.SqlError(3534, f"Value '{value}' is not allowed for tag '{tag.name.name}'.", "22023")
            changes.append(((column.slot if column else None, tag), value))
            if tokens.word() != "," or tokens.word(1) == "COLUMN" or tokens.word(2) in ("SET", "UNSET"):
                return changes
            tokens.expect(",")

    def of(self, table: Table, column: Column | None) -> dict[Definition, tuple[str, str]]:
        """The value and level of each tag in force: a column inherits its table's, and that its schema's."""
        own = [(table.id, None, "TABLE"), *([(table.id, column.slot, "COLUMN")] if column else [])]
        return self._in_force(table.name[:2], own)

    def _in_force(
        self, names: Sequence[str], own: Sequence[tuple[str, str | None, str]] = ()
    ) -> dict[Definition, tuple[str, str]]:
        levels = ("DATABASE", "SCHEMA")[: len(names)]
        above = [(self._container_id(*names[:depth]), None, level) for depth, level in enumerate(levels, 1)]
        return {
            tag: (value, level)
            for holder, wanted, level in [*above, *own]
            for (slot, tag), value in self.attached.get(holder, {}).items()
            if slot == wanted and value is not None and self.exists(tag)
        }

    def mask_of(self, table: Table, column: Column) -> tuple[Definition, Definition] | None:
        """The policy that a tag puts on the column, and that tag."""
        if not any(tag.masks for tag in tuple(self.definitions.values())):
            return None
        found = ((one, tag) for tag in self.of(table, column) for one in tag.masks)
        return next((pair for pair in found if pair[0].returns.kind == column.type.kind), None)

    def table_function(self, call: Call) -> Relation | None:
        name = information_function(call)
        if name not in ("TAG_REFERENCES", "TAG_REFERENCES_ALL_COLUMNS"):
            return None
        text, domain = call.constant(0), call.constant(1)
        if name == "TAG_REFERENCES" and domain.upper() == "COLUMN":
            *parts, last = parse_name(text)
            table = table_named(call, shown(*parts))
            return references(_REFERENCES, self._rows(table, table.column(last)))
        if name == "TAG_REFERENCES" and (noun := domain.upper()) in ("DATABASE", "SCHEMA"):
            names = parse_name(text)
            self._container(call.compiler.statement, noun, names)
            rows = (
                [*tag.name, value, "MANUAL" if level == noun else "INHERITED", level, None, None, names[-1], noun, None]
                for tag, (value, level) in self._in_force(names).items()
            )
            return references(_REFERENCES, rows)
        table = table_named(call, text, domain)
        columns: list[Column | None] = [None] if name == "TAG_REFERENCES" else [*table.columns]
        return references(_REFERENCES, (row for column in columns for row in self._rows(table, column)))

    def _rows(self, table: Table, column: Column | None) -> Iterator[list[Any]]:
        domain = "COLUMN" if column else "TABLE"
        for tag, (value, level) in self.of(table, column).items():
            method = "MANUAL" if level == domain else "INHERITED"
            yield [*tag.name, value, method, level, *table.name, domain, column and column.name]
