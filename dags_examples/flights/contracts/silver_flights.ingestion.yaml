description: The flights that took off. Cancelled ones, and those with no aircraft, go to quarantine.
layer: silver
source:
  type: table
  ref: bronze.flights
  watermark:
    column: time_hour
target:
  table: FLIGHTS
mode: upsert
merge_keys: [carrier, flight, time_hour]
on_quality_fail: quarantine
quality_rules:
  not_null: [dep_time, tailnum]
  accepted_values:
    origin: [EWR, JFK, LGA]
  expressions:
    - name: arrival_is_known
      expression: arr_delay IS NOT NULL
      severity: warn
