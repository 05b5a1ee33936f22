"""What the evidence says about a period, in a fixed number of statements."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from ..contracts import EnvironmentLike, load_environment
from ..errors import ContractError, MissingObjectError, StateError
from ..evidence import EvidenceStore, refuse_newer
from ..session import Session, query_tag
from ..sql.quoting import split_name, unquote
from .queries import LIMITS, Queries

Row = dict[str, Any]

MAX_DAYS = 3650
# The longest span of runs that each grain is used for.
_SPANS = {"minute": timedelta(minutes=90), "hour": timedelta(days=2), "day": timedelta(days=190)}


@dataclass(frozen=True)
class Section:
    """The first `rows` of `total`."""

    rows: list[Row]
    total: int


@dataclass(frozen=True)
class Facts:
    """Everything that the page shows. Times are UTC.

    :param evidence: The evidence schema's name.
    :param now: The account's clock when the facts were read.
    :param days: How far back they reach.
    :param totals: Counts of all the period's runs, and their credits if any have been attributed.
    :param grain: The length of time that one row of `timeline` covers.
    :param sections: By the names in `queries.LIMITS`. Each row of `rules` has its latest checks as `trend`.
    """

    evidence: str
    now: datetime
    days: int
    totals: Row
    grain: str
    timeline: list[Row]
    sections: dict[str, Section]


def read_facts(session: Any, environment: EnvironmentLike | None = None, days: int = 30) -> Facts:
    """Aggregate the evidence of the last `days` days. `session` is a connector connection or a Snowpark session."""
    if not 1 <= days <= MAX_DAYS:
        raise ContractError(f"A report covers 1 to {MAX_DAYS} days, not {days}.")
    settings = load_environment(environment)
    session = Session(session, query_tag(operation="report"))

    def read(sql: str) -> list[Row]:
        return [{name: _plain(name, value) for name, value in row.items()} for row in session.execute(sql).records]

    with session.using(settings.snowflake.role, settings.snowflake.warehouse):
        store = EvidenceStore.find(session, settings)
        name = f"{store.database}.{store.schema}"
        now = session.execute("SELECT SYSDATE()").rows[0][0]
        queries = Queries(store, now - timedelta(days=days))
        try:
            [totals] = read(queries.totals())
        except MissingObjectError:
            raise StateError(
                f"There is no evidence in {name}, or the role may not read it. "
                "Run a contract first, or give the environment that your runs use."
            ) from None
        refuse_newer(totals.pop("format_version"))
        span = totals["last_run"] - totals["first_run"] if totals["runs"] else timedelta()
        grain = next((grain for grain, longest in _SPANS.items() if span <= longest), "month")
        timeline = read(queries.timeline(grain))
        found = {section: read(getattr(queries, section)()) for section in LIMITS}
    found["rules"] = _with_trends(found["rules"])
    return Facts(name, now, days, totals, grain, timeline, {key: _section(rows) for key, rows in found.items()})


def _plain(column: str, value: Any) -> Any:
    if column in ("target", "source") and value:
        return _dotted(value)
    return float(value) if isinstance(value, Decimal) else value


def _dotted(name: str) -> str:
    """A table's name without its quotes. A stage path or a URL stays as it is."""
    try:
        return ".".join(map(unquote, split_name(name)))
    except ContractError:
        return name


def _section(rows: list[Row]) -> Section:
    totals = [row.pop("total") for row in rows]
    return Section(rows, int(max(totals, default=0)))


def _with_trends(checks: list[Row]) -> list[Row]:
    """One row a rule. Checks come oldest first, so the latest one's severity stays."""
    rules: dict[int, Row] = {}
    for check in checks:
        rule = rules.setdefault(check["place"], {"trend": []})
        rule |= {name: check[name] for name in ("target", "rule_name", "severity", "checks", "failures", "total")}
        point = {name: check[name] for name in ("checked_at", "status", "failed_count")}
        share = (check["failed_count"] or 0) / check["batch"] if check["batch"] else None
        rule["trend"].append({**point, "share": share})
    return list(rules.values())
