name: demo
adapter: snowflake
evidence:
  database: NYCFLIGHTS
  schema: CF_EVIDENCE
