description: One reading for each airport and hour.
layer: silver
source:
  type: table
  ref: bronze.weather
  watermark:
    column: time_hour
target:
  table: WEATHER
mode: upsert
# Not the local date and hour: 1 a.m. comes twice when daylight saving ends, and the gate would stop the run.
merge_keys: [origin, time_hour]
quality_rules:
  max_null_ratio:
    temp: 0.01
  expressions:
    - name: wind_is_plausible
      expression: wind_speed IS NULL OR wind_speed < 200
      severity: warn
