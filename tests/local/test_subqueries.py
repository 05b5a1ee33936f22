"""user-guide/querying-subqueries: which correlated subqueries Snowflake can evaluate."""

import pytest

from tests.local.cases import errno, rows


@pytest.fixture(scope="module", autouse=True)
def _table(cursor):
    cursor.execute("CREATE TABLE t AS SELECT column1 id, column2 n, [column2] items FROM VALUES (1, 10), (2, 20)")


@pytest.mark.parametrize(
    "subquery",
    [
        "(SELECT b.n FROM t b WHERE b.id = a.id)",
        "(SELECT MAX(b.n) FROM t b WHERE b.id = a.id GROUP BY b.id)",
        "(SELECT MAX(b.n) OVER () FROM t b WHERE b.id = a.id)",
        "(SELECT b.n FROM t b WHERE b.id = a.id ORDER BY 1 LIMIT 1)",
        "(SELECT TOP 1 b.n FROM t b WHERE b.id = a.id)",
        "(SELECT n FROM (SELECT * FROM t b WHERE b.id = a.id))",
        "(SELECT a.id UNION SELECT a.id)",
        "(SELECT COUNT(*) FROM TABLE(FLATTEN(a.items)))",
        "EXISTS (SELECT 1 FROM t b WHERE b.id = a.id LIMIT 1)",
        "a.n IN (SELECT b.n FROM t b WHERE b.id = a.id LIMIT 1)",
    ],
)
def test_refused(cursor, subquery):
    assert errno(cursor, f"SELECT {subquery} FROM t a") == 2031


@pytest.mark.parametrize(
    ("subquery", "values"),
    [
        ("(SELECT MAX(b.n) FROM t b WHERE b.id = a.id)", [10, 20]),
        ("(SELECT COALESCE(SUM(b.n), 0) + 1 FROM t b WHERE b.id < a.id)", [1, 11]),
        ("(SELECT ANY_VALUE(b.n) FROM t b WHERE b.id = a.id)", [10, 20]),
        ("(SELECT a.n + 1)", [11, 21]),
        ("(SELECT n FROM t ORDER BY id LIMIT 1)", [10, 10]),
        ("(SELECT n FROM t WHERE id = 2)", [20, 20]),
        ("(SELECT COUNT(*) FROM t b, LATERAL FLATTEN(b.items) WHERE b.id = a.id)", [1, 1]),
        ("EXISTS (SELECT 1 FROM t b WHERE b.id = a.id + 1)", [True, False]),
        ("EXISTS (SELECT 1 FROM t LIMIT 1)", [True, True]),
        ("EXISTS (SELECT 1 FROM (SELECT * FROM t ORDER BY id LIMIT 1) b WHERE b.id = a.id)", [True, False]),
        ("a.n IN (SELECT b.n FROM t b WHERE b.id = a.id)", [True, True]),
    ],
)
def test_accepted(cursor, subquery, values):
    assert rows(cursor, f"SELECT {subquery} FROM t a ORDER BY a.id") == [(value,) for value in values]


def test_the_rule_holds_in_dml_and_for_lateral(cursor):
    assert errno(cursor, "UPDATE t SET n = (SELECT b.n FROM t b WHERE b.id = t.id)") == 2031
    lateral = "SELECT l.n FROM t a, LATERAL (SELECT n FROM t b WHERE b.id = a.id {}) l ORDER BY 1"
    assert rows(cursor, lateral.format("")) == [(10,), (20,)]
    assert errno(cursor, lateral.format("LIMIT 1")) == 2031


def test_an_outer_join_to_an_empty_subquery_keeps_its_groups(cursor):
    cursor.execute("CREATE TABLE nothing (id INT, note VARCHAR)")
    joined = "t a LEFT JOIN (SELECT id FROM nothing WHERE note IS NULL) b ON a.id = b.id"
    assert rows(cursor, f"SELECT a.id FROM {joined} GROUP BY a.id HAVING COUNT_IF(a.n > 15) > 0") == [(2,)]


def test_a_stream_on_a_table_that_was_empty_has_data(cursor):
    cursor.execute("CREATE TABLE fed (id INT)")
    cursor.execute("CREATE STREAM changes ON TABLE fed")
    cursor.execute("INSERT INTO fed VALUES (1), (NULL), (2)")
    assert rows(cursor, "SELECT SYSTEM$STREAM_HAS_DATA('changes')") == [(True,)]
