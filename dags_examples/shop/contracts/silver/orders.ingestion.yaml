description: One row an order, with a known status.
owner: data-platform
layer: silver
source:
  type: table
  ref: bronze.orders
target:
  table: ORDERS
mode: hash_diff_upsert
merge_keys: [ORDER_ID]
hash_keys: [STATUS, AMOUNT]
transform:
  standardize:
    STATUS: {trim: true, lower: true}
on_quality_fail: quarantine
quality_rules:
  not_null: [AMOUNT]
  accepted_values:
    STATUS: [open, paid, returned]
