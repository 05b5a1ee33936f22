"""The move from format 1 to format 2, under crashes and beside other runs of either release."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from airflow_provider_contractforge_snowflake import prune_snowflake_evidence
from airflow_provider_contractforge_snowflake.errors import ContractForgeError
from tests.guarantees.test_races import at_once
from tests.state.stories import ENVIRONMENT, STORIES, restore
from tests.state.test_format_1 import LATER

STORY = STORIES["lookback"]
RELEASE = "036243d"
RUN_BY_RELEASE = """
import json, sys
import snowflake.connector
from airflow_provider_contractforge_snowflake import run_snowflake_contract
options, contract, environment = json.loads(sys.argv[1])
run_snowflake_contract(session=snowflake.connector.connect(**options), contract=contract, environment=environment)
"""


def upgraded(sf):
    sf.sql("CREATE OR REPLACE DATABASE LAB", "CREATE SCHEMA LAB.S")
    restore(sf.connection, "lookback")
    sf.sql(LATER)


@pytest.fixture
def first_release(sf, tmp_path):
    """Runs the story with the first release's own code, and returns what that printed as an error."""
    root, package = Path(__file__).parents[2], "airflow_provider_contractforge_snowflake"
    archive = subprocess.run(["git", "archive", RELEASE, package], cwd=root, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("needs the project's git history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)
    command = [
        sys.executable,
        "-c",
        RUN_BY_RELEASE,
        json.dumps([sf.server.connect_options(), STORY.contract, ENVIRONMENT]),
    ]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    return lambda: subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stderr


def test_a_crash_at_any_statement_that_writes_loses_and_doubles_nothing(sf):
    for position in count(1):
        upgraded(sf)
        with sf.server.connect(database="LAB", schema="S") as doomed:
            cuts = []
            lost = sf.server.after(
                "^(CREATE TABLE|INSERT|UPDATE|COMMIT)",
                lambda _, cuts=cuts: cuts.append(sf.server.fail(times=None)),
                nth=position,
            )
            with suppress(ContractForgeError):
                STORY.run(doomed, run_id="retried")
            for trigger in (lost, *cuts):
                trigger.cancel()
            doomed.cursor().execute("ROLLBACK")
        STORY.run(sf.connection, run_id="retried")
        STORY.run(sf.connection)
        assert sf.rows() == sf.rows("SRC"), f"after a crash at statement {position}"
        if not cuts:
            break
    assert position > 6


def test_runs_that_migrate_at_once_load_each_row_once(sf):
    upgraded(sf)
    at_once(sf, "S", [{"contract": STORY.contract, "environment": ENVIRONMENT}] * 6)
    assert sf.rows() == sf.rows("SRC")


def test_a_dry_run_and_retention_read_format_1_and_leave_it_alone(sf):
    upgraded(sf)
    before = sf.sql("SHOW TABLES IN SCHEMA EVIDENCE")
    assert STORY.run(sf.connection, dry_run=True)["metrics"]["rows_to_write"] == 2
    assert sf.sql("SHOW TABLES IN SCHEMA EVIDENCE") == before
    STORY.run(sf.connection, contract={**STORY.contract, "target": {"table": "OTHER"}})
    prune_snowflake_evidence(1, session=sf.connection, environment=ENVIRONMENT)
    STORY.run(sf.connection)
    assert sf.rows() == sf.rows("SRC")


def test_the_first_release_refuses_format_2(sf, first_release):
    upgraded(sf)
    STORY.run(sf.connection)
    assert "The evidence is in format 2" in first_release()
    assert sf.rows() == sf.rows("SRC")


def test_a_run_of_the_first_release_that_commits_meanwhile_is_not_repeated(sf, first_release):
    upgraded(sf)
    errors = []
    sf.server.before("^BEGIN", lambda _: errors.append(first_release()))
    assert STORY.run(sf.connection)["metrics"]["rows_written"] == 0
    assert ("Error" in errors[0], sf.rows()) == (False, sf.rows("SRC"))


def test_a_run_of_the_first_release_that_is_overtaken_does_not_commit(sf, first_release):
    upgraded(sf)
    sf.server.before("^BEGIN", lambda _: STORY.run(sf.connection))
    assert "The evidence is in format 2" in first_release()
    assert sf.rows() == sf.rows("SRC")
