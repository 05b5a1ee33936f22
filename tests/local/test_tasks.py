"""What the local Snowflake refuses of tasks and procedures, as Snowflake does, and tasks that start by themselves."""

from datetime import timedelta

import pytest
from snowflake.connector.errors import ProgrammingError

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from tests.deployment.projects import eventually

GRAPH = ("CREATE TASK R SCHEDULE = '5 MINUTES' AS SELECT 1", "CREATE TASK C AFTER R AS SELECT 1")
PROCEDURE = (
    "CREATE PROCEDURE P(Q VARCHAR) RETURNS VARCHAR LANGUAGE PYTHON RUNTIME_VERSION = '3.11' "
    "PACKAGES = ('snowflake-snowpark-python'{}) HANDLER = 'f' EXECUTE AS CALLER "
    "AS $$def f(session, q):\n    return str([session.sql(one).collect() for one in q.split(';')][-1][0][0])$$"
)


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        (["ALTER TASK R RESUME", "CREATE TASK D AFTER C AS SELECT 1"], "root task is not suspended"),
        (["ALTER TASK R RESUME", "ALTER TASK C RESUME"], "root task is not suspended"),
        (["ALTER TASK R RESUME", "DROP TASK C"], "root task is not suspended"),
        (["ALTER TASK C RESUME", "CREATE OR ALTER TASK C AFTER R AS SELECT 2"], "must be suspended"),
        (["CREATE TASK Q AS SELECT 1", "CREATE TASK D AFTER Q, R AS SELECT 1"], "more than one root"),
        (["CREATE TASK Q AS SELECT 1", "ALTER TASK Q RESUME"], "should have a SCHEDULE"),
        (["CREATE OR ALTER TASK R AFTER C AS SELECT 1"], "cycle"),
        (["CREATE TASK D SCHEDULE = '1 HOUR' AFTER R AS SELECT 1"], "Only a root"),
        (["CREATE TASK D SCHEDULE = 'USING CRON 0 6 * * 7 UTC' AS SELECT 1"], "Invalid schedule"),
        (["EXECUTE TASK C"], "child task"),
        (["SELECT SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_NAME')"], "from within a task"),
        ([PROCEDURE.format(", 'sqlglot==1'")], "sqlglot==1"),
    ],
)
def test_refusals(sf, statements, message):
    sf.sql(*GRAPH, *statements[:-1])
    with pytest.raises(ProgrammingError, match=message):
        sf.sql(statements[-1])


def test_a_procedure_works_in_its_callers_session_and_must_end_its_transaction(sf):
    sf.sql(PROCEDURE.format(""), "CREATE TEMPORARY TABLE T AS SELECT 1 AS N")
    with pytest.raises(ProgrammingError, match="rolled back"):
        sf.sql("CALL P('BEGIN;INSERT INTO T VALUES (2)')")
    assert sf.rows() == [(1,)]


def test_a_task_with_only_a_when_clause_runs_once_it_holds(sf):
    sf.sql("CREATE TABLE T (N INT)", "CREATE TASK W WHEN (SELECT COUNT(*) FROM T) = 1 AS INSERT INTO T VALUES (2)")
    sf.sql("ALTER TASK W RESUME", "INSERT INTO T VALUES (1)")
    sf.server.advance_clock(timedelta(minutes=1))
    done = "SELECT SCHEDULED_FROM FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY()) WHERE STATE = 'SUCCEEDED'"
    assert eventually(lambda: sf.sql(done)) == [("TRIGGER",)]
    assert sf.rows() == [(1,), (2,)]


def test_a_schedule_outlives_a_restart(tmp_path):
    with LocalSnowflake(tmp_path) as server:
        server.connect().execute_string(";".join([*GRAPH, "ALTER TASK C RESUME", "ALTER TASK R RESUME"]))
    with LocalSnowflake(tmp_path) as server:
        server.advance_clock(timedelta(minutes=6))
        done = "SELECT NAME FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(TASK_NAME => 'c')) WHERE STATE = 'SUCCEEDED'"
        cursor = server.connect().cursor()
        assert eventually(lambda: cursor.execute(done).fetchall()) == [("C",)]
