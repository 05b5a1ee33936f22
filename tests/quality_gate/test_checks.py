"""Each built-in check through its own `validate`, which builds the same rule as the operator does."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pytest

from airflow_provider_contractforge_snowflake.checks import (
    AcceptedValuesCheck,
    CustomSQLCheck,
    FreshnessCheck,
    NullCheck,
    RowCountCheck,
    UniquenessCheck,
)


@pytest.fixture
def judge(sf):
    def judge(check, columns, *rows):
        sf.sql(f"CREATE OR REPLACE TABLE X ({columns})", *([f"INSERT INTO X VALUES {', '.join(rows)}"] if rows else []))
        with sf.connection.cursor() as cursor:
            return check.validate(cursor, "LAB.S.X")

    return judge


def ago(hours, offset=0):
    """As a clock `offset` hours east of UTC showed it."""
    return f"{datetime.now(UTC) + timedelta(hours=offset - hours):%Y-%m-%d %H:%M:%S}"


@pytest.mark.parametrize(
    ("check", "on_no_rows", "on_two_nulls"),
    [
        (RowCountCheck(min=2, max=2), False, True),
        (RowCountCheck(max=1), True, False),
        (NullCheck("v"), True, False),
        (NullCheck("v", 1), True, True),
        (UniquenessCheck(["v"]), True, False),
        (FreshnessCheck("v"), False, False),
        (AcceptedValuesCheck("v", [date(2024, 1, 1)]), True, True),
        (CustomSQLCheck("SELECT * FROM {staging_table} WHERE v < '2024-01-01';"), True, True),
    ],
    ids=repr,
)
def test_no_rows_and_only_nulls(judge, check, on_no_rows, on_two_nulls):
    assert judge(check, "V DATE").passed is on_no_rows
    assert judge(check, "V DATE", "(NULL)", "(NULL)").passed is on_two_nulls


def test_a_share_of_nulls_at_the_limit_passes(judge):
    rows = ("(1)", "(2)", "(3)", "(NULL)")
    result = judge(NullCheck("Order Date", 0.25), '"Order Date" INT', *rows)

    assert result.passed
    assert result.details == {
        "column": "Order Date",
        "null_fraction": 0.25,
        "max_fraction": 0.25,
        "total": 4,
        "nulls": 1,
    }
    assert not judge(NullCheck("order date", 0.24), '"Order Date" INT', *rows).passed


def test_uniqueness_counts_every_repeated_key(judge):
    rows = [f"({number // 2}, 'a')" for number in range(24)]

    assert judge(UniquenessCheck(["a", "b"]), "A INT, B TEXT", *rows, "(0, 'b')").details["duplicate_keys"] == 12


def test_accepted_values_stay_values(judge):
    check = AcceptedValuesCheck("v", ["O'Neil", "a\\", None, 1])

    result = judge(check, "V TEXT", "('O''Neil')", r"('a\\')", "('1')", "(NULL)", "('None')", "('x')", "('x')")

    assert not result.passed
    assert (result.details["unexpected_count"], result.details["unexpected_values"]) == (3, ["None", "x"])
    assert not judge(AcceptedValuesCheck("v", [1, None]), "V INT", "(2)").passed


def test_freshness_in_any_zone_and_type(judge, sf):
    sf.sql("ALTER SESSION SET TIMEZONE = 'America/Los_Angeles'")

    def age(type_, *values, **arguments):
        result = judge(FreshnessCheck("v", 6, **arguments), f"V {type_}", *(f"('{value}')" for value in values))
        assert result.passed is (result.details["age_hours"] <= 6)
        return round(result.details["age_hours"])

    assert age("TIMESTAMP_NTZ", ago(5), ago(50)) == 5
    assert age("TIMESTAMP_NTZ", ago(10, offset=9), timezone="Asia/Tokyo") == 10
    assert age("TIMESTAMP_TZ", f"{ago(10, offset=9)} +09:00") == 10
    assert age("TIMESTAMP_LTZ", f"{ago(2, offset=-8)} -08:00") == 2
    assert age("TIMESTAMP_NTZ", ago(50), "2999-01-01 00:00:00") == 50
    assert 48 <= age("DATE", ago(48)[:10]) <= 72


def test_custom_sql_keeps_other_braces(judge):
    check = CustomSQLCheck("SELECT * FROM {staging_table} WHERE v RLIKE 'a{2}' OR v = '{x}' -- why", name="pairs")

    result = judge(check, "V TEXT", "('aa')", "('{x}')", "('a')")

    assert (result.check_name, result.details["violating_row_count"]) == ("pairs", 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (RowCountCheck, "give min, max or both"),
        (lambda: RowCountCheck(5, 4), "min is above max"),
        (lambda: NullCheck("a", 5), "from 0 to 1"),
        (lambda: NullCheck(["a"]), "not the name of a column"),
        (lambda: UniquenessCheck([]), "at least one column"),
        (lambda: FreshnessCheck("a", "24"), "should be a number"),
        (lambda: AcceptedValuesCheck("a", "abc"), r"a list, such as \['abc'\]"),
        (lambda: AcceptedValuesCheck("a", []), "at least one value"),
        (lambda: CustomSQLCheck(" "), "text of a query"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_importing_checks_loads_nothing_heavy():
    code = "import sys, airflow_provider_contractforge_snowflake.checks.base; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()

    assert {"sqlglot", "pydantic", "snowflake.connector", "airflow"}.isdisjoint(loaded)
