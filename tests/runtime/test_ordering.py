from datetime import datetime
from decimal import Decimal

import pytest

from airflow_provider_contractforge_snowflake.sql.ordering import as_instant, as_number, instant_of, number_of
from airflow_provider_contractforge_snowflake.sql.quoting import literal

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
