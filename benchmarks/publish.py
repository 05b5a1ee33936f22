"""Requests and time to publish a contract, run it in each way, and deploy a project of 100 steps.

The local Snowflake starts a Python process for each CALL, so that time says little of Snowflake's.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from airflow_provider_contractforge_snowflake import (
    deploy_snowflake_project,
    publish_snowflake_contract,
    run_snowflake_contract,
)
from airflow_provider_contractforge_snowflake.contracts import Environment
from airflow_provider_contractforge_snowflake.deployment.runner import Runner
from airflow_provider_contractforge_snowflake.local import LocalSnowflake

STEPS = 100


def contract(table: str, **fields: object) -> dict:
    target = {"catalog": "LOCAL", "schema": "PUBLIC", "table": table}
    return {"source": "LOCAL.PUBLIC.SRC", "target": target, "mode": "upsert", "merge_keys": ["ID"], **fields}


def write_project(folder: Path) -> None:
    steps = []
    for number in range(STEPS):
        (folder / f"s{number}.json").write_text(json.dumps(contract(f"S{number}")))
        after = [f"s{number // 2}"] if number else []
        steps.append({"name": f"s{number}", "contracts": {"snowflake": f"s{number}.json"}, "depends_on": after})
    project = {"name": "bench", "schedule": {"cron": "0 0 1 1 *"}, "execution_order": steps}
    (folder / "project.yaml").write_text(json.dumps(project))


def measure() -> list[dict]:
    rows = []
    with LocalSnowflake() as server, TemporaryDirectory() as folder:
        session, project = server.connect(), Path(folder)
        session.execute_string("CREATE STAGE ART; CREATE TABLE SRC AS SELECT 1 AS ID, 'a' AS V")

        def timed(what: str, action: Callable[[], object]):
            server.statements.clear()
            start = time.perf_counter()
            result = action()
            seconds = round(time.perf_counter() - start, 2)
            uploads = sum(statement.sql.startswith("PUT") for statement in server.statements)
            rows.append({"what": what, "requests": len(server.statements), "uploads": uploads, "seconds": seconds})
            return result

        def publish(**fields: object):
            return publish_snowflake_contract(contract("T", **fields), session=session, stage="@ART")

        timed("publish, first", publish)
        timed("publish, unchanged", publish)
        published = timed("publish, edited", lambda: publish(description="Edited."))
        uris = {"contract_uri": published.contract_uri, "environment_uri": published.environment_uri}
        run_snowflake_contract(session=session, **uris)
        timed("upsert from a mapping", lambda: run_snowflake_contract(session=session, contract=contract("T")))
        timed("upsert from the stage", lambda: run_snowflake_contract(session=session, **uris))

        write_project(project)
        for state in ("first", "unchanged", "one contract edited"):
            if "edited" in state:
                (project / "s7.json").write_text(json.dumps(contract("S7", description="Edited.")))
            timed(f"deploy {STEPS} steps, {state}", lambda: deploy_snowflake_project(project, session=session))
        timed("upsert in the procedure", lambda: session.cursor().execute(Runner(Environment()).call(**uris)))
    return rows
