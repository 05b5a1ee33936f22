"""Loads that the first release began, and that later releases must go on with.

The first release told each story's `begin`, and `format_1/` holds what it left: every table's rows, the stage's files
and the pipe. To record a new story, put the release's package on the path and run this module from the project's root:

    git archive 036243d airflow_provider_contractforge_snowflake | tar -x -C RELEASE
    PYTHONPATH=RELEASE python tests/state/stories.py NAME
"""

import io
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

from airflow_provider_contractforge_snowflake import (
    deploy_snowflake_continuous,
    publish_snowflake_contract,
    run_snowflake_contract,
)
from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from airflow_provider_contractforge_snowflake.session import Session

FOLDER = Path(__file__).with_name("format_1")
ENVIRONMENT = {"evidence": {"database": "LAB", "schema": "EVIDENCE"}}
REVIEWED = ["INCREMENTAL_FILES", "STREAM_SOURCE", "SNOWPIPE", "PREFERRED_EXECUTION"]
ROWS = "(1, 'a', '2026-01-01'), (2, 'b', '2026-01-02'), (3, NULL, '2026-01-02')"
KEYED = {"merge_keys": "id"}
WATERMARK = {"watermark_columns": "ts"}
FILES = {"type": "incremental_files", "path": "@LAB.S.ST/in/", "format": "csv", "read": {"schema": "id INT, v STRING"}}
PUBLISHED = '@"LAB"."S"."ST"/bundle/runtime/LAB.S_T'


@dataclass
class Story:
    """A contract, and the parameters of each run that the first release made."""

    fields: dict
    runs: list = field(default_factory=lambda: [{}])

    @property
    def contract(self):
        return {
            "source": "LAB.S.SRC",
            "target": {"catalog": "LAB", "schema": "S", "table": "T"},
            "extensions": {"snowflake": {"reviewed": REVIEWED}},
            **self.fields,
        }

    def run(self, connection, **arguments):
        arguments = {"contract": self.contract, **arguments}
        return run_snowflake_contract(environment=ENVIRONMENT, session=connection, **arguments)


STORIES = {
    "append": Story({}),
    "overwrite": Story({"mode": "overwrite"}),
    "upsert": Story({"mode": "upsert", **KEYED, **WATERMARK}),
    "hash_diff": Story({"mode": "hash_diff_upsert", "hash_keys": "v", **KEYED}),
    "snapshot": Story(
        {
            "mode": "snapshot_reconcile_soft_delete",
            "source": {"type": "table", "table": "LAB.S.SRC", "read": {"source_complete": True}},
            **KEYED,
        }
    ),
    "history": Story(
        {
            "mode": "historical",
            "scd2_effective_from_column": "ts",
            "scd2_late_arriving_policy": "apply",
            "scd2_apply_as_deletes": "FALSE",
            **KEYED,
        }
    ),
    "watermark": Story(
        {
            "source": {"type": "sql", "query": "SELECT id, v, ts, id * 2 AS twice FROM LAB.S.SRC WHERE id > 0"},
            "transform": {"standardize": {"v": {"trim": True}}},
            **WATERMARK,
        }
    ),
    "lookback": Story(
        {"source": {"type": "table", "table": "LAB.S.SRC", "watermark": {"column": "ts", "lookback": "2 days"}}}
    ),
    "quarantine": Story({"on_quality_fail": "quarantine", "quality_rules": {"not_null": "v"}, **WATERMARK}),
    "backfill": Story(
        {"filter_expression": "ts::DATE = {{ param:ds }}", **WATERMARK}, [{"ds": "2026-01-02"}, {"ds": "2026-01-01"}]
    ),
    "files": Story({"source": FILES}),
    "pipe": Story({"source": FILES, "execution": {"preferred": "continuous"}}, []),
    "bundle": Story(WATERMARK, []),
}


def put(connection, path, text):
    Session(connection).put(io.BytesIO(text.encode()), f"@LAB.S.ST/{path}")


def run_published(connection, **arguments):
    uris = {"contract_uri": f"{PUBLISHED}.contract.json", "environment_uri": f"{PUBLISHED}.environment.json"}
    return run_snowflake_contract(session=connection, **uris, **arguments)


def begin(connection, name):
    """Tell a story with the installed release. Returns the statements that made its pipe."""
    story, sql = STORIES[name], connection.cursor().execute
    sql("CREATE TABLE SRC (ID INT, V VARCHAR, TS TIMESTAMP_NTZ)")
    sql(f"INSERT INTO SRC VALUES {ROWS}")
    if story.contract["source"] == FILES:
        put(connection, "in/1.csv", "id,v\n1,a\n")
    if name == "history":
        # This event changes nothing, so only the table of events holds it.
        sql("INSERT INTO SRC VALUES (1, 'a', '2026-01-05')")
    for number, parameters in enumerate(story.runs):
        story.run(connection, run_id=f"old {number}", parameters=parameters)
    if name == "bundle":
        given = {"session": connection, "environment": ENVIRONMENT}
        publish_snowflake_contract(story.contract, stage="@LAB.S.ST", prefix="bundle", **given)
        run_published(connection, run_id="old 0")
    if name == "pipe":
        return deploy_snowflake_continuous(story.contract, session=connection, environment=ENVIRONMENT).commands
    return []


def record(name):
    with LocalSnowflake() as server:
        connection = server.connect()
        sql = connection.cursor().execute
        for statement in ("CREATE DATABASE LAB", "CREATE SCHEMA LAB.S", "CREATE STAGE ST"):
            sql(statement)
        statements, tables = begin(connection, name), {}
        for schema in ("S", "EVIDENCE"):
            for _, table, *_ in sql(f"SHOW TABLES IN SCHEMA LAB.{schema}").fetchall():
                path = f'LAB.{schema}."{table}"'
                columns = ", ".join(f'"{row[0]}" {row[1]}' for row in sql(f"DESC TABLE {path}").fetchall())
                tables[path] = {"columns": columns, "rows": sql(f"SELECT * FROM {path}").fetchall()}
        paths = [row[0].partition("/")[2] for row in sql("LIST @LAB.S.ST").fetchall()]
        files = {path: Session(connection).get(f"@LAB.S.ST/{path}").decode() for path in paths}
    lines = [{"table": path, **table} for path, table in tables.items()]
    lines += [{"file": path, "text": text} for path, text in files.items()]
    lines += [{"sql": statement} for statement in statements]
    (FOLDER / f"{name}.jsonl").write_text("".join(json.dumps(line, default=str) + "\n" for line in lines))


def restore(connection, name):
    """Put into an account, which has the schema LAB.S, what the first release left of a story."""
    cursor = connection.cursor()
    for statement in ("CREATE SCHEMA LAB.EVIDENCE", "USE SCHEMA LAB.S", "CREATE STAGE ST"):
        cursor.execute(statement)
    for line in map(json.loads, (FOLDER / f"{name}.jsonl").read_text().splitlines()):
        if "file" in line:
            put(connection, line["file"], line["text"])
        elif "sql" in line:
            cursor.execute(line["sql"])
        else:
            cursor.execute(f"CREATE TABLE {line['table']} ({line['columns']})")
            for row in line["rows"]:
                cursor.execute(f"INSERT INTO {line['table']} VALUES ({', '.join(['%s'] * len(row))})", row)


if __name__ == "__main__":
    for story_name in sys.argv[1:]:
        record(story_name)
