"""The table that a contract writes."""

from __future__ import annotations

from pydantic import Field

from .base import Model, Text
from .vocabulary import TableName


class Target(Model):
    """A table. A missing catalog (database) or schema comes from the session."""

    table: Text
    catalog: Text | None = None
    schema_: Text | None = Field(None, alias="schema")
    catalog_type: Text | None = None

    @classmethod
    def named(cls, name: TableName) -> Target:
        return cls.model_validate(name._asdict())

    @property
    def is_iceberg(self) -> bool:
        return "iceberg" in (self.catalog_type or "").lower()

    @property
    def name(self) -> TableName:
        return TableName(self.catalog, self.schema_, self.table)
