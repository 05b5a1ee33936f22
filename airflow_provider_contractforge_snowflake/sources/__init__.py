"""Where rows come from. `contracts.kinds` is the registry, and names the module here that reads each kind."""

from __future__ import annotations

from importlib import import_module

from ..context import RunContext
from .base import Extract, Reader

__all__ = ["Extract", "Reader", "reader_for"]


def reader_for(run: RunContext) -> Reader:
    """A module is imported only by a run that needs it."""
    reader: Reader = import_module(f"{__name__}.{run.source_kind.reader}").READER(run)
    return reader
