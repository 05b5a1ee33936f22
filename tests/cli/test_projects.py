"""Commands on a whole project."""

import json
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from airflow_provider_contractforge_snowflake import build_snowflake_project
from airflow_provider_contractforge_snowflake.contracts import load_graph
from airflow_provider_contractforge_snowflake.errors import TransientError
from tests.projects import step, write_project

FROM_A = "SELECT * FROM {{ table_ref:bronze.a }}"


def git(*arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def commit_all():
    for arguments in (("init",), ("add", "."), ("commit", "--no-verify", "--message", "All")):
        git(*arguments)


def by_step(result, field="status"):
    return {one["step"]: one[field] for one in json.loads(result.stdout)["steps"]}


def test_the_starter_goes_through_a_change(cli, sf, account, tmp_path, monkeypatch):
    cli("init", "shop")
    commit_all()
    cli("build", "shop", "-e", "prod", *account)
    before = [("C-100", 120.5)]
    assert sf.rows("SHOP_GOLD.REVENUE") == before

    orders = tmp_path / "shop/contracts/orders.ingestion.yaml"
    derive = "transform:\n  derive:\n    amount: amount * 2\n"
    orders.write_text(orders.read_text().replace("transform:\n", derive))
    monkeypatch.setenv("PR_NUMBER", "12")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    done = subprocess.run(["sh", "shop/ci.sh", "HEAD", *account], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed" in done.stdout
    report = (tmp_path / "diff.md").read_text()
    assert ("AMOUNT" in report, "241" in report, "raw_orders" in report.lower().replace("\\", "")) == (
        True,
        True,
        False,
    )
    assert sf.rows("PR_12_SHOP_SILVER.ORDERS", "ORDER_ID, AMOUNT") == [(1, 241), (2, 70), (4, 128)]
    assert (sf.rows("PR_12_SHOP_GOLD.REVENUE"), sf.rows("SHOP_GOLD.REVENUE")) == ([("C-100", 241)], before)
    assert sf.sql("SHOW SCHEMAS LIKE 'PR_12_SHOP_BRONZE'") == []

    built = cli("build", "shop", "-e", "prod", "-s", "changed:HEAD+", "--json", *account)
    assert by_step(built) == {"orders": "SUCCESS", "revenue": "SUCCESS"}
    assert sf.rows("SHOP_GOLD.REVENUE") == [("C-100", 241)]


def test_a_failure_holds_back_its_descendants_and_one_command_resumes(cli, sf, account, tmp_path):
    contracts = {
        "log": step("SELECT 1 AS ID", mode="append"),
        "a": step("SELECT 1 AS ID"),
        "b": step(FROM_A, quality_rules={"accepted_values": {"id": [3]}}),
        "c": step("SELECT * FROM {{ table_ref:bronze.b }}"),
        "d": step(FROM_A),
    }
    write_project(tmp_path, contracts)
    failed = cli("build", "--json", *account, code=1)
    assert by_step(failed) == {"log": "SUCCESS", "a": "SUCCESS", "b": "FAILED", "c": "HELD", "d": "SUCCESS"}
    resume = shlex.split(json.loads(failed.stdout)["resume"])[1:]
    assert by_step(cli(*resume, code=1), "repeated") == {"log": True, "a": True, "b": False, "c": False, "d": True}

    # An edit runs again with all below it, also when it is taken back.
    for value, code in ((2, 1), (1, 1), (3, 0)):
        write_project(tmp_path, contracts | {"a": step(f"SELECT {value} AS ID")})
        cli(*resume, code=code)
        assert sf.rows("A") == sf.rows("D") == [(value,)]
    assert (sf.rows("LOG"), sf.rows("C")) == ([(1,)], [(3,)])


@pytest.mark.empty_account
def test_steps_run_at_once_on_no_more_sessions_than_threads(sf, tmp_path):
    write_project(tmp_path, {name: step(f"SELECT '{name}' AS V") for name in "abcd"})
    together, opened = threading.Barrier(2, timeout=60), []
    sf.server.before("^BEGIN", lambda _: together.wait(), times=2)
    sf.server.fail(r'^INSERT OVERWRITE.*"D"', errno=603)

    def connect():
        opened.append(sf.server.connect())
        return opened[-1]

    with pytest.raises(TransientError, match=r"^d: ") as error:
        build_snowflake_project(tmp_path, connect=connect, threads=2)
    assert [one["status"] for one in error.value.result["steps"]] == ["SUCCESS"] * 3 + ["FAILED"]
    assert [connection.is_closed() for connection in opened] == [True, True]
    assert [sf.rows(name) for name in "ABC"] == [[("a",)], [("b",)], [("c",)]]


def test_changed_compares_resolved_contracts(cli, tmp_path):
    def changed(selector="changed:HEAD", *more):
        return list(by_step(cli("ls", "p", "-s", selector, "--json", *more), "target"))

    contracts = {"a": step({"type": "sql"}), "b": step(FROM_A), "c": step("SELECT {{ var:n }} AS N")}
    folder = write_project(tmp_path / "p", contracts, prod={"variables": {"n": 1}})
    (folder / "a.sql").write_text("SELECT 1 AS ID\n")
    commit_all()
    (folder / "b.ingestion.json").write_text(json.dumps(contracts["b"] | {"target": {"table": "b"}}))
    assert changed() == changed("changed:HEAD+", "-e", "pr") == []
    assert "No step was chosen" in cli("build", "p", "-s", "changed:HEAD").stdout
    (folder / "a.sql").write_text("SELECT 2 AS ID\n")
    assert (changed(), changed("changed:HEAD+", "-e", "pr")) == (["a"], ["a", "b"])
    write_project(folder, contracts | {"new": step("X")}, prod={"variables": {"n": 2}})
    assert changed() == ["a", "c", "new"]
    for revision in ("nope", "--output=x"):
        assert "git finds no such revision" in cli("ls", "p", "-s", f"changed:{revision}", code=2).stderr
    assert subprocess.check_output(["git", "diff", "--cached", "--name-only"]) == b""


def test_plan_and_render_take_a_project(cli, sf, account, tmp_path):
    contracts = {"a": step({"type": "sql"}), "b": step(FROM_A), "c": step("X", mode="upsert")}
    write_project(tmp_path, contracts)
    (tmp_path / "a.sql").write_text("SELECT 1 AS ID;\n")
    assert "MERGE_KEYS_REQUIRED" in cli("plan", code=1).stdout
    changes = by_step(cli("plan", "-s", "a+", "--json", *account), "changes")
    assert changes["b"] == [{"change_type": "unknown", "message": "It can be compared once a has run."}]
    script = cli("render", "-e", "pr", "-s", "b").stdout
    assert ('FROM "LAB"."S"."A"' in script, 'INTO "LAB"."PR_S"."B"' in script) == (True, True)
    assert "is a contract's query" in cli("render", "-s", "a", "--output-dir", ".", code=2).stderr
    cli("render", "--exclude", "c", "--output-dir", "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.sql", "b.sql"]


def test_a_reference_anywhere_is_an_edge(tmp_path):
    known = "id IN (SELECT id FROM {{ table_ref:bronze.%s }})"
    fields = {"filter_expression": known % "b", "transform": {"derive": {"x": known % "c"}}}
    fields |= {"quality_rules": {"expressions": [{"name": "n", "expression": known % "a"}]}, "description": known % "d"}
    write_project(tmp_path, {"z": step("X", **fields), **{name: step("X") for name in "abcd"}})
    assert sorted(load_graph(tmp_path).edges) == [("a", "z"), ("b", "z"), ("c", "z")]


def test_validate_finds_what_would_silently_go_wrong(cli, tmp_path):
    contracts = {
        "orders": step("X"),
        "misspelt": step("SELECT * FROM {{ table_ref:bronze.ordres }}"),
        "dbt": step({"type": "sql", "query_file": "q.sql"}),
        "jinja": step("SELECT '{{ ds }}' AS D -- {{ this }}"),
        "table": step("LAB.S.T_{{ param:n }}"),
        "twin": step("Y", target={"table": "ORDERS"}, layer="other", mode="append"),
        "meant": step("SELECT '{{name}}' AS D", extensions={"snowflake": {"reviewed": "PLACEHOLDER_UNFILLED"}}),
    }
    write_project(tmp_path, contracts)
    (tmp_path / "q.sql").write_text("SELECT * FROM {{ ref('orders') }}")
    (tmp_path / "forgotten.ingestion.yaml").write_text("source: X")
    faults = json.loads(cli("validate", "--json", code=1).stdout)["faults"]
    expected = [
        ("dbt", "q.sql: source.query: PLACEHOLDER_UNFILLED", "use {{ table_ref:layer.table }}"),
        ("jinja", "jinja.ingestion.json:7: source.query", "use {{ param:ds }}"),
        ("table", "source.table", "{{ param:n }} is not filled in here"),
        ("misspelt", "no step writes bronze.ordres", "did you mean 'bronze.orders'"),
        ("orders", "replaces all of LAB.S.orders", "the rows of step 'twin'"),
        (None, "forgotten.ingestion.yaml", "no step lists this contract"),
    ]
    assert [fault["step"] for fault in faults] == [name for name, *_ in expected]
    for fault, (_, *parts) in zip(faults, expected, strict=True):
        assert all(part in fault["message"] for part in parts), fault["message"]
    (tmp_path / "q.sql").unlink()
    assert "dbt.ingestion.json:7: source.query_file: there is no file" in cli("validate", code=1).stdout


def test_changed_sees_the_data_files_that_a_step_loads(cli, tmp_path):
    def changed():
        return list(by_step(cli("ls", "p", "-s", "changed:HEAD", "--json"), "target"))

    contracts = {"one": step({"type": "csv", "path": "one.csv"}), "many": step({"type": "csv", "path": "data/"})}
    folder = write_project(tmp_path / "p", contracts)
    (folder / "data").mkdir()
    for name, content in {"one.csv": "id\n1\n", "data/1.csv": "id\n1\n", ".gitignore": "*.tmp"}.items():
        (folder / name).write_text(content)
    commit_all()
    (folder / "data/ignored.tmp").write_text("")
    assert changed() == []
    (folder / "one.csv").write_text("id\n22\n")
    assert changed() == ["one"]
    (folder / "data/2.csv").write_text("id\n2\n")
    assert changed() == ["one", "many"]


def test_a_missing_warehouse_is_named_and_a_refused_build_offers_no_resume(cli, account, tmp_path):
    lacking = step("SELECT 1 AS ID", extensions={"snowflake": {"warehouse": "NOPE"}})
    write_project(tmp_path, {"a": lacking, "b": step("SELECT 1 AS ID")}, dev={"connection": "other"})
    assert "The warehouse NOPE cannot be used" in cli("build", "-s", "a", *account, code=1).stderr
    assert by_step(cli("diff", "--json", *account, code=1)) == {"a": "FAILED", "b": "CHANGED"}
    assert "To resume" not in cli("build", "-e", "dev", *account, code=2).stdout
