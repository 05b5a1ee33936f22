from datetime import datetime
from decimal import Decimal

import pytest

from airflow_provider_contractforge_snowflake.sql.ordering import as_instant, as_number, instant_of, number_of
from airflow_provider_contractforge_snowflake.sql.quoting import literal
from airflow_provider_contractforge_snowflake.sql.relation import TEXT
from airflow_provider_contractforge_snowflake.sql.schema import Pair
from airflow_provider_contractforge_snowflake.sql.types import Column
from airflow_provider_contractforge_snowflake.sql.writes import not_older
from tests.helpers import contract

NUMBERS = ["9", "007", "-1.50", "+3", "18446744073709551615", "0.30000000000000004"]
INSTANTS = {
    "2024-03-10": "2024-03-10 00:00",
    "2024-03-10T02:30": "2024-03-10 02:30",
    "2024-03-10 02:30:05": "2024-03-10 02:30:05",
    "2024-03-10T02:30:05.25Z": "2024-03-10 02:30:05.250",
    "2024-03-10T02:30:05.123456000+05:30": "2024-03-09 21:00:05.123456",
    "2024-03-10 02:30:05 -0800": "2024-03-10 10:30:05",
    "2024-03-10T02:30-03": "2024-03-10 05:30",
}
NEITHER = ["", " 9", "9\n", "1e5", "1f", "1,000", "9" * 21, "NaN", "2024-02-30", "2024-03-10T24:00", "10/03/2024"]


@pytest.mark.parametrize(("zone", "type_"), [("UTC", "VARCHAR"), ("America/Los_Angeles", "VARCHAR COLLATE 'en-ci'")])
def test_sql_and_python_read_the_same_numbers_and_instants(sf, zone, type_):
    expected = {text: (Decimal(text), None) for text in NUMBERS} | dict.fromkeys(NEITHER, (None, None))
    expected |= {text: (None, datetime.fromisoformat(utc)) for text, utc in INSTANTS.items()}
    values = ", ".join(f"({literal(text)})" for text in expected)
    sf.sql(
        f"ALTER SESSION SET TIMEZONE = '{zone}'", f"CREATE TABLE SRC (V {type_})", f"INSERT INTO SRC VALUES {values}"
    )

    rows = sf.sql(f"SELECT V, {as_number('V')}, {as_instant('V')} FROM SRC")

    assert {text: (number, instant) for text, number, instant in rows} == expected
    assert {text: (number_of(text), instant_of(text)) for text in expected} == expected


# Each pair is (earlier, later). As text, all but the last would be the other way round.
PAIRS = [("9", "10"), ("-1", "-0.5"), ("2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00Z"), ("10f", "9")]
ROWS = [(key, text, place) for key, pair in enumerate(PAIRS) for text, place in zip(pair, ("old", "new"), strict=True)]


def hold(sf, rows):
    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    sf.sql("CREATE OR REPLACE TABLE SRC (ID INT, SEQ VARCHAR, V VARCHAR)", f"INSERT INTO SRC VALUES {values}")


@pytest.mark.parametrize("order", [[{"column": "seq"}], "seq desc, v"])
def test_deduplication_orders_text_by_what_it_holds(sf, order):
    hold(sf, [*ROWS, (0, None, "none")])
    sf.run(contract(transform={"deduplicate": {"keys": "id", "order_by": order}}))
    assert sf.rows(columns="ID, V") == [(key, "new") for key in range(len(PAIRS))]


@pytest.mark.parametrize(("fields", "written"), [({}, 4), ({"mode": "upsert", "merge_keys": "id"}, 1)])
def test_rows_with_null_keys_are_not_duplicates_of_each_other(sf, fields, written):
    hold(sf, [(None, "1", "a"), (None, "2", "b"), (None, "3", "c"), (1, "1", "old"), (1, "2", "new")])
    step = {"deduplicate": {"keys": "id", "order_by": "seq desc"}}
    metrics = sf.run(contract(transform=step, on_quality_fail="quarantine", **fields))["metrics"]
    assert [metrics[f"rows_{name}"] for name in ("written", "quarantined", "deduplicated")] == [written, 4 - written, 1]


def test_a_merge_compares_versions_of_text_by_what_they_hold(sf):
    hold(sf, ROWS)
    version = Pair(Column("SEQ", TEXT), Column("SEQ", TEXT))
    rows = sf.sql(f"SELECT T.V, S.V FROM SRC T JOIN SRC S ON T.ID = S.ID WHERE NOT ({not_older([version])})")
    assert rows == [("new", "old")] * len(PAIRS)


@pytest.mark.parametrize(
    ("batches", "policy", "versions"),
    [
        ([("old", "new")], "apply", ["new", "old"]),
        ([("old",), ("new",)], "reject", ["new", "old"]),
        ([("new",), ("old",)], "ignore", ["new"]),
    ],
)
def test_a_history_orders_a_sequence_of_text_by_what_it_holds(sf, batches, policy, versions):
    reviewed = {"snowflake": {"reviewed": ["HISTORICAL_POLICIES_UNDECLARED"]}}
    fields = {"scd2_sequence_by": "seq", "scd2_late_arriving_policy": policy, "extensions": reviewed}
    for batch in batches:
        hold(sf, [row for row in ROWS if row[2] in batch])
        sf.run(contract(mode="historical", merge_keys="id", **fields))
    assert sf.rows(columns="ID, V, IS_CURRENT") == [(key, v, v == "new") for key in range(len(PAIRS)) for v in versions]
