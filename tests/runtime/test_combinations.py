"""Where two features meet."""

import pytest

from airflow_provider_contractforge_snowflake import plan_snowflake_contract, run_snowflake_contract
from airflow_provider_contractforge_snowflake.errors import ContractError, QualityError, StateError
from airflow_provider_contractforge_snowflake.sql import fragments, wording
from tests.helpers import contract

UPSERT = {"mode": "upsert", "merge_keys": "id"}
HASH_DIFF = {"mode": "hash_diff_upsert", "merge_keys": "id", "hash_keys": "v"}
HISTORY = {
    "mode": "historical",
    "merge_keys": "id",
    "scd2_effective_from_column": "day",
    "scd2_late_arriving_policy": "apply",
    "scd2_apply_as_deletes": "FALSE",
}
DAYS = {"window": {"column": "day", "start": "2026-01-01", "end": "2026-01-03", "every": "1 day"}}
NO_B = {"on_quality_fail": "quarantine", "quality_rules": {"accepted_values": {"v": ["a", "c"]}}}


@pytest.fixture
def source(sf):
    sf.sql(
        "CREATE TABLE SRC (ID INT, V VARCHAR, TS INT, DAY DATE)",
        "INSERT INTO SRC VALUES (1, 'a', 20, '2026-01-01'), (2, 'a', 10, '2026-01-02')",
    )


def query(sql):
    return {"type": "sql", "query": sql}


def read(result):
    return result["metrics"]["rows_read"]


@pytest.mark.parametrize(
    ("sql", "volatile", "informative"),
    [
        ("current_balance * 2 + random + seq1", False, False),
        ("CURRENT_TIMESTAMP::DATE", True, False),
        ("DATEADD(day, -1, CURRENT_DATE())", True, False),
        ("current_role() || s.NEXTVAL || {{ param:run }}", True, False),
        ("ROW_NUMBER() OVER (ORDER BY id)", True, False),
        ("IFF(due < CURRENT_DATE, 'late', status)", True, True),
        ("COALESCE(x, SYSDATE())", True, True),
    ],
)
def test_which_columns_tell_only_of_the_run(sql, volatile, informative):
    whole = f"SELECT x AS x, x AS y FROM (SELECT {sql} AS x FROM t)"
    assert fragments.volatile_outputs(whole) == ({"X", "Y"} if volatile else set())
    assert fragments.informative_outputs(whole) == ({"X", "Y"} if informative else set())


@pytest.mark.parametrize(
    "mode",
    [
        {"mode": "hash_diff_upsert", "hash_strategy": "all_columns_except"},
        {"mode": "snapshot_reconcile_soft_delete"},
        {"mode": "historical", "extensions": {"snowflake": {"reviewed": ["HISTORICAL_POLICIES_UNDECLARED"]}}},
    ],
)
def test_a_column_that_mixes_data_with_a_clock_is_compared(sf, source, mode):
    status = "IFF(day > CURRENT_DATE + 9999, 'early', v)"
    declared = contract(
        source={**query("SELECT ID, V, DAY FROM SRC"), "read": {"source_complete": True}},
        transform={"derive": {"v": status, "at": "SYSDATE()", "later": "DATEADD(day, 1, at)"}},
        merge_keys="id",
        **mode,
    )
    sf.run(declared)
    sf.sql("UPDATE SRC SET V = 'b' WHERE ID = 1")
    assert sf.run(declared)["metrics"]["rows_written"] == 1


@pytest.mark.parametrize(
    ("sql", "picking"),
    [
        ("SELECT * FROM IDENTIFIER({{ param:a }})", {"a"}),
        ("WITH p AS (SELECT {{ param:a }} AS r) SELECT t.* FROM t JOIN p ON t.region = p.r", {"a"}),
        ("SELECT *, {{ param:a }} AS batch FROM t WHERE region LIKE '{{ param:b }}%'", {"b"}),
        ("SELECT * FROM t -- {{ param:a }}", set()),
    ],
)
def test_which_parameters_pick_rows(sql, picking):
    assert fragments.parameters_in(wording.row_selection(sql)) == picking


def test_a_row_changed_back_at_the_same_watermark_is_merged(sf, source):
    declared = contract(watermark_columns="ts", **UPSERT)
    sf.run(declared)
    for value in "bab":
        sf.sql(f"UPDATE SRC SET V = '{value}' WHERE ID = 1")
        assert read(sf.run(declared)) == 1
        assert sf.rows() == sf.rows("SRC")
    assert read(sf.run(declared)) == 0


def test_a_merge_sees_a_change_in_a_column_added_since_its_first_run(sf, source):
    declared = contract(watermark_columns="ts", **UPSERT)
    sf.run(declared)
    sf.sql("ALTER TABLE SRC ADD COLUMN N INT")
    sf.run(declared)
    sf.sql("UPDATE SRC SET N = 7 WHERE ID = 1")
    sf.run(declared)
    assert sf.rows() == sf.rows("SRC")


def test_a_late_row_does_not_replace_a_newer_one_that_changed_nothing(sf, source):
    declared = contract(source={"type": "table", "table": "SRC", "watermark": {"column": "ts", "lookback": 9}})
    for row in ("3, 'a', 20", "1, 'a', 25", "1, 'b', 22"):
        sf.sql(f"INSERT INTO SRC VALUES ({row}, NULL)")
        sf.run(declared | HASH_DIFF)
    assert sf.rows(columns="V") == [("a",)] * 3


def test_a_replayed_row_does_not_replace_a_newer_one_that_changed_nothing(sf, source):
    declared = contract(watermark_columns="ts", **HASH_DIFF)
    for value, time in (("a", 20), ("b", 21), ("a", 22)):
        sf.sql(f"UPDATE SRC SET V = '{value}', TS = {time} WHERE ID = 1")
        sf.run(declared | NO_B)
    sf.run(declared, replay_quarantine=True)
    assert sf.rows(columns="V") == [("a",)] * 2


def test_windows_on_another_column_keep_a_watermark_each(sf, source):
    declared = contract(watermark_columns="ts", execution=DAYS)
    assert read(sf.run(declared)) == 2
    sf.sql("INSERT INTO SRC VALUES (3, 'a', 10, '2026-01-02')")
    result = sf.run(declared)
    assert (read(result), result["metrics"]["watermark_current"]) == (1, "20")
    assert read(sf.run(contract(watermark_columns="ts"))) == 0
    assert sf.rows() == sf.rows("SRC")


def test_windows_added_to_a_contract_start_from_its_watermark(sf, source):
    sf.run(contract(watermark_columns="ts"))
    sf.sql("INSERT INTO SRC VALUES (3, 'a', 40, '2026-01-01'), (4, 'a', 30, '2026-01-02')")
    sf.run(contract(watermark_columns="ts", execution=DAYS))
    assert sf.rows() == sf.rows("SRC")


def test_a_catchup_on_another_column_needs_a_start():
    catchup = {"catchup": {"enabled": True, "column": "day", "end": "2026-01-03", "every": "1 day"}}
    plan = plan_snowflake_contract(contract(watermark_columns="ts", **UPSERT, execution=catchup))
    assert "CATCHUP_START_REQUIRED" in [finding.code for finding in plan.blockers]


def test_a_watermark_does_not_hide_a_streams_delete(sf):
    sf.sql("CREATE TABLE CHANGING (ID INT, TS INT)", "CREATE STREAM CHANGES ON TABLE CHANGING")
    stream = {"type": "stream", "table": "CHANGES", "read": {"apply_deletes": True}}
    reviewed = {"snowflake": {"reviewed": ["STREAM_SOURCE"]}}
    for change in ("INSERT INTO CHANGING VALUES (1, 1), (2, 2)", "DELETE FROM CHANGING WHERE ID = 1"):
        sf.sql(change)
        sf.run(contract(source=stream, watermark_columns="ts", extensions=reviewed, **UPSERT))
    assert sf.rows() == [(2, 2)]


def test_every_window_of_an_overwrite_gets_its_quarantined_rows_back_once(sf, source):
    sf.sql("INSERT INTO SRC SELECT ID + 2, 'b', TS, DAY FROM SRC")
    declared = contract(mode="overwrite", execution=DAYS)
    for _ in range(2):
        sf.run(declared | NO_B)
    sf.run(declared, replay_quarantine=True)
    assert sf.rows() == sf.rows("SRC")


def test_an_empty_run_does_not_make_a_quarantined_update_obsolete(sf, source):
    sf.run(contract(**UPSERT))
    for change in ("UPDATE SRC SET V = 'b'", "DELETE FROM SRC"):
        sf.sql(change)
        sf.run(contract(**UPSERT, **NO_B))
    sf.run(contract(**UPSERT), replay_quarantine=True)
    assert sf.rows(columns="V") == [("b",)] * 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"select_columns": ["id", "ts", "v"]}, {"select_columns": ["id", "ts", "day"]}),
        ({"_metadata": {"label": "silver/t"}}, {"_metadata": {"label": "silver/t"}, "source": "LAB.US.SRC"}),
        tuple(
            {
                "_metadata": {"label": f"silver/{number}"},
                "source": {"type": "table", "table": "SRC", "name": "orders"},
                "filter_expression": f"id = {number}",
            }
            for number in (1, 2)
        ),
    ],
)
def test_contracts_that_look_alike_never_share_a_watermark_unasked(sf, source, first, second):
    sf.sql("CREATE SCHEMA LAB.US", "CREATE TABLE LAB.US.SRC AS SELECT * FROM LAB.S.SRC", "USE SCHEMA LAB.S")
    sf.run(contract(watermark_columns="ts", **UPSERT, **first))
    other = contract(watermark_columns="ts", **UPSERT, **second)
    with pytest.raises(StateError, match="state_key"):
        sf.run(other)
    assert plan_snowflake_contract(other, session=sf.connection).changes[0]["change_type"] == "refused"


@pytest.mark.empty_account
def test_creating_the_evidence_schema_does_not_move_a_short_source_name(sf, source):
    with sf.server.connect(database=None, schema=None) as connection:
        for _ in range(2):
            run_snowflake_contract(contract=contract(source="SRC", **UPSERT), session=connection)
    assert sf.rows() == sf.rows("SRC")


def test_a_window_whose_idempotency_key_lacks_a_parameter_says_so(sf, source):
    with pytest.raises(ContractError, match="param:day"):
        sf.run(contract(execution=DAYS, idempotency_key="{{ param:day }}"))


def test_a_strict_schema_policy_does_not_stop_a_replay(sf):
    sf.sql("CREATE TABLE SRC (N NUMBER(9,2), V VARCHAR, OLD INT)", "INSERT INTO SRC VALUES (1.5, 'b', 1)")
    for _ in range(2):
        sf.run(contract(schema_policy="strict", **NO_B))
    sf.sql("ALTER TABLE T DROP COLUMN OLD", "ALTER TABLE T ADD COLUMN NEW INT")
    sf.run(contract(schema_policy="strict"), replay_quarantine=True)
    assert sf.rows() == [(1.5, "b", None)] * 2


def test_a_load_time_opens_no_version_in_a_replay(sf, source):
    declared = contract(select_columns=["id", "v", "day"], transform={"derive": {"at": "SYSDATE()"}}, **HISTORY)
    sf.run(declared)
    sf.sql("UPDATE SRC SET DAY = '2026-01-05'")
    sf.run(declared | {"on_quality_fail": "quarantine", "quality_rules": {"accepted_values": {"v": "z"}}})
    assert read(sf.run(declared, replay_quarantine=True)) == 2
    assert len(sf.rows()) == 2


def test_a_new_column_does_not_make_recorded_events_late(sf, source):
    declared = contract(**HISTORY | {"scd2_late_arriving_policy": "reject", "scd2_sequence_by": "ts"})
    sf.run(declared)
    sf.sql("ALTER TABLE SRC ADD COLUMN N INT DEFAULT 7")
    assert [sf.run(declared)["metrics"]["rows_written"] for _ in range(2)] == [0, 0]
    sf.sql("UPDATE SRC SET V = 'b'")
    with pytest.raises(QualityError, match="late policy is reject"):
        sf.run(declared)


@pytest.mark.parametrize(("policy", "sequence"), [("ignore", "ts"), ("reject", "ts"), ("apply", None)])
def test_a_streams_delete_is_never_late_and_nor_is_the_keys_return(sf, policy, sequence):
    sf.sql("CREATE TABLE SRC (ID INT, V VARCHAR, DAY TIMESTAMP_NTZ, TS INT)", "CREATE STREAM CHANGES ON TABLE SRC")
    declared = contract(
        source={"type": "stream", "table": "CHANGES", "read": {"apply_deletes": True}},
        extensions={"snowflake": {"reviewed": ["STREAM_SOURCE"]}},
        **HISTORY | {"scd2_late_arriving_policy": policy, "scd2_sequence_by": sequence},
    )

    def after(change):
        sf.sql(change)
        sf.run(declared)
        return sf.sql("SELECT V, IS_CURRENT, CHANGED_COLUMNS = 'DELETE' FROM T ORDER BY VALID_FROM")

    restore, deleted = "INSERT INTO SRC VALUES (1, 'a', '2020-01-01', 1)", ("a", False, True)
    after(restore)
    assert after("DELETE FROM SRC") == [deleted]
    assert after(restore) == [deleted, ("a", True, None)]
    changed = after("UPDATE SRC SET V = 'b', DAY = '2020-01-02', TS = 2")
    assert changed == [deleted, ("a", False, False), ("b", True, None)]


@pytest.mark.parametrize("policy", ["ignore", "reject"])
def test_a_replayed_event_is_not_late_and_undoes_no_correction(sf, policy):
    sf.sql("CREATE TABLE SRC (ID INT, V VARCHAR, DAY DATE)")
    declared = contract(**HISTORY | {"scd2_late_arriving_policy": policy, "scd2_sequence_by": "day"})
    for rows in ("(1, 'b', '2026-01-01'), (2, 'b', '2026-01-01')", "(1, 'a', '2026-01-02'), (2, 'c', '2026-01-01')"):
        sf.sql("DELETE FROM SRC", f"INSERT INTO SRC VALUES {rows}")
        sf.run(declared | NO_B)
    sf.run(declared, replay_quarantine=True)
    assert sf.rows(columns="ID, DAY(VALID_FROM), V") == [(1, 1, "b"), (1, 2, "a"), (2, 1, "c")]


def test_a_window_does_not_hide_a_null_watermark(sf, source):
    sf.sql("UPDATE SRC SET DAY = NULL WHERE ID = 2")
    with pytest.raises(QualityError, match="NULL in the watermark"):
        sf.run(contract(watermark_columns="day", execution=DAYS))
