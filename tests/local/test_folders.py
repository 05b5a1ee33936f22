"""Accounts that are kept in a folder."""

import json
import pickle
import tarfile
from pathlib import Path

import pytest

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from tests.helpers import Account


def test_a_folder_of_the_first_release_opens_whole_and_becomes_plain_data(tmp_path):
    with tarfile.open(Path(__file__).parent / "data" / "first_release.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for added in (3, 4):
        with LocalSnowflake(tmp_path) as server:
            sf, reader = Account(server, server.connect()), Account(server, server.connect(role="READER"))
            rows = [(1, "Ada"), *((number, "nobody") for number in range(2, added))]
            assert sf.rows("people", "id, name") == rows
            assert sf.rows("arrivals", "id, name") == rows[1:]
            assert sf.sql("SELECT MAX(facts:born::INT), (SELECT MIN(name) FROM names) FROM people") == [(1815, "Ada")]
            assert reader.rows("people", "id, name") == [(1, "***")]
            assert sf.sql("COPY INTO numbers FROM @files") == [("Copy executed with 0 files processed.",)]
            assert (len(sf.sql("LIST @files")), "started" in sf.sql("SHOW TASKS")[0]) == (1, True)
            sf.sql(f"INSERT INTO people (id) VALUES ({added})", "BEGIN", "DELETE FROM numbers", "COMMIT")
            assert len(sf.rows("numbers BEFORE(STATEMENT => LAST_QUERY_ID())")) == (2 if added == 3 else 0)
        assert json.loads((tmp_path / "catalog.json").read_text())["format"] == 1
        assert not (tmp_path / "catalog.pickle").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("catalog.pickle", pickle.dumps(print), "builtins.print is not part of a catalog"),
        ("catalog.pickle", pickle.dumps(Path.cwd), "is not part of a catalog"),
        ("catalog.json", b'{"format": 2}', "needs a newer release"),
        ("catalog.json", b'{"format": 1, "cat', "cannot read the catalog"),
    ],
    ids=["function", "method", "newer", "cut short"],
)
def test_a_catalog_that_cannot_be_read_is_left_as_it_is(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message), LocalSnowflake(tmp_path):
        pass
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: content}
