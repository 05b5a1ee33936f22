"""Annotations, operations and access."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...contracts import Contract, Environment
from ...contracts.faults import suggestion
from ...contracts.governance import PRIVILEGES, Access
from ...errors import ContractError
from ...sql.quoting import new_name, object_name, quote, unquote
from ..capability import REVIEW, SUPPORTED, UNSUPPORTED, WARNING, Capability, Hits

_BLOCK = "annotations.{table,columns.*}"
MAX_TAG_VALUE = 256
_SCHEDULE = re.compile(r"\d+ MINUTES?|USING CRON( \S+){6}|TRIGGER_ON_CHANGES", re.IGNORECASE)


def _unknown_privileges(contract: Contract, _: Environment) -> Hits:
    for index, grant in enumerate(contract.access.grants if contract.access else ()):
        for privilege in grant.privileges:
            if privilege not in PRIVILEGES:
                hint = suggestion(privilege, PRIVILEGES)
                yield f"access.grants[{index}].privileges", f"Unknown privilege {privilege!r}; {hint}"


def _second_row_filter(contract: Contract, _: Environment) -> Hits:
    if contract.access and contract.access.mode != "ignore" and len(contract.access.row_filters) > 1:
        yield "access.row_filters[1]", ""


def _tags(contract: Contract) -> Iterator[tuple[str, str, str]]:
    if (annotations := contract.annotations) and annotations.policy != "ignore":
        columns = {f"columns.{name}": block for name, block in annotations.columns.items()}
        for path, block in {"table": annotations.table, **columns}.items():
            yield from ((f"annotations.{path}", key, value) for key, value in block.all_tags.items())


def _long_tag_values(contract: Contract, _: Environment) -> Hits:
    for path, key, value in _tags(contract):
        if len(value) > MAX_TAG_VALUE:
            yield path, f"The value of {key} has {len(value)} characters."


def _bad_names(contract: Contract, _: Environment) -> Hits:
    access = contract.access or Access()
    objects = [(f"{path}.tags", key) for path, key, _value in _tags(contract)]
    for section in ("row_filters", "column_masks"):
        objects += [(f"access.{section}[{i}].function", one.function) for i, one in enumerate(getattr(access, section))]
    roles = [(f"access.grants[{i}].principal", grant.principal) for i, grant in enumerate(access.grants)]
    for names, write in ((objects, object_name), (roles, lambda name: quote(new_name(name)))):
        for path, name in names:
            try:
                write(name)
            except ContractError as error:
                yield path, str(error)


def _folded(names: list[str]) -> set[str]:
    return {unquote(name).upper() for name in names}


def _masked_filter_columns(contract: Contract, _: Environment) -> Hits:
    if (access := contract.access) and access.mode != "ignore":
        filtered = _folded([name for one in access.row_filters for name in one.columns])
        for index, mask in enumerate(access.column_masks):
            if shared := filtered & _folded([mask.column]):
                yield f"access.column_masks[{index}].column", f"The row filter also takes {shared.pop()}."


def _sensitive_watermark(contract: Contract, _: Environment) -> Hits:
    if contract.watermark and (shared := _folded(contract.watermark.columns) & _folded(contract.private_columns)):
        field = "watermark_columns" if contract.watermark_columns else "source"
        yield field, f"The watermark is on {', '.join(sorted(shared))}."


def _bad_schedule(contract: Contract, _: Environment) -> Hits:
    if (schedule := contract.snowflake.data_metric_schedule) and not _SCHEDULE.fullmatch(schedule):
        yield "extensions.snowflake.data_metric_schedule", f"{schedule!r} is no schedule."


ROWS = (
    Capability(
        "GOVERNANCE_SETTINGS",
        SUPPORTED,
        "{annotations,operations,access}.target.{catalog,schema,table,catalog_type} annotations.policy access.mode "
        "extensions.snowflake.annotation_tag_mode",
        "A repeated target is checked against the contract's. `validate_only` checks, records and changes nothing.",
    ),
    Capability("COMMENTS", SUPPORTED, f"{_BLOCK}.description", "Descriptions become comments."),
    Capability(
        "TAGS",
        WARNING,
        f"{_BLOCK}.{{tags,aliases}} {_BLOCK}.deprecated.{{since,replacement,removal_date}}",
        "Tags must already exist. Create them and use qualified names, or set "
        "`extensions.snowflake.annotation_tag_mode: validate_only`.",
    ),
    Capability(
        "PII",
        WARNING,
        "annotations.columns.*.pii.{enabled,sensitivity,type}",
        "PII becomes tags and masks nothing. To mask the column, add it to `access.column_masks`.",
    ),
    Capability(
        "OPERATIONS",
        SUPPORTED,
        "operations.{criticality,expected_frequency,freshness_sla_minutes,alert_on_failure,alert_on_quality_fail} "
        "operations.{runbook_url,owners,groups,tags} "
        "operations.ownership.{business_owner,technical_owner,steward,support_group,escalation_group}",
        "Recorded, and used for a table's health. A run sends no alert; use the health operator for that.",
    ),
    Capability(
        "GRANTS",
        WARNING,
        "access.grants.*.{principal,privileges}",
        "A principal is a role that must exist. Check which other roles inherit from it.",
    ),
    Capability(
        "UNKNOWN_PRIVILEGE",
        UNSUPPORTED,
        "access.grants.*.privileges",
        "Only Snowflake's table privileges can be granted, and never ownership.",
        find=_unknown_privileges,
    ),
    Capability(
        "ROW_FILTERS",
        WARNING,
        "access.row_filters.*.{name,function,columns,applies_to.principals}",
        "`function` names an existing row access policy, which must let the loading role see every row. "
        "`applies_to` is only recorded: put that logic in the policy.",
    ),
    Capability(
        "ONE_ROW_FILTER",
        UNSUPPORTED,
        "access.row_filters",
        "A Snowflake table takes one row access policy. Combine the conditions in one.",
        find=_second_row_filter,
    ),
    Capability(
        "COLUMN_MASKS",
        WARNING,
        "access.column_masks.*.{column,function,using_columns,applies_to.principals}",
        "`function` names an existing masking policy of the column's type, which must show the loading role real "
        "values. `applies_to` is only recorded: put that logic in the policy.",
    ),
    Capability(
        "ACCESS_DRIFT",
        WARNING,
        "access.on_drift",
        "Drift is judged on the table's own grants and policies. Audit inherited access separately.",
    ),
    Capability(
        "REVOKE_UNMANAGED",
        REVIEW,
        "access.revoke_unmanaged",
        "Grants that the contract does not list are revoked. Plan with a connection to see each REVOKE first.",
    ),
    Capability(
        "SENSITIVE_WATERMARK",
        REVIEW,
        "watermark_columns source.{watermark,incremental}",
        "A masked or PII watermark's value is stored in the evidence schema and sent in SQL, outside its protection. "
        "Prefer another column.",
        find=_sensitive_watermark,
    ),
    # Only a run knows all that the target protects, so the planner never finds this; the row lets `reviewed` name it.
    Capability(
        "REDACTED_STREAM_ROWS",
        REVIEW,
        "on_quality_fail",
        "A run stops before it would leave a stream's row in quarantine without its masked or PII values, since "
        "nothing could restore it. Once this code is reviewed, the run goes on and the row is given up.",
        find=lambda contract, environment: (),
    ),
    Capability(
        "MASKED_FILTER_COLUMN",
        UNSUPPORTED,
        "access.column_masks.*.column",
        "Snowflake gives no column to both a masking and a row access policy. Filter on a derived copy of it.",
        find=_masked_filter_columns,
    ),
    Capability(
        "TAG_VALUE_TOO_LONG",
        UNSUPPORTED,
        f"{_BLOCK}.tags",
        f"A tag's value holds {MAX_TAG_VALUE} characters. Move longer text to the description.",
        find=_long_tag_values,
    ),
    Capability(
        "GOVERNANCE_NAME",
        UNSUPPORTED,
        f"{_BLOCK}.tags access.{{row_filters,column_masks}}.*.function access.grants.*.principal",
        "Tags, policies and roles need valid Snowflake names. Put a part that holds a dot in double quotes.",
        find=_bad_names,
    ),
    Capability(
        "DATA_METRIC_SCHEDULE",
        UNSUPPORTED,
        "extensions.snowflake.data_metric_schedule",
        "Write `<n> MINUTE`, `USING CRON <five fields> <time zone>` or `TRIGGER_ON_CHANGES`.",
        find=_bad_schedule,
    ),
)
