"""One run of a task graph: starting it, and following exactly that run in TASK_HISTORY."""

from __future__ import annotations

import json
import re
import time
import uuid
from dataclasses import dataclass
from typing import Any

from ..errors import ContractForgeError, SnowflakeError, StateError
from ..runtime.procedure import CONFIG_KEY, record_stopped_task
from ..session import Session
from ..sql.quoting import literal, quote
from . import calls
from .tasks import TaskGraph, upstream_first

RUNNING, SUCCEEDED, FAILED, NOT_RUN = "RUNNING", "SUCCEEDED", "FAILED", "NOT_RUN"
_ACTIVE = ("SCHEDULED", "EXECUTING")
# Covers the difference between two machines' clocks, and the time that a request takes to show in the history.
_SLACK_SECONDS = 300
_HISTORY_SECONDS = 7 * 24 * 3600 - _SLACK_SECONDS
_STAGED_ARGUMENT = re.compile(r"'(@(?:[^']|'')+)'")


def execute_statement(graph: TaskGraph, **config: str | None) -> str:
    given = {key: value for key, value in config.items() if value}
    using = f" USING CONFIG = {literal(json.dumps({CONFIG_KEY: given}))}" if given else ""
    return f"EXECUTE TASK {graph.full_name(graph.root.name)}{using}"


@dataclass(frozen=True)
class GraphRun:
    """A requested run, in plain JSON values so that a trigger can carry it.

    :param token: In the run's CONFIG and no other's; EXECUTE TASK returns no id.
    :param after: Each deployed task's predecessors.
    :param steps: The step behind each task that has one.
    """

    database: str
    root: str
    root_id: str
    token: str
    requested_at: float
    after: dict[str, list[str]]
    steps: dict[str, str]
    command: str

    @classmethod
    def start(cls, session: Session, graph: TaskGraph, run_id: str | None, append_run_id: str | None) -> GraphRun:
        deployed, root = graph.read(session), graph.root.name
        if missing := [task.step or task.name for task in graph.tasks if task.name not in deployed]:
            raise StateError(f"{graph.schema} has no task for {', '.join(missing[:5])}. Deploy the project first.")
        if suspended := [name for name, task in deployed.items() if name != root and not task.started]:
            raise StateError(
                f"Snowflake would skip the suspended tasks {', '.join(suspended[:5])} and still call the run a "
                "success. Resume them, or deploy the project again."
            )
        token = uuid.uuid4().hex
        command = execute_statement(graph, token=token, run_id=run_id, append_run_id=append_run_id)
        after = {name: [other for other in task.after if other in deployed] for name, task in deployed.items()}
        steps = {name: step for name in after if (step := deployed[name].note["step"])}
        run = cls(graph.schema.database, root, deployed[root].id, token, time.time(), after, steps, command)
        session.execute(command)
        return run

    def _function(self, name: str, arguments: str) -> str:
        return f"TABLE({quote(self.database)}.INFORMATION_SCHEMA.{name}({arguments}, RESULT_LIMIT => 10000))"

    def _history(self, seconds: float) -> str:
        start = f"DATEADD('second', {literal(-int(min(seconds, _HISTORY_SECONDS)))}, CURRENT_TIMESTAMP())"
        return self._function(
            "TASK_HISTORY", f"SCHEDULED_TIME_RANGE_START => {start}, ROOT_TASK_ID => {literal(self.root_id)}"
        )

    def _rows(self, session: Session) -> dict[str, dict[str, Any]]:
        """Each task's latest attempt in this run."""
        found = session.execute(
            "SELECT NAME, STATE, QUERY_ID, ERROR_MESSAGE, GRAPH_RUN_GROUP_ID, SCHEMA_NAME, QUERY_TEXT, "
            "ERROR_CODE, CONFIG "
            f"FROM {self._history(time.time() - self.requested_at + _SLACK_SECONDS)} "
            f"QUALIFY MAX(IFF(CONTAINS(CONFIG, {literal(self.token)}), 1, 0)) "
            "OVER (PARTITION BY GRAPH_RUN_GROUP_ID) = 1 ORDER BY ATTEMPT_NUMBER, SCHEDULED_TIME"
        )
        return {row["name"]: row for row in found.records}

    def poll(self, session: Session) -> dict[str, Any]:
        """The run's status and each step's state. It has succeeded only if every task has."""
        rows = self._rows(session)
        states = self._states(rows)
        stalled = "PENDING" in states.values() and not any(state in _ACTIVE for state in states.values())
        if stalled and (self._is_complete(session, _group(rows)) if rows else self._was_replaced(session)):
            # The last tasks may have run between the two queries.
            rows = self._rows(session)
            states = {name: rows[name]["state"] if name in rows else NOT_RUN for name in states}
        running = any(state in (*_ACTIVE, "PENDING") for state in states.values())
        tasks = [
            {"step": self.steps.get(name), "task": name, "state": state}
            | {key: rows.get(name, {}).get(key) for key in ("query_id", "error_message")}
            for name, state in states.items()
            if name in self.steps or state not in (SUCCEEDED, "PENDING", NOT_RUN)
        ]
        status = RUNNING if running else SUCCEEDED if set(states.values()) == {SUCCEEDED} else FAILED
        for row in rows.values() if status == FAILED else ():
            if row["state"] in (FAILED, "CANCELLED"):
                errno = int(row["error_code"]) if row["error_code"] else None
                self._record(session, row, SnowflakeError(row["error_message"] or row["state"], errno=errno))
        return {"status": status, "graph_run_group_id": _group(rows), "steps": tasks}

    def _record(self, session: Session, row: dict[str, Any], error: SnowflakeError) -> None:
        """A step that is cancelled or times out cannot write its own run record."""
        if uris := _STAGED_ARGUMENT.findall(row["query_text"] or ""):
            task, root = (f"{self.database}.{row['schema_name']}.{name}" for name in (row["name"], self.root))
            uris = [uri.replace("''", "'") for uri in uris]
            record_stopped_task(session, uris, (task, root, row["graph_run_group_id"], row["config"]), error)

    def _states(self, rows: dict[str, dict[str, Any]]) -> dict[str, str]:
        """A task below one that failed or was skipped never gets a row."""
        states: dict[str, str] = {}
        for name in upstream_first(self.after):
            reachable = all(states[other] in (SUCCEEDED, "PENDING", *_ACTIVE) for other in self.after[name])
            states[name] = rows[name]["state"] if name in rows else "PENDING" if reachable else NOT_RUN
        return states

    def _is_complete(self, session: Session, group: str | None) -> bool:
        graphs = self._function("COMPLETE_TASK_GRAPHS", f"ROOT_TASK_NAME => {literal(self.root)}")
        return bool(session.execute(f"SELECT 1 FROM {graphs} WHERE GRAPH_RUN_GROUP_ID = {literal(group)}").rows)

    def _was_replaced(self, session: Session) -> bool:
        """A request that waits behind another run is dropped, without a trace, by the next request."""
        if time.time() - self.requested_at < _SLACK_SECONDS:
            return False
        busy = f"STATE IN ({', '.join(map(literal, _ACTIVE))}) AND SCHEDULED_TIME <= CURRENT_TIMESTAMP()"
        return not session.execute(f"SELECT 1 FROM {self._history(_HISTORY_SECONDS)} WHERE {busy} LIMIT 1").rows

    def wait(self, session: Session, poll_interval_seconds: float, max_wait_seconds: float) -> dict[str, Any]:
        """Poll until the run has ended or the time is up."""
        while (progress := self.poll(session))["status"] == RUNNING:
            if (left := self.requested_at + max_wait_seconds - time.time()) <= 0:
                break
            time.sleep(min(poll_interval_seconds, left))
        return progress

    def cancel(self, session: Session) -> None:
        """Stop this run's executing steps, and so those below them. Other runs of the graph go on."""
        executing = [row for row in self._rows(session).values() if row["state"] == "EXECUTING" and row["query_id"]]
        for row in executing:
            calls.cancel(session, row["query_id"])
        for row in executing:
            try:
                # This waits for the step to end, which it may yet do well.
                calls.answer_of(session, row["query_id"], None)
            except SnowflakeError as error:
                self._record(session, row, error)


def _group(rows: dict[str, dict[str, Any]]) -> str | None:
    return next((row["graph_run_group_id"] for row in rows.values()), None)


def what_went_wrong(progress: dict[str, Any]) -> str | None:
    if progress["status"] == SUCCEEDED:
        return None
    headline = "The task graph failed."
    if progress["status"] == RUNNING:
        headline = "The time to wait is up, and the task graph is still running in Snowflake."
    elif not progress["graph_run_group_id"]:
        headline = "The task graph never started: a later EXECUTE TASK took this request's place."
    unfinished = sorted(progress["steps"], key=lambda task: not task["error_message"])
    lines = [
        f"- {task['step'] or task['task']}: {task['state']} {_cause(task['error_message'] or '')}".rstrip()
        for task in unfinished
        if task["state"] != SUCCEEDED
    ]
    return "\n".join([headline, *lines[:20]])


def _cause(message: str) -> str:
    """What follows the traceback that Snowflake puts before a procedure's error."""
    return message.rpartition(f"\n{ContractForgeError.__module__}.")[2]
