"""From facts to HTML."""

from __future__ import annotations

from base64 import b64encode
from datetime import datetime
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..errors import TerminalError
from ..version import __version__
from . import lineage
from .charts import figures, shortened
from .facts import Facts


def render_page(facts: Facts, *, title: str = "Snowflake loads", note: str | None = None) -> str:
    """The page, which fetches nothing and may run only its own two scripts. `note` is shown under the title."""
    templates = Environment(
        loader=PackageLoader(__package__ or "", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": _number, "moment": _moment, "shortened": shortened, "percent": _percent}
    scripts = [_chart_library(), (files(__package__) / "assets" / "charts.js").read_text("utf-8")]
    return templates.get_template("page.html").render(
        facts=facts,
        title=title,
        note=note,
        version=__version__,
        figures=figures(facts),
        graph=lineage.draw((edge["source"], edge["target"]) for edge in facts.sections["edges"].rows),
        box=(lineage.WIDTH, lineage.HEIGHT),
        by_name={table["target"]: table for table in facts.sections["tables"].rows},
        scripts=scripts,
        allowed=" ".join(f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'" for script in scripts),
        **facts.sections,
    )


def _chart_library() -> str:
    try:
        from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]
    except ModuleNotFoundError as error:
        advice = "pip install 'airflow-provider-contractforge-snowflake[report]'"
        raise TerminalError(f"The report needs the package plotly: {advice}") from error
    # Browsers hash a script as they parsed it, with CRLF turned into LF.
    return str(get_plotlyjs()).replace("\r\n", "\n")


def _number(value: float | None) -> str:
    """Whole numbers in full, others to three significant digits. What has not arrived is a dash."""
    if value is None:
        return "\N{EN DASH}"
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    decimals = 2 - int(f"{value:.2e}".partition("e")[2])
    return f"{value:.{max(decimals, 0)}f}"


def _percent(share: float) -> str:
    """Never rounded to 0% or 100%, which would say that nothing failed or that everything did."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def _moment(value: datetime | None) -> str:
    return f"{value:%Y-%m-%d %H:%M}" if value else ""
