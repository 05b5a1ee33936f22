"""Projects for tests, and ways to look at their tasks."""

import json
import time

import yaml

from airflow_provider_contractforge_snowflake.session import Session
from tests.helpers import contract

ROWS = [(1, "a"), (2, "b")]
TASKS = "CONTRACTFORGE.CF_TASKS"


def step_contract(name, source="SRC", **fields):
    table = {"catalog": "LAB", "schema": "S", "table": name.upper()}
    return contract(**{"source": {"type": "table", "table": f"LAB.S.{source.upper()}"}, "target": table, **fields})


def write_project(folder, steps, contracts=None, environment=None, **fields):
    """`steps` maps each name to what it depends on. A step copies its first dependency's table, or SRC."""
    folder.mkdir(exist_ok=True)
    order = []
    for index, (name, after) in enumerate(steps.items()):
        content = (contracts or {}).get(name) or step_contract(name, *after[:1])
        file = f"{name if name.isidentifier() else index}.ingestion.yaml"
        (folder / file).write_text(yaml.safe_dump(content, sort_keys=False))
        order.append({"name": name, "contracts": {"snowflake": file}, "depends_on": list(after)})
    if environment:
        (folder / "snowflake.environment.yaml").write_text(yaml.safe_dump(environment))
        fields["environments"] = {"snowflake": "snowflake.environment.yaml"}
    (folder / "project.yaml").write_text(yaml.safe_dump({"name": "shop", "execution_order": order, **fields}))
    return folder / "project.yaml"


def _tasks(sf):
    return Session(sf.connection).execute(f"SHOW TASKS IN SCHEMA {TASKS}").records


def shown(sf):
    """Each task's state and predecessors, by name."""
    return {
        task["name"]: (task["state"], sorted(name.split(".")[-1] for name in json.loads(task["predecessors"])))
        for task in _tasks(sf)
    }


def rewrite_tasks(sf, **bodies):
    """Give deployed steps plain SQL bodies, for tests of waiting that need no Python process."""
    for task in _tasks(sf):
        if after := ", ".join(json.loads(task["predecessors"])):
            name, body = f"{TASKS}.{task['name']}", bodies.get(task["name"].split("__")[1].lower(), "AS SELECT 1")
            create = f"CREATE OR ALTER TASK {name} COMMENT = '{task['comment']}' AFTER {after} {body}"
            sf.sql(f"ALTER TASK {name} SUSPEND", create, f"ALTER TASK {name} RESUME")


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value
