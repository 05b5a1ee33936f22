"""What dbt-snowflake 1.11, dlt 1.31 and version 5 of the connector need."""

import io
import json
from http.client import HTTPConnection

import pytest


def test_dbt_lists_relations_and_builds_its_catalog(sf):
    sf.sql("CREATE TABLE t AS SELECT 1 AS n", "CREATE VIEW v AS SELECT * FROM t", "INSERT INTO t VALUES (2)")
    sf.sql("show objects in LAB.S limit 10000")
    relations = sf.rows("TABLE(RESULT_SCAN(LAST_QUERY_ID()))", '"name", "kind", "is_dynamic", "is_iceberg"')
    assert relations == [("T", "TABLE", "N", "N"), ("V", "VIEW", "N", "N")]
    assert sf.rows("information_schema.tables", "table_name, is_dynamic, bytes, last_altered > created") == [
        ("T", "NO", None, True),
        ("V", "NO", None, False),
    ]


@pytest.mark.parametrize("stage", ['@"S"."%T"', '@"%T"', '@S.%"T"'])
def test_dlt_loads_through_a_table_stage(sf, stage):
    sf.sql("CREATE TABLE t (n INT)")
    sf.connection.cursor().execute(f"""PUT 'file://a.csv' '{stage}/"17.5"'""", file_stream=io.BytesIO(b"1\n"))
    assert sf.sql(f"""COPY INTO t FROM {stage}/"17.5"/a.csv""", "SELECT * FROM t") == [(1,)]


def test_connector_5_sends_and_fetches_files_over_http(sf):
    client, options = HTTPConnection("127.0.0.1", sf.server.port), sf.server.connect_options()

    def ask(method, path, authorization="", body=None):
        client.request(method, path, body, {"Authorization": authorization})
        response = client.getresponse()
        return response.status, response.read()

    def post(path, body, token=""):
        return json.loads(ask("POST", path, f'Snowflake Token="{token}"', json.dumps(body))[1])["data"]

    def bearer(sql):
        stage = post("/queries/v1/query-request", {"sqlText": sql}, token)["stageInfo"]
        assert (stage["endPoint"], stage["location"]) == (f"http://127.0.0.1:{sf.server.port}", "stage/")
        return f"Bearer {stage['creds']['GCS_ACCESS_TOKEN']}"

    sf.sql("CREATE STAGE st")
    login = {"LOGIN_NAME": options["user"], "PASSWORD": options["password"]}
    client_name = {"CLIENT_APP_ID": "PythonConnector", "CLIENT_APP_VERSION": "5.4.0"}
    token = post("/session/v1/login-request", {"data": login | client_name})["token"]
    upload = bearer("PUT file://a.csv @lab.s.st/in")
    assert [ask(method, "/stage/a%20b.csv", upload, b"1")[0] for method in ("HEAD", "PUT", "HEAD")] == [404, 200, 200]
    download = bearer("GET @lab.s.st file:///anywhere")
    assert ask("GET", "/stage/in/a%20b.csv", download) == (200, b"1")
    refused = [("/stage/x", ""), ("/stage/../x", upload), ("/stage/x", download)]
    assert [ask("PUT", path, given, b"2")[0] for path, given in refused] == [401, 403, 403]
    post("/session", {}, token)
    assert ask("GET", "/stage/in/a%20b.csv", download)[0] == 401
    assert [row[0] for row in sf.sql("LIST @st")] == ["st/in/a b.csv"]
    client.close()
