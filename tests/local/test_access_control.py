"""Roles, grants, tags, policies and data metric functions. Each docstring names Snowflake's documentation page."""

import pytest
from snowflake.connector import ProgrammingError

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from tests.helpers import Account

REFERENCES = "TABLE(INFORMATION_SCHEMA.POLICY_REFERENCES(REF_ENTITY_NAME => 'T', REF_ENTITY_DOMAIN => 'TABLE'))"
TAGS = "TABLE(INFORMATION_SCHEMA.TAG_REFERENCES_ALL_COLUMNS('T', 'TABLE'))"
PROTECT = (
    "ALTER TABLE T MODIFY COLUMN V SET MASKING POLICY M",
    "ALTER TABLE T ADD ROW ACCESS POLICY P ON (ID)",
    "ALTER TABLE T MODIFY COLUMN V SET TAG G = 'x'",
    "GRANT ALL ON TABLE T TO ROLE R",
)


@pytest.fixture
def admin(sf):
    sf.sql(
        "CREATE TABLE T (ID INT, V VARCHAR)",
        "INSERT INTO T VALUES (1, 'a'), (2, 'b')",
        "CREATE ROLE R",
        "CREATE ROLE TRUSTED",
        "GRANT USAGE ON DATABASE LAB TO ROLE R",
        "GRANT USAGE ON SCHEMA LAB.S TO ROLE R",
        "CREATE TAG G ALLOWED_VALUES 'x', 'y'",
        "CREATE MASKING POLICY M AS (V VARCHAR) RETURNS VARCHAR -> IFF(IS_ROLE_IN_SESSION('TRUSTED'), V, '***')",
        "CREATE ROW ACCESS POLICY P AS (N NUMBER) RETURNS BOOLEAN -> N = 1 OR CURRENT_ROLE() = 'ACCOUNTADMIN'",
    )
    return sf


@pytest.fixture
def reader(admin):
    return Account(admin.server, admin.server.connect(role="R", database="LAB", schema="S"))


def errno(account, sql):
    with pytest.raises(ProgrammingError) as caught:
        account.sql(sql)
    return caught.value.errno


def held(admin):
    return [(row[1], row[5]) for row in admin.sql("SHOW GRANTS ON TABLE T")]


def test_privileges_are_enforced_and_inherited(admin, reader):
    """security-access-control-overview"""
    assert errno(reader, "SELECT * FROM T") == 2003
    admin.sql("GRANT SELECT ON TABLE T TO ROLE TRUSTED", "GRANT ROLE TRUSTED TO ROLE R")
    assert len(reader.rows()) == 2
    assert held(admin) == [("OWNERSHIP", "ACCOUNTADMIN"), ("SELECT", "TRUSTED")]
    denied = ("INSERT INTO T VALUES (3, 'c')", "DELETE FROM T", "UPDATE T SET V = 'z'", "DROP TABLE T", "CREATE ROLE X")
    denied += ("ALTER TABLE T ADD COLUMN W INT", "CREATE TABLE U (ID INT)", "CREATE SCHEMA LAB.X", "CREATE DATABASE X")
    for sql in (*denied, "GRANT SELECT ON TABLE T TO ROLE PUBLIC", "COMMENT ON COLUMN T.V IS 'x'"):
        assert errno(reader, sql) == 3001, sql
    assert reader.sql("CREATE TEMPORARY TABLE U AS SELECT * FROM T", "SELECT COUNT(*) FROM U") == [(2,)]
    admin.sql("REVOKE USAGE ON SCHEMA LAB.S FROM ROLE R")
    assert errno(reader, "SELECT * FROM T") == 2003


def test_future_grants_views_and_ownership(admin, reader):
    """grant-privilege, grant-ownership"""
    admin.sql("GRANT SELECT ON FUTURE TABLES IN SCHEMA S TO ROLE R", "CREATE TABLE U AS SELECT 1 AS ID")
    admin.sql("CREATE VIEW W AS SELECT ID FROM T", "GRANT SELECT ON VIEW W TO ROLE R")
    assert (reader.rows("U"), reader.rows("W")) == ([(1,)], [(1,), (2,)])
    admin.sql("GRANT OWNERSHIP ON TABLE T TO ROLE R")
    reader.sql("ALTER TABLE T ADD COLUMN X INT")
    assert ("OWNERSHIP", "TABLE", "LAB.S.T") in [row[1:4] for row in admin.sql("SHOW GRANTS TO ROLE R")]


def test_policies_bind_queries_and_dml(admin, reader):
    """security-column-intro, security-row-intro"""
    admin.sql(*PROTECT)
    assert reader.rows() == [(1, "***")]
    assert reader.sql("SELECT COUNT(*) FROM T WHERE V = 'a'") == [(0,)]
    assert reader.sql("DELETE FROM T WHERE ID = 2") == [(0,)]
    assert reader.sql("UPDATE T SET ID = ID")[0][0] == 1
    reader.sql(
        "MERGE INTO T USING (SELECT 2 AS ID) AS S ON T.ID = S.ID WHEN NOT MATCHED THEN INSERT (ID) VALUES (S.ID)"
    )
    admin.sql("GRANT ROLE TRUSTED TO ROLE ACCOUNTADMIN")
    assert admin.rows() == [(1, "a"), (2, "b"), (2, None)]
    assert reader.sql("SELECT ROW_COUNT FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_NAME = 'T'") == [(3,)]
    assert "RowAccessPolicy" in reader.sql("SELECT SYSTEM$EXPLAIN_PLAN_JSON('SELECT * FROM T')")[0][0]
    assert reader.rows(REFERENCES) == []


def test_a_policy_reads_its_mapping_table_with_its_owners_rights(admin, reader):
    """security-row-intro"""
    admin.sql(
        "CREATE TABLE MAP AS SELECT 'R' AS WHO, 2 AS SEES",
        "ALTER ROW ACCESS POLICY P SET BODY -> EXISTS (SELECT 1 FROM MAP WHERE WHO = CURRENT_ROLE() AND SEES = N)",
        *PROTECT,
    )
    assert reader.rows(columns="ID") == [(2,)]


def test_governance_survives_an_overwrite_and_not_a_replacement(admin):
    """insert, create-table"""

    def sizes():
        return len(held(admin)), len(admin.rows(REFERENCES)), len(admin.rows(TAGS))

    admin.sql(*PROTECT, "INSERT OVERWRITE INTO T VALUES (3, 'c')", "ALTER TABLE T RENAME COLUMN V TO W")
    assert sizes() == (10, 2, 1)
    assert admin.rows() == [(3, "***")]
    admin.sql("CREATE OR REPLACE TABLE T (ID INT, V VARCHAR)")
    assert sizes() == (1, 0, 0)


def test_what_snowflake_refuses(admin):
    """alter-table, alter-table-column, drop-masking-policy, create-masking-policy"""
    admin.sql(*PROTECT, "CREATE MASKING POLICY M2 AS (V VARCHAR) RETURNS VARCHAR -> '-'", "CREATE TABLE U LIKE T")
    admin.sql("CREATE MASKING POLICY N AS (V NUMBER) RETURNS NUMBER -> 0")
    for sql, message in {
        "GRANT SELECT ON TABLE T TO ROLE NOBODY": "Role 'NOBODY' does not exist",
        "GRANT USAGE ON TABLE T TO ROLE R": "Invalid object type",
        "ALTER TABLE T SET TAG ABSENT = 'x'": "does not exist",
        "ALTER TABLE T SET TAG G = 'z'": "not allowed",
        "ALTER TABLE T MODIFY COLUMN V SET MASKING POLICY ABSENT": "does not exist",
        "ALTER TABLE T MODIFY COLUMN V SET MASKING POLICY M2": "already attached",
        "ALTER TABLE T MODIFY COLUMN V SET MASKING POLICY N FORCE": "do not match",
        "ALTER TABLE T MODIFY COLUMN ID SET MASKING POLICY N": "both",
        "ALTER TABLE T ADD ROW ACCESS POLICY P ON (ID)": "already has",
        "ALTER TABLE U DROP ROW ACCESS POLICY P": "not attached",
        "DROP MASKING POLICY M": "associated",
        "CREATE MASKING POLICY X AS (V VARCHAR) RETURNS NUMBER -> 0": "return type",
        "CREATE MASKING POLICY X AS (V VARCHAR) RETURNS VARCHAR -> W": "invalid identifier",
        "ALTER TABLE T ADD DATA METRIC FUNCTION SNOWFLAKE.CORE.ROW_COUNT ON (ID)": "Invalid argument",
    }.items():
        with pytest.raises(ProgrammingError, match=message):
            admin.sql(sql)
    assert admin.rows(REFERENCES, "POLICY_NAME") == [("M",), ("P",)]


def test_columns_inherit_tags_and_tags_bring_masks(admin):
    """tag_references_all_columns, tag-based-masking-policies"""
    admin.sql("ALTER TABLE T SET TAG G = 'x'", "ALTER TABLE T MODIFY COLUMN ID SET TAG G = 'y'")
    assert admin.rows(TAGS, "COLUMN_NAME, TAG_VALUE, LEVEL") == [("ID", "y", "COLUMN"), ("V", "x", "TABLE")]
    admin.sql("ALTER TAG G SET MASKING POLICY M")
    assert admin.rows() == [(1, "***"), (2, "***")]
    admin.sql("ALTER TABLE T UNSET TAG G")
    assert admin.rows() == [(1, "a"), (2, "b")]


def test_governance_outlives_a_restart(tmp_path):
    with LocalSnowflake(tmp_path) as server:
        Account(server, server.connect()).sql(
            "CREATE TABLE T AS SELECT 'a' AS V",
            "CREATE MASKING POLICY M AS (V VARCHAR) RETURNS VARCHAR -> '***'",
            "CREATE TAG G",
            "CREATE ROLE R",
            PROTECT[0],
            *PROTECT[2:],
        )
    with LocalSnowflake(tmp_path) as server:
        again = Account(server, server.connect())
        assert (again.rows(), len(again.rows(TAGS)), ("SELECT", "R") in held(again)) == ([("***",)], 1, True)
