"""How long a project takes to parse as a DAG, and what the run operator adds to a run.

Each parse is timed in a new process that has imported Airflow, as the DAG processor's is.
"""

from __future__ import annotations

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

LAYERS = ("bronze", "silver", "gold")
CONTRACT = """\
source:
  type: table
  {source}
  watermark: {{column: updated_at}}
target:
  catalog: ANALYTICS
  schema: {layer}
  table: t{number}
layer: {layer}
mode: upsert
merge_keys: [id]
owner: data-platform
description: Table {number} of the shop.
tags: [shop]
on_quality_fail: quarantine
quality_rules:
  not_null: [id, customer_id]
  accepted_values:
    status: [open, paid, returned]
"""
BARE = """\
from airflow.providers.common.compat.sdk import DAG, BaseOperator

with DAG("bare", schedule=None) as dag:
    tasks = [BaseOperator(task_id=f"t{{number}}") for number in range({size})]
    for number, task in enumerate(tasks):
        if number % 3:
            tasks[number - 1] >> task
"""
PROJECT = """\
from airflow_provider_contractforge_snowflake import ContractForgeSnowflakeDag

dag = ContractForgeSnowflakeDag(project="project.yaml")
"""


def write_project(folder: Path, size: int) -> None:
    """Chains of three contracts, each reading the one before, and a DAG of bare operators with the same edges."""
    (folder / "contracts").mkdir(parents=True)
    steps = []
    for number in range(size):
        source = f"ref: {LAYERS[number % 3 - 1]}.t{number - 1}" if number % 3 else f"table: RAW.SHOP.T{number}"
        text = CONTRACT.format(source=source, layer=LAYERS[number % 3], number=number)
        (folder / f"contracts/t{number}.ingestion.yaml").write_text(text)
        steps.append(f"  - name: t{number}\n    contracts: {{snowflake: contracts/t{number}.ingestion.yaml}}\n")
    (folder / "project.yaml").write_text("name: shop\nexecution_order:\n" + "".join(steps))
    (folder / "bare.py").write_text(BARE.format(size=size))
    (folder / "shop.py").write_text(PROJECT)


def time_parse(file: str) -> dict[str, float]:
    """Processor seconds to load the file into a DagBag and serialise its DAG, and of those to load it."""
    from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_2_PLUS

    if AIRFLOW_V_3_2_PLUS:
        from airflow.dag_processing.dagbag import DagBag
        from airflow.serialization.serialized_objects import DagSerialization
    else:
        from airflow.models.dagbag import DagBag
        from airflow.serialization.serialized_objects import SerializedDAG as DagSerialization

    start = time.process_time()
    bag = DagBag(file)
    loaded = time.process_time()
    (dag,) = bag.dags.values()
    DagSerialization.to_dict(dag)
    return {"load": loaded - start, "parse": time.process_time() - start}


def time_runs(_: str) -> dict[str, float]:
    """Median seconds of one steady-state upsert, login included, through the function and through the operator."""
    from airflow_provider_contractforge_snowflake import run_snowflake_contract
    from airflow_provider_contractforge_snowflake.hooks import ContractForgeSnowflakeHook
    from airflow_provider_contractforge_snowflake.local import LocalSnowflake
    from airflow_provider_contractforge_snowflake.operators import ContractForgeSnowflakeRunOperator

    contract = {
        "source": {"type": "sql", "query": "SELECT 1 AS ID, 'open' AS STATUS"},
        "target": {"table": "T"},
        "mode": "upsert",
        "merge_keys": ["ID"],
        "quality_rules": {"not_null": ["STATUS"]},
    }

    def function(number: int) -> None:
        with ContractForgeSnowflakeHook().session() as session:
            run_snowflake_contract(contract=contract, session=session)

    def operator(number: int) -> None:
        # Airflow's own task runner is left out: it costs the same for any operator.
        ti = SimpleNamespace(dag_id="d", task_id="t", run_id=str(number), map_index=-1, try_number=1, max_tries=0)
        ti.xcom_push = lambda **_: None
        dag_run = SimpleNamespace(logical_date=None, start_date=datetime.now(UTC))
        task = ContractForgeSnowflakeRunOperator(task_id="t", contract=contract, assets=False)
        task.execute({"ti": ti, "dag_run": dag_run, "params": {}})

    figures: dict[str, list[float]] = {}
    with LocalSnowflake() as snowflake:
        os.environ.update(snowflake.environ())
        for number in range(9):
            for way in (function, operator):
                snowflake.statements.clear()
                start = time.perf_counter()
                way(number)
                figures.setdefault(way.__name__, []).append(time.perf_counter() - start)
                figures.setdefault(f"{way.__name__} statements", []).append(len(snowflake.statements))
    return {name: statistics.median(values) for name, values in figures.items()}


def _in_new_process(home: Path, job: str, argument: object = "", repeats: int = 1) -> dict[str, float]:
    settings = {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
    environment = {**os.environ, **settings, "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true"}
    command = [sys.executable, __file__, job, str(argument)]
    outputs = [subprocess.check_output(command, env=environment, text=True) for _ in range(repeats)]
    runs = [json.loads(output.splitlines()[-1]) for output in outputs]
    return {name: min(run[name] for run in runs) for name in runs[0]}


def measure() -> list[dict]:
    # An installed package has its bytecode, as Airflow has here.
    compileall.compile_dir(Path(__file__).parents[1] / "airflow_provider_contractforge_snowflake", quiet=2)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        for size in (500, 5000):
            write_project(home / str(size), size)
        bare = _in_new_process(home, "time_parse", home / "500/bare.py", 3)
        small = _in_new_process(home, "time_parse", home / "500/shop.py", 3)
        large = _in_new_process(home, "time_parse", home / "5000/shop.py")
        runs = _in_new_process(home, "time_runs")

    def row(what: str, ours: float, against: str, theirs: float) -> dict:
        figures = {"value": round(ours, 3), "against": against, "its value": round(theirs, 3)}
        return {"measure": what, **figures, "ratio": round(ours / theirs, 2)}

    return [
        row("500 contracts: load and serialise, s", small["parse"], "500 bare operators", bare["parse"]),
        row("500 contracts: load only, s", small["load"], "500 bare operators", bare["load"]),
        row("5,000 contracts: load and serialise, s", large["parse"], "500 contracts", small["parse"]),
        row("5,000 contracts: load only, s", large["load"], "500 contracts", small["load"]),
        row("A run through the operator, s", runs["operator"], "run_snowflake_contract", runs["function"]),
        row("Its statements", runs["operator statements"], "run_snowflake_contract", runs["function statements"]),
    ]


if __name__ == "__main__":
    rows = [globals()[sys.argv[1]](sys.argv[2])] if sys.argv[1:] else measure()
    print(*map(json.dumps, rows), sep="\n")
