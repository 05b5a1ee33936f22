"""What the account holds. DuckDB knows tables and columns only by generated names, so case and renaming are ours."""

from __future__ import annotations

import re
import uuid
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from .datatypes import Type
from .errors import invalid_identifier, missing

DATABASE, SCHEMA, WAREHOUSE, ROLE, USER, ACCOUNT = "LOCAL", "PUBLIC", "COMPUTE_WH", "ACCOUNTADMIN", "LOCAL", "LOCAL"
VERSION = "9.0.0"
COLLATION = "DEFAULT_DDL_COLLATION"
RETENTION = "DATA_RETENTION_TIME_IN_DAYS"
_PLAIN = re.compile(r"[A-Z_][A-Z0-9_$]*")


def shown(*parts: str) -> str:
    """A name as Snowflake prints it: quoted only where it must be."""
    return ".".join(part if _PLAIN.fullmatch(part) else '"' + part.replace('"', '""') + '"' for part in parts)


def generated(prefix: str) -> str:
    return f"{prefix}{uuid.uuid4().hex[:12]}"


class Name(NamedTuple):
    """The full name of an object in a schema."""

    database: str
    schema: str
    name: str

    def __str__(self) -> str:
        return shown(*self)


@dataclass(slots=True)
class Column:
    """A column of a table or a result. ``slot`` is its name in DuckDB; ``*`` skips a ``hidden`` one."""

    name: str
    type: Type
    nullable: bool = True
    slot: str = ""
    default: str | None = None
    comment: str | None = None
    key: str | None = None
    hidden: bool = False
    # The DuckDB sequence of an identity column, and the expression of a virtual one.
    sequence: str | None = None
    expression: str | None = None


@dataclass(eq=False)
class Table:
    """A table or a view. ``id`` is its name in DuckDB: it survives RENAME and SWAP, but not CREATE OR REPLACE."""

    name: Name
    columns: list[Column]
    created: datetime
    owner: str
    kind: str = "TABLE"
    comment: str | None = None
    cluster_by: str = ""
    query: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=lambda: generated("t"))
    # Time Travel reaches back no further than this. None in a table of the first release.
    history_since: datetime | None = None
    # The conditions of its CHECK constraints, by name.
    checks: dict[str, str] = field(default_factory=dict)
    # Its error table, while ERROR_LOGGING is on.
    errors: Table | None = None
    # When it was last the subject of an ALTER.
    altered: datetime | None = None

    @property
    def stored_columns(self) -> list[Column]:
        """Those that a statement can write: all but the virtual ones."""
        return [column for column in self.columns if not column.expression]

    @property
    def has_history(self) -> bool:
        return self.kind in {"TABLE", "TRANSIENT"}

    @property
    def slots(self) -> str:
        return ", ".join(column.slot for column in self.columns)

    @property
    def into(self) -> str:
        """What follows INSERT INTO in DuckDB for a whole row."""
        return f"{self.id} ({self.slots})"

    def column(self, name: str) -> Column:
        for column in self.columns:
            if column.name == name:
                return column
        raise invalid_identifier(shown(name))


@dataclass
class Container:
    """A database, a schema or a warehouse."""

    created: datetime
    owner: str = ROLE
    comment: str | None = None
    retention: int | None = None
    collation: str | None = None


@dataclass
class Catalog:
    """Everything but the rows that outlives a restart."""

    databases: dict[str, Container] = field(default_factory=dict)
    schemas: dict[tuple[str, str], Container] = field(default_factory=dict)
    warehouses: dict[str, Container] = field(default_factory=dict)
    tables: dict[Name, Table] = field(default_factory=dict)
    roles: set[str] = field(default_factory=lambda: {ROLE, "SYSADMIN", "SECURITYADMIN", "USERADMIN", "PUBLIC"})
    stores: dict[str, dict[Any, Any]] = field(default_factory=dict)
    # Oldest first, each with the time until which UNDROP can restore it.
    dropped: dict[Table, datetime] = field(default_factory=dict)
    clock_offset: timedelta = timedelta()
    # What ALTER ACCOUNT has set.
    parameters: dict[str, Any] = field(default_factory=dict)

    def inherited_retention(self, database: str, schema: str = "") -> int:
        containers = (self.schemas.get((database, schema)), self.databases.get(database))
        return next((one.retention for one in containers if one and one.retention is not None), 1)

    def retention(self, table: Table) -> int:
        """The days for which a table's earlier versions are kept."""
        days: int = table.options.get(RETENTION, self.inherited_retention(*table.name[:2]))
        return days if table.kind == "TABLE" else min(days, 1)

    def require_schema(self, database: str, schema: str | None = None) -> None:
        if database not in self.databases:
            raise missing("Database", shown(database))
        if schema is not None and (database, schema) not in self.schemas:
            raise missing("Schema", shown(database, schema))
