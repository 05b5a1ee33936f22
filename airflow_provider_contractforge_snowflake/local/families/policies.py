"""Masking and row access policies. They apply to every read and every DML target, the owner's included."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import datatypes as t
from .. import errors
from ..catalog import Column, Name, Table
from ..family import claims
from ..results import Result
from ..sql.compiler import Compiler
from ..sql.values import Expr, Relation, constant
from ..tokens import parse_name, split
from .attachable import Attachable, Definition, column_clauses, information_function, references, table_named
from .roles import denied
from .tags import Tags

if TYPE_CHECKING:
    from ..sql.calls import Call
    from ..statement import Statement

MASKING, ROW_ACCESS = "MASKING POLICY", "ROW ACCESS POLICY"
_REFERENCES = (
    "POLICY_DB POLICY_SCHEMA POLICY_NAME POLICY_KIND REF_DATABASE_NAME REF_SCHEMA_NAME REF_ENTITY_NAME "
    "REF_ENTITY_DOMAIN REF_COLUMN_NAME REF_ARG_COLUMN_NAMES TAG_DATABASE TAG_SCHEMA TAG_NAME POLICY_STATUS"
)


class Attachment(NamedTuple):
    """A policy and the slots of its arguments. A table's are kept by masked slot, and the row policy under None."""

    policy: Definition
    slots: list[str]
    tag: Definition | None = None


def _kind(statement: Statement) -> str:
    kind = MASKING if "MASKING" in statement.tokens.text().upper().split()[-2:] else ROW_ACCESS
    statement.account.behavior.require_enterprise(kind)
    return kind


def _refusal(message: str) -> errors.SqlError:
    return errors.SqlError(3549, message, "23505")


class Policies(Attachable):
    @claims(f"CREATE {MASKING}", f"CREATE {ROW_ACCESS}")
    def create(self, statement: Statement) -> Result:
        tokens = statement.tokens

        def read_rest(policy: Definition) -> None:
            tokens.expect("AS")
            policy.arguments = dict(tokens.items(lambda: (tokens.identifier(), tokens.data_type())))
            tokens.expect("RETURNS")
            policy.returns = tokens.data_type()
            first = next(iter(policy.arguments.values()), t.NULL)
            if policy.returns.kind != (first.kind if policy.kind == MASKING else "BOOLEAN"):
                raise errors.compilation(
                    3547, f"The return type {policy.returns} does not fit this {policy.kind.lower()}."
                )
            self._read_body(statement, policy)

        return self.define(statement, _kind(statement), read_rest)

    def find(self, statement: Statement, kind: str, name: Name | None = None) -> Definition:
        self.account.behavior.require_enterprise(kind)
        return super().find(statement, kind, name)

    def _read_body(self, statement: Statement, policy: Definition) -> None:
        statement.tokens.expect("->")
        body = statement.tokens.until("COMMENT =")
        _evaluate(
            statement.compiler, replace(policy, body=body), [constant(None, kind) for kind in policy.arguments.values()]
        )
        policy.body = body

    @claims(f"ALTER {MASKING}", f"ALTER {ROW_ACCESS}")
    def alter(self, statement: Statement) -> Result:
        policy = self.owned(statement, _kind(statement))
        if not statement.tokens.accept("SET BODY"):
            raise errors.unsupported(f"this form of ALTER {policy.kind}")
        self._read_body(statement, policy)
        statement.tokens.end()
        return Result.status()

    @claims(f"DROP {MASKING}", f"DROP {ROW_ACCESS}")
    def drop(self, statement: Statement) -> Result:
        return self.remove(statement, _kind(statement))

    def require_unused(self, definition: Definition) -> None:
        tagged = any(definition in tag.masks for tag in self.account.family(Tags).definitions.values())
        if tagged or any(one.policy is definition for table in self._tables() for one in self.on(table).values()):
            message = "cannot be dropped/replaced as it is associated with one or more entities."
            raise errors.compilation(3531, f"Policy {definition.name.name} {message}", "23001")

    def _tables(self) -> list[Table]:
        return list(self.account.catalog.tables.values())

    @claims(*(f"{verb} {kind}" for verb in ("DESC", "DESCRIBE") for kind in (MASKING, ROW_ACCESS)))
    def describe(self, statement: Statement) -> Result:
        policy = self.find(statement, _kind(statement))
        statement.tokens.end()
        signature = ", ".join(f"{name} {kind.kind}" for name, kind in policy.arguments.items())
        row = {
            "name": policy.name.name,
            "signature": f"({signature})",
            "return_type": str(policy.returns),
            "body": policy.body,
        }
        return Result.of(dict.fromkeys(row, t.TEXT), [row])

    @claims("SHOW MASKING POLICIES", "SHOW ROW ACCESS POLICIES")
    def show(self, statement: Statement) -> Result:
        return self.listing(statement, _kind(statement), "kind", lambda policy: policy.kind.replace(" ", "_"))

    def on(self, table: Table) -> dict[str | None, Attachment]:
        """The policies in force. One set on a column wins over one that comes with a tag."""
        tags, held = self.account.family(Tags), self.attached.get(table.id, {})
        found: dict[str | None, Attachment] = {None: held[None]} if None in held else {}
        for column in table.columns if held or tags.attached else ():
            if column.slot in held:
                found[column.slot] = held[column.slot]
            elif tagged := tags.mask_of(table, column):
                found[column.slot] = Attachment(tagged[0], [column.slot], tagged[1])
        return found

    def alter_table(self, statement: Statement, table: Table) -> Result | None:
        tokens, held = statement.tokens, dict(self.attached.get(table.id, {}))
        if tokens.peek(f"ADD {ROW_ACCESS}", f"DROP {ROW_ACCESS}", "DROP ALL ROW ACCESS POLICIES"):
            self._alter_rows(statement, table, held)
        elif not column_clauses(
            statement,
            table,
            (f"SET {MASKING}", f"UNSET {MASKING}"),
            lambda column, action: self._alter_mask(statement, table, held, column, action),
        ):
            return None
        if None in held and any(slot in held for slot in held[None].slots):
            raise _refusal("A column cannot be in both a masking policy's and a row access policy's signature.")
        for before in self.attached.get(table.id, {}).values():
            if before not in held.values():
                self._require_apply(statement, before.policy, table)
        self.attached[table.id] = held
        return Result.status()

    def _require_apply(self, statement: Statement, policy: Definition, table: Table) -> None:
        if not self.may_apply(statement, policy, table):
            raise denied("table", table.name.name)

    def _attachment(self, statement: Statement, table: Table, policy: Definition, names: Sequence[str]) -> Attachment:
        self._require_apply(statement, policy, table)
        columns = [table.column(name) for name in names]
        if [column.type.kind for column in columns] != [kind.kind for kind in policy.arguments.values()]:
            message = f"The columns' data types do not match the signature of the policy {policy.name.name}."
            raise errors.compilation(3554, message, "42804")
        return Attachment(policy, [column.slot for column in columns])

    def _alter_rows(self, statement: Statement, table: Table, held: dict[str | None, Attachment]) -> None:
        tokens = statement.tokens
        if tokens.accept("DROP ALL ROW ACCESS POLICIES"):
            held.pop(None, None)
        elif tokens.accept(f"DROP {ROW_ACCESS}"):
            policy, old = self.find(statement, ROW_ACCESS), held.pop(None, None)
            if old is None or old.policy is not policy:
                raise _refusal(f"Policy {policy.name.name} is not attached to TABLE {table.name.name}.")
            if not tokens.done:
                tokens.expect(",")
        if tokens.accept(f"ADD {ROW_ACCESS}"):
            policy = self.find(statement, ROW_ACCESS)
            tokens.expect("ON")
            if None in held:
                raise _refusal(
                    f"Object {table.name.name} already has a ROW_ACCESS_POLICY. Only one is allowed at a time."
                )
            held[None] = self._attachment(statement, table, policy, tokens.items(tokens.identifier))
        tokens.end()

    def _alter_mask(
        self, statement: Statement, table: Table, held: dict[str | None, Attachment], column: Column, action: str
    ) -> None:
        tokens, old = statement.tokens, held.pop(column.slot, None)
        if action.startswith("UNSET"):
            return
        policy = self.find(statement, MASKING)
        names = tokens.items(tokens.identifier) if tokens.accept("USING") else [column.name]
        if names[:1] != [column.name]:
            raise errors.compilation(3553, "The first column of USING must be the column that is masked.")
        held[column.slot] = self._attachment(statement, table, policy, names)
        if not tokens.accept("FORCE") and old and old.policy is not policy:
            raise _refusal("Specified column already attached to another masking policy.")

    def describe_column(self, table: Table, column: Column) -> dict[str, Any] | None:
        mask = self.attached.get(table.id, {}).get(column.slot)
        return {"policy name": str(mask.policy.name)} if mask else None

    def protect(self, compiler: Compiler, table: Table, columns: dict[str, Expr]) -> Expr | None:
        if not (attachments := self.on(table)):
            return None
        names, plain, condition = {column.slot: column.name for column in table.columns}, dict(columns), None
        for slot, (policy, slots, _) in attachments.items():
            if not names.keys() >= set(slots):
                raise errors.compilation(3556, f"A column that the policy {policy.name.name} takes has been dropped.")
            value = _evaluate(compiler, policy, [plain[names[one]] for one in slots])
            if slot is None:
                condition = value
            else:
                # The column keeps its declared type, whatever the body gives.
                kind = plain[names[slot]].type
                columns[names[slot]] = Expr(compiler.cast(value, t.TEXT if kind.kind == "VARCHAR" else kind).sql, kind)
        return condition

    def scan(self, table: Table) -> dict[str, Any]:
        """The step of a plan that reads a table."""
        if None in self.on(table):
            return {"operation": "DynamicSecureView", "objects": [f'"{table.name} (+ RowAccessPolicy)"']}
        return {"operation": "TableScan", "objects": [str(table.name)]}

    def function(self, call: Call) -> Expr | None:
        if call.name != "SYSTEM$EXPLAIN_PLAN_JSON":
            return None
        compiler = Compiler(call.compiler.statement)
        compiler.query(split(call.constant(0))[0].parse())
        steps = map(self.scan, compiler.reads)
        operations = [{"id": index, **step} for index, step in enumerate([{"operation": "Result"}, *steps])]
        return constant(json.dumps({"Operations": [operations]}), t.TEXT)

    def table_function(self, call: Call) -> Relation | None:
        if information_function(call) != "POLICY_REFERENCES":
            return None
        statement, options, name = call.compiler.statement, call.options(), None
        if options.keys() == {"POLICY_NAME"}:
            tables, name = self._tables(), statement.session.qualify(parse_name(options["POLICY_NAME"]))
        elif options.keys() == {"REF_ENTITY_NAME", "REF_ENTITY_DOMAIN"}:
            tables = [table_named(call, options["REF_ENTITY_NAME"], options["REF_ENTITY_DOMAIN"])]
        else:
            raise errors.compilation(2130, "Give POLICY_NAME, or both REF_ENTITY_NAME and REF_ENTITY_DOMAIN.", "22023")
        rows = (row for table in tables for row in self._rows(statement, table) if name in (None, tuple(row[:3])))
        return references(_REFERENCES, rows)

    def _rows(self, statement: Statement, table: Table) -> Iterator[list[Any]]:
        names = {column.slot: column.name for column in table.columns}
        for slot, (policy, slots, tag) in self.on(table).items():
            if self.may_apply(statement, policy, table):
                others = [names.get(one) for one in slots if one != slot]
                columns = [slot and names[slot], json.dumps(others) if others else None]
                entity = [*table.name, "TABLE" if table.query is None else "VIEW"]
                kind = policy.kind.replace(" ", "_")
                yield [*policy.name, kind, *entity, *columns, *(tag.name if tag else [None] * 3), "ACTIVE"]


def _evaluate(compiler: Compiler, policy: Definition, values: Sequence[Expr]) -> Expr:
    """Like a view's, a body finds names in its own schema and reads with its owner's rights."""
    if any(view.name == policy.name and view.kind == policy.kind for view in compiler.views):
        raise errors.compilation(2037, f"The policy {policy.name.name} refers to a table that it protects.")
    compiler.views.append(Table(policy.name, [], policy.created, policy.owner, policy.kind))
    try:
        return compiler.snippet(policy.body, dict(zip(policy.arguments, values, strict=True)))
    finally:
        compiler.views.pop()
