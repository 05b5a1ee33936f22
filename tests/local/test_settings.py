"""How accounts differ: the pages "identifiers-syntax", "intro-editions" and "bcr-2118" of the documentation."""

from datetime import timedelta

import pytest
from snowflake.connector import ProgrammingError

from airflow_provider_contractforge_snowflake.local import statement
from tests.helpers import Account


def test_quoted_names_can_ignore_case(sf):
    sf.sql('CREATE TABLE "lower" (n INT)', "ALTER ACCOUNT SET QUOTED_IDENTIFIERS_IGNORE_CASE = TRUE")
    later = Account(sf.server, sf.server.connect(database="LAB", schema="S"))
    later.sql("""CREATE TABLE "t" AS SELECT 1 AS "Unit price", PARSE_JSON('{"a": {"b": [{"c": "x"}]}}') AS "v" """)
    assert list(later.types()) == ["UNIT PRICE", "V"]
    query = """SELECT "t"."v":"a"."b"[0]."c"::TEXT, {'k': "unit PRICE"}:k::INT, '"a"' FROM IDENTIFIER('"t"')"""
    assert later.sql(query) == [("x", 1, '"a"')]
    assert later.sql("SHOW PARAMETERS LIKE 'QUOTED%'")[0][1:4] == ("true", "false", "ACCOUNT")
    with pytest.raises(ProgrammingError, match="LOWER' does not exist"):
        later.rows('"lower"')
    later.sql("ALTER SESSION SET QUOTED_IDENTIFIERS_IGNORE_CASE = FALSE")
    assert later.rows('"lower"') == []


def test_large_default_sizes(sf):
    sf.server.behavior.large_default_sizes = True
    sf.sql("CREATE TABLE t (a TEXT, b VARCHAR(16777216), c BINARY, d CHAR)", "ALTER TABLE t ADD e VARCHAR")
    sf.sql("CREATE TABLE u AS SELECT b, 1::VARCHAR AS f FROM t", "ALTER TABLE t ALTER b TYPE VARCHAR")
    large = "VARCHAR(134217728)"
    assert list(sf.types().values()) == [large, large, "BINARY(67108864)", "VARCHAR(1)", large]
    assert sf.types("u") == {"B": "VARCHAR(16777216)", "F": large}


def test_show_fails_past_its_limit_and_can_be_paged(sf, monkeypatch):
    monkeypatch.setattr(statement, "_MOST_SHOWN", 2)
    sf.sql(*(f"CREATE TAG {name}" for name in "abc"), *(f"CREATE TABLE {name} (n INT)" for name in "abc"))
    for kind in ("TAGS", "TABLES"):
        with pytest.raises(ProgrammingError, match=r"090153 .*exceeded the max number of rows"):
            sf.sql(f"SHOW {kind}")
    assert [row[1] for row in sf.sql("SHOW TABLES LIMIT 2 FROM 'A'")] == ["B", "C"]
    assert len(sf.sql("SHOW TAGS LIKE 'a'")) == 1


def test_standard_edition_has_an_empty_access_history(sf):
    sf.sql("CREATE TABLE t AS SELECT 1 AS n", "CREATE TAG g", "ALTER TABLE t SET TAG g = 'x'")
    sf.server.advance_clock(timedelta(hours=4))
    counts = "SELECT (SELECT COUNT(*) FROM snowflake.account_usage.access_history), COUNT(*) > 0 FROM {}"
    query = counts.format("snowflake.account_usage.query_history")
    assert sf.sql(query) == [(1, True)]
    sf.server.behavior.standard_edition = True
    assert sf.sql(query) == [(0, True)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("CREATE MASKING POLICY m AS (x INT) RETURNS INT -> 0", "Unsupported feature 'MASKING POLICY'"),
        ("ALTER TABLE t MODIFY n SET MASKING POLICY m", "Unsupported feature 'MASKING POLICY'"),
        ("ALTER TABLE t ADD ROW ACCESS POLICY p ON (n)", "Unsupported feature 'ROW ACCESS POLICY'"),
        ("ALTER TABLE t SET DATA_METRIC_SCHEDULE = '5 MINUTE'", "Unsupported feature 'DATA METRIC'"),
        ("ALTER TABLE t SET DATA_RETENTION_TIME_IN_DAYS = 2", r"retention time \(1 day"),
    ],
)
def test_standard_edition_refuses(sf, sql, message):
    sf.server.behavior.standard_edition = True
    with pytest.raises(ProgrammingError, match=message):
        sf.sql("CREATE TABLE t (n INT)", sql)
