"""Finds the files that a contract or a project names, and keeps them inside the project."""

# Paths are strings here, because making Path objects would double the time that parsing a large project takes.
# ruff: noqa: PTH113, PTH114, PTH118, PTH120, PTH208
from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property

from ..errors import ContractError
from .documents import Document, open_document

SUFFIXES = (".yaml", ".yml", ".json")


def find_project_file(folder: str) -> str | None:
    """The nearest ``project.yaml`` in or above a folder."""
    while True:
        for name in ("project.yaml", "project.yml"):
            if os.path.isfile(path := os.path.join(folder, name)):
                return path
        if (parent := os.path.dirname(folder)) == folder:
            return None
        folder = parent


def split_stem(path: str) -> tuple[str, str]:
    """The folder and the stem of ``<folder>/<stem>.ingestion.yaml``."""
    folder, _, name = path.rpartition(os.sep)
    stem = name.rpartition(".")[0] or name
    return folder or os.sep, stem[: -len(".ingestion")] if stem.lower().endswith(".ingestion") else stem


class Folders:
    """The files under one root. Each folder is listed once, and each shared file read once."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._shared: dict[str, Document] = {}
        self._inside = {root: True}

    @cached_property
    def _real_root(self) -> str:
        return os.path.join(os.path.realpath(self.root), "")

    def contains(self, path: str) -> bool:
        """Whether a normalised path, with its links followed, is under the root."""
        if (known := self._inside.get(path)) is None:
            parent = path.rpartition(os.sep)[0]
            known = (bool(parent) and not os.path.islink(path) and self.contains(parent)) or os.path.join(
                os.path.realpath(path), ""
            ).startswith(self._real_root)
            self._inside[path] = known
        return known

    def resolve(self, folder: str, relative: str) -> str:
        """The path of a file that another names. Raises ValueError if it leads outside."""
        path = os.path.normpath(os.path.join(folder, relative))
        if "\0" in path or path.count(os.sep) > 200 or not self.contains(path):
            raise ValueError(f"leads outside {self.root}; keep the file inside that folder")
        return path

    def shared(self, path: str) -> Document:
        if path not in self._shared:
            self._shared[path] = open_document(path)
        return self._shared[path]

    def sibling(self, folder: str, stem: str, section: str) -> str | None:
        """``<stem>.<section>.yaml``, ``.yml`` or ``.json``, in any letter case."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            with suppress(FileNotFoundError):
                for name in os.listdir(folder):
                    if (lower := name.lower()).endswith(SUFFIXES):
                        listing.setdefault(lower.rpartition(".")[0], []).append(name)
        names = self._listings[folder].get(f"{stem}.{section}".lower())
        if not names:
            return None
        names = [name for name in names if name.startswith(stem)] or names
        if len(names) > 1:
            raise ContractError(f"{folder}: {' and '.join(sorted(names))} both hold the {section}; keep one")
        try:
            return self.resolve(folder, names[0])
        except ValueError as error:
            raise ContractError(f"{os.path.join(folder, names[0])}: {error}") from None
