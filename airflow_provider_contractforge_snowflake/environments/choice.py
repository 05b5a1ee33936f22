"""What a command or a DAG works on: one contract, or some steps of a project, in one environment."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..contracts.documents import read_document
from ..contracts.folders import split_stem
from ..contracts.graph import Graph, GraphStep, describe_contract, graph_of, listing_keys
from ..contracts.project import Project, ProjectLike, load_project
from ..contracts.selection import Selectors, select_steps
from ..errors import ContractError
from .placement import Placement
from .sites import Home, Site, key_of

if TYPE_CHECKING:
    from ..contracts import Contract, Environment, EnvironmentLike


class Choice:
    """The chosen steps, upstream first. Nothing is read until it is asked for, and only `resolve` checks a contract.

    :param given: A project, as its file, its folder or a mapping, or one contract's file.
    :param environment: In place of the environment that the project lists.
    :param with_git: Whether `changed:` may be used.
    """

    def __init__(
        self,
        given: ProjectLike,
        environment: EnvironmentLike | None = None,
        environment_key: str | None = None,
        select: Selectors = None,
        exclude: Selectors = None,
        *,
        with_git: bool = True,
    ) -> None:
        self._given, self.given_environment, self._key = given, environment, environment_key
        self.select, self.exclude, self._with_git = select, exclude, with_git
        self._resolved: dict[str, tuple[Contract, Environment]] = {}
        self.is_project = _is_project(given)
        self._file = "" if self.is_project else os.path.normpath(Path(str(given)).absolute())
        if not self.is_project and (select or exclude):
            raise ContractError(f"Selectors choose among the steps of a project, and {given} is one contract.")

    @cached_property
    def home(self) -> Home:
        if not self.is_project:
            return Home.of(self._file, None, self._key, self.given_environment)
        project, given = load_project(self._given), self.given_environment
        key = project.choose_key(self._key or key_of(project, given))
        return Home(project, key, project.environment_path(key) if given is None else given)

    @cached_property
    def site(self) -> Site:
        placement = Placement.of(self.home.environment)
        if self.is_project:
            return Site(self.home.project, self.home.key, placement)
        return Site.around(self._file, self.home, placement)

    @cached_property
    def environment(self) -> Environment:
        """That of every step, unless the project lists none and a contract has a sibling file."""
        from ..contracts import load_environment

        return load_environment(self.home.environment)

    @cached_property
    def graph(self) -> Graph | None:
        """The whole project, with its declared names. None for a contract that no project lists."""
        project = self.home.project
        return self.project_graph if self.is_project or (project and listing_keys(project, self._file)) else None

    @cached_property
    def project_graph(self) -> Graph:
        """As `graph`, where there is known to be one."""
        assert self.site.index
        return graph_of(self.site.index)

    @cached_property
    def steps(self) -> list[GraphStep]:
        """With the names that they have in the environment. The `upstream` of each names only chosen steps."""
        if self.is_project:
            chosen = select_steps(
                self.project_graph.steps, self.select, self.exclude, self._changed_since if self._with_git else None
            )
        else:
            raw = self.site.assembler.read(self._file)
            chosen = [describe_contract(raw, self.site.index if raw.references else None)]
            chosen = [chosen[0]._replace(name=split_stem(self._file)[1])]
        built = {step.path for step in chosen}
        return [self.site.place(step, built) for step in chosen]

    @cached_property
    def built(self) -> frozenset[str]:
        """The files of the chosen steps."""
        return frozenset(step.path for step in self.steps)

    def _changed_since(self, revision: str) -> set[str]:
        from .changes import changed_steps

        return changed_steps(self.site, self.home.environment, revision)

    def downstream(self, step: GraphStep) -> list[str]:
        """The names of the project's steps that wait for this one, whether or not they are chosen."""
        graph = self.graph
        own = [one.name for one in graph.steps if one.path == step.path] if graph else []
        return graph.downstream(own[0]) if graph and own else []

    def resolve(self, step: GraphStep) -> tuple[Contract, Environment]:
        """A step's contract as it runs in the environment, and that environment."""
        if step.name not in self._resolved:
            self._resolved[step.name] = self.resolve_named(step.name, self.built)
        return self._resolved[step.name]

    def resolve_named(self, name: str, built: frozenset[str]) -> tuple[Contract, Environment]:
        """As `resolve`, but also in a project whose graph has faults."""
        from ..contracts.loading import complete
        from .resolving import place_contract, resolve_contract

        project, key, environment = self.home
        if not (self.is_project and (index := self.site.index)):
            return resolve_contract(self._file, environment, project=project, environment_key=key)
        raw = index.entries[name].raw
        if environment is None and index.assembler.folders.sibling(*split_stem(raw.path), "environment"):
            return resolve_contract(raw.path, project=project, environment_key=key, built=built)
        return place_contract(complete(raw, index.assembler, [index], key), self.site, built), self.environment


def _is_project(given: ProjectLike) -> bool:
    if isinstance(given, Project | Mapping) or os.path.isdir(given):  # noqa: PTH112 - Path raises on a long name
        return True
    return Path(given).name in ("project.yaml", "project.yml") or "execution_order" in read_document(given)
