"""Loading and querying files, after the pages copy-into-table, querying-stage, querying-metadata and infer_schema."""

import io
from datetime import date

import pytest
from snowflake.connector import ProgrammingError

from airflow_provider_contractforge_snowflake.session import Session


@pytest.fixture
def put(sf):
    sf.sql("CREATE STAGE ST", "CREATE TABLE T (ID INT, NAME VARCHAR(5))")
    return lambda text, name="a.csv": Session(sf.connection).put(io.BytesIO(text.encode()), f"@ST/{name}")


def test_csv_defaults(sf, put):
    put('1,"a"\r\n2,\\N\n3,\n4,a\\,b\n')
    assert sf.sql("COPY INTO T FROM @ST")[0][:6] == ("st/a.csv", "LOADED", 4, 4, 1, 0)
    assert sf.rows() == [(1, '"a"'), (2, None), (3, None), (4, "a,b")]


def test_errors_name_file_and_line_and_load_nothing(sf, put):
    for text, error in [("\n", "100080"), ("2,b,c", "100080"), ("x,b", "100038"), ("2,too long", "100078")]:
        put(f"1,a\n{text}")
        with pytest.raises(ProgrammingError, match=rf"(?s){error}.*'a.csv', line 2"):
            sf.sql("COPY INTO T FROM @ST")
    with pytest.raises(ProgrammingError, match="not found"):
        sf.sql("COPY INTO T FROM @ST FILES = ('b.csv')")
    assert sf.rows() == []


def test_on_error(sf, put):
    put("1,a\nx,b\n3,c,d\n4,d\n")
    for policy, status, loaded in [
        ("SKIP_FILE", "LOAD_FAILED", 0),
        ("SKIP_FILE_2", "LOAD_FAILED", 0),
        ("'SKIP_FILE_50%'", "PARTIALLY_LOADED", 2),
        ("CONTINUE", "PARTIALLY_LOADED", 2),
    ]:
        (row,) = sf.sql(f"COPY INTO T FROM @ST ON_ERROR = {policy} FORCE = TRUE")
        assert (row[1], row[2], row[3], row[5], row[7]) == (status, 4, loaded, 2, 2)
    assert sf.rows(columns="ID") == [(1,), (1,), (4,), (4,)]


def test_load_metadata(sf, put):
    put("1,a\n")
    sf.sql("BEGIN", "COPY INTO T FROM @ST", "ROLLBACK", "COPY INTO T FROM @ST")
    assert sf.sql("COPY INTO T FROM @ST") == [("Copy executed with 0 files processed.",)]
    put("2,b\n")
    sf.sql("COPY INTO T FROM @ST")
    assert sf.rows() == [(1, "a"), (2, "b")]
    assert sf.sql("TRUNCATE TABLE T", "COPY INTO T FROM @ST PURGE = TRUE", "LIST @ST") == []
    assert sf.rows() == [(2, "b")]


@pytest.mark.lowest
def test_match_by_column_name(sf, put):
    put("name,other,id\na,x,1\n")
    put('[{"Id": 2, "name": null}, {"id": " NA"}]', "b")
    by_name = "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE"
    sf.sql(
        f"COPY INTO T FROM @ST/a FILE_FORMAT = (PARSE_HEADER = TRUE ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE) {by_name}",
        "COPY INTO T FROM @ST/b FILE_FORMAT = (TYPE = JSON STRIP_OUTER_ARRAY = TRUE TRIM_SPACE = TRUE "
        f"NULL_IF = ('NA')) {by_name} INCLUDE_METADATA = (NAME = METADATA$FILENAME)",
    )
    assert sf.rows() == [(1, "a"), (2, "b"), (None, "b")]
    with pytest.raises(ProgrammingError, match="one and only one column"):
        sf.sql("COPY INTO T FROM @ST/b FILE_FORMAT = (TYPE = JSON)")


def test_transforms(sf, put):
    put("02/01/2024,1\n03/01/2024,x\n")
    copy = "COPY INTO U (N, D) FROM (SELECT f.$2::INT, f.$1 FROM @ST f{}) FILE_FORMAT = (DATE_FORMAT = 'DD/MM/YYYY')"
    sf.sql("CREATE TABLE U (D DATE, N INT, K INT DEFAULT 7)", copy.format("") + " ON_ERROR = CONTINUE")
    assert sf.rows("U") == [(date(2024, 1, 2), 1, 7)]
    with pytest.raises(ProgrammingError, match="simple SELECT"):
        sf.sql(copy.format(" WHERE $2 = 1"))


def test_staged_queries_and_infer_schema(sf, put):
    put('{"a": 1.25, "b": "2024-01-02"}\n{"a": 10}', "d/x.json")
    put("1,2\n3\n", "d/y.csv")
    sf.sql("CREATE FILE FORMAT J TYPE = JSON")
    assert sf.sql("SELECT $1, $2, $9, METADATA$FILENAME, METADATA$FILE_ROW_NUMBER FROM @ST/d/y") == [
        ("1", "2", None, "d/y.csv", 1),
        ("3", None, None, "d/y.csv", 2),
    ]
    assert sf.sql("SELECT SUM(t.$1:a::FLOAT) FROM @ST (FILE_FORMAT => 'J', PATTERN => '.*json') t") == [(11.25,)]
    inferred = sf.sql(
        "SELECT * FROM TABLE(INFER_SCHEMA(LOCATION => '@ST/d/', FILE_FORMAT => 'J', FILES => ('x.json')))"
    )
    assert [row[:2] for row in inferred] == [("a", "NUMBER(4, 2)"), ("b", "DATE")]


@pytest.mark.parametrize("empty_as_null", [True, False])
def test_large_and_small_files_parse_alike(sf, put, empty_as_null):
    text = '1,"a,""b""\r\nc",\r\n\r\n"",NA, d \n'
    put(text, "small")
    put(text * 1000, "large")
    options = f"SKIP_BLANK_LINES = TRUE NULL_IF = ('NA') EMPTY_FIELD_AS_NULL = {empty_as_null}"
    sf.sql(f"CREATE FILE FORMAT F FIELD_OPTIONALLY_ENCLOSED_BY = '\"' {options}")
    small, large = (sf.sql(f"SELECT $1, $2, $3 FROM @ST/{name} (FILE_FORMAT => F)") for name in ("small", "large"))
    assert small == [("1", 'a,"b"\r\nc', None if empty_as_null else ""), ("", None, " d ")]
    assert large == small * 1000
