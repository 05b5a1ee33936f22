"""What a person plainly means loads as the same contract as its long form."""

import pytest
import yaml

from airflow_provider_contractforge_snowflake.contracts import load_contract
from airflow_provider_contractforge_snowflake.contracts.graph import load_graph
from tests.deployment.projects import write_project
from tests.helpers import contract

SAME = {
    'target: DB."a.b".T': """target: {catalog: DB, schema: '"a.b"', table: T}""",
    "source: {query: SELECT 1}": "source: {type: sql, query: SELECT 1}",
    "merge_keys: a, b": "merge_keys: [a, b]",
    "quality_rules: {not_null: [a, b, a]}": "quality_rules: {not_null: [a, b]}",
    "quality_rules: {max_null_ratio: {a: 7%}}": "quality_rules: {max_null_ratio: {a: 0.07}}",
    "quality_rules: {expressions: {name: r, expression: a}}": "quality_rules: {expressions: {r: a}}",
    "access: {grants: {}}": "access: {grants: []}",
    "quality_rules: {expressions: {r: a, s: {expression: b}}}": (
        "quality_rules: {expressions: [{name: r, expression: a}, {name: s, expression: b}]}"
    ),
    "quality_rules: {custom: {f: {type: freshness, column: a, max_age_hours: 1, timezone: utc}}}": (
        "quality_rules: {custom: {f: {type: freshness, column: a, max_age_hours: 1, timezone: UTC}}}"
    ),
    "transform: {standardize: {a: trim, b: [Trim, lower]}}": (
        "transform: {standardize: {a: {trim: true}, b: {trim: true, lower: true}}}"
    ),
    "transform: {deduplicate: {keys: a, order_by: [b ASC NULLS FIRST]}}": (
        "transform: {deduplicate: {keys: a, order_by: {column: b, direction: asc, nulls: first}}}"
    ),
    "annotations: {table: Orders, columns: {a: The key, b: {pii: true}, c: {pii: email}}}": (
        "annotations: {table: {description: Orders}, "
        "columns: {a: {description: The key}, b: {pii: {enabled: true}}, c: {pii: {type: email}}}}"
    ),
    "access: {column_masks: {a: p}, grants: {principal: r, privileges: 'select, insert'}}": (
        "access: {column_masks: {column: a, function: p}, grants: [{principal: r, privileges: [SELECT, INSERT]}]}"
    ),
    "operations: {owners: 'Data, Europe'}": "operations: {owners: ['Data, Europe']}",
}


def loaded(text):
    return load_contract(contract() | yaml.safe_load(text))


@pytest.mark.parametrize("short", SAME)
def test_a_short_form_is_its_long_form(short):
    assert loaded(short).to_mapping() == loaded(SAME[short]).to_mapping()


def test_a_project_reads_the_short_forms_too(tmp_path):
    first = {"source": {"table": "RAW.S.SRC"}, "target": "A", "tags": "x, y", "annotations": {"table": "Orders"}}
    second = {"source": {"ref": "bronze.a"}, "target": "OTHER.B"}
    defaults = {"catalog": "DB", "schema": "S"}
    a, b = load_graph(write_project(tmp_path, {"a": [], "b": []}, {"a": first, "b": second}, defaults=defaults)).steps
    assert (str(a.target), a.source_table, a.tags, a.description) == ("DB.S.A", "RAW.S.SRC", ("x", "y"), "Orders")
    assert (str(b.target), b.upstream) == ("DB.OTHER.B", ("a",))


def test_watermarks_and_keys_keep_their_meaning():
    short = loaded("source: {type: table, table: s, watermark: {columns: 'a, b', lookback: 2h}}").watermark
    assert (short.columns, short.lookback.total_seconds()) == (["a", "b"], 7200)
    assert loaded("transform: {composite_keys: {k: [a, b, a]}}").transform.composite_keys == {"k": ["a", "b", "a"]}


def test_null_among_accepted_values_and_zero_limits_change_nothing(sf):
    sf.sql("""CREATE TABLE SRC ("a,b" VARCHAR)""", "INSERT INTO SRC VALUES ('new'), (NULL), ('None')")
    rules = {"accepted_values": {'"a,b"': ["new", None]}, "min_rows": 0, "required_columns": '"a,b"'}
    sf.run(contract(quality_rules=rules, on_quality_fail="quarantine", retry_attempts=0))
    assert sf.rows() == [("new",), (None,)]
