import io
import json

import pytest

from airflow_provider_contractforge_snowflake.session import Session
from tests.helpers import contract
from tests.http.server import Site, ids

GATED = contract(on_quality_fail="quarantine", quality_rules={"accepted_values": {"v": ["a"]}})


@pytest.fixture(autouse=True)
def source(sf):
    sf.sql("CREATE TABLE SRC (ID INT, V VARCHAR)", "INSERT INTO SRC VALUES (1, 'a'), (2, 'b')")


def test_run_shows_counts_and_rules_and_a_replay_brings_rows_back(cli, sf, save, account):
    result = cli("run", save(GATED), *account)
    lines = [line.split() for line in result.stdout.splitlines()]
    assert lines[0][0] == "SUCCESS"
    assert ["2", "1", "0", "1", "0"] in [line[:5] for line in lines]
    assert ["FAILED", "quarantine", "1"] in [line[1:] for line in lines]
    assert result.stderr == "Loading LAB.S.T\n"
    assert sf.rows() == [(1, "a")]

    cli("replay-quarantine", save({**GATED, "quality_rules": {"accepted_values": {"v": ["a", "b"]}}}), *account)
    assert sf.rows() == [(1, "a"), (2, "b")]


def test_uri_flags_dry_run_and_run_id(cli, sf, save, account):
    environment = save({"evidence": {"database": "LAB", "schema": "PROOF"}}, "e.yaml")
    command = ("run", "--contract-uri", save(contract()), "--environment-uri", environment, "--json", *account)
    assert json.loads(cli(*command, "--dry-run").stdout)["status"] == "DRY_RUN"
    assert sf.sql("SHOW TABLES LIKE 'T'") == []
    for _ in range(2):
        assert json.loads(cli(*command, "--run-id", "once").stdout)["metrics"]["rows_written"] == 2
    assert len(sf.rows()) == 2
    assert sf.rows('LAB.PROOF."ctrl_ingestion_runs"', '"run_id"') == [("once",)]


def test_parameters_are_values(cli, sf, save, account):
    file = save(contract(source={"type": "sql", "query": "SELECT ID, {{ param:note }} AS NOTE FROM SRC WHERE ID = 1"}))
    cli("run", file, "--param", "note=a=b'; --", *account)
    assert sf.rows() == [(1, "a=b'; --")]
    assert "NAME=VALUE" in cli("run", file, "--param", "note", *account, code=2).stderr
    for command in ("run", "plan"):
        assert "did you mean 'note'?" in cli(command, file, "--param", "notes=1", *account, code=2).stderr
    assert "twice" in cli("run", file, "--param", "note=1", "--param", "note=2", *account, code=2).stderr
    assert "once" in cli("run", file, "--contract-uri", file, *account, code=2).stderr


def test_a_failed_run_still_prints_its_result(cli, save, account):
    file = save({**GATED, "on_quality_fail": "fail"})
    result = cli("run", file, "--json", *account, code=1)
    assert json.loads(result.stdout)["status"] == "FAILED"
    assert "Error: The quality gate stopped the load of LAB.S.T" in result.stderr
    assert cli("run", file, *account, code=1).stdout.startswith("FAILED")


def test_a_transient_failure_has_its_own_exit_code(cli, sf, save, account):
    sf.server.fail(times=None)
    assert "injected failure" in cli("run", save(contract()), *account, code=75).stderr


def test_verbose_logs_query_ids_on_stderr(cli, save, account):
    result = cli("-v", "run", save(contract()), "--json", *account)
    assert json.loads(result.stdout)["metrics"]["write_query_id"] in result.stderr


def test_plan_with_a_connection_shows_changes_and_makes_none(cli, sf, save, account):
    sf.sql("CREATE TABLE T (ID INT)")
    [change] = json.loads(cli("plan", save(contract()), "--json", *account).stdout)["changes"]
    assert change["column"] == "V"
    assert "column: V" in cli("plan", "c.yaml", *account).stdout
    assert "refused" in cli("plan", save(contract(schema_policy="strict")), *account, code=1).stdout
    assert list(sf.types()) == ["ID"]


def test_secrets_come_from_the_environment_and_are_never_shown(cli, sf, save, account, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Site() as site:
        site.serve(ids(7))
        file = save(site.contract(auth={"type": "bearer_token", "token": "{{ secret:shop/api-token }}"}))
        assert "CONTRACTFORGE_SECRET_SHOP_API_TOKEN" in cli("run", file, *account, code=2).stderr
        monkeypatch.setenv("CONTRACTFORGE_SECRET_SHOP_API_TOKEN", "hunter2")
        assert "hunter2" not in cli("-v", "run", file, "--json", *account).output
    assert [asked.headers["Authorization"] for asked in site.asked] == ["Bearer hunter2"]
    assert sf.rows() == [(7,)]


def test_plan_reads_an_http_source_with_its_secret_once_the_host_is_reviewed(cli, sf, save, account, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("CONTRACTFORGE_SECRET_SHOP_TOKEN", "hunter2")
    with Site() as site:
        site.serve(ids(7))
        declared = site.contract(auth={"type": "bearer_token", "token": "{{ secret:shop/token }}"})
        unreviewed = {**declared, "extensions": {"snowflake": {"allow_private_network": True}}}
        assert "until SOURCE_AUTH is reviewed" in cli("plan", save(unreviewed), "--json", *account, code=1).stdout
        assert site.asked == []
        planned = cli("plan", save(declared), "--json", *account)
    assert [change["change_type"] for change in json.loads(planned.stdout)["changes"]] == ["create_table"]
    assert "hunter2" not in planned.output
    assert [asked.headers["Authorization"] for asked in site.asked] == ["Bearer hunter2"]
    assert sf.sql("SHOW TABLES LIKE 'T'") == []


def test_a_contract_on_a_stage_runs(cli, sf, account):
    sf.sql("CREATE STAGE FILES")
    Session(sf.connection).put(io.BytesIO(json.dumps(contract()).encode()), "@LAB.S.FILES/t.json")
    cli("run", "--contract-uri", "@LAB.S.FILES/t.json", *account)
    assert len(sf.rows()) == 2
