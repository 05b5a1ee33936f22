"""The ordinary case of the options that no other test has."""

import bz2
import io
from datetime import datetime, time

import pyarrow as pa
import pytest
from pyarrow import parquet

from airflow_provider_contractforge_snowflake.errors import SourceError


def stored(**columns):
    parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


SPELLINGS = {"time_format": "HH24.MI", "timestamp_format": "DD.MM.YYYY HH24:MI", "binary_format": "base64"}
LAX_JSON = {"allow_duplicate": True, "strip_null_values": True, "null_values": "NA"}
CASES = {
    "schema_of_json": ("json", '{"id": 1, "name": "a"}', {}, "id STRING, name STRING", [("1", "a")]),
    "schema_of_parquet": ("parquet", stored(id=["1"], n=[17]), {}, {"id": "INT", "n": "STRING"}, [(1, "17")]),
    "columns_and_schema": ("jsonl", '{"": 0, "id": 1, "v": 2}', {"columns": ["v", "id"]}, "id STRING", [(2, "1")]),
    "spellings": (
        "csv",
        "t,ts,b\n05.06,04.03.2024 05:06,aGk=\n",
        SPELLINGS,
        "t TIME, ts TIMESTAMP, b BINARY",
        [(time(5, 6), datetime(2024, 3, 4, 5, 6), b"hi")],
    ),
    "quote_and_escapes": (
        "csv",
        "a,b,c\n'x\\'y',p\\,q,\n",
        {"quote": "'", "escape": "\\", "escape_unenclosed_field": "\\", "empty_as_null": False},
        None,
        [("x'y", "p,q", "")],
    ),
    "no_quote": (
        "csv",
        bz2.compress(b'a,b\n"x,\xff\n'),
        {"quote": "NONE", "compression": "bz2", "replace_invalid_characters": True, "multi_line": False},
        None,
        [('"x', "\ufffd")],
    ),
    "lax_json": ("json", '{"a": 1, "a": 2, "b": null, "c": "NA"}', LAX_JSON, None, [(2, None)]),
    "binary_as_text": ("parquet", stored(b=[b"hi"]), {"binary_as_text": True, "by_name": True}, None, [("hi",)]),
    "text": ("text", "title\n x \n", {"skip_rows": 1, "trim_space": True}, "line STRING", [("x",)]),
}


@pytest.mark.parametrize(("data_format", "content", "options", "schema", "rows"), CASES.values(), ids=CASES)
def test_an_option_has_its_effect(sf, stage, data_format, content, options, schema, rows):
    stage.put(content)
    stage.load(data_format, options, {"read": {"schema": schema}})
    assert sf.rows() == rows


def test_subfolders_and_files_with_too_many_bad_rows_are_left_out(sf, stage):
    stage.put("id,v\n1,a\n2\n")
    stage.put("id,v\n3,a\n4\n5\n", "b.csv")
    stage.put("id,v\n6,a\n", "old/c.csv")
    limits = {"max_rejected_rows": 1, "max_rejected_files": 1}
    for on_error in ("skip_file_2", "skip_file_60%"):
        stage.load(options={"recursive": False, "on_error": on_error, **limits})
        assert sf.rows() == [("1", "a")]
        sf.sql("DROP TABLE T")


def test_an_empty_json_key_is_explained(stage):
    stage.put('{"": 5, "id": 1}')
    with pytest.raises(SourceError, match=r"empty key.*options\.columns"):
        stage.load("json", {"by_name": True})
