"""Rendering SQL without a Snowflake client."""

import subprocess
import sys
from pathlib import Path

import pytest

from airflow_provider_contractforge_snowflake.contracts import Environment, load_contract
from airflow_provider_contractforge_snowflake.errors import ContractError, PlanError
from airflow_provider_contractforge_snowflake.runtime.render import render_contract
from tests.helpers import contract

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
SOURCES = [
    {"type": "table", "table": "LAB.S.SRC"},
    {"type": "sql", "query": "SELECT id, v FROM LAB.S.SRC"},
    {"type": "staged_files", "path": "@FILES/a.csv", "format": "csv", "options": {"columns": ["id", "v"]}},
]


def test_rendering_imports_no_snowflake_client():
    script = f"""
import sys
from airflow_provider_contractforge_snowflake.contracts import Environment, load_contract
from airflow_provider_contractforge_snowflake.runtime.render import render_contract
for source in {SOURCES!r}:
    text = "".join(render_contract(load_contract({{"source": source, "target": {{"table": "T"}}}}), Environment()))
    print("COPY INTO" in text, "COMMIT" in text)
print([name for name in sys.modules if name.startswith(("snowflake.", "airflow."))])
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["False True", "False True", "True True", "[]"]


@pytest.mark.parametrize("source", SOURCES[:2])
def test_the_rendered_statements_load_what_a_run_would(sf, source):
    sf.sql("CREATE TABLE SRC (ID VARCHAR, V VARCHAR)", "INSERT INTO SRC VALUES ('1', 'a'), ('2', NULL)")
    declared = contract(source=source, on_quality_fail="quarantine", quality_rules={"not_null": ["id", "v"]})
    sf.run({**declared, "target": {"table": "RAN"}})
    sf.sql(*render_contract(load_contract(declared), Environment()))
    assert sf.rows() == sf.rows("RAN") == [("1", "a")]
    assert len({tuple(render_contract(load_contract(declared), Environment())) for _ in range(2)}) == 1


@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus of example contracts")
def test_every_corpus_contract_renders_or_says_why_not():
    rendered = 0
    for path in sorted(CORPUS.rglob("*.ingestion.yaml")):
        try:
            loaded = load_contract(path)
        except ContractError:
            continue
        try:
            assert "COMMIT" in render_contract(loaded, Environment()), path
        except PlanError:
            continue
        rendered += 1
    assert rendered > 60
