"""Contracts, environments and projects. Exports are lazy, so that DAG parsing never builds the models."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .contract import Contract, resolve_reference
    from .documents import read_document
    from .editor import SCHEMA_KINDS, json_schema
    from .environment import Environment
    from .graph import Graph, GraphStep, load_graph
    from .loading import (
        ContractLike,
        EnvironmentLike,
        load_contract,
        load_environment,
        load_project_contracts,
        parse_contract,
        parse_environment,
    )
    from .project import Project, ProjectLike, Step, load_project
    from .schedule import Schedule
    from .source import Source
    from .target import Target
    from .vocabulary import Mode, Reference, TableName
    from .watermark import Watermark

__all__ = [
    "SCHEMA_KINDS",
    "Contract",
    "ContractLike",
    "Environment",
    "EnvironmentLike",
    "Graph",
    "GraphStep",
    "Mode",
    "Project",
    "ProjectLike",
    "Reference",
    "Schedule",
    "Source",
    "Step",
    "TableName",
    "Target",
    "Watermark",
    "json_schema",
    "load_contract",
    "load_environment",
    "load_graph",
    "load_project",
    "load_project_contracts",
    "parse_contract",
    "parse_environment",
    "read_document",
    "resolve_reference",
]
# Cheapest first: a name comes from the first module that has it.
_MODULES = ("vocabulary", "documents", "project", "graph", "contract", "loading", "editor")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            if value := getattr(import_module(f".{module}", __name__), name, None):
                return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
