"""Once a day, record the cost and lineage of every run that still lacks them.

The statements do not grow with the runs, so this one DAG can serve all the loads that share an evidence schema.
"""

from datetime import UTC, datetime

from airflow.providers.common.compat.sdk import DAG

from airflow_provider_contractforge_snowflake.operators import (
    ContractForgeSnowflakeReconcileCostOperator,
    ContractForgeSnowflakeReconcileLineageOperator,
)

with DAG("reconcile_daily", start_date=datetime(2024, 1, 1, tzinfo=UTC), schedule="@daily", catchup=False) as dag:
    # They start together, so the warehouse wakes once. Pass `environment=` if the loads do.
    ContractForgeSnowflakeReconcileCostOperator(task_id="cost")
    ContractForgeSnowflakeReconcileLineageOperator(task_id="lineage")
