"""A history that other hands have written or pruned."""

import io

import pytest

from airflow_provider_contractforge_snowflake import manage_snowflake_state
from airflow_provider_contractforge_snowflake.errors import ContractError, SchemaError
from airflow_provider_contractforge_snowflake.session import Session
from tests.helpers import EVIDENCE, contract
from tests.repairs.fields import FILES, HISTORY
from tests.runtime.test_history import DELETE, WINDOWS, history, load, model

EVENTS = [(1, 1, "A"), (1, 2, "B"), (1, 3, "B"), (1, 4, "C"), (2, 1, "X"), (2, 3, "X")]


def stored_values(sf, key):
    ((_, name, *_),) = sf.sql(f"SHOW TABLES LIKE 'cf_events%' IN SCHEMA {EVIDENCE}")
    return {value for (value,) in sf.sql(f'SELECT V FROM {EVIDENCE}."{name}" WHERE ID = {key}')}


@pytest.mark.parametrize(
    ("change", "left"),
    [
        (["DELETE FROM T WHERE ID = 1"], []),
        (["DELETE FROM T WHERE V = 'A'"], [(1, 2, "B"), (1, 4, "C")]),
        (["DELETE FROM T WHERE V = 'B'"], [(1, 1, "A"), (1, 2, DELETE), (1, 4, "C")]),
        (["DELETE FROM T WHERE V = 'C'", "UPDATE T SET VALID_TO = NULL, IS_CURRENT = TRUE WHERE V = 'B'"], EVENTS[:2]),
        (["UPDATE T SET V = 'Z' WHERE V = 'A'"], [(1, 1, "Z"), (1, 2, "B"), (1, 4, "C")]),
    ],
)
def test_deleted_versions_leave_the_events_with_the_next_run_and_do_not_come_back(sf, change, left):
    load(sf, EVENTS)
    sf.sql(*change)

    load(sf, [(2, 2, "Y")])
    assert stored_values(sf, 1) == {value for *_, value in left} - {DELETE}

    load(sf, [(1, 6, "C")])
    assert sf.rows(columns=WINDOWS) == model([*left, (1, 6, "C"), *EVENTS[4:], (2, 2, "Y")])


def test_as_many_rows_inserted_as_deleted_are_noticed_also_after_a_command(sf):
    load(sf, EVENTS)
    sf.sql("UPDATE T SET ID = 3 WHERE ID = 2")
    manage_snowflake_state("reset", history(), session=sf.connection)
    load(sf, [(3, 5, "Y")])
    assert stored_values(sf, 2) == set()
    assert sf.rows(columns=WINDOWS) == model([*EVENTS[:4], (3, 1, "X"), (3, 5, "Y")])


def test_a_run_with_no_new_file_erases_events_too(sf):
    sf.sql("CREATE STAGE ST")
    Session(sf.connection).put(io.BytesIO(b"ID,TS,V\n1,2024-01-01,a\n2,2024-01-01,b\n"), "@ST/in/a.csv")
    files = contract(**FILES, **HISTORY, transform={"cast": {"TS": "date"}}, quality_rules={"min_rows": 1})
    sf.run(files)
    sf.sql("DELETE FROM T WHERE ID = 1")
    sf.run(files)
    assert (stored_values(sf, 1), stored_values(sf, 2)) == (set(), {"b"})


def test_a_new_mask_is_no_edit(sf):
    load(sf, EVENTS)
    sf.sql(
        "CREATE MASKING POLICY HIDE AS (V VARCHAR) RETURNS VARCHAR -> '***'",
        "ALTER TABLE T MODIFY COLUMN V SET MASKING POLICY HIDE",
    )
    load(sf, [(2, 5, DELETE)])
    sf.sql("ALTER MASKING POLICY HIDE SET BODY -> V")
    assert stored_values(sf, 1) == {"A", "B", "C"}


def test_a_key_that_changes_right_after_it_was_deleted_starts_anew(sf):
    load(sf, [*EVENTS[:2], (1, 3, DELETE)])
    sf.sql("DELETE FROM T")
    load(sf, [(1, 6, "D")])
    assert (sf.rows(columns=WINDOWS), stored_values(sf, 1)) == ([(1, 6, None, "D", True)], {"D"})


def named(columns, **fields):
    settings = {"history_columns": columns, "reviewed": ["HISTORICAL_POLICIES_UNDECLARED"]}
    return history(extensions={"snowflake": settings}, **fields)


DBT = {"valid_from": "dbt_valid_from", "valid_to": "dbt_valid_to", "updated_at": "dbt_updated_at"}
DBT |= {"version_id": "dbt_scd_id", "is_current": None, "row_hash": False, "changed_columns": False}


@pytest.fixture
def snapshot(sf):
    """As dbt leaves it: key 1 has a version that changed nothing, key 2 was deleted and came back, key 3 is gone."""
    versions = [(1, "A", 1, 2), (1, "A", 2, None), (2, "X", 1, 2), (2, "X", 4, None), (3, "P", 1, 3)]
    rows = ", ".join(f"({key}, '{value}', {start}, {end or 'NULL'})" for key, value, start, end in versions)
    sf.sql(
        "CREATE TABLE T (ID INT, AT DATE, V VARCHAR, DBT_SCD_ID VARCHAR(32), DBT_UPDATED_AT TIMESTAMP_NTZ, "
        "DBT_VALID_FROM TIMESTAMP_NTZ, DBT_VALID_TO TIMESTAMP_NTZ)",
        "INSERT INTO T SELECT ID, S, V, MD5(ID || '|' || S), S, S, E FROM (SELECT $1 AS ID, $2 AS V, "
        f"DATE_FROM_PARTS(2026, 1, $3) AS S, DATE_FROM_PARTS(2026, 1, $4) AS E FROM VALUES {rows})",
    )
    return versions


@pytest.mark.parametrize("columns", ["dbt", DBT])
def test_a_dbt_snapshot_is_taken_over_and_keeps_its_columns(sf, snapshot, columns):
    before, types = sf.rows(), sf.types()
    assert load(sf, [(1, 2, "A"), (2, 4, "X")], named(columns))["rows_affected"] == 0
    assert sf.rows() == before

    load(sf, [(1, 5, "B"), (2, 6, DELETE), (3, 7, "P"), (4, 7, "N")], named(columns))

    assert sf.types() == types
    assert sf.rows(columns="ID, V, DAY(DBT_VALID_FROM), DAY(DBT_VALID_TO)") == [
        (1, "A", 1, 2),
        (1, "A", 2, 5),
        (1, "B", 5, None),
        (2, "X", 1, 2),
        (2, "X", 4, 6),
        (3, "P", 1, 3),
        (3, "P", 7, None),
        (4, "N", 7, None),
    ]
    assert sf.sql("SELECT COUNT(DISTINCT DBT_SCD_ID), COUNT_IF(DBT_UPDATED_AT = DBT_VALID_FROM) FROM T") == [(8, 8)]
    assert {row[3] for row in before} < {value for (value,) in sf.rows(columns="DBT_SCD_ID")}


def test_a_snapshot_of_checked_columns_goes_on_and_can_gain_a_current_flag(sf, snapshot):
    declared = named(DBT | {"is_current": "latest"}, scd2_effective_from_column=None, scd2_change_columns=["v"])
    load(sf, [(1, 9, "A"), (2, 9, "Y")], declared)
    assert sf.sql("SELECT ID, V, AT = '2026-01-09' FROM T WHERE LATEST ORDER BY 1") == [(1, "A", False), (2, "Y", True)]
    assert sf.sql("SELECT COUNT(*), COUNT_IF(LATEST = (DBT_VALID_TO IS NULL)) FROM T") == [(6, 6)]


def test_wrong_names_are_refused(sf, snapshot):
    with pytest.raises(SchemaError, match="history_columns"):
        load(sf, [(1, 5, "B")])
    with pytest.raises(ContractError, match="same name"):
        load(sf, [(1, 5, "B")], named({"valid_from": "valid_to"}))
