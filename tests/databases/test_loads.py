"""Whole and incremental loads: what is asked of the source, and what is sent to Snowflake."""

from datetime import UTC, datetime

import pytest

from airflow_provider_contractforge_snowflake import manage_snowflake_state, plan_snowflake_contract, undo_snowflake_run
from airflow_provider_contractforge_snowflake.errors import ProgressError, QualityError, StateError
from airflow_provider_contractforge_snowflake.sources.database import landing
from tests.databases.servers import PASSWORD

UPSERT = {"mode": "upsert", "merge_keys": ["id"]}
BY_TIME = {"watermark": {"column": "changed"}}


def orders(shop, *rows):
    time = "DATETIME(6)" if shop.type == "mariadb" else "TIMESTAMP"
    shop.sql(f"CREATE TABLE orders (id INT, status VARCHAR(9), changed {time})")
    add(shop, *rows)


def add(shop, *rows):
    """Each row is an id, a status and a day of January."""
    values = ", ".join(f"({id_}, '{status}', '2024-01-{day:02} 10:00:00.123456')" for id_, status, day in rows)
    shop.sql(f"INSERT INTO orders VALUES {values}")


def fetched(result):
    return result["metrics"]["source"]["rows_fetched"]


def test_a_watermark_is_pushed_down_and_nothing_new_costs_three_statements(shop):
    orders(shop, (1, "open", 1), (2, "open", 2), (3, "open", 3))
    assert fetched(shop.load(BY_TIME, **UPSERT)) == 3
    shop.sql("UPDATE orders SET status = 'paid', changed = '2024-01-04 00:00:00' WHERE id = 1")
    with shop.sf.watching() as sent:
        assert fetched(shop.load(BY_TIME, **UPSERT)) == 2
    assert len(sent) == 14
    with shop.sf.watching() as sent:
        idle = shop.load(BY_TIME, **UPSERT)
    assert sorted(sql.split()[0] for sql in sent) == ["DESC", "INSERT", "SELECT"]
    assert (idle["status"], idle["metrics"]["watermark_current"]) == ("SUCCESS", "2024-01-04 00:00:00")
    # A change that keeps the watermark's value, and a late row with that value.
    shop.sql("UPDATE orders SET status = 'sent' WHERE id = 1")
    shop.load(BY_TIME, **UPSERT)
    shop.sql("INSERT INTO orders VALUES (4, 'late', '2024-01-04 00:00:00')")
    assert shop.load(BY_TIME, **UPSERT)["metrics"]["rows_written"] == 1
    assert shop.sf.rows("T", "ID, STATUS") == [(1, "sent"), (2, "open"), (3, "open"), (4, "late")]
    shop.sql("INSERT INTO orders VALUES (5, 'open', NULL)")
    with pytest.raises(QualityError, match="NULL in the watermark"):
        shop.load(BY_TIME, **UPSERT)
    assert not shop.sf.sql("SHOW TABLES LIKE 'CF_LANDING%' IN DATABASE CONTRACTFORGE")


def test_an_append_with_a_lookback_loads_each_row_once(sqlite):
    source = {"watermark": {"column": "changed", "lookback": "2 days"}}
    orders(sqlite, (1, "a", 1), (2, "a", 4), (3, "a", 5))
    sqlite.load(source)
    with sqlite.sf.watching() as sent:
        assert fetched(sqlite.load(source)) == 2
    add(sqlite, (4, "late", 4))
    sqlite.load(source)
    sqlite.load(source)
    assert (sqlite.sf.rows("T", "ID"), len(sent)) == ([(1,), (2,), (3,), (4,)], 3)


def test_nothing_new_is_never_taken_for_granted_after_a_repair_or_a_mishap(sqlite):
    orders(sqlite, (1, "a", 1), (2, "a", 2))
    contract, sf = sqlite.contract(BY_TIME, **UPSERT), sqlite.sf
    sqlite.run(contract)
    add(sqlite, (3, "a", 3))
    second, idle = sqlite.run(contract), sqlite.run(contract, run_id="idle")
    assert sqlite.run(contract, run_id="idle") == idle
    with pytest.raises(StateError, match="found nothing new"):
        undo_snowflake_run("idle", session=sf.connection)
    undo_snowflake_run(second["run_id"], session=sf.connection)
    assert sqlite.run(contract)["metrics"]["rows_written"] == 1
    sf.sql("TRUNCATE TABLE T")
    with pytest.raises(ProgressError, match="emptied"):
        sqlite.run(contract)
    manage_snowflake_state("reset", contract, session=sf.connection)
    assert sqlite.run(contract)["metrics"]["rows_written"] == 3
    sf.sql("DROP TABLE T")
    assert sqlite.run(contract)["metrics"]["rows_written"] == 3
    add(sqlite, (4, "a", 4))
    sqlite.run(contract | {"quality_rules": {"min_rows": 1}})
    with pytest.raises(QualityError, match="min_rows"):
        sqlite.run(contract | {"quality_rules": {"min_rows": 1}})
    sqlite.sql("DELETE FROM orders WHERE id = 4")
    sqlite.sql("UPDATE orders SET status = 'b'")
    assert fetched(sqlite.run(contract, restate=("2024-01-01", "2024-01-02"))) == 1
    assert sf.rows("T", "ID, STATUS") == [(1, "b"), (2, "a"), (3, "a"), (4, "a")]
    assert fetched(sqlite.run(contract, full_refresh=True)) == 3
    assert sf.rows("T", "ID, STATUS") == [(1, "b"), (2, "b"), (3, "b")]


def test_only_another_table_or_database_is_an_edit(postgres):
    orders(postgres, (1, "a", 1))
    postgres.sql("CREATE TABLE returns AS SELECT * FROM orders")
    postgres.load(BY_TIME)
    same = {"table": "ORDERS", "url": f"{postgres.url}?sslmode=disable", "read": {"fetchsize": 5}}
    assert postgres.load(BY_TIME | same)["metrics"]["rows_written"] == 0
    for edit in ({"table": "returns"}, {"url": postgres.url.replace("/shop", "/other")}):
        with pytest.raises(ProgressError, match="now picks other rows"):
            postgres.load(BY_TIME | edit)


def test_a_watermark_that_snowflake_computes_or_orders_is_not_pushed_down(sqlite):
    sqlite.sql("CREATE TABLE orders (id TEXT, n INT)", "INSERT INTO orders VALUES ('8', 8), ('9', 9)")
    contracts = [
        sqlite.contract(watermark_columns=["id"]),
        sqlite.contract(watermark_columns=["n"], transform={"derive": {"n": "n * 100"}}),
        sqlite.contract(watermark_columns=["n"], transform={"derive": {"total": "SUM(n) OVER (ORDER BY n)"}}),
        sqlite.contract(watermark_columns=["m"], column_mapping={"n": "m"}),
    ]
    contracts = [one | {"target": {"table": f"T{index}"}} for index, one in enumerate(contracts)]
    for one in contracts:
        sqlite.run(one)
    sqlite.sql("INSERT INTO orders VALUES ('10', 10)")
    results = [sqlite.run(one) for one in contracts]
    assert [(fetched(one), one["metrics"]["rows_written"]) for one in results] == [(3, 1), (3, 1), (3, 1), (2, 1)]
    assert sqlite.sf.rows("T2", "TOTAL") == [(8,), (17,), (27,)]


def test_a_querys_parameters_stay_values(shop):
    orders(shop, (1, "a%", 1), (2, "it''s", 2), (3, "b", 3))
    query = """SELECT id FROM orders -- {{ param:nothing }}
        WHERE status LIKE 'a%' AND id = {{ param:id }} OR status = '{{ param:status }}' OR changed > {{ param:at }};"""
    contract = shop.contract({"query": query}, mode="overwrite")
    shop.run(contract, parameters={"id": 1, "status": "it's", "at": datetime(2024, 1, 3, 9, tzinfo=UTC)})
    assert shop.sf.rows() == [(1,), (2,), (3,)]
    shop.run(contract, parameters={"id": 1, "status": "\\' OR 1 = 1 --", "at": "2025-01-01"})
    assert shop.sf.rows() == [(1,)]


def test_an_apostrophe_in_a_comment_of_mysql_opens_no_string(mariadb):
    mariadb.load({"query": "SELECT '#' AS a, # it's the first\n 'b' AS b"}, mode="overwrite")
    assert mariadb.sf.rows() == [("#", "b")]


def test_many_parts_rules_and_quarantine(postgres, monkeypatch):
    monkeypatch.setattr(landing, "PART_BYTES", 1)
    monkeypatch.setattr("airflow_provider_contractforge_snowflake.sources.database.postgres.BATCH_BYTES", 50_000)
    postgres.sql("CREATE TABLE orders AS SELECT i AS id, NULLIF(i % 1000, 0) AS n FROM generate_series(1, 20000) i")
    for _ in range(2):
        result = postgres.load(mode="overwrite", on_quality_fail="quarantine", quality_rules={"not_null": ["n"]})
        assert result["metrics"]["source"]["parts"] > 2
        assert result["metrics"]["rows_quarantined"] == 20
        assert postgres.sf.sql("SELECT COUNT(*), COUNT(DISTINCT id) FROM T") == [(19980, 19980)]
    postgres.sql("DELETE FROM orders")
    with pytest.raises(QualityError, match="the batch is empty"):
        postgres.load(mode="overwrite")


def test_a_plan_reads_the_columns_and_no_row(postgres):
    postgres.sql("CREATE TABLE orders AS SELECT 1 AS id", "CREATE VIEW failing AS SELECT 1 / (id - 1) AS n FROM orders")
    contract = postgres.contract({"table": "public.failing"})
    plan = plan_snowflake_contract(contract, session=postgres.sf.connection, secrets=lambda *_: PASSWORD)
    assert plan.status == "SUPPORTED"
    assert [change["change_type"] for change in plan.changes] == ["create_table"]
