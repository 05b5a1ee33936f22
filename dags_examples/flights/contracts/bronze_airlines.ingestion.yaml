description: Airline names. The file is read on every run, and only rows that differ are written.
layer: bronze
source:
  type: staged_files
  path: "@NYCFLIGHTS.PUBLIC.LANDING/airlines/airlines.csv"
  format: csv
  options:
    header: true
target:
  table: AIRLINES
mode: hash_diff_upsert
merge_keys: [carrier]
hash_keys: [name]
