"""Runs at the same time."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest

from airflow_provider_contractforge_snowflake import run_snowflake_contract
from tests.guarantees.scenarios import FIELDS, SECOND, Scenario
from tests.helpers import EVIDENCE, contract


def at_once(sf, schema, runs):
    """Start these runs together, each on a connection of its own."""
    start = Barrier(len(runs))

    def run(arguments):
        with sf.server.connect(database="LAB", schema=schema) as connection:
            start.wait()
            return run_snowflake_contract(session=connection, **arguments)

    with ThreadPoolExecutor(len(runs)) as pool:
        return list(pool.map(run, runs))


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.empty_account
def test_eight_runs_of_one_contract_give_the_rows_of_one(sf, name):
    # Under eight ids a plain append is eight loads, so there the eight are tries of one run.
    def ids(batch):
        return [batch if name in ("append", "windows") else f"{batch} {number}" for number in range(8)]

    raced, seen = Scenario(sf, name, "RACED"), []
    at_once(sf, "RACED", [{"contract": raced.contract, "run_id": run_id} for run_id in ids("first")])
    seen.append(raced.rows())
    raced.arrive(SECOND)
    at_once(sf, "RACED", [{"contract": raced.contract, "run_id": run_id} for run_id in ids("second")])
    seen.append(raced.rows())

    alone = Scenario(sf, name, "ALONE")
    sf.run(alone.contract)
    assert alone.rows() == seen[0]
    alone.arrive(SECOND)
    sf.run(alone.contract)
    assert alone.rows() == seen[1]


def test_one_idempotency_key_succeeds_once(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS A")
    once = contract(idempotency_key="k", idempotency_policy="skip_if_success")
    statuses = sorted(result["status"] for result in at_once(sf, "S", [{"contract": once}] * 4))
    assert (statuses, sf.rows()) == (["SKIPPED"] * 3 + ["SUCCESS"], [(1,)])


@pytest.mark.empty_account
def test_thirty_two_contracts_at_once_on_an_empty_evidence_schema(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS A")
    results = at_once(sf, "S", [{"contract": contract(target={"table": f"T{number}"})} for number in range(32)])
    assert [sf.rows(result["target"]) for result in results] == [[(1,)]] * 32
    assert sf.evidence("runs", "status") == [("SUCCESS",)] * 32


def test_backfills_of_two_days_are_both_there_once(sf):
    sf.sql("CREATE TABLE SRC (D DATE)", "INSERT INTO SRC VALUES ('2026-01-01'), ('2026-01-02')")
    daily = contract(filter_expression="d = {{ param:ds }}", watermark_columns="d")
    at_once(sf, "S", [{"contract": daily, "parameters": {"ds": day}} for day in ("2026-01-01", "2026-01-02") * 2])
    assert sf.rows() == sf.rows("SRC")


@pytest.mark.parametrize("point", ["^DESC TABLE", "^CREATE TEMPORARY", "^CREATE TABLE .*cf_guard", "^BEGIN"])
@pytest.mark.empty_account
def test_a_first_run_that_is_overtaken_starts_again(sf, point):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS A")
    incremental = contract(watermark_columns="a")
    overtaking = sf.server.before(point, lambda _: at_once(sf, "S", [{"contract": incremental}]))
    assert sf.run(incremental)["metrics"]["rows_read"] == 0
    assert (overtaking.fired, sf.rows()) == (1, [(1,)])


@pytest.mark.parametrize("mode", [{}, {"mode": "upsert", "merge_keys": "a"}])
def test_a_bad_row_that_arrives_after_the_source_was_read_is_not_written(sf, mode):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS A, 1 AS B", "CREATE TABLE T LIKE SRC")
    other = sf.server.connect()
    sf.server.before("COUNT_IF", lambda _: other.cursor().execute("INSERT INTO LAB.S.SRC VALUES (2, NULL)"))
    result = sf.run(contract(quality_rules={"not_null": "b"}, **mode))
    assert (result["metrics"]["quality_status"], sf.rows(), len(sf.rows("SRC"))) == ("PASSED", [(1, 1)], 2)


def test_readers_never_see_a_half_written_table(sf):
    scenario, seen = Scenario(sf, "overwrite", "READ"), set()
    sf.run(scenario.contract)
    scenario.arrive(SECOND)
    reader = sf.server.connect(database="LAB", schema="READ")

    def look(_):
        seen.add(reader.cursor().execute("SELECT COUNT(*), SUM(ID) FROM T").fetchone())

    sf.server.after(lambda record: "SUM(ID)" not in record.sql, look, times=None)
    sf.run(scenario.contract)
    assert seen == {(2, 3), (3, 12)}


def writes_of(sf, start):
    return [sent for sent in sf.server.statements if sent.sql.startswith(start) and not sent.errno]


def test_two_hundred_targets_at_once_are_each_written_once(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS A")
    # Every load stands before its COMMIT, with all its locks, at the same moment. None can have waited for another.
    all_there = Barrier(200, timeout=300)
    sf.server.before("^COMMIT", lambda _: all_there.wait(), times=200)
    quiet = {"extensions": {"snowflake": {"explain_enabled": False}}}
    results = at_once(sf, "S", [{"contract": contract(target={"table": f"T{n}"}, **quiet)} for n in range(200)])
    assert len(writes_of(sf, 'INSERT INTO "LAB"."S"."T')) == 200
    assert [sf.rows(result["target"]) for result in results] == [[(1,)]] * 200


def test_a_session_left_open_before_its_commit_delays_no_other_target(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS A")
    merged = {"mode": "upsert", "merge_keys": "a"}
    with sf.server.connect(database="LAB", schema="S") as other:
        other.cursor().execute("ALTER SESSION SET LOCK_TIMEOUT = 0")
        run = partial(run_snowflake_contract, session=other)
        sf.server.before("^COMMIT", lambda _: run(contract=contract(target={"table": "OTHER"}, **merged)))
        sf.run(contract(**merged))
    assert sf.rows() == sf.rows("OTHER") == [(1,)]


def test_a_statement_that_a_full_lock_queue_refuses_is_sent_again_and_the_load_is_not(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS A")
    full = "Your statement was aborted because the number of waiters for this lock exceeds the 20 statements limit."
    refusals = sf.server.fail("^UPDATE .*cf_guard", times=3, errno=625, message=full)
    sf.run(contract(mode="upsert", merge_keys="a"))
    assert (refusals.fired, len(writes_of(sf, "MERGE")), sf.rows()) == (3, 1, [(1,)])


def test_a_dropped_guard_is_made_again_and_lets_no_stale_run_through(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS A")
    incremental = contract(watermark_columns="a")
    sf.run(incremental)
    ((_, guard, *_),) = sf.sql(f"SHOW TABLES LIKE 'cf_guard%' IN SCHEMA {EVIDENCE}")
    sf.sql(f'DROP TABLE {EVIDENCE}."{guard}"', "INSERT INTO SRC VALUES (2)")
    sf.server.before("^CREATE TABLE IF NOT EXISTS .*cf_guard", lambda _: at_once(sf, "S", [{"contract": incremental}]))
    sf.run(incremental)
    assert sf.rows() == [(1,), (2,)]
