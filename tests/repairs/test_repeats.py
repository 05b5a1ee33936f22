"""Appends that read rows a second time: an interval, a restored table's files, a reset feed."""

import shlex
from datetime import timedelta

import pytest

from airflow_provider_contractforge_snowflake import list_snowflake_quarantine, prune_snowflake_evidence
from airflow_provider_contractforge_snowflake.errors import ContractError
from tests.helpers import EVIDENCE
from tests.repairs.fields import CSV, FILES, MARKED, QUARANTINE, RENAMED, UPSERT
from tests.repairs.test_refresh import INTERVAL, WINDOW, day

BY_INTERVAL = {"filter_expression": INTERVAL}
KEYED = {"quality_rules": {"unique_key": ["ID"]}}


def waiting(lab, fields):
    return list_snowflake_quarantine(lab.file(fields), session=lab.sf.connection, all_contracts=True)["rows"]


@pytest.mark.parametrize("fields", [BY_INTERVAL, WINDOW])
def test_an_interval_that_runs_again_adds_what_the_table_lacks(lab, fields):
    lab.add((1, "a", 1), (1, "a", 1), (2, None, 1))
    lab.run(fields | QUARANTINE, parameters=day(1))
    lab.add((1, "a", 1), (3, "late", 1))
    lab.run(fields | QUARANTINE, parameters=day(1))
    assert (lab.column(), waiting(lab, fields)) == ([1, 1, 1, 3], 1)

    lab.sql("UPDATE SRC SET V = 'changed' WHERE ID = 3")
    lab.repair(*lab.stops(fields, "cannot be told from loaded ones", parameters=day(1)))
    lab.run(fields, parameters=day(1))
    assert (lab.column("V"), waiting(lab, fields)) == (["a", "a", "a", "changed", None], 0)


def test_an_interval_that_was_restated_or_deleted_is_loaded_once(lab):
    lab.add((1, "a", 1), (2, None, 1))
    lab.run(BY_INTERVAL | QUARANTINE, restate=("2024-01-01", "2024-01-02"))
    lab.run(BY_INTERVAL | QUARANTINE, parameters=day(1))
    assert lab.column() == [1]
    lab.sql("DELETE FROM T")
    lab.run(BY_INTERVAL, parameters=day(1))
    assert (lab.column(), waiting(lab, BY_INTERVAL)) == ([1, 2], 0)


def test_an_interval_is_known_after_an_edit_and_a_move_and_a_key_tells_changed_rows(lab):
    lab.add((1, "a", 1), (2, "b", 1))
    lab.run({"filter_expression": f"{INTERVAL} AND ID = 1"}, parameters=day(1))
    lab.run(BY_INTERVAL, parameters=day(1))
    lab.sql("ALTER TABLE T RENAME TO T2", "UPDATE SRC SET V = 'changed' WHERE ID = 1")
    lab.state("move", BY_INTERVAL | RENAMED, from_table="T")
    lab.add((3, "c", 1))
    lab.run(BY_INTERVAL | RENAMED | KEYED, parameters=day(1))
    assert lab.column("V", "T2") == ["a", "b", "c"]


def test_rows_that_do_not_show_their_interval_are_counted(lab):
    fields = {"source": CSV | {"path": "@LAB.S.ST/in/{{ param:ds }}.csv"}}

    def on(number):
        # The data intervals of a schedule at six overlap the next day's `ds`.
        return {"parameters": {"ds": f"2024-01-0{number}", "data_interval_end": f"2024-01-0{number + 1} 06:00"}}

    lab.put("2024-01-01.csv", "id\n1\n")
    lab.put("2024-01-02.csv", "id\n1\n2\n")
    for number in (1, 2, 1, 2):
        lab.run(fields, **on(number))
    lab.put("2024-01-01.csv", "id\n1\n3\n")
    lab.run(fields, **on(1))
    assert lab.column() == ["1", "1", "2", "3"]

    lab.put("2024-01-01.csv", "id\n1\n2\n3\n")
    lab.stops(fields, "cannot be told", **on(1))
    lab.put("2024-01-01.csv", "id\n4\n")
    (reset,) = lab.stops(fields, "cannot be told", **on(1))
    lab.sql("INSERT OVERWRITE INTO T VALUES ('1'), ('2')")
    lab.repair(reset)
    for number in (1, 2):
        lab.run(fields, **on(number))
    assert lab.column() == ["1", "2", "4"]
    lab.sql("TRUNCATE TABLE T")
    for number in (2, 1):
        lab.run(fields, **on(number))
    assert lab.column() == ["1", "2", "4"]


def test_other_parameter_values_are_no_repeat(lab):
    fields = BY_INTERVAL | {"transform": {"derive": {"REGION": "{{ param:region }}"}}}
    lab.add((1, "a", 1))
    for region in ("EU", "US", "EU"):
        lab.run(fields, parameters=day(1) | {"region": region})
    assert lab.column("REGION") == ["EU", "US"]


def test_adopting_a_restored_table_loads_the_files_that_it_lacks(lab):
    lab.put("gone.csv", "id,v\n0,z\n")
    lab.run(FILES | QUARANTINE)
    lab.put("a.csv", "id,v\n1,a\n9,\n")
    lab.run(FILES | QUARANTINE)
    lab.sql("CREATE TABLE BACKUP CLONE T", "REMOVE @ST/in/gone.csv")
    lab.put("b.csv", "id,v\n1,a\n2,b\n")
    lab.run(FILES | QUARANTINE)
    lab.sql("CREATE OR REPLACE TABLE T CLONE BACKUP")
    lab.repair(lab.stops(FILES, "has been replaced")[0])
    lab.run(FILES | QUARANTINE)
    assert (lab.column(), waiting(lab, FILES)) == (["0", "1", "1", "2"], 1)


def test_a_table_of_files_that_was_rewritten_can_be_kept_as_it_is(lab):
    lab.put("a.csv", "id,v\n1,a\n")
    lab.run(FILES)
    lab.sql("CREATE OR REPLACE TABLE T AS SELECT ID, UPPER(V) AS V FROM T")
    lab.state("adopt", FILES)
    lab.put("b.csv", "id,v\n2,b\n")
    _, keep = lab.stops(FILES, "rows that no file has")
    lab.repair(keep)
    lab.run(FILES)
    assert lab.column("V") == ["A", "b"]

    lab.sql("DELETE FROM T WHERE ID = '2'")
    lab.state("set", FILES, value=shlex.split(keep)[4])
    lab.run(FILES)
    assert lab.column("V") == ["A", "b"]


def test_restating_a_deduplicated_append_brings_back_no_older_version(lab):
    fields = MARKED | {"transform": {"deduplicate": {"keys": "ID", "order_by": "TS DESC"}}}
    lab.add((1, "old", 1), (2, "b", 1), (1, "new", 3), (1, "new", 3))
    lab.run(fields)
    lab.run(fields, restate=("2024-01-01", "2024-01-02"))
    lab.state("reset", fields)
    lab.run(fields)
    assert lab.column("V") == ["b", "new"]


def test_a_reset_finds_the_rows_from_before_a_column_was_added(lab):
    lab.add((1, "a", 1))
    lab.run(MARKED)
    lab.sql("ALTER TABLE SRC ADD COLUMN X INT", "UPDATE SRC SET X = 1", "INSERT INTO SRC SELECT 2, V, TS, 3 FROM SRC")
    lab.run(MARKED)
    lab.sql("INSERT INTO SRC SELECT ID, V, TS, 2 FROM SRC WHERE ID = 2")
    lab.state("reset", MARKED)
    lab.run(MARKED)
    assert lab.sf.rows(columns="ID, X") == [(1, None), (2, 2), (2, 3)]


@pytest.mark.parametrize("renamed", [False, True])
def test_the_rows_of_a_forgotten_feed_are_not_taken_for_changed_ones(lab, renamed):
    europe, america = (MARKED | {"filter_expression": f"V = '{region}'"} for region in ("EU", "US"))
    lab.add((1, "EU", 1), (2, "US", 1))
    lab.run(europe, "eu")
    lab.run(america, "us")
    lab.add((3, "EU", 1))
    if renamed:
        lab.sql("ALTER TABLE T RENAME TO T2")
        europe |= RENAMED
    else:
        lab.state("reset", america, "us")
    lab.state("adopt" if renamed else "reset", europe, "eu")
    lab.run(europe, "eu")
    assert lab.column(table="T2" if renamed else "T") == [1, 2, 3]


@pytest.mark.parametrize("type_", ["DECFLOAT", "VARCHAR"])
def test_a_quarantined_row_is_settled_when_its_key_has_another_type(lab, type_):
    lab.sql("CREATE OR REPLACE TABLE SRC AS SELECT 1000.50::NUMBER(9,2) AS ID, NULL::VARCHAR AS V")
    lab.run(UPSERT | QUARANTINE)
    lab.sql(
        f"CREATE OR REPLACE TABLE SRC AS SELECT ID::{type_} AS ID, 'corrected' AS V FROM SRC",
        "ALTER TABLE T DROP COLUMN ID",
        f"ALTER TABLE T ADD COLUMN ID {type_}",
    )
    lab.run(UPSERT | QUARANTINE)
    assert (waiting(lab, UPSERT), lab.column("V")) == (0, ["corrected"])


def test_a_dropped_tables_quarantine_goes_with_it(lab):
    lab.add((1, None, 1), (2, "b", 2))
    lab.run(MARKED | QUARANTINE)
    lab.sql("DROP TABLE T")
    lab.run(MARKED | QUARANTINE)
    lab.run(MARKED, replay_quarantine=True)
    assert (waiting(lab, MARKED), lab.column()) == (0, [1, 2])


def test_the_ledger_from_before_a_full_refresh_is_pruned_once_no_undo_needs_it(lab):
    def pruned():
        prune_snowflake_evidence(1, session=lab.sf.connection, targets=["commits", "loaded_files"])
        return lab.column('"commit_number"', f'{EVIDENCE}."cf_loaded_files"')

    lab.put("a.csv", "id\n1\n")
    lab.run(FILES)
    for expected, options in (([1, 2], {"full_refresh": True}), ([2], {})):
        lab.sf.server.advance_clock(timedelta(days=2))
        lab.run(FILES, **options)
        assert pruned() == expected
    assert lab.run(FILES)["metrics"]["rows_read"] == 0


def test_a_decfloat_watermark_takes_a_lookback_and_a_range_of_numbers(lab):
    fields = {"source": MARKED["source"] | {"watermark": {"column": "ID", "lookback": 1}}}
    lab.sql("CREATE OR REPLACE TABLE SRC (ID DECFLOAT)", "INSERT INTO SRC VALUES (9), (10.25)")
    lab.run(fields)
    lab.sql("INSERT INTO SRC VALUES (1), (9.5), (100)")
    lab.run(fields)
    assert lab.column("ID::FLOAT") == [9, 9.5, 10.25, 100]
    with pytest.raises(ContractError, match="ID holds numbers, so its range is two numbers"):
        lab.run(fields, restate=("2024-01-01", "2024-01-02"))
    lab.run(fields, restate=(0, 2))
    assert lab.column("ID::FLOAT") == [1, 9, 9.5, 10.25, 100]
