"""Time Travel, as on the pages "constructs/at-before" and "data-time-travel" of Snowflake's documentation."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest
from snowflake.connector import ProgrammingError

from airflow_provider_contractforge_snowflake.local import LocalSnowflake, transactions
from tests.helpers import Account

FIRST = [(1, "a"), (2, "b"), (2, "b")]
UNAVAILABLE = "000707 .*Time travel data is not available for table T"


def sent(account, *statements):
    """Run statements and return the last one's query id."""
    account.sql(*statements)
    return account.server.statements[-1].query_id


def before(query_id, table="t"):
    return f"{table} BEFORE(STATEMENT => '{query_id}')"


def at(query_id, table="t"):
    return f"{table} AT(STATEMENT => '{query_id}')"


@pytest.fixture(autouse=True)
def _table(sf):
    sf.sql("CREATE TABLE t (id INT, v TEXT)", "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (2, 'b')")


@pytest.fixture(params=["archived", "retired"])
def _either_way_of_emptying(request, monkeypatch):
    if request.param == "retired":
        monkeypatch.setattr(transactions, "_RETIRED_FROM", 0)


def test_before_and_at_each_kind_of_write(sf):
    steps = []
    for sql in (
        "INSERT INTO t VALUES (3, 'c')",
        "UPDATE t SET v = 'x' WHERE id = 2",
        "MERGE INTO t USING (SELECT 1 n UNION SELECT 3 UNION SELECT 4) ON id = n WHEN MATCHED AND n = 1 THEN DELETE "
        "WHEN MATCHED THEN UPDATE SET v = 'y' WHEN NOT MATCHED THEN INSERT VALUES (n, 'z')",
        "DELETE FROM t WHERE id = 4",
        "INSERT OVERWRITE INTO t SELECT id + 1, v FROM t",
        "INSERT OVERWRITE ALL INTO t SELECT 9, 'm'",
        "TRUNCATE TABLE t",
    ):
        steps.append((sf.rows(), sent(sf, sql), sf.rows()))
    for old, query_id, new in steps:
        assert old != new
        assert (sf.rows(before(query_id)), sf.rows(at(query_id))) == (old, new)


def test_a_transaction_is_one_step_whichever_of_its_statements_is_named(sf):
    ids = [sent(sf, sql) for sql in ("BEGIN", "DELETE FROM t WHERE id = 2", "INSERT INTO t VALUES (3, 'c')")]
    assert sf.rows(before(ids[2])) == FIRST
    with pytest.raises(ProgrammingError, match="cannot be used to specify time"):
        sf.rows(at(ids[2]))
    ids.append(sent(sf, "COMMIT"))
    sf.sql("DELETE FROM t")
    assert [sf.rows(before(query_id)) for query_id in ids] == [FIRST] * 4
    assert [sf.rows(at(query_id)) for query_id in ids] == [FIRST] + [[(1, "a"), (3, "c")]] * 3


def test_before_holds_what_others_committed_until_the_statement_ended(sf):
    other = sf.server.connect().cursor()
    sf.sql("BEGIN")
    other.execute("INSERT INTO lab.s.t VALUES (3, 'early')")
    query_id = sent(sf, "DELETE FROM t")
    other.execute("INSERT INTO lab.s.t VALUES (4, 'late')")
    sf.sql("COMMIT")
    assert (sf.rows(before(query_id)), sf.rows(at(query_id))) == ([*FIRST, (3, "early")], [(4, "late")])


@pytest.mark.parametrize(
    "point",
    [
        "AT(TIMESTAMP => $moment)",
        "BEFORE(TIMESTAMP => $moment::TIMESTAMP_TZ)",
        "AT(TIMESTAMP => CONVERT_TIMEZONE('UTC', $moment)::TIMESTAMP_NTZ)",
        "AT(OFFSET => -60 * 5)",
    ],
)
def test_timestamps_and_offsets(sf, point):
    sf.server.advance_clock(timedelta(minutes=10))
    sf.sql("SET moment = CURRENT_TIMESTAMP()")
    sf.server.advance_clock(timedelta(seconds=1))
    sf.sql("UPDATE t SET id = id + 10")
    assert sf.sql(f"SELECT MAX(old.id), MAX(t.id) FROM t {point} AS old, t") == [(2, 12)]


@pytest.mark.usefixtures("_either_way_of_emptying")
@pytest.mark.parametrize(
    "undo",
    [
        ["INSERT OVERWRITE INTO t SELECT * FROM {old}"],
        ["DELETE FROM t", "INSERT INTO t SELECT * FROM {old}"],
        [
            "TRUNCATE t",
            "INSERT INTO t SELECT * FROM {old} WHERE id = 1",
            "INSERT INTO t SELECT * FROM {old} WHERE id > 1",
        ],
        [
            "DELETE FROM t WHERE id NOT IN (SELECT id FROM {old})",
            "MERGE INTO t USING {old} o ON t.id = o.id WHEN MATCHED THEN UPDATE SET v = o.v "
            "WHEN NOT MATCHED THEN INSERT VALUES (o.id, o.v)",
        ],
    ],
)
def test_a_table_is_restored_from_itself_in_a_transaction(sf, undo):
    wrong = sent(sf, "UPDATE t SET id = IFF(id = 2, 5, id), v = IFF(id = 1, 'wrong', v)")
    damaged = sf.rows()
    commit = sent(sf, "BEGIN", *(sql.format(old=before(wrong)) for sql in undo), "COMMIT")
    assert (sf.rows(), sf.rows(before(commit)), sf.rows(before(wrong))) == (FIRST, damaged, FIRST)


@pytest.mark.usefixtures("_either_way_of_emptying")
def test_every_version_is_kept_through_races_failures_and_rollbacks(sf):
    chance, versions = random.Random(1), {}
    other = Account(sf.server, sf.server.connect(database="LAB", schema="S", session_parameters={"LOCK_TIMEOUT": 0}))
    writes = [
        "INSERT INTO t VALUES ({n}, 'i'), ({n}, 'j')",
        "UPDATE t SET v = '{n}' WHERE id % 3 = {n} % 3",
        "DELETE FROM t WHERE id % 4 = {n} % 4",
        "INSERT OVERWRITE INTO t SELECT id + 1, v FROM t",
        "INSERT OVERWRITE INTO t SELECT 'no number', 'x'",
        "SELECT * FROM t AT(OFFSET => 0)",
    ]
    for _ in range(20):
        sf.sql("BEGIN")
        for _ in range(3):
            with suppress(ProgrammingError):
                sf.sql(chance.choice(writes).format(n=chance.randrange(100)))
            if chance.random() < 0.3:
                with suppress(ProgrammingError):
                    query_id = sent(other, "INSERT INTO t VALUES (7, 'other')")
                    versions[query_id] = other.rows()
        with suppress(ProgrammingError):
            sf.sql("COMMIT" if chance.random() < 0.8 else "ROLLBACK")
        query_id = sent(sf, "SELECT 1")
        versions[query_id] = sf.rows()
    assert len({tuple(rows) for rows in versions.values()}) > 15
    assert {query_id: sf.rows(at(query_id)) for query_id in versions} == versions


@pytest.mark.usefixtures("_either_way_of_emptying")
def test_old_rows_have_the_current_columns_views_and_policies(sf):
    query_id = sent(sf, "INSERT OVERWRITE INTO t VALUES (3, 'c')")
    sf.sql(
        "ALTER TABLE t ADD COLUMN extra INT DEFAULT 7, gone INT",
        "ALTER TABLE t DROP COLUMN gone",
        "ALTER TABLE t ALTER id TYPE NUMBER(5)",
        "ALTER TABLE t RENAME TO u",
        "CREATE VIEW twice AS SELECT id * 2 AS n FROM u",
        "CREATE TABLE allowed AS SELECT 1 AS n",
        "CREATE ROW ACCESS POLICY p AS (x INT) RETURNS BOOLEAN -> x IN (SELECT n FROM allowed)",
        "CREATE MASKING POLICY m AS (x TEXT) RETURNS TEXT -> '*'",
        "ALTER TABLE u ADD ROW ACCESS POLICY p ON (id)",
        "ALTER TABLE u MODIFY COLUMN v SET MASKING POLICY m",
    )
    assert (sf.rows(before(query_id, "u")), sf.rows(before(query_id, "twice"))) == ([(1, "*", 7)], [(2,)])


def test_a_clone_of_the_past_is_a_new_table(sf):
    query_id = sent(sf, "DELETE FROM t")
    sf.sql(f"CREATE OR REPLACE TABLE t CLONE {before(query_id)}")
    assert sf.rows() == FIRST
    with pytest.raises(ProgrammingError, match=UNAVAILABLE):
        sf.rows(before(query_id))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("t AT(OFFSET => -3600)", UNAVAILABLE),
        ("t AT(OFFSET => 5)", "Invalid data type"),
        ("t AT(TIMESTAMP => DATEADD(hour, 1, CURRENT_TIMESTAMP()))", "Future data is not yet available"),
        ("t AT(STATEMENT => 'nope')", "Statement nope not found"),
        ("t AT(STATEMENT => LAST_QUERY_ID())", "cannot be used to specify time"),
        ("(WITH c AS (SELECT * FROM t) SELECT * FROM c AT(OFFSET => 0))", "from a CTE"),
        ("scratch AT(OFFSET => 0)", "does not emulate Time Travel on a temporary table"),
    ],
)
def test_points_that_cannot_be_read(sf, source, message):
    sf.sql("CREATE TEMPORARY TABLE scratch (n INT)")
    with pytest.raises(ProgrammingError, match=message):
        sf.rows(source)


@pytest.mark.usefixtures("_either_way_of_emptying")
@pytest.mark.parametrize("holder", ["TABLE t", "SCHEMA s", "DATABASE lab"])
def test_retention_is_inherited_and_a_longer_one_brings_nothing_back(sf, holder):
    sf.sql(f"ALTER {holder} SET DATA_RETENTION_TIME_IN_DAYS = 3")
    old = sent(sf, "INSERT OVERWRITE INTO t VALUES (3, 'c')")
    sf.server.advance_clock(timedelta(days=2))
    recent = sent(sf, "TRUNCATE t")
    assert sf.rows(before(old)) == FIRST
    sf.server.advance_clock(timedelta(days=2))
    sf.sql(f"ALTER {holder} SET DATA_RETENTION_TIME_IN_DAYS = 30")
    assert (sf.rows(before(recent)), sf.rows("information_schema.tables", "retention_time")) == ([(3, "c")], [(30,)])
    with pytest.raises(ProgrammingError, match=UNAVAILABLE):
        sf.rows(before(old))
    with pytest.raises(ProgrammingError, match="Exceeds maximum allowable retention time"):
        sf.sql(f"ALTER {holder} SET DATA_RETENTION_TIME_IN_DAYS = 91")


def test_undrop_restores_the_same_table_within_its_retention(sf):
    identity = "SELECT created FROM information_schema.tables WHERE table_name = 'T'"
    created, query_id = sf.sql(identity), sent(sf, "DELETE FROM t WHERE id = 2")
    sf.sql("GRANT SELECT ON t TO ROLE sysadmin", "CREATE OR REPLACE TABLE t (n INT)")
    with pytest.raises(ProgrammingError, match="already exists"):
        sf.sql("UNDROP TABLE t")
    sf.sql("ALTER TABLE t RENAME TO u", "UNDROP TABLE t")
    assert (sf.sql(identity), sf.rows(), sf.rows(before(query_id))) == (created, [(1, "a")], FIRST)
    assert "SELECT" in [row[1] for row in sf.sql("SHOW GRANTS ON t")]
    sf.sql("DROP TABLE t")
    sf.server.advance_clock(timedelta(hours=25))
    with pytest.raises(ProgrammingError, match="Table T did not exist or was purged"):
        sf.sql("UNDROP TABLE t")


def test_the_last_change_moves_with_commits_and_is_seen_through_views(sf):
    sf.sql("CREATE VIEW v AS SELECT * FROM t", "BEGIN", "DELETE FROM t")
    first = sf.sql("SELECT SYSTEM$LAST_CHANGE_COMMIT_TIME('t')")
    assert sf.sql("ROLLBACK", "CALL SYSTEM$LAST_CHANGE_COMMIT_TIME('t')") == first
    second = sf.sql("DELETE FROM t", "SELECT SYSTEM$LAST_CHANGE_COMMIT_TIME('t')")
    assert sf.sql("SELECT SYSTEM$LAST_CHANGE_COMMIT_TIME('lab.s.v')") == second > first


@pytest.mark.usefixtures("_either_way_of_emptying")
def test_history_and_the_clock_outlive_a_restart(tmp_path):
    with LocalSnowflake(tmp_path) as server:
        first = Account(server, server.connect())
        first.sql("CREATE TABLE t AS SELECT 1::INT AS n", "CREATE TABLE u AS SELECT 5 AS n")
        server.advance_clock(timedelta(days=3))
        ids = [sent(first, "UPDATE t SET n = 2"), sent(first, "INSERT OVERWRITE INTO t VALUES (3)")]
        first.sql("DROP TABLE u")
    with LocalSnowflake(tmp_path) as server:
        second = Account(server, server.connect())
        ids.append(sent(second, "DELETE FROM t"))
        assert [second.rows(before(query_id)) for query_id in ids] == [[(1,)], [(2,)], [(3,)]]
        assert second.sql("UNDROP TABLE u", "SELECT * FROM u") == [(5,)]
