"""Steps as rows of ctrl_ingestion_annotations and ctrl_ingestion_access, and the operations section as its own row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..contracts import Contract
from ..contracts.governance import Access, Operations
from ..evidence import EvidenceRows
from .steps import ANNOTATIONS, GRANT, MASK, POLICIES, REVOKE, ROW_FILTER, Step, having

_ACTIONS = {GRANT: "grant", REVOKE: "revoke", MASK: "apply_masking_policy", ROW_FILTER: "apply_row_access_policy"}
# A longer statement is not repeated on each of its rows, which would grow with the square of the columns.
_MAX_SHARED_SQL = 2000


def _sql(step: Step) -> str | None:
    return step.sent if step.sent and len(step.sent) <= _MAX_SHARED_SQL else step.sql


def add_steps(rows: EvidenceRows, steps: Sequence[Step], contract: Contract, table: str) -> None:
    """A row for each step that is settled. Annotations that were in place are counted in one row for each kind."""
    unchanged: Counter[str] = Counter()
    for step in steps:
        if step.kind in ANNOTATIONS and step.status == "UNCHANGED":
            unchanged[step.kind] += 1
        elif step.status == "PENDING":
            continue
        elif step.kind in ANNOTATIONS:
            _add_annotation(rows, step)
        else:
            _add_access(rows, step, contract.access or Access(), table)
    for kind, count in unchanged.items():
        rows.add("annotations", annotation_scope="all", annotation_type=kind, value=str(count), status="UNCHANGED")


def _add_annotation(rows: EvidenceRows, step: Step) -> None:
    rows.add(
        "annotations",
        annotation_scope="column" if step.column else "table",
        annotation_type=step.kind,
        column_name=step.column,
        key=step.key,
        previous_value=step.previous,
        value=step.value,
        status=step.status,
        error_message=step.error,
        # The table has no column for it.
        applied_sql=f"{_sql(step)}\n-- query id {step.query_id}" if step.query_id else _sql(step),
    )


def _add_access(rows: EvidenceRows, step: Step, access: Access, table: str) -> None:
    policy = step.kind in POLICIES
    rows.add(
        "access",
        access_run_id=rows.shared("run_id"),
        action=_ACTIONS[step.kind],
        access_type=step.kind if policy else GRANT,
        principal=step.principal,
        privilege=None if policy else step.key,
        column_name=step.column,
        function_name=step.key if policy else None,
        object_name=step.details.get("table", table),
        status=step.status,
        error_message=step.error,
        applied_sql=_sql(step),
        previous_value=step.previous,
        new_value=step.value,
        mode=access.mode,
        drift_policy=access.on_drift,
        revoke_unmanaged=access.revoke_unmanaged,
        payload_json={"query_id": step.query_id, **step.details},
    )


def add_operations(rows: EvidenceRows, operations: Operations) -> None:
    plain = ("criticality", "expected_frequency", "freshness_sla_minutes", "runbook_url")
    rows.add(
        "operations",
        **{name: getattr(operations, name) for name in (*plain, "alert_on_failure", "alert_on_quality_fail")},
        **{f"{name}_json": getattr(operations, name) for name in ("owners", "groups", "tags")},
        ownership_json=operations.ownership.to_mapping(),
        status="RECORDED",
    )


def summarise(steps: Sequence[Step]) -> dict[str, Any]:
    """For a run's metrics. Grants follow the commit, so there they count as pending."""
    summary: dict[str, Any] = {}
    for section in ("annotations", "access"):
        if own := [step for step in steps if (step.kind in ANNOTATIONS) == (section == "annotations")]:
            ignored = len(having(own, "IGNORED")) == len(own)
            summary[f"{section}_status"] = "IGNORED" if ignored else "WARNED" if having(own, "FAILED") else "SUCCESS"
            query_ids = list(dict.fromkeys(step.query_id for step in own if step.query_id))
            summary[section] = {**Counter(step.status.lower() for step in own), "query_ids": query_ids}
    return summary
