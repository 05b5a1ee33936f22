description: Hourly weather at the three airports, as published. Each file is loaded once.
layer: bronze
source:
  type: incremental_files
  path: "@NYCFLIGHTS.PUBLIC.LANDING/weather/"
  format: csv
  options:
    header: true
    null_values: [NA]
  read:
    schema: >-
      origin STRING, year INT, month INT, day INT, hour INT, temp DOUBLE, dewp DOUBLE, humid DOUBLE, wind_dir INT,
      wind_speed DOUBLE, wind_gust DOUBLE, precip DOUBLE, pressure DOUBLE, visib DOUBLE, time_hour TIMESTAMP_TZ
target:
  table: WEATHER
mode: append
extensions:
  snowflake:
    # Files arrive once and are never rewritten.
    reviewed: [INCREMENTAL_FILES]
