"""Parts of contracts."""

MARKED = {"source": {"type": "table", "table": "LAB.S.SRC", "watermark": {"column": "TS"}}}
UPSERT = {"mode": "upsert", "merge_keys": ["ID"]}
HISTORY = {"mode": "historical", "merge_keys": ["ID"], "scd2_effective_from_column": "TS"}
HISTORY |= {"scd2_late_arriving_policy": "apply", "scd2_apply_as_deletes": "FALSE"}
QUARANTINE = {"on_quality_fail": "quarantine", "quality_rules": {"not_null": ["V"]}}
CSV = {"type": "staged_files", "path": "@LAB.S.ST/in/", "format": "csv"}
RENAMED = {"target": {"catalog": "LAB", "schema": "S", "table": "T2"}}


def settings(**values):
    return {"extensions": {"snowflake": values}}


FILES = {"source": {**CSV, "type": "incremental_files"}, **settings(reviewed=["INCREMENTAL_FILES"])}
