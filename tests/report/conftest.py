from dataclasses import dataclass
from datetime import timedelta

import pytest

from airflow_provider_contractforge_snowflake.errors import QualityError
from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from tests.helpers import EVIDENCE, Account, contract


@dataclass
class History:
    sf: Account
    table: str = "<img src=x onerror=alert(1)>&amp;"
    rule: str = "</script><a href=//x.test>%{x}</a>"
    column: str = "<b>{{ 7*7 }}"


@pytest.fixture(scope="module")
def history():
    """Three days of runs, with markup in every name: a quarantine, a new column, a failure, and some costs."""
    with LocalSnowflake() as server:
        sf = Account(server, server.connect())
        past = History(sf)
        sf.sql(
            "CREATE DATABASE LAB",
            "CREATE SCHEMA LAB.S",
            "USE SCHEMA LAB.S",
            "CREATE TABLE SRC (ID INT, V VARCHAR)",
            "INSERT INTO SRC VALUES (1, 'a'), (2, NULL), (-3, 'row-value'), (-4, NULL)",
        )
        rules = {"not_null": ["v"], "expressions": [{"name": past.rule, "expression": "id > 0"}]}
        target = {"catalog": "LAB", "schema": "S", "table": past.table}
        first = contract(target=target, mode="overwrite", on_quality_fail="quarantine", quality_rules=rules)
        second = contract(source={"type": "sql", "query": f'SELECT ID FROM LAB.S."{past.table}"'})
        sf.run(first, run_id="monday")
        server.advance_clock(timedelta(days=3))
        sf.sql(f'ALTER TABLE SRC ADD COLUMN "{past.column}" INT', "UPDATE SRC SET V = 'b' WHERE V IS NULL")
        sf.run(first, run_id="thursday")
        server.advance_clock(timedelta(days=3))
        with pytest.raises(QualityError):
            sf.run({**second, "quality_rules": {"min_rows": 9}}, run_id="sunday")
        sf.run({**second, "quality_rules": {"min_rows": 1}}, run_id="sunday")
        name = f'"LAB"."S"."{past.table}"'
        sf.sql(
            f'INSERT INTO {EVIDENCE}."ctrl_ingestion_cost" ("run_id", "target_table", "signal_name", "signal_value") '
            f"VALUES ('monday', '{name}', 'attributed_compute_credits', 0.25), "
            f"('thursday', '{name}', 'attributed_compute_credits', 0.5), "
            f"('thursday', '{name}', 'query_acceleration_credits', 0.125), "
            """('sunday', '"LAB"."S"."T"', 'bytes_scanned', 2000)"""
        )
        yield past
