"""Where the evidence lives, and how it comes to exist."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import StateError, StatementError
from ..sql.quoting import Names, Table, new_name, quote
from .tables import COLUMNS, REQUIRED, TABLE_NAMES, column_type

if TYPE_CHECKING:
    from ..contracts import Environment
    from ..session import Session


@dataclass(frozen=True)
class EvidenceStore:
    """The evidence schema, by its exact names."""

    database: str
    schema: str

    @classmethod
    def of(cls, environment: Environment) -> EvidenceStore:
        """Where a new store for this environment goes. `find` also looks for one spelled in another case."""
        return cls(new_name(environment.evidence.database), new_name(environment.evidence.schema_))

    @classmethod
    def find(cls, session: Session, environment: Environment) -> EvidenceStore:
        """The environment's store under the spelling that exists, if one does."""
        settings = environment.evidence
        return cls(*session.find_schema(settings.database, settings.schema_)[:2])

    def table(self, kind: str) -> Table:
        """The table of a kind of evidence: `runs`, `quality`, `cost` and so on."""
        return Table(self.database, self.schema, TABLE_NAMES[kind])

    def table_ddl(self, kinds: Iterable[str] = COLUMNS) -> list[str]:
        return [
            f"CREATE TABLE IF NOT EXISTS {self.table(kind)} ("
            + ", ".join(
                f"{quote(name)} {column_type(name)}{' NOT NULL' if (kind, name) in REQUIRED else ''}"
                for name in COLUMNS[kind]
            )
            + ")"
            for kind in kinds
        ]

    def create_missing(self, session: Session, environment: Environment) -> None:
        """Create what is not there. Call it after a statement found something missing, not before every run."""
        settings = environment.evidence
        present = Names(())
        with suppress(StatementError):
            present = Names(session.list_names("OBJECTS", f"SCHEMA {quote(self.database, self.schema)}"))
        missing = [kind for kind, name in TABLE_NAMES.items() if present.find(quote(name)) is None]
        if missing and settings.validate_only_ddl:
            raise StateError(
                f"The evidence schema lacks {len(missing)} tables and evidence.validate_only_ddl forbids creating "
                "them. Run:\n" + ";\n".join(self.table_ddl(missing)) + ";"
            )
        if len(missing) == len(TABLE_NAMES):
            session.create_schema(self.database, self.schema, settings.create_database, settings.create_schema)
        for statement in self.table_ddl(missing):
            session.execute(statement)
