"""Translation of parsed Snowflake queries into DuckDB SQL, with Snowflake's name resolution and types."""
