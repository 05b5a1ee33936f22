"""The three smokes, and task evidence for a scheduled project."""

import json
from datetime import timedelta

import pytest

from airflow_provider_contractforge_snowflake import deploy_snowflake_project
from airflow_provider_contractforge_snowflake.maintenance.smoke import Smoke
from airflow_provider_contractforge_snowflake.session import Session
from tests.deployment.projects import eventually, write_project


@pytest.mark.parametrize(("kind", "runs"), [("stage-publish", 1), ("procedure", 1), ("task-graph", 2)])
def test_a_smoke_passes_and_leaves_only_evidence(scratch, kind, runs):
    smoke = Smoke(kind, scratch.database, "S", "S", "CF_EVIDENCE", "CF_SMOKE")

    report = smoke.execute(scratch.connection, cleanup=True)

    assert (report["status"], len(report["run_ids"])) == ("SUCCESS", runs)
    assert scratch.evidence("runs", "run_id") == sorted((run_id,) for run_id in report["run_ids"])
    assert len(scratch.evidence("quarantine", "run_id")) == 1
    for kind in ("TABLES", "STAGES", "TASKS", "USER PROCEDURES"):
        assert scratch.sql(f"SHOW {kind} IN SCHEMA {scratch.database}.S") == []


def test_a_scheduled_project_with_a_dependency_records_its_tasks_in_the_evidence(scratch, tmp_path):
    database = scratch.database
    scratch.sql("CREATE TABLE SRC AS SELECT 1 AS ID")
    contracts = {
        name: {"source": f"{database}.S.{source}", "target": {"catalog": database, "schema": "S", "table": name}}
        for name, source in (("bronze", "SRC"), ("silver", "BRONZE"))
    }
    environment = {
        **scratch.environment,
        "parameters": {"snowflake": {"task_database": database, "runtime_database": database}},
    }
    # On a real account the test has to wait for the schedule, and locally it moves the clock.
    schedule = {"cron": "0 6 1 1 *" if scratch.server else "* * * * *", "timezone": "Europe/Paris"}
    project = write_project(tmp_path, {"bronze": [], "silver": ["bronze"]}, contracts, environment, schedule=schedule)
    deploy_snowflake_project(project, session=scratch.connection)
    if scratch.server:
        scratch.server.advance_clock(timedelta(days=367))

    def history():
        rows = Session(scratch.connection).execute(
            f"SELECT * FROM TABLE({database}.INFORMATION_SCHEMA.TASK_HISTORY(TASK_NAME => 'SHOP__SILVER')) "
            f"WHERE DATABASE_NAME = '{database}' AND STATE NOT IN ('SCHEDULED', 'EXECUTING') ORDER BY SCHEDULED_TIME"
        )
        return rows.records

    silver = eventually(history, 600)[0]

    assert (silver["state"], silver["scheduled_from"]) == ("SUCCEEDED", "SCHEDULE"), silver["error_message"]
    runs = scratch.evidence(
        "runs", "master_run_id", "started_at_utc", "master_job_id", "status", "operation_metrics_json"
    )
    mine = [run for run in runs if run[0] == silver["graph_run_group_id"]]
    assert [(run[2].split(".")[-1], run[3]) for run in mine] == [
        ("SHOP__BRONZE", "SUCCESS"),
        ("SHOP__SILVER", "SUCCESS"),
    ]
    assert json.loads(json.loads(mine[1][4])["query_tag"])["graph_run_group_id"] == silver["graph_run_group_id"]
    assert set(scratch.rows("SILVER")) == {(1,)}
