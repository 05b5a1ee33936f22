"""SNOWFLAKE.ACCOUNT_USAGE, by the pages account-usage/query_history, query_attribution_history and access_history."""

import json
from datetime import timedelta

import pytest
from snowflake.connector.errors import ProgrammingError

VIEWS = ("QUERY_HISTORY", "ACCESS_HISTORY", "QUERY_ATTRIBUTION_HISTORY")


@pytest.fixture(autouse=True)
def _tables(sf):
    sf.sql(
        "CREATE TABLE A (X INT, Y INT)", "CREATE TABLE B (P INT, Q INT)", "CREATE VIEW V AS SELECT X + Y AS S FROM A"
    )


def send(sf, sql):
    return sf.connection.cursor().execute(sql).sfqid


def listed(sf, view, query_id, columns="QUERY_ID"):
    return sf.sql(f"SELECT {columns} FROM SNOWFLAKE.ACCOUNT_USAGE.{view} WHERE QUERY_ID = '{query_id}'")


def test_each_view_has_its_lag_and_keeps_a_year(sf):
    write, seen = send(sf, "INSERT INTO A VALUES (1, 2)"), []
    for minutes in (44, 1, 134, 1, 299, 1, 365 * 24 * 60):
        sf.server.advance_clock(timedelta(minutes=minutes))
        seen.append(sum(len(listed(sf, view, write, "*")) for view in VIEWS))
    assert seen == [0, 1, 1, 2, 2, 3, 0]


def test_failed_queries_have_no_access_record_and_short_ones_no_credits(sf):
    with pytest.raises(ProgrammingError) as failed:
        send(sf, "INSERT INTO B SELECT NOPE, Y FROM A")
    short = send(sf, "SELECT 1")
    sf.server.advance_clock(timedelta(hours=8))
    assert listed(sf, VIEWS[0], failed.value.sfqid, "EXECUTION_STATUS, ERROR_CODE") == [("FAIL", 904)]
    assert listed(sf, VIEWS[1], failed.value.sfqid) == listed(sf, VIEWS[2], short) == []


def test_rows_can_be_withheld_repeated_and_denied(sf):
    first, second = send(sf, "DELETE FROM A"), send(sf, "DELETE FROM B")
    sf.server.advance_clock(timedelta(hours=8))
    sf.server.account_usage.withhold("FROM A", VIEWS[0])
    sf.server.account_usage.repeat("FROM B")
    assert [len(listed(sf, view, one)) for one in (first, second) for view in VIEWS] == [0, 1, 1, 2, 2, 2]
    sf.server.account_usage.deny()
    sf.sql("GRANT DATABASE ROLE SNOWFLAKE.USAGE_VIEWER TO ROLE ACCOUNTADMIN")
    assert listed(sf, VIEWS[2], first)
    with pytest.raises(ProgrammingError, match="002003"):
        listed(sf, VIEWS[0], first)


@pytest.mark.parametrize(
    ("sql", "direct", "base"),
    [
        ("INSERT INTO B (P) SELECT X FROM A WHERE Y > 1", {"P": "A.X"}, None),
        ("INSERT INTO B SELECT * FROM A UNION ALL SELECT 1, X FROM A", {"P": "A.X", "Q": "A.X A.Y"}, None),
        ("INSERT INTO B (Q) WITH C (N) AS (SELECT S FROM V) SELECT N FROM C", {"Q": "V.S"}, {"Q": "A.X A.Y"}),
        ("INSERT ALL INTO B (P) VALUES (Z) SELECT X AS W, W + 1 AS Z FROM A", {"P": "A.X"}, None),
        ("CREATE TABLE C AS SELECT (SELECT MAX(P) FROM B) M, EXISTS (SELECT Q FROM B) E", {"M": "B.P", "E": ""}, None),
        ("CREATE TABLE C AS SELECT F.VALUE FROM A, LATERAL FLATTEN(INPUT => [X]) F", {"VALUE": "A.X"}, None),
        ("UPDATE B SET P = P + A.X FROM A WHERE Q = Y", {"P": "A.X B.P"}, None),
        (
            "MERGE INTO B USING (SELECT * EXCLUDE X FROM A) S ON P = Y WHEN MATCHED THEN UPDATE SET Q = S.Y "
            "WHEN NOT MATCHED THEN INSERT (P) VALUES (Y)",
            {"Q": "A.Y", "P": "A.Y"},
            None,
        ),
    ],
)
def test_column_lineage(sf, sql, direct, base):
    write = send(sf, sql)
    sf.server.advance_clock(timedelta(hours=3))
    (table,) = json.loads(listed(sf, VIEWS[1], write, "OBJECTS_MODIFIED")[0][0])
    for kind, expected in (("directSources", direct), ("baseSources", base or direct)):
        assert expected == {
            column["columnName"]: " ".join(f"{one['objectName'][-1]}.{one['columnName']}" for one in column[kind])
            for column in table["columns"]
        }
