import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from airflow.providers.common.compat.sdk import redact

from airflow_provider_contractforge_snowflake import build_snowflake_publish_bundle
from airflow_provider_contractforge_snowflake.contracts import load_environment
from airflow_provider_contractforge_snowflake.errors import ContractError
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakePlanOperator as Plan
from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator as Run
from airflow_provider_contractforge_snowflake.operators.inputs import read_secret
from airflow_provider_contractforge_snowflake.report import read_facts, render_page
from tests.helpers import contract

pytestmark = pytest.mark.airflow

SECRET = "planted-7f3a9c"
ALIASES = {"parameters": {"snowflake": {"secrets": {"crm": "DB.S.CRM_TOKEN", "spelt_out": "crm/tenant"}}}}


class Api(BaseHTTPRequestHandler):
    """Answers the right token with a row, except at /echo, where it quotes the token in an error."""

    def do_GET(self):
        given = self.headers["Authorization"]
        good = given == f"Bearer {SECRET}" and self.path != "/echo"
        self.send_response(*((200,) if good else (400, f"Refused {given}")))
        self.end_headers()
        self.wfile.write(b'[{"id": 1}]' if good else given.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def calling(url):
    auth = {"type": "bearer_token", "token": "{{ secret:crm/tenant }}"}
    return contract(
        source={"type": "rest_api", "request": {"url": url}, "auth": auth},
        extensions={"snowflake": {"allow_private_network": True, "reviewed": ["SOURCE_AUTH"]}},
    )


@pytest.mark.parametrize(("path", "state"), [("rows", "success"), ("echo", "failed")])
def test_a_secret_is_used_and_shows_nowhere(airflow, airflow_home, sf, api, path, state):
    airflow.add_connection("crm", extra={"tenant": SECRET})
    declared = calling(f"{api}/{path}")

    done = airflow.run_task(Run, contract=declared)

    assert done.state == state, done.error
    assert state == "success" or "400" in str(done.error)
    # The database holds the XComs, the rendered templates and the serialised DAG.
    stored = b"".join(file.read_bytes() for file in airflow_home.glob("airflow.db*")).decode(errors="replace")
    assert f"{api}/{path}" in stored
    page = render_page(read_facts(sf.connection, days=1), title="Loads")
    assert f"{api}/{path}" in page
    bundle = "".join(build_snowflake_publish_bundle(declared).artifacts.values())
    assert "secret:crm/tenant" in bundle
    sent = [statement.sql + statement.query_tag for statement in sf.server.statements]
    for text in (done.log, str(done.error), stored, page, bundle, *sent):
        assert SECRET not in text


def test_a_plan_that_compares_uses_the_secret_too(airflow, sf, api):
    airflow.add_connection("crm", extra={"tenant": SECRET})

    done = airflow.run_task(Plan, contract=calling(f"{api}/rows"), compare=True)

    assert [change["change_type"] for change in done.result["changes"]] == ["create_table"]
    assert SECRET not in done.log + str(done.xcom)


def test_fields_extras_and_aliases_are_read_and_masked(airflow):
    airflow.add_connection("crm", login="the-login", password="the-password", extra={"tenant": "the-tenant"})
    names = [("crm", "login"), ("snowflake", "crm"), ("snowflake", "spelt_out")]

    values = [read_secret(load_environment(ALIASES), *name) for name in names]

    assert values == ["the-login", "the-password", "the-tenant"]
    assert redact(" ".join(values)) == "*** *** ***"


@pytest.mark.parametrize(
    ("scope", "key", "message"),
    [("none", "password", "connection 'none'"), ("crm", "host", "under 'host'"), ("snowflake", "x", "no alias 'x'")],
)
def test_a_missing_secret_is_named(airflow, scope, key, message):
    airflow.add_connection("crm", password="the-password")

    with pytest.raises(ContractError, match=message):
        read_secret(load_environment(ALIASES), scope, key)
