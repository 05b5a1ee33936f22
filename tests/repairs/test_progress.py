"""Edits and mishaps: a run gives the right rows, or stops and names the command that does."""

import pytest

from airflow_provider_contractforge_snowflake import list_snowflake_quarantine, plan_snowflake_contract
from airflow_provider_contractforge_snowflake.errors import QualityError
from tests.repairs.fields import CSV, FILES, HISTORY, MARKED, QUARANTINE, RENAMED, UPSERT, settings

MISHAPS = {
    "truncated": (["TRUNCATE TABLE T"], "emptied"),
    "restored": (["ALTER TABLE T SWAP WITH BACKUP"], "replaced"),
    "rebuilt": (["CREATE OR REPLACE TABLE T AS SELECT * FROM SRC"], "replaced"),
}


def two_loads(lab, fields):
    lab.add((1, "a", 1))
    lab.run(fields)
    lab.sql("CREATE TABLE BACKUP CLONE T")
    lab.add((2, "b", 2))
    lab.run(fields)
    lab.add((3, "c", 2))


@pytest.mark.parametrize("choice", [0, -1])
@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_stops_an_append_and_the_named_command_repairs_it(lab, mishap, choice):
    two_loads(lab, MARKED)
    statements, message = MISHAPS[mishap]
    lab.sql(*statements)
    (change,) = plan_snowflake_contract(lab.file(MARKED), session=lab.sf.connection).changes
    repairs = lab.stops(MARKED, message)
    assert repairs[choice] in change["message"]
    assert lab.state("show", MARKED)["repairs"] == repairs
    lab.repair(repairs[choice])
    lab.run(MARKED)
    assert lab.column() == [1, 2, 3]


@pytest.mark.parametrize(
    ("fields", "statement"),
    [
        (MARKED, "DROP TABLE T"),
        (MARKED, "CREATE OR REPLACE TABLE T LIKE SRC"),
        (MARKED | UPSERT, "ALTER TABLE T SWAP WITH BACKUP"),
    ],
)
def test_a_run_starts_over_where_that_is_right(lab, fields, statement):
    two_loads(lab, fields)
    lab.sql(statement)
    lab.run(fields)
    assert lab.column() == [1, 2, 3]


def test_a_table_that_others_empty(lab):
    fields = MARKED | settings(emptied_by_others=True)
    two_loads(lab, fields)
    lab.sql("TRUNCATE TABLE T")
    lab.run(fields)
    assert lab.column() == [3]


def test_a_renamed_table(lab):
    two_loads(lab, MARKED)
    lab.sql("ALTER TABLE T RENAME TO T2")
    (command,) = lab.stops(MARKED | RENAMED, "no progress accounts for", table="T2")
    assert "state move" in command
    lab.repair(command)
    lab.run(MARKED | RENAMED)
    assert lab.column(table="T2") == [1, 2, 3]


def test_from_overwrite_to_incremental(lab):
    two_loads(lab, {"mode": "overwrite"})
    lab.repair(lab.stops(MARKED, "no progress accounts for")[0])
    lab.run(MARKED)
    assert lab.column() == [1, 2, 3]


@pytest.mark.parametrize(("on_change", "expected"), [("stop", [1, 2, 3]), ("refresh", [1, 2, 3]), ("continue", [2, 3])])
def test_an_edited_filter(lab, on_change, expected):
    lab.add((1, "US", 1), (2, "EU", 2))
    lab.run(MARKED | {"filter_expression": "V = 'EU'"})
    lab.add((3, "US", 3))
    wider = MARKED | {"filter_expression": "V IN ('EU', 'US')"} | settings(on_change=on_change)
    if on_change == "stop":
        lab.repair(lab.stops(wider, "picks other rows")[0])
    lab.run(wider)
    lab.run(wider)
    assert lab.column() == expected


def test_a_contract_that_is_renamed_and_edited_at_once_does_not_double(lab):
    two_loads(lab, MARKED)
    lab.stops(MARKED | {"filter_expression": "ID > 0"}, "already holds 2 of its rows", name="new")
    lab.run(MARKED, name="new")
    assert lab.column() == [1, 2, 3]


def test_each_value_of_a_parameter_has_its_own_watermark(lab):
    lab.add((1, "EU", 9), (2, "US", 1))
    for region in ("EU", "US", "EU"):
        lab.run(MARKED | {"filter_expression": "V = {{ param:region }}"}, parameters={"region": region})
    assert lab.column() == [1, 2]


@pytest.mark.parametrize(("value", "expected"), [("typo", [1, 2, 3]), (None, [1, 3])])
def test_a_row_in_the_future_does_not_end_the_loading(lab, value, expected):
    lab.add((1, "a", 1), (2, value, "2204-01-01"))
    lab.run(MARKED | QUARANTINE)
    lab.add((3, "c", 2))
    lab.run(MARKED | QUARANTINE)
    assert lab.column() == expected
    assert len(lab.sf.evidence("quarantine", "record_ref")) == 3 - len(expected)


def test_a_row_in_the_future_can_be_corrected(lab):
    lab.add((1, "a", 1), (2, "typo", "2204-01-01"))
    fields = MARKED | UPSERT | {"source": {**MARKED["source"], "watermark": {"column": "TS", "lookback": "1 day"}}}
    lab.run(fields)
    lab.sql("UPDATE SRC SET V = 'b', TS = '2024-01-02' WHERE ID = 2")
    lab.run(fields)
    assert lab.column("V") == ["a", "b"]


def test_numbers_in_text_pass_nine(lab):
    fields = {"source": {**CSV, "watermark": {"column": "id"}}}
    lab.put("a.csv", "id,v\n8,a\n9,b\n")
    lab.run(fields)
    lab.put("b.csv", "id,v\n10,c\n11,d\n")
    lab.run(fields)
    assert lab.column("ID::INT") == [8, 9, 10, 11]
    lab.put("c.csv", "id,v\nx,e\n")
    lab.stops(fields, "it is other text")


def test_a_new_file_is_read_whole_behind_a_watermark(lab):
    fields = FILES | {"source": {**FILES["source"], "watermark": {"column": "ts"}}}
    for name, row in (("a.csv", "1,2024-01-09"), ("b.csv", "2,2024-01-01")):
        lab.put(name, f"id,ts\n{row}\n")
        lab.run(fields)
    assert lab.column() == ["1", "2"]


def test_changed_rows_at_the_watermark_need_a_unique_key(lab):
    lab.add((1, "a", 1))
    lab.run(MARKED)
    lab.sql("UPDATE SRC SET V = 'changed'")
    lab.add((2, "b", 1))
    lab.stops(MARKED, "unique_key")
    lab.run(MARKED | {"quality_rules": {"unique_key": ["ID"]}})
    assert lab.sf.rows(columns="ID, V") == [(1, "a"), (2, "b")]


def test_an_upsert_does_not_rewrite_a_history(lab):
    lab.add((1, "a", 1), (1, "b", 2))
    lab.run(HISTORY)
    lab.sql("DELETE FROM SRC WHERE V = 'a'")
    lab.stops(UPSERT, "is a history")


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (["ID", "V"], {"merge_keys": ["ID"]}, "several rows"),
        (["V"], {"merge_keys": ["V", "R"], "transform": {"derive": {"R": "'EU'"}}}, "lacks a column"),
    ],
)
def test_merge_keys_that_the_rows_cannot_serve(lab, before, after, message):
    lab.add((1, "a", 1), (1, "b", 1))
    lab.run(UPSERT | {"merge_keys": before})
    lab.sql("DELETE FROM SRC WHERE V = 'a'")
    lab.repair(lab.stops(UPSERT | after, message)[0])
    lab.run(UPSERT | after)
    assert lab.column("V") == ["b"]


def test_an_empty_batch_empties_a_table_only_where_it_may(lab):
    lab.add((1, "a", 1))
    lab.run({"mode": "overwrite"})
    lab.sql("DELETE FROM SRC")
    with pytest.raises(QualityError, match="allow_empty_overwrite"):
        lab.run({"mode": "overwrite"})
    assert lab.column() == [1]
    metrics = lab.run({"mode": "overwrite", **settings(allow_empty_overwrite=True)})["metrics"]
    assert (lab.column(), metrics["rows_deleted"], metrics["rows_affected"]) == ([], 1, 1)


@pytest.mark.parametrize("fields", [UPSERT, UPSERT | MARKED])
def test_a_later_version_settles_a_quarantined_one(lab, fields):
    lab.add((1, None, 1), (2, None, 1))
    lab.run(fields | QUARANTINE)
    lab.sql("DELETE FROM SRC")
    lab.add((1, "newer", 2))
    lab.run(fields | QUARANTINE)
    assert list_snowflake_quarantine(lab.file(fields), session=lab.sf.connection)["rows"] == 1
    lab.run(fields, replay_quarantine=True)
    assert lab.sf.rows(columns="ID, V") == [(1, "newer"), (2, None)]


def test_a_replay_does_not_bring_back_a_deleted_key(lab):
    lab.sql("CREATE STREAM STR ON TABLE SRC")
    fields = UPSERT | settings(reviewed=["STREAM_SOURCE"])
    fields["source"] = {"type": "stream", "table": "LAB.S.STR", "read": {"apply_deletes": True}}
    lab.add((1, None, 1), (2, "b", 1))
    lab.run(fields | QUARANTINE)
    lab.sql("DELETE FROM SRC WHERE ID = 1")
    lab.run(fields | QUARANTINE)
    lab.run(fields, replay_quarantine=True)
    assert lab.column() == [2]
