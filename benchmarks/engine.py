"""The product alone: how a run's cost grows, and the modes that the peer cannot run."""

import time
from statistics import median

from airflow_provider_contractforge_snowflake import run_snowflake_contract
from airflow_provider_contractforge_snowflake.local import LocalSnowflake

EVIDENCE = "CONTRACTFORGE.CF_EVIDENCE"
UPSERT = {"mode": "upsert", "merge_keys": ["ID"]}
HISTORY = {"scd2_effective_from_column": "TS", "scd2_late_arriving_policy": "apply", "scd2_apply_as_deletes": "FALSE"}
CHANGE = "UPDATE SRC SET C0 = C0 || 'x', TS = DATEADD(day, 1000, TS) WHERE ID % 100 = 0"


def steady(case, rows, fields, *, columns=5, change=CHANGE, history=()):
    """The median of three runs after the first. `history` is sent once, after the first run."""
    values = ", ".join(f"'v' || ((N * {index + 2}) % 997)::VARCHAR AS C{index}" for index in range(columns - 2))
    contract = {"source": "SRC", "target": {"table": "T"}, **fields}
    with LocalSnowflake() as server:
        connection = server.connect()
        send = connection.cursor().execute
        send(
            f"CREATE TABLE SRC AS SELECT N AS ID, DATEADD(second, N, '2026-01-01'::TIMESTAMP_NTZ) AS TS, {values} "
            f"FROM (SELECT ROW_NUMBER() OVER (ORDER BY SEQ4()) AS N FROM TABLE(GENERATOR(ROWCOUNT => {rows})))"
        )
        run_snowflake_contract(contract=contract, session=connection)
        for sql in history:
            send(sql)
        seconds = []
        for _ in range(3):
            send(change)
            server.statements.clear()
            start = time.perf_counter()
            metrics = run_snowflake_contract(contract=contract, session=connection)["metrics"]
            seconds.append(time.perf_counter() - start)
        figures = {"rows written": metrics["rows_written"], "statements": len(server.statements)}
    return {"case": case, "rows": rows, **figures, "seconds": round(median(seconds), 3)}


def rules(count):
    expressions = [{"name": f"r{number}", "expression": f"ID <> -{number + 1}"} for number in range(count)]
    return {**UPSERT, "quality_rules": {"expressions": expressions}}


def earlier_evidence(count):
    """Rows of this very target, which no filter on its name can skip."""
    target, rows = """'"' || CURRENT_DATABASE() || '"."PUBLIC"."T"'""", f"TABLE(GENERATOR(ROWCOUNT => {count}))"
    return [
        f'INSERT INTO {EVIDENCE}."ctrl_ingestion_{kind}" ("target_table", {columns}) '
        f"SELECT {target}, {values} FROM {rows}"
        for kind, columns, values in (
            ("runs", '"run_id", "status", "ctrl_schema_version"', "UUID_STRING(), 'SUCCESS', 1"),
            ("state", '"last_run_id", "last_status", "last_table_version"', "UUID_STRING(), 'SUCCESS', '{}'"),
            ("metadata", '"run_id", "ctrl_schema_version"', "UUID_STRING(), 1"),
        )
    ]


def measure():
    snapshot = {
        "mode": "snapshot_reconcile_soft_delete",
        "merge_keys": ["ID"],
        "source": {"type": "table", "table": "SRC", "read": {"source_complete": True}},
    }
    behind_watermark = {"mode": "historical", "merge_keys": ["ID"], "watermark_columns": ["TS"], **HISTORY}
    idle = {"fields": {**UPSERT, "watermark_columns": ["TS"]}, "change": "SELECT 1"}
    return [
        *(steady(f"upsert, {count} columns", 20_000, UPSERT, columns=count) for count in (50, 500)),
        *(steady(f"upsert, {count} rules", 100_000, rules(count)) for count in (20, 200)),
        *(
            steady("history, 1% changed", n, {"mode": "historical", "merge_keys": ["ID"], **HISTORY})
            for n in (100_000, 1_000_000)
        ),
        *(
            steady("history, 1,000 changed", n, behind_watermark, change=CHANGE.replace("% 100", f"% {n // 1000}"))
            for n in (100_000, 1_000_000)
        ),
        *(steady("snapshot, 1% changed", n, snapshot) for n in (100_000, 1_000_000)),
        steady("nothing new", 100_000, **idle),
        steady("nothing new, after 1,000,000 runs", 100_000, **idle, history=earlier_evidence(1_000_000)),
    ]
