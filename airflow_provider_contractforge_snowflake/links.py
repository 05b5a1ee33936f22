"""The links from a task to its work in Snowsight, and to its table in the console."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from airflow import __version__ as airflow_version
from airflow.providers.common.compat.sdk import XCOM_RETURN_KEY, BaseOperatorLink, XCom

from .console import ROUTE, airflow_path

if TYPE_CHECKING:
    from airflow.providers.common.compat.sdk import Context


class ConsoleLink(BaseOperatorLink):
    """Opens the task's table in the console or, if the task left no result, what needs attention."""

    name = "Table health"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        from .report.reading import name_of

        result = XCom.get_value(key=XCOM_RETURN_KEY, ti_key=ti_key)
        target = result.get("target") if isinstance(result, Mapping) else None
        return airflow_path(f"plugin/{ROUTE}") + (f"#{urlencode({'table': name_of(target)})}" if target else "")


# Airflow 2 has no console.
CONSOLE_LINKS = () if airflow_version.startswith("2.") else (ConsoleLink(),)


class SnowsightLink(BaseOperatorLink):
    """Opens the query that wrote the rows, or the one that failed."""

    name = "Snowsight"
    key = "snowsight_url"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return str(XCom.get_value(key=self.key, ti_key=ti_key) or "")

    @classmethod
    def persist(cls, context: Context, result: Mapping[str, Any], failed_query: str | None = None) -> None:
        metrics = result["metrics"]
        query = failed_query or metrics["write_query_id"] or next(reversed(metrics["query_ids"]), None)
        account = [metrics["snowflake"].get(name) for name in ("organization", "account")]
        if query and all(account):
            place = "/".join(quote(part.lower(), safe="") for part in account)
            url = f"https://app.snowflake.com/{place}/#/compute/history/queries/{quote(query, safe='')}/detail"
            context["ti"].xcom_push(key=cls.key, value=url)
