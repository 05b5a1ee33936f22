import threading
from collections import Counter
from dataclasses import replace

import pytest

from airflow_provider_contractforge_snowflake import (
    build_snowflake_project_cleanup_plan,
    deploy_snowflake_project,
    run_snowflake_project,
)
from airflow_provider_contractforge_snowflake.deployment.graph_runs import GraphRun
from airflow_provider_contractforge_snowflake.deployment.project import Deployment
from airflow_provider_contractforge_snowflake.deployment.tasks import snowflake_cron
from airflow_provider_contractforge_snowflake.errors import ContractError, ContractForgeError, PlanError, StateError
from airflow_provider_contractforge_snowflake.session import Session
from tests.deployment.projects import ROWS, TASKS, eventually, rewrite_tasks, shown, step_contract, write_project
from tests.helpers import EVIDENCE, contract

DIAMOND = {"a": [], "x": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}
DAILY = {"cron": "0 6 * * *", "timezone": "America/Sao_Paulo"}


def deploy(lab, project, **arguments):
    return deploy_snowflake_project(project, session=lab.connection, **arguments)


def run(lab, project, **arguments):
    return run_snowflake_project(project, session=lab.connection, wait=True, poll_interval_seconds=0.1, **arguments)


def states(result):
    return {step["step"]: step["state"] for step in result["steps"]}


def test_several_roots_and_a_diamond_are_one_graph(lab, tmp_path):
    project = write_project(tmp_path, DIAMOND, schedule=DAILY)
    assert "SCHEDULE = 'USING CRON 0 6 * * * America/Sao_Paulo'" in "".join(deploy(lab, project).commands)
    assert shown(lab) == {
        "SHOP": ("started", []),
        **{f"SHOP__{name}": ("started", ["SHOP"]) for name in "AX"},
        **{f"SHOP__{name}": ("started", ["SHOP__A"]) for name in "BC"},
        "SHOP__D": ("started", ["SHOP__B", "SHOP__C"]),
    }
    with lab.watching() as sent:
        assert deploy(lab, project).status == "UNCHANGED"
    assert Counter(sql.split()[0] for sql in sent) == {"SHOW": 2, "LIST": 1, "GET": 1}


def test_redeploying_reverses_an_edge_and_removes_steps(lab, tmp_path):
    deploy(lab, write_project(tmp_path, DIAMOND, schedule=DAILY))
    lab.sql(f"CREATE TASK {TASKS}.SHOP__MINE AS SELECT 1")
    commands = deploy(lab, write_project(tmp_path, {"d": [], "a": ["d"], "x": []}, schedule=DAILY)).commands
    assert [commands[0][-14:], commands[-1][-13:]] == ['"SHOP" SUSPEND', '"SHOP" RESUME']
    assert not any("SHOP__X" in command for command in commands)
    assert shown(lab) == {
        "SHOP": ("started", []),
        "SHOP__A": ("started", ["SHOP__D"]),
        "SHOP__D": ("started", ["SHOP"]),
        "SHOP__X": ("started", ["SHOP"]),
        "SHOP__MINE": ("suspended", []),
    }


@pytest.mark.parametrize("schedule", [None, DAILY | {"enabled": False}])
def test_a_root_that_is_not_to_start_is_suspended(lab, tmp_path, schedule):
    deploy(lab, write_project(tmp_path, {"a": []}, schedule=DAILY))
    deploy(lab, write_project(tmp_path, {"a": []}, schedule=schedule))
    assert shown(lab) == {"SHOP": ("suspended", []), "SHOP__A": ("started", ["SHOP"])}


@pytest.mark.parametrize("failing", ["^PUT", "CREATE OR ALTER TASK", "DROP TASK", "RESUME"])
def test_a_broken_deployment_stays_suspended_and_the_next_completes_it(lab, tmp_path, failing):
    deploy(lab, write_project(tmp_path, {"a": [], "b": ["a"]}, schedule=DAILY))
    project = write_project(tmp_path, {"a": [], "c": ["a"]}, schedule=DAILY)
    lab.server.fail(failing)
    with pytest.raises(ContractForgeError, match="stays suspended"):
        deploy(lab, project)
    assert shown(lab)["SHOP"][0] == "suspended"
    deploy(lab, project)
    assert shown(lab) == {
        "SHOP": ("started", []),
        "SHOP__A": ("started", ["SHOP"]),
        "SHOP__C": ("started", ["SHOP__A"]),
    }


def test_a_task_that_was_edited_by_hand_is_put_back(lab, tmp_path):
    project = write_project(tmp_path, {"a": []})
    deploy(lab, project)
    rewrite_tasks(lab)
    assert any("AS CALL" in command for command in deploy(lab, project).commands)


def test_another_environments_tasks_are_not_taken_over(lab, tmp_path):
    project = write_project(tmp_path, {"a": []})
    deploy(lab, project, environment={"name": "prod"})
    with pytest.raises(StateError, match="belongs to project shop, environment prod"):
        deploy(lab, project, environment={"name": "dev"})


def test_wide_graphs_stay_within_snowflakes_limits(lab, tmp_path):
    wide = {f"s{number}": [] for number in range(120)}
    graph = Deployment(write_project(tmp_path, {**wide, "last": list(wide)})).tasks
    graph.schema.create(Session(lab.connection))
    lab.sql(*graph.changes({})[1])
    tasks = shown(lab)
    assert [len(tasks[name.strip('"')][1]) for name in tasks["SHOP__LAST"][1]] == [100, 20]
    assert max(Counter(parent for _, parents in tasks.values() for parent in parents).values()) == 100


def test_two_steps_with_one_target_keep_their_own_files(lab, tmp_path):
    contracts = {name: contract(filter_expression=f"ID = {number}") for number, name in enumerate("ab")}
    steps = deploy(lab, write_project(tmp_path, {"a": [], "b": []}, contracts)).steps
    assert [b"ID = 1" in Session(lab.connection).get(step["contract_uri"]) for step in steps] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"schedule": {"cron": "0 25 * * *"}}, ContractError, "schedule.cron"),
        ({"schedule": {"cron": "0 6 * * 1#2"}}, ContractError, "Snowflake's cron has no '1#2'"),
        ({"schedule": DAILY | {"timezone": "Mars/Base"}}, ContractError, "unknown time zone"),
        ({"steps": {"a b": [], "a-b": []}}, ContractError, "would both be the task"),
        ({"contracts": {"a": contract(mode="upsert")}}, PlanError, "MERGE_KEYS_REQUIRED"),
        ({"contracts": {"a": contract(target={"schema": "S", "table": "T"})}}, ContractError, "Set target.catalog"),
        ({"contracts": {"a": contract(filter_expression="V = {{ param:ds }}")}}, ContractError, "param:ds"),
    ],
)
def test_a_faulty_project_sends_nothing(lab, tmp_path, arguments, error, message):
    with lab.watching() as sent, pytest.raises(error, match=message):
        deploy(lab, write_project(tmp_path, **{"steps": {"a": []}, **arguments}))
    assert sent == []


@pytest.mark.parametrize(
    ("cron", "expected"),
    [("*/7 6 L jan-mar mon", "*/7 6 L JAN-MAR MON"), ("0 6 * * 5-7", "0 6 * * 0,5,6"), ("0 6 * * L5", "0 6 * * 5L")],
)
def test_cron_in_snowflakes_spelling(cron, expected):
    assert snowflake_cron(cron) == expected


def test_dry_runs_need_no_session_and_the_cleanup_plan_keeps_data(lab, tmp_path):
    project = write_project(
        tmp_path, DIAMOND, schedule=DAILY, environment={"parameters": {"snowflake": {"warehouse": "compute_wh"}}}
    )
    assert deploy_snowflake_project(project, dry_run=True).commands == deploy(lab, project).commands
    assert run_snowflake_project(project, dry_run=True).commands == ['EXECUTE TASK "CONTRACTFORGE"."CF_TASKS"."SHOP"']
    lab.sql(*build_snowflake_project_cleanup_plan(project).commands * 2)
    assert (shown(lab), lab.sql("SHOW PROCEDURES IN ACCOUNT")) == ({}, [])
    assert len(lab.sql("LIST @CONTRACTFORGE.CF_RUNTIME.CONTRACTFORGE_ARTIFACTS")) == 11


@pytest.mark.parametrize("retry", ["ours", "snowflake's"])
def test_a_retry_loads_only_the_steps_that_failed(lab, tmp_path, retry):
    project = write_project(tmp_path, {"a": [], "b": ["a"]}, {"b": step_contract("b", "later")})
    deploy(lab, project)
    with pytest.raises(ContractForgeError, match=r"(?s)- b: FAILED \w+Error: .*LATER") as failure:
        run(lab, project, run_id="one" if retry == "ours" else None)
    assert states(failure.value.result) == {"a": "SUCCEEDED", "b": "FAILED"}
    lab.sql("CREATE VIEW LATER AS SELECT * FROM A")
    if retry == "ours":
        assert run(lab, project, run_id="one").status == "SUCCEEDED"
    else:
        lab.sql(f"EXECUTE TASK {TASKS}.SHOP RETRY LAST")
        eventually(lambda: len(lab.evidence("runs", "status")) == 3)
    assert lab.rows("A") == lab.rows("B") == ROWS
    assert len(set(lab.evidence("runs", "run_id"))) == 2


@pytest.fixture
def chain(lab, tmp_path):
    project = write_project(tmp_path, {"a": [], "b": ["a"], "x": []})
    deploy(lab, project)
    rewrite_tasks(lab)
    return project


def test_waiting_follows_this_run_and_not_an_earlier_one(lab, chain):
    first = run(lab, chain)
    rewrite_tasks(lab, a="AS SELECT 1 / 0")
    with pytest.raises(ContractForgeError, match="a: FAILED Division by zero") as failure:
        run(lab, chain)
    assert states(failure.value.result) == {"a": "FAILED", "b": "NOT_RUN", "x": "SUCCEEDED"}
    rewrite_tasks(lab)
    groups = {first.graph_run_group_id, failure.value.result["graph_run_group_id"], run(lab, chain).graph_run_group_id}
    assert len(groups) == 3


def test_a_skipped_step_is_no_success(lab, chain):
    rewrite_tasks(lab, b="WHEN FALSE AS SELECT 1")
    with pytest.raises(ContractForgeError, match="b: SKIPPED"):
        run(lab, chain)


def test_a_suspended_step_is_no_success(lab, chain):
    suspend = f"ALTER TASK {TASKS}.SHOP__B SUSPEND"
    lab.server.before("^EXECUTE TASK", lambda _: lab.server.connect().cursor().execute(suspend))
    with pytest.raises(ContractForgeError, match="b: NOT_RUN"):
        run(lab, chain)
    with pytest.raises(StateError, match="would skip the suspended tasks SHOP__B"):
        run(lab, chain)


def test_a_project_must_be_deployed_as_it_is(lab, chain, tmp_path):
    with pytest.raises(StateError, match="no task for new"):
        run(lab, write_project(tmp_path, {"a": [], "new": []}))


def test_a_cancelled_step_is_recorded_once(lab, tmp_path):
    upsert = step_contract("a", mode="upsert", merge_keys=["ID"])
    project = write_project(tmp_path, {"a": []}, {"a": upsert})
    deploy(lab, project)
    # The step's write waits for this lock.
    lab.sql("CREATE TABLE A AS SELECT * FROM SRC", "BEGIN", "UPDATE A SET ID = ID")
    session, writing = Session(lab.server.connect()), threading.Event()
    lab.server.before("^MERGE INTO", lambda _: writing.set())
    started = GraphRun.start(session, Deployment(project).tasks, "nightly", None)
    assert writing.wait(60)

    started.cancel(session)
    lab.sql("ROLLBACK")
    recorded = lab.evidence("runs", "status", "run_group_id", "master_job_id")
    assert recorded == [("FAILED", "nightly", f"{TASKS}.SHOP__A")]
    assert started.wait(session, 0.05, 60)["status"] == "FAILED"
    assert len(lab.evidence("runs", "status")) == 1

    lab.sql(f'DELETE FROM {EVIDENCE}."ctrl_ingestion_runs"')
    started.poll(session)
    assert lab.evidence("runs", "status", "run_group_id", "master_job_id") == recorded


def test_waiting_ends_at_the_limit_and_notices_a_replaced_request(lab, chain):
    rewrite_tasks(lab, a="AS SELECT SYSTEM$WAIT(60)")
    session, graph = Session(lab.connection), Deployment(chain).tasks
    first = GraphRun.start(session, graph, None, None)
    eventually(lambda: states(first.poll(session))["a"] == "EXECUTING")
    dropped = GraphRun.start(session, graph, None, None)
    rewrite_tasks(lab)
    with pytest.raises(ContractForgeError, match="still running"):
        run(lab, chain, max_wait_seconds=0)
    dropped = replace(dropped, requested_at=dropped.requested_at - 600)
    assert dropped.poll(session)["status"] == "RUNNING"
    first.cancel(session)
    assert states(first.wait(session, 0.05, 60))["a"] == "CANCELLED"
    assert dropped.wait(session, 0.05, 660)["status"] == "FAILED"
