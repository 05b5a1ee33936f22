import io
import json

import pytest

from airflow_provider_contractforge_snowflake import publish_snowflake_contract, run_snowflake_contract
from airflow_provider_contractforge_snowflake.errors import (
    ContractError,
    MissingObjectError,
    PlanError,
    SnowflakeError,
    SourceError,
    StateError,
    TransientError,
)
from airflow_provider_contractforge_snowflake.session import Session
from tests.deployment.projects import ROWS
from tests.helpers import contract

# What contractforge-snowflake 0.2.0 uploads as the environment: no name, no adapter, and null for what is unset.
PEER_ENVIRONMENT = {
    "artifacts": {"uri": None},
    "evidence": {
        "create_database": True,
        "create_schema": True,
        "database": "LAB",
        "schema": "PEER",
        "store": "snowflake_audit_tables",
        "validate_only_ddl": False,
    },
    "parameters": {
        "snowflake": dict.fromkeys(("role", "runtime_database", "runtime_schema", "task_schema", "warehouse"))
    },
}


def publish(lab, content=None, **arguments):
    return publish_snowflake_contract(content or contract(), session=lab.connection, **{"stage": "@ART", **arguments})


def run(lab, published):
    uris = {"contract_uri": published.contract_uri, "environment_uri": published.environment_uri}
    return run_snowflake_contract(session=lab.connection, **uris)


def put(lab, uri, content):
    Session(lab.connection).put(io.BytesIO(json.dumps(content).encode()), uri)


def evidence_in(schema):
    return {"evidence": {"database": "LAB", "schema": schema}}


def evidence_schemas(lab):
    return [
        row[0] for row in lab.sql("SELECT TABLE_SCHEMA FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_NAME = 'cf_commits'")
    ]


def test_a_published_contract_runs_for_one_more_request(lab):
    published = publish(lab, prefix="dev")
    assert published.contract_uri == '@"LAB"."S"."ART"/dev/runtime/LAB.S_T.contract.json'
    assert run(lab, published)["status"] == "SUCCESS"
    assert lab.rows() == ROWS
    with lab.watching() as direct:
        lab.run(contract())
    with lab.watching() as staged:
        run(lab, published)
    assert len(staged) == len(direct) + 1


def test_publishing_again_uploads_only_what_differs(lab):
    first = publish(lab)
    with lab.watching() as sent:
        assert publish(lab).uploaded == []
    assert [sql.split()[0] for sql in sent] == ["GET"] * 3
    put(lab, first.environment_uri, {})
    lab.sql(f"REMOVE '{first.manifest_uri}'")
    assert publish(lab).uploaded == ["runtime/LAB.S_T.environment.json", "snowflake.publish_manifest.json"]
    changed = publish(lab, contract(filter_expression="ID = 1"))
    assert {"runtime/LAB.S_T.environment.json", "snowflake.capabilities.json"} <= set(changed.unchanged)
    run(lab, changed)
    assert lab.rows() == ROWS[:1]


def test_a_uri_names_one_file_and_no_prefix(lab):
    published = publish(lab)
    other = contract(filter_expression="FALSE")
    put(lab, published.contract_uri + ".bak", other)
    publish(lab, other, prefix="old")
    run(lab, published)
    assert lab.rows() == ROWS
    lab.sql(f"REMOVE '{published.contract_uri}' PATTERN = '.*json'")
    with pytest.raises(SourceError, match="There is no file"):
        run(lab, published)


@pytest.mark.parametrize("uploads", range(1, 6))
def test_an_interrupted_publish_is_all_old_or_all_new(lab, uploads):
    published = publish(lab, environment=evidence_in("OLD"))
    lab.server.fail("^PUT", nth=uploads)
    with pytest.raises(SnowflakeError):
        publish(
            lab,
            contract(filter_expression="ID = 1", mode="overwrite"),
            environment=evidence_in("NEW") | {"parameters": {"snowflake": {"warehouse": "COMPUTE_WH"}}},
        )
    run(lab, published)
    assert (lab.rows(), evidence_schemas(lab)) in [(ROWS, ["OLD"]), (ROWS[:1], ["NEW"])]


def test_a_contract_uri_alone_brings_its_environment(lab):
    published = publish(lab, environment=evidence_in("OWN"))
    run_snowflake_contract(session=lab.connection, contract_uri=published.contract_uri)
    assert evidence_schemas(lab) == ["OWN"]


@pytest.mark.parametrize("how", ["edited", "elsewhere", "local"])
def test_an_environment_that_was_chosen_wins(lab, how):
    published = publish(lab, environment=evidence_in("OWN"))
    given = {"environment": evidence_in("CHOSEN")}
    if how == "edited":
        put(
            lab,
            published.environment_uri,
            json.loads(Session(lab.connection).get(published.environment_uri)) | given["environment"],
        )
        given = {"environment_uri": published.environment_uri}
    elif how == "elsewhere":
        given = {"environment_uri": publish(lab, prefix="prod", **given).environment_uri}
    run_snowflake_contract(session=lab.connection, contract_uri=published.contract_uri, **given)
    assert evidence_schemas(lab) == ["CHOSEN"]


def test_a_bundle_of_the_peer_runs_but_not_half_of_one(lab):
    published = publish(lab)
    source = {"type": "sql", "query": "SELECT * FROM LAB.S.SRC"}
    put(lab, published.contract_uri, contract(source=source, mode="scd1_upsert", merge_keys=["ID"]))
    with pytest.raises(TransientError, match="not of the same publish"):
        run(lab, published)
    put(lab, published.environment_uri, PEER_ENVIRONMENT)
    run(lab, published)
    assert (lab.rows(), evidence_schemas(lab)) == (ROWS, ["PEER"])


def test_another_contracts_file_is_not_replaced(lab):
    publish(lab, contract(target={"catalog": "LAB", "schema": "S", "table": "A_B"}))
    with pytest.raises(StateError, match="holds another contract"):
        publish(lab, contract(target={"catalog": "LAB", "schema": "S_A", "table": "B"}))
    publish(lab, contract(_metadata={"label": "eu/orders"}))
    with pytest.raises(StateError, match="eu/orders"):
        publish(lab, contract(source="LAB.S.US", _metadata={"label": "us/orders"}))
    with pytest.raises(StateError, match="eu/orders"):
        publish(lab, contract(filter_expression="V = 'us'", _metadata={"label": "us/orders"}))


@pytest.mark.parametrize(
    ("uri", "given", "folder"),
    [
        ("@ART/dev", {}, "dev/"),
        ("snowflake://@lab.s.art/dev/", {}, "dev/"),
        ('@"LAB"."S"."ART"/dev', {"prefix": "/my prod/"}, "my prod/"),
        ("@OTHER/dev", {"stage": "s.art"}, "dev/"),
        (None, {"stage": "@ART/a", "prefix": "b"}, "a/b/"),
    ],
)
def test_the_destination(lab, uri, given, folder):
    published = publish(lab, environment={"artifacts": {"uri": uri}}, **{"stage": None, **given})
    assert published.manifest_uri == f'@"LAB"."S"."ART"/{folder}snowflake.publish_manifest.json'
    assert len(lab.sql(f"LIST '@ART/{folder}'")) == 7


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"stage": None}, ContractError, "Name the stage"),
        ({"stage": "s3://bucket"}, ContractError, "not a named stage"),
        ({"prefix": "a/../b"}, ContractError, "cannot be a stage folder"),
        ({"prefix": "x'; DROP TABLE SRC"}, ContractError, "cannot be a stage folder"),
        ({"stage": "@NOWHERE"}, MissingObjectError, "CREATE STAGE"),
        ({"content": contract(mode="upsert")}, PlanError, "MERGE_KEYS_REQUIRED"),
    ],
)
def test_what_cannot_be_published_uploads_nothing(lab, given, error, message):
    with pytest.raises(error, match=message):
        publish(lab, **given)
    assert lab.sql("LIST @ART") == []


def test_a_snowpark_session_publishes_and_runs(lab):

    with lab.snowpark() as session:
        published = publish_snowflake_contract(contract(), session=session, stage="@LAB.S.ART")
        assert run_snowflake_contract(session=session, contract_uri=published.contract_uri)["status"] == "SUCCESS"
    assert lab.rows() == ROWS
