"""Single contracts as steps, for the Assets of tasks that are no part of a project's group."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..contracts.folders import find_project_file, split_stem
from ..contracts.graph import GraphStep, describe_contract
from ..contracts.project import Project, ProjectLike, load_project
from .placement import Placement
from .sites import Home, Site


class StepReader:
    """It keeps the projects and environments that it meets, so it lives for one parse."""

    def __init__(self) -> None:
        self._projects: dict[object, Project] = {}
        self._sites: dict[tuple[object, ...], Site] = {}

    def read(
        self, contract: str | Mapping[str, Any], environment: Any, project: ProjectLike | None, key: str | None
    ) -> GraphStep:
        """A contract's target, source and references. `contract` is a mapping or an absolute path."""
        if isinstance(contract, Mapping):
            site = Site(None, None, Placement.of(environment))
            raw = site.assembler.read_mapping(contract)
        else:
            site = self._site(path := os.path.normpath(contract), environment, project, key)
            raw = site.assembler.read(path)
        return site.place(describe_contract(raw, site.index if raw.references else None), {raw.path})

    def _site(self, path: str, environment: Any, project: ProjectLike | None, key: str | None) -> Site:
        folder = split_stem(path)[0]
        found = project or find_project_file(folder)
        name = found if isinstance(found, str) else id(found) if found else folder
        if found and name not in self._projects:
            self._projects[name] = load_project(found)
        home = Home.of(path, self._projects.get(name), key, environment)
        if (place := (name, home.key, str(home.environment))) not in self._sites:
            self._sites[place] = Site.around(path, home, Placement.of(home.environment))
        return self._sites[place]
