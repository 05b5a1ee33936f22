"""Transactions and locks, as on the page "transactions" of Snowflake's documentation."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from snowflake.connector import ProgrammingError

from tests.helpers import Account


def session(sf, **parameters):
    return Account(sf.server, sf.server.connect(database="LAB", schema="S", session_parameters=parameters))


def blocked(account, sql):
    """Submit a statement and return it once it waits for a lock."""
    statement = account.server.account.queries[account.connection.cursor().execute_async(sql)["queryId"]]
    while statement.record.status == "RUNNING":
        time.sleep(0.005)
    assert statement.record.status == "BLOCKED"
    return statement


@pytest.fixture
def other(sf):
    sf.sql("CREATE TABLE t AS SELECT 1::INT AS n", "CREATE TABLE u AS SELECT 0::INT AS n")
    return session(sf, LOCK_TIMEOUT=0)


def test_one_transaction_spans_databases_and_is_hidden_until_commit(sf, other):
    sf.sql(
        "CREATE TABLE local.public.t (n INT)",
        "BEGIN",
        "DELETE FROM t",
        "BEGIN",
        "INSERT INTO local.public.t VALUES (5)",
    )
    assert (other.rows(), other.rows("local.public.t")) == ([(1,)], [])
    sf.sql("COMMIT")
    assert (other.rows(), other.rows("local.public.t")) == ([], [(5,)])


def test_ddl_commits(sf, other):
    sf.sql("BEGIN", "INSERT INTO t VALUES (2)", "CREATE TEMPORARY TABLE x (a INT)", "ROLLBACK")
    assert other.rows() == [(1,), (2,)]


def test_autocommit_off_opens_a_transaction_that_closing_rolls_back(sf, other):
    manual = session(sf, AUTOCOMMIT=False)
    manual.sql("UPDATE t SET n = 2")
    manual.connection.close()
    assert other.sql("UPDATE t SET n = n + 10", "SELECT * FROM t") == [(11,)]


def test_each_statement_sees_earlier_commits_and_its_own_writes(sf, other):
    sf.sql("BEGIN", "UPDATE t SET n = 2", "INSERT INTO t VALUES (3)")
    for count in (1, 2):
        other.sql("UPDATE u SET n = n + 1", f"INSERT INTO t VALUES ({count}0)")
        assert sf.rows("u") == [(count,)]
    assert sf.sql("UPDATE u SET n = 99 WHERE n = 0") == [(0, 0)]
    sf.sql("COMMIT")
    assert other.rows() == [(2,), (3,), (10,), (20,)]


@pytest.mark.parametrize("failing", ["SELECT nope FROM t", "SELECT n / 0 FROM t", "INSERT OVERWRITE INTO t SELECT 'x'"])
def test_a_failed_statement_undoes_only_itself(sf, other, failing):
    sf.sql("BEGIN", "UPDATE t SET n = n + 1")
    with pytest.raises(ProgrammingError):
        sf.sql(failing)
    sf.sql("COMMIT")
    assert other.rows() == [(2,)]


def test_commit_fails_loudly_when_earlier_work_cannot_be_repeated(sf, other):
    sf.sql("BEGIN", "INSERT INTO t SELECT RANDOM()")
    with pytest.raises(ProgrammingError):
        sf.sql("SELECT n / 0 FROM t")
    with pytest.raises(ProgrammingError, match="transaction was aborted"):
        sf.sql("COMMIT")
    assert sf.rows() == [(1,)]


def test_update_locks_only_its_table_and_only_against_changes(sf, other):
    sf.sql("BEGIN", "UPDATE t SET n = 2")
    other.sql("UPDATE u SET n = 1", "INSERT INTO t VALUES (7)", "CREATE TABLE x (a INT)")
    with pytest.raises(ProgrammingError, match="has locked table 'T'") as raised:
        other.sql("DELETE FROM t")
    assert raised.value.errno == 625


def test_a_deadlock_fails_the_newer_statement(sf, other):
    first = session(sf)
    first.sql("BEGIN", "UPDATE t SET n = 5")
    sf.sql("BEGIN", "UPDATE u SET n = 6")
    blocked(first, "UPDATE u SET n = 5")
    with pytest.raises(ProgrammingError, match="Deadlock"):
        sf.sql("UPDATE t SET n = 6")
    sf.sql("ROLLBACK")


def test_statements_that_waited_see_the_table_as_it_then_is(sf, other):
    sf.sql("BEGIN", "UPDATE t SET n = 2")
    changes = ["ALTER TABLE t ADD COLUMN x INT", "INSERT OVERWRITE INTO t (n) SELECT n + 1 FROM t"]
    waiting = [blocked(session(sf), sql) for sql in changes]
    sf.sql("COMMIT")
    assert [(statement.finished.wait(10), statement.error) for statement in waiting] == [(True, None)] * 2
    assert sf.rows() == [(3, None)]


def test_an_idle_blocker_is_rolled_back_after_five_minutes(sf, other):
    sf.sql("BEGIN", "UPDATE t SET n = 2")
    sf.server.advance_clock(timedelta(minutes=6))
    assert other.sql("UPDATE t SET n = n + 10", "SELECT * FROM t") == [(11,)]
    with pytest.raises(ProgrammingError, match="idle for 5 minutes"):
        sf.sql("COMMIT")


def test_the_21st_waiter_is_refused_and_keeps_its_transaction(sf, other):
    sf.sql("BEGIN", "UPDATE t SET n = 0")
    waiting = [blocked(session(sf), "UPDATE t SET n = n + 1 WHERE n < 100") for _ in range(20)]
    late = session(sf)
    late.sql("BEGIN", "UPDATE u SET n = 7", "INSERT INTO t VALUES (100)")
    with pytest.raises(ProgrammingError, match="waiters for this lock exceeds the 20 statements limit") as raised:
        late.sql("DELETE FROM t")
    assert (raised.value.errno, raised.value.sqlstate) == (625, "57014")
    sf.sql("COMMIT")
    assert [(statement.finished.wait(10), statement.error) for statement in waiting] == [(True, None)] * 20
    late.sql("UPDATE t SET n = n * 2", "COMMIT")
    assert (sf.rows(), sf.rows("u")) == ([(40,), (200,)], [(7,)])


def test_200_open_transactions_insert_into_one_table(sf, other):
    together = threading.Barrier(200, timeout=120)

    def work(n):
        mine = session(sf, LOCK_TIMEOUT=0)
        mine.sql("BEGIN", f"INSERT INTO u VALUES ({n})")
        together.wait()
        mine.sql("COMMIT")
        mine.connection.close()

    with ThreadPoolExecutor(200) as pool:
        list(pool.map(work, range(1, 201)))
    assert sf.rows("u") == [(n,) for n in range(201)]


def test_as_many_sessions_as_may_wait_lose_no_update(sf, other):
    def work(n):
        session(sf).sql(
            "CREATE TABLE IF NOT EXISTS log (n INT)",
            f"CREATE TEMPORARY TABLE mine AS SELECT {n} AS n",
            "BEGIN",
            "INSERT INTO log SELECT n FROM mine",
            "UPDATE u SET n = n + 1",
            "COMMIT",
        )

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(work, range(32)))
    assert (sf.rows("u"), sf.rows("log")) == ([(32,)], [(n,) for n in range(32)])
