"""CREATE, DROP and SHOW for a kind of schema object that a family keeps in a dict."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from .. import errors
from ..catalog import Name
from ..results import Result
from ..statement import Statement
from ..tokens import Tokens
from .metadata import like, within

T = TypeVar("T")


def created(statement: Statement, kind: str, objects: dict[Name, T], read: Callable[[Name], T]) -> Result:
    """``[IF NOT EXISTS] name``, then whatever ``read`` takes to make the object."""
    tokens = statement.tokens
    optional, name = tokens.accept("IF NOT EXISTS"), statement.session.qualify(tokens.name())
    statement.account.catalog.require_schema(name.database, name.schema)
    if name in objects and "OR REPLACE" not in statement.modifiers:
        if not optional:
            raise errors.exists(str(name))
        return Result.status(f"{name.name} already exists, statement succeeded.")
    new = read(name)
    tokens.end()
    objects[name] = new
    return Result.status(f"{kind} {name.name} successfully created.")


def dropped(statement: Statement, kind: str, objects: dict[Name, T], check: Callable[[Name, Tokens], object]) -> Result:
    """``[IF EXISTS] name``. ``check`` is called if the object exists, and reads the rest."""
    tokens = statement.tokens
    optional, name = tokens.accept("IF EXISTS"), statement.session.qualify(tokens.name())
    if name not in objects:
        if not optional:
            raise errors.missing(kind, str(name))
        return Result.status(f"Drop statement executed successfully ({name.name} already dropped).")
    check(name, tokens)
    tokens.end()
    del objects[name]
    return Result.status(f"{name.name} successfully dropped.")


def listed(statement: Statement, objects: dict[Name, T]) -> list[tuple[Name, T]]:
    """``[LIKE 'pattern'] [IN ...]``."""
    pattern, scope = like(statement), within(statement)
    statement.tokens.end()
    return [
        item for item in sorted(objects.items()) if item[0][: len(scope)] == scope and pattern.fullmatch(item[0].name)
    ]


def forget_schema(objects: dict[Name, T], database: str, schema: str) -> None:
    for name in [name for name in objects if name[:2] == (database, schema)]:
        del objects[name]
