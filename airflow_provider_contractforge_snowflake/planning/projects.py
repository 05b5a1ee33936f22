"""Finds every fault of a project without connecting."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ..contracts import Contract, Project, ProjectLike, load_project
from ..contracts.faults import suggestion
from ..contracts.graph import ProjectIndex
from ..contracts.table_names import folded
from ..contracts.vocabulary import OTHER_ADAPTERS
from ..environments.choice import Choice
from ..errors import ContractError
from .planner import plan_contract

_CONTRACT_FILE = re.compile(r"\.ingestion\.(ya?ml|json)$", re.IGNORECASE)


@dataclass(frozen=True)
class ProjectFault:
    """One reason why a project would not run, or would not do what it seems to.

    :param stage: ``graph`` is an import error in Airflow; ``load`` and ``plan`` fail the step's task. A fault of the
        ``project`` stops nothing else, since only the whole project shows it.
    :param message: Starts with the file and line.
    :param step: The step, if the fault lies in one contract.
    :param code: The finding's code, for ``plan`` and ``project``.
    """

    stage: Literal["graph", "load", "plan", "project"]
    message: str
    step: str | None = None
    code: str | None = None

    def __str__(self) -> str:
        return self.message


def validate_project(project: ProjectLike, environment_key: str | None = None) -> list[ProjectFault]:
    """Every fault of the project's graph, files and plans; an empty list if all its steps can run."""
    try:
        return faults_of(Choice(load_project(project), None, environment_key))
    except ContractError as error:
        return [ProjectFault("graph", str(error))]


def faults_of(choice: Choice) -> list[ProjectFault]:
    """The faults of the chosen steps, and those of the project as a whole."""
    try:
        index = choice.site.index if choice.is_project else None
    except ContractError as error:
        return [ProjectFault("graph", str(error))]
    faults = []
    try:
        graph = choice.graph
    except ContractError as error:
        graph = None
        faults = [ProjectFault("graph", str(fault)) for fault in (index and index.faults) or [error]]
    try:
        choice.environment  # noqa: B018
    except ContractError as error:
        return list(dict.fromkeys([*faults, ProjectFault("load", str(error))]))
    # Selectors need a sound graph. Without one, every step that can be read is checked.
    if index and not graph:
        paths = {name: entry.raw.path for name, entry in index.entries.items()}
    else:
        paths = {step.name: step.path for step in choice.steps}
    seen, built, contracts = {fault.message for fault in faults}, frozenset(paths.values()), {}
    for name in paths:
        try:
            contract, environment = choice.resolve_named(name, built)
            findings = plan_contract(contract, environment).findings
        except ContractError as error:
            faults += [ProjectFault("load", line, name) for line in str(error).splitlines() if line not in seen]
            seen.update(str(error).splitlines())
            continue
        contracts[name] = contract
        stopping = (finding for finding in findings if finding.stops)
        faults += [ProjectFault("plan", f"{contract.locate(one.field)}: {one}", name, one.code) for one in stopping]
    if index and graph:
        faults += [*_dangling(index, contracts), *_overwritten(choice, contracts), *_unlisted(index.project)]
    return faults


def _dangling(index: ProjectIndex, contracts: Mapping[str, Contract]) -> Iterator[ProjectFault]:
    for name in contracts:
        raw = index.entries[name].raw
        for reference, path in raw.located_references.items():
            if not (reference.schema or index.producers(raw, reference)):
                message = (
                    f"no step writes {reference.key}; {suggestion(reference.key, index.written)} "
                    "(a table outside the project goes by its own name)"
                )
                yield ProjectFault("project", raw.origin.describe(path, message), name, "REFERENCE_UNRESOLVED")


def _overwritten(choice: Choice, contracts: Mapping[str, Contract]) -> Iterator[ProjectFault]:
    """A step that replaces a table may share it only with steps that add to it afterwards."""
    writers: dict[tuple[str, ...], list[str]] = {}
    for name, table in choice.site.targets.items():
        writers.setdefault(folded(table), []).append(name)
    for name, contract in contracts.items():
        others = [other for other in writers[folded(choice.site.targets[name])] if other != name]
        if not (others and contract.replaces_table):
            continue
        later = choice.project_graph.downstream(name)
        if lost := [other for other in others if other not in later]:
            message = (
                f"step {name!r} replaces all of {contract.target.name}, and with it the rows of step {lost[0]!r}; "
                "give each a table of its own, or read both sources in one query"
            )
            yield ProjectFault("project", contract.files.describe(("mode",), message), name, "TABLE_OVERWRITTEN")


def _unlisted(project: Project) -> Iterator[ProjectFault]:
    for folder, inner, files in os.walk(project.root) if project.path else ():
        another_project = folder != str(project.root) and {"project.yaml", "project.yml"} & set(files)
        inner[:] = (
            [] if another_project else sorted(name for name in inner if name[0] != "." and name not in OTHER_ADAPTERS)
        )
        for file in () if another_project else sorted(filter(_CONTRACT_FILE.search, files)):
            if (path := os.path.join(folder, file)) not in project.listed_files:  # noqa: PTH118
                message = (
                    f"{path}: no step lists this contract, so it never runs; add it to execution_order or remove it"
                )
                yield ProjectFault("project", message, code="CONTRACT_UNLISTED")
