import hashlib
import json

import pytest

from airflow_provider_contractforge_snowflake import build_snowflake_publish_bundle as build
from airflow_provider_contractforge_snowflake.errors import ContractError
from tests.deployment.projects import write_project
from tests.helpers import contract

SECRET = "hunter2-value"
API = {"type": "rest_api", "request": {"url": "https://api.example.com/orders"}}


def test_the_manifest_names_and_checksums_every_file():
    artifacts = build(contract()).artifacts
    manifest = json.loads(artifacts["snowflake.publish_manifest.json"])
    assert manifest["artifacts"] == [
        "infrastructure/LAB.S_T.evidence_ddl.sql",
        "runtime/LAB.S_T.contract.json",
        "runtime/LAB.S_T.environment.json",
        "runtime/LAB.S_T.runner_invocation.json",
        "snowflake.capabilities.json",
        "snowflake.planning.md",
        "snowflake.publish_manifest.json",
    ]
    assert manifest["artifacts"] == sorted(artifacts)
    assert (manifest["planning_status"], manifest["subtarget"]) == ("SUPPORTED", "snowflake_sql_warehouse")
    assert (manifest["artifact_summary"]["count"], manifest["artifact_summary"]["deployable"]) == (7, True)
    assert len(manifest["checksums"]) == 6
    for name, checksum in manifest["checksums"].items():
        assert checksum == "sha256:" + hashlib.sha256(artifacts[name].encode()).hexdigest()


def test_the_bytes_do_not_depend_on_where_the_project_is(tmp_path):
    bundles = []
    for home in ("here", "there"):
        (tmp_path / home).mkdir()
        write_project(
            tmp_path / home / "shop",
            {"a": []},
            defaults={"mode": "upsert"},
            contracts={"a": contract(merge_keys=["ID"])},
        )
        bundles.append(build(tmp_path / home / "shop" / "a.ingestion.yaml").artifacts)
    assert bundles[0] == bundles[1]
    assert json.loads(bundles[0]["runtime/LAB.S_T.contract.json"])["mode"] == "upsert"


def test_derived_columns_keep_their_order():
    text = build(contract(transform={"derive": {"Z": "ID + 1", "A": "Z + 1"}})).artifacts[
        "runtime/LAB.S_T.contract.json"
    ]
    assert list(json.loads(text)["transform"]["derive"]) == ["Z", "A"]


def test_a_contract_that_cannot_run_is_marked():
    manifest = build(contract(mode="upsert")).artifacts["snowflake.publish_manifest.json"]
    assert json.loads(manifest)["artifact_summary"]["deployable"] is False


def test_odd_table_names_give_safe_and_distinct_files(tmp_path):
    tables = ["../../up", "注文", "顧客", "x" * 255]
    bundles = [build(contract(target={"catalog": "LAB", "schema": "S", "table": name})) for name in tables]
    assert len({bundle.contract_artifact for bundle in bundles}) == len(tables)
    for bundle in bundles:
        assert {path.resolve().parent.name for path in bundle.write(tmp_path)} == {
            tmp_path.name,
            "runtime",
            "infrastructure",
        }


@pytest.mark.parametrize(
    "fields",
    [
        {"source": API | {"auth": {"type": "bearer_token", "token": SECRET}}},
        {"source": API | {"auth": {"type": "api_key", "header": "X-Key", "value": SECRET}}},
        {"source": API | {"request": API["request"] | {"headers": {"Authorization": f"Bearer {SECRET}"}}}},
        {"source": API | {"request": API["request"] | {"params": {"apiKey": SECRET}}}},
        {"source": API | {"request": {"url": f"https://me:{SECRET}@api.example.com/"}}},
        {"source": API | {"request": {"url": f"https://api.example.com/?page=1&access_token={SECRET}"}}},
        {"source": {"type": "jdbc", "url": f"jdbc:sqlserver://db;password={SECRET}", "table": "t"}},
        {"source": {"type": "table", "table": "T", "options": {"aws_secret_access_key": SECRET}}},
        {"runtime_parameters": {"db_password": SECRET}},
        {"extensions": {"databricks": {"token": SECRET}}},
    ],
)
def test_a_written_credential_is_refused_and_not_repeated(fields):
    with pytest.raises(ContractError, match="holds a credential") as refusal:
        build(contract(**fields))
    assert SECRET not in str(refusal.value)


def test_references_and_names_that_only_sound_secret_pass():
    source = API | {
        "auth": {"type": "bearer_token", "token": "{{ secret:snowflake/shop }}"},
        "pagination": {"type": "cursor", "cursor_param": "page_token", "next_cursor_path": "$.next_token"},
    }
    bundle = build(contract(source=source, transform={"cast": {"password": "string"}}))
    assert "{{ secret:snowflake/shop }}" in bundle.artifacts[bundle.contract_artifact]


def test_an_environments_open_sections_are_left_out():
    sections = {name: {"password": SECRET} for name in ("secrets", "runtime", "deployment", "defaults")}
    environment = {**sections, "parameters": {"aws": {"key": SECRET}}, "artifacts": {"uri": f"s3://b?sig={SECRET}"}}
    assert SECRET not in "".join(build(contract(), environment=environment).artifacts.values())
    with pytest.raises(ContractError, match=r"secrets\.shop should name a Snowflake secret"):
        build(contract(), environment={"parameters": {"snowflake": {"secrets": {"shop": SECRET}}}})


@pytest.mark.empty_account
def test_the_evidence_ddl_is_all_that_a_run_needs(lab):
    environment = {"evidence": {"validate_only_ddl": True}}
    ddl = build(contract(), environment=environment).artifacts["infrastructure/LAB.S_T.evidence_ddl.sql"]
    lab.sql(*ddl.splitlines())
    assert lab.run(contract(), environment=environment)["metrics"]["rows_written"] == 2
