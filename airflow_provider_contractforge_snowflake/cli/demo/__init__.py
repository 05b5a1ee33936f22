"""The demo: public data, through real Airflow, into the local Snowflake."""

from .command import demo

__all__ = ["demo"]
