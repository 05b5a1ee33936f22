"""Input that was not read is not a deletion."""

import pytest

from airflow_provider_contractforge_snowflake.errors import SourceError

SNAPSHOT = {"mode": "snapshot_reconcile_soft_delete", "merge_keys": "id", "source": {"read": {"source_complete": True}}}
ALLOWED = {"extensions": {"snowflake": {"allow_incomplete_input": True}}}
unread = pytest.mark.parametrize(
    ("content", "options"),
    [
        ("", {}),
        ("id,v\n", {}),
        ("id,v\n2,b,c\n", {"max_rejected_rows": 1}),
        ('id,v\n2,"b\n', {"max_rejected_files": 1}),
    ],
)


def loaded_then_spoiled(stage, content, **fields):
    stage.put("id,v\n1,a\n")
    stage.put("id,v\n2,b\n", "b.csv")
    stage.load(**fields)
    stage.put("id,v\n1,new\n")
    stage.put(content, "b.csv")
    return stage.contract(**fields)


@unread
def test_a_snapshot_loads_the_rest_and_keeps_the_missing_keys(sf, stage, content, options):
    declared = loaded_then_spoiled(stage, content, options=options, **SNAPSHOT)
    assert sf.run(declared)["warnings"][-1]["code"] == "MISSING_KEYS_KEPT"
    assert sf.rows(columns="V, IS_ACTIVE") == [("b", True), ("new", True)]
    sf.run(declared | ALLOWED)
    assert sf.rows(columns="V, IS_ACTIVE") == [("b", False), ("new", True)]


@unread
def test_an_overwrite_stops_unless_it_may_drop_them(sf, stage, content, options):
    declared = loaded_then_spoiled(stage, content, options=options, mode="overwrite")
    with pytest.raises(SourceError, match="allow_incomplete_input"):
        sf.run(declared)
    assert sf.rows(columns="V") == [("a",), ("b",)]
    sf.run(declared | ALLOWED)
    assert sf.rows(columns="V") == [("new",)]


def test_a_marker_is_no_missing_part(sf, stage):
    stage.put("", "_SUCCESS")
    assert sf.run(loaded_then_spoiled(stage, "id,v\n3,c\n", **SNAPSHOT))["warnings"] == []
    assert sf.rows(columns="V, IS_ACTIVE") == [("b", False), ("c", True), ("new", True)]
