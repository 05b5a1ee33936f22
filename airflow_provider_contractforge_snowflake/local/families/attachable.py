"""What tags and policies share: they live in a schema, need APPLY, and are attached to tables and columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from .. import datatypes as t
from .. import errors
from ..catalog import Column, Name, Table
from ..family import Family
from ..results import Result
from ..sql.values import Relation, relation_of
from ..tokens import parse_name
from .metadata import like, within
from .privileges import THE_ACCOUNT, Privileges
from .roles import denied

if TYPE_CHECKING:
    from ..sql.calls import Call
    from ..statement import Statement

T = TypeVar("T")
_LISTED = dict.fromkeys(("name", "database_name", "schema_name", "owner", "comment"), t.TEXT)


@dataclass(eq=False)
class Definition:
    """A tag or a policy. Attachments refer to this very object, so that they end when it is replaced."""

    kind: str
    name: Name
    created: datetime
    owner: str
    comment: str | None = None
    allowed_values: list[str] = field(default_factory=list)
    masks: list[Definition] = field(default_factory=list)
    arguments: dict[str, t.Type] = field(default_factory=dict)
    returns: t.Type = t.BOOLEAN
    body: str = ""


class Attachable(Family):
    @property
    def definitions(self) -> dict[tuple[str, Name], Definition]:
        definitions: dict[tuple[str, Name], Definition] = self.store.setdefault("definitions", {})
        return definitions

    @property
    def attached(self) -> dict[str, dict[Any, Any]]:
        """By table id."""
        attached: dict[str, dict[Any, Any]] = self.store.setdefault("attached", {})
        return attached

    def dropped(self, table: Table) -> None:
        self.attached.pop(table.id, None)

    def schema_dropped(self, database: str, schema: str) -> None:
        for key in [key for key in self.definitions if key[1][:2] == (database, schema)]:
            del self.definitions[key]

    def exists(self, definition: Definition) -> bool:
        return self.definitions.get((definition.kind, definition.name)) is definition

    def may_apply(self, statement: Statement, definition: Definition, table: Table | None = None) -> bool:
        """The account's APPLY privilege, or that on the object together with ownership of the table."""
        holds, session = self.account.family(Privileges).holds, statement.session
        return holds(session, f"APPLY {definition.kind}", THE_ACCOUNT) or (
            holds(session, "APPLY", (definition.kind, definition.name))
            and (table is None or holds(session, "OWNERSHIP", ("TABLE", table.id)))
        )

    def find(self, statement: Statement, kind: str, name: Name | None = None) -> Definition:
        """The object of this name, or of the name that comes next."""
        name = name or statement.session.qualify(statement.tokens.name())
        self.account.family(Privileges).require_reach(statement.session, *name[:2])
        found = self.definitions.get((kind, name))
        if found is None or not self.may_apply(statement, found):
            raise errors.missing(kind.capitalize(), str(name))
        return found

    def owned(self, statement: Statement, kind: str) -> Definition:
        found = self.find(statement, kind)
        if not self.account.family(Privileges).holds(statement.session, "OWNERSHIP", (kind, found.name)):
            raise denied(kind, found.name.name)
        return found

    def require_unused(self, definition: Definition) -> None:
        """Raise if the object cannot be dropped or replaced."""

    def define(self, statement: Statement, kind: str, read_rest: Callable[[Definition], None]) -> Result:
        tokens, session = statement.tokens, statement.session
        lenient, name = tokens.accept("IF NOT EXISTS"), session.qualify(tokens.name())
        self.account.catalog.require_schema(*name[:2])
        definition = Definition(kind, name, self.account.now(), session.role)
        read_rest(definition)
        definition.comment = tokens.options().get("COMMENT")
        tokens.end()
        if old := self.definitions.get((kind, name)):
            if lenient:
                return Result.status(f"{name.name} already exists, statement succeeded.")
            if "OR REPLACE" not in statement.modifiers:
                raise errors.exists(str(name))
            self.require_unused(old)
        self.definitions[kind, name] = definition
        self.account.family(Privileges).own(session, (kind, name))
        return Result.status(f"{kind.capitalize()} {name.name} successfully created.")

    def remove(self, statement: Statement, kind: str) -> Result:
        tokens = statement.tokens
        lenient, start = tokens.accept("IF EXISTS"), tokens.position
        if lenient and (kind, statement.session.qualify(tokens.name())) not in self.definitions:
            return Result.status("Drop statement executed successfully.")
        tokens.position = start
        found = self.owned(statement, kind)
        tokens.end()
        self.require_unused(found)
        del self.definitions[kind, found.name]
        return Result.status(f"{found.name.name} successfully dropped.")

    def listing(self, statement: Statement, kind: str, extra: str, value: Callable[[Definition], str | None]) -> Result:
        tokens, session = statement.tokens, statement.session
        pattern, place = like(statement), within(statement)
        tokens.end()
        reaches = self.account.family(Privileges).reaches
        rows = [
            {"created_on": one.created, extra: value(one)}
            | dict(zip(_LISTED, (name.name, *name[:2], one.owner, one.comment or ""), strict=True))
            for (its_kind, name), one in sorted(self.definitions.items())
            if its_kind == kind and name[: len(place)] == place and pattern.fullmatch(name.name)
            if reaches(session, *name[:2]) and (kind == "TAG" or self.may_apply(statement, one))
        ]
        return Result.of({"created_on": t.LTZ, **_LISTED, extra: t.TEXT}, rows)


def column_clauses(
    statement: Statement, table: Table, actions: tuple[str, ...], read: Callable[[Column, str], T]
) -> list[T] | None:
    """`MODIFY COLUMN a <action> ..., COLUMN b <action> ...`, or None if the statement has another form."""
    tokens = statement.tokens
    start = tokens.position
    ours = tokens.accept("ALTER", "MODIFY")
    first = tokens.position
    tokens.accept("COLUMN")
    tokens.position += 1
    if not (ours and tokens.peek(*actions)):
        tokens.position = start
        return None
    tokens.position = first
    clauses: list[T] = []
    while not clauses or tokens.accept(","):
        tokens.accept("COLUMN")
        clauses.append(read(table.column(tokens.identifier()), tokens.expect(*actions)))
    tokens.end()
    return clauses


def information_function(call: Call) -> str | None:
    """The bare name of a table function of INFORMATION_SCHEMA."""
    *qualifiers, name = call.name.split(".")
    return name if qualifiers[-1:] == ["INFORMATION_SCHEMA"] else None


def table_named(call: Call, text: str, domain: str = "TABLE") -> Table:
    """The table that a function is asked about, which the role must have some privilege on."""
    if domain.upper() not in ("TABLE", "VIEW"):
        raise errors.unsupported(f"{call.name} for the domain {domain}")
    statement = call.compiler.statement
    table = statement.session.table(statement.session.qualify(parse_name(text)), "Table")
    if not statement.account.family(Privileges).holds(statement.session, None, ("TABLE", table.id)):
        raise errors.missing("Table", str(table.name))
    return table


def references(names: str, rows: Iterable[Iterable[Any]], types: Mapping[str, t.Type] | None = None) -> Relation:
    """Rows of a reference function. A column is text unless `types` says otherwise."""
    columns = [Column(name, (types or {}).get(name, t.TEXT)) for name in names.split()]
    return relation_of(Result(columns, [list(row) for row in rows]))
