"""The page's charts, as Plotly figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from html import escape
from typing import Any

from .facts import Facts, Row

Figure = dict[str, Any]

BLUE, GREEN, AMBER, RED, GREY, VIOLET = "#3b82f6", "#22a06b", "#f59e0b", "#e5484d", "#94a3b8", "#8b5cf6"
_GRID = "rgba(148, 163, 184, 0.22)"
_LAYOUT = {
    "barmode": "stack",
    "barcornerradius": 3,
    "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
    "paper_bgcolor": "rgba(0, 0, 0, 0)",
    "plot_bgcolor": "rgba(0, 0, 0, 0)",
    "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom", "traceorder": "normal"},
}
_COST_BARS = 12
# Each grain's length, and how its times are written.
_GRAINS = {
    "minute": (timedelta(minutes=1), "%H:%M"),
    "hour": (timedelta(hours=1), "%b %-d<br>%H:%M"),
    "day": (timedelta(days=1), "%b %-d"),
    "month": (timedelta(days=30), "%b %Y"),
}


def figures(facts: Facts) -> dict[str, Figure]:
    """The charts that have something to show, by the id of their element."""
    timeline = [{**row, "skipped": row["runs"] - row["succeeded"] - row["failed"]} for row in facts.timeline]
    reasons = facts.sections["reasons"].rows
    costs = [row for row in facts.sections["costs"].rows if row["credits"] is not None][:_COST_BARS]
    drawn = {
        "rows": _over_time(timeline, facts.grain, {"rows_written": BLUE, "rows_quarantined": AMBER}),
        "runs": _over_time(timeline, facts.grain, {"succeeded": GREEN, "failed": RED, "skipped": GREY}),
        "reasons": _ranking(
            [(str(row["reason"]).replace(",", " + "), row["target"], row["quarantined"]) for row in reasons], AMBER, ","
        ),
        "costs": _ranking(
            [(*str(row["target"]).rpartition(".")[::-2], row["credits"]) for row in costs], VIOLET, ".3~r"
        ),
    }
    return {name: figure for name, figure in drawn.items() if figure["data"][0]["x"]}


def shortened(text: object, length: int) -> str:
    """Text cut in the middle, since names differ at either end."""
    whole = str(text)
    return whole if len(whole) <= length else f"{whole[: length // 2]}…{whole[-((length - 1) // 2) :]}"


def _label(text: object, length: int) -> str:
    # Plotly reads tags and entities in its labels.
    return escape(shortened(text, length), quote=False)


def _over_time(timeline: Sequence[Row], grain: str, series: Mapping[str, str]) -> Figure:
    step, shown = _GRAINS[grain]
    times = [row["bucket"] for row in timeline]
    bars = [
        {
            "type": "bar",
            "name": name.removeprefix("rows_").capitalize(),
            "x": [time.isoformat() for time in times],
            "y": [row[name] for row in timeline],
            "width": step.total_seconds() * 600,
            "marker": {"color": colour},
            "hovertemplate": "%{y:,}",
        }
        for name, colour in series.items()
    ]
    x = {"type": "date", "tickformat": shown, "hoverformat": shown.replace("<br>", " "), "automargin": True}
    if times:
        x["range"] = [(times[0] - step * 0.7).isoformat(), (times[-1] + step * 0.7).isoformat()]
        # Few buckets would otherwise get ticks between them, with repeated labels.
        x |= {"tickvals": bars[0]["x"]} if times[-1] - times[0] < step * 8 else {}
    tallest = max((sum(row[name] for name in series) for row in timeline), default=0)
    y = {"gridcolor": _GRID, "zerolinecolor": _GRID, "automargin": True, "rangemode": "tozero", "fixedrange": True}
    y |= {"dtick": 1} if tallest < 6 else {}
    return {"data": bars, "layout": {**_LAYOUT, "height": 210, "hovermode": "x unified", "xaxis": x, "yaxis": y}}


def _ranking(items: Sequence[tuple[str, str, float]], colour: str, number_format: str) -> Figure:
    """Bars of (name, where, value), largest first. They stand at numbers, so that equal labels are never merged."""
    places = list(range(len(items)))
    small = '<span style="font-size:10px;fill-opacity:0.75">'
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [value for *_, value in items],
        "y": places,
        "width": 0.55,
        "marker": {"color": colour},
        "texttemplate": f" %{{x:{number_format}}}",
        "textposition": "outside",
        "cliponaxis": False,
        "hovertext": [f"{_label(name, 200)}<br>{_label(where, 200)}" for name, where, _ in items],
        "hoverinfo": "text",
    }
    y = {
        "tickvals": places,
        "ticktext": [f"{_label(name, 40)} <br>{small}{_label(where, 44)} </span>" for name, where, _ in items],
        "autorange": "reversed",
        "automargin": True,
        "zeroline": False,
        "showgrid": False,
        "fixedrange": True,
    }
    layout = {"height": 16 + 36 * len(items), "xaxis": {"visible": False, "fixedrange": True}, "yaxis": y}
    return {"data": [bars], "layout": {**_LAYOUT, **layout, "margin": {"l": 8, "r": 70, "t": 4, "b": 4}}}
