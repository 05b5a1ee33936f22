"""Runs operators and DAGs through Airflow's own task runner, in this process, on Airflow 2 and 3.

    def test_load(sf, airflow):
        task = airflow.run_task(SomeOperator, contract=...)     # .state, .result, .xcom, .error, .log, .tries
        with airflow.dag() as dag:
            ...
        run = airflow.run(dag)                                  # .state, run["task_id"], run["task_id", map_index]
        run = airflow.clear(run)

Triggers run inline and retries do not wait. Importing this module points Airflow at a scratch home, and must come
before Airflow's own import.
"""

import asyncio
import atexit
import itertools
import json
import logging
import os
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path

import pytest

AIRFLOW_3 = not version("apache-airflow").startswith("2.")
LOGICAL_DATE = datetime(2024, 3, 1, tzinfo=UTC)
BUNDLE = "dags-folder"
SETTINGS = {
    "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    "AIRFLOW__DATABASE__LOAD_DEFAULT_CONNECTIONS": "false",
    "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
    "AIRFLOW__API__HOST": "127.0.0.1",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
}
_dag_numbers = itertools.count()
_home = tempfile.mkdtemp(prefix="airflow-home-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ.update(SETTINGS, AIRFLOW_HOME=_home)


@dataclass
class Task:
    """What became of one task instance. `error` is the exception of its last failed try."""

    state: str | None = None
    tries: int = 0
    xcom: dict = field(default_factory=dict)
    error: BaseException | None = None
    log: str = ""

    @property
    def result(self):
        return self.xcom.get("return_value")


@dataclass
class DagRun:
    dag: object
    run_id: str
    state: str = "running"
    tasks: dict = field(default_factory=dict)

    def __getitem__(self, key):
        return self.tasks[key if isinstance(key, tuple) else (key, -1)]


@contextmanager
def _logged_to(task):
    """Airflow 3's own loggers are structlog's, and pass the standard library's handlers by."""

    def keep(line):
        task.log += f"{line}\n"

    def keep_event(logger, level, event):
        if level != "debug":
            keep(event["event"])
        return event

    handler = logging.Handler(logging.INFO)
    handler.emit = lambda record: keep(handler.format(record))
    with ExitStack() as undo:
        for name in ("airflow.task", "airflow_provider_contractforge_snowflake"):
            logger = logging.getLogger(name)
            undo.callback(logger.setLevel, logger.level)
            undo.callback(logger.removeHandler, handler)
            logger.setLevel(logging.INFO)
            logger.addHandler(handler)
        if AIRFLOW_3:
            import structlog

            processors = structlog.get_config()["processors"]
            processors.insert(0, keep_event)
            undo.callback(processors.remove, keep_event)
        yield


class Airflow:
    """`folder` stands for the folder of the DAG file."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self._monkeypatch = monkeypatch

    def add_connection(self, conn_id, **fields):
        self._monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps({"conn_type": "generic", **fields}))

    def change_connection(self, password=None, **extra):
        """Change the password or the extras of `snowflake_default`."""
        fields = json.loads(os.environ["AIRFLOW_CONN_SNOWFLAKE_DEFAULT"])
        fields |= {"password": password or fields["password"], "extra": fields["extra"] | extra}
        self.add_connection("snowflake_default", **fields)

    def store(self, dag):
        return _store(dag)

    def asset_events(self, dag):
        """The URI and the extra of each update that a DAG's tasks have made, by URI and then by time."""
        from airflow.utils.session import create_session

        if AIRFLOW_3:
            from airflow.models.asset import AssetEvent as Event
        else:
            from airflow.models.dataset import DatasetEvent as Event
        with create_session() as session:
            events = session.query(Event).filter_by(source_dag_id=dag.dag_id).order_by(Event.id)
            return sorted(((event.uri, event.extra) for event in events), key=lambda pair: pair[0])

    def dag(self, dag_class=None, **arguments):
        """An empty DAG with an id of its own."""
        from airflow.providers.common.compat.sdk import DAG

        arguments.setdefault("dag_id", f"dag_{next(_dag_numbers)}")
        arguments["default_args"] = {"retry_delay": timedelta(0), **arguments.get("default_args", {})}
        dag = (dag_class or DAG)(**{"start_date": datetime(2020, 1, 1, tzinfo=UTC), "schedule": None, **arguments})
        dag.fileloc = str(self.folder / "dag.py")
        Path(dag.fileloc).write_text("# Airflow stores the source of a DAG.\n")
        return dag

    def run_task(self, operator_class, **arguments):
        """Run one operator in a DAG of its own."""
        with self.dag() as dag:
            task = operator_class(**{"task_id": "task", **arguments})
        return self.run(dag)[task.task_id]

    def run(self, dag, logical_date=LOGICAL_DATE, conf=None, run_id=None):
        """Run a DAG to its end, over the day from `logical_date`. A run of the same id is deleted first."""
        from airflow.models import DagRun as Row
        from airflow.utils.session import create_session

        run = DagRun(dag, run_id or f"manual__{logical_date and logical_date.isoformat()}")
        interval = logical_date and (logical_date, logical_date + timedelta(days=1))
        now = datetime.now(UTC)
        common = {"run_id": run.run_id, "data_interval": interval, "conf": conf, "start_date": now, "state": "running"}
        with create_session() as session:
            for earlier in Row.find(dag_id=dag.dag_id, run_id=run.run_id, session=session):
                session.delete(earlier)
        stored = _store(dag)
        if AIRFLOW_3:
            from airflow.utils.types import DagRunTriggeredByType, DagRunType

            kind = {"run_type": DagRunType.MANUAL, "triggered_by": DagRunTriggeredByType.TEST}
            stored.create_dagrun(logical_date=logical_date, run_after=now, **kind, **common)
        else:
            stored.create_dagrun(execution_date=logical_date, **common)
        return self._finish(run)

    def clear(self, run, *task_ids):
        """Clear some tasks, or all, as a user would, and run them again."""
        from airflow.models.taskinstance import clear_task_instances

        with _row(run) as (row, session):
            chosen = [ti for ti in row.get_task_instances(session=session) if ti.task_id in task_ids or not task_ids]
            clear_task_instances(chosen, session, dag_run_state="running", **({} if AIRFLOW_3 else {"dag": run.dag}))
        return self._finish(DagRun(run.dag, run.run_id))

    def _finish(self, run):
        while run.state == "running":
            with _row(run) as (row, session):
                ready, _ = row.update_state(session=session, execute_callbacks=False)
                for ti in ready:
                    ti.task = ti.task or row.dag.get_task(ti.task_id)
                row.schedule_tis(ready, session=session)
                session.commit()
                session.expire_all()
                for ti in row.get_task_instances(state=["scheduled"], session=session):
                    session.commit()
                    self._execute(run, ti, session)
                run.state = str(row.state)
        with _row(run) as (row, session):
            for ti in row.get_task_instances(session=session):
                task = run.tasks.setdefault((ti.task_id, ti.map_index), Task())
                task.state, task.tries, task.xcom = ti.state, ti.try_number, _xcom(ti, session)
        return run

    def _execute(self, run, ti, session):
        task = run.tasks.setdefault((ti.task_id, ti.map_index), Task())
        operator = run.dag.get_task(ti.task_id)
        with _logged_to(task):
            if AIRFLOW_3:
                from airflow.sdk.definitions.dag import _run_task
                from airflow.settings import Session

                # Resuming a deferred task adds it to another session, so it must belong to none.
                with Session.session_factory() as own:
                    ti = own.get(type(ti), ti.id)
                outcome = _run_task(ti=ti, task=operator, run_triggerer=True)
                task.error = outcome and outcome.error
            else:
                from airflow.models.dag import _run_task

                ti.task, task.error = operator, None
                try:
                    _run_task(ti=ti, inline_trigger=True, session=session)
                except BaseException as error:
                    task.error = error


def _store(dag):
    """Write the DAG to the database, as the DAG processor would, and return the scheduler's view of it."""
    from airflow.models.serialized_dag import SerializedDagModel

    if not AIRFLOW_3:
        dag.sync_to_db()
        SerializedDagModel.write_dag(dag)
        return dag
    from airflow.serialization.definitions.dag import SerializedDAG
    from airflow.serialization.serialized_objects import LazyDeserializedDAG

    dag.relative_fileloc = Path(dag.fileloc).name
    SerializedDAG.bulk_write_to_db(BUNDLE, None, [dag])
    SerializedDagModel.write_dag(LazyDeserializedDAG.from_dag(dag), bundle_name=BUNDLE)
    return SerializedDagModel.get_dag(dag.dag_id)


@contextmanager
def _row(run):
    from airflow.models import DagRun as Row
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.settings import Session

    # Not the thread's shared session, which Airflow closes under us.
    with Session.session_factory() as session:
        (row,) = Row.find(dag_id=run.dag.dag_id, run_id=run.run_id, session=session)
        row.dag = SerializedDagModel.get_dag(run.dag.dag_id, session=session) if AIRFLOW_3 else run.dag
        yield row, session
        session.commit()


def _xcom(ti, session):
    from airflow.models import xcom

    model = xcom.XComModel if AIRFLOW_3 else xcom.BaseXCom
    rows = session.query(model).filter_by(
        dag_id=ti.dag_id, run_id=ti.run_id, task_id=ti.task_id, map_index=ti.map_index
    )
    return {row.key: row.value for row in rows}


@pytest.fixture(scope="session")
def airflow_home():
    """A migrated Airflow home, made once."""
    from airflow import settings
    from airflow.utils import db

    Path(_home, "dags").mkdir(exist_ok=True)
    db.initdb()
    if AIRFLOW_3:
        from airflow.dag_processing.bundles.manager import DagBundlesManager

        DagBundlesManager().sync_bundles_to_db()
    yield Path(_home)
    if engine := getattr(settings, "async_engine", None):
        # Airflow closes this pool at exit without an event loop, which prints a traceback.
        asyncio.run(engine.dispose())


@pytest.fixture
def airflow(airflow_home, local_snowflake, tmp_path, monkeypatch):
    """Airflow, with `local_snowflake` as its connection `snowflake_default`."""
    for name, value in local_snowflake.environ().items():
        monkeypatch.setenv(name, value)
    return Airflow(tmp_path, monkeypatch)
