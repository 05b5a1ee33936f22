"""The link from a task to its work in Snowsight."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.providers.common.compat.sdk import BaseOperatorLink, XCom

if TYPE_CHECKING:
    from airflow.providers.common.compat.sdk import Context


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
