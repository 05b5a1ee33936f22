"""The registry of sources. The planner and DAG parsing read it too, so it stands here and only names each reader."""

from __future__ import annotations

from typing import Any, NamedTuple

from .vocabulary import FILE_FORMATS, fold

TABLE_FIELDS = ("table", "ref", "table_ref")
_PATH, _URL, _FORMAT = ("path", "options.stage"), ("request.url", "url"), ("format",)


class SourceKind(NamedTuple):
    """A kind of source and its traits.

    :param reader: The module of `sources` that reads it. The planner refuses a kind without one.
    :param aliases: The other values of `source.type` that mean it.
    :param needs: Groups of fields. A contract must give one field of each group.
    :param incremental: It gives only what earlier runs have not loaded.
    :param has_ledger: The files that it has loaded are on record.
    :param consumed: Reading it moves an offset, so it is read inside the run's transaction.
    :param external: It lies outside Snowflake's reach, and may take secrets.
    """

    name: str
    reader: str | None = None
    aliases: tuple[str, ...] = ()
    needs: tuple[tuple[str, ...], ...] = ()
    incremental: bool = False
    has_ledger: bool = False
    consumed: bool = False
    external: bool = False

    @property
    def names_table(self) -> bool:
        """Whether `source.table` or a reference names the object in Snowflake that it reads."""
        return self.reader in ("table", "stream")

    @property
    def in_warehouse(self) -> bool:
        """Whether its rows are in Snowflake already, so that nothing has to land first."""
        return self.names_table or self.reader == "query"


_DATABASES = ("postgres", "postgresql", "sqlserver", "mssql", "mysql", "mariadb", "oracle", "redshift", "sqlite")
_DATABASE_FIELDS = (
    ("connection", "url", "options.url", "host"),
    ("table", "query", "options.dbtable", "options.query"),
)
SOURCE_KINDS = (
    SourceKind("table", "table", needs=(TABLE_FIELDS,)),
    SourceKind("view", "table", needs=(TABLE_FIELDS,)),
    SourceKind("iceberg_table", "table"),
    SourceKind("delta_share", "table"),
    SourceKind("native_passthrough", "table"),
    SourceKind("sql", "query", needs=(("query",),)),
    SourceKind("stream", "stream", needs=(("table",),), incremental=True, consumed=True),
    SourceKind("staged_files", "files", ("stage_files", "snowflake_stage", *FILE_FORMATS), (_PATH,)),
    SourceKind("object_storage", "files", ("s3", "gcs", "adls", "azure_blob", "blob"), (("path",), _FORMAT)),
    SourceKind("incremental_files", "files", needs=(_PATH, _FORMAT), incremental=True, has_ledger=True),
    SourceKind("rest_api", "http", needs=(_URL,), external=True),
    SourceKind("http_file", "http", ("http_csv", "http_json", "http_text"), (_URL, _FORMAT), external=True),
    SourceKind("delta", needs=(("path",),)),
    SourceKind("delta_table"),
    SourceKind("custom_transform", needs=(("inputs",),)),
    SourceKind("jdbc", "database", _DATABASES, _DATABASE_FIELDS, external=True),
    SourceKind("db2", None, ("snowflake_jdbc", "bigquery_jdbc"), _DATABASE_FIELDS, external=True),
    SourceKind("kafka", aliases=("kafka_available_now", "kafka_bounded"), external=True),
    SourceKind("eventhubs", aliases=("eventhubs_available_now", "eventhubs_bounded"), external=True),
)
# No contract declares this one. A replay reads it in place of the contract's own source.
QUARANTINE = SourceKind("quarantine", "quarantine")
SOURCE_TYPES = {spelling: kind for kind in SOURCE_KINDS for spelling in (kind.name, *kind.aliases)}


def declared_type(type_: Any, connector: Any) -> str:
    """A source's type as written, or a connector's real type."""
    return str(fold(connector if fold(type_) == "connector" and connector else type_))


def kind_of(declared: str, intent: str | None = None) -> SourceKind:
    """An unknown type is a kind of its own, which nothing reads."""
    kind = SOURCE_TYPES.get(declared) or SourceKind(declared)
    return SOURCE_TYPES["incremental_files"] if intent == "file_stream" and kind.reader == "files" else kind
