"""A project as steps and edges, for DAG parsing. It imports neither pydantic nor sqlglot, and checks no rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ContractError
from .assembly import Assembler, RawContract, require_all, text_of
from .faults import nearest
from .kinds import SourceKind, declared_type, kind_of
from .project import Project, ProjectLike, Step, load_project
from .schedule import Schedule
from .table_names import folded, name_of, names_in
from .texts import is_sql, texts_in
from .vocabulary import OTHER_ADAPTERS, OWNER_ROLES, Reference, TableName, as_list, as_names


class GraphStep(NamedTuple):
    """One contract of a project.

    :param path: The ingestion file, absolute.
    :param source_table: The dotted name in ``source.table``, as written, if Snowflake holds that table.
    :param references: The tables that the contract's logical references resolve to.
    :param upstream: The steps to wait for, from ``depends_on``, those references and the tables that it spells out.
    :param consumes: Its source is a stream.
    """

    name: str
    path: str
    target: TableName
    layer: str
    tags: tuple[str, ...]
    owner: str | None
    description: str | None
    source_table: str | None
    references: tuple[TableName, ...]
    upstream: tuple[str, ...]
    consumes: bool = False


@dataclass(frozen=True)
class Graph:
    """A project for one environment key. Every step comes after its upstream steps."""

    project: Project
    environment_key: str
    environment_path: Path | None
    steps: tuple[GraphStep, ...]

    def downstream(self, name: str) -> list[str]:
        """The steps that wait for this one, directly or through others."""
        reached = {name: None}
        for step in self.steps:
            if any(other in reached for other in step.upstream):
                reached[step.name] = None
        return list(reached)[1:]

    @property
    def edges(self) -> list[tuple[str, str]]:
        """Pairs of upstream and downstream step names."""
        return [(upstream, step.name) for step in self.steps for upstream in step.upstream]

    @property
    def schedule(self) -> Schedule | None:
        return self.project.schedule


class Entry(NamedTuple):
    position: int
    step: Step
    raw: RawContract
    target: TableName


class ProjectIndex:
    """A project's raw contracts for one environment key, and who produces what. Faults are collected, not raised."""

    def __init__(self, project: Project, key: str, assembler: Assembler | None = None) -> None:
        self.project, self.key = project, key
        self.assembler = assembler or Assembler(str(project.root), project)
        self.faults: list[ContractError] = []
        self.unreadable: list[ContractError] = []
        self.entries: dict[str, Entry] = {}
        self._producers: dict[str, list[Entry]] = {}
        self._names: set[str] = set()
        for position, step in enumerate(project.steps):
            if step.name in self._names:
                self._fault(position, "name", f"two steps are named {step.name!r}; rename one")
            elif key not in step.contracts:
                self._fault(position, "contracts", f"step {step.name!r} has no contract for {key!r}")
            else:
                self._add(position, step)
            self._names.add(step.name)

    def _fault(self, position: int, key: str, message: str) -> None:
        self.faults.append(self.project.document.error(("execution_order", position, key), message))

    def _add(self, position: int, step: Step) -> None:
        folders = self.assembler.folders
        try:
            path = folders.resolve(folders.root, step.contracts[self.key])
        except ValueError as error:
            self._fault(position, "contracts", f"the contract of step {step.name!r} {error}")
            return
        try:
            raw = self.assembler.read(path)
            entry = self.entries[step.name] = Entry(position, step, raw, raw.target)
        except ContractError as error:
            self.unreadable.append(ContractError(f"{error} (step {step.name!r})"))
            self.faults.append(self.unreadable[-1])
            return
        for key in {Reference(layer, entry.target.table.strip('"')).key for layer in (raw.layer, _layer(entry))}:
            self._producers.setdefault(key, []).append(entry)

    @property
    def written(self) -> list[str]:
        """Each `layer.table` that a reference can name."""
        return list(self._producers)

    def producers(self, raw: RawContract, reference: Reference) -> list[Entry]:
        """The steps that write the table which a contract refers to."""
        found = self._producers.get(reference.key, [])
        if reference.schema:
            meant = str(reference.resolve(raw.layer, raw.target, None)).upper()
            return [entry for entry in found if str(entry.target).upper() == meant]
        if len(found) > 1 and len({str(entry.target).upper() for entry in found}) > 1:
            tables = ", ".join(f"{entry.target} (step {entry.step.name!r})" for entry in found[:5])
            raise raw.origin.error(("source",), f"{reference.key} could mean {tables}; give table_ref a schema")
        return found

    @cached_property
    def _spelled_out(self) -> dict[str, list[TableName]]:
        return {name: list(_tables_spelled_out(entry.raw)) for name, entry in self.entries.items()}

    @cached_property
    def _by_schema_and_table(self) -> dict[tuple[str, ...], list[Entry]]:
        found: dict[tuple[str, ...], list[Entry]] = {}
        for entry in self.entries.values():
            found.setdefault(folded(entry.target)[1:], []).append(entry)
        return found

    def writers(self, name: TableName, *, exactly: bool = False) -> list[Entry]:
        """The steps whose target a name spells out. The name or the target may leave the database to the session."""
        wanted = folded(name)
        alike = self._by_schema_and_table.get(wanted[1:], [])
        if (same := [entry for entry in alike if folded(entry.target) == wanted]) or exactly:
            return same
        # A step that reads the name itself copies that table from one database to another.
        possible = [
            entry
            for entry in alike
            if not (name.catalog and entry.target.catalog)
            and wanted not in map(folded, self._spelled_out[entry.step.name])
        ]
        return possible if len({folded(entry.target) for entry in possible}) == 1 else []

    def _add_spelled_edges(self, steps: dict[str, GraphStep]) -> None:
        """A step waits for those whose table it spells out, unless they wait for it: it then reads their last load."""
        below: dict[str, list[str]] = {name: [] for name in self._names}
        for step in steps.values():
            for other in step.upstream:
                below[other].append(step.name)
        edges = [
            (writer, self.entries[name])
            for name in steps
            for table in self._spelled_out[name]
            for writer in self.writers(table)
            if folded(writer.target) != folded(steps[name].target)
        ]
        # Of two steps that read each other, the one that is listed first runs first.
        for writer, reader in sorted(edges, key=lambda edge: edge[0].position > edge[1].position):
            first, step = writer.step.name, steps[reader.step.name]
            if first not in step.upstream and first not in _reachable(below, step.name):
                below[first].append(step.name)
                steps[step.name] = step._replace(upstream=(*step.upstream, first))

    def ordered_steps(self) -> tuple[GraphStep, ...]:
        """The readable steps, upstream first. What is wrong with the edges joins ``faults``."""
        steps: dict[str, GraphStep] = {}
        for name, entry in self.entries.items():
            try:
                steps[name] = self._describe(entry)
            except ContractError as error:
                self.faults.append(error)
        self._add_spelled_edges(steps)
        place = {name: position for position, name in enumerate(steps)}
        if all(place.get(other, len(place)) < place[name] for name, step in steps.items() for other in step.upstream):
            return tuple(steps.values())
        try:
            order = list(TopologicalSorter({name: step.upstream for name, step in steps.items()}).static_order())
        except CycleError as error:
            cycle = error.args[1]
            self._fault(self.entries[cycle[0]].position, "name", f"the steps form a cycle: {' -> '.join(cycle)}")
            order = list(steps)
        return tuple(steps[name] for name in order if name in steps)

    def _declared_upstream(self, entry: Entry) -> Iterator[str]:
        for name in entry.step.depends_on:
            if name in self._names:
                yield name
            else:
                # A search of all names for each of thousands of faults would take minutes.
                near = nearest(name, self._names - {entry.step.name}) if len(self.faults) < 10 else None
                message = f"step {entry.step.name!r} depends on {name!r}, which is not in execution_order"
                self._fault(entry.position, "depends_on", message + (f"; did you mean {near!r}?" if near else ""))

    def _describe(self, entry: Entry) -> GraphStep:
        raw, step, kind = entry.raw, entry.step, _kind(entry.raw)
        upstream, references = list(self._declared_upstream(entry)), []
        for reference in raw.references:
            producers = self.producers(raw, reference)
            references.append(reference.resolve(raw.layer, entry.target, producers[0].target if producers else None))
            # A step may read the table that it feeds; that orders nothing.
            if all(producer is not entry for producer in producers):
                upstream += [producer.step.name for producer in producers]
        return GraphStep(
            name=step.name,
            path=raw.path,
            target=entry.target,
            layer=_layer(entry),
            tags=tuple(str(tag).strip() for tag in as_names(raw.data.get("tags"))),
            owner=text_of(raw.data.get("owner")) or _owner(self.assembler.section(raw, "operations")),
            description=step.description
            or text_of(raw.data.get("description"))
            or _description(self.assembler.section(raw, "annotations")),
            source_table=text_of(raw.source.get("table")) if kind.names_table else None,
            references=tuple(references),
            upstream=tuple(dict.fromkeys(upstream)),
            consumes=kind.consumed,
        )


def _tables_spelled_out(raw: RawContract) -> Iterator[TableName]:
    kind = _kind(raw)
    if kind.names_table and (table := text_of(raw.source.get("table"))):
        yield name_of(table)
    for path, text in texts_in(raw.data):
        if is_sql(path) and not (path[0] == "source" and kind.external):
            yield from (name for _, name in names_in(text))


def _reachable(edges: dict[str, list[str]], start: str) -> set[str]:
    reached, waiting = {start}, [start]
    while waiting:
        new = set(edges[waiting.pop()]) - reached
        reached |= new
        waiting += new
    return reached


def _layer(entry: Entry) -> str:
    return text_of(entry.raw.data.get("layer")) or entry.step.layer or entry.raw.layer


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _description(annotations: Any) -> str | None:
    return text_of(_dig(annotations, "table", "description") or _dig(annotations, "table"))


def _owner(operations: Any) -> str | None:
    if not operations:
        return None
    owners = [*(_dig(operations, "ownership", role) for role in OWNER_ROLES), *as_list(_dig(operations, "owners"))]
    return next(filter(None, map(text_of, owners)), None)


def _kind(raw: RawContract) -> SourceKind:
    return kind_of(declared_type(raw.source.get("type") or "connector", raw.source.get("connector")))


def describe_contract(raw: RawContract, index: ProjectIndex | None) -> GraphStep:
    """A single contract's target, source and references."""
    references, kind = [], _kind(raw)
    for reference in raw.references:
        producers = index.producers(raw, reference) if index else ()
        references.append(reference.resolve(raw.layer, raw.target, producers[0].target if producers else None))
    source = text_of(raw.source.get("table")) if kind.names_table else None
    return GraphStep(
        raw.path, raw.path, raw.target, raw.layer, (), None, None, source, tuple(references), (), kind.consumed
    )


def environment_keys(project: Project, path: str, chosen: str | None) -> list[str]:
    """The keys under which the project lists a file, or else all its keys. Of those with the same files, the first."""
    if chosen is not None:
        return [project.choose_key(chosen)]
    keys = listing_keys(project, path) or project.environment_keys
    if "snowflake" in keys:
        return ["snowflake"]
    distinct = {tuple(step.contracts.get(key) for step in project.steps): key for key in reversed(keys)}
    return [key for key in keys if key in distinct.values()]


def listing_keys(project: Project, path: str) -> list[str]:
    return list(project.listed_files.get(path, ()))


def environment_file(project: Project | None, path: str, key: str | None, sibling: str | None) -> Path | None:
    """A step run by hand must find the same state as when the project runs it, or it would load its rows again."""
    if project and project.environments:
        keys = [one for one in listing_keys(project, path) if one not in OTHER_ADAPTERS]
        if key or keys:
            return project.environment_path(key or (keys[0] if len(keys) == 1 else None))
    return Path(sibling) if sibling else None


def graph_of(index: ProjectIndex) -> Graph:
    steps = index.ordered_steps()
    require_all(index.faults)
    return Graph(index.project, index.key, index.project.environment_path(index.key), steps)


def load_graph(project: ProjectLike, environment_key: str | None = None) -> Graph:
    """A project's steps and edges. A cycle, a missing step or a duplicate is a ContractError that names it."""
    loaded = load_project(project)
    return graph_of(ProjectIndex(loaded, loaded.choose_key(environment_key)))
