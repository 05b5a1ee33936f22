"""What a command works on: one contract, or some steps of a project, in one environment."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ContractError
from .documents import read_document
from .folders import find_project_file, split_stem
from .graph import Graph, GraphStep, StepReader, listing_keys, load_graph
from .project import Project, ProjectLike, load_project
from .selection import Selectors, select_steps

if TYPE_CHECKING:
    from .contract import Contract
    from .environment import Environment
    from .loading import EnvironmentLike


class Choice:
    """The chosen steps, upstream first. A contract is checked only when `resolve` asks for it.

    :param given: A project, as its file, its folder or a mapping, or one contract's file.
    :param environment: In place of the environment that the project lists.
    """

    def __init__(
        self,
        given: ProjectLike,
        environment: EnvironmentLike | None = None,
        environment_key: str | None = None,
        select: Selectors = None,
        exclude: Selectors = None,
    ) -> None:
        self._given, self._environment, self._key = given, environment, environment_key
        self._selectors = select or None, exclude
        self._resolved: dict[str, tuple[Contract, Environment]] = {}
        self.is_project = _is_project(given)
        self._file = "" if self.is_project else os.path.normpath(Path(str(given)).absolute())
        if not self.is_project and (select or exclude):
            raise ContractError(f"Selectors choose among the steps of a project, and {given} is one contract.")

    @cached_property
    def graph(self) -> Graph | None:
        """The whole project. None for a contract that no project lists."""
        if self.is_project:
            return load_graph(self._given, self._key)
        found = find_project_file(split_stem(self._file)[0])
        keys = listing_keys(load_project(found), self._file) if found else []
        return load_graph(found, self._key or (keys[0] if len(keys) == 1 else None)) if found and keys else None

    @cached_property
    def steps(self) -> list[GraphStep]:
        """The `upstream` of each names only chosen steps."""
        if self.is_project and self.graph:
            return select_steps(self.graph.steps, *self._selectors)
        return [StepReader().read(self._file, None, self._key)._replace(name=split_stem(self._file)[1])]

    def downstream(self, step: GraphStep) -> list[str]:
        """The names of the project's steps that wait for this one, whether or not they are chosen."""
        graph = self.graph
        own = [one.name for one in graph.steps if one.path == step.path] if graph else []
        return graph.downstream(own[0]) if graph and own else []

    def resolve(self, step: GraphStep) -> tuple[Contract, Environment]:
        """A step's contract as it runs in the environment, and that environment."""
        from .loading import complete, load_contract, load_environment

        if step.name not in self._resolved:
            if self.is_project and self.graph:
                index = self.graph.index
                contract = complete(index.entries[step.name].raw, index.assembler, [index], index.key)
            else:
                contract = load_contract(self._file, environment_key=self._key)
            self._resolved[step.name] = contract, load_environment(self._environment, contract)
        return self._resolved[step.name]


def _is_project(given: ProjectLike) -> bool:
    if isinstance(given, Project | Mapping) or os.path.isdir(given):  # noqa: PTH112 - Path raises on a long name
        return True
    return Path(given).name in ("project.yaml", "project.yml") or "execution_order" in read_document(given)
