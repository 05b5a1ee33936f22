import io
import json
import threading
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest
from snowflake.connector.errors import ProgrammingError

from airflow_provider_contractforge_snowflake import publish_snowflake_contract
from airflow_provider_contractforge_snowflake.contracts import load_contract, load_environment
from airflow_provider_contractforge_snowflake.deployment.locations import Folder
from airflow_provider_contractforge_snowflake.deployment.runner import Runner, engine_zip
from airflow_provider_contractforge_snowflake.errors import ContractError, QualityError, StatementError
from airflow_provider_contractforge_snowflake.request import RunOptions
from airflow_provider_contractforge_snowflake.runtime.procedure import read_answer
from airflow_provider_contractforge_snowflake.session import Session
from tests.deployment.projects import ROWS, eventually
from tests.helpers import contract

FOLDER = Folder.parse("@LAB.S.ART")
PROBE = """
import importlib, pkgutil, sys
import airflow_provider_contractforge_snowflake as package

def run(session, *uris):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
    return ",".join(name for name in ("airflow", "duckdb", "click", "sqlglot") if importlib.util.find_spec(name))
"""


def runner_of(**settings):
    return Runner(load_environment({"parameters": {"snowflake": settings}}))


def installed(lab, **settings):
    runner = runner_of(**settings)
    runner.install(Session(lab.connection), FOLDER)
    return runner


def request(lab, runner, content, run_id="run-1", **options):
    text = runner.request_text(load_contract(content), run_id, RunOptions(**options))
    return read_answer(lab.sql(runner.call(text, None))[0][0])


def test_the_zip_is_reproducible_and_holds_only_the_engine():
    assert engine_zip.__wrapped__() == engine_zip()
    entries = zipfile.ZipFile(io.BytesIO(engine_zip())).infolist()
    assert {entry.date_time for entry in entries} == {(1980, 1, 1, 0, 0, 0)}
    layers = {entry.filename.split("/")[1] for entry in entries}
    assert "runtime" in layers
    assert not layers & {"operators", "hooks.py", "triggers", "cli", "local", "deployment"}


def test_every_module_of_the_zip_imports_with_only_the_declared_packages(lab):
    Session(lab.connection).put(io.BytesIO(PROBE.encode()), "@ART/probe.py")
    runner = installed(lab, runtime_imports=["@LAB.S.ART/probe.py"], runtime_handler="probe.run")
    assert lab.sql(runner.call("", None)) == [("sqlglot",)]


def test_a_published_contract_runs_and_a_failed_one_fails_the_call(lab):
    runner = installed(lab)
    content = contract(quality_rules={"not_null": ["V"]})
    published = publish_snowflake_contract(content, session=lab.connection, stage="@ART")
    call = runner.call(published.contract_uri, published.environment_uri)
    assert json.loads(lab.sql(call)[0][0])["metrics"]["rows_written"] == 2
    lab.sql("INSERT INTO SRC VALUES (3, NULL)")
    with pytest.raises(ProgrammingError, match="QualityError"):
        lab.sql(call)
    assert lab.rows() == ROWS
    assert lab.evidence("runs", "status") == [("FAILED",), ("SUCCESS",)]


def test_a_request_keeps_the_types_of_its_parameters_and_sends_no_others(lab):
    values = {"at": datetime(2024, 3, 1, 12, tzinfo=UTC), "day": date(2024, 3, 1), "price": Decimal("1.10"), "t": "'\\"}
    query = "SELECT " + ", ".join(f"{{{{ param:{name} }}}} AS {name}_" for name in values)
    request(lab, installed(lab), contract(source={"type": "sql", "query": query}), parameters=values | {"x": "private"})
    assert lab.rows() == [tuple(values.values())]
    assert not any("private" in statement.sql for statement in lab.server.statements)


def test_a_request_fails_with_the_engines_own_error(lab):
    with pytest.raises(QualityError) as failure:
        request(lab, installed(lab), contract(quality_rules={"min_rows": 5}))
    assert (failure.value.result["status"], failure.value.result["run_id"]) == ("FAILED", "run-1")


def test_a_procedure_does_not_run_under_another_role_than_the_declared_one(lab):
    with pytest.raises(StatementError, match="asks for the role SYSADMIN"):
        request(lab, installed(lab, role="SYSADMIN"), contract())


def test_a_snowflake_secret_reaches_the_api_and_nothing_else(lab):
    seen = []

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'[{"id": 1}]')

    lab.sql("CREATE SECRET SHOP TYPE = GENERIC_STRING SECRET_STRING = 's3cret'")
    lab.sql("CREATE EXTERNAL ACCESS INTEGRATION WEB ALLOWED_AUTHENTICATION_SECRETS = (SHOP) ENABLED = TRUE")
    runner = installed(lab, secrets={"shop": "LAB.S.SHOP"}, external_access_integrations=["WEB"])
    logged = len(lab.server.account.log)
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        source = {
            "type": "rest_api",
            "request": {"url": f"http://127.0.0.1:{server.server_port}/"},
            "auth": {"type": "bearer_token", "token": "{{ secret:snowflake/shop }}"},
        }
        settings = {"allow_private_network": True, "reviewed": ["SOURCE_AUTH"]}
        result = request(lab, runner, contract(source=source, extensions={"snowflake": settings}))
    assert (seen, result["metrics"]["rows_written"]) == (["Bearer s3cret"], 1)
    assert not any("s3cret" in record.sql for record in lab.server.account.log[logged:])


def test_installing_again_changes_only_what_is_missing_or_different(lab):
    session, runner = Session(lab.connection), installed(lab)
    assert runner.install(session, FOLDER) == []
    lab.sql("REMOVE @ART")
    assert len(runner.install(session, FOLDER)) == len(lab.sql("LIST @ART")) == 1
    other = runner_of(python_runtime_version="3.14")
    assert (other.name, other.is_current(session)) == (runner.name, False)


def test_environments_with_different_secrets_get_different_procedures():
    assert (
        len({runner_of(**settings).name for settings in ({}, {"secrets": {"a": "D.S.A"}}, {"secrets": {"a": "D.S.B"}})})
        == 3
    )


def test_the_peers_settings_place_the_procedure_and_its_zip():
    runner = runner_of(
        runner_procedure="db.s.run", runtime_wheel_uri="@DB.S.CODE/libs/peer.zip", runtime_packages=["SQLGlot==1"]
    )
    ddl = runner.ddl(FOLDER)
    assert ddl.startswith('CREATE OR REPLACE PROCEDURE "DB"."S"."RUN"(')
    assert """('@"DB"."S"."CODE"/libs/contractforge_runner_""" in ddl
    assert ddl.lower().count("sqlglot") == ddl.count("'SQLGlot==1'") == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"execute_as": "owner"}, "must be CALLER"), ({"python_runtime_version": "3.10"}, "or later")],
)
def test_settings_that_the_engine_cannot_run_under(settings, message):
    with pytest.raises(ContractError, match=message):
        runner_of(**settings)


@pytest.mark.parametrize(
    ("auth", "message"),
    [({}, "external_access_integrations"), ({"token": "{{ secret:shop/password }}"}, "no secret shop/password")],
)
def test_what_the_procedure_could_not_reach_is_refused(auth, message):
    content = contract(source={"type": "rest_api", "url": "https://api.example.com", "auth": auth})
    with pytest.raises(ContractError, match=message):
        runner_of().request_text(load_contract(content), "run-1", RunOptions())


def test_files_are_converted_inside_the_procedure(lab):
    fields = [{"name": "day", "type": {"type": "int", "logicalType": "date"}}]
    fastavro.writer(buffer := io.BytesIO(), {"type": "record", "name": "r", "fields": fields}, [{"day": 19724}])
    Session(lab.connection).put(io.BytesIO(buffer.getvalue()), "@ART/in/a.avro")
    Session(lab.connection).put(io.BytesIO(b"<r><o day='2024-01-03'/></r>"), "@ART/in/a.xml")
    Session(lab.connection).put(io.BytesIO(b"day;\n2024/01/04;\n"), "@ART/in/a.csv")
    runner = installed(lab)
    for kind in ("avro", "xml", "csv"):
        source = {"type": "staged_files", "path": f"@LAB.S.ART/in/a.{kind}", "format": kind}
        request(lab, runner, contract(source=source), run_id=kind)
    assert lab.rows() == [(date(2024, 1, day),) for day in (2, 3, 4)]


def test_a_task_whose_configuration_cannot_be_read_keeps_its_run_id_on_a_retry(lab):
    runner = installed(lab)
    published = publish_snowflake_contract(contract(), session=lab.connection, stage="@ART")
    lab.server.fail("GET_TASK_GRAPH_CONFIG", times=None, errno=90000, message="There is no configuration.")
    lab.server.fail("^COMMIT", errno=90000)
    lab.sql(f"CREATE TASK MINE AS {runner.call(published.contract_uri, published.environment_uri)}")

    def ended():
        states = lab.sql("SELECT STATE FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY())")
        return sorted(state for (state,) in states)

    lab.sql("EXECUTE TASK MINE")
    eventually(lambda: ended() == ["FAILED"])
    lab.sql("EXECUTE TASK MINE RETRY LAST")
    eventually(lambda: "SUCCEEDED" in ended())
    assert lab.rows() == ROWS
    runs = lab.evidence("runs", "run_id")
    assert (len(runs), len(set(runs))) == (2, 1)
