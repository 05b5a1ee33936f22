name: dev
evidence:
  database: SHOP
  schema: CF_EVIDENCE
