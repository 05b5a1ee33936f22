"""Tags and policies, as Snowflake's references show them. On a real account the policies need Enterprise Edition."""

import json

import pytest

from airflow_provider_contractforge_snowflake.errors import GovernanceError


@pytest.fixture
def people(scratch):
    scratch.sql(
        "CREATE TABLE SRC (ID INT, EMAIL VARCHAR, REGION VARCHAR)",
        "INSERT INTO SRC VALUES (1, 'ann@example.com', 'EU'), (2, 'bob@example.com', 'US')",
    )
    return {
        "source": {"type": "table", "table": f"{scratch.database}.S.SRC"},
        "target": {"catalog": scratch.database, "schema": "S", "table": "T"},
    }


def test_comments_and_tags_show_in_tag_references(scratch, people):
    database, text = scratch.database, 'Ann\'s "address" \\ line one\nline two'
    scratch.sql(*(f"CREATE TAG {name}" for name in ("DOMAIN", "PII_ENABLED", "PII_TYPE", "PII_SENSITIVITY")))
    annotations = {
        "policy": "fail",
        "table": {"description": "People", "tags": {f"{database}.S.DOMAIN": "crm"}},
        "columns": {"email": {"description": text, "pii": {"type": "email"}}, "id": {"tags": {"domain": "keys"}}},
    }
    declared = people | {"mode": "overwrite", "annotations": annotations}
    scratch.run(declared)

    functions, table = f"{database}.INFORMATION_SCHEMA", f"'{database}.S.T', 'TABLE'"
    assert scratch.rows(f"TABLE({functions}.TAG_REFERENCES({table}))", "TAG_NAME, TAG_VALUE") == [("DOMAIN", "crm")]
    on_columns = f"TABLE({functions}.TAG_REFERENCES_ALL_COLUMNS({table})) WHERE LEVEL = 'COLUMN'"
    assert scratch.rows(on_columns, "COLUMN_NAME, TAG_NAME, TAG_VALUE") == [
        ("EMAIL", "PII_ENABLED", "true"),
        ("EMAIL", "PII_SENSITIVITY", "internal"),
        ("EMAIL", "PII_TYPE", "email"),
        ("ID", "DOMAIN", "keys"),
    ]
    assert scratch.rows(f"{functions}.TABLES WHERE TABLE_NAME = 'T'", "COMMENT") == [("People",)]
    assert scratch.rows(f"{functions}.COLUMNS WHERE TABLE_NAME = 'T' AND COLUMN_NAME = 'EMAIL'", "COMMENT") == [(text,)]
    assert scratch.evidence("annotations", "status") == [("APPLIED",)] * 7
    assert scratch.run(declared)["metrics"]["annotations"] == {"unchanged": 7, "query_ids": []}


def test_policies_show_in_policy_references_and_take_effect(scratch, people):
    ((role,),) = scratch.sql("SELECT CURRENT_ROLE()")
    exempt = f"CURRENT_ROLE() = '{role}'"
    scratch.sql(
        f"CREATE MASKING POLICY STARS AS (V VARCHAR) RETURNS VARCHAR -> IFF({exempt}, V, '***')",
        f"CREATE ROW ACCESS POLICY EU_READERS AS (R VARCHAR) RETURNS BOOLEAN -> {exempt} OR R = 'EU'",
    )
    access = {
        "grants": [{"principal": "PUBLIC", "privileges": ["SELECT"]}],
        "row_filters": [{"name": "by_region", "function": "eu_readers", "columns": ["region"]}],
        "column_masks": {"email": {"function": "stars"}},
    }
    declared = people | {"mode": "hash_diff_upsert", "merge_keys": ["id"], "hash_keys": ["email"], "access": access}
    scratch.run(declared)

    entity = f"REF_ENTITY_NAME => '{scratch.database}.S.T', REF_ENTITY_DOMAIN => 'TABLE'"
    references = f"TABLE({scratch.database}.INFORMATION_SCHEMA.POLICY_REFERENCES({entity}))"
    row_policy, mask = scratch.rows(references, "POLICY_NAME, POLICY_KIND, REF_COLUMN_NAME, REF_ARG_COLUMN_NAMES")
    assert (*row_policy[:3], json.loads(row_policy[3])) == ("EU_READERS", "ROW_ACCESS_POLICY", None, ["REGION"])
    assert mask == ("STARS", "MASKING_POLICY", "EMAIL", None)
    assert scratch.evidence("access", "status") == [("APPLIED",)] * 3
    scratch.sql("UPDATE SRC SET EMAIL = 'robert@example.com' WHERE ID = 2")
    metrics = scratch.run(declared)["metrics"]
    assert (metrics["rows_updated"], metrics["access"]) == (1, {"unchanged": 3, "query_ids": []})

    scratch.sql("ALTER MASKING POLICY STARS SET BODY -> '***'")
    with pytest.raises(GovernanceError, match="hides values"):
        scratch.run(declared)
    scratch.sql("ALTER ROW ACCESS POLICY EU_READERS SET BODY -> R = 'EU'")
    assert scratch.rows(columns="ID, EMAIL") == [(1, "***")]
    with pytest.raises(GovernanceError, match="hides 1 of its 2 rows"):
        scratch.run(declared | {"access": None})
