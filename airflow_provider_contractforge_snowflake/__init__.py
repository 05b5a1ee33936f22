"""Load Snowflake through ContractForge contracts. Names load on first use, so a DAG file pays only for what it uses."""

from __future__ import annotations

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "plan_snowflake_contract": "runtime.preview",
    "run_snowflake_contract": "runtime.api",
    "build_snowflake_publish_bundle": "deployment.bundle",
    "publish_snowflake_contract": "deployment.publish",
    "deploy_snowflake_project": "deployment.project",
    "run_snowflake_project": "deployment.project",
    "build_snowflake_project_cleanup_plan": "deployment.project",
    "reconcile_snowflake_cost_evidence": "reconciliation.cost",
    "reconcile_snowflake_access_history_lineage": "reconciliation.lineage",
    "deploy_snowflake_continuous": "deployment.continuous",
    "reconcile_snowflake_pipe_evidence": "reconciliation.pipes",
    "prune_snowflake_evidence": "maintenance.retention",
    "diagnose_snowflake_account": "maintenance.doctor",
    "table_asset": "assets",
    "ContractForgeSnowflakeTaskGroup": "task_groups",
    "ContractForgeSnowflakeDag": "task_groups",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
