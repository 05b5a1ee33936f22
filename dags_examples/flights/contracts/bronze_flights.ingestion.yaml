description: Flights as published. Each file is loaded once.
layer: bronze
source:
  type: incremental_files
  path: "@NYCFLIGHTS.PUBLIC.LANDING/flights/"
  format: csv
  options:
    header: true
    null_values: [NA]
  read:
    schema: >-
      year INT, month INT, day INT, dep_time INT, sched_dep_time INT, dep_delay INT, arr_time INT, sched_arr_time INT,
      arr_delay INT, carrier STRING, flight INT, tailnum STRING, origin STRING, dest STRING, air_time INT,
      distance INT, hour INT, minute INT, time_hour TIMESTAMP_TZ
target:
  table: FLIGHTS
mode: append
operations:
  ownership: {technical_owner: flight-data}
on_quality_fail: quarantine
quality_rules:
  not_null: [carrier, origin]
  custom:
    sound_delivery:
      type: max_quarantine_ratio
      value: 0.01
      message: have the file sent again under the same name, then run the DAG again
extensions:
  snowflake:
    # Files arrive once and are never rewritten.
    reviewed: [INCREMENTAL_FILES]
