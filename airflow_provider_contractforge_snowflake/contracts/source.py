"""Where a contract's rows come from."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .base import AnyCase, Model, Names, OpenMap, Text, flag, require_distinct
from .faults import FieldError
from .kinds import TABLE_FIELDS, SourceKind, declared_type, kind_of
from .vocabulary import FILE_FORMATS, Reference, source_references

Word = Annotated[Text, AnyCase]
Intent = Literal[
    "api_call",
    "catalog_query",
    "custom_treatment",
    "database_query",
    "file_batch",
    "file_stream",
    "native_handoff",
    "object_files",
    "stream_replay",
]
_PROVIDERS = {"s3": ("s3", "aws"), "gcs": ("gcs", "gcp"), "adls": ("adls", "azure", "azure_blob")}
_PROVIDERS["azure_blob"] = _PROVIDERS["adls"]


class Discovery(Model):
    strategy: Annotated[Literal["file_listing", "event_driven", "queue_based"], AnyCase] | None = None
    tracking: (
        Annotated[Literal["modification_time", "filename_pattern", "external_state", "external_queue"], AnyCase] | None
    ) = None
    pattern: Text | None = None
    queue: Text | None = None


class StateLocation(Model):
    type: Annotated[Literal["object_storage", "database_table", "key_value_store"], AnyCase]
    path: Text | None = None
    table: Text | None = None
    key: Text | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.path or self.table or self.key):
            raise ValueError("needs path, table or key")
        return self


class SourceState(Model):
    storage: Annotated[Literal["adapter_managed", "job_local", "external"], AnyCase] = "adapter_managed"
    location: StateLocation | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.storage == "external" and not self.location:
            raise ValueError("external storage needs a location")
        return self


class SourceInput(Model):
    """One input of a custom transform."""

    alias: Text
    ref: Text | None = None
    table: Text | None = None
    table_ref: Any = None
    path: Text | None = None
    query: Text | None = None
    format: Text | None = None
    options: OpenMap = {}
    read: OpenMap = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.ref or self.table or self.table_ref or self.path or self.query):
            raise ValueError("needs ref, table, table_ref, path or query")
        return self


class Source(Model):
    """A source in any of the format's shapes: a table name, a generic map or a connector."""

    type: Word
    connector: Word | None = None
    name: Text | None = None
    system: Text | None = None
    intent: Annotated[Intent, AnyCase] | None = None
    format: Word | None = None
    path: Text | None = None
    table: Text | None = None
    query: Text | None = None
    url: Text | None = Field(None, repr=False)
    object: Text | None = None
    ref: Text | None = None
    table_ref: Any = None
    options: OpenMap = Field({}, repr=False)
    read: OpenMap = {}
    request: OpenMap = Field({}, repr=False)
    auth: OpenMap = Field({}, repr=False)
    pagination: OpenMap = {}
    response: OpenMap = {}
    incremental: OpenMap = {}
    limits: OpenMap = {}
    watermark: OpenMap = {}
    discovery: Discovery | None = None
    state: SourceState | None = None
    inputs: list[SourceInput] = []
    connection: Text | None = None
    connection_path: Text | None = None
    provider: Word | None = None
    progress_location: Text | None = None
    schema_tracking_location: Text | None = None
    checkpoint_location: Text | None = None
    schema_hints: Any = None
    trigger: Any = None
    profile_file: Text | None = None

    # Message brokers.
    bootstrap_servers: Text | None = None
    topic: Text | None = None
    topics: Names = []
    assign: Any = None
    starting_offsets: Any = None
    ending_offsets: Any = None
    starting_timestamp: Text | None = None
    ending_timestamp: Text | None = None
    max_offsets_per_trigger: int | None = None
    connection_string: Text | None = Field(None, repr=False)
    event_hub_name: Text | None = None
    starting_position: Any = None
    ending_position: Any = None
    max_events_per_trigger: int | None = None

    # Connectors to other systems.
    protocol: Text | None = None
    mode: Text | None = None
    host: Text | None = None
    port: int | None = None
    database: Text | None = None
    uri: Text | None = Field(None, repr=False)
    account_url: Text | None = None
    container: Text | None = None
    mailbox: Text | None = None
    site: Text | None = None
    drive: Text | None = None
    environment_url: Text | None = None
    entity: Text | None = None
    index: Text | None = None
    collection: Text | None = None
    select: Any = None
    filter: Any = None
    expand: Any = None
    orderby: Any = None
    top: int | None = None
    pipeline: Any = None

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"type": "table", "table": data}
        if not isinstance(data, dict):
            return data
        data = dict(data)
        if data.get("connector") and not data.get("type"):
            data["type"] = "connector"
        for key in ("stage", "file_format", "pattern"):
            value, options = data.pop(key, None), data.get("options") or {}
            if value is not None and isinstance(options, dict):
                if options.get(key, value) != value:
                    raise FieldError((key,), f"contradicts options.{key}; keep one of them")
                data["options"] = {**options, key: value}
        return data

    @model_validator(mode="after")
    def _check_needs(self) -> Self:
        if self.type == "connector" and not self.connector:
            raise ValueError("type connector needs the field connector, which names the kind of system")
        if self.type == "connection" or self.connection_path:
            raise ValueError("a shared connection needs connection_path, in a contract that is loaded from its file")
        for group in self.traits.needs:
            if not any(map(self._value, group)):
                raise ValueError(f"type {self.declared_type} needs {' or '.join(group)}")
        for group in (TABLE_FIELDS, ("request.url", "url")):
            given = {name: self._value(name) for name in group if self._value(name)}
            if len(set(map(str, given.values()))) > 1:
                raise ValueError(f"{' and '.join(given)} each name the source; keep one of them")
        return self

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.provider and self.provider not in _PROVIDERS.get(self.declared_type, (self.provider,)):
            raise FieldError(("provider",), f"contradicts type {self.declared_type}")
        if "schema" in self.options and self.options["schema"] != self.read.get("schema"):
            raise FieldError(("options", "schema"), "a file's schema belongs in source.read.schema")
        for key in ("source_complete", "full_snapshot", "apply_deletes"):
            try:
                flag(self.read.get(key))
            except ValueError:
                raise FieldError(("read", key), "should be true or false") from None
        formats = {self.data_format, self.declared_type.removeprefix("http_")} & set(FILE_FORMATS)
        if len(formats) > 1 and not formats <= {"json", "jsonl", "ndjson"}:
            raise FieldError(("format",), f"contradicts type {self.declared_type}")
        require_distinct(item.alias for item in self.inputs)
        source_references(self.to_mapping())
        return self

    def _value(self, path: str) -> Any:
        if path == "format":
            return self.data_format
        name, _, key = path.partition(".")
        return getattr(self, name).get(key) if key else getattr(self, name)

    @property
    def declared_type(self) -> str:
        """The type as written, or a connector's real type."""
        return declared_type(self.type, self.connector)

    @property
    def traits(self) -> SourceKind:
        return kind_of(self.declared_type, self.intent)

    @property
    def kind(self) -> str:
        """The type with its aliases folded."""
        return self.traits.name

    @property
    def data_format(self) -> str | None:
        """``format``, or the one that the type implies (``csv``, ``http_json``)."""
        implied = self.declared_type.removeprefix("http_")
        return self.format or (implied if implied in FILE_FORMATS else None)

    def is_local(self, path: str | None = None) -> bool:
        """Whether it names files on the machine that runs it. `path` is its path with the parameters filled in."""
        path = path or self.path or ""
        elsewhere = self.options.get("stage") or "://" in path or path.startswith(("@", "{{", "dbfs:"))
        return self.traits.reader == "files" and self.kind != "object_storage" and not elsewhere

    @property
    def http_url(self) -> str | None:
        return self.request.get("url") or self.url

    @property
    def complete(self) -> bool:
        """Whether the author declares that every run reads all of the source's rows."""
        return flag(self.read.get("source_complete")) or flag(self.read.get("full_snapshot"))

    @property
    def reference(self) -> Reference | None:
        """The logical table that ``ref`` or ``table_ref`` names."""
        named = self.ref or self.table_ref
        return Reference.parse(named) if named else None
