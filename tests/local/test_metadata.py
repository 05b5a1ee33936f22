"""INFORMATION_SCHEMA.TABLES and SHOW, as on the pages "info-schema/tables" and "show-tables" of the documentation."""

import pytest


def facts(sf, name, columns="created"):
    return sf.sql(f"SELECT {columns} FROM information_schema.tables WHERE table_name = '{name}'")[0]


def test_no_two_tables_are_created_in_the_same_millisecond(sf):
    own = sf.server.account.open_session("LAB", "S")
    for number in range(50):
        own.sql(f"CREATE VIEW v{number} AS SELECT 1 AS n")
    created = [moment for (moment,) in sf.rows("information_schema.tables", "created")]
    assert len(set(created)) == 50
    assert sorted(row[0] for row in sf.sql("SHOW OBJECTS")) == created
    assert sf.sql("SELECT COUNT_IF(created = created::TIMESTAMP_LTZ(3)) FROM information_schema.tables") == [(50,)]


@pytest.mark.parametrize(
    ("change", "name", "same"),
    [
        ("ALTER TABLE t RENAME TO public.x", "X", True),
        ("ALTER TABLE t SWAP WITH u", "U", True),
        ("ALTER TABLE t SWAP WITH u", "T", False),
        ("TRUNCATE TABLE t", "T", True),
        ("INSERT OVERWRITE INTO t VALUES (2)", "T", True),
        ("ALTER TABLE t ADD COLUMN m INT", "T", True),
        ("CREATE OR REPLACE TABLE t AS SELECT * FROM t", "T", False),
        ("CREATE TABLE x CLONE t", "X", False),
    ],
)
def test_created_belongs_to_the_table_and_not_to_its_name(sf, change, name, same):
    sf.sql("CREATE TABLE t AS SELECT 1 AS n", "CREATE TABLE u (n INT)")
    before = facts(sf, "T")
    sf.sql(change)
    assert (facts(sf, name) == before) is same


def test_row_count_is_of_committed_rows(sf):
    sf.sql("CREATE TABLE t (n INT) DATA_RETENTION_TIME_IN_DAYS = 7", "CREATE VIEW v AS SELECT * FROM t")
    sf.sql("BEGIN", "INSERT INTO t VALUES (1), (2)")
    assert facts(sf, "T", "row_count, retention_time") == (0, 7)
    sf.server.connect().cursor().execute("INSERT INTO lab.s.t VALUES (3)")
    assert facts(sf, "T", "row_count") == (1,)
    sf.sql("COMMIT")
    assert (facts(sf, "T", "row_count"), facts(sf, "V", "row_count")) == ((3,), (None,))
