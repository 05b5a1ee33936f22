"""A steady-state run sends a fixed number of statements, each with its tag, and reads the source once."""

import json

import pytest

from tests.guarantees.scenarios import SECOND, Scenario
from tests.helpers import contract

BUDGETS = {
    **dict.fromkeys(("append", "append with a watermark", "overwrite", "upsert with a watermark", "hash diff"), 12),
    "snapshot": 13,
    "stream": 13,
    "history": 15,
    "incremental files": 19,
}


@pytest.mark.parametrize(("name", "budget"), BUDGETS.items())
def test_each_mode_keeps_to_its_budget_and_reads_the_source_once(sf, name, budget):
    scenario = Scenario(sf, name, "STEADY")
    sf.run(scenario.contract)
    scenario.arrive(SECOND)
    sf.server.statements.clear()
    sf.run(scenario.contract, run_id="steady")
    sent = list(sf.server.statements)
    assert len(sent) <= budget
    tags = [json.loads(statement.query_tag) for statement in sent]
    assert all(
        tag
        == {
            "product": "contractforge",
            "adapter": "snowflake",
            "run_id": "steady",
            "project": None,
            "target": "LAB.STEADY.T",
        }
        for tag in tags
    )
    source = '"LAB"."STEADY"."CHANGES"' if name == "stream" else '"LAB"."STEADY"."SRC"'
    evaluated = [
        s for s in sent if f"FROM {source}" in s.sql and not s.describe_only and not s.sql.startswith("EXPLAIN")
    ]
    assert len(evaluated) == (name != "incremental files")


@pytest.mark.parametrize(
    "mode", [{}, {"mode": "hash_diff_upsert", "merge_keys": "c0", "hash_strategy": "all_columns_except"}]
)
def test_rules_columns_and_transforms_add_no_statement(sf, mode):
    names = [f"C{number}" for number in range(120)]
    sf.sql("CREATE TABLE SRC AS SELECT " + ", ".join(f"{number}::INT AS {name}" for number, name in enumerate(names)))
    rules = {
        "not_null": names[:40],
        "accepted_values": {name: [number] for number, name in enumerate(names[:20])},
        "expressions": [{"name": name, "expression": f"{name} >= 0"} for name in names[:20]],
    }
    transform = {"derive": {f"d{name}": f"{name} + 1" for name in names[:20]}, "cast": {"c1": "decimal(9,2)"}}
    wide = contract(quality_rules=rules, transform=transform, **mode)
    sf.run(wide)
    sf.sql("UPDATE SRC SET C99 = 0")
    with sf.watching() as sent:
        result = sf.run(wide)
    assert (len(sent), len(result["metrics"]["quality_results"]), result["metrics"]["rows_written"]) == (12, 80, 1)


def test_a_plain_load_makes_no_staging_copy(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS A")
    sf.run(contract(mode="overwrite"))
    sf.sql("UPDATE SRC SET A = 2")
    with sf.watching() as sent:
        sf.run(contract(mode="overwrite"))
    assert (len(sent), [sql for sql in sent if "TEMPORARY" in sql]) == (9, [])
