import pytest

from tests.helpers import Account

EXEMPT = "IS_ROLE_IN_SESSION('ACCOUNTADMIN')"


@pytest.fixture
def gov(sf):
    """`sf` with a source, two reading roles, tags and policies. Of each kind of policy one exempts the loader."""
    sf.sql(
        "CREATE TABLE SRC (ID INT, EMAIL VARCHAR, REGION VARCHAR, AT TIMESTAMP_NTZ)",
        "INSERT INTO SRC VALUES (1, 'ann@example.com', 'EU', '2024-01-01'), (2, 'bob@example.com', 'US', '2024-01-02')",
        "CREATE ROLE ANALYST",
        "CREATE ROLE AUDITOR",
        "GRANT USAGE ON DATABASE LAB TO ROLE PUBLIC",
        "GRANT USAGE ON SCHEMA LAB.S TO ROLE PUBLIC",
        *(f"CREATE TAG {name}" for name in ("DOMAIN", "PII_ENABLED", "PII_TYPE", "PII_SENSITIVITY")),
        f"CREATE MASKING POLICY STARS AS (V VARCHAR) RETURNS VARCHAR -> IFF({EXEMPT}, V, '***')",
        "CREATE TAG MASKED",
        "ALTER TAG MASKED SET MASKING POLICY STARS",
        "CREATE MASKING POLICY BLIND AS (V VARCHAR) RETURNS VARCHAR -> '###'",
        f"CREATE ROW ACCESS POLICY EU_READERS AS (R VARCHAR) RETURNS BOOLEAN -> {EXEMPT} OR R = 'EU'",
        "CREATE ROW ACCESS POLICY EU_ONLY AS (R VARCHAR) RETURNS BOOLEAN -> R = 'EU'",
    )
    return sf


@pytest.fixture
def acting(gov):
    """Opens a session on LAB.S under another role."""
    return lambda role: Account(gov.server, gov.server.connect(role=role, database="LAB", schema="S"))
