"""CREATE and DROP of tables and views."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlglot import exp

from .. import datatypes as t
from .. import errors, history, past
from ..catalog import COLLATION, RETENTION, Column, Name, Table, generated, shown
from ..family import Family, claims
from ..results import Result
from ..sql.queries import renamed
from ..statement import Statement
from ..tokens import Tokens
from ..transactions import Run
from .columns import read_check, read_generation, require_allowed, start_sequence, validate
from .error_tables import error_table_for
from .inserts import feed_of
from .rows import Row

TABLE_OPTIONS = {"COMMENT", COLLATION, RETENTION, "MAX_DATA_EXTENSION_TIME_IN_DAYS", "CHANGE_TRACKING"}
_AFTER_DEFAULT = (",", "NOT NULL", "COMMENT", "PRIMARY KEY", "UNIQUE", "CONSTRAINT", "CHECK")
_KEY_PROPERTIES = ("NOT ENFORCED", "RELY", "NORELY")
# It puts the first rows in a new table, and says how many.
Fill = Callable[[Run], int]


def declared_type(statement: Statement) -> t.Type:
    sized = statement.tokens.word(1) == "("
    kind = statement.tokens.data_type(statement.parameters["TIMESTAMP_TYPE_MAPPING"])
    return kind if sized else statement.account.behavior.unsized(kind)


def column_definition(statement: Statement, table: Table) -> Column:
    """``name [type] [DEFAULT x | IDENTITY | AS (x)] [NOT NULL] [PRIMARY KEY] [CHECK (x)] [COMMENT 'x']``."""
    tokens = statement.tokens
    column = Column(tokens.identifier(), t.NULL, slot=generated("c"))
    require_allowed(column.name)
    if not tokens.peek(",", ")", "COMMENT"):
        column.type = declared_type(statement)
    while not tokens.done and not tokens.peek(",", ")"):
        if word := tokens.accept("NOT NULL", "NULL"):
            column.nullable = word == "NULL"
        elif tokens.accept("DEFAULT"):
            column.default = tokens.until(*_AFTER_DEFAULT)
            if Tokens(column.default).parse().find(exp.Column):
                raise errors.unsupported("a default that uses a column or a sequence")
            statement.compiler.snippet(column.default)
        elif tokens.accept("COLLATE"):
            column.type = t.collated(column.type, tokens.string())
        elif tokens.accept("COMMENT"):
            column.comment = tokens.string()
        elif key := tokens.accept("PRIMARY KEY", "UNIQUE"):
            column.key, column.nullable = key, column.nullable and key == "UNIQUE"
        elif tokens.accept("REFERENCES"):
            _references(tokens)
        elif check := read_check(tokens):
            table.checks[check.name] = check.condition
        elif not (read_generation(statement, column) or tokens.accept(*_KEY_PROPERTIES)):
            raise errors.unsupported(f"{tokens.word()} in a column's definition")
    return column


def settle_collation(statement: Statement, table: Table, column: Column) -> None:
    """A new text column that names no collation takes the default of its table, schema or database."""
    kind, known = column.type, statement.account.catalog
    if kind.kind == "VARCHAR" and not (kind.explicit or kind.collation):
        containers = known.schemas[table.name[:2]], known.databases[table.name.database]
        defaults = table.options.get(COLLATION), *(container.collation for container in containers)
        kind = t.collated(kind, next((default for default in defaults if default is not None), ""))
    column.type = replace(kind, explicit=False)


def _references(tokens: Tokens) -> None:
    tokens.name()
    if tokens.peek("("):
        tokens.items(tokens.identifier)


def constraint(tokens: Tokens) -> tuple[str, list[str]] | None:
    """A table's key, which like Snowflake's is recorded and not enforced."""
    if tokens.accept("CONSTRAINT"):
        tokens.identifier()
    kind = tokens.accept("PRIMARY KEY", "UNIQUE", "FOREIGN KEY")
    if not kind:
        return None
    names = tokens.items(tokens.identifier)
    if tokens.accept("REFERENCES"):
        _references(tokens)
    while tokens.accept(*_KEY_PROPERTIES):
        pass
    return kind, names


def add_key(table: Table, kind: str, names: list[str]) -> None:
    for column in map(table.column, names):
        column.key, column.nullable = kind, column.nullable and kind != "PRIMARY KEY"


_ICEBERG_OPTIONS = {"CATALOG", "EXTERNAL_VOLUME", "BASE_LOCATION"}


def check_retention(statement: Statement, options: dict[str, Any], *, permanent: bool = True) -> None:
    days = options.get(RETENTION, 0)
    if type(days) is not int or days < 0 or (days > 1 and not permanent):
        raise errors.compilation(1008, f"invalid value [{days}] for parameter '{RETENTION}'", "22023")
    limit = statement.account.behavior.longest_retention
    if days > limit:
        raise errors.compilation(1048, f"Exceeds maximum allowable retention time ({limit} day(s)).", "22023")


def set_options(statement: Statement, table: Table, options: dict[str, Any]) -> None:
    check_retention(statement, options, permanent=table.kind == "TABLE")
    if unknown := options.keys() - TABLE_OPTIONS - (_ICEBERG_OPTIONS if "ICEBERG" in table.options else set()):
        raise errors.unsupported(f"the table property {min(unknown)}")
    table.comment = options.pop("COMMENT", table.comment)
    table.options |= options


_TO_DATE = r"(?i)\bTO_DATE\((\w+)\)"


def cluster_keys(tokens: Tokens) -> str:
    """Snowflake shows expressions in words of its own. Of those rewritings, only that of TO_DATE is made here."""
    tokens.accept("LINEAR")
    keys = ", ".join(tokens.items(lambda: tokens.until(",")))
    return f"LINEAR({re.sub(_TO_DATE, lambda found: f'CAST({found[1].upper()} AS DATE)', keys)})"


def home(statement: Statement, kind: str) -> dict[Name, Table]:
    return statement.session.temporary if kind == "TEMPORARY" else statement.account.catalog.tables


class Tables(Family):
    @claims("CREATE TABLE", "CREATE VIEW")
    def create(self, statement: Statement) -> Result:
        tokens, modifiers = statement.tokens, statement.modifiers
        noun = tokens.word(-1).title()
        optional = tokens.accept("IF NOT EXISTS")
        if optional and "OR REPLACE" in modifiers:
            raise errors.compilation(2, "options IF NOT EXISTS and OR REPLACE are incompatible.", "0A000")
        name = statement.session.qualify(tokens.name())
        self.account.catalog.require_schema(name.database, name.schema)
        kind = next((kind for kind in ("TEMPORARY", "TRANSIENT") if kind in modifiers), noun.upper())
        tables = home(statement, kind)
        if optional and name in tables:
            return Result.status(f"{name.name} already exists, statement succeeded.")
        self._check_free(statement, tables.get(name), noun)
        table = Table(name, [], self.account.stamp(), statement.session.role, kind)
        table.history_since = table.created
        if "ICEBERG" in modifiers:
            table.options["ICEBERG"] = True
        fill = self._define(statement, table, noun)
        if table.query is None:
            self._store(statement, table, fill)
        while old := tables.get(name):
            if optional or "OR REPLACE" not in modifiers:
                # Another session was quicker.
                self._erase(statement, table)
                if optional:
                    return Result.status(f"{name.name} already exists, statement succeeded.")
                raise errors.exists(name.name)
            self.drop(statement, old, table)
            if tables.get(name) is table:
                break
        tables[name] = table
        for family in self.account.families:
            family.created(table)
        return Result.status(f"{noun} {name.name} successfully created.")

    def _check_free(self, statement: Statement, old: Table | None, noun: str) -> None:
        if old is None:
            return
        if "OR REPLACE" not in statement.modifiers or (old.query is None) != (noun == "Table"):
            raise errors.exists(old.name.name)
        statement.authorize("OWNERSHIP", old)

    def _define(self, statement: Statement, table: Table, noun: str) -> Fill | None:
        """Read the rest of the statement into the table."""
        tokens, fill, way = statement.tokens, None, None
        self._properties(statement, table)
        if tokens.peek("("):
            items = tokens.items(lambda: self._item(statement, table))
            table.columns = [item for item in items if isinstance(item, Column)]
            for key in (item for item in items if isinstance(item, tuple)):
                add_key(table, *key)
        elif way := tokens.accept("LIKE", "CLONE"):
            model = statement.session.table(statement.session.qualify(tokens.name()), "Object")
            table.columns, table.cluster_by = [replace(column) for column in model.columns], model.cluster_by
            if way == "CLONE":
                fill = self._clone(statement, table, model)
            for column in table.columns:
                # A clone shares the sequence, so that it goes on from the numbers that it holds.
                if way == "LIKE" and column.sequence:
                    start_sequence(statement, column)
            table.checks = dict(model.checks)
        self._properties(statement, table)
        if noun == "View" or not tokens.done:
            tokens.expect("AS")
            fill = self._from_query(statement, table, noun)
        for column in table.columns if noun == "Table" and not way else ():
            settle_collation(statement, table, column)
        if not table.columns or any(column.type == t.NULL for column in table.columns):
            raise errors.compilation(1003, "every column needs a data type.")
        name, count = Counter(column.name for column in table.columns).most_common(1)[0]
        if count > 1:
            raise errors.compilation(2025, f"duplicate column name '{shown(name)}'", "42601")
        validate(statement.compiler, table)
        return fill

    def _item(self, statement: Statement, table: Table) -> Column | tuple[str, list[str]] | None:
        if check := read_check(statement.tokens):
            table.checks[check.name] = check.condition
            return None
        return constraint(statement.tokens) or column_definition(statement, table)

    def _clone(self, statement: Statement, table: Table, model: Table) -> Fill:
        tokens, compiler = statement.tokens, statement.compiler
        statement.authorize("SELECT", model)
        compiler.reads.append(model)
        table.comment, table.options = model.comment, dict(model.options)
        if word := tokens.accept("AT", "BEFORE"):
            tokens.expect("(")
            kind = tokens.identifier()
            tokens.expect("=>")
            clause = exp.HistoricalData(this=word, kind=kind, expression=Tokens(tokens.until()).parse())
            tokens.expect(")")
            compiler.moment = past.moment(compiler, clause)
        sql = f"INSERT INTO {table.into} SELECT {model.slots} FROM {past.rows(compiler, model)}"
        return lambda run: int(run(sql)[0][0])

    def _properties(self, statement: Statement, table: Table) -> None:
        tokens = statement.tokens
        while True:
            options = tokens.options()
            if options.pop("ERROR_LOGGING", False):
                table.errors = error_table_for(table)
            set_options(statement, table, options)
            if tokens.accept("CLUSTER BY"):
                table.cluster_by = cluster_keys(tokens)
            elif word := tokens.peek("COPY GRANTS", "WITH", "TAG", "USING TEMPLATE"):
                raise errors.unsupported(f"{word} in CREATE TABLE or CREATE VIEW")
            else:
                return

    def _from_query(self, statement: Statement, table: Table, noun: str) -> Fill | None:
        tokens, compiler = statement.tokens, statement.compiler
        start = tokens.position
        tree = tokens.parse()
        if noun == "View":
            compiler.views.append(table)
        relation = renamed(compiler.query(tree), [column.name for column in table.stored_columns], table.name.name)
        if not table.columns:
            _require_names(tree)
            table.columns = [Column(column.name, t.NULL, slot=generated("c")) for column in relation.columns]
        for column, output in zip(table.stored_columns, relation.columns, strict=True):
            require_allowed(column.name)
            if column.type == t.NULL:
                column.type = t.TEXT if output.type == t.NULL else output.type
        if noun == "View":
            table.query = tokens.text(start)
            return None
        statement.require_warehouse()
        feed, values = feed_of(compiler, relation)
        row = Row(compiler, table, table.stored_columns, values)
        return lambda run: row.insert(run, feed)

    def _store(self, statement: Statement, table: Table, fill: Fill | None) -> None:
        with statement.unlocked(), statement.writing(locks=[table]) as run:
            for sql in history.creation(table):
                run(sql)
            if fill:
                statement.record.rows_inserted = fill(run)

    def _erase(self, statement: Statement, table: Table) -> None:
        with statement.writing(locks=[table]) as run:
            run(self.account.history.erasure(table))

    def drop(self, statement: Statement, table: Table, successor: Table | None = None) -> None:
        """Remove a table once its writers have finished, putting ``successor`` in its place in the same step."""
        tables, catalog = home(statement, table.kind), self.account.catalog
        days = catalog.retention(table) if table.has_history else 0
        with statement.writing(locks=[table]) as run:
            if tables.get(table.name) is not table:
                return
            if successor:
                tables[table.name] = successor
            else:
                del tables[table.name]
            if days:
                catalog.dropped[table] = self.account.now() + timedelta(days=days)
                return
            self.account.save()
            run(self.account.history.erasure(table))
        for family in self.account.families:
            family.dropped(table)

    @claims("DROP TABLE", "DROP VIEW")
    def drop_table(self, statement: Statement) -> Result:
        tokens, session = statement.tokens, statement.session
        noun = tokens.word(-1)
        optional = tokens.accept("IF EXISTS")
        name = session.qualify(tokens.name())
        tokens.accept("CASCADE", "RESTRICT")
        tokens.end()
        if optional and not session.find_table(name):
            self.account.catalog.require_schema(name.database, name.schema)
            return Result.status(f"Drop statement executed successfully ({name.name} already dropped).")
        table = session.table(name, noun.title())
        found = "TABLE" if table.query is None else "VIEW"
        if found != noun:
            raise errors.compilation(2203, f"Object found is of type '{found}', not specified type '{noun}'.", "42601")
        statement.authorize("OWNERSHIP", table)
        self.drop(statement, table)
        return Result.status(f"{name.name} successfully dropped.")


def _require_names(tree: exp.Expr) -> None:
    for item in tree.selects if isinstance(tree, exp.Query) else ():
        if not isinstance(item, exp.Alias | exp.Column | exp.Star | exp.Parameter | exp.Dot):
            raise errors.compilation(2022, "Missing column specification", "42601")
