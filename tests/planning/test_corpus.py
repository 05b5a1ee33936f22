"""ContractForge's own example contracts, where a copy lies beside the checkout."""

import csv
import json
from pathlib import Path

import pytest

from airflow_provider_contractforge_snowflake.contracts import Environment, load_contract, load_graph, parse_contract
from airflow_provider_contractforge_snowflake.planning import plan_contract, validate_project

SHARED = Path(__file__).parents[3] / "shared"
REAL_WORLD = SHARED / "corpus" / "real-world"
pytestmark = pytest.mark.skipif(not REAL_WORLD.is_dir(), reason="the example contracts are not present")


def test_every_contract_that_contractforge_loads_gets_a_plan():
    with (SHARED / "peer" / "planner-statuses.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["loads"] == "yes"]
    assert len(rows) > 100
    for row in rows:
        contract = load_contract(SHARED / "corpus" / row["path"])
        plan = plan_contract(contract, Environment())
        published = parse_contract(json.dumps(contract.to_mapping()), "published.json")
        assert published == contract
        assert plan_contract(published, Environment()).findings == plan.findings
        if row["source_type"] in ("table", "sql") and row["planning_status"].startswith("SUPPORTED"):
            assert plan.runnable, row["path"]


def test_the_supabase_medallion_project_has_exact_findings():
    found = {}
    for path in (REAL_WORLD / "supabase-jdbc-medallion" / "contracts" / "databricks").rglob("*.ingestion.yaml"):
        plan = plan_contract(load_contract(path), Environment())
        found[path.parent.name] = (plan.status, {finding.code for finding in plan.findings})
    common = {"ADDITIVE_SCHEMA", "QUALITY_EXPRESSIONS", "TAGS"}
    bronze = common | {"FIELD_HAS_NO_EFFECT", "ACCEPTED_VALUES", "QUARANTINE", "CAST", "DERIVE"}
    shaped = {"NESTED_SHAPE", "SHAPE_COLUMNS", "OVERWRITE", "ACCEPTED_VALUES", "DERIVE", "DEDUPLICATE"}
    queried = common | {"SQL_SOURCE", "OVERWRITE"}
    assert found == {
        "bronze_supabase_movements": ("SUPPORTED_WITH_WARNINGS", bronze | {"DEDUPLICATE"}),
        "bronze_supabase_products": ("SUPPORTED_WITH_WARNINGS", bronze | {"HASH_DIFF_UPSERT"}),
        "silver_supabase_product_tags": ("REVIEW_REQUIRED", common | shaped),
        "silver_supabase_movements_current": ("SUPPORTED_WITH_WARNINGS", queried | {"DERIVE"}),
        "gold_supabase_brand_inventory": ("SUPPORTED_WITH_WARNINGS", queried),
    }


def test_the_usgs_project_runs_unchanged():
    project = REAL_WORLD / "usgs-earthquake-rest-medallion"
    assert validate_project(project) == []
    assert load_graph(project).steps[0].target == ("CONTRACTFORGE_TEST_DB", "PUBLIC", "CF_USGS_REST_BRONZE")
