"""As on the pages "error-logging-dml" and "error-tables" of Snowflake's documentation."""

import json

import pytest
from snowflake.connector import IntegrityError, ProgrammingError

from tests.helpers import Account

BAD = "INSERT INTO t VALUES (NULL, 'a')"


@pytest.fixture(autouse=True)
def _tables(sf):
    sf.sql(
        "CREATE TABLE t (n NUMBER(4) NOT NULL, v VARCHAR(5), CONSTRAINT lucky CHECK (n <> 13)) ERROR_LOGGING = TRUE",
        "INSERT INTO t VALUES (1, 'one'), (2, 'two')",
        "CREATE TEMPORARY TABLE src (n INT, v TEXT)",
        "INSERT INTO src VALUES (1, 'it''s long'), (2, 'b'), (0, 'c'), (13, 'd')",
    )


def logged(sf):
    return sf.rows("ERROR_TABLE(t)", "error_code, error_metadata:error_source::TEXT")


@pytest.mark.parametrize(
    ("sql", "counts", "rows", "errors"),
    [
        (
            "INSERT OVERWRITE INTO t VALUES ('x', 'a'), ('3', 'b'), (NULL, 'c')",
            (1,),
            [(3, "b")],
            [(100038, "N"), (100072, "N")],
        ),
        (
            "INSERT OVERWRITE INTO t SELECT 26 / n AS share, v FROM src WHERE n <> 1",
            (1,),
            [(2, "d")],
            [(1185, "LUCKY"), (100051, "N")],
        ),
        (
            "INSERT OVERWRITE ALL WHEN n > 1 THEN INTO t SELECT * FROM src",
            (1,),
            [(2, "b")],
            [(1185, "LUCKY")],
        ),
        ("UPDATE t SET n = n + 12", (1, 0), [(1, "one"), (14, "two")], [(1185, "LUCKY")]),
        (
            "MERGE INTO t USING src s ON t.n = s.n WHEN MATCHED AND s.n < 9 THEN UPDATE SET v = s.v "
            "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.n, s.v)",
            (1, 1, 0),
            [(0, "c"), (1, "one"), (2, "b")],
            [(1185, "LUCKY"), (100078, "V")],
        ),
        (
            "MERGE INTO t USING src s ON t.n = s.n WHEN MATCHED THEN UPDATE SET v = s.v "
            "WHEN NOT MATCHED THEN INSERT VALUES (s.n, s.v)",
            (1, 1),
            [(0, "c"), (1, "one"), (2, "b")],
            [(1185, "LUCKY"), (100078, "V")],
        ),
    ],
)
def test_a_write_succeeds_without_the_rows_that_do_not_fit(sf, sql, counts, rows, errors):
    assert (sf.sql("BEGIN", sql), sf.rows(), logged(sf)) == ([counts], rows, errors)
    sf.sql("ROLLBACK")
    assert logged(sf) == []


def test_an_error_names_its_statement_and_holds_the_row(sf):
    sf.sql("CREATE TABLE u (n INT, v VARCHAR(5)) ERROR_LOGGING = TRUE AS SELECT * FROM src")
    (data,) = sf.sql("SELECT error_data FROM ERROR_TABLE(lab.s.u) e WHERE e.query_id = LAST_QUERY_ID()")
    assert (json.loads(data[0]), sf.rows("u", "n")) == ({"N": 1, "V": ["it's long"]}, [(0,), (2,), (13,)])


def test_opting_out_makes_the_statement_fail(sf):
    with pytest.raises(IntegrityError, match="100072"):
        sf.connection.cursor().execute(BAD, _statement_params={"OPT_OUT_ERROR_LOGGING": True})
    with pytest.raises(IntegrityError, match="100072"):
        sf.sql("ALTER SESSION SET OPT_OUT_ERROR_LOGGING = TRUE", BAD)
    assert logged(sf) == []


def test_the_error_table_lasts_as_long_as_the_property(sf):
    def shown():
        return sf.sql("SHOW TABLES LIKE 't'", 'SELECT "error_logging" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))')

    sf.sql(BAD, "TRUNCATE ERROR_TABLE(t)", BAD, "DROP TABLE t", "UNDROP TABLE t")
    assert (shown(), logged(sf)) == ([("ON",)], [(100072, "N")])
    sf.sql("ALTER TABLE t SET ERROR_LOGGING = FALSE")
    assert shown() == [("OFF",)]
    with pytest.raises(IntegrityError, match="100072"):
        sf.sql(BAD)
    sf.sql("ALTER TABLE t SET ERROR_LOGGING = TRUE")
    assert logged(sf) == []


def test_reading_errors_needs_a_privilege_of_its_own(sf):
    places = ("USAGE ON DATABASE lab", "USAGE ON SCHEMA s", "SELECT, INSERT ON t")
    sf.sql("CREATE ROLE loader", *(f"GRANT {one} TO ROLE loader" for one in places))
    loader = Account(sf.server, sf.server.connect(role="LOADER", database="LAB", schema="S"))
    loader.sql(BAD)
    with pytest.raises(ProgrammingError, match="Insufficient privileges"):
        logged(loader)
    sf.sql("GRANT SELECT ERROR TABLE ON t TO ROLE loader")
    assert logged(loader) == [(100072, "N")]
