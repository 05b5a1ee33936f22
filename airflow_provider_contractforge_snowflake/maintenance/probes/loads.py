"""Small loads through the engine, with their evidence in the scratch schema."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ...runtime.api import run_snowflake_contract
from ...sql.quoting import Table, quote
from .bench import Bench, Probe, expect, scratch_name

_BATCHES = ("(1, 'a', 1), (2, 'b', 1)", "(2, 'c', 2), (3, 'd', 2)")
_KEYED = {"merge_keys": ["ID"]}
_HISTORY = {"scd2_effective_from_column": "AT", "scd2_late_arriving_policy": "apply"}
# Each mode's fields, one more thing to select, and the rows that the two batches leave.
_MODES: dict[str, tuple[dict[str, Any], str, str]] = {
    "append": ({"watermark_columns": ["AT"]}, "''", "1a 2b 2c 3d"),
    "overwrite": ({}, "''", "2c 3d"),
    "upsert": (_KEYED, "''", "1a 2c 3d"),
    "hash_diff_upsert": ({**_KEYED, "hash_keys": ["V"]}, "''", "1a 2c 3d"),
    "historical": (
        {**_KEYED, **_HISTORY, "scd2_apply_as_deletes": "V = 'gone'"},
        "IFF(IS_CURRENT, '', '-')",
        "1a 2b- 2c 3d",
    ),
    "snapshot_reconcile_soft_delete": (_KEYED, "IFF(IS_ACTIVE, '', '-')", "1a- 2c 3d"),
}
_NUMBERS = {
    "WHOLE": f"{'1234567890' * 3}12345678::NUMBER(38,0)",
    "FRACTION": f"0.{'1234567890' * 3}1234567::NUMBER(38,37)",
    "THIRD": "1::FLOAT / 3",
    "CLOSE": "0.1::FLOAT + 0.2::FLOAT",
    "HUGE": "1.7976931348623e308::FLOAT",
}


def contract_for(source: Table, target: Table, **fields: Any) -> dict[str, Any]:
    read = {"read": {"source_complete": True}} if str(fields.get("mode")).startswith("snapshot") else {}
    names = dict(zip(("catalog", "schema", "table"), map(quote, vars(target).values()), strict=True))
    return {"source": {"type": "table", "table": str(source), **read}, "target": names, **fields}


def scratch_environment(bench: Bench) -> dict[str, Any]:
    return {"evidence": {"database": quote(bench.database), "schema": quote(bench.schema)}}


def run_load(bench: Bench, contract: Mapping[str, Any], **arguments: Any) -> dict[str, Any]:
    environment = scratch_environment(bench)
    return run_snowflake_contract(session=bench.session, contract=contract, environment=environment, **arguments)


def _mode(mode: str, bench: Bench) -> None:
    (fields, mark, wanted), source, target = _MODES[mode], bench.name(), bench.name()
    contract = contract_for(source, target, mode=mode, quality_rules={"not_null": ["ID"]}, **fields)
    for rows in _BATCHES:
        values = "COLUMN1, COLUMN2, DATEADD(DAY, COLUMN3, '2026-01-01'::TIMESTAMP_NTZ)"
        columns = "ID NUMBER, V VARCHAR, AT TIMESTAMP_NTZ"
        bench.sql(f"CREATE OR REPLACE TABLE {source} ({columns}) AS SELECT {values} FROM VALUES {rows}")
        result = run_load(bench, contract, run_id=scratch_name())
    expect("A retry gave the first result", run_load(bench, contract, run_id=result["run_id"]) == result, True)
    found = bench.sql(f"SELECT TO_VARCHAR(ID) || V || {mark} FROM {target} ORDER BY 1")
    expect("Rows after two loads and a retry", " ".join(text for (text,) in found), wanted)


def _quarantine(bench: Bench) -> None:
    source, target = bench.name(), bench.name()
    bench.sql(f"CREATE TABLE {source} AS SELECT {', '.join(f'{sql} AS {name}' for name, sql in _NUMBERS.items())}")
    rules = {"expressions": [{"name": "negative", "expression": "WHOLE < 0"}]}
    held = run_load(bench, contract_for(source, target, quality_rules=rules, on_quality_fail="quarantine"))
    expect("Rows quarantined", held["metrics"]["rows_quarantined"], 1)
    run_load(bench, contract_for(source, target), replay_quarantine=True)
    same = ", ".join(f"S.{name} = T.{name}" for name in _NUMBERS)
    rows = bench.sql(f"SELECT {same} FROM {source} AS S CROSS JOIN {target} AS T")
    expect("Rows replayed", len(rows), 1)
    expect("Values that changed", [sql for sql, equal in zip(_NUMBERS.values(), rows[0], strict=True) if not equal], [])


PROBES = (
    *(
        Probe(mode, f"Two loads and a retry in mode {mode} give the right rows.", partial(_mode, mode))
        for mode in _MODES
    ),
    Probe("quarantine", "FLOAT and 38-digit numbers come back from quarantine unchanged.", _quarantine, "replays"),
)
