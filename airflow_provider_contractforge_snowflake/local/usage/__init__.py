"""SNOWFLAKE.ACCOUNT_USAGE, built from the statement log when a query reads it."""
