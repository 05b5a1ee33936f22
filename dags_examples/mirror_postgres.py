"""Keep a copy of a PostgreSQL table in Snowflake, with its updates and its deletes.

It needs the extra `[postgres]`, Airflow's Postgres provider, and a connection `shop_db`.
"""

from datetime import UTC, datetime

from airflow.providers.common.compat.sdk import DAG

from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator

ORDERS = {
    "source": {
        "type": "postgres",
        "connection": "shop_db",
        "table": "public.orders",
        # The lookback covers a transaction that commits some time after it set updated_at.
        "watermark": {"column": "updated_at", "lookback": "10 minutes"},
        "read": {"apply_deletes": True},
    },
    "target": {"catalog": "ANALYTICS", "schema": "BRONZE", "table": "ORDERS"},
    "mode": "upsert",
    "merge_keys": ["order_id"],
    "extensions": {"snowflake": {"max_delete_ratio": 0.5}},
}

with DAG("mirror_postgres", start_date=datetime(2024, 1, 1, tzinfo=UTC), schedule="@hourly", catchup=False) as dag:
    ContractForgeSnowflakeRunOperator(task_id="orders", contract=ORDERS)
