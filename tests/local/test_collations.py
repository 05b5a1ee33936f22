"""sql-reference/collation."""

import pytest
from snowflake.connector import ProgrammingError

from tests.local.cases import errno, rows


@pytest.fixture(scope="module", autouse=True)
def _table(cursor):
    cursor.execute("CREATE TABLE t (plain VARCHAR, ci VARCHAR(9) COLLATE 'en-ci', fr VARCHAR NOT NULL COLLATE 'fr')")
    cursor.execute("INSERT INTO t VALUES ('A', 'a', 'z'), ('a', 'A', 'é'), ('B', 'B', 'E')")


@pytest.mark.parametrize(
    ("select", "row"),
    [
        ("COUNT_IF(ci = plain), COUNT_IF(COLLATE(ci, '') = plain), COUNT_IF(ci IS DISTINCT FROM plain)", (3, 1, 0)),
        ("COUNT_IF(ci COLLATE 'utf8' = fr), COUNT_IF(ci IN ('b', 'c')), COUNT_IF(ci BETWEEN 'a' AND 'a')", (0, 1, 2)),
        ("COUNT(DISTINCT ci), COUNT(DISTINCT plain), COUNT(DISTINCT HASH(ci)), COUNT(DISTINCT MD5(ci))", (2, 3, 3, 3)),
        ("MAX(fr), MAX(COLLATE(fr, '')), LISTAGG(fr) WITHIN GROUP (ORDER BY fr)", ("z", "é", "Eéz")),
        ("COUNT_IF(ci LIKE 'a%'), COUNT_IF(CONTAINS(ci, 'b')), COUNT_IF(ci || 'x' = 'AX')", (2, 1, 2)),
        ("DISTINCT COLLATION(LEFT(ci, 1)), COLLATION(ci::VARCHAR), COLLATION(plain)", ("en-ci", "en-ci", None)),
        ("MAX(COLLATE('É', 'fr-ai') = 'E'), MAX(COLLATE('É', 'fr-ai') = 'e')", (True, False)),
        ("MAX(COLLATE('A-B', 'en-pi') = 'AB'), MAX(COLLATE('a ', 'rtrim') = 'a')", (True, True)),
        ("MAX(GREATEST(COLLATE('a', 'en'), 'B')), MAX(NULLIF(ci, 'b')) IN ('a')", ("B", True)),
    ],
)
def test_value(cursor, select, row):
    assert rows(cursor, f"SELECT {select} FROM t") == [row]


def test_groups_windows_and_order(cursor):
    assert rows(cursor, "SELECT UPPER(ci), COUNT(*) FROM t GROUP BY ci ORDER BY ci") == [("A", 2), ("B", 1)]
    assert len(rows(cursor, "SELECT DISTINCT ci FROM t")) == 2
    assert len(rows(cursor, "SELECT * FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY ci ORDER BY fr) = 1")) == 2
    assert rows(cursor, "SELECT fr FROM t ORDER BY 1") == [("E",), ("é",), ("z",)]


@pytest.mark.parametrize(
    ("sql", "number"),
    [
        ("SELECT ci = fr FROM t", 2322),
        ("SELECT ci || fr FROM t", 2322),
        ("SELECT COLLATE(plain, 'de') = COLLATE(fr, 'en') FROM t", 2322),
        ("SELECT x = fr FROM (SELECT COLLATE(plain, 'de') AS x, fr FROM t)", 2322),
        ("ALTER TABLE t ALTER COLUMN ci SET DATA TYPE VARCHAR(20)", 40053),
        ("ALTER TABLE t ALTER COLUMN plain SET DATA TYPE VARCHAR COLLATE 'en'", 40053),
        ("SELECT ci FROM t UNION SELECT plain FROM t", 2),
        ("SELECT REGEXP_LIKE(ci, 'a') FROM t", 2),
    ],
)
def test_error(cursor, sql, number):
    assert errno(cursor, sql) == number


def test_merge_matches_by_the_targets_collation(sf):
    sf.sql("CREATE TABLE t (k VARCHAR COLLATE 'en-ci', n INT)", "INSERT INTO t VALUES ('a', 1)")
    merge = "MERGE INTO t USING (SELECT column1 k FROM VALUES {}) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = 2"
    assert sf.sql(merge.format("('A')")) == [(1,)]
    with pytest.raises(ProgrammingError, match="Duplicate row"):
        sf.sql(merge.format("('A'), ('a')"))


def test_new_columns_take_the_nearest_default(sf):
    def types(table):
        return [row[1].removeprefix("VARCHAR(9)") for row in sf.sql(f"DESC TABLE {table}")]

    sf.sql("CREATE TABLE earlier (a VARCHAR(9))", "ALTER DATABASE LAB SET DEFAULT_DDL_COLLATION = 'en-ci'")
    sf.sql("CREATE TABLE t (a VARCHAR(9), b VARCHAR(9) COLLATE '', c VARCHAR(9) COLLATE 'fr', d DATE)")
    assert types("t") == [" COLLATE 'en-ci'", "", " COLLATE 'fr'", "DATE"]
    sf.sql("CREATE TABLE selected AS SELECT a, 'x'::VARCHAR(9) COLLATE 'de' AS b FROM earlier")
    assert types("selected") == [" COLLATE 'en-ci'", " COLLATE 'de'"]
    sf.sql("CREATE TABLE similar LIKE earlier", "ALTER TABLE similar SET DEFAULT_DDL_COLLATION = 'es'")
    sf.sql("ALTER TABLE similar ADD b VARCHAR(5)", "ALTER TABLE similar ALTER b TYPE VARCHAR(9) COLLATE 'es'")
    assert types("similar") == ["", " COLLATE 'es'"]
    sf.sql("CREATE SCHEMA bytes DEFAULT_DDL_COLLATION = ''", "CREATE TABLE t (a VARCHAR(9))")
    assert types("t") == [""]
