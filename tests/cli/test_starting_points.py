"""What `init` and `contract-from-table` write must run."""

import json
import runpy

import pytest


@pytest.mark.airflow
def test_the_dag_of_a_new_project_runs(cli, sf, airflow, tmp_path):
    cli("init", "my-shop")
    run = airflow.run(runpy.run_path(str(tmp_path / "my-shop/dag.py"))["dag"])
    assert (run.dag.dag_id, run.state) == ("my_shop", "success")
    assert run["orders"].result["metrics"]["rows_quarantined"] == 1
    assert sf.rows("LOCAL.MY_SHOP_SILVER.ORDERS", "ORDER_ID, STATUS") == [(1, "paid"), (2, "open"), (4, "returned")]


def test_a_draft_merges_on_the_primary_key_and_keeps_odd_names(cli, sf, account, tmp_path):
    sf.sql(
        """CREATE TABLE "my orders" ("id" INT PRIMARY KEY, "no" VARCHAR NOT NULL COMMENT 'a: b # c', "a,b" INT,
        "1e3" INT, AT TIMESTAMP_NTZ)""",
        """INSERT INTO "my orders" VALUES (1, 'x', 2, 3, NULL)""",
    )
    with sf.watching() as sent:
        cli("contract-from-table", "my orders", "--target", "t", "--output", "c.yaml", *account)
    assert {statement.split()[0] for statement in sent} == {"SHOW", "DESC"}
    assert "watermark.column to one of ['AT']" in (tmp_path / "c.yaml").read_text()
    cli("run", "c.yaml", *account)
    sf.sql("""UPDATE "my orders" SET "no" = 'y'""")
    assert json.loads(cli("run", "c.yaml", "--json", *account).stdout)["metrics"]["rows_updated"] == 1
    assert sf.rows() == [(1, "y", 2, 3, None)]
    assert "a: b # c" in sf.sql("DESC TABLE T")[1]
    assert "File exists" in cli("contract-from-table", "t", "--output", "c.yaml", *account, code=1).stderr


def test_a_draft_without_a_key_is_safe_to_repeat_and_keeps_masks(cli, sf, account, tmp_path):
    sf.sql(
        "CREATE TABLE SRC AS SELECT 'ann@example.com' AS EMAIL",
        "CREATE MASKING POLICY HIDE AS (V VARCHAR) RETURNS VARCHAR -> IFF(CURRENT_ROLE() = 'ACCOUNTADMIN', V, '***')",
        "ALTER TABLE SRC MODIFY COLUMN EMAIL SET MASKING POLICY HIDE",
    )
    (tmp_path / "c.yaml").write_text(cli("contract-from-table", "lab.s.src", *account).stdout)
    for _ in range(2):
        cli("run", "c.yaml", *account)
    assert sf.rows("SRC_CLEAN") == [("ann@example.com",)]
    assert "LAB.S.HIDE" in sf.sql("DESC TABLE SRC_CLEAN")[0]


def test_a_draft_needs_a_source_and_another_target(cli, sf, account):
    assert "no table or view nope in LAB.S" in cli("contract-from-table", "nope", *account, code=1).stderr
    sf.sql("CREATE TABLE SRC (ID INT)")
    assert "source table itself" in cli("contract-from-table", "src", "--target", "s.src", *account, code=2).stderr
