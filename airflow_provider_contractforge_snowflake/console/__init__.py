"""The console: the report's views as a page of Airflow 3. Every Airflow process loads the plugin, so it stays light."""

from __future__ import annotations

from urllib.parse import urlsplit

ROUTE = "contractforge"
TITLE = "Snowflake loads"


def airflow_path(path: str) -> str:
    """A path on the API server, which may be served under a prefix."""
    from airflow.providers.common.compat.sdk import conf

    return f"{urlsplit(conf.get('api', 'base_url', fallback='')).path.rstrip('/')}/{path}"
