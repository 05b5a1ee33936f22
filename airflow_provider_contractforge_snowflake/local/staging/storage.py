"""Stages as folders. Nothing outside the account's folder and its buckets is listed or read."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import errors
from ..catalog import Name, generated

USER_STAGE = "user"
_SCHEMES = ("s3", "s3gov", "s3china", "gcs", "azure")


@dataclass
class Stage:
    """A named, user or table stage, or a bare URL. An internal one's files are in the folder called ``id``."""

    name: Name | None
    created: datetime
    owner: str
    url: str | None = None
    integration: str | None = None
    file_format: dict[str, Any] = field(default_factory=dict)
    copy_options: dict[str, Any] = field(default_factory=dict)
    comment: str | None = None
    id: str = field(default_factory=lambda: generated("s"))
    # Files that the client encrypts are listed with the padding of their last block.
    padded: bool = False


@dataclass(frozen=True)
class StagedFile:
    """``path`` is relative to the stage, ``name`` is what LIST shows, and ``filename`` is METADATA$FILENAME."""

    path: str
    name: str
    filename: str
    local: Path

    @cached_property
    def md5(self) -> str:
        with self.local.open("rb") as content:
            return hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()

    @property
    def size(self) -> int:
        return self.local.stat().st_size

    @property
    def modified(self) -> datetime:
        return datetime.fromtimestamp(int(self.local.stat().st_mtime), UTC)


@dataclass(frozen=True)
class Location:
    """A stage and a path, which is a prefix. ``root`` holds the stage's files, under the prefix ``base``."""

    stage: Stage
    path: str
    root: Path
    base: str = ""

    def files(self, pattern: str | None = None) -> list[StagedFile]:
        """The files whose paths start with this one, by name."""
        prefix = self.base + self.path
        start = self.root / prefix.rpartition("/")[0].lstrip("/")
        found = []
        for folder, _, names in os.walk(start) if start.resolve().is_relative_to(self.root) else ():
            for local in (Path(folder, name) for name in names):
                key = local.relative_to(self.root).as_posix()
                if key.startswith(prefix) and local.is_file() and local.resolve().is_relative_to(self.root):
                    found.append(self._file(key[len(self.base) :], local))
        try:
            wanted = re.compile(pattern or "(?s).*")
        except re.error:
            raise errors.SqlError(100048, f"Invalid regular expression: '{pattern}'", "2201B") from None
        return sorted(
            (f for f in found if wanted.fullmatch(f.filename) or wanted.fullmatch(f.name)), key=lambda f: f.path
        )

    def _file(self, path: str, local: Path) -> StagedFile:
        if url := self.stage.url:
            name = (url if self.base else f"{url.rstrip('/')}/") + path
            name = re.sub(r"^\w+://[^/]*", lambda host: host[0].lower(), name)
            return StagedFile(path, name, name.split("/", 4 if url.startswith("azure") else 3)[-1], local)
        own = self.stage.name.name if self.stage.name else ""
        shown = own and f"{own.lower() if own.isupper() else own}/"
        return StagedFile(path, shown + path, f"@~/{path}" if self.stage.id == USER_STAGE else path, local)

    def folder_blobs(self) -> list[str]:
        """Azure's hierarchical namespace has an empty object for each folder. These are their names."""
        if not (self.stage.url or "").startswith("azure"):
            return []
        folders = {
            file.name.removesuffix(file.path[slash.start() :])
            for file in self.files()
            for slash in re.finditer("/", file.path)
            if slash.start() >= len(self.path)
        }
        return sorted(folders)

    def named(self, names: list[str]) -> dict[str, StagedFile | None]:
        """What FILES = (...) means: each name follows the path, with no separator put after a stage's URL."""
        if len(names) > 1000:
            raise errors.compilation(1008, "FILES takes at most 1000 names.", "22023")
        present = {file.path: file for file in self.files()}
        folder = f"{self.path.rstrip('/')}/" if self.path else ""
        return {name: present.get(folder + name) or present.get(folder + name.lstrip("/")) for name in names}

    def folder(self) -> Path:
        """The folder that a PUT to this location fills."""
        if ".." in self.path.split("/") or not (self.root / self.path).resolve().is_relative_to(self.root):
            raise errors.unsupported("a stage path that holds .. or starts with a slash")
        return self.root / self.path


def check_url(url: str) -> str:
    if url.partition("://")[0] not in _SCHEMES or not url.partition("://")[2]:
        raise errors.compilation(1011, f"invalid URL prefix found in: '{url}'", "42601")
    return url


def covers(location: str, url: str) -> bool:
    return location == "*" or f"{url}/".startswith(f"{location.rstrip('/')}/")


def external(stage: Stage, path: str, buckets: Mapping[str, Path]) -> Location:
    url = stage.url or ""
    bucket = max((bucket for bucket in buckets if covers(bucket, url)), key=len, default=None)
    if bucket is None:
        message = (
            f"Failure using stage area. Cause: [no folder stands for {url}; "
            "map one with LocalSnowflake(buckets={URL: folder})]"
        )
        raise errors.SqlError(91003, message, "22000")
    base = url[len(bucket.rstrip("/")) + 1 :]
    separator = "/" if base and path and not base.endswith("/") else ""
    return Location(stage, separator + path, buckets[bucket], base)
