"""Identity, virtual and default columns and CHECK, after the pages create-table, virtual-columns and desc-table."""

import io

import pytest
from snowflake.connector import DatabaseError, ProgrammingError


def test_columns_that_fill_themselves(sf):
    sf.sql(
        "CREATE TABLE t (k INT IDENTITY(10, 5) NOT NULL, n INT, twice INT AS (n * 2), note TEXT DEFAULT 'none')",
        "INSERT INTO t (n) VALUES (1)",
        "INSERT INTO t VALUES (DEFAULT, 2, 'given')",
        "MERGE INTO t USING (SELECT 2 m UNION ALL SELECT 3) ON twice = m * 2 "
        "WHEN MATCHED THEN UPDATE SET n = twice WHEN NOT MATCHED THEN INSERT (n) VALUES (m)",
        "ALTER TABLE t ADD COLUMN more INT GENERATED ALWAYS AS (twice + 1) VIRTUAL",
    )
    keys, others = zip(*((row[0], row[1:]) for row in sf.rows()), strict=True)
    assert others == ((1, 2, "none", 3), (4, 8, "given", 9), (3, 6, "none", 7))
    # As in Snowflake, there may be gaps.
    assert (keys[0], len(set(keys)), {key % 5 for key in keys}) == (10, 3, {0})
    assert [(row[2], row[4], row[8]) for row in sf.sql("DESC TABLE t")][:4] == [
        ("COLUMN", "IDENTITY START 10 INCREMENT 5 NOORDER", None),
        ("COLUMN", None, None),
        ("VIRTUAL", None, "n * 2"),
        ("COLUMN", "'none'", None),
    ]
    facts = sf.rows("information_schema.columns", "column_name, is_identity, column_default, kind")
    assert {("K", "YES", None, "COLUMN"), ("TWICE", "NO", None, "VIRTUAL_COLUMN")} <= set(facts)


@pytest.mark.parametrize(("way", "keys"), [("LIKE", [(1,)]), ("CLONE", [(1,), (2,)])])
def test_a_copy_numbers_its_rows(sf, way, keys):
    sf.sql("CREATE TABLE t (k INT AUTOINCREMENT, n INT)", "INSERT INTO t (n) VALUES (0)", f"CREATE TABLE u {way} t")
    assert sf.sql("INSERT INTO u (n) VALUES (0)", "SELECT k FROM u ORDER BY k") == keys


def test_a_virtual_column_takes_no_value_and_shows_nothing_that_is_masked(sf):
    sf.sql("CREATE TABLE t (v TEXT, loud TEXT AS (UPPER(v))) AS SELECT 'a'")
    sf.connection.cursor().execute("PUT file://b.csv @%t", file_stream=io.BytesIO(b"b\n"))
    assert sf.sql("COPY INTO t", "SELECT loud FROM t ORDER BY 1") == [("A",), ("B",)]
    sf.sql("CREATE MASKING POLICY m AS (x TEXT) RETURNS TEXT -> 'x'", "ALTER TABLE t MODIFY v SET MASKING POLICY m")
    assert sf.rows() == [("x", "X")] * 2


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("INSERT INTO t (twice) VALUES (1)", "Virtual column 'TWICE' is invalid target"),
        ("UPDATE t SET twice = 1", "Virtual column 'TWICE' is invalid target"),
        ("ALTER TABLE t DROP COLUMN n", "011208"),
        ("ALTER TABLE t ADD COLUMN k INT AUTOINCREMENT", "non-empty table"),
        ("ALTER TABLE t ADD COLUMN r INT AS (RANDOM())", "011201"),
        ("ALTER TABLE t ADD COLUMN r DATE AS (n)", "001482"),
        ("ALTER TABLE t MODIFY twice SET NOT NULL", "compilation error"),
        ("CREATE TABLE u (a INT AS (b), b INT AS (1))", "invalid identifier 'B'"),
        ('CREATE TABLE u ("LOCALTIME" TEXT)', "invalid column definition name 'LOCALTIME'"),
        ('CREATE TABLE u AS SELECT 1 AS "CURRENT_DATE"', "ANSI reserved"),
        ('ALTER TABLE t ADD COLUMN "CURRENT_USER" TEXT', "ANSI reserved"),
        ('ALTER TABLE t RENAME COLUMN top TO "CONSTRAINT"', "ANSI reserved"),
        ("INSERT INTO t VALUES (0, 5)", "001185 .*which requires that n > 0, was violated"),
        ("UPDATE t SET top = 0", "CHECK constraint ORDERED"),
        ("MERGE INTO t USING (SELECT 1 m) ON n = m WHEN MATCHED THEN UPDATE SET n = 9", "CHECK constraint ORDERED"),
        ("ALTER TABLE t ADD CONSTRAINT big CHECK (n > 1)", "CHECK constraint BIG"),
    ],
)
def test_refusals(sf, sql, message):
    sf.sql(
        "CREATE TABLE t (n INT CHECK (n > 0), twice INT AS (n * 2), top INT, CONSTRAINT ordered CHECK (n <= top))",
        "INSERT INTO t VALUES (1, 5), (2, NULL)",
    )
    with pytest.raises(ProgrammingError, match=message):
        sf.sql(sql)
    assert sf.rows() == [(1, 2, 5), (2, 4, None)]


def test_a_merge_checks_only_the_values_that_it_writes(sf):
    sf.sql("CREATE TABLE t (id INT, n INT NOT NULL)", "INSERT INTO t VALUES (1, 1), (2, 2)")
    merge = (
        "MERGE INTO t USING (SELECT $1 k, $2 v FROM VALUES {}) ON id = k WHEN MATCHED AND v IS NULL THEN DELETE "
        "WHEN MATCHED THEN UPDATE SET n = v WHEN NOT MATCHED THEN INSERT VALUES (k, v)"
    )
    assert sf.sql(merge.format("(1, NULL), (2, '5'), (3, '6')"), "SELECT * FROM t ORDER BY 1") == [(2, 5), (3, 6)]
    for rows, message in {"(2, 'x')": "100038", "(4, 'x')": "100038", "(4, NULL), (2, '1')": "100072"}.items():
        with pytest.raises(DatabaseError, match=message):
            sf.sql(merge.format(rows))


def test_a_merge_can_read_text_as_a_time_in_its_condition(sf):
    sf.sql("CREATE TABLE t (id INT, day VARCHAR)", "INSERT INTO t VALUES (1, '2026-01-01'), (2, '2026-03-01')")
    sf.sql(
        "MERGE INTO t USING (SELECT $1 k, '2026-02-01' v FROM VALUES (1), (2)) ON id = k "
        "WHEN MATCHED AND day::TIMESTAMP_TZ < v::TIMESTAMP_TZ THEN UPDATE SET day = v"
    )
    assert sf.rows() == [(1, "2026-02-01"), (2, "2026-03-01")]


def test_a_check_can_be_added_without_validation_and_dropped(sf):
    sf.sql("CREATE TABLE t AS SELECT 0::INT AS n", "ALTER TABLE t ADD CONSTRAINT c CHECK (n > 0) ENABLE NOVALIDATE")
    with pytest.raises(ProgrammingError, match="001185"):
        sf.sql("INSERT INTO t VALUES (-1)")
    sf.sql("ALTER TABLE t DROP CONSTRAINT c", "INSERT INTO t VALUES (-1)")
    assert sf.rows() == [(-1,), (0,)]
