"""The protocol, the clients and what tests can do to the server."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
from snowflake.connector import DatabaseError, ProgrammingError

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from airflow_provider_contractforge_snowflake.local.errors import SqlError


def test_a_wrong_password_is_refused(local_snowflake):
    with pytest.raises(DatabaseError, match="Incorrect username or password"):
        local_snowflake.connect(password="wrong")


def test_files_outside_the_account_cannot_be_read(local_snowflake, tmp_path):
    outside = tmp_path / "outside.csv"
    outside.write_text("a\n1\n")
    with pytest.raises(Exception, match="Permission Error"):
        local_snowflake.account.storage.execute(f"FROM read_csv('{outside}')")
    with pytest.raises(SqlError):
        local_snowflake.account.open_session("LOCAL").sql(f"SELECT * FROM '{outside}'")


@pytest.mark.parametrize(("style", "mark"), [("pyformat", "%s"), ("qmark", "?"), ("numeric", ":{}")])
def test_bind_styles(local_snowflake, style, mark):
    cursor = local_snowflake.connect(paramstyle=style).cursor()
    row = (Decimal("1.5"), "it's \\ ? $a", True, date(2020, 1, 2), time(1, 2), datetime(2020, 1, 2, 3), b"\0\xff", None)
    cursor.execute("CREATE TABLE t (n NUMBER(3,1), s TEXT, b BOOLEAN, d DATE, t TIME, m TIMESTAMP, y BINARY, x INT)")
    cursor.executemany(f"INSERT INTO t VALUES ({', '.join(mark.format(n) for n in range(1, 9))})", [row, row])
    assert cursor.rowcount == 2
    query = f"WITH a AS (SELECT * FROM t WHERE s = {mark.format(1)}) SELECT * FROM a LIMIT {mark.format(2)}"
    assert cursor.execute(query, (row[1], 1)).fetchall() == [row]


def test_a_bound_timestamp_tz_keeps_its_offset(local_snowflake):
    moment = datetime(2020, 1, 2, tzinfo=timezone(timedelta(hours=2)))
    cursor = local_snowflake.connect(paramstyle="qmark").cursor()
    assert cursor.execute("SELECT ?", [("TIMESTAMP_TZ", moment)]).fetchone()[0].isoformat() == moment.isoformat()


def test_statement_parameters_leave_the_session_as_it_was(sf):
    sf.sql("ALTER SESSION SET QUERY_TAG = 'session', DATE_OUTPUT_FORMAT = 'DD/MM'")
    query = "SELECT '2020-01-02 00:00:00Z'::TIMESTAMP_LTZ::DATE::VARCHAR"
    once = sf.connection.cursor().execute(query, _statement_params={"QUERY_TAG": "once", "TIMEZONE": "UTC"})
    assert (once.fetchall(), sf.sql(query)) == ([("02/01",)], [("01/01",)])
    assert [record.query_tag for record in sf.server.statements[-2:]] == ["once", "session"]


def test_several_statements_need_their_count(sf):
    cursor = sf.connection.cursor()
    with pytest.raises(ProgrammingError, match="Actual statement count 2"):
        cursor.execute("CREATE TABLE t (a INT); SELECT 2")
    cursor.execute("CREATE TABLE t (a INT); SELECT ';'", num_statements=2)
    assert cursor.nextset().fetchall() == [(";",)]


def test_async_results_reach_another_session(sf):
    gate = threading.Event()
    sf.server.before("SELECT 42", lambda record: gate.wait(10))
    query_id = sf.connection.cursor().execute_async("SELECT 42")["queryId"]
    other = sf.server.connect()
    assert other.get_query_status(query_id).name == "RUNNING"
    gate.set()
    sf.server.account.queries[query_id].finished.wait(10)
    cursor = other.cursor()
    cursor.get_results_from_sfqid(query_id)
    assert cursor.fetchall() == [(42,)]


@pytest.mark.parametrize("work", ["SYSTEM$WAIT(60)", "MAX(HASH(SEQ8())) FROM TABLE(GENERATOR(ROWCOUNT => 1e11))"])
@pytest.mark.parametrize(
    "how", ["CANCEL_QUERY('{query}')", "CANCEL_ALL_QUERIES({session})", "ABORT_SESSION({session})"]
)
def test_cancelling(sf, work, how):
    victim = sf.server.connect()
    query_id = victim.cursor().execute_async(f"SELECT {work}")["queryId"]
    sf.sql("SELECT SYSTEM$" + how.format(query=query_id, session=victim.session_id))
    sf.server.account.queries[query_id].finished.wait(10)
    with pytest.raises(ProgrammingError) as raised:
        sf.connection.get_query_status_throw_if_error(query_id)
    assert raised.value.errno == 604


def test_timeouts(sf):
    with pytest.raises(ProgrammingError, match="000604"):
        sf.connection.cursor().execute("SELECT SYSTEM$WAIT(60)", timeout=0.1)
    with pytest.raises(ProgrammingError, match="000630"):
        sf.sql("ALTER SESSION SET STATEMENT_TIMEOUT_IN_SECONDS = 1", "SELECT SYSTEM$WAIT(60)")


def test_a_request_sent_twice_runs_once(sf):
    sf.sql("CREATE TABLE t (a INT)")
    for _ in range(2):
        sf.connection.cmd_query("INSERT INTO t VALUES (1)", 1, request_id="same")
    assert sf.rows() == [(1,)]


def test_threads_on_one_connection_overlap(sf):
    together = threading.Barrier(4, timeout=10)
    sf.server.before("SELECT", lambda record: together.wait(), times=4)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sf.sql, [f"SELECT {n}" for n in range(4)])) == [[(n,)] for n in range(4)]


@pytest.mark.parametrize(("after", "rows"), [(False, [(1,), (3,)]), (True, [(1,), (2,), (3,)])])
def test_injected_failure(sf, after, rows):
    sf.sql("CREATE TABLE t (a INT)")
    fault = sf.server.fail("^insert", nth=2, after=after, errno=625)
    sf.sql("INSERT INTO t VALUES (1)")
    with pytest.raises(ProgrammingError, match="000625"):
        sf.sql("INSERT INTO t VALUES (2)")
    sf.sql("INSERT INTO t VALUES (3)")
    assert (sf.rows(), fault.fired) == (rows, 1)


def test_the_log_and_the_clock(sf):
    sf.server.advance_clock(timedelta(days=2))
    sf.sql("CREATE TABLE t AS SELECT SYSDATE() AS at_utc", "INSERT INTO t SELECT * FROM t")
    record = sf.server.statements[-1]
    assert (record.status, record.rows_inserted, record.schema, record.writes) == (
        "SUCCESS",
        1,
        "S",
        [("LAB", "S", "T")],
    )
    assert sf.sql("SELECT LAST_QUERY_ID()") == [(record.query_id,)]
    assert sf.rows()[0][0].replace(tzinfo=UTC) > datetime.now(UTC) + timedelta(days=1)


def test_a_path_keeps_the_account(tmp_path):
    with LocalSnowflake(tmp_path) as first:
        first.connect().execute_string(
            "CREATE TABLE t (a INT COMMENT 'kept'); INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)"
        )
    with LocalSnowflake(tmp_path) as second:
        cursor = second.connect().cursor()
        assert cursor.execute("SELECT * FROM t").fetchall() == [(1,)]
        assert "kept" in cursor.execute("DESC TABLE t").fetchone()


def test_snowpark_session(sf):
    with sf.snowpark() as session:
        frame = session.sql("SELECT 1.5::NUMBER(5,2) AS n")
        assert (frame.collect()[0].N, frame.schema.fields[0].datatype.precision) == (Decimal("1.5"), 5)


@pytest.mark.airflow
def test_the_stock_hook_connects_over_tls(local_snowflake, airflow_home, monkeypatch):
    from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook

    for name, value in local_snowflake.environ().items():
        monkeypatch.setenv(name, value)
    assert SnowflakeHook().get_first("SELECT CURRENT_DATABASE(), CURRENT_WAREHOUSE()") == ("LOCAL", "COMPUTE_WH")


def test_the_plugin_imports_nothing_heavy():
    code = "import sys, airflow_provider_contractforge_snowflake.local.pytest_plugin; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"duckdb", "sqlglot", "snowflake.connector", "airflow"} & set(modules)
