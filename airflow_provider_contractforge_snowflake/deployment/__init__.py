"""Publishing contracts, and running them inside Snowflake: bundles, the runner procedure and task graphs."""
