"""Stages and file transfer, after the pages create-stage, put, get, list, remove and create-storage-integration."""

import gzip
import io

import pytest
from snowflake.connector import ProgrammingError

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from airflow_provider_contractforge_snowflake.session import Session
from tests.helpers import Account


def names(sf, location):
    return [row[0] for row in sf.sql(f"LIST {location}")]


def test_put_compresses_and_keeps_what_is_there(sf, tmp_path):
    (tmp_path / "a.csv").write_text("1")
    assert sf.sql("CREATE STAGE ST", f"PUT file://{tmp_path}/*.csv @ST/d")[0][6] == "UPLOADED"
    (tmp_path / "a.csv").write_text("2")
    assert sf.sql(f"PUT file://{tmp_path}/a.csv @ST/d/")[0][6] == "SKIPPED"
    sf.sql(f"GET @ST/d file://{tmp_path}")
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()) == b"1"
    sf.sql(f"PUT file://{tmp_path}/a.csv @ST/d OVERWRITE = TRUE", f"GET @ST/d file://{tmp_path}")
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()) == b"2"


def test_a_path_is_a_prefix(sf):
    sf.sql("CREATE STAGE ST")
    session = Session(sf.connection)
    for path in ("day1/a b.csv", "day1/a b.csv.bak", "day10/c.csv"):
        session.put(io.BytesIO(path.encode()), f'@"LAB"."S"."ST"/{path}')
    assert names(sf, "@ST/day1") == ["st/day1/a b.csv", "st/day1/a b.csv.bak", "st/day10/c.csv"]
    assert names(sf, "@ST/day1/ PATTERN = '.*[.]csv'") == ["st/day1/a b.csv"]
    assert session.get("@ST/day1/a b.csv") == b"day1/a b.csv"
    sf.sql("REMOVE @ST/day1/")
    assert names(sf, "@ST") == ["st/day10/c.csv"]


def test_snowpark_streams(sf):
    sf.sql("CREATE STAGE ST")
    session = Session(sf.snowpark())
    session.put(io.BytesIO(b"text"), "@ST/x/snowpark_stream.txt")
    assert session.get("@ST/x/snowpark_stream.txt") == b"text"


def test_a_temporary_stage_is_its_sessions(sf):
    sf.sql("CREATE TEMPORARY STAGE ST", "CREATE STAGE KEPT")
    assert [(row[1], row[6]) for row in sf.sql("SHOW STAGES")] == [("KEPT", "INTERNAL"), ("ST", "INTERNAL TEMPORARY")]
    with pytest.raises(ProgrammingError, match="002003"):
        sf.server.connect().cursor().execute("LIST @LAB.S.ST")
    sf.sql("DROP STAGE ST", "DROP STAGE IF EXISTS ST")
    assert len(sf.sql("SHOW STAGES")) == 1


def test_buckets_and_integrations(tmp_path):
    (tmp_path / "lake/open").mkdir(parents=True)
    (tmp_path / "lake/open/a.csv").write_text("1")
    (tmp_path / "outside.csv").write_text("2")
    (tmp_path / "lake/open/link.csv").symlink_to(tmp_path / "outside.csv")
    with LocalSnowflake(buckets={"s3://lake": tmp_path / "lake"}) as server:
        sf = Account(server, server.connect())
        sf.sql(
            "CREATE STORAGE INTEGRATION I TYPE = EXTERNAL_STAGE STORAGE_PROVIDER = 'S3' ENABLED = TRUE "
            "STORAGE_ALLOWED_LOCATIONS = ('s3://lake/open/')",
            "CREATE STAGE ST URL = 's3://lake/open/' STORAGE_INTEGRATION = I",
        )
        assert names(sf, "@ST") == ["s3://lake/open/a.csv"]
        assert names(sf, "@ST/../../") == []
        assert ("STAGE_LOCATION", "URL", "String", '["s3://lake/open/"]', "") in sf.sql("DESC STAGE ST")
        with pytest.raises(ProgrammingError, match="not allowed by integration"):
            sf.sql("CREATE STAGE OTHER URL = 's3://lake/opened/' STORAGE_INTEGRATION = I")
        with pytest.raises(ProgrammingError, match="external stage"):
            sf.sql(f"PUT file://{tmp_path}/outside.csv @ST")


def test_file_formats_are_checked_and_described(sf):
    rows = sf.sql("CREATE FILE FORMAT F TYPE = CSV FIELD_DELIMITER = '\\t' NULL_IF = ('NA', '')", "DESC FILE FORMAT F")
    assert {("FIELD_DELIMITER", "String", "\\t", ","), ("NULL_IF", "List", "[NA, ]", "[\\\\N]")} <= set(rows)
    for options in ("TYPE = JSON SKIP_HEADER = 1", "PARSE_HEADER = TRUE SKIP_HEADER = 1", "ENCODING = 'KLINGON'"):
        with pytest.raises(ProgrammingError, match="compilation error"):
            sf.sql(f"CREATE FILE FORMAT G {options}")
