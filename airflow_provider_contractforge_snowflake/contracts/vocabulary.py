"""The format's words and placeholders. DAG parsing uses them, so nothing here imports pydantic."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from .faults import FieldError, refuse_unknown, suggestion

DEFAULT_LAYER = "bronze"
OTHER_ADAPTERS = ("aws", "databricks", "fabric", "gcp")
LAYER_NAME = r"[A-Za-z][A-Za-z0-9_-]*"
TABLE_REF = re.compile(r"\{\{\s*table_ref\s*:\s*([^{}\s]*)\s*\}\}")
VARIABLE = re.compile(r"\{\{\s*var\s*:\s*([\w.-]+)\s*\}\}")
SECRET_REF = re.compile(r"\{\{\s*secret:\s*([^{}\s]*)\s*\}\}")
_REFERENCE = re.compile(rf"({LAYER_NAME})\.({LAYER_NAME})")
NAME_PART = r'(?:"[^"]*")+|[^."]+'
_IMPLIED_TYPES = {"table": "table", "ref": "table", "table_ref": "table", "query": "sql", "query_file": "sql"}
# With one of these, a table or a query may be another system's.
_SAY_THE_TYPE = ("type", "connector", "connection", "connection_path", "url", "host", "options")

FILE_FORMATS = ("csv", "json", "jsonl", "ndjson", "parquet", "orc", "avro", "xml", "xlsx", "text")
OWNER_ROLES = ("technical_owner", "business_owner", "steward", "support_group", "escalation_group")
RESERVED_COLUMNS = frozenset(
    {"valid_from", "valid_to", "is_current", "row_hash", "changed_columns", "is_active", "deleted_at"}
    | {"ingestion_ts_utc", "__run_id"}
)


def fold(value: Any) -> Any:
    """Spell an enumerated value in lower case, with ``_`` for ``-``."""
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def as_names(value: Any) -> list[Any]:
    """A list, or one text with commas between its names. Text with quotes or parentheses stays whole."""
    if isinstance(value, str) and not re.search("[\"'(]", value):
        return [name.strip() for name in value.split(",")]
    return as_list(value)


def spelled_out(contract: dict[str, Any]) -> dict[str, Any]:
    """A contract with the parts of a target that is one name, and the type of a source that can have only one."""
    target, source = contract.get("target"), contract.get("source")
    if isinstance(target, str) and re.fullmatch(rf"({NAME_PART})(\.({NAME_PART})){{0,2}}", target):
        parts = reversed(re.findall(NAME_PART, target))
        contract = contract | {"target": dict(zip(("table", "schema", "catalog"), parts, strict=False))}
    if isinstance(source, dict) and source.keys().isdisjoint(_SAY_THE_TYPE):
        types = {type_ for key, type_ in _IMPLIED_TYPES.items() if source.get(key)}
        contract = contract | {"source": {"type": types.pop(), **source}} if len(types) == 1 else contract
    return contract


def fold_operations(block: Any) -> Any:
    """An operations section with its nested ``operations`` block lifted and flat owners put under ``ownership``."""
    if not isinstance(block, dict):
        return block
    folded = dict(block)
    nested, ownership = folded.pop("operations", None) or {}, folded.pop("ownership", None) or {}
    for name, section in (("operations", nested), ("ownership", ownership)):
        if not isinstance(section, dict):
            raise FieldError((name,), "should be a mapping")
    for key, value in nested.items():
        if folded.setdefault(key, value) != value:
            raise FieldError(("operations", key), "is given twice; keep one")
    ownership = dict(ownership)
    for role in OWNER_ROLES:
        if (owner := folded.pop(role, None)) and ownership.setdefault(role, owner) != owner:
            raise FieldError((role,), f"contradicts ownership.{role}; keep one of them")
    return {"ownership": ownership} | folded if ownership else folded


class ModeTraits(NamedTuple):
    """What the rest of the product must know of a write mode.

    :param internal_name: The name that evidence tables use.
    :param writer: Its class in `modes`.
    :param keyed: Rows are matched by `merge_keys`.
    :param replaces: The batch is the whole table, or the whole of a window.
    :param versioned: A key has a row for each of its versions.
    """

    internal_name: str
    writer: str = ""
    keyed: bool = False
    replaces: bool = False
    versioned: bool = False

    @property
    def appends(self) -> bool:
        """Whether a row that is read twice is there twice."""
        return not (self.keyed or self.replaces)

    @property
    def merges(self) -> bool:
        """Whether a key's row is updated in place, and keys that the batch lacks stay."""
        return self.keyed and not (self.replaces or self.versioned)


class Mode(StrEnum):
    """A write mode. ``Mode("custom:name")`` gives a value that is none of the members."""

    APPEND = "append", ModeTraits("scd0_append", "Append")
    OVERWRITE = "overwrite", ModeTraits("scd0_overwrite", "Overwrite", replaces=True)
    UPSERT = "upsert", ModeTraits("scd1_upsert", "Upsert", keyed=True)
    HASH_DIFF_UPSERT = "hash_diff_upsert", ModeTraits("scd1_hash_diff", "HashDiff", keyed=True)
    HISTORICAL = "historical", ModeTraits("scd2_historical", "Historical", keyed=True, versioned=True)
    SNAPSHOT = (
        "snapshot_reconcile_soft_delete",
        ModeTraits("snapshot_soft_delete", "Snapshot", keyed=True, replaces=True),
    )

    traits: ModeTraits

    def __new__(cls, value: str, traits: ModeTraits | None = None) -> Mode:
        mode = str.__new__(cls, value)
        mode._value_, mode.traits = value, traits or ModeTraits(value)
        return mode

    @classmethod
    def _missing_(cls, value: object) -> Mode:
        text = str(value).strip()
        if re.fullmatch(r"(?i)custom:\S+", text):
            custom = str.__new__(cls, text)
            custom._name_, custom._value_, custom.traits = "CUSTOM", text, ModeTraits(text)
            return custom
        spellings = {mode.value: mode for mode in cls} | {"merge_current": cls.UPSERT}
        found = (spellings | {mode.internal_name: mode for mode in cls}).get(fold(text))
        if found is None:
            raise ValueError(f"unknown mode {text!r}; {suggestion(text, spellings)}")
        return found

    @property
    def internal_name(self) -> str:
        return self.traits.internal_name

    @property
    def custom(self) -> bool:
        return not self.traits.writer

    @property
    def keyed(self) -> bool:
        return self.traits.keyed


class TableName(NamedTuple):
    """A table as a contract spells it. A missing part comes from the session."""

    catalog: str | None
    schema: str | None
    table: str

    def __str__(self) -> str:
        return ".".join(part for part in self if part)


class Reference(NamedTuple):
    """A logical name for another contract's target."""

    layer: str
    table: str
    schema: str | None = None
    catalog: str | None = None

    @classmethod
    def parse(cls, value: Any) -> Reference:
        if isinstance(value, Mapping):
            refuse_unknown(value, cls._fields)
            named = cls.parse(f"{value.get('layer') or ''}.{value.get('table') or ''}")
            schema, catalog = (str(value[key]).strip() if value.get(key) else None for key in ("schema", "catalog"))
            return cls(named.layer, named.table, schema, catalog)
        match = _REFERENCE.fullmatch(str(value).strip())
        if not match:
            raise ValueError(f"{value!r} is not a reference; write layer.table, such as bronze.orders")
        return cls(match[1], match[2])

    @property
    def key(self) -> str:
        """``layer.table`` in lower case, by which producers are found."""
        return f"{self.layer}.{self.table}".lower()

    def resolve(self, layer: str, target: TableName, producer: TableName | None) -> TableName:
        """The table meant by a contract of this layer and target."""
        if self.schema:
            return TableName(self.catalog or target.catalog, self.schema, self.table)
        if producer:
            return producer._replace(catalog=self.catalog or producer.catalog)
        schema = target.schema
        if schema and (own := re.search(rf'(?i)(?:^"?|_)({re.escape(layer)})"?$', schema)):
            piece = self.layer.upper() if own[1].isupper() else self.layer
            schema = schema[: own.start(1)] + piece + schema[own.end(1) :]
        return TableName(self.catalog or target.catalog, schema, self.table)


def source_references(source: Mapping[str, Any]) -> list[Reference]:
    """Every logical reference of a raw source: its own, its query's and its inputs'."""
    found: list[Reference] = []
    for key in ("ref", "table_ref", "query"):
        if value := source.get(key):
            try:
                found += map(Reference.parse, TABLE_REF.findall(str(value)) if key == "query" else [value])
            except ValueError as error:
                raise FieldError((key, *getattr(error, "path", ())), str(error)) from None
    for item in as_list(source.get("inputs")):
        if isinstance(item, Mapping):
            found += source_references(item)
    return list(dict.fromkeys(found))
