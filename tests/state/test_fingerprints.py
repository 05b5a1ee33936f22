"""Fingerprints are stored, so they must follow what a contract means and nothing else."""

import pytest

from airflow_provider_contractforge_snowflake.contracts import load_contract
from airflow_provider_contractforge_snowflake.sql.quoting import split_name
from airflow_provider_contractforge_snowflake.state.fingerprints import outputs_of, selection_of
from tests.helpers import contract

pytestmark = pytest.mark.lowest

QUERY = "SELECT id, changed AS ts FROM t WHERE STRTOK(v, '-', 1) = 'EU' AND p:Kind = 1"
FILES = {"type": "incremental_files", "path": "@LAB.S.ST/in/", "format": "csv"}
API = {"type": "rest_api", "request": {"url": "https://example.com/a"}}


def selection(source=QUERY, parameters=None, **fields):
    source = {"type": "sql", "query": source} if isinstance(source, str) else source
    loaded = load_contract(contract(source=source, **{"watermark_columns": "ts", **fields}))
    return selection_of(loaded, [], parameters or {}, lambda name: ["LAB", "S", split_name(name)[-1]])


def test_fingerprints_are_the_same_under_every_release_of_this_and_of_sqlglot():
    loaded = load_contract(contract(source={"type": "sql", "query": QUERY}, transform={"derive": {"n": "NVL(id, 0)"}}))
    assert [selection(source).text for source in (QUERY, FILES, API)] == [
        "cf1ae68bedf69df5",
        "5b871281983756f5",
        "f3ddbe409e025996",
    ]
    assert outputs_of(loaded) == ["1f5b0aa9", "81ef3a25", "ada91c24"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"source": "select \"ID\",changed as ts -- why\nfrom T where strtok( v,'-',1 )='EU' and p:Kind=1;"}),
        ({}, {"source": QUERY.replace("id,", "id, a IS DISTINCT FROM b AS c, (SELECT 1 FROM u) AS d,")}),
        ({}, {"transform": {"derive": {"n": "id + 1"}}, "quality_rules": {"not_null": "id"}}),
        ({"source": FILES}, {"source": {**FILES, "path": "@st/in", "options": {"on_changed_file": "ignore"}}}),
        ({"source": FILES}, {"source": {**FILES, "path": "in", "stage": "LAB.S.ST", "name": "orders"}}),
        (
            {"source": API},
            {"source": {"type": "rest_api", "url": "https://example.com/a/", "limits": {"max_pages": 9}}},
        ),
        tuple({"source": {**API, "auth": {"type": "bearer_token", "token": token}}} for token in ("old", "new")),
    ],
)
def test_what_picks_no_other_rows_is_no_edit(one, other):
    assert selection(**one) == selection(**other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"source": QUERY.replace("'EU'", "'eu'")}),
        ({}, {"source": QUERY.replace("Kind", "kind")}),
        ({}, {"source": QUERY.replace("changed", "created")}),
        ({}, {"source": QUERY.replace("SELECT", "SELECT DISTINCT")}),
        ({}, {"watermark_columns": "id"}),
        ({}, {"transform": {"cast": {"ts": "date"}}}),
        tuple({"filter_expression": "b > 0", "transform": {"derive": {"a": a, "b": "a + 1"}}} for a in ("id", "-id")),
        ({"source": FILES}, {"source": {**FILES, "options": {"glob": "*.csv"}}}),
        ({"source": API}, {"source": {**API, "request": {**API["request"], "headers": {"X-Tenant": "eu"}}}}),
        tuple({"source": {**API, "auth": {"token": f"{{{{ secret:{name}/password }}}}"}}} for name in ("eu", "us")),
        tuple({"filter_expression": "v = {{ param:v }}", "parameters": {"v": value}} for value in "ab"),
    ],
)
def test_what_picks_other_rows_is_one(one, other):
    assert selection(**one) != selection(**other)
