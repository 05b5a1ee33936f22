"""Repairs as tasks."""

import pytest

from airflow_provider_contractforge_snowflake.errors import ContractError
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeQuarantineOperator as Quarantine
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator as Run
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeStateOperator as State
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeUndoOperator as Undo
from tests.helpers import contract

pytestmark = pytest.mark.airflow

QUARANTINING = contract(quality_rules={"not_null": ["NAME"]}, on_quality_fail="quarantine")


def test_an_undone_append_loads_again_when_it_is_cleared(airflow, sf, source):
    with airflow.dag() as dag:
        load = Run(task_id="load", contract=contract())
        load >> Undo(task_id="undo", run_id="{{ ti.xcom_pull(task_ids='load')['run_id'] }}", dry_run="{{ 1 > 2 }}")
    run = airflow.run(dag)
    assert (run["undo"].result["rows_removed"], sf.rows()) == (len(source), [])
    uri, extra = airflow.asset_events(dag)[-1]
    assert uri == "snowflake://snowflake_default/LAB/S/T"
    assert extra == {"run_id": run["undo"].result["run_id"], "rows_written": 0, "rows_affected": len(source)}
    airflow.clear(run, "load")
    assert sf.rows() == source


def test_quarantine_actions(airflow, sf, source, tmp_path):
    with airflow.dag() as dag:
        (
            Run(task_id="load", contract=QUARANTINING)
            >> Quarantine(task_id="export", action="export", contract=QUARANTINING, path=str(tmp_path / "{{ ds }}.csv"))
            >> Quarantine(task_id="discard", action="discard", contract=QUARANTINING)
            >> Quarantine(task_id="list", action="list", contract=QUARANTINING)
        )
    run = airflow.run(dag)
    assert (run["export"].result["rows"], run["discard"].result["rows_discarded"], run["list"].result["rows"]) == (
        1,
        1,
        0,
    )
    assert "NAME_not_null" in next(tmp_path.glob("20*.csv")).read_text()
    with pytest.raises(ContractError, match="export needs a path"):
        Quarantine(task_id="export", action="export", contract=QUARANTINING)


def test_state_refresh_and_restate(airflow, sf, source):
    marked = contract(watermark_columns=["ID"])
    sf.sql("CREATE TABLE T AS SELECT * FROM SRC WHERE ID = 2", "UPDATE T SET NAME = 'stale'")
    with airflow.dag(params={"refresh": False, "start": None, "end": None}) as dag:
        State(task_id="adopt", action="adopt", contract=marked) >> Run(
            task_id="load",
            contract=marked,
            full_refresh="{{ params.refresh }}",
            restate=("{{ params.start }}", "{{ params.end }}"),
        )
    sf.sql("UPDATE SRC SET NAME = 'stale' WHERE ID = 2")
    assert airflow.run(dag)["adopt"].result["after"]["watermark"] == "2"
    assert sf.rows(columns="ID") == [(2,), (3,)]
    airflow.run(dag, conf={"start": 1, "end": 2})
    assert sf.rows() == sf.rows("SRC")
    sf.sql("DELETE FROM SRC WHERE ID = 2")
    airflow.run(dag, conf={"refresh": True, "start": None, "end": None})
    assert sf.rows(columns="ID") == [(1,), (3,)]
