"""A whole project as a DAG: one task a contract, on the project's schedule. It loads the database SHOP."""

from airflow_provider_contractforge_snowflake import ContractForgeSnowflakeDag

dag = ContractForgeSnowflakeDag("shop_project", project="shop/project.yaml", default_args={"retries": 2})
