"""One contract for each mode and each source that keeps state, with a first and a second batch."""

import io
import json
from dataclasses import dataclass

from airflow_provider_contractforge_snowflake.session import Session
from tests.helpers import EVIDENCE, contract

FIRST = [(1, "a", "2026-01-01"), (2, "b", "2026-01-02"), (3, None, "2026-01-02")]
SECOND = [(4, "d", "2026-01-02"), (5, None, "2026-01-03"), (6, "f", "2026-01-03")]
KEYED = {"merge_keys": "id"}
HISTORY = {"scd2_effective_from_column": "ts", "scd2_late_arriving_policy": "apply", "scd2_apply_as_deletes": "FALSE"}
STREAM = {
    "source": {"type": "stream", "table": "CHANGES"},
    "extensions": {"snowflake": {"reviewed": ["STREAM_SOURCE"]}},
}
FILES = {
    "source": {"type": "incremental_files", "path": "@FILES/", "format": "csv"},
    "extensions": {"snowflake": {"reviewed": ["INCREMENTAL_FILES"]}},
}
WINDOW = {"column": "ts", "start": "2026-01-01", "end": "2026-01-05", "every": "2 days"}

FIELDS = {
    "append": {},
    "append with a watermark": {"watermark_columns": "ts"},
    "overwrite": {"mode": "overwrite"},
    "upsert with a watermark": {"mode": "upsert", "watermark_columns": "ts", **KEYED},
    "hash diff": {"mode": "hash_diff_upsert", "hash_keys": "v", **KEYED},
    "history": {"mode": "historical", **KEYED, **HISTORY},
    "snapshot": {
        "mode": "snapshot_reconcile_soft_delete",
        "source": {"type": "table", "table": "SRC", "read": {"source_complete": True}},
        **KEYED,
    },
    "stream": STREAM,
    "incremental files": FILES,
    "windows": {"execution": {"window": WINDOW}},
}


@dataclass
class Scenario:
    """A source and a target in a schema of their own, which becomes the session's."""

    sf: object
    name: str
    schema: str

    def __post_init__(self):
        self.contract = contract(
            **{"source": "SRC", **FIELDS[self.name]},
            target={"table": "T"},
            on_quality_fail="quarantine",
            quality_rules={"not_null": "v"},
        )
        if self.name in ("append with a watermark", "windows"):
            # A row leaves as another arrives with its date, and only a key tells that it is another.
            self.contract["quality_rules"]["unique_key"] = "id"
        self.sf.sql(f"CREATE SCHEMA LAB.{self.schema}", f"USE SCHEMA LAB.{self.schema}")
        self.sf.sql("CREATE TABLE SRC (ID INT, V VARCHAR, TS DATE)")
        if self.name == "stream":
            self.sf.sql("CREATE STREAM CHANGES ON TABLE SRC")
        if self.name == "incremental files":
            self.sf.sql("CREATE STAGE FILES")
        self.arrive(FIRST)

    def arrive(self, rows):
        if self.name == "incremental files":
            text = "id,v,ts\n" + "".join(f"{key},{value or ''},{day}\n" for key, value, day in rows)
            Session(self.sf.connection).put(io.BytesIO(text.encode()), f"@FILES/{rows[0][0]}.csv")
            return
        self.sf.connection.cursor().executemany("INSERT INTO SRC VALUES (%s, %s, %s)", rows)
        if rows is SECOND and self.name != "stream":
            self.sf.sql("DELETE FROM SRC WHERE ID = 1", "UPDATE SRC SET V = 'B', TS = '2026-01-03' WHERE ID = 2")

    def _evidence(self, kind, columns, condition="TRUE"):
        mine = f""""target_table" = '"LAB"."{self.schema}"."T"'"""
        return self.sf.rows(f'{EVIDENCE}."ctrl_ingestion_{kind}" WHERE {mine} AND {condition}', columns)

    def rows(self):
        return self.sf.rows(columns="* EXCLUDE DELETED_AT" if self.name == "snapshot" else "*")

    def outcome(self):
        """Everything that a crash or a race must leave as one clean run would."""
        return {
            "rows": self.rows(),
            "watermarks": self._evidence("state", '"watermark_value"'),
            "quarantine": [json.loads(row) for (row,) in self._evidence("quarantine", '"record_payload"')],
            "successes": self._evidence("runs", '"run_id", "rows_written"', """"status" = 'SUCCESS'"""),
        }
