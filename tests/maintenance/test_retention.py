import io
import json
from datetime import timedelta

import pytest
from click.testing import CliRunner

from airflow_provider_contractforge_snowflake import prune_snowflake_evidence, reconcile_snowflake_cost_evidence
from airflow_provider_contractforge_snowflake.cli import main
from airflow_provider_contractforge_snowflake.errors import QualityError, StateError
from airflow_provider_contractforge_snowflake.evidence.tables import TABLE_NAMES
from airflow_provider_contractforge_snowflake.session import Session
from tests.helpers import EVIDENCE, contract

WATERMARKED = contract(watermark_columns=["at"])


def prune(sf, days=30, after=400):
    """Let time pass and prune. Returns the rows deleted from each table that lost any."""
    sf.server.advance_clock(timedelta(days=after))
    plan = prune_snowflake_evidence(days, session=sf.connection)
    return {one.target: one.rows_deleted for one in plan if one.rows_deleted}


def source(sf, *rows):
    values = ", ".join(f"({number}, '2026-01-{day:02}')" for number, day in rows)
    sf.sql("CREATE TABLE IF NOT EXISTS SRC (ID NUMBER, AT DATE)", f"INSERT INTO SRC VALUES {values}")


def ids(sf):
    return [row[0] for row in sf.rows(columns="ID")]


def watermarks(sf, pause):
    for row in ((1, 1), (2, 2), (3, 2)):
        source(sf, row)
        sf.run(WATERMARKED)
    sf.run(WATERMARKED)
    pause(loaded_rows=2, state=4)
    source(sf, (4, 2))
    sf.run(WATERMARKED)
    return [1, 2, 3, 4]


def retries_and_keys(sf, pause):
    keyed = contract(idempotency_key="january", idempotency_policy="skip_if_success")
    source(sf, (1, 1))
    with pytest.raises(QualityError):
        sf.run(contract(quality_rules={"min_rows": 2}), run_id="first")
    first = sf.run(keyed, run_id="first")
    pause(runs=1, errors=1)
    assert sf.run(contract(), run_id="first") == first
    assert sf.run(keyed)["status"] == "SKIPPED"
    return [1]


def backfills(sf, pause):
    query = "SELECT * FROM LAB.S.SRC WHERE AT = {{ param:ds }}::DATE"
    daily = {**WATERMARKED, "source": {"type": "sql", "query": query}}
    source(sf, (1, 1), (2, 2))
    for day in (1, 2, 1):
        sf.run(daily, parameters={"ds": f"2026-01-0{day}"})
    pause(state=3)
    source(sf, (3, 1))
    sf.run(daily, parameters={"ds": "2026-01-01"})
    return [1, 2, 3]


def replays(sf, pause):
    def allowing(limit):
        rules = {"expressions": [{"name": "small", "expression": f"ID <= {limit}"}]}
        return {**WATERMARKED, "quality_rules": rules, "on_quality_fail": "quarantine"}

    source(sf, (1, 1), (2, 1), (3, 1))
    sf.run(allowing(1))
    sf.run(allowing(2), replay_quarantine=True)
    assert prune_snowflake_evidence(1, session=sf.connection, targets=["replayed_rows"])[0].rows_deleted == 0
    pause(quarantine=1, replayed_rows=1)
    sf.run(allowing(3), replay_quarantine=True)
    return [1, 2, 3]


def files(sf, pause):
    declared = {"type": "incremental_files", "path": "@ST/", "format": "csv", "read": {"schema": "id INT"}}
    once = contract(source=declared, extensions={"snowflake": {"reviewed": ["INCREMENTAL_FILES"]}})
    sf.sql("CREATE STAGE ST")
    Session(sf.connection).put(io.BytesIO(b"id\n1\n"), "@ST/1.csv")
    sf.run(once)
    sf.sql("DROP TABLE T")
    sf.run(once)
    pause(loaded_files=1, streams=2)
    Session(sf.connection).put(io.BytesIO(b"id\n2\n"), "@ST/2.csv")
    sf.run(once)
    return [1, 2]


def the_peers_watermark(sf, pause):
    source(sf, (1, 1), (2, 2), (3, 3))
    sf.run(contract(target={"table": "OTHER"}))
    columns = '"target_table", "watermark_column", "watermark_value", "last_status", "last_updated_at_utc"'
    rows = (f"""('"LAB"."S"."T"', 'AT', '2026-01-0{day}', 'SUCCESS', '2026-02-0{day}')""" for day in (1, 2))
    sf.sql(
        "CREATE TABLE T AS SELECT * FROM SRC WHERE ID < 3",
        f'INSERT INTO {EVIDENCE}."ctrl_ingestion_state" ({columns}) VALUES {", ".join(rows)}',
    )
    pause(state=2)
    sf.run(WATERMARKED)
    return [1, 2, 3]


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("story", [watermarks, retries_and_keys, backfills, replays, files, the_peers_watermark])
def test_later_runs_give_the_same_rows_with_and_without_retention(sf, story, pruned):
    def pause(**expected):
        if pruned:
            assert prune(sf).items() >= expected.items()

    assert story(sf, pause) == ids(sf)


def test_young_rows_stay_and_a_sweep_finds_nothing_to_fetch_again(sf):
    source(sf, (1, 1))
    sf.run(contract())
    assert prune(sf, after=29) == {}
    reconcile_snowflake_cost_evidence(session=sf.connection)
    assert prune(sf, after=31).keys() == {"schema_changes", "explain", "metadata", "lineage", "state"}
    assert not reconcile_snowflake_cost_evidence(session=sf.connection).runs
    assert prune(sf).keys() == {"cost"}
    sf.sql(f'UPDATE {EVIDENCE}."ctrl_ingestion_runs" SET "ctrl_schema_version" = 99')
    with pytest.raises(StateError, match="format 99"):
        prune(sf)


def test_every_table_has_a_rule():
    assert {one.target for one in prune_snowflake_evidence(1)} == TABLE_NAMES.keys()


def test_the_command_prints_a_script_and_deletes_only_when_told(sf, tmp_path):
    def cli(*arguments):
        where = ["--database", "LAB", "--schema", "audit", "--connect-options", str(tmp_path / "c.json")]
        return CliRunner().invoke(main, ["maintenance", "ctrl-retention", *where, *arguments], catch_exceptions=False)

    (tmp_path / "c.json").write_text(json.dumps(sf.server.connect_options()))
    assert "holds no evidence" in cli("--retention-days", "7", "--execute").stderr
    source(sf, (1, 1))
    sf.run(contract(), environment={"evidence": {"database": "LAB", "schema": "AUDIT"}})
    sf.server.advance_clock(timedelta(days=8))
    script = cli("--retention-days", "7", "--target", "lineage").stdout
    assert [cursor.fetchall() for cursor in sf.connection.execute_string(script)] == [[(1,)]]
    sf.sql('DROP TABLE AUDIT."cf_loaded_rows"')
    plan = json.loads(cli("--retention-days", "7", "--execute", "--indent", "0").stdout)["plan"]
    deleted = {one["target"]: one["rows_deleted"] for one in plan}
    assert [deleted[kind] for kind in ("explain", "runs", "loaded_rows")] == [1, 0, None]
    assert cli("--retention-days", "0").exit_code == 2
    assert "'quality'" in cli("--retention-days", "7", "--target", "qualty").stderr
