description: Paid revenue by day.
owner: finance
tags: [finance]
layer: gold
source:
  type: sql
  query: |
    SELECT ORDERED_AT::DATE AS DAY, SUM(AMOUNT) AS REVENUE
    FROM {{ table_ref:silver.orders }}
    WHERE STATUS = 'paid'
    GROUP BY 1
target:
  table: REVENUE
mode: overwrite
quality_rules:
  min_rows: 1
