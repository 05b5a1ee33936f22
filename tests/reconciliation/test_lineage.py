"""Native lineage: from the true sources to the target, whatever lay between."""

import io

import pytest

from airflow_provider_contractforge_snowflake.errors import QualityError
from airflow_provider_contractforge_snowflake.evidence import EvidenceStore
from airflow_provider_contractforge_snowflake.reconciliation.flow import Flow
from airflow_provider_contractforge_snowflake.session import Session
from tests.helpers import contract

QUARANTINING = {"on_quality_fail": "quarantine", "quality_rules": {"not_null": "v"}}
HISTORY = {
    "mode": "historical",
    "merge_keys": "id",
    "scd2_effective_from_column": "ts",
    "extensions": {"snowflake": {"reviewed": ["HISTORICAL_POLICIES_UNDECLARED"]}},
}


def columns(event):
    fields = event["outputs"][0]["facets"]["columnLineage"]["fields"]
    return {name: [f"{one['name']}.{one['field']}" for one in field["inputFields"]] for name, field in fields.items()}


@pytest.mark.parametrize(
    "fields",
    [
        {},
        QUARANTINING,
        {"mode": "overwrite", **QUARANTINING},
        {"mode": "upsert", "merge_keys": "id", "watermark_columns": "ts", **QUARANTINING},
        {"mode": "hash_diff_upsert", "merge_keys": "id", "hash_keys": "v"},
        HISTORY,
    ],
    ids=["plain", "routed", "overwrite", "upsert", "hash diff", "history"],
)
def test_every_way_of_writing_links_source_to_target(sf, usage, fields):
    sf.run(contract(**fields))
    sf.sql("INSERT INTO SRC VALUES (3, 'c', '2026-01-03 00:00:00')")
    sf.run(contract(**fields), run_id="r")
    usage.wait(hours=3)
    assert usage.lineage("r").status == "RECORDED"
    (event,) = usage.events()
    assert [[one["name"] for one in event[side]] for side in ("inputs", "outputs")] == [["LAB.S.SRC"], ["LAB.S.T"]]
    assert "LAB.S.SRC.V" in columns(event)["V"]
    assert all(source.startswith("LAB.S.SRC.") for sources in columns(event).values() for source in sources)


def test_columns_are_traced_through_joins_views_and_the_batch(sf, usage):
    sf.sql(
        "CREATE TABLE \"names\" AS SELECT 1 AS ID, 'x' AS N", 'CREATE VIEW NAMED AS SELECT ID, N AS LABEL FROM "names"'
    )
    query = "SELECT s.ID, s.V || n.LABEL AS BOTH_, 1 AS ONE FROM LAB.S.SRC s JOIN LAB.S.NAMED n ON s.ID = n.ID"
    sf.run(contract(source={"type": "sql", "query": query}, mode="upsert", merge_keys="id"), run_id="r")
    usage.wait(hours=3)
    usage.lineage("r")
    assert columns(usage.events()[0]) == {"ID": ["LAB.S.SRC.ID"], "BOTH_": ["LAB.S.SRC.V", "LAB.S.names.N"]}
    assert ("NATIVE_ACCESS_HISTORY", "LAB.S.SRC, LAB.S.names") in sf.evidence("lineage", "event_type", "source_table")


def test_it_waits_for_every_write_and_then_stores_one_event(sf, usage):
    sf.run(contract(mode="upsert", merge_keys="id"), run_id="r")
    usage.views.withhold("^CREATE TEMPORARY", "ACCESS_HISTORY")
    for hours, view in ((0, "QUERY_HISTORY"), (1, "ACCESS_HISTORY"), (3, "ACCESS_HISTORY")):
        usage.wait(hours=hours)
        found = usage.lineage("r")
        assert (found.status, usage.events(), view in found.warnings[0]) == ("PENDING", [], True)
    usage.wait(days=1)
    assert usage.lineage("r").warnings[0].startswith("LINEAGE_INCOMPLETE")
    usage.views.restore()
    usage.views.repeat(None)
    assert [usage.lineage("r").status for _ in range(2)] == ["RECORDED"] * 2
    assert sf.evidence("lineage", "event_type", "source_table") == [
        ("COMPLETE", "LAB.S.SRC"),
        ("NATIVE_ACCESS_HISTORY", "LAB.S.SRC"),
    ]


def test_a_sweep_takes_each_successful_run_once(sf, usage):
    ids = [sf.run(contract())["run_id"] for _ in range(2)]
    with pytest.raises(QualityError):
        sf.run(contract(quality_rules={"not_null": "v"}), run_id="failed")
    usage.wait(hours=3)
    with sf.watching() as statements:
        assert [run.run_id for run in usage.lineage().runs] == ids
    assert "".join(statements).count("ACCOUNT_USAGE.") == 2
    assert usage.lineage().runs == []
    assert usage.lineage("failed").warnings[0].startswith("NO_LINEAGE")
    assert len(usage.events()) == 2


def test_a_replay_reads_the_quarantine(sf, usage):
    sf.run(contract(**QUARANTINING))
    sf.run(contract(), run_id="r", replay_quarantine=True)
    usage.wait(hours=3)
    assert usage.lineage("r").runs[0].sources == ["CONTRACTFORGE.CF_EVIDENCE.ctrl_ingestion_quarantine"]


def test_no_access_names_the_grant(sf, usage):
    sf.run(contract(), run_id="r")
    usage.wait(hours=3)
    usage.views.deny("ACCESS_HISTORY")
    found = usage.lineage("r")
    assert (found.status, usage.events()) == ("PENDING", [])
    assert 'GRANT DATABASE ROLE SNOWFLAKE.GOVERNANCE_VIEWER TO ROLE "ACCOUNTADMIN";' in found.warnings[0]


def test_locations_are_sources_and_functions_and_truncated_entries_are_not():
    landing = {"objectDomain": "Table", "objectName": "E.E.CF_LANDING_0123456789ABCDEF"}
    cut = {"objectDomain": "TRUNCATED", "objectName": "TRUNCATED", "columnName": "TRUNCATED"}
    flow = Flow('"D"."S"."T"', ["https://a/b"], EvidenceStore("E", "E"))
    flow.add([{"objectDomain": "Stage", "objectName": "E.E.CF_DOWNLOAD_0123456789ABCDEF"}], [landing])
    flow.add([{"location": "s3://b/a.csv"}, {"objectDomain": "FUNCTION", "objectName": "D.S.F"}], [landing])
    flow.add([landing, cut], [{"objectName": "D.S.T", "columns": [{"columnName": "A", "baseSources": [cut]}, cut]}])
    assert (flow.origin.objects, flow.origin.columns) == ({"s3://b/a.csv", "https://a/b"}, {"A": set()})


def test_files_lead_back_to_their_stage(sf, usage):
    sf.sql("CREATE STAGE ST")
    Session(sf.connection).put(io.BytesIO(b"id,v\n1,a\n"), "@ST/in/a.csv")
    source = {"type": "staged_files", "path": "@ST/in/", "format": "csv", "options": {"header": True}}
    sf.run(contract(source=source), run_id="r")
    usage.wait(hours=3)
    found = usage.lineage("r")
    assert (found.status, found.runs[0].sources) == ("RECORDED", ["LAB.S.ST"])


def test_on_standard_edition_it_stops_waiting_and_says_why(sf, usage):
    sf.server.behavior.standard_edition = True
    sf.run(contract(), run_id="r")
    usage.wait(hours=2)
    assert usage.lineage("r").status == "PENDING"
    for hours in (1, 24):
        usage.wait(hours=hours)
        found = usage.lineage()
        assert (found.status, len(found.runs)) == ("RECORDED_WITH_WARNINGS", 1)
        assert found.warnings[0].startswith("LINEAGE_UNAVAILABLE")
        assert "Enterprise Edition" in found.warnings[0]
    assert usage.lineage().runs == []
    assert [event["inputs"] for event in usage.events()] == [[]]


@pytest.mark.parametrize(("view", "code"), [("ACCESS_HISTORY", "LINEAGE"), ("QUERY_HISTORY", "HISTORY")])
def test_a_run_that_a_view_never_shows_is_closed_after_a_day(sf, usage, view, code):
    sf.run(contract(), run_id="r")
    usage.views.withhold(lambda one: '"run_id":"r"' in one.query_tag, view)
    usage.wait(hours=4)
    assert usage.lineage("r").status == "PENDING"
    usage.wait(days=1)
    assert usage.lineage().warnings[0].startswith(f"{code}_INCOMPLETE")
    assert usage.lineage().runs == []
