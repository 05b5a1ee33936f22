import shutil

import pytest

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from airflow_provider_contractforge_snowflake.operators import SnowflakeDataQualityGateOperator
from tests.helpers import Account

BUCKETS = ("s3://my-data-lake", "gcs://bucket", "azure://account.blob.core.windows.net/container")


@pytest.fixture(scope="module")
def local_snowflake(tmp_path_factory):
    """One account for a module's tests, in which every bucket is the same folder."""
    with LocalSnowflake(buckets=dict.fromkeys(BUCKETS, tmp_path_factory.mktemp("lake"))) as server:
        allowed = ", ".join(f"'{bucket}/'" for bucket in BUCKETS)
        Account(server, server.connect()).sql(
            f"CREATE STORAGE INTEGRATION S3_INTEGRATION ENABLED = TRUE STORAGE_ALLOWED_LOCATIONS = ({allowed})",
            "CREATE DATABASE LAB",
        )
        yield server


@pytest.fixture
def sf(local_snowflake):
    with local_snowflake.connect() as connection:
        account = Account(local_snowflake, connection)
        account.sql("CREATE SCHEMA LAB.S", "USE SCHEMA LAB.S")
        yield account
        local_snowflake.account.triggers.clear()
        account.sql("DROP SCHEMA LAB.S")


class Gate:
    """Loads the bucket's folder `in` into LAB.S.T, which starts with one row."""

    def __init__(self, sf, airflow):
        self.airflow, self.lake = airflow, sf.server.buckets[BUCKETS[0]]
        self.old = [(9, "old")]
        shutil.rmtree(self.lake / "in", ignore_errors=True)
        (self.lake / "in").mkdir()
        sf.sql("CREATE TABLE T (ID INT, NAME VARCHAR)", "INSERT INTO T VALUES (9, 'old')")

    def put(self, content, name="a.csv"):
        (self.lake / "in" / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def arguments(self, **own):
        return {
            "task_id": "gate",
            "source_path": "s3://my-data-lake/in/",
            "file_format": "CSV",
            "snowflake_conn_id": "snowflake_default",
            "target_database": "LAB",
            "target_schema": "S",
            "target_table": "T",
            "storage_integration": "s3_integration",
            **own,
        }

    def dag(self, *checks, **arguments):
        with self.airflow.dag() as dag:
            SnowflakeDataQualityGateOperator(**self.arguments(quality_checks=checks, **arguments))
        return dag

    def run(self, *checks, **arguments):
        return self.airflow.run(self.dag(*checks, **arguments))["gate"]


@pytest.fixture
def gate(sf, airflow):
    return Gate(sf, airflow)
