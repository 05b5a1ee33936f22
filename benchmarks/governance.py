"""Statements of an upsert without and with governance, by the number of commented and tagged columns."""

from __future__ import annotations

from airflow_provider_contractforge_snowflake import run_snowflake_contract
from airflow_provider_contractforge_snowflake.local import LocalSnowflake

SETUP = (
    "CREATE ROLE ANALYST",
    "CREATE TAG DOMAIN",
    "CREATE MASKING POLICY M AS (V VARCHAR) RETURNS VARCHAR -> IFF(IS_ROLE_IN_SESSION('SYSADMIN'), V, '***')",
    "CREATE ROW ACCESS POLICY P AS (V VARCHAR) RETURNS BOOLEAN -> IS_ROLE_IN_SESSION('SYSADMIN')",
)
ACCESS = {
    "grants": [{"principal": "ANALYST", "privileges": ["SELECT"]}],
    "column_masks": {"C0": {"function": "M"}},
    "row_filters": [{"name": "rows", "function": "P", "columns": ["C1"]}],
}


def of_width(width: int) -> dict:
    names = [f"C{number}" for number in range(width)]
    plain = {
        "source": {"type": "table", "table": "SRC"},
        "target": {"table": "T"},
        "mode": "upsert",
        "merge_keys": "C0",
    }
    columns = {name: {"description": name, "tags": {"DOMAIN": name}} for name in names}
    governed = {**plain, "annotations": {"policy": "fail", "columns": columns}, "access": ACCESS}
    with LocalSnowflake() as server, server.connect() as connection:
        for sql in (*SETUP, "CREATE TABLE SRC AS SELECT " + ", ".join(f"'x' AS {name}" for name in names)):
            connection.cursor().execute(sql)

        def statements(contract: dict) -> int:
            server.statements.clear()
            run_snowflake_contract(contract=contract, session=connection)
            return len(server.statements)

        statements(plain)
        return {
            "columns": width,
            "ungoverned": statements(plain),
            "applying everything": statements(governed),
            "nothing to change": statements(governed),
        }


def measure() -> list[dict]:
    return [of_width(5), of_width(500)]
