description: Each airline's month. Only months whose figures changed are written again.
layer: gold
source:
  type: sql
  query: |
    SELECT f.carrier, a.name AS airline, f.year, f.month, COUNT(*) AS flights, SUM(f.distance) AS miles,
      AVG(f.dep_delay)::NUMBER(6, 1) AS mean_delay_minutes
    FROM {{ table_ref:silver.flights }} AS f
    LEFT JOIN {{ table_ref:bronze.airlines }} AS a ON a.carrier = f.carrier
    GROUP BY f.carrier, a.name, f.year, f.month
target:
  table: AIRLINE_MONTHS
mode: hash_diff_upsert
merge_keys: [carrier, year, month]
hash_strategy: all_columns_except
quality_rules:
  not_null: [airline]
