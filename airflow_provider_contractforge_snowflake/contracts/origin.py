"""Where a value was written, for messages."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import ContractError
from .documents import Document
from .faults import FieldPath, dotted


class Part(NamedTuple):
    """A document whose content at ``inside`` stands at ``at`` in the contract."""

    document: Document
    at: FieldPath = ()
    inside: FieldPath = ()


@dataclass
class Origin:
    """The files behind a model, the strongest first. It takes no part in the model's equality."""

    parts: list[Part] = field(default_factory=list, compare=False, repr=False)
    path: Path | None = field(default=None, compare=False)
    # Finds the environment file. Asked only when the caller gives none, since a project may leave the choice open.
    environment: Callable[[], Path | None] | None = field(default=None, compare=False)
    # Where a published contract was read.
    uri: str | None = field(default=None, compare=False)
    # The project's folder, or else the file's own.
    root: Path | None = field(default=None, compare=False)

    def locate(self, where: str | FieldPath) -> str:
        path = where if isinstance(where, tuple) else _split(where)
        best, place = -1, "contract"
        for document, at, inside in self.parts:
            if path[: len(at)] == at:
                depth, found = document.find(inside + path[len(at) :])
                if depth >= len(inside) and (reached := depth - len(inside) + len(at)) > best:
                    best, place = reached, found
        return place

    def describe(self, path: FieldPath, message: str) -> str:
        return ": ".join(filter(None, (self.locate(path), dotted(path), message)))

    def error(self, path: FieldPath, message: str) -> ContractError:
        return ContractError(self.describe(path, message))


def _split(name: str) -> FieldPath:
    return tuple(int(index) if index else key for index, key in re.findall(r"\[(\d+)\]|([^.\[]+)", name))
