"""Task graphs: their shape within Snowflake's limits, their DDL, and the steps from one version to the next."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any

from croniter import croniter

from ..contracts import Environment, Graph
from ..environments.placement import Placement
from ..errors import ContractError, MissingObjectError, StateError
from ..runtime.procedure import CONFIG_KEY
from ..session import Session
from ..sql.quoting import literal, new_name, quote, split_name
from ..state.fingerprints import digest
from .locations import DEFAULT_DATABASE, Schema

MAX_TASKS = 1000
MAX_EDGES = 100
# Snowflake's default of one hour would cut off a first full load.
TIMEOUT_MS = 24 * 3600 * 1000
_NOTHING = "SELECT 1"
_CRON_VALUE = r"(\d+|[A-Z]{3})"
_CRON_PART = re.compile(rf"(\*|{_CRON_VALUE}(-{_CRON_VALUE})?)(/\d+)?|L")


@dataclass(frozen=True)
class Task:
    """One task. A root has no `after`; it starts by its `schedule`, by `when` alone, or only when executed.

    :param name: Its exact name.
    :param step: The project's step, unless the task only orders others.
    :param when: The SQL of a WHEN clause.
    """

    name: str
    body: str = _NOTHING
    after: tuple[str, ...] = ()
    step: str | None = None
    warehouse: str | None = None
    schedule: str | None = None
    when: str | None = None


@dataclass(frozen=True)
class Deployed:
    """A task as SHOW TASKS gives it. `note` is what its comment says, if the comment is ours."""

    name: str
    id: str
    started: bool
    after: tuple[str, ...]
    body: str
    schedule: str | None
    note: dict[str, Any]


@dataclass(frozen=True)
class TaskGraph:
    """Tasks under one root, each after its predecessors.

    :param owner: The project and environment. Only tasks whose comments say the same are altered or dropped.
    :param enabled: Whether a root that can start by itself is resumed.
    """

    schema: Schema
    owner: Mapping[str, str]
    tasks: tuple[Task, ...]
    enabled: bool = True

    @property
    def root(self) -> Task:
        return self.tasks[0]

    def full_name(self, name: str) -> str:
        return f"{self.schema}.{quote(name)}"

    def _note(self, task: Task) -> dict[str, Any]:
        return {**self.owner, "root": self.root.name, "step": task.step, "version": digest([vars(task), TIMEOUT_MS])}

    def ddl(self, task: Task) -> str:
        """CREATE OR ALTER keeps a task's grants, tags and history."""
        lines = [
            f"CREATE OR ALTER TASK {self.full_name(task.name)}",
            task.warehouse and f"WAREHOUSE = {quote(task.warehouse)}",
            task.schedule and f"SCHEDULE = {literal(task.schedule)}",
            not task.after and f"CONFIG = {literal(json.dumps({CONFIG_KEY: {}}))}",
            f"USER_TASK_TIMEOUT_MS = {TIMEOUT_MS}",
            # A task fails under an account-wide AUTOCOMMIT = FALSE.
            "AUTOCOMMIT = TRUE",
            f"COMMENT = {literal(json.dumps({CONFIG_KEY: self._note(task)}))}",
            task.after and "AFTER " + ", ".join(map(self.full_name, task.after)),
            task.when and f"WHEN {task.when}",
            f"AS {task.body}",
        ]
        return "\n".join(line for line in lines if isinstance(line, str))

    def read(self, session: Session) -> dict[str, Deployed]:
        """This graph's tasks in the account. A task of one of its names that is somebody else's is an error."""
        rows = []
        with suppress(MissingObjectError):
            rows = session.execute(f"SHOW TASKS LIKE {literal(self.root.name + '%')} IN SCHEMA {self.schema}").records
        mine, wanted = {}, {task.name for task in self.tasks}
        for task in map(_deployed, rows):
            if task.note.items() >= {**self.owner, "root": self.root.name}.items():
                mine[task.name] = task
            elif task.name in wanted:
                whose = ", ".join(f"{key} {task.note[key]}" for key in self.owner if key in task.note)
                raise StateError(
                    f"The task {self.full_name(task.name)} belongs to {whose or 'something else'}. Set another "
                    "parameters.snowflake.task_schema, or drop it with the commands that cleanup-plan prints."
                )
        return mine

    def _matches(self, task: Task, deployed: Deployed | None) -> bool:
        return deployed is not None and (deployed.note, set(deployed.after), deployed.body, deployed.schedule) == (
            self._note(task),
            set(task.after),
            task.body,
            task.schedule,
        )

    def changes(self, deployed: Mapping[str, Deployed], *, pause: bool = False) -> tuple[list[str], list[str]]:
        """The statements that stop the root, and those that then bring the account to this graph.

        :param pause: Stop the root even if no task changes, because the files that the tasks read do.
        """
        root, started = self.root, {name for name, task in deployed.items() if task.started}
        changed = [task for task in self.tasks if not self._matches(task, deployed.get(task.name))]
        altered, wanted = {task.name for task in changed}, {task.name for task in self.tasks}
        order = upstream_first({name: task.after for name, task in deployed.items()})
        gone = [name for name in reversed(order) if name in deployed and name not in wanted]
        resumed = [task.name for task in reversed(self.tasks[1:]) if task.name in altered or task.name not in started]
        starts = self.enabled and bool(root.schedule or root.when)
        stops = root.name in started and bool(pause or changed or gone or resumed or not starts)
        statements = [self.alter(task.name, "SUSPEND") for task in changed if task.after and task.name in started]
        # Upstream first, so a reversed edge is never a cycle; drops last, so no remaining step loses its root.
        statements += map(self.ddl, changed)
        statements += [f"DROP TASK IF EXISTS {self.full_name(name)}" for name in gone]
        resumed += [root.name] if starts and (stops or root.name not in started) else []
        statements += [self.alter(name, "RESUME") for name in resumed]
        return [self.alter(root.name, "SUSPEND")] if stops else [], statements

    def alter(self, name: str, action: str) -> str:
        return f"ALTER TASK {self.full_name(name)} {action}"

    def removal(self) -> list[str]:
        drops = [f"DROP TASK IF EXISTS {self.full_name(task.name)}" for task in reversed(self.tasks)]
        return [f"ALTER TASK IF EXISTS {self.full_name(self.root.name)} SUSPEND", *drops]


def _deployed(row: Mapping[str, Any]) -> Deployed:
    note = {}
    with suppress(ValueError, TypeError, KeyError):
        note = dict(json.loads(row["comment"])[CONFIG_KEY])
    after = tuple(new_name(split_name(name)[-1]) for name in json.loads(row["predecessors"]))
    return Deployed(row["name"], row["id"], row["state"] == "started", after, row["definition"], row["schedule"], note)


def upstream_first(edges: Mapping[str, Sequence[str]]) -> list[str]:
    return list(TopologicalSorter(edges).static_order())


def task_schema(environment: Environment) -> Schema:
    settings = environment.snowflake
    declared = settings.task_database or DEFAULT_DATABASE, settings.task_schema or "CF_TASKS"
    names = map(new_name, Placement.of(environment).schema(*declared))
    return Schema(next(names), next(names), settings.task_create_database, settings.task_create_schema)


def task_name(*parts: str) -> str:
    return "__".join(re.sub(r"\W+", "_", part).upper() for part in parts)


def project_graph(graph: Graph, environment: Environment) -> TaskGraph:
    """A project's tasks, without bodies or warehouses. The root has only the schedule, so steps may come and go."""
    project, schedule = graph.project, graph.schedule
    root = Task(task_name(project.name))
    if schedule and schedule.cron:
        try:
            root = replace(root, schedule=f"USING CRON {snowflake_cron(schedule.cron)} {schedule.timezone}")
        except ValueError as error:
            raise project.document.error(("schedule", "cron"), str(error)) from None
    tasks = {root.name: root}
    for step in graph.steps:
        name = task_name(project.name, step.name)
        if name in tasks:
            problem = f"steps {tasks[name].step!r} and {step.name!r} would both be the task {name}; rename one"
            raise project.document.error(("execution_order",), problem)
        after = tuple(task_name(project.name, other) for other in step.upstream) or (root.name,)
        tasks[name] = Task(name, after=after, step=step.name)
    _keep_within_limits(tasks)
    if len(tasks) > MAX_TASKS:
        raise ContractError(
            f"{project.name} needs {len(tasks)} tasks and a Snowflake task graph holds {MAX_TASKS}. Split the "
            "project, or run it from Airflow with ContractForgeSnowflakeTaskGroup."
        )
    ordered = tuple(tasks[name] for name in upstream_first({name: task.after for name, task in tasks.items()}))
    owner = {"project": project.name, "environment": environment.name}
    return TaskGraph(task_schema(environment), owner, ordered, schedule.enabled if schedule else True)


def _keep_within_limits(tasks: dict[str, Task]) -> None:
    """Put tasks that do nothing between a task and its parents, or its children, where it has over 100."""

    def relays(task: Task, side: str, others: Sequence[str]) -> dict[str, Sequence[str]]:
        starts = range(0, len(others) if len(others) > MAX_EDGES else 0, MAX_EDGES)
        return {f"{task.name}${side}{at // MAX_EDGES + 1}": others[at : at + MAX_EDGES] for at in starts}

    for task in list(tasks.values()):
        if joins := relays(task, "IN", task.after):
            tasks |= {name: Task(name, after=tuple(group)) for name, group in joins.items()}
            tasks[task.name] = replace(task, after=tuple(joins))
    children = defaultdict(list)
    for task in tasks.values():
        for parent in task.after:
            children[parent].append(task.name)
    for parent, names in children.items():
        for relay, group in relays(tasks[parent], "OUT", names).items():
            tasks[relay] = Task(relay, after=(parent,))
            for name in group:
                after = tuple(relay if other == parent else other for other in tasks[name].after)
                tasks[name] = replace(tasks[name], after=after)


def snowflake_cron(cron: str) -> str:
    """A valid cron expression in Snowflake's subset, where Sunday is never 7 and the last Friday is 5L."""
    *fields, weekday = cron.upper().split()
    last = re.fullmatch(r"L([0-7])", weekday)
    for part in ",".join(fields if last else [*fields, weekday]).split(","):
        if not _CRON_PART.fullmatch(part):
            raise ValueError(f"Snowflake's cron has no {part!r}; use numbers, names, lists, ranges, steps and L")
    if last:
        weekday = f"{int(last[1]) % 7}L"
    elif "7" in weekday:
        weekday = ",".join(map(str, croniter(cron).expanded[4]))
    return " ".join([*fields, weekday])
