"""Annotations, operations and access."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from .base import AnyCase, Labels, Model, Names, Positive, Tags, Text, require_distinct
from .faults import FieldError, refuse_unknown
from .target import Target
from .vocabulary import fold, fold_operations

PRIVILEGES = (
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "TRUNCATE",
    "REFERENCES",
    "EVOLVE SCHEMA",
    "APPLYBUDGET",
    "ALL PRIVILEGES",
)
PiiType = Literal[
    "unknown",
    "address",
    "bank_account",
    "birth_date",
    "credit_card",
    "device_id",
    "document",
    "email",
    "financial",
    "health",
    "ip_address",
    "name",
    "national_id",
    "other",
    "phone",
    "ssn",
    "tax_id",
]


class Deprecation(Model):
    since: Text
    replacement: Text
    removal_date: Text | None = None


class Pii(Model):
    enabled: bool = True
    sensitivity: Annotated[Literal["internal", "public", "restricted", "confidential"], AnyCase] = "internal"
    type: Annotated[PiiType, AnyCase] = "unknown"

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if isinstance(data, bool):
            return {"enabled": data}
        return {"type": data} if isinstance(data, str) else data


class TableAnnotation(Model):
    # Blanks and line breaks at the ends of a comment or a tag's value are part of it.
    model_config = ConfigDict(str_strip_whitespace=False)

    description: str | None = None
    aliases: Labels = []
    tags: Tags = {}
    deprecated: Deprecation | None = None

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {"description": data} if isinstance(data, str) else data

    @property
    def all_tags(self) -> dict[str, str]:
        """The tags that stand for the other fields, then the declared ones, which win."""
        made = {f"alias_{number}": alias for number, alias in enumerate(self.aliases, 1)}
        for prefix in ("deprecated", "pii"):
            if block := getattr(self, prefix, None):
                fields = {"enabled": True, **block.model_dump(exclude_none=True)}
                made |= {f"{prefix}_{k}": str(v).lower() if isinstance(v, bool) else v for k, v in fields.items()}
        declared = {name.lower() for name in self.tags}
        return {name: value for name, value in made.items() if name not in declared} | self.tags


class ColumnAnnotation(TableAnnotation):
    pii: Pii | None = None


class Annotations(Model):
    target: Target | None = None
    policy: Annotated[Literal["warn", "fail", "ignore"], AnyCase] = "warn"
    table: TableAnnotation = Field(default_factory=TableAnnotation)
    columns: dict[Text, ColumnAnnotation] = {}


class Ownership(Model):
    business_owner: Text | None = None
    technical_owner: Text | None = None
    steward: Text | None = None
    support_group: Text | None = None
    escalation_group: Text | None = None


class Operations(Model):
    target: Target | None = None
    ownership: Ownership = Field(default_factory=Ownership)
    criticality: Annotated[Literal["low", "medium", "high", "critical"], AnyCase] | None = None
    expected_frequency: Annotated[Literal["hourly", "daily", "weekly", "monthly", "ad_hoc"], AnyCase] | None = None
    freshness_sla_minutes: Positive | None = None
    alert_on_failure: bool = False
    alert_on_quality_fail: bool = False
    runbook_url: Text | None = None
    owners: Labels = []
    groups: Labels = []
    tags: Tags = {}

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return fold_operations(data)


class Grant(Model):
    principal: Text
    privileges: Annotated[
        Names,
        Field(min_length=1),
        AfterValidator(lambda names: [" ".join(name.replace("_", " ").upper().split()) for name in names]),
    ]


class AppliesTo(Model):
    principals: Names = []


class RowFilter(Model):
    name: Text
    function: Text
    columns: Names = Field(min_length=1)
    applies_to: AppliesTo = Field(default_factory=AppliesTo)


class ColumnMask(Model):
    column: Text
    function: Text
    using_columns: Names = []
    applies_to: AppliesTo = Field(default_factory=AppliesTo)


def _lift_policy(data: dict[str, Any]) -> None:
    policy = data.pop("access_policy", None) or {}
    if not isinstance(policy, dict):
        raise FieldError(("access_policy",), "should be a mapping")
    refuse_unknown(policy, ("mode", "on_drift", "revoke_unmanaged"), ("access_policy",))
    for key, value in policy.items():
        if value is not None and not (key == "mode" and fold(data.get(key)) == "validate_only"):
            data[key] = value


class Access(Model):
    """Grants and policies. ``access_policy`` is folded in: it wins, but never over a flat ``validate_only``."""

    target: Target | None = None
    mode: Annotated[Literal["apply", "validate_only", "ignore"], AnyCase] = "apply"
    on_drift: Annotated[Literal["warn", "fail", "reconcile"], AnyCase] = "warn"
    revoke_unmanaged: bool = False
    grants: list[Grant] = []
    row_filters: list[RowFilter] = []
    column_masks: list[ColumnMask] = []

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = dict(data)
        _lift_policy(data)
        masks = data.get("column_masks")
        if isinstance(masks, dict) and not all(isinstance(masks.get(key), str) for key in ("column", "function")):
            data["column_masks"] = [
                {"column": column, **(mask if isinstance(mask, dict) else {"function": mask})}
                for column, mask in masks.items()
            ]
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_distinct(mask.column for mask in self.column_masks)
        return self
