"""Staged files: where they are kept, their formats, and reading them as Snowflake does."""
