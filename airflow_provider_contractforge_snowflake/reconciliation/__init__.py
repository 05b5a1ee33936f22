"""Cost and lineage that Snowflake's Account Usage reports minutes to hours after a run."""
