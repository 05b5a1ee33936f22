"""From files, text and mappings to contracts and environments."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from .assembly import SECTIONS, Assembler, RawContract, require_all
from .contract import Contract
from .documents import Document, PathLike, as_document, parse_document
from .environment import Environment
from .folders import find_project_file, split_stem
from .graph import ProjectIndex, environment_file, environment_keys
from .origin import Origin, Part
from .project import ProjectLike, load_project
from .target import Target
from .texts import environment_fields
from .validation import validate

ContractLike = Contract | Mapping[str, Any] | PathLike
EnvironmentLike = Environment | Mapping[str, Any] | PathLike


def load_contract(
    contract: ContractLike, *, project: ProjectLike | None = None, environment_key: str | None = None
) -> Contract:
    """Load a contract as it is declared. A file comes with its siblings, its connection and its project's defaults.

    :param contract: An ingestion file, a mapping, or a contract, which is returned as it is.
    :param project: The file's project, if that is not the nearest ``project.yaml`` above it.
    :param environment_key: Whose contracts resolve the file's references, if the project lists it under several keys.
    """
    if isinstance(contract, Contract):
        return contract
    if not isinstance(contract, str | os.PathLike):
        return _standalone(as_document(contract, "contract"))
    path = os.path.normpath(Path(contract).absolute())
    folder = split_stem(path)[0]
    found = project or find_project_file(folder)
    owner = load_project(found) if found else None
    return load_file(path, Assembler(str(owner.root) if owner else folder, owner), environment_key)


def load_file(path: str, assembler: Assembler, key: str | None) -> Contract:
    raw, project = assembler.read(path), assembler.project
    keys = environment_keys(project, path, key) if project and raw.references else []
    return complete(raw, assembler, [ProjectIndex(project, one, assembler) for one in keys] if project else [], key)


def load_project_contracts(project: ProjectLike, environment_key: str | None = None) -> dict[str, Contract]:
    """Every contract of a project by step name, upstream first. Each file is read once."""
    loaded = load_project(project)
    index = ProjectIndex(loaded, loaded.choose_key(environment_key))
    steps = index.ordered_steps()
    require_all(index.faults)
    return {step.name: complete(index.entries[step.name].raw, index.assembler, [index], index.key) for step in steps}


def parse_contract(text: str | bytes, name: str) -> Contract:
    """Load a contract that stands alone, such as a published one. ``name`` is for messages and tells JSON from YAML."""
    return _standalone(parse_document(text, name), name)


def load_environment(environment: EnvironmentLike | None = None, contract: Contract | None = None) -> Environment:
    """Load an environment; without one, that of the contract's project, its sibling file or the defaults."""
    if environment is None:
        environment = (contract and (contract.published_environment or contract.environment_file)) or Environment()
    if isinstance(environment, Environment):
        return environment
    return _environment(
        as_document(environment, "environment"), None if isinstance(environment, Mapping) else str(environment)
    )


def parse_environment(text: str | bytes, name: str) -> Environment:
    return _environment(parse_document(text, name), name)


def complete(raw: RawContract, assembler: Assembler, indexes: list[ProjectIndex], key: str | None = None) -> Contract:
    """Add the governance sections and what the contract must remember of its project, and validate it."""
    data = raw.data | assembler.fill({name: assembler.section(raw, name) for name in SECTIONS}, raw.origin)
    folder, stem = split_stem(raw.path)
    known = {
        "label": f"{Path(folder).name}/{stem}",
        "project_name": assembler.project.name if assembler.project else None,
        "references": _producers(raw, indexes),
        "warnings": list(dict.fromkeys(raw.warnings)),
    }
    if isinstance(written := data.get("_metadata") or {}, dict):
        data["_metadata"] = {key: value for key, value in known.items() if value} | written
    sibling = assembler.folders.sibling(folder, stem, "environment")
    environment = partial(environment_file, assembler.project, raw.path, key, sibling)
    return from_data(data, Origin(raw.origin.parts, Path(raw.path), environment, root=Path(assembler.folders.root)))


def from_data(data: dict[str, Any], origin: Origin) -> Contract:
    contract = validate(Contract, data, origin)
    contract._origin = origin
    return contract


def _standalone(document: Document, uri: str | None = None) -> Contract:
    return from_data(document.data, Origin([Part(document)], uri=uri))


def _environment(document: Document, place: str | None) -> Environment:
    inside, fields = environment_fields(document)
    origin = Origin([Part(document, (), inside)], uri=place)
    environment = validate(Environment, fields, origin)
    environment._origin = origin
    return environment


def _producers(raw: RawContract, indexes: list[ProjectIndex]) -> dict[str, Any]:
    targets = {}
    for reference in raw.references if indexes else ():
        if reference.schema:
            continue
        found = {index.key: entries[0].target for index in indexes if (entries := index.producers(raw, reference))}
        if len(set(found.values())) > 1:
            meanings = ", ".join(f"{table} for {key!r}" for key, table in found.items())
            raise raw.origin.error(("source",), f"{reference.key} means {meanings}; choose an environment key")
        if found:
            targets[reference.key] = Target.named(next(iter(found.values()))).to_mapping()
        elif unreadable := [fault for index in indexes for fault in index.unreadable]:
            message = f"{reference.key} may be written by a step that cannot be read: {unreadable[0]}"
            raise raw.origin.error(("source",), message)
    return targets
