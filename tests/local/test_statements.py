"""DDL and DML. Each docstring names the page of Snowflake's documentation."""

import json
from decimal import Decimal

import pytest
from snowflake.connector import DatabaseError, DictCursor, ProgrammingError


def errno(sf, sql):
    with pytest.raises(DatabaseError) as raised:
        sf.sql(sql)
    return raised.value.errno


def named(sf, sql):
    return sf.connection.cursor(DictCursor).execute(sql).fetchall()


@pytest.fixture
def sf(sf):
    sf.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(3))", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    return sf


def test_quoted_names_are_case_sensitive(sf):
    """identifiers-syntax"""
    sf.sql('CREATE TABLE "t" ("a" INT, "A" INT, "x""y.z" INT)', 'INSERT INTO "t" VALUES (1, 2, 3)')
    assert named(sf, 'SELECT * FROM lab.s."t"') == [{"a": 1, "A": 2, 'x"y.z': 3}]
    assert errno(sf, 'SELECT * FROM "lab".s.t') == 2003
    assert errno(sf, 'CREATE TABLE "T" (a INT)') == 2002


def test_keys_are_not_enforced_but_lengths_and_not_null_are(sf):
    """constraints-overview"""
    sf.sql("INSERT INTO t VALUES (1, 'dup')")
    assert errno(sf, "INSERT INTO t VALUES (3, 'ok'), (NULL, 'x')") == 100072
    assert errno(sf, "UPDATE t SET v = v || 'x'") == 100078
    assert sf.rows() == [(1, "a"), (1, "dup"), (2, "b")]


def test_insert_rounds_and_fills_defaults(sf):
    """insert"""
    sf.sql("CREATE TABLE u (n NUMBER(4, 1), d INT DEFAULT 7, j VARIANT)", "INSERT INTO u (n) VALUES (1.25), ('2')")
    sf.sql("INSERT INTO u VALUES (3, DEFAULT, NULL)")
    assert sf.rows("u", "n, d") == [(Decimal("1.3"), 7), (2, 7), (3, 7)]
    assert errno(sf, "INSERT INTO u (j) SELECT 'text'") == 2023
    assert errno(sf, "INSERT INTO u SELECT 1") == 2020


@pytest.mark.parametrize("kind", ["TIMESTAMP_NTZ", "TIMESTAMP_LTZ"])
def test_an_offset_is_dropped_only_by_a_cast(sf, kind):
    sf.sql(f"CREATE TABLE u (at {kind})", f"INSERT INTO u SELECT '2026-01-02 03:04 +02:00'::TIMESTAMP_TZ::{kind}")
    assert errno(sf, "UPDATE u SET at = at::TIMESTAMP_TZ") == 2023


def test_a_float_loses_digits_as_text(sf):
    """pi"""
    numbers = ("3.141592653589793", "5.000", "1234567.25", "'-inf'", "'nan'")
    texts = ", ".join(f"TO_VARCHAR({number}::FLOAT)" for number in numbers)
    assert sf.sql(f"SELECT {texts}") == [("3.141592654", "5", "1234567.25", "-inf", "NaN")]


def test_overwrite_reads_its_source_first_and_is_atomic(sf):
    """insert"""
    sf.sql("INSERT OVERWRITE INTO t SELECT id + 10, v FROM t")
    assert errno(sf, "INSERT OVERWRITE INTO t SELECT 1 / 0, 'x'") == 100051
    assert sf.rows() == [(11, "a"), (12, "b")]


@pytest.mark.parametrize(("kind", "second"), [("ALL", [(1,), (2,)]), ("FIRST", [(2,)])])
def test_conditional_multi_table_insert(sf, kind, second):
    """insert-multi-table"""
    sf.sql("CREATE TABLE a (n INT)", "CREATE TABLE b LIKE a", "CREATE TABLE c AS SELECT 9 AS n")
    counts = named(
        sf,
        f"INSERT OVERWRITE {kind} WHEN n = 1 THEN INTO a VALUES (n) WHEN n < 3 THEN INTO b VALUES (n) "
        "ELSE INTO c (n) VALUES (z) SELECT column1 AS n, ZEROIFNULL(n) AS z FROM VALUES (1), (2), (NULL)",
    )
    assert list(counts[0].items())[1] == ("number of rows inserted into B", len(second))
    assert [sf.rows(table) for table in "abc"] == [[(1,)], second, [(0,)]]


def test_multi_table_insert_takes_only_columns_as_values(sf):
    """insert-multi-table"""
    with pytest.raises(DatabaseError, match="anything but a column"):
        sf.sql("INSERT ALL INTO t (id) VALUES (id + 2) SELECT id FROM t")
    sf.sql("INSERT ALL INTO t VALUES ($1, NULL) SELECT 3")
    assert sf.rows()[-1] == (3, None)


def test_only_one_subquery_of_a_join_may_lack_an_alias(sf):
    assert errno(sf, "SELECT * FROM (SELECT 1 AS a) JOIN (SELECT 1 AS b) ON a = b") == 2027
    assert sf.sql("SELECT * FROM (SELECT 1 AS a) JOIN (SELECT 1 AS b) AS r ON a = b") == [(1, 1)]


def test_multi_table_insert_evaluates_its_source_once(sf):
    """insert-multi-table"""
    sf.sql("CREATE TABLE a (u TEXT)", "CREATE TABLE b LIKE a", "INSERT ALL INTO a INTO b SELECT UUID_STRING() FROM t")
    assert sf.rows("a") == sf.rows("b") != []
    sf.sql("INSERT ALL INTO t INTO t SELECT * FROM t")
    assert len(sf.rows()) == 6


def test_merge_counts_each_action(sf):
    """merge"""
    counts = named(
        sf,
        "MERGE INTO t x USING (SELECT column1 AS id FROM VALUES (1), (2), (3), (3)) s ON x.id = s.id "
        "WHEN MATCHED AND s.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET x.v = UPPER(x.v) "
        "WHEN NOT MATCHED THEN INSERT (id) VALUES (id)",
    )
    assert counts == [{"number of rows inserted": 2, "number of rows updated": 1, "number of rows deleted": 1}]
    assert sf.rows() == [(2, "B"), (3, None), (3, None)]
    upsert = (
        "MERGE INTO t USING (SELECT 2 n UNION SELECT 4 UNION SELECT 5) ON id = n WHEN MATCHED THEN UPDATE SET v = 'u' "
    )
    assert sf.sql(upsert + "WHEN NOT MATCHED THEN INSERT VALUES (n, 'i')") == [(2, 1)]


def test_merge_fails_only_when_two_rows_would_update_one(sf):
    """merge"""
    merge = (
        "MERGE INTO t USING (VALUES (1, 'x'), (1, 'y')) s(id, v) ON t.id = s.id WHEN MATCHED {} THEN UPDATE SET v = s.v"
    )
    assert errno(sf, merge.format("")) == 100090
    assert sf.sql(merge.format("AND s.v = 'y'")) == [(1,)]
    assert sf.rows() == [(1, "y"), (2, "b")]


def test_update_from_and_delete_using(sf):
    """update, delete"""
    assert sf.sql("UPDATE t SET v = s.v FROM (SELECT 1 id, 'z' v) s WHERE t.id = s.id") == [(1, 0)]
    assert sf.sql("UPDATE t SET v = 'max' WHERE NOT EXISTS (SELECT 1 FROM t o WHERE o.id > t.id)") == [(1, 0)]
    assert sf.sql("DELETE FROM t USING (SELECT 1 id) a, (SELECT 'z' v) b WHERE t.id = a.id AND t.v = b.v") == [(1,)]
    assert sf.rows() == [(2, "max")]
    assert sf.sql("TRUNCATE TABLE t", "SELECT * FROM t") == []


def test_temporary_table_is_private_and_hides_a_permanent_one(sf):
    """tables-temp-transient"""
    sf.sql("CREATE TEMPORARY TABLE lab.s.t AS SELECT 9 AS id")
    assert sf.rows() == [(9,)]
    assert sf.server.connect().cursor().execute("SELECT COUNT(*) FROM lab.s.t").fetchall() == [(2,)]
    assert sf.sql("DROP TABLE t", "SELECT COUNT(*) FROM t") == [(2,)]


def test_replace_clone_rename_and_swap(sf):
    """create-table, alter-table"""
    sf.sql("CREATE TRANSIENT TABLE c CLONE t", "CREATE OR REPLACE TABLE t AS SELECT id * 10 AS n FROM t")
    assert errno(sf, "CREATE OR REPLACE TABLE t AS SELECT 1 / 0 AS n") == 100051
    sf.sql("ALTER TABLE c SWAP WITH t", "ALTER TABLE c RENAME TO d", "CREATE TABLE IF NOT EXISTS d (x INT)")
    assert (sf.rows("t"), sf.rows("d")) == ([(1, "a"), (2, "b")], [(10,), (20,)])
    assert [(row["name"], row["kind"]) for row in named(sf, "SHOW TABLES")] == [("D", "TABLE"), ("T", "TRANSIENT")]


def test_view_resolves_names_in_its_own_schema(sf):
    """create-view"""
    sf.sql("CREATE VIEW v (n) AS SELECT id FROM t", "USE SCHEMA public")
    assert sf.rows("s.v", "n") == [(1,), (2,)]


@pytest.mark.parametrize("change", ["v TYPE VARCHAR(2)", "v TYPE INT", "id TYPE NUMBER(38, 2)", "id TYPE FLOAT"])
def test_forbidden_type_change_changes_nothing(sf, change):
    """alter-table-column"""
    with pytest.raises(ProgrammingError, match="cannot change column"):
        sf.sql(f"ALTER TABLE t ALTER COLUMN v COMMENT 'x', COLUMN {change}")
    assert [row["comment"] for row in named(sf, "DESC TABLE t")] == [None, None]


def test_alter_several_columns(sf):
    """alter-table-column"""
    sf.sql(
        "ALTER TABLE t ADD COLUMN IF NOT EXISTS v INT, IF NOT EXISTS a INT DEFAULT 5 COMMENT 'five', b DATE",
        "ALTER TABLE t ALTER COLUMN v SET DATA TYPE VARCHAR(9), COLUMN id TYPE NUMBER(4), COLUMN id DROP NOT NULL",
        "ALTER TABLE t DROP COLUMN b",
        "COMMENT ON COLUMN lab.s.t.v IS 'text'",
    )
    assert [(row["type"], row["null?"], row["default"], row["comment"]) for row in named(sf, "DESC TABLE t")] == [
        ("NUMBER(4,0)", "Y", None, None),
        ("VARCHAR(9)", "Y", None, "text"),
        ("NUMBER(38,0)", "Y", "5", "five"),
    ]
    assert sf.rows() == [(1, "a", 5), (2, "b", 5)]
    assert errno(sf, "ALTER TABLE t ADD COLUMN c DATE DEFAULT CURRENT_DATE()") == 2263


def test_show_and_information_schema(sf):
    """show-objects, info-schema"""
    sf.sql("COMMENT ON TABLE t IS 'c'", "CREATE VIEW tv AS SELECT 1 AS n")
    assert [row["kind"] for row in named(sf, "SHOW TERSE OBJECTS LIKE 't%' IN SCHEMA lab.s")] == ["TABLE", "VIEW"]
    assert [row["name"] for row in named(sf, "SHOW SCHEMAS IN DATABASE lab")] == ["INFORMATION_SCHEMA", "PUBLIC", "S"]
    assert json.loads(named(sf, "SHOW COLUMNS IN TABLE t")[1]["data_type"])["length"] == 3
    assert sf.sql("SELECT comment, row_count FROM information_schema.tables WHERE table_name = 'T'") == [("c", 2)]
    assert errno(sf, "SHOW TABLES IN SCHEMA nope") == 2043
    assert sf.sql("DROP SCHEMA s", "SELECT * FROM lab.information_schema.columns") == []


def test_explain_compiles_and_does_not_run(sf):
    """explain"""
    assert "LAB.S.T" in sf.sql("EXPLAIN USING TEXT INSERT INTO t SELECT * FROM t")[0][0]
    assert json.loads(sf.sql("EXPLAIN USING JSON DELETE FROM t")[0][0])["Operations"][0][1]["operation"] == "Delete"
    assert errno(sf, "EXPLAIN UPDATE t SET nope = 1") == 904
    assert len(sf.rows()) == 2


@pytest.mark.parametrize(
    "sql",
    [
        "UNDROP SCHEMA s",
        "CREATE SEQUENCE q",
        "SELECT * FROM t AT (STREAM => 's')",
        "ALTER TABLE t ADD COLUMN z INT CHECK (z > 0)",
    ],
)
def test_what_is_not_emulated_is_refused_by_name(sf, sql):
    with pytest.raises(ProgrammingError, match=r"does not emulate (UNDROP|CREATE SEQUENCE|STREAM|a CHECK)"):
        sf.sql(sql)
