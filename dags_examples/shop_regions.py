"""Runs whenever shop_project changes SHOP.SILVER.ORDERS, as one mapped task a region."""

from datetime import UTC, datetime

from airflow.providers.common.compat.sdk import DAG

from airflow_provider_contractforge_snowflake import table_asset
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator

REGION_TOTAL = {
    "source": {
        "type": "sql",
        "query": """
            SELECT REGION, SUM(AMOUNT) AS AMOUNT FROM SHOP.SILVER.ORDERS
            WHERE REGION = {{ param:region }} GROUP BY REGION
        """,
    },
    "target": {"catalog": "SHOP", "schema": "GOLD", "table": "REGIONS"},
    "mode": "upsert",
    "merge_keys": ["REGION"],
}

with DAG(
    "shop_regions", start_date=datetime(2024, 1, 1, tzinfo=UTC), schedule=[table_asset("shop.silver.orders")]
) as dag:
    ContractForgeSnowflakeRunOperator.partial(
        task_id="region", contract=REGION_TOTAL, environment="shop/environment.yaml"
    ).expand(parameters=[{"region": "EU"}, {"region": "US"}])
