"""What an environment says about where contracts run, read without the models."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..contracts.documents import as_document
from ..contracts.texts import environment_fields
from ..contracts.vocabulary import TableName, as_list
from ..errors import ContractError
from ..sql.quoting import is_quoted, new_name, quote, unquote

if TYPE_CHECKING:
    from ..contracts import Environment, EnvironmentLike

_SHAPES = {"databases": dict, "variables": dict, "schema_prefix": str, "defer_to": str, "connection": str}


@dataclass(frozen=True)
class Placement:
    """Some of an environment's `parameters.snowflake`.

    :param databases: The real name of each database, by its declared name in upper case.
    """

    databases: Mapping[str, str] = field(default_factory=dict)
    schema_prefix: str = ""
    variables: Mapping[str, Any] = field(default_factory=dict)
    defer_to: str | None = None
    accounts: tuple[str, ...] = ()
    connection: str | None = None

    @classmethod
    def of(cls, environment: EnvironmentLike | None) -> Placement:
        """That of an environment on a stage is unknown, and so places nothing."""
        if environment is None or (isinstance(environment, str) and environment.startswith("@")):
            return cls()
        given = (
            _read(environment) if isinstance(environment, Mapping | str | os.PathLike) else dict(environment.snowflake)
        )
        databases = {unquote(name).upper(): str(real) for name, real in (given.get("databases") or {}).items()}
        return cls(
            databases,
            given.get("schema_prefix") or "",
            given.get("variables") or {},
            given.get("defer_to"),
            tuple(map(str, as_list(given.get("account")))),
            given.get("connection"),
        )

    @property
    def moves(self) -> bool:
        """Whether any name may differ from the declared one."""
        return bool(self.databases or self.schema_prefix or self.defer_to)

    def database(self, declared: str) -> str:
        return self.databases.get(unquote(declared).upper(), declared)

    def schema(self, database: str, schema: str) -> tuple[str, str]:
        """A schema that the environment owns."""
        return self.database(database), self._prefixed(schema)

    def _prefixed(self, schema: str) -> str:
        if is_quoted(schema):
            return quote(self.schema_prefix.upper() + unquote(schema))
        return self.schema_prefix + schema

    def foreign(self, name: TableName) -> TableName:
        """An object that the environment only reads."""
        return name._replace(catalog=name.catalog and self.database(name.catalog))

    def own(self, name: TableName) -> TableName:
        """An object that the environment writes or consumes."""
        return self.foreign(name)._replace(schema=name.schema and self._prefixed(name.schema))

    def claims(self, account: str, connection: str | None) -> bool:
        return _account(account) in map(_account, self.accounts) or bool(connection and connection == self.connection)

    def require_connection(self, name: str | None) -> None:
        """`name` is None for a connection that has none, which only its account can vouch for."""
        if self.connection and name != self.connection and (name or not self.accounts):
            used = f"the connection {name!r}" if name else "a connection without a name"
            raise ContractError(
                f"The environment is for the connection {self.connection!r}, and this is {used}. Nothing was run. "
                "Choose that connection, or the environment that belongs to this one."
            )

    def require_account(self, account: str | None) -> None:
        """`account` is None inside a procedure, whose account was checked when it was deployed or called."""
        if self.accounts and account and _account(account) not in map(_account, self.accounts):
            raise ContractError(
                f"The environment is for the account {' or '.join(self.accounts)}, and the connection is to {account}. "
                "Nothing was run. Choose the environment that belongs to this account. If this is the same account "
                "under another name, list both names in parameters.snowflake.account."
            )


def evidence_schema(environment: Environment) -> tuple[str, str]:
    return Placement.of(environment).schema(environment.evidence.database, environment.evidence.schema_)


def same_name(first: TableName, second: TableName) -> bool:
    """Whether two declared names could be one table. A part that is left to the session could be any."""
    pairs = zip(first, second, strict=True)
    return all(not (one and other) or new_name(one).upper() == new_name(other).upper() for one, other in pairs)


def _account(name: str) -> str:
    """The connector drops the region from a locator, and Snowflake takes `-` for `_`."""
    return name.partition(".")[0].lower().replace("_", "-")


def _read(environment: Mapping[str, Any] | str | os.PathLike[str]) -> dict[str, Any]:
    document = as_document(environment, "environment")
    inside, given = environment_fields(document)
    for key in ("parameters", "snowflake"):
        inside, given = (*inside, key), given.get(key) or {}
        if not isinstance(given, dict):
            raise document.error(inside, "should be a mapping")
    for key, shape in _SHAPES.items():
        if not isinstance(given.get(key), shape | None):
            raise document.error((*inside, key), "should be a mapping" if shape is dict else "should be text")
    return given
