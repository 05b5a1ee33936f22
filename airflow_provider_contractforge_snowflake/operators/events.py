"""What Airflow has on record of an Asset's updates."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS

if TYPE_CHECKING:
    from airflow.providers.common.compat.sdk import Asset, Context

log = logging.getLogger(__name__)

# Runs that race, and other producers, can put a few updates after that of a table's last change.
_RECENT = 20


def update_of(context: Context, assets: Sequence[Asset], result: Mapping[str, Any]) -> dict[str, Any]:
    """What the update of a target's Assets says after a run. Empty if no row has changed since the last update."""
    extra = last_change(result)
    if not extra or result["metrics"]["rows_affected"]:
        return extra
    # The task that made the last change may have died between its commit and its success.
    return {} if all(was_announced(context, asset, extra["run_id"]) for asset in assets) else extra


def last_change(result: Mapping[str, Any]) -> dict[str, Any]:
    """This run if it changed rows, or else the last that did."""
    metrics = result["metrics"]
    if metrics["rows_affected"]:
        return {"run_id": result["run_id"], **{name: metrics[name] for name in ("rows_written", "rows_affected")}}
    return dict(metrics.get("previous_change", {}))


def was_announced(context: Context, asset: Asset, run_id: str) -> bool:
    """Whether a recent update of the Asset tells of this run. In doubt it does not: one too many does no harm."""
    try:
        return any((extra or {}).get("run_id") == run_id for extra in _recent_extras(context, asset))
    except Exception as error:
        log.warning("The updates of %s could not be read, so it is updated again: %s", asset.uri, error)
        return False


def _recent_extras(context: Context, asset: Asset) -> list[Any]:
    # The task's own accessor knows only its inlets.
    accessors: Any = type(context["inlet_events"])
    if not AIRFLOW_V_3_0_PLUS:
        from airflow.utils.session import create_session

        with create_session() as database:
            return [event.extra for event in accessors([asset], session=database)[asset][-_RECENT:]]
    events = accessors([asset])[asset]
    # Airflow 3.0 can only fetch them all.
    recent = events.ascending(False).limit(_RECENT) if hasattr(events, "limit") else events[-_RECENT:]
    return [event.extra for event in recent]
