"""Finds every fault of a project without connecting."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..contracts import Environment, ProjectLike, load_environment, load_project
from ..contracts.graph import ProjectIndex
from ..contracts.loading import complete
from ..errors import ContractError
from .planner import plan_contract


@dataclass(frozen=True)
class ProjectFault:
    """One reason why a project would not run.

    :param stage: ``graph`` is an import error in Airflow; ``load`` and ``plan`` fail the step's task.
    :param message: Starts with the file and line.
    :param step: The step, if the fault lies in one contract.
    :param code: The finding's code, for ``plan``.
    """

    stage: Literal["graph", "load", "plan"]
    message: str
    step: str | None = None
    code: str | None = None

    def __str__(self) -> str:
        return self.message


def validate_project(project: ProjectLike, environment_key: str | None = None) -> list[ProjectFault]:
    """Every fault of the project's graph, files and plans; an empty list if all its steps can run."""
    try:
        loaded = load_project(project)
        index = ProjectIndex(loaded, loaded.choose_key(environment_key))
    except ContractError as error:
        return [ProjectFault("graph", str(error))]
    index.ordered_steps()
    faults = [ProjectFault("graph", str(error)) for error in index.faults]
    environment = None
    try:
        if path := loaded.environment_path(index.key):
            environment = load_environment(path)
    except ContractError as error:
        faults.append(ProjectFault("load", str(error)))
    seen = {fault.message for fault in faults}
    for name in index.entries:
        faults += [fault for fault in _step_faults(index, name, environment) if fault.message not in seen]
    return faults


def _step_faults(index: ProjectIndex, name: str, environment: Environment | None) -> list[ProjectFault]:
    try:
        contract = complete(index.entries[name].raw, index.assembler, [index], index.key)
        plan = plan_contract(contract, load_environment(environment, contract))
    except ContractError as error:
        return [ProjectFault("load", line, name) for line in str(error).splitlines()]
    return [
        ProjectFault("plan", f"{contract.locate(finding.field)}: {finding}", name, finding.code)
        for finding in plan.findings
        if finding.stops
    ]
