"""A project, or a lone contract's folder, in one environment: where each table that it names really is."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..contracts.assembly import Assembler, require_all
from ..contracts.faults import suggestion
from ..contracts.folders import Folders, find_project_file, split_stem
from ..contracts.graph import GraphStep, ProjectIndex, environment_file, environment_keys
from ..contracts.project import Project, ProjectLike, load_project
from ..contracts.vocabulary import TableName
from ..errors import ContractError
from ..sql.quoting import split_name
from .filling import fill_variables, spelled
from .placement import Placement

if TYPE_CHECKING:
    from ..contracts import EnvironmentLike


class Home(NamedTuple):
    """A contract file's project, and the environment that goes with what the caller gave."""

    project: Project | None
    key: str | None
    environment: EnvironmentLike | None

    @classmethod
    def of(cls, path: str, project: ProjectLike | None, key: str | None, environment: EnvironmentLike | None) -> Home:
        folder, stem = split_stem(path)
        found = project or find_project_file(folder)
        owner = load_project(found) if found else None
        if key and not owner:
            raise ContractError(f"{path}: no folder above it holds a project.yaml with the environment {key!r}.")
        if environment is not None:
            return cls(owner, key or (key_of(owner, environment) if owner else None), environment)
        sibling = Folders(str(owner.root) if owner else folder).sibling(folder, stem, "environment")
        file = environment_file(owner, path, key, sibling)
        return cls(owner, key or (key_of(owner, file) if owner else None), file)


def key_of(project: Project, environment: object) -> str | None:
    """The key under which the project lists an environment's file, if there is just one."""
    place = environment if isinstance(environment, str | os.PathLike) else getattr(environment, "place", None)
    wanted = place and os.path.normpath(Path(place).absolute())
    keys = [key for key, file in project.environments.items() if os.path.normpath(project.root / file) == wanted]
    return keys[0] if len(keys) == 1 and keys[0] in project.environment_keys else None


class Site:
    """`built`, in the methods, holds the files of the steps that are being built."""

    def __init__(self, project: Project | None, key: str | None, placement: Placement, folder: str = "") -> None:
        self.project, self.key, self.placement = project, key, placement
        root = str(project.root) if project else folder
        self.assembler = Assembler(root, project, partial(fill_variables, placement.variables))

    @classmethod
    def around(cls, path: str, home: Home, placement: Placement) -> Site:
        keys = environment_keys(home.project, path, home.key) if home.project else []
        return cls(home.project, keys[0] if keys else None, placement, split_stem(path)[0])

    @cached_property
    def index(self) -> ProjectIndex | None:
        return ProjectIndex(self.project, self.key, self.assembler) if self.project and self.key else None

    @cached_property
    def production(self) -> Site | None:
        """The same project in the environment that this one defers to."""
        project, key = self.project, self.placement.defer_to
        if key is None:
            return None
        others = list(project.environments) if project else []
        if not project or key not in others:
            hint = suggestion(key, others) if others else "run a contract file of a project that has that environment"
            raise ContractError(f"parameters.snowflake.defer_to: {key!r} is no environment of the project; {hint}")
        site = Site(project, key, Placement.of(project.environment_path(key)))
        if site.placement.defer_to:
            raise ContractError(f"parameters.snowflake.defer_to: {key!r} defers too; name the one that it defers to")
        require_all(site.index.unreadable if site.index else [])
        return site

    @cached_property
    def targets(self) -> dict[str, TableName]:
        """The table of each step."""
        entries = self.index.entries if self.index else {}
        return {name: self.placement.own(entry.target) for name, entry in entries.items()}

    def table(self, name: TableName, built: Collection[str], *, referred: bool = False) -> TableName:
        """Where a table is read. One that no step writes counts as a contract's only if a reference names it."""
        writers = self.index.writers(name, exactly=referred) if self.index else []
        if not (writers or referred):
            return self.placement.foreign(name)
        if writers and not name.catalog:
            name = name._replace(catalog=writers[0].target.catalog)
        if self.production is None or any(entry.raw.path in built for entry in writers):
            return self.placement.own(name)
        theirs = self.production.targets.get(writers[0].step.name) if writers else None
        placed = self.production.placement.own(name)
        return theirs._replace(catalog=theirs.catalog or placed.catalog) if theirs else placed

    def source(self, dotted: str, built: Collection[str], *, consumed: bool) -> str:
        """Where the table or stream in `source.table` is."""
        name = parse_name(dotted)
        moved = self.placement.own(name) if consumed else self.table(name, built)
        return dotted if moved == name else spelled(moved)

    def place(self, step: GraphStep, built: Collection[str]) -> GraphStep:
        """A step with the names that it has in this environment."""
        if not self.placement.moves:
            return step
        source = step.source_table
        # The run says what is wrong with such a name, and with its file and line.
        with suppress(ContractError):
            source = source and self.source(source, built, consumed=step.consumes)
        references = tuple(self.table(name, built, referred=True) for name in step.references)
        return step._replace(target=self.placement.own(step.target), source_table=source, references=references)


def parse_name(dotted: str) -> TableName:
    *scope, table = split_name(dotted)
    catalog, schema = [None, None, *scope][-2:]
    return TableName(catalog, schema, table)
