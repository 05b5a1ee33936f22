name: shop
description: Orders, from raw rows to daily revenue.
schedule:
  cron: "0 6 * * *"
  timezone: Europe/Paris
environments:
  snowflake: environment.yaml
defaults:
  catalog: SHOP
  schemas: {bronze: BRONZE, silver: SILVER, gold: GOLD}
execution_order:
  - name: bronze_orders
    contracts: {snowflake: contracts/bronze/orders.ingestion.yaml}
  - name: silver_orders
    contracts: {snowflake: contracts/silver/orders.ingestion.yaml}
  - name: gold_revenue
    contracts: {snowflake: contracts/gold/revenue.ingestion.yaml}
