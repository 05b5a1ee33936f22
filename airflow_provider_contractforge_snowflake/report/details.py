"""Each table's runs, rules, progress, schema changes and credits. The statements cover all tables at once."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache

from ..errors import MissingObjectError
from ..evidence import to_json
from ..reconciliation.credits import SIGNALS
from ..runtime.watermark import shown
from ..sql.ordering import instant_of
from ..sql.quoting import literal
from ..state import Feed, TargetState
from .health import Health, count_by_rule
from .reading import Evidence, Row

_CLOUD = "cloud_services_credits"


@dataclass(frozen=True)
class Details:
    """JSON texts by table name. Each list of rows in them is packed, as one list of names and a list for each row."""

    tables: dict[str, str]
    credits: dict[str, str]

    def credits_of(self, tables: Sequence[Health]) -> str:
        """One JSON object, by table name."""
        names = (table.name for table in tables if table.name in self.credits)
        return "{" + ",".join(f"{to_json(name)}:{self.credits[name]}" for name in names) + "}"


def read_details(evidence: Evidence, tables: Sequence[Health], days: int, *, any_watermark: bool) -> Details:
    """Without `any_watermark`, only a watermark that is a time is given, since any other is a row's value."""
    since = literal(evidence.now - timedelta(days=days))
    queries = {"runs": _runs, "rules": _rules, "checks": _failed_checks, "changes": _changes}
    sections = {name: evidence.by_table(query(evidence, since)) for name, query in queries.items()}
    credits, states = evidence.by_table(_credits(evidence, since)), read_states(evidence)
    texts = {}
    for table in tables:
        own = {section: rows.get(table.name, []) for section, rows in sections.items()}
        held = count_by_rule(table.quarantine, (rule["rule"] for rule in own["rules"]))
        own["quarantine"] = [{"rule": rule, "rows": rows} for rule, rows in held.items()]
        own["progress"] = list(_progress(states.get(table.name, TargetState()), any_watermark))
        texts[table.name] = to_json({section: _packed(rows) for section, rows in own.items()})
    for rows in credits.values():
        for row in rows:
            row["warehouse"] = _warehouse_names(row["warehouse"])
    return Details(texts, {name: to_json(_packed(rows)) for name, rows in credits.items()})


def _packed(rows: Sequence[Row]) -> list[list[object]]:
    return [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []


def _time(value: str) -> str:
    return f"TO_VARCHAR({value}, 'YYYY-MM-DD HH24:MI:SS')"


def _runs(evidence: Evidence, since: str) -> str:
    return (
        f"SELECT TARGET, {_time('ENDED')} AS MOMENT, RUN_ID, STATUS, REPLAY, ROWS_READ, ROWS_WRITTEN, "
        "IFF(REPLAY, NULL, ROWS_QUARANTINED) AS SET_ASIDE, SECONDS, MESSAGE, DAG, DAG_RUN "
        f"FROM ({evidence.tries}) WHERE ENDED >= {since} ORDER BY ENDED DESC"
    )


def _checks(evidence: Evidence, since: str) -> str:
    """A replay checks rows that a load has checked before, so it is left out."""
    return (
        f'{evidence.store.table("quality")} AS Q WHERE "checked_at_utc" >= {since} AND NOT EXISTS (SELECT 1 FROM '
        f'({evidence.tries}) AS T WHERE T.REPLAY AND T.RUN_ID = Q."run_id" AND T.TARGET = Q."target_table")'
    )


def _rules(evidence: Evidence, since: str) -> str:
    return (
        'SELECT "target_table", "rule_name" AS "RULE", COUNT(*) AS CHECKS, '
        """SUM(IFF("status" = 'PASSED', 0, 1)) AS FAILURES, MAX_BY("status", "checked_at_utc") AS LAST_STATUS, """
        f"""{_time('MAX("checked_at_utc")')} AS MOMENT FROM {_checks(evidence, since)} GROUP BY 1, 2 """
        "ORDER BY 4 DESC, 2"
    )


def _failed_checks(evidence: Evidence, since: str) -> str:
    """What a rule observed is left out, since a minimum or a maximum is a row's value."""
    details, moment = 'TRY_PARSE_JSON("details_json")', '"checked_at_utc"'
    return (
        f'SELECT "target_table", {_time(moment)} AS MOMENT, "run_id", "rule_name" AS "RULE", '
        f'"failed_count", {details}:effect::VARCHAR AS EFFECT, {details}:row_level::BOOLEAN AS ROW_LEVEL, '
        f"{details}:rows_checked::NUMBER AS ROWS_CHECKED, "
        f"""COALESCE("message", GET({details}, 'limit')::VARCHAR) AS WANTED """
        f"""FROM {_checks(evidence, since)} AND "status" <> 'PASSED' ORDER BY "checked_at_utc" DESC"""
    )


def _changes(evidence: Evidence, since: str) -> str:
    moment = '"change_ts_utc"'
    return (
        f'SELECT "target_table", {_time(moment)} AS MOMENT, "run_id", "change_type", "column_name", "source_type", '
        f'"target_type" FROM {evidence.store.table("schema_changes")} WHERE {moment} >= {since} ORDER BY {moment} DESC'
    )


def _credits(evidence: Evidence, since: str) -> str:
    """A sum is NULL, and not 0, while its signal has not arrived. The tries of one run share their cost."""
    runs = f"SELECT TARGET, RUN_ID, MAX(ENDED) AS LAST_TRY, MAX(DAG) AS ITS_DAG FROM ({evidence.tries}) "
    compute = ", ".join(map(literal, SIGNALS))
    return (
        "SELECT TARGET, TO_VARCHAR(LAST_TRY, 'YYYY-MM-DD') AS \"DAY\", ITS_DAG AS DAG, "
        'TO_JSON(TRY_PARSE_JSON("payload_json"):warehouses) AS "WAREHOUSE", '
        f'SUM(IFF("signal_name" IN ({compute}), "signal_value", NULL)) AS CREDITS, '
        f'SUM(IFF("signal_name" = {literal(_CLOUD)}, "signal_value", NULL)) AS CLOUD '
        f"FROM {evidence.store.table('cost')} AS C JOIN ({runs} WHERE ENDED >= {since} GROUP BY 1, 2) AS R "
        'ON R.RUN_ID = C."run_id" AND R.TARGET = C."target_table" '
        f'WHERE "signal_name" IN ({compute}, {literal(_CLOUD)}) GROUP BY 1, 2, 3, 4'
    )


@lru_cache(maxsize=256)
def _warehouse_names(listed: str | None) -> str | None:
    """Credits are recorded for a whole run, so one that used two warehouses counts under both names together."""
    names = {one.get("name") for one in json.loads(listed or "null") or () if isinstance(one, dict)}
    return " + ".join(sorted(filter(None, names))) or None


def read_states(evidence: Evidence, condition: str = "TRUE") -> dict[str, TargetState]:
    """The state of each target's last commit. Evidence of format 1 has none."""
    query = (
        f'SELECT "target_table", MAX_BY("state_json", "commit_number") AS "STATE" '
        f"FROM {evidence.store.table('commits')} WHERE {condition} GROUP BY 1"
    )
    with suppress(MissingObjectError):
        found = evidence.by_table(query)
        return {name: TargetState.model_validate_json(rows[0]["state"]) for name, rows in found.items()}
    return {}


def _progress(state: TargetState, any_watermark: bool) -> Iterator[Row]:
    for feed in state.feeds:
        if feed.incremental or feed.covered or feed.pipe:
            yield {"contract": feed.name, **_reached(feed, state, any_watermark), "lost": feed.lost}


def _reached(feed: Feed, state: TargetState, any_watermark: bool) -> Row:
    if watermark := feed.watermark:
        protected = state.governance.filtered or {*state.governance.redacted} & {*map(str.upper, watermark.columns)}
        hidden = protected or not (any_watermark or all(map(instant_of, watermark.values)))
        return {
            "kind": f"Watermark on {', '.join(watermark.columns)}",
            "reached": "***" if hidden else shown(watermark),
        }
    if feed.pipe:
        return {"kind": f"Pipe {feed.pipe.name}", "reached": None}
    if feed.covered:
        spans = (f"{start[:19]} to {end[:19]}" for start, end in feed.covered)
        return {"kind": "Intervals", "reached": "\n".join(spans)}
    return {"kind": "Incremental", "reached": "Each run reads what is new"}
