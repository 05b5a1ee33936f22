"""Quality rules and what a failed one does."""

from __future__ import annotations

from ...contracts import Contract, Environment
from ...contracts.faults import suggestion
from ...contracts.quality import CUSTOM_RULE_TYPES, ForeignRule, QuarantineRatioRule
from ...sql.fragments import is_aggregate
from ..capability import SUPPORTED, UNSUPPORTED, WARNING, Capability, Hits, no_effect


def _foreign_rules(contract: Contract, _: Environment) -> Hits:
    for name, rule in contract.quality_rules.custom.items():
        if isinstance(rule, ForeignRule):
            hint = suggestion(rule.type, CUSTOM_RULE_TYPES)
            yield f"quality_rules.custom.{name}", f"Unknown type {rule.type!r}; {hint}"


def _unisolable_rules(contract: Contract, _: Environment) -> Hits:
    if contract.on_quality_fail != "quarantine":
        return
    for index, expression in enumerate(contract.quality_rules.expressions):
        if expression.severity == "quarantine" and is_aggregate(expression.expression):
            yield f"quality_rules.expressions[{index}]", ""
    for name, rule in contract.quality_rules.custom.items():
        if rule.severity == "quarantine":
            yield f"quality_rules.custom.{name}", ""


def _idle_ratios(contract: Contract, _: Environment) -> Hits:
    for name, rule in contract.quality_rules.custom.items():
        if isinstance(rule, QuarantineRatioRule) and contract.on_quality_fail != "quarantine":
            yield f"quality_rules.custom.{name}", ""


ROWS = (
    Capability(
        "QUALITY_RULES",
        SUPPORTED,
        "quality_rules.{required_columns,not_null,unique_key,min_rows,max_null_ratio}",
        "Checked on the prepared batch, in one query, before any row is committed.",
    ),
    Capability(
        "ACCEPTED_VALUES",
        WARNING,
        "quality_rules.accepted_values",
        "The values are written into the SQL. For a long list, use an expression that looks them up in a table.",
    ),
    Capability(
        "QUALITY_EXPRESSIONS",
        WARNING,
        "quality_rules.expressions.*.{name,expression,severity,message}",
        "Expressions must be in Snowflake's dialect. A row for which one is NULL fails it.",
    ),
    Capability(
        "CUSTOM_RULES",
        SUPPORTED,
        "quality_rules.custom.*.{type,severity,message,column,max_age_hours,timezone,value,sql,min_ratio,max_ratio}",
        "The types `freshness`, `max_rows`, `max_quarantine_ratio`, `volume` and `sql` judge the batch as a whole.",
    ),
    Capability(
        "CUSTOM_RULE_UNSUPPORTED",
        UNSUPPORTED,
        "quality_rules.custom.*.type",
        "Another adapter's rule cannot be checked here. Write it as an expression, or with `type: sql`.",
        find=_foreign_rules,
    ),
    Capability(
        "ON_QUALITY_FAIL",
        SUPPORTED,
        "on_quality_fail",
        "`fail` stops before the write. `warn` records the failure and writes every row.",
        lambda contract: contract.on_quality_fail == "warn" and contract.quality_rules.configured,
    ),
    Capability(
        "QUARANTINE",
        WARNING,
        "on_quality_fail",
        "Rows that fail a row rule go to `ctrl_ingestion_quarantine` and the rest are written. Watch that table.",
        lambda contract: (
            contract.on_quality_fail == "quarantine" and (contract.quality_rules.configured or contract.mode.keyed)
        ),
    ),
    Capability(
        "QUARANTINE_OF_AGGREGATE",
        WARNING,
        "quality_rules.{expressions,custom}",
        "A rule on the whole batch has no rows to quarantine, so its failure is only recorded. To stop the run, "
        "give it `severity: abort`.",
        find=_unisolable_rules,
    ),
    Capability(
        "NOTHING_IS_QUARANTINED",
        WARNING,
        "quality_rules.custom",
        "`max_quarantine_ratio` always passes, since no row is quarantined. Set `on_quality_fail: quarantine`.",
        find=_idle_ratios,
    ),
    Capability(
        "DATA_METRIC_FUNCTIONS",
        WARNING,
        "extensions.snowflake.{data_metric_functions,data_metric_schedule}",
        "Data metric functions watch the target between runs. They need Enterprise Edition, and are billed.",
        lambda contract: contract.snowflake.data_metric_functions,
    ),
    no_effect("on_quality_fail", "The contract has no quality rules. Add some, or remove the field."),
    no_effect(
        "extensions.snowflake.data_metric_schedule",
        "Set `extensions.snowflake.data_metric_functions: true`, or remove the field.",
    ),
)
