import json

import pytest

from tests.deployment.projects import ROWS, rewrite_tasks, shown, write_project
from tests.helpers import contract


def test_publish_bundle_writes_the_files_and_fails_for_a_contract_that_cannot_run(cli, save, tmp_path):
    written = cli("publish-bundle", save(contract()), "--output-dir", "out").stdout.splitlines()
    assert len(written) == len([path for path in (tmp_path / "out").rglob("*") if path.is_file()]) == 7
    refused = cli("publish-bundle", save(contract(mode="upsert")), "--output-dir", "out", code=1)
    assert "MERGE_KEYS_REQUIRED" in refused.stderr


def test_what_publish_prints_is_what_run_takes(cli, save, sf, account):
    sf.sql("CREATE TABLE SRC AS SELECT * FROM VALUES (1, 'a'), (2, 'b')", "CREATE STAGE ART")
    publish = ("publish", save(contract()), "--stage", "@ART", "--prefix", "dev", *account)
    uris = json.loads(cli(*publish, "--json").stdout)
    assert "0 files uploaded, 7 unchanged" in cli(*publish).stdout
    cli("run", "--contract-uri", uris["contract_uri"], "--environment-uri", uris["environment_uri"], *account)
    assert sf.rows() == ROWS


def test_a_project_from_deployment_to_cleanup(cli, sf, account, tmp_path):
    project = write_project(tmp_path / "shop", {"a": [], "b": ["a"]})
    assert cli("deploy-project", project, "--dry-run").stdout.count("CREATE OR ALTER TASK") == 3
    assert cli("run-project", project, "--dry-run").stdout == 'EXECUTE TASK "CONTRACTFORGE"."CF_TASKS"."SHOP";\n'
    assert "Deploy the project first" in cli("run-project", project, *account, code=1).stderr
    summary = json.loads(cli("deploy-project", project, *account, "--summary-only", "--json").stdout)
    assert (summary["status"], summary["steps"], summary["uploaded"]) == ("DEPLOYED", 2, 4)

    wait = ("run-project", project, *account, "--wait", "--poll-interval-seconds", 0.1)
    rewrite_tasks(sf)
    assert cli(*wait).stdout.count("SUCCEEDED") == 3
    rewrite_tasks(sf, a="AS SELECT 1 / 0")
    failed = cli(*wait, "--json", code=1)
    assert [step["state"] for step in json.loads(failed.stdout)["steps"]] == ["FAILED", "NOT_RUN"]

    script = cli("cleanup-plan", project).stdout
    assert len(shown(sf)) == 3
    sf.connection.execute_string(script)
    assert shown(sf) == {}


@pytest.mark.parametrize("command", ["smoke-stage-publish", "smoke-procedure", "smoke-task-graph"])
def test_a_smoke_does_nothing_unless_told_to(cli, sf, account, command):
    with sf.watching() as sent:
        assert json.loads(cli(command, *account, "--json").stdout)["status"] == "DRY_RUN"
        assert "give both" in cli(command, *account, "--execute-cleanup", code=2).stderr
    assert sent == []


def test_a_smoke_takes_the_flags_of_contractforge_snowflake(cli, sf, account, tmp_path):
    result = cli("smoke-stage-publish", "--execute", "--execute-cleanup", *account, "--output-dir", "out")
    assert result.stdout.startswith("SUCCESS")
    assert json.loads((tmp_path / "out/environment.json").read_text())["evidence"]["schema"] == '"PUBLIC"'


def test_a_failed_smoke_cleans_up_and_keeps_a_stage_that_was_there(cli, sf, account):
    sf.sql("CREATE STAGE MINE")
    sf.server.fail("^BEGIN", errno=3001, message="Insufficient privileges")
    places = ("--database", "LAB", "--schema", "S", "--stage-name", "MINE")
    result = cli("smoke-stage-publish", "--execute", "--execute-cleanup", *places, *account, code=1)
    assert (result.stdout.split()[0], "Insufficient privileges" in result.stderr) == ("FAILED", True)
    assert sf.sql("LIST @MINE") == sf.sql("SHOW TABLES LIKE 'CF_SMOKE%'") == []
