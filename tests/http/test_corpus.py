"""ContractForge's HTTP examples, where a copy lies beside the checkout. Their own URLs are never fetched."""

import re
import shutil
from datetime import date

import pytest

from airflow_provider_contractforge_snowflake import plan_snowflake_contract
from airflow_provider_contractforge_snowflake.contracts import load_graph
from airflow_provider_contractforge_snowflake.sources.http.network import CONSENT_VARIABLE
from tests.planning.test_corpus import REAL_WORLD, SHARED

pytestmark = pytest.mark.skipif(not REAL_WORLD.is_dir(), reason="the example contracts are not present")
NOON = 1_704_110_400_000
DAY = 86_400_000


def quake(name, magnitude, time, updated=0):
    properties = {"mag": magnitude, "time": time, "updated": time + updated, "type": "earthquake", "net": "xx"}
    geometry = {"type": "Point", "coordinates": [10.5, 60.25, 8]}
    return {"type": "Feature", "id": name, "properties": {**properties, "tsunami": 0}, "geometry": geometry}


def test_the_usgs_project_runs_unchanged_but_for_its_url(sf, site, tmp_path, monkeypatch):
    project = shutil.copytree(REAL_WORLD / "usgs-earthquake-rest-medallion", tmp_path / "project")
    (bronze,) = project.glob("contracts/snowflake/bronze/*/*.ingestion.yaml")
    text, changes = re.subn(r"url: \S+", f"url: {site.url}/feed", bronze.read_text())
    assert changes == 1
    bronze.write_text(text)
    monkeypatch.setenv(CONSENT_VARIABLE, "1")
    features = [quake("a", 2.5, NOON), quake("a", 4.5, NOON, 9), quake("b", 3.5, NOON), quake("c", 7.5, NOON + DAY)]
    site.serve({"metadata": {"generated": NOON + 2 * DAY, "count": 4}, "features": features})
    database, role = "CONTRACTFORGE_TEST_DB", "CONTRACTFORGE_INGEST_ROLE"
    ((user,),) = sf.sql("SELECT CURRENT_USER()")
    sf.sql(
        f"CREATE DATABASE {database}",
        "CREATE WAREHOUSE IF NOT EXISTS COMPUTE_WH",
        f"CREATE ROLE {role}",
        f'GRANT ROLE {role} TO USER "{user}"',
        f"GRANT ROLE {role} TO ROLE ACCOUNTADMIN",
        f"GRANT USAGE ON WAREHOUSE COMPUTE_WH TO ROLE {role}",
        f"GRANT USAGE ON DATABASE {database} TO ROLE {role}",
        f"GRANT USAGE, CREATE TABLE ON SCHEMA {database}.PUBLIC TO ROLE {role}",
    )
    environment = project / "environments" / "snowflake.environment.yaml"
    for step in load_graph(project).steps:
        assert sf.run(step.path, environment=environment)["status"] == "SUCCESS"
    assert [asked.headers["User-Agent"] for asked in site.asked] == ["ContractForge real ingestion test"]
    assert sf.rows("CF_USGS_REST_SILVER", "earthquake_id, magnitude") == [("a", 4.5), ("b", 3.5), ("c", 7.5)]
    assert sf.rows("CF_USGS_REST_GOLD_DAILY", "event_date, earthquake_count, avg_magnitude") == [
        (date(2024, 1, 1), 2, 4.0),
        (date(2024, 1, 2), 1, 7.5),
    ]
    assert sf.rows("CF_USGS_REST_GOLD_BANDS", "magnitude_band, event_count") == [("light", 2), ("major", 1)]


def test_no_example_has_a_source_that_the_planner_stops():
    paths = SHARED.glob("corpus/**/*.ingestion.yaml")
    plans = [plan_snowflake_contract(path) for path in paths if re.search("type: (rest_api|http_)", path.read_text())]
    assert len(plans) > 15
    assert [finding for plan in plans for finding in plan.blockers if finding.field.startswith("source")] == []
