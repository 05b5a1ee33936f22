"""The rules that a batch must pass."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from .base import AnyCase, Count, Model, Names, Ratio, Sql, Text, field_names, require_distinct
from .schedule import check_zone
from .vocabulary import as_list, fold

Severity = Literal["warn", "quarantine", "abort"]
STAGING_TABLE = "{staging_table}"


def _values(value: Any) -> list[Any]:
    """NULL passes whether or not it is listed."""
    values = [item for item in as_list(value) if item is not None]
    if not values or not all(isinstance(item, str | int | float) for item in values):
        raise ValueError("should list one or more texts, numbers or booleans besides null")
    return values


class ExpressionRule(Model):
    name: Text
    expression: Sql
    severity: Annotated[Severity, AnyCase] = "quarantine"
    message: str | None = None


class CustomRule(Model):
    type: Annotated[Text, AnyCase]
    severity: Annotated[Severity, AnyCase] = "abort"
    message: str | None = None


class FreshnessRule(CustomRule):
    """The newest value of a column is recent. ``timezone`` is that of values without one."""

    column: Text
    max_age_hours: float = Field(gt=0)
    timezone: Annotated[Text, AfterValidator(check_zone)] = "UTC"


class MaxRowsRule(CustomRule):
    value: Count


class QuarantineRatioRule(CustomRule):
    """At most this share of the batch goes to quarantine."""

    value: Ratio


class VolumeRule(CustomRule):
    """The batch has between these multiples of the rows that earlier loads had at the same time of the week."""

    min_ratio: Ratio = 0.7
    max_ratio: float = Field(1.5, ge=1, le=1e6)


def _reads_batch(sql: str) -> str:
    if STAGING_TABLE not in sql:
        raise ValueError(f"should read the batch: select the offending rows FROM {STAGING_TABLE}")
    return sql


class SqlRule(CustomRule):
    """A query over ``{staging_table}`` that passes when it returns no row."""

    sql: Annotated[Text, AfterValidator(_reads_batch)]


class ForeignRule(CustomRule):
    """A rule of a type that another adapter defines."""

    model_config = ConfigDict(extra="allow")


CUSTOM_RULE_TYPES = ("freshness", "max_quarantine_ratio", "max_rows", "sql", "volume")


def _rule_tag(rule: Any) -> str:
    kind = fold(rule.get("type") if isinstance(rule, dict) else getattr(rule, "type", None))
    return f"<{kind}>" if kind in CUSTOM_RULE_TYPES else "<other>"


AnyCustomRule = Annotated[
    Annotated[FreshnessRule, Tag("<freshness>")]
    | Annotated[MaxRowsRule, Tag("<max_rows>")]
    | Annotated[QuarantineRatioRule, Tag("<max_quarantine_ratio>")]
    | Annotated[VolumeRule, Tag("<volume>")]
    | Annotated[SqlRule, Tag("<sql>")]
    | Annotated[ForeignRule, Tag("<other>")],
    Discriminator(_rule_tag),
]


class QualityRules(Model):
    required_columns: Names = []
    not_null: Names = []
    unique_key: Names = []
    accepted_values: dict[Text, Annotated[list[Any], BeforeValidator(_values, json_schema_input_type=Any)]] = {}
    min_rows: Count | None = None
    max_null_ratio: dict[Text, Ratio] = {}
    expressions: list[ExpressionRule] = []
    custom: dict[Text, AnyCustomRule] = {}

    @classmethod
    def reshape(cls, data: Any) -> Any:
        """Expressions may be given by name, as custom rules are."""
        named = data.get("expressions") if isinstance(data, dict) else None
        if not isinstance(named, dict) or named.keys() & field_names(ExpressionRule):
            return data
        rules = {name: rule if isinstance(rule, dict) else {"expression": rule} for name, rule in named.items()}
        return data | {"expressions": [{"name": name, **rule} for name, rule in rules.items()]}

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_distinct([*(rule.name for rule in self.expressions), *self.custom])
        return self

    @property
    def configured(self) -> bool:
        return any(value for _, value in self)
