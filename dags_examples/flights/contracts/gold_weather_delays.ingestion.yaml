description: How late flights leave each airport, by the weather at the time.
layer: gold
source:
  type: sql
  query: |
    SELECT f.origin,
      CASE WHEN w.origin IS NULL THEN 'unknown' WHEN w.precip > 0 THEN 'wet' WHEN w.visib < 3 THEN 'fog' ELSE 'clear' END
        AS conditions,
      COUNT(*) AS flights, AVG(f.dep_delay)::NUMBER(6, 1) AS mean_delay_minutes
    FROM {{ table_ref:silver.flights }} AS f
    LEFT JOIN {{ table_ref:silver.weather }} AS w ON w.origin = f.origin AND w.time_hour = f.time_hour
    GROUP BY 1, 2
target:
  table: WEATHER_DELAYS
mode: overwrite
quality_rules:
  min_rows: 3
  unique_key: [origin, conditions]
