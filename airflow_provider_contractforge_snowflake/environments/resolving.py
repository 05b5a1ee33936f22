"""A contract as it runs in an environment: its variables filled in, and its tables where the environment has them."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..contracts.assembly import SECTIONS, RawContract
from ..contracts.contract import Contract, resolve_reference
from ..contracts.environment import Environment
from ..contracts.faults import FieldPath
from ..contracts.loading import ContractLike, EnvironmentLike, from_data, load_environment, load_file
from ..contracts.project import ProjectLike
from ..contracts.target import Target
from ..contracts.texts import is_sql, rewrite
from ..contracts.vocabulary import TableName
from ..errors import ContractError
from ..sql.quoting import unquote
from .filling import move_names
from .placement import Placement, same_name
from .sites import Home, Site, parse_name

_NAMED_BY_SOURCE = {("source", "options", "stage"), ("source", "options", "file_format")}


def resolve_contract(
    contract: ContractLike,
    environment: EnvironmentLike | None = None,
    *,
    project: ProjectLike | None = None,
    environment_key: str | None = None,
    built: Collection[str] = (),
) -> tuple[Contract, Environment]:
    """Load a contract for an environment. One that has been resolved already is returned as it is.

    :param environment: By default that of the project which lists the contract, or its sibling file.
    :param built: The files of the steps that are being built. By default this one alone.
    """
    if isinstance(contract, str | os.PathLike):
        path = os.path.normpath(Path(contract).absolute())
        home = Home.of(path, project, environment_key, environment)
        settings = load_environment(home.environment)
        site = Site.around(path, home, Placement.of(settings))
        contract = load_file(path, site.assembler, home.key)
        if not (contract.published_environment or contract.metadata.resolved_for):
            return place_contract(contract, site, built), settings
    elif environment_key and environment is None:
        raise ContractError(
            "environment_key is for a contract's file. Give a mapping or a stage's file an environment."
        )
    elif not isinstance(contract, Contract):
        raw = Site(None, None, Placement.of(environment)).assembler.read_mapping(contract)
        contract = from_data(raw.data, raw.origin)
    settings = load_environment(environment, contract)
    placement = Placement.of(settings)
    if contract.metadata.resolved_for == _fingerprint(placement):
        return contract, settings
    if contract.metadata.resolved_for:
        raise ContractError(
            f"{contract.place or 'The contract'} was published or loaded for an environment with other databases, "
            f"schema_prefix or variables than {settings.name!r}. Use its own environment, or publish it for this one."
        )
    site = Site(None, None, placement)
    if file := str(contract.origin or ""):
        site = Site.around(file, Home.of(file, project, environment_key, settings), placement)
    filled = site.assembler.fill(contract.to_mapping(), contract.files)
    return place_contract(from_data(filled, contract.files), site, built), settings


def _fingerprint(placement: Placement) -> str | None:
    parts = [placement.databases, placement.schema_prefix, placement.variables, placement.defer_to]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16] if any(parts) else None


def place_contract(contract: Contract, site: Site, built: Collection[str]) -> Contract:
    """A contract whose variables are filled in, with its names moved."""
    if contract.metadata.resolved_for or not (mark := _fingerprint(site.placement)):
        return contract
    data = contract.to_mapping()
    if site.placement.moves:
        _require_separate(contract, site)
        data = _moved(contract, data, site, built or {str(contract.origin)})
    data["_metadata"] = data.get("_metadata", {}) | {"resolved_for": mark}
    return from_data(data, contract.files)


def _moved(contract: Contract, data: dict[str, Any], site: Site, built: Collection[str]) -> dict[str, Any]:
    traits = contract.source.traits

    def move(path: FieldPath, text: str) -> str:
        if path == ("source", "table") and traits.names_table:
            return site.source(text, built, consumed=traits.consumed)
        if path[0] == "source" and traits.external:
            return text
        if path == ("source", "path") or path in _NAMED_BY_SOURCE:
            name, slash, folder = text.partition("/")
            is_name = path in _NAMED_BY_SOURCE or text.startswith("@")
            return move_names(name, site.placement.foreign) + slash + folder if is_name else text
        if path[0] == "access" and path[-1] == "function":
            return move_names(text, site.placement.foreign)
        return move_names(text, lambda name: site.table(name, built)) if is_sql(path) else text

    moved: dict[str, Any] = rewrite(data, move)
    moved["target"] |= _fields(site.placement.own(contract.target.name))
    for section in SECTIONS:
        moved.get(section, {}).pop("target", None)
    references = moved.setdefault("_metadata", {})["references"] = {}
    for reference in RawContract("", data, contract.files).references:
        table = site.table(resolve_reference(contract, reference).name, built, referred=True)
        if not (reference.schema or reference.catalog):
            references[reference.key] = _fields(table)
        elif reference == contract.source.reference:
            moved["source"]["table_ref"] |= _fields(table._replace(table=reference.table))
    return moved


def _fields(name: TableName) -> dict[str, Any]:
    return {key: value for key, value in Target.named(name).to_mapping().items() if value}


def _require_separate(contract: Contract, site: Site) -> None:
    """What an environment writes or consumes must be its own."""
    placement, production, source = site.placement, site.production, contract.source
    owned: dict[FieldPath, TableName] = {("target",): contract.target.name}
    if source.traits.consumed:
        stream = owned["source", "table"] = parse_name(source.table or "")
        stays = not placement.schema_prefix and unquote(stream.catalog or "").upper() not in placement.databases
        if stays and placement.own(contract.target.name) != contract.target.name:
            raise contract.files.error(
                ("source", "table"),
                "the environment moves the target and not the stream, whose rows another environment would then lose; "
                "name the stream's database under parameters.snowflake.databases, if only as itself",
            )
    for field, declared in owned.items():
        if placement.schema_prefix and not declared.schema:
            raise contract.files.error(field, "needs a schema, to which the environment's schema_prefix is added")
        name = placement.own(declared)
        theirs = [production.placement.own(declared), *production.targets.values()] if production else []
        if any(same_name(name, other) for other in theirs):
            raise contract.files.error(
                field,
                f"{name} belongs to {placement.defer_to!r}, which this environment may only read; give the "
                "environment a schema_prefix, or databases of its own",
            )
