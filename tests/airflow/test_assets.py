from datetime import UTC, datetime
from unittest.mock import Mock

import pytest
from airflow.providers.common.compat.sdk import Asset

from airflow_provider_contractforge_snowflake import table_asset
from airflow_provider_contractforge_snowflake.errors import ContractError
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator as Run
from tests.helpers import contract

pytestmark = pytest.mark.airflow

TARGET = "snowflake://snowflake_default/LAB/S/T"
HASH_DIFF = contract(mode="hash_diff_upsert", merge_keys=["ID"], hash_keys=["NAME"])


@pytest.mark.parametrize("name", [["lab.s.t"], ["LAB.S.T"], ['"lab"."S".t'], ["Lab", "s", "T"]])
def test_every_spelling_gives_the_producers_asset(name):
    assert table_asset(*name) == Run(task_id="load", contract=contract()).outlets[0]
    assert table_asset(*name).uri == TARGET


def test_the_uri_has_the_account_and_any_name(monkeypatch):
    assert table_asset("a.b.c", snowflake_conn_id="other").uri == "snowflake://other/A/B/C"
    assert table_asset("b.c").uri == "snowflake://snowflake_default/-/B/C"
    monkeypatch.setenv("AIRFLOW__CONTRACTFORGE_SNOWFLAKE__ACCOUNT", "Org-Main")
    assert table_asset('a.b."é#1/2.x"').uri == "snowflake://org-main/A/B/%C3%89%231%2F2.X"
    assert table_asset("a.b.c", account="else").uri == "snowflake://else/A/B/C"
    with pytest.raises(ContractError, match="not a name"):
        table_asset("a.b.c.d")


def test_only_a_run_that_changes_rows_updates_the_asset(airflow, sf, source):
    finished = Asset(uri="finished")
    with airflow.dag() as dag:
        operator = Run(task_id="load", contract=HASH_DIFF, outlets=[finished])
    run = airflow.run(dag)

    extra = {"run_id": run["load"].result["run_id"], "rows_written": 3, "rows_affected": 3}
    assert [asset.uri for asset in operator.inlets] == ["snowflake://snowflake_default/LAB/S/SRC"]
    assert airflow.asset_events(dag) == [("finished", {}), (TARGET, extra)]

    airflow.clear(run)
    assert [uri for uri, _ in airflow.asset_events(dag)] == ["finished", "finished", TARGET]

    sf.sql("UPDATE SRC SET NAME = 'c' WHERE ID = 3")
    airflow.clear(run)
    assert [extra["rows_written"] for uri, extra in airflow.asset_events(dag) if uri == TARGET] == [3, 1]


@pytest.mark.parametrize("then", ["clear", "next run", "next run, mapped"])
def test_a_commit_whose_task_died_is_announced_once(airflow, sf, source, then):
    deaths = [OSError("The worker died after the commit.")]

    def die_once(context, result=None):
        if deaths:
            raise deaths.pop()

    with airflow.dag() as dag:
        if "mapped" in then:
            Run.partial(task_id="load", post_execute=die_once).expand(contract=[HASH_DIFF])
        else:
            Run(task_id="load", contract=HASH_DIFF, post_execute=die_once)
    died = airflow.run(dag)
    ((run_id,),) = sf.evidence("runs", "run_id")
    assert (died.state, airflow.asset_events(dag)) == ("failed", [])

    for day in (1, 2):
        later = airflow.clear(died) if then == "clear" else airflow.run(dag, datetime(2025, 1, day, tzinfo=UTC))
        assert later.state == "success"
        assert airflow.asset_events(dag) == [(TARGET, {"run_id": run_id, "rows_written": 3, "rows_affected": 3})]


def test_a_target_that_is_known_late_is_updated_too(airflow, sf, source):
    other = contract(target={"catalog": "lab", "schema": "s", "table": "u"})
    with airflow.dag() as dag:
        Run.partial(task_id="load").expand(contract=[contract(), other])

    airflow.run(dag)

    assert [uri for uri, _ in airflow.asset_events(dag)] == [TARGET, table_asset("lab.s.u").uri]


def lineage(airflow, declared):
    from airflow.providers.openlineage.extractors.base import DefaultExtractor

    tasks = []
    airflow.run_task(Run, contract=declared, pre_execute=lambda context: tasks.append(context["task"]))
    return DefaultExtractor(tasks[0])


def test_openlineage_gets_inputs_schema_counts_and_assertions(airflow, sf, source):
    extractor = lineage(airflow, contract(quality_rules={"not_null": ["ID", "NAME"]}, on_quality_fail="quarantine"))

    with sf.watching() as sent:
        found = extractor.extract_on_complete(None)

    ((read,), (written,)) = found.inputs, found.outputs
    assert (read.name, written.name, sent) == ("LAB.S.SRC", "LAB.S.T", [])
    assert read.namespace == written.namespace
    assert written.namespace.startswith("snowflake://")
    assert [(field.name, field.type) for field in written.facets["schema"].fields] == [
        ("ID", "NUMBER(38,0)"),
        ("NAME", "VARCHAR"),
    ]
    assert written.outputFacets["outputStatistics"].rowCount == 2
    assertions = written.facets["dataQualityAssertions"].assertions
    assert [(each.column, each.success) for each in assertions] == [("ID", True), ("NAME", False)]


def test_openlineage_gets_the_assertions_of_a_failed_gate(airflow, sf, source):
    (written,) = lineage(airflow, contract(quality_rules={"not_null": ["NAME"]})).extract_on_failure(None).outputs

    assert [each.success for each in written.facets["dataQualityAssertions"].assertions] == [False]
    assert not written.outputFacets


def datasets(task, state):
    """What the provider puts in an event, after its fallback to the task's inlets and outlets."""
    from airflow.providers.openlineage.extractors import ExtractorManager
    from airflow.utils.state import TaskInstanceState

    found = ExtractorManager().extract_metadata(Mock(), task, TaskInstanceState(state), Mock())
    return [(one.namespace, one.name) for one in (*found.inputs, *found.outputs)]


@pytest.mark.parametrize(("table", "known"), [("T", True), ("t", False)])
def test_openlineage_starts_with_no_dataset_that_it_does_not_end_with(airflow, sf, source, table, known):
    declared = contract(target={"catalog": "LAB", "schema": "S", "table": table})
    started = datasets(Run(task_id="load", contract=declared), "running")

    *_, written = datasets(lineage(airflow, declared).operator, "success")

    assert (started, written[1]) == ([written] if known else [], "LAB.S.T")


def test_openlineage_gets_no_dataset_from_a_task_that_read_and_wrote_none(airflow, sf):
    dry = contract(source={"type": "sql", "query": "SELECT 1 AS ID"}, dry_run=True)
    assert datasets(lineage(airflow, dry).operator, "success") == []
    assert datasets(Run(task_id="load", contract=contract()), "failed") == []


def test_a_table_that_also_names_its_connector_is_an_inlet():
    source = {"type": "table", "connector": "snowflake", "table": "LAB.S.SRC"}
    assert Run(task_id="load", contract=contract(source=source)).inlets == [table_asset("LAB.S.SRC")]
