"""Pure functions from models to Snowflake SQL. Nothing here talks to a session."""
