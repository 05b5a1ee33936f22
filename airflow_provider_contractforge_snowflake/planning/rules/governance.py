"""Annotations, operations and access."""

from __future__ import annotations

from ...contracts import Contract, Environment
from ...contracts.faults import suggestion
from ...contracts.governance import PRIVILEGES
from ..capability import REVIEW, SUPPORTED, UNSUPPORTED, WARNING, Capability, Hits

_BLOCK = "annotations.{table,columns.*}"


def _unknown_privileges(contract: Contract, _: Environment) -> Hits:
    for index, grant in enumerate(contract.access.grants if contract.access else ()):
        for privilege in grant.privileges:
            if privilege not in PRIVILEGES:
                hint = suggestion(privilege, PRIVILEGES)
                yield f"access.grants[{index}].privileges", f"Unknown privilege {privilege!r}; {hint}"


def _second_row_filter(contract: Contract, _: Environment) -> Hits:
    if contract.access and contract.access.mode != "ignore" and len(contract.access.row_filters) > 1:
        yield "access.row_filters[1]", ""


ROWS = (
    Capability(
        "GOVERNANCE_SETTINGS",
        SUPPORTED,
        "{annotations,operations,access}.target.{catalog,schema,table,catalog_type} annotations.policy access.mode "
        "extensions.snowflake.annotation_tag_mode",
        "A repeated target is checked against the contract's. `validate_only` records and changes nothing.",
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
        "Recorded in `ctrl_ingestion_operations`. No alert is sent; use Airflow's callbacks for that.",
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
)
