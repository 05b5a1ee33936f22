import json
from dataclasses import asdict

import pytest
from click.testing import CliRunner

from airflow_provider_contractforge_snowflake.cli import main
from airflow_provider_contractforge_snowflake.errors import StateError
from airflow_provider_contractforge_snowflake.report import read_facts, render_page
from airflow_provider_contractforge_snowflake.report.lineage import HEIGHT, draw
from airflow_provider_contractforge_snowflake.report.queries import LIMITS, TREND_LENGTH
from tests.helpers import EVIDENCE, contract


def picked(facts, section, *names):
    return [tuple(row[name] for name in names) for row in facts.sections[section].rows]


def test_facts_are_those_of_the_runs(history):
    facts = read_facts(history.sf.connection)
    first, second = f"LAB.S.{history.table}", "LAB.S.T"
    counts = ("runs", "failed", "rows_read", "rows_written", "rows_quarantined")
    assert [facts.totals[name] for name in (*counts, "credits")] == [4, 1, 10, 5, 5, 0.875]
    assert (facts.grain, sum(row["runs"] for row in facts.timeline)) == ("day", 4)
    assert picked(facts, "tables", "target", "status", *counts) == [
        (first, "SUCCESS", 2, 0, 8, 3, 5),
        (second, "SUCCESS", 2, 1, 2, 2, 0),
    ]
    assert dict(picked(facts, "reasons", "reason", "quarantined")) == {
        history.rule: 3,
        "v_not_null": 1,
        f"v_not_null,{history.rule}": 1,
    }
    trends = {
        name: [(c["status"], c["share"]) for c in trend] for name, trend in picked(facts, "rules", "rule_name", "trend")
    }
    assert trends == {
        history.rule: [("FAILED", 0.5), ("FAILED", 0.5)],
        "v_not_null": [("FAILED", 0.5), ("PASSED", 0)],
        "min_rows": [("FAILED", None), ("PASSED", None)],
    }
    assert (first, history.column) in picked(facts, "changes", "target", "column_name")
    assert picked(facts, "costs", "target", "credits", "bytes_scanned") == [(first, 0.875, None), (second, None, 2000)]
    assert picked(facts, "edges", "source", "target") == [("LAB.S.SRC", first), (first, second)]
    assert picked(facts, "failures", "run_id") == [("sunday",)]
    assert "row-value" not in str(asdict(facts))


def test_the_period_bounds_every_section(history):
    facts = read_facts(history.sf.connection, days=1)
    assert (facts.totals["runs"], facts.totals["credits"]) == (2, None)
    assert {row["target"] for section in facts.sections.values() for row in section.rows} == {"LAB.S.T"}


def test_statements_and_size_do_not_grow_with_the_evidence(sf):
    sf.sql("CREATE TABLE SRC AS SELECT 1 AS ID")
    sf.run(contract(quality_rules={"not_null": ["id"]}))
    with sf.watching() as few:
        small = render_page(read_facts(sf.connection))
    numbers = "FROM (SELECT ROW_NUMBER() OVER (ORDER BY SEQ4()) AS N FROM TABLE(GENERATOR(ROWCOUNT => 20000)))"
    run, moment = "'r' || N, 'A.B.T' || MOD(N, 500)", "DATEADD('minute', -N, SYSDATE())"
    for kind, columns, values in (
        ("runs", "run_ts_utc status error_message", f"{moment}, 'FAILED', REPEAT('x', 1000)"),
        ("quality", "checked_at_utc rule_name status failed_count", f"{moment}, 'rule', 'FAILED', 1"),
        ("quarantine", "reason", "'reason ' || N"),
        ("schema_changes", "change_ts_utc column_name", f"{moment}, 'C' || N"),
        ("cost", "signal_name signal_value", "'attributed_compute_credits', N"),
        ("lineage", "event_type event_json", """'COMPLETE', '{"inputs": [{"name": "A.B.T' || (N + 1) || '"}]}'"""),
    ):
        names = ", ".join(f'"{name}"' for name in ["run_id", "target_table", *columns.split()])
        sf.sql(f'INSERT INTO {EVIDENCE}."ctrl_ingestion_{kind}" ({names}) SELECT {run}, {values} {numbers}')
    with sf.watching() as many:
        facts = read_facts(sf.connection)
    assert len(many) == len(few) == 12
    assert {name: len(section.rows) for name, section in facts.sections.items()} == LIMITS
    assert (facts.totals["runs"], facts.sections["tables"].total, facts.sections["rules"].total) == (20001, 501, 501)
    assert len(facts.sections["rules"].rows[0]["trend"]) == TREND_LENGTH
    page = render_page(facts)
    assert "200 of 501 shown" in page
    assert len(page) - len(small) < 1_000_000


@pytest.mark.empty_account
def test_missing_or_newer_evidence_is_explained(sf):
    with pytest.raises(StateError, match=r"no evidence in CONTRACTFORGE\.CF_EVIDENCE"):
        read_facts(sf.connection)
    sf.run(contract(source={"type": "sql", "query": "SELECT 1 AS ID"}))
    sf.sql(f'UPDATE {EVIDENCE}."ctrl_ingestion_runs" SET "ctrl_schema_version" = 99')
    with pytest.raises(StateError, match="format 99"):
        read_facts(sf.connection)


def test_the_command_writes_the_page_and_prints_its_figures(history, tmp_path):
    options, page = tmp_path / "connect.json", tmp_path / "new/report.html"
    options.write_text(json.dumps(history.sf.server.connect_options()))
    arguments = ["report", "--connect-options", options, "--output", page, "--title", "Nightly", "--days", 4, "--json"]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert json.loads(result.stdout)["totals"]["runs"] == 3
    assert "<h1>Nightly</h1>" in page.read_text()


def test_lineage_runs_left_to_right_and_survives_a_cycle():
    edges = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("a", "d"), ("x", "y"), ("y", "x"), ("d", "d")]
    nodes = {node.name: node for node in draw(edges).nodes}
    assert nodes["a"].x < nodes["b"].x == nodes["c"].x < nodes["d"].x
    assert all(a is b or a.x != b.x or abs(a.y - b.y) > HEIGHT for a in nodes.values() for b in nodes.values())
