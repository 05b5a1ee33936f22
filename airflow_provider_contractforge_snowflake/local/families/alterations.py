"""ALTER TABLE, ALTER VIEW and COMMENT."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from .. import datatypes as t
from .. import errors
from ..catalog import RETENTION, Column, Name, Table, shown
from ..family import Family, claims
from ..results import Result
from ..sql.values import Expr
from ..statement import Statement
from ..tokens import Tokens
from .columns import require_allowed, require_unused, validate
from .rows import default_of
from .tables import (
    add_key,
    cluster_keys,
    column_definition,
    constraint,
    declared_type,
    home,
    set_options,
    settle_collation,
)

_COLUMN_FORMS = ("ALTER", "MODIFY", "RENAME COLUMN", "DROP", "ADD")


def _check_type_change(column: Column, new: t.Type) -> None:
    old, reason = column.type, ""
    if old.kind == new.kind == "VARCHAR" and old.collation != new.collation:
        change = f'cannot change column {shown(column.name)} from type "{old}" to "{new}"'
        raise errors.compilation(40053, f"{change} because they have incompatible collations.", "22000")
    if old != new and old.kind == new.kind and old.is_structured:
        raise errors.unsupported("changing a structured type")
    if old.kind == new.kind == "NUMBER" and old.scale != new.scale:
        reason = " because changing the scale of a number is not supported."
    elif old.kind == new.kind == "VARCHAR" and new.length < old.length:
        reason = " because reducing the byte-length of a varchar is not supported."
    elif old == new or old.kind == new.kind in {"NUMBER", "VARCHAR"}:
        return
    message = f"cannot change column {shown(column.name)} from type {old} to {new}{reason}"
    raise errors.compilation(40050 if reason else 2108, message, "22000")


class Alterations(Family):
    @claims("ALTER TABLE", "ALTER ICEBERG TABLE", "ALTER VIEW")
    def alter(self, statement: Statement) -> Result:
        tokens, session = statement.tokens, statement.session
        as_iceberg = tokens.word(-2) == "ICEBERG"
        optional = tokens.accept("IF EXISTS")
        name = session.qualify(tokens.name())
        if optional and not session.find_table(name):
            return Result.status()
        table, start = session.table(name), tokens.position
        if "ICEBERG" in table.options and not as_iceberg:
            advice = "Iceberg tables should use ALTER ICEBERG TABLE commands."
            raise errors.compilation(91367, f"The table {name.name} is an Iceberg table. {advice}", "42601")
        table.altered = self.account.now()
        for family in self.account.families:
            if result := family.alter_table(statement, table):
                return result
            tokens.position = start
        statement.authorize("OWNERSHIP", table)
        # Its retention may change, also by a move to another schema.
        self.account.history.expire([table])
        if form := tokens.accept("RENAME TO", "SWAP WITH"):
            self._rename(statement, table, session.qualify(tokens.name()), swap=form == "SWAP WITH")
        elif not self._property(statement, table):
            self._alter_columns(statement, table)
        tokens.end()
        return Result.status()

    def _property(self, statement: Statement, table: Table) -> bool:
        tokens = statement.tokens
        if tokens.word(2) == "=" and tokens.accept("SET"):
            set_options(statement, table, tokens.options())
        elif tokens.accept(f"UNSET {RETENTION}"):
            table.options.pop(RETENTION, None)
        elif tokens.accept("UNSET COMMENT"):
            table.comment = None
        elif tokens.accept("CLUSTER BY"):
            table.cluster_by = cluster_keys(tokens)
        elif tokens.accept("DROP CLUSTERING KEY"):
            table.cluster_by = ""
        elif tokens.peek("ADD CONSTRAINT", "ADD PRIMARY KEY", "ADD UNIQUE", "ADD FOREIGN KEY"):
            tokens.expect("ADD")
            if key := constraint(tokens):
                add_key(table, *key)
        elif tokens.peek("ADD ROW ACCESS", "DROP ROW ACCESS", "ADD DATA METRIC") or not tokens.peek(*_COLUMN_FORMS):
            raise errors.unsupported(f"ALTER TABLE ... {tokens.word()} {tokens.word(1)}")
        else:
            return False
        return True

    def _rename(self, statement: Statement, table: Table, name: Name, *, swap: bool) -> None:
        statement.tokens.end()
        tables, moves = home(statement, table.kind), {table: name}
        self.account.catalog.require_schema(name.database, name.schema)
        if swap:
            other = statement.session.table(name)
            statement.authorize("OWNERSHIP", other)
            if (table.kind == "TEMPORARY") != (other.kind == "TEMPORARY"):
                raise errors.compilation(
                    2, "A temporary table cannot be swapped with a permanent or transient one.", "0A000"
                )
            moves[other] = table.name
        elif name in tables:
            raise errors.exists(name.name)
        self.account.history.expire(moves)
        with statement.writing(locks=moves):
            before = {moved: moved.name for moved in moves}
            for moved, new in moves.items():
                moved.name, tables[new] = new, moved
            if not swap:
                del tables[before[table]]
        for moved, old in before.items():
            for family in self.account.families:
                family.renamed(moved, old)

    def _alter_columns(self, statement: Statement, table: Table) -> None:
        """Work on a draft, so that a statement that fails changes nothing."""
        tokens = statement.tokens
        form = tokens.expect(*_COLUMN_FORMS)
        with statement.writing(locks=[table]) as run:
            draft = replace(table, columns=[replace(column) for column in table.columns], checks=dict(table.checks))
            change = {"ADD": self._add, "DROP": self._drop, "RENAME COLUMN": self._rename_column}.get(
                form, self._modify
            )
            bracketed = tokens.accept("(")
            steps = change(statement, draft)
            while tokens.accept(","):
                steps += change(statement, draft)
            if bracketed:
                tokens.expect(")")
            tokens.end()
            if steps and table.query is not None:
                raise errors.unsupported("changing the columns of a view")
            if draft.checks != table.checks:
                raise errors.unsupported("a CHECK constraint in ADD COLUMN")
            validate(statement.compiler, draft)
            if not draft.columns:
                raise errors.compilation(2073, "Cannot drop all the columns of a table.", "42601")
            for name in [table.id, *self.account.history.parts(table)]:
                for step in steps:
                    run(f"ALTER TABLE {name} {step}")
            table.columns = draft.columns

    def _add(self, statement: Statement, table: Table) -> list[str]:
        tokens = statement.tokens
        tokens.accept("COLUMN")
        optional = tokens.accept("IF NOT EXISTS")
        column = column_definition(statement, table)
        if column.type == t.NULL:
            raise tokens.error()
        if any(other.name == column.name for other in table.columns):
            if optional:
                return []
            raise errors.compilation(1430, f"column '{shown(column.name)}' already exists", "42601")
        if column.sequence and statement.fetch(f"SELECT 1 FROM {table.id} LIMIT 1"):
            message = (
                f"Cannot add column '{column.name}' with non-constant default to non-empty table '{table.name.name}'."
            )
            raise errors.compilation(2263, message, "22000")
        default = None if column.sequence else column.default
        if default and Tokens(default).parse().find(exp.Anonymous, exp.CurrentTimestamp, exp.CurrentDate):
            raise errors.compilation(2263, f"Invalid column default expression [{column.default}]", "22000")
        if not column.nullable and not column.default and statement.fetch(f"SELECT 1 FROM {table.id} LIMIT 1"):
            message = (
                f"Non-nullable column '{column.name}' cannot be added to non-empty table '{table.name.name}' "
                "unless it has a non-null default value."
            )
            raise errors.compilation(1140, message, "42601")
        settle_collation(statement, table, column)
        table.columns.append(column)
        step = f"ADD COLUMN {column.slot} {column.type.storage}"
        value = statement.compiler.cast(default_of(statement.compiler, column), column.type)
        return [f"{step} DEFAULT ({value.sql})" if default else step]

    def _drop(self, statement: Statement, table: Table) -> list[str]:
        tokens = statement.tokens
        tokens.accept("COLUMN")
        optional, name = tokens.accept("IF EXISTS"), tokens.identifier()
        if optional and all(column.name != name for column in table.columns):
            return []
        column = table.column(name)
        require_unused(table, column, "drop")
        table.columns.remove(column)
        return [f"DROP COLUMN {column.slot}"]

    def _rename_column(self, statement: Statement, table: Table) -> list[str]:
        column = table.column(statement.tokens.identifier())
        statement.tokens.expect("TO")
        name = statement.tokens.identifier()
        if any(other.name == name for other in table.columns):
            raise errors.exists(name)
        require_allowed(name)
        require_unused(table, column, "rename")
        column.name = name
        return []

    def _modify(self, statement: Statement, table: Table) -> list[str]:
        tokens = statement.tokens
        tokens.accept("COLUMN")
        column = table.column(tokens.identifier())
        if tokens.accept("COMMENT"):
            column.comment = tokens.string()
        elif tokens.accept("UNSET COMMENT"):
            column.comment = None
        elif tokens.accept("DROP DEFAULT"):
            column.default = column.sequence = None
        elif tokens.accept("DROP NOT NULL"):
            column.nullable = True
        elif tokens.accept("SET NOT NULL", "NOT NULL"):
            offending = "true" if column.type.is_json else f"{column.slot} IS NULL"
            if statement.fetch(f"SELECT 1 FROM {table.id} WHERE {offending} LIMIT 1"):
                raise errors.compilation(
                    2264, f"column '{column.name}' contains null values. Not null constraint cannot be added.", "22000"
                )
            column.nullable = False
        elif tokens.accept("SET DATA TYPE", "TYPE") or not tokens.peek("SET", "UNSET"):
            return self._retype(statement, table, column)
        else:
            raise errors.unsupported(f"ALTER COLUMN ... {tokens.word()} {tokens.word(1)}")
        return []

    def _retype(self, statement: Statement, table: Table, column: Column) -> list[str]:
        new = replace(declared_type(statement), explicit=False)
        _check_type_change(column, new)
        converted = statement.compiler.cast(Expr(column.slot, column.type), new).sql
        column.type = new
        if converted == column.slot:
            return []
        # The current rows must fit the new type. Earlier ones need not.
        statement.fetch(f"SELECT count({converted}) FROM {table.id}")
        return [f"ALTER {column.slot} TYPE {new.storage} USING TRY_CAST({column.slot} AS {new.storage})"]

    @claims("COMMENT")
    def comment(self, statement: Statement) -> Result | None:
        tokens, session = statement.tokens, statement.session
        optional = tokens.accept("IF EXISTS")
        tokens.expect("ON")
        kind = tokens.accept("TABLE", "VIEW", "COLUMN")
        if not kind:
            return None
        parts = tokens.name()
        tokens.expect("IS")
        text = tokens.string()
        tokens.end()
        name = session.qualify(parts[:-1] if kind == "COLUMN" else parts)
        if session.find_table(name) or not optional:
            table = session.table(name)
            statement.authorize("OWNERSHIP", table)
            (table.column(parts[-1]) if kind == "COLUMN" else table).comment = text
        return Result.status()
