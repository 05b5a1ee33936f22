"""Loads the nycflights13 flights file from a stage: statements and seconds on the local Snowflake."""

from __future__ import annotations

import io
import time
import zipfile
from importlib.metadata import distribution

from airflow_provider_contractforge_snowflake import run_snowflake_contract
from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from airflow_provider_contractforge_snowflake.session import Session

CONTRACT = {
    "source": {
        "type": "staged_files",
        "path": "@LANDING/flights.csv",
        "format": "csv",
        "options": {"null_values": ["NA"], "infer_schema": True},
    },
    "target": {"table": "FLIGHTS"},
    "mode": "overwrite",
}


def measure() -> list[dict]:
    archive = distribution("nycflights13").locate_file("nycflights13/data/flights.csv.zip")
    rows = []
    with LocalSnowflake() as server, server.connect() as connection, zipfile.ZipFile(str(archive)) as files:
        session = Session(connection)
        session.execute("CREATE STAGE LANDING")
        session.put(io.BytesIO(files.read("flights.csv")), "@LANDING/flights.csv")
        for run in ("first, with inference", "steady state"):
            server.statements.clear()
            start = time.perf_counter()
            metrics = run_snowflake_contract(contract=CONTRACT, session=connection)["metrics"]
            seconds = round(time.perf_counter() - start, 1)
            statements = len(server.statements)
            rows.append(
                {"flights.csv": run, "rows": metrics["rows_written"], "statements": statements, "seconds": seconds}
            )
    return rows
