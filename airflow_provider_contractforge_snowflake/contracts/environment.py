"""Where contracts run: evidence, artifacts and Snowflake settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, PrivateAttr, model_validator

from .base import AnyCase, Model, Names, OpenMap, Text, field_names
from .faults import FieldError, refuse_misspelled, refuse_unknown
from .origin import Origin


class Evidence(Model):
    """The schema of the ``ctrl_`` tables. ``catalog`` is folded into ``database``."""

    # Other adapters keep settings of their own here; a Snowflake environment may not.
    model_config = ConfigDict(extra="allow")

    database: Text = "CONTRACTFORGE"
    schema_: Text = Field("CF_EVIDENCE", alias="schema")
    create_database: bool = True
    create_schema: bool = True
    validate_only_ddl: bool = False
    store: Literal["snowflake_audit_tables"] = "snowflake_audit_tables"

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "catalog" not in data:
            return data
        data = {key: value for key, value in data.items() if value is not None}
        catalog = data.pop("catalog", None)
        if catalog is not None and data.setdefault("database", catalog) != catalog:
            raise FieldError(("catalog",), "contradicts database; keep one of them")
        return data


class Artifacts(Model):
    model_config = ConfigDict(extra="allow")

    uri: Text | None = None


class Capabilities(Model):
    require: Names = []
    prefer: Names = []
    forbid: Names = []


class SnowflakeParameters(Model):
    warehouse: Text | None = None
    role: Text | None = None
    account: Names = []
    connection: Text | None = None
    databases: dict[Text, Text] = {}
    schema_prefix: Text | None = None
    variables: dict[Text, Any] = {}
    defer_to: Text | None = None
    secrets: dict[Text, Text] = {}
    external_access_integrations: Names = []
    local_folders: Names = []
    runner_procedure: Text | None = None
    execute_as: Text | None = None
    python_runtime_version: Text | None = None
    runtime_database: Text | None = None
    runtime_schema: Text | None = None
    runtime_create_database: bool = True
    runtime_create_schema: bool = True
    runtime_wheel_uri: Text | None = None
    runtime_imports: Names = []
    runtime_packages: Names = []
    runtime_handler: Text | None = None
    task_database: Text | None = None
    task_schema: Text | None = None
    task_create_database: bool = True
    task_create_schema: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.schema_prefix and not re.fullmatch(r"[A-Za-z_]\w*", self.schema_prefix, re.ASCII):
            raise FieldError(("schema_prefix",), "should start with a letter and hold only letters, digits and _")
        for name, value in self.variables.items():
            items = value if isinstance(value, list) else [value]
            if not items or not all(isinstance(item, str | int | float) for item in items):
                raise FieldError(("variables", name), "should be text, a number, true or false, or a list of those")
        return self


class Parameters(Model):
    model_config = ConfigDict(extra="allow")

    snowflake: SnowflakeParameters = Field(default_factory=SnowflakeParameters)

    @model_validator(mode="after")
    def _check(self) -> Self:
        refuse_misspelled(self.model_extra or (), ["snowflake"])
        return self


_CONTRACT_FIELDS = ("source", "target", "target_table", "layer", "mode", "merge_keys", "schema_policy")
_CONTRACT_SECTIONS = ("quality_rules", "transform", "annotations", "operations", "access")


class Environment(Model):
    """An environment file. ``Environment()`` holds the defaults."""

    moved: ClassVar[Mapping[str, str]] = dict.fromkeys(_CONTRACT_FIELDS + _CONTRACT_SECTIONS, "the contract")

    name: Text = "dev"
    adapter: Annotated[Text, AnyCase] = "snowflake"
    evidence: Evidence = Field(default_factory=Evidence)
    artifacts: Artifacts = Field(default_factory=Artifacts)
    parameters: Parameters = Field(default_factory=Parameters)
    capabilities: Capabilities = Field(default_factory=Capabilities)
    runtime: OpenMap = {}
    deployment: OpenMap = {}
    secrets: OpenMap = Field({}, repr=False)
    defaults: OpenMap = {}
    _origin: Origin = PrivateAttr(default_factory=Origin)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.adapter == "snowflake":
            refuse_unknown(self.evidence.model_extra or (), field_names(Evidence), ("evidence",))
        return self

    def with_settings(self, **settings: str | None) -> Environment:
        """A copy in which those of these `parameters.snowflake` that are given stand in place of its own."""
        snowflake = self.snowflake.model_copy(update={name: value for name, value in settings.items() if value})
        return self.model_copy(update={"parameters": self.parameters.model_copy(update={"snowflake": snowflake})})

    @property
    def place(self) -> str | None:
        """Its file's path or stage URI."""
        return self._origin.uri

    def unplaced(self) -> Environment:
        """The same settings for names that are real already, and so are neither mapped nor prefixed."""
        snowflake = self.snowflake.model_copy(update={"databases": {}, "schema_prefix": None, "defer_to": None})
        return self.model_copy(update={"parameters": self.parameters.model_copy(update={"snowflake": snowflake})})

    @property
    def snowflake(self) -> SnowflakeParameters:
        return self.parameters.snowflake
