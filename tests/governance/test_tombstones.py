import pytest

from airflow_provider_contractforge_snowflake.errors import GovernanceError
from tests.governance.declaring import GRANTS, UPSERT, mask, reviewed, row_filter
from tests.helpers import EVIDENCE, contract

FEED = contract(**UPSERT, extensions=reviewed(sequence_by="at", delete_when="region IS NULL"))
BY_EMAIL = FEED | {"merge_keys": ["email"]}
DELETE_BOB = "UPDATE SRC SET REGION = NULL, AT = '2024-02-01' WHERE ID = 2"


def tombstones(sf):
    ((_, name, *_),) = sf.sql(f"SHOW TABLES LIKE 'cf_tombstones%' IN SCHEMA {EVIDENCE}")
    return f'{EVIDENCE}."{name}"'


def test_tombstones_show_no_more_than_the_target(gov, acting):
    gov.sql("GRANT USAGE ON DATABASE CONTRACTFORGE TO ROLE PUBLIC", f"GRANT USAGE ON SCHEMA {EVIDENCE} TO ROLE PUBLIC")
    gov.sql(*(f"GRANT SELECT ON FUTURE TABLES IN SCHEMA {EVIDENCE} TO ROLE {role}" for role in ("ANALYST", "AUDITOR")))
    gov.run(BY_EMAIL | {"access": {"grants": GRANTS}})
    gov.sql(DELETE_BOB)
    gov.run(BY_EMAIL | {"access": mask()})
    assert gov.rows(tombstones(gov), "ID, EMAIL") == [(None, "bob@example.com")]
    assert acting("ANALYST").rows(tombstones(gov), "EMAIL") == [("***",)]
    with pytest.raises(Exception, match="not authorized"):
        acting("AUDITOR").rows(tombstones(gov))
    gov.sql("UPDATE SRC SET REGION = 'EU', AT = '2024-01-15'")
    gov.run(BY_EMAIL | {"access": mask() | row_filter()})
    assert acting("ANALYST").rows(tombstones(gov)) == []
    assert gov.rows(columns="ID") == [(1,)]


@pytest.mark.parametrize("hidden", ["new keys", "new rows", "old rows"])
def test_a_policy_that_hides_tombstones_from_the_loader_stops_the_run(gov, hidden):
    gov.sql("UPDATE SRC SET REGION = 'EU'")
    gov.run(BY_EMAIL)
    gov.sql(DELETE_BOB, "DELETE FROM SRC WHERE ID = 1")
    if hidden == "old rows":
        gov.run(BY_EMAIL)
        gov.sql("UPDATE SRC SET REGION = 'EU', AT = '2024-01-15'")
    before = gov.rows(columns="ID")
    masking = "MODIFY COLUMN EMAIL SET MASKING POLICY BLIND"
    gov.sql(f"ALTER TABLE T {masking if hidden == 'new keys' else 'ADD ROW ACCESS POLICY EU_ONLY ON (REGION)'}")
    with pytest.raises(GovernanceError, match=r"hide.* from the loading role"):
        gov.run(BY_EMAIL)
    assert gov.rows(columns="ID") == before
