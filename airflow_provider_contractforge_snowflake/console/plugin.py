"""The plugin. Airflow 2 has no use for its attributes, and passes them over."""

from __future__ import annotations

import asyncio
from importlib import import_module
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from . import ROUTE, TITLE, airflow_path


class _App:
    """Imports the routes at their first request, so that no task, scheduler or DAG processor pays for them."""

    async def __call__(self, *request: Any) -> None:
        routes = await asyncio.to_thread(import_module, f"{__package__}.routes")
        await routes.app(*request)


class ContractForgeSnowflakePlugin(AirflowPlugin):
    name = "contractforge_snowflake"
    fastapi_apps = [{"app": _App(), "url_prefix": f"/{ROUTE}", "name": TITLE}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {"name": "Loads", "href": airflow_path(f"{ROUTE}/"), "destination": "nav", "url_route": ROUTE}
    ]
