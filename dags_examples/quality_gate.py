"""Each day's orders from S3, merged into ANALYTICS.PUBLIC.ORDERS only if they pass six checks."""

from datetime import UTC, datetime

from airflow.providers.common.compat.sdk import DAG

from airflow_provider_contractforge_snowflake.checks import (
    AcceptedValuesCheck,
    CustomSQLCheck,
    FreshnessCheck,
    NullCheck,
    RowCountCheck,
    UniquenessCheck,
)
from airflow_provider_contractforge_snowflake.operators import SnowflakeDataQualityGateOperator

with DAG("quality_gate", start_date=datetime(2024, 1, 1, tzinfo=UTC), schedule="@daily", catchup=False) as dag:
    SnowflakeDataQualityGateOperator(
        task_id="load_orders",
        source_path="s3://my-data-lake/orders/dt={{ ds }}/",
        file_format="PARQUET",
        snowflake_conn_id="snowflake_default",
        target_database="ANALYTICS",
        target_schema="PUBLIC",
        target_table="ORDERS",
        load_strategy="merge",
        merge_keys=["ORDER_ID"],
        storage_integration="s3_integration",
        quality_checks=[
            RowCountCheck(min=1000),
            NullCheck(column="ORDER_ID", max_fraction=0.0),
            UniquenessCheck(columns=["ORDER_ID"]),
            FreshnessCheck(column="ORDER_TS", max_age_hours=24),
            AcceptedValuesCheck(column="STATUS", values=["pending", "shipped", "delivered", "cancelled"]),
            CustomSQLCheck(sql="SELECT * FROM {staging_table} WHERE TOTAL_AMOUNT < 0"),
        ],
    )
