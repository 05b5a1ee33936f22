"""Settings that only one adapter reads."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from .base import AnyCase, Model, Names, Positive, Ratio, Sql, Text, UpperCase
from .faults import FieldError, refuse_misspelled
from .vocabulary import as_names

Subtarget = Literal[
    "snowflake_sql_warehouse",
    "snowflake_task_graph",
    "snowflake_snowpipe",
    "snowflake_streams_tasks",
    "snowflake_snowpark",
    "snowflake_native_passthrough",
]


_DBT_SNAPSHOT = {
    **{role: f"dbt_{role}" for role in ("valid_from", "valid_to", "updated_at")},
    "version_id": "dbt_scd_id",
    **dict.fromkeys(("is_current", "row_hash", "changed_columns"), False),
}


class HistoryColumns(Model):
    """The name of each column that a history writes itself, or false for one that it is not to have."""

    valid_from: Text = "VALID_FROM"
    valid_to: Text = "VALID_TO"
    is_current: Literal[False] | Text = "IS_CURRENT"
    row_hash: Literal[False] | Text = "ROW_HASH"
    changed_columns: Literal[False] | Text = "CHANGED_COLUMNS"
    version_id: Literal[False] | Text = False
    updated_at: Literal[False] | Text = False

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {role: False if name is None else name for role, name in data.items()}
        return _DBT_SNAPSHOT if isinstance(data, str) and data.lower() == "dbt" else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({name.strip('"').upper() for name in self.names.values()}) < len(self.names):
            raise ValueError("two of these columns have the same name")
        return self

    @property
    def names(self) -> dict[str, str]:
        """The declared name of each column that the history has, by its role in upper case."""
        return {role.upper(): name for role, name in self if name}


class SnowflakeExtension(Model):
    """``extensions.snowflake``. ``tag_mode`` is folded into ``annotation_tag_mode``."""

    reviewed: Annotated[Names, AfterValidator(lambda codes: [code.upper() for code in codes])] = []
    annotation_tag_mode: Annotated[Literal["apply", "validate_only"], AnyCase] = "apply"
    explain_enabled: bool = True
    explain_format: Annotated[Literal["TEXT", "JSON", "TABULAR"], UpperCase] = "TEXT"
    lock_enabled: bool = False
    lock_owner: Text | None = None
    lock_ttl_minutes: Positive = 60
    state_key: Text | None = None
    on_change: Annotated[Literal["stop", "continue", "refresh"], AnyCase] = "stop"
    emptied_by_others: bool = False
    overwrite_interval: Text | None = None
    allow_empty_overwrite: bool = False
    allow_empty_snapshot: bool = False
    allow_incomplete_input: bool = False
    max_delete_ratio: Ratio | None = None
    sequence_by: Names = []
    delete_when: Sql | None = None
    history_columns: HistoryColumns = Field(default_factory=HistoryColumns)
    cluster_by: Annotated[list[Text], BeforeValidator(as_names, json_schema_input_type=list[str] | str)] | None = None
    transient: bool | None = None
    warehouse: Text | None = None
    data_metric_functions: bool = False
    data_metric_schedule: Text | None = None
    allow_private_network: bool = False
    subtarget: Annotated[Subtarget, AnyCase] | None = None

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "tag_mode" not in data:
            return data
        data = dict(data)
        short = data.pop("tag_mode")
        if short is not None and data.setdefault("annotation_tag_mode", short) != short:
            raise FieldError(("tag_mode",), "contradicts annotation_tag_mode; keep one of them")
        return data


class Extensions(Model):
    """Blocks by adapter. Those of other adapters pass unread."""

    model_config = ConfigDict(extra="allow")

    snowflake: SnowflakeExtension = Field(default_factory=SnowflakeExtension)

    @model_validator(mode="after")
    def _check(self) -> Self:
        refuse_misspelled(self.model_extra or (), ["snowflake"])
        return self
