"""How often the volume rule fires on the days of nycflights13 (CC0), and how many halved and doubled days it stops.

Its defaults were chosen on January to June. This loads each day from June on, and counts from July on. A real day that
is stopped is accepted. The halved and doubled days are judged by the limits that the real day's run gave.
"""

from __future__ import annotations

import csv
import io
import json
from collections import Counter
from datetime import date

from airflow_provider_contractforge_snowflake import manage_snowflake_state, run_snowflake_contract
from airflow_provider_contractforge_snowflake.cli.demo.deliveries import quarterly_files
from airflow_provider_contractforge_snowflake.errors import QualityError
from airflow_provider_contractforge_snowflake.local import LocalSnowflake


def flights_by_day() -> dict[str, Counter]:
    days = {"scheduled": Counter(), "departed": Counter()}
    for number, files in enumerate(quarterly_files(), 1):
        for row in csv.DictReader(io.StringIO(files[f"flights/2013-q{number}.csv"].decode())):
            day = date(2013, int(row["month"]), int(row["day"]))
            days["scheduled"][day] += 1
            days["departed"][day] += row["dep_time"] != "NA"
    return days


def series(connection, name: str, days: Counter) -> dict:
    contract = {
        "source": {"type": "sql", "query": "SELECT 1 AS ONE FROM TABLE(GENERATOR(ROWCOUNT => {{ param:rows }}))"},
        "target": {"table": name},
        "quality_rules": {"custom": {"usual": {"type": "volume"}}},
        "extensions": {"snowflake": {"state_key": name}},
    }
    stopped, judged = {}, []
    for day, rows in sorted(item for item in days.items() if item[0].month >= 6):
        given = {"session": connection, "parameters": {"rows": rows, "logical_date": day}}
        try:
            result = run_snowflake_contract(contract=contract, **given)
        except QualityError:
            stopped[str(day)] = rows
            manage_snowflake_state("accept-volume", contract, **given)
            result = run_snowflake_contract(contract=contract, **given)
        if day.month > 6:
            judged.append((rows, *result["metrics"]["quality_results"][0]["expected"]))
    return {
        "flights": name,
        "days": len(judged),
        "real days stopped": stopped,
        "halved days stopped": sum(rows // 2 < least for rows, least, _ in judged),
        "doubled days stopped": sum(rows * 2 > most for rows, _, most in judged),
    }


def measure() -> list[dict]:
    with LocalSnowflake() as server:
        return [series(server.connect(), name, days) for name, days in flights_by_day().items()]


if __name__ == "__main__":
    print(*map(json.dumps, measure()), sep="\n")
