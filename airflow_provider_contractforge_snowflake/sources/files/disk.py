"""Files on the machine that runs the load."""

from __future__ import annotations

import hashlib
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from ...context import RunContext
from ...contracts.local_files import locate
from ...errors import SourceError
from ...sql.file_options import FileOptions
from .places import File, Place, choose_files, replaced

_BLOCK = 1 << 20


def list_disk(run: RunContext, place: Place, options: FileOptions) -> tuple[list[File], list[File]]:
    """As `list_files`. A version is a checksum, since a checkout gives every file a new time."""
    with _explained(place.shown):
        start = locate(run.contract, run.environment, place.shown)
        listed = {
            path: File(posixpath.normpath(posixpath.join(place.shown, inner)), path, real.stat().st_size, "")
            for inner, real in _walk(run, place, start, "", ())
            for path in [posixpath.join(place.path, inner).rstrip("/")]
        }
    files, idle = choose_files(run, place, dict(sorted(listed.items())), options)
    if run.contract.source.traits.has_ledger:
        files = [replace(file, version=_checksum(run, file)) for file in files]
    return files, idle


def _walk(run: RunContext, place: Place, real: Path, inner: str, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
    if real.is_file():
        yield inner, real
    elif real.is_dir() and real not in above:
        for child in real.iterdir():
            below = posixpath.join(inner, child.name)
            # Hidden folders such as .git are large, and hidden links lead anywhere.
            if child.name.startswith(".") and (child.is_dir() or child.is_symlink()):
                continue
            if child.is_symlink():
                child = locate(run.contract, run.environment, posixpath.join(place.shown, below))
                child.stat()
            yield from _walk(run, place, child, below, (*above, real))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SourceError(f"{name} cannot be read: {error}.") from None


def _checksum(run: RunContext, file: File) -> str:
    with _explained(file.name), locate(run.contract, run.environment, file.name).open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def read_disk(run: RunContext, file: File, copy: IO[bytes]) -> None:
    """Copy a file as it was listed."""
    checksum = hashlib.sha256()
    with _explained(file.name), locate(run.contract, run.environment, file.name).open("rb") as content:
        written = os.fstat(content.fileno()).st_mtime_ns
        while block := content.read(_BLOCK):
            checksum.update(block)
            copy.write(block)
        untouched = (content.tell(), written) == (file.size, os.fstat(content.fileno()).st_mtime_ns)
    if not untouched or file.version not in ("", checksum.hexdigest()):
        raise replaced(file)
