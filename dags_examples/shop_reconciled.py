"""A project as a group among other tasks, with one deferred sensor that records what its runs cost."""

from datetime import UTC, datetime, timedelta

from airflow.providers.common.compat.sdk import DAG

from airflow_provider_contractforge_snowflake import ContractForgeSnowflakeTaskGroup
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakePlanOperator

with DAG("shop_reconciled", start_date=datetime(2024, 1, 1, tzinfo=UTC), schedule=None) as dag:
    plan = ContractForgeSnowflakePlanOperator(
        task_id="plan", contract="shop/contracts/gold/revenue.ingestion.yaml", environment="shop/environment.yaml"
    )
    plan >> ContractForgeSnowflakeTaskGroup(
        "shop",
        project="shop/project.yaml",
        select="+tag:finance",
        operator_args={"statement_timeout": timedelta(minutes=20)},
        step_args={"bronze_orders": {"retries": 3}},
        reconcile="wait",
        reconcile_args={"poke_interval": timedelta(minutes=30)},
    )
