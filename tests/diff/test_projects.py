"""A selection of steps, and what the command prints."""

import json

from markdown_it import MarkdownIt

from airflow_provider_contractforge_snowflake import diff_snowflake_project
from tests.deployment.projects import step_contract, write_project
from tests.diff.conftest import counts
from tests.helpers import contract

UPSERT = {"mode": "upsert", "merge_keys": ["id"]}
STEPS = {"a": [], "b": ["a"], "c": ["b"]}


def test_a_step_reads_the_chosen_steps_before_it_as_rebuilt(lab, diff, tmp_path):
    lab.add((1, "x", 1), (2, "y", 1))
    named = {"source": {"type": "sql", "query": "SELECT ID, V FROM LAB.S.B"}}
    contracts = {
        "a": step_contract("a", **UPSERT),
        "b": step_contract("b", "a", **UPSERT),
        "c": step_contract("c", **UPSERT) | named,
    }
    for fields in contracts.values():
        lab.sf.run(fields)
    assert diff(contracts["a"])["downstream"] == ["LAB.S.B", "LAB.S.C"]
    contracts["a"] |= {"transform": {"derive": {"twice": "ID * 2"}}, "annotations": {"columns": {"ts": {"pii": {}}}}}
    contracts["b"] |= {"transform": {"derive": {"v": "IFF(TWICE > 2, 'big', V)"}}}
    contracts["d"] = step_contract("d", "b", select_columns=["id", "twice", "ts"])
    project = write_project(tmp_path / "shop", STEPS | {"d": ["b"]}, contracts)

    with lab.sf.watching() as sent:
        a, b, c, d = diff_snowflake_project(project, session=lab.sf.connection)

    assert (a["status"], counts(a), a["downstream"]) == ("CHANGED", (0, 0, 0), ["b", "c", "d"])
    assert (counts(b), b["notes"]) == ((0, 0, 1), ["Reads LAB.S.A as the rebuild of a would leave it."])
    assert (c["status"], c["notes"]) == (
        "UNKNOWN",
        ["b would change too, and this step reads the tables as they are now."],
    )
    assert d["rows"]["examples"][0]["after"] == {"ID": "1", "TWICE": "2", "TS": "***"}
    assert sum(sql.startswith("CREATE") for sql in sent) == sum(sql.startswith("DROP") for sql in sent)
    (alone,) = diff_snowflake_project(project, session=lab.sf.connection, select="b")
    assert (alone["status"], "TWICE" in alone["error"]) == ("FAILED", True)

    # PII that only a contract upstream declares is protected too.
    lab.sql("UPDATE A SET TS = '2030-01-01'")
    write_project(tmp_path / "shop", STEPS, contracts | {"b": step_contract("b", "a", **UPSERT)})
    found = diff(tmp_path / "shop" / "b.ingestion.yaml")
    assert (found["rows"]["examples"][0]["after"], found["downstream"]) == ({"TS": "***"}, ["c"])


def test_the_command_prints_text_as_text_and_exits_by_what_it_found(lab, cli, account):
    odd = "`` | <img src=x> [a](b) @team\\|\n# **x** \x1b[2J`"
    lab.add((1, "plain", 1))
    lab.run(UPSERT)
    path = lab.file(UPSERT)
    assert "SAME" in cli("diff", path, "--exit-code", *account).stdout
    lab.sf.connection.cursor().execute("UPDATE SRC SET V = %s", [odd])

    table = cli("diff", path, "--exit-code", *account, code=1).stdout
    assert "V: plain" in table
    assert "\x1b" not in table
    (step,) = json.loads(cli("diff", path, "--json", *account).stdout)["steps"]
    assert step["rows"]["examples"][0]["after"] == {"V": odd}
    tokens = MarkdownIt("commonmark").enable("table").parse(cli("diff", path, "--markdown", *account).stdout)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert "V: " + odd.replace("\n", "\\n").replace("\x1b", "\\x1b") in [child.content for child in inline]

    failing = lab.file(contract(**UPSERT, quality_rules={"min_rows": 5}))
    assert "```text\nThe quality gate stopped" in cli("diff", failing, "--markdown", *account, code=1).stdout
    assert "no such parameter" in cli("diff", path, "--param", "x=1", *account, code=2).stderr
