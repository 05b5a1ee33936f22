"""The example DAGs, and a task that is killed, under a real scheduler and triggerer."""

import json
import os
import shutil
import signal
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from integration_test.cluster import Cluster
from tests.helpers import Account, contract

EXAMPLES = Path(__file__).parents[1] / "dags_examples"
KILLED = contract(watermark_columns=["ID"], quality_rules={"not_null": ["NAME"]}, on_quality_fail="quarantine")
KILLED_DAG = f"""
import os
from datetime import timedelta
from pathlib import Path

from airflow.providers.common.compat.sdk import DAG
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator

with DAG("killed", schedule=None):
    ContractForgeSnowflakeRunOperator(
        task_id="load",
        contract={KILLED!r},
        retries=2,
        retry_delay=timedelta(0),
        pre_execute=lambda context: Path(__file__).with_name("pid").write_text(str(os.getpid())),
    )
"""


@pytest.fixture(scope="module")
def sf():
    with LocalSnowflake() as server:
        account = Account(server, server.connect())
        account.sql("CREATE DATABASE SHOP", "CREATE DATABASE LAB", "CREATE SCHEMA LAB.S", "USE SCHEMA LAB.S")
        yield account


@pytest.fixture(scope="module")
def cluster(sf, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    shutil.copytree(EXAMPLES / "shop", home / "dags/shop")
    for example in EXAMPLES.glob("shop_*.py"):
        (home / "dags" / example.name).write_text(example.read_text().replace("minutes=30", "seconds=1"))
    (home / "dags/killed.py").write_text(KILLED_DAG)
    with Cluster(home, sf.server.environ()).running() as running:
        yield running


def test_a_project_runs_on_its_schedule_and_its_consumer_fires(cluster, sf):
    assert cluster.finished("shop_project") == "success", cluster.task_log("shop_project")
    assert cluster.finished("shop_regions") == "success", cluster.task_log("shop_regions")

    assert sf.rows("SHOP.GOLD.REVENUE") == [(date(2024, 3, 1), Decimal("200.50")), (date(2024, 3, 2), Decimal("19.50"))]
    assert sf.rows("SHOP.GOLD.REGIONS") == [("EU", Decimal("162.00")), ("US", Decimal("100.00"))]
    assert "Rows: 5 read, 4 written (4 inserted), 1 quarantined" in cluster.task_log("shop_project")
    events = map(json.loads, (cluster.home / "lineage.jsonl").read_text().splitlines())
    (silver,) = (e for e in events if (e["job"]["name"], e["eventType"]) == ("shop_project.silver_orders", "COMPLETE"))
    assert [dataset["name"] for dataset in silver["inputs"]] == ["SHOP.BRONZE.ORDERS"]
    assert silver["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] == 4


def test_a_deferred_sensor_records_the_cost_of_a_group(cluster, sf):
    cluster.finished("shop_regions")
    cluster.command("dags", "trigger", "shop_reconciled")
    cluster.wait("the triggerer", lambda: cluster.rows("SELECT 1 FROM trigger WHERE triggerer_id IS NOT NULL"))

    sf.server.advance_clock(timedelta(hours=12))

    assert cluster.finished("shop_reconciled") == "success"
    evidence = 'SHOP.CF_EVIDENCE."ctrl_ingestion_{}"'.format
    runs = sf.sql(f"""SELECT "run_id" FROM {evidence("runs")} WHERE "master_job_id" = 'shop_reconciled'""")
    assert len(runs) == 3
    assert sf.rows(evidence("cost"), 'DISTINCT "run_id"') == sorted(runs), cluster.task_log("shop_reconciled")
    # Silver did not change this time, so its consumer had no reason to run.
    assert cluster.rows("SELECT COUNT(*) FROM dag_run WHERE dag_id = 'shop_regions'") == [(1,)]


def test_a_task_killed_before_and_after_its_commit_leaves_the_rows_of_one_run(cluster, sf):
    sf.sql("CREATE TABLE SRC (ID INT, NAME VARCHAR)", "INSERT INTO SRC VALUES (1, 'a'), (2, 'b'), (3, NULL)")
    seen = []

    def kill(record):
        os.kill(int((cluster.home / "dags/pid").read_text()), signal.SIGKILL)
        seen.append(sf.rows())

    def of_try(number, start):
        return lambda record: f'"try_number":{number}' in record.query_tag and record.sql.startswith(start)

    # By this UPDATE the rows, the quarantine and the evidence are written, and the orphan holds the locks.
    sf.server.after(of_try(1, "UPDATE"), kill)
    sf.server.before(of_try(2, "UPDATE"), lambda _: sf.server.after(of_try(2, "COMMIT"), kill))
    # Snowflake ends a lost session's transaction once it has blocked another for five minutes.
    sf.server.before(of_try(2, ""), lambda _: sf.server.advance_clock(timedelta(minutes=10)))
    cluster.command("dags", "trigger", "killed")

    assert cluster.finished("killed") == "success", cluster.task_log("killed")
    assert seen == [[], [(1, "a"), (2, "b")]]
    assert sf.rows() == [(1, "a"), (2, "b")]
    assert sf.evidence("runs", "status", "rows_written") == [("SUCCESS", 2)]
    assert len(sf.evidence("quarantine", "run_id")) == 1
    # Row 3 is quarantined, so the watermark stays below it.
    assert sf.evidence("state", "watermark_value") == [("2",)]
