"""state show, set, reset, adopt and move."""

import json

import pytest

from airflow_provider_contractforge_snowflake import list_snowflake_quarantine
from airflow_provider_contractforge_snowflake.errors import ContractError, StateError
from tests.repairs.fields import CSV, FILES, HISTORY, MARKED, QUARANTINE, RENAMED, UPSERT


def test_show(lab):
    assert lab.state("show", MARKED)["feeds"] == []
    lab.add((1, "a", 1))
    lab.run(MARKED)
    shown = json.loads(lab.command("state", "show", lab.file(MARKED), "--json").stdout)
    (feed,) = shown["feeds"]
    assert (feed["watermark"][:10], feed["own"], shown["table_rows"], shown["stop"]) == ("2024-01-01", True, 1, None)
    assert "2024-01-01" in lab.command("state", "show", lab.file(MARKED)).stdout


def test_set_back_loads_what_was_missed_and_doubles_nothing(lab):
    lab.add((1, "a", 2), (2, "b", 5))
    lab.run(MARKED)
    lab.add((3, "late", 3), (4, "too old", 1))
    lab.command("state", "set", lab.file(MARKED), "2024-01-02")
    lab.run(MARKED)
    assert lab.column() == [1, 2, 3]
    for value, message in (("2204-01-01", "in the future"), ("soon", "is not a TIMESTAMP")):
        with pytest.raises(ContractError, match=message):
            lab.state("set", MARKED, value=value)


def test_a_dry_run_a_retry_and_an_undo(lab, undo):
    lab.add((1, "a", 5))
    lab.run(MARKED)
    lab.add((2, "late", 1))
    before = lab.state("show", MARKED)
    assert lab.state("reset", MARKED, dry_run=True)["status"] == "DRY_RUN"
    assert lab.state("show", MARKED) == before
    first = lab.state("reset", MARKED, run_id="first")
    undo("first")
    assert (first["after"]["watermark"], lab.state("show", MARKED)["feeds"]) == (None, before["feeds"])
    second = lab.state("reset", MARKED, run_id="second")
    lab.run(MARKED)
    assert lab.state("reset", MARKED, run_id="second") == second
    assert (lab.column(), lab.state("show", MARKED)["feeds"][0]["watermark"][:10]) == ([1, 2], "2024-01-05")


@pytest.mark.parametrize("fields", [MARKED, MARKED | UPSERT])
def test_adopt_goes_on_from_the_tables_own_rows(lab, fields):
    lab.add((1, "a", 1), (2, "b", 2), (9, "typo", "2204-01-01"))
    lab.sql("CREATE TABLE T AS SELECT * FROM SRC", "UPDATE SRC SET V = 'not read' WHERE ID = 1")
    lab.add((3, "c", 2), (4, "d", 3))
    assert lab.state("adopt", fields)["after"]["watermark"].startswith("2024-01-02")
    lab.run(fields)
    assert lab.column("V") == ["a", "b", "c", "d", "typo"]


def test_adopt_orders_text_as_numbers(lab):
    fields = {"source": {**CSV, "watermark": {"column": "id"}}}
    lab.sql("CREATE TABLE T (ID VARCHAR)", "INSERT INTO T VALUES ('9'), ('10')")
    lab.put("a.csv", "id\n9\n10\n11\n")
    assert lab.state("adopt", fields)["after"]["watermark"] == "10"
    lab.run(fields)
    assert lab.column("ID::INT") == [9, 10, 11]


def test_adopt_takes_the_staged_files_as_loaded(lab):
    lab.sql("CREATE TABLE T AS SELECT '1' AS ID")
    lab.put("a.csv", "id\n1\n")
    lab.repair(lab.stops(FILES, "no progress accounts for")[0])
    lab.put("b.csv", "id\n2\n")
    lab.run(FILES)
    assert lab.column() == ["1", "2"]


def test_move_carries_files_and_quarantine(lab):
    lab.put("a.csv", "id,v\n1,a\n2,\n")
    lab.run(FILES | QUARANTINE)
    lab.sql("CREATE TABLE T2 CLONE T")
    with pytest.raises(StateError, match="is not the table"):
        lab.state("move", FILES | RENAMED, from_table="T")
    lab.sql("DROP TABLE T2", "ALTER TABLE T RENAME TO T2")
    lab.state("move", FILES | RENAMED, from_table="T")
    lab.put("b.csv", "id,v\n3,c\n")
    lab.run(FILES | RENAMED)
    lab.run(FILES | RENAMED, replay_quarantine=True)
    assert lab.column(table="T2") == ["1", "2", "3"]


def test_a_moved_history_keeps_its_events_when_the_old_name_is_used_again(lab):
    fields = HISTORY
    lab.add((1, "a", 1), (1, "a", 3))
    lab.run(fields)
    lab.sql("ALTER TABLE T RENAME TO T2", "DELETE FROM SRC")
    lab.state("move", fields | RENAMED, from_table="LAB.S.T")
    lab.add((1, "b", 2))
    lab.run(fields)
    lab.run(fields | RENAMED)
    assert lab.sql("SELECT V FROM T2 ORDER BY VALID_FROM") == [("a",), ("b",), ("a",)]


@pytest.mark.parametrize("loaded", [True, False])
def test_set_keeps_the_order_of_a_text_column(lab, loaded):
    fields = {"source": MARKED["source"] | {"watermark": {"column": "V"}}}
    lab.add((1, "9", 1))
    if loaded:
        lab.run(fields)
    else:
        lab.sql("CREATE TABLE T AS SELECT * FROM SRC")
    with pytest.raises(ContractError, match="is not a number"):
        lab.state("set", fields, value="abc")
    lab.state("set", fields, value="9")
    lab.add((2, "10", 1))
    lab.run(fields)
    assert lab.column() == [1, 2]


def test_adopt_does_not_take_new_files_as_loaded(lab):
    lab.put("a.csv", "id\n1\n")
    lab.run(FILES)
    lab.put("b.csv", "id\n2\n")
    lab.put("c.csv", "id\n3\n")
    lab.sql("CREATE OR REPLACE TABLE T AS SELECT ID FROM T UNION ALL SELECT '2'")
    adopt, refresh = lab.stops(FILES, "has been replaced")
    assert "--full-refresh" in refresh
    lab.repair(adopt)
    lab.run(FILES)
    assert lab.column() == ["1", "2", "3"]
    lab.put("d.csv", "id\n3\n")
    lab.run(FILES)
    assert lab.column() == ["1", "2", "3", "3"]


def test_a_redacted_row_is_settled_when_it_is_loaded_again(lab):
    private = MARKED | {"annotations": {"columns": {"V": {"pii": {"type": "email", "sensitivity": "restricted"}}}}}
    lab.add((1, "a", 2), (2, "b", 1))
    lab.run(private | QUARANTINE | {"quality_rules": {"accepted_values": {"V": ["a"]}}})
    lab.state("reset", private)
    lab.run(private)
    assert lab.column() == [1, 2]
    assert list_snowflake_quarantine(lab.file(private), session=lab.sf.connection)["rows"] == 0
