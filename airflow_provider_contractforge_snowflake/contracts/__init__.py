"""Contracts, environments and projects. Exports are lazy, so that DAG parsing never builds the models."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .contract import Contract, resolve_reference
    from .documents import read_document
    from .environment import Environment
    from .loading import (
        ContractLike,
        EnvironmentLike,
        load_contract,
        load_environment,
        parse_contract,
        parse_environment,
    )
    from .source import Source
    from .target import Target
    from .vocabulary import Mode, Reference
    from .watermark import Watermark

__all__ = [
    "Contract",
    "ContractLike",
    "Environment",
    "EnvironmentLike",
    "Mode",
    "Reference",
    "Source",
    "Target",
    "Watermark",
    "load_contract",
    "load_environment",
    "parse_contract",
    "parse_environment",
    "read_document",
    "resolve_reference",
]
# Cheapest first: a name comes from the first module that has it.
_MODULES = ("vocabulary", "documents", "contract", "loading")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            if value := getattr(import_module(f".{module}", __name__), name, None):
                return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
