"""Generated runs of overlapping intervals by an append without a watermark, whose source gains, changes and loses rows.

After a run, or the repair that it named, the table has each of the interval's rows, and no row twice.
"""

import shlex
from collections import Counter
from contextlib import suppress
from itertools import count

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from airflow_provider_contractforge_snowflake import undo_snowflake_run
from airflow_provider_contractforge_snowflake.errors import ProgressError, QualityError
from tests.helpers import contract

NUMBERS = count()
PICKED = "DAY >= {{ param:data_interval_start }} AND DAY < {{ param:data_interval_end }}"
DAYS = st.integers(1, 3)
CHANGES = st.tuples(st.sampled_from(["add", "add", "change", "remove"]), DAYS, st.sampled_from(["a", "b", None]))
AFTERWARDS = st.sampled_from([None, None, "undo", "truncate", "replay"])
STEPS = st.tuples(st.lists(CHANGES, max_size=3), DAYS, st.integers(1, 2), AFTERWARDS)


def changed(source, changes):
    """The rows as (id, day, value), once the changes are made to `source`."""
    for change, day, value in changes:
        key = next((key for key, (its_day, _) in source.items() if its_day == day), None)
        if change == "remove":
            source.pop(key, None)
        else:
            source[key if change == "change" and key is not None else next(NUMBERS)] = day, value
    return {(key, *row) for key, row in source.items()}


@settings(
    derandomize=True, max_examples=4, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(steps=st.lists(STEPS, min_size=4, max_size=5))
def test_each_row_of_an_interval_is_there_once(sf, steps):
    sf.sql(f"CREATE SCHEMA LAB.I{next(NUMBERS)}", "CREATE TABLE SRC (ID INT, DAY DATE, V VARCHAR)")
    strict = contract(source="SRC", target={"table": "T"}, filter_expression=PICKED)
    strict |= {"quality_rules": {"not_null": ["V"]}, "on_quality_fail": "quarantine"}
    source, held = {next(NUMBERS): (day, "a") for day in (1, 2, 3)}, []

    def table():
        rows = sf.rows(columns="ID, DAY(DAY), V")
        assert max(Counter(key for key, *_ in rows).values(), default=1) == 1, "A row is doubled."
        return rows

    for changes, first, length, afterwards in steps:
        rows, before, run_id = changed(source, changes), held, f"r{next(NUMBERS)}"
        sf.sql("DELETE FROM SRC")
        for key, day, value in rows:
            sf.connection.cursor().execute("INSERT INTO SRC VALUES (%s, %s, %s)", (key, f"2024-01-0{day}", value))
        interval = {"data_interval_start": f"2024-01-0{first}", "data_interval_end": f"2024-01-0{first + length}"}
        owed = {row for row in rows if first <= row[1] < first + length and row[2]}
        try:
            sf.run(strict, parameters=interval, run_id=run_id)
        except ProgressError as stop:
            assert table() == before
            with suppress(QualityError):
                sf.run(strict, restate=shlex.split(stop.repairs[0])[4:6], run_id=run_id)
            afterwards = afterwards if owed else None
        assert owed <= set(table())
        if afterwards == "undo":
            undo_snowflake_run(run_id, session=sf.connection)
            assert table() == before
        elif afterwards == "truncate":
            sf.sql("TRUNCATE TABLE T")
        elif afterwards == "replay":
            sf.run(strict, replay_quarantine=True)
        held = table()
