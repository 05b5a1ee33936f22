"""Databases, schemas and warehouses."""

from __future__ import annotations

from typing import Any

from .. import errors
from ..catalog import COLLATION, RETENTION, Container, shown
from ..family import Family, claims
from ..results import Result
from ..statement import Statement
from .privileges import Privileges
from .roles import denied
from .tables import Tables, check_retention


class Containers(Family):
    def _locate(self, statement: Statement, noun: str) -> tuple[dict[Any, Container], Any, str]:
        """Read a name: where such objects are kept, its key there, and its last part."""
        catalog, parts = self.account.catalog, statement.tokens.name()
        if noun == "DATABASE" and parts == ["ROLE"] and not statement.tokens.done:
            raise errors.unsupported("database roles")
        if noun != "SCHEMA":
            if len(parts) > 1:
                raise errors.syntax(".")
            return catalog.databases if noun == "DATABASE" else catalog.warehouses, parts[0], parts[0]
        name = statement.session.qualify(parts, 2)
        catalog.require_schema(name.database)
        return catalog.schemas, (name.database, name.schema), name.schema

    @claims("CREATE DATABASE", "CREATE SCHEMA", "CREATE WAREHOUSE")
    def create(self, statement: Statement) -> Result | None:
        tokens, session = statement.tokens, statement.session
        noun, optional = tokens.word(-1), tokens.accept("IF NOT EXISTS")
        registry, key, name = self._locate(statement, noun)
        tokens.accept("WITH")
        options = tokens.options()
        check_retention(statement, options)
        container = Container(self.account.now(), session.role, options.get("COMMENT"), options.get(RETENTION))
        container.collation = options.get(COLLATION)
        if not tokens.done:
            return None
        if key in registry:
            if optional:
                return Result.status(f"{name} already exists, statement succeeded.")
            if "OR REPLACE" not in statement.modifiers:
                raise errors.exists(name)
            self._empty(statement, noun, key)
        registry[key] = container
        # As in Snowflake, what was created becomes the session's current one.
        if noun == "DATABASE":
            self.account.catalog.schemas[name, "PUBLIC"] = Container(container.created, session.role)
            session.use(name, "PUBLIC")
        elif noun == "SCHEMA":
            session.use(*key)
        else:
            session.warehouse = name
        return Result.status(f"{noun.title()} {name} successfully created.")

    @claims("ALTER DATABASE", "ALTER SCHEMA")
    def alter(self, statement: Statement) -> Result | None:
        tokens = statement.tokens
        noun, optional = tokens.word(-1), tokens.accept("IF EXISTS")
        registry, key, name = self._locate(statement, noun)
        action, option = tokens.accept("SET", "UNSET"), tokens.accept(RETENTION, COLLATION)
        if not (action and option):
            return None
        options = {option: tokens.value()} if action == "SET" and tokens.expect("=") else {}
        tokens.end()
        check_retention(statement, options)
        if key in registry:
            securable = (noun, key if noun == "SCHEMA" else (key,))
            if not self.account.family(Privileges).holds(statement.session, "MODIFY", securable):
                raise denied(noun, name)
            self.account.history.expire(self.account.catalog.tables.values())
            setattr(registry[key], "retention" if option == RETENTION else "collation", options.get(option))
        elif not optional:
            raise errors.missing(noun.title(), shown(*key) if noun == "SCHEMA" else shown(name))
        return Result.status()

    @claims("DROP DATABASE", "DROP SCHEMA", "DROP WAREHOUSE")
    def drop(self, statement: Statement) -> Result:
        tokens = statement.tokens
        noun, optional = tokens.word(-1), tokens.accept("IF EXISTS")
        registry, key, name = self._locate(statement, noun)
        tokens.accept("CASCADE", "RESTRICT")
        tokens.end()
        if key not in registry:
            if optional:
                return Result.status(f"Drop statement executed successfully ({name} already dropped).")
            raise errors.missing(noun.title(), shown(*key) if noun == "SCHEMA" else shown(name))
        self._empty(statement, noun, key)
        registry.pop(key, None)
        return Result.status(f"{name} successfully dropped.")

    def _empty(self, statement: Statement, noun: str, key: Any) -> None:
        schemas = self.account.catalog.schemas
        for schema in [schema for schema in schemas if schema == key or (noun == "DATABASE" and schema[0] == key)]:
            for table in statement.session.tables():
                if table.name[:2] == schema:
                    self.account.family(Tables).drop(statement, table)
            del schemas[schema]
            for family in self.account.families:
                family.schema_dropped(*schema)
