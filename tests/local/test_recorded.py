"""The local Snowflake against results that were recorded from a real account."""

from collections import Counter
from pathlib import Path

import pytest

from tests.local.recorded import replay

RECORDED = Path(__file__).parents[3] / "shared" / "recorded-snowflake"


@pytest.mark.skipif(not RECORDED.is_dir(), reason="the recordings are not part of the project")
def test_no_answer_is_wrong_and_no_error_misleads(local_snowflake):
    judged = [item for path in sorted(RECORDED.rglob("*.slt")) for item in replay(local_snowflake, path)]
    assert [(record.place, answer) for record, outcome, answer in judged if outcome in {"wrong", "misleading"}] == []
    assert Counter(outcome for record, outcome, _ in judged if record.is_result)["passed"] >= 890


def test_each_outcome_is_told_from_the_others(local_snowflake, tmp_path):
    cases = [
        ("query T\nSELECT column1 FROM VALUES (1), (2)\n----\n2\n1", "passed"),
        ("query T\nSELECT column1 FROM VALUES (1), (2) ORDER BY 1\n----\n2\n1", "wrong"),
        ("query T\nSELECT 1.5\n----\n1.50", "wrong"),
        ("query T\nSELECT 1\n----\n1\n1", "wrong"),
        ("statement error\nSELECT 1\n----\n100051 (22012): Division by zero", "wrong"),
        ("statement error\nSELECT 1 / 0\n----\n100051 (22012): Division by zero", "passed"),
        ("query T\nSELECT 1 / 0\n----\n1", "misleading"),
        ("query T\nSELECT HASH(1)\n----\n1", "varies"),
        ("statement ok\nCREATE TABLE places (g GEOGRAPHY)", "refused"),
        ("query T\nSELECT COUNT(*) FROM places\n----\n0", "blocked"),
        ("query T\nSELECT 'https://example.invalid/'\n----\nx", "skipped"),
    ]
    path = tmp_path / "cases.slt"
    path.write_text("\n\n".join(text for text, _ in cases))
    assert [outcome for _, outcome, _ in replay(local_snowflake, path)] == [outcome for _, outcome in cases]
    assert not any("example.invalid" in statement.sql for statement in local_snowflake.statements)
