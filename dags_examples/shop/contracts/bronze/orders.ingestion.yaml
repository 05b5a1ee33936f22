description: Every order as it arrived. The query stands in for a landing table.
owner: data-platform
layer: bronze
source:
  type: sql
  query: |
    SELECT ORDER_ID::INT AS ORDER_ID, REGION, STATUS, AMOUNT::NUMBER(10, 2) AS AMOUNT,
      ORDERED_AT::TIMESTAMP_NTZ AS ORDERED_AT
    FROM (VALUES
      (1, 'EU', 'paid', 120.00, '2024-03-01 09:00:00'),
      (2, 'US', ' Paid', 80.50, '2024-03-01 17:30:00'),
      (3, 'EU', 'lost', 15.00, '2024-03-02 08:15:00'),
      (4, 'EU', 'open', 42.00, '2024-03-02 11:45:00'),
      (5, 'US', 'paid', 19.50, '2024-03-02 20:05:00')
    ) AS V (ORDER_ID, REGION, STATUS, AMOUNT, ORDERED_AT)
target:
  table: ORDERS
watermark_columns: [ORDERED_AT]
