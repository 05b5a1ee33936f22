"""Two ways to load the database SHOP inside Snowflake, holding no worker meanwhile: a procedure and a task graph."""

from airflow.providers.common.compat.sdk import DAG

from airflow_provider_contractforge_snowflake.operators import (
    ContractForgeSnowflakeDeployProjectOperator,
    ContractForgeSnowflakePublishOperator,
    ContractForgeSnowflakeRunOperator,
    ContractForgeSnowflakeRunProjectOperator,
)

with DAG("inside_snowflake", schedule=None, default_args={"retries": 2}) as dag:
    # This also hands the project's own schedule to Snowflake, and creates the stage that is named below.
    deploy = ContractForgeSnowflakeDeployProjectOperator(task_id="deploy", project="shop")
    run_project = ContractForgeSnowflakeRunProjectOperator(
        task_id="run_project", project="shop", deferrable=True, poll_interval=2
    )
    publish = ContractForgeSnowflakePublishOperator(
        task_id="publish_revenue",
        contract="shop/contracts/gold/revenue.ingestion.yaml",
        environment="shop/environment.yaml",
        stage="@CONTRACTFORGE.CF_RUNTIME.CONTRACTFORGE_ARTIFACTS",
        prefix="reports",
    )
    run_revenue = ContractForgeSnowflakeRunOperator(
        task_id="run_revenue", contract=publish.output, deferrable=True, poll_interval=2
    )
    deploy >> run_project >> publish >> run_revenue
