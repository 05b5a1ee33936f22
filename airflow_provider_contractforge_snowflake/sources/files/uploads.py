"""Files that Snowflake cannot reach or cannot read pass through the worker, onto a temporary stage."""

from __future__ import annotations

import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

from ...context import RunContext
from ...errors import SourceError
from ...sql import files as sql
from ...sql.file_options import CONVERTED, FORMAT_TYPES
from ...sql.quoting import Table
from .archives import ARCHIVE_SUFFIXES, unpacked
from .disk import read_disk
from .landing import Landing, Rejection
from .markup import write_xml_records
from .places import File, Place, replaced
from .workbooks import write_sheet

_GZIP = b"\x1f\x8b"
_PLAIN_TEXT = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson")


def within_reach(landing: Landing) -> Landing:
    """The same files, on a stage and in a format that COPY reads."""
    run, place = landing.run, landing.place
    if not landing.files or not (place.is_local or landing.data_format in CONVERTED):
        return landing
    stage, files, unconverted = _create_stage(run), [], []
    origin = _downloadable(run, place, landing.files)
    with tempfile.TemporaryDirectory() as folder:
        for number, file in enumerate(landing.files, 1):
            with _fetched(run, origin, file) as content:
                packs = landing.data_format in CONVERTED or _is_plain_text(landing, file, content)
                files.append(replace(file, path=f"{number}.gz" if packs else str(number)))
                path = Path(folder, files[-1].path)
                try:
                    with gzip.open(path, "wb", compresslevel=1) if packs else path.open("wb") as out:
                        _write(landing, file, content, out)
                except SourceError as error:
                    path.write_bytes(gzip.compress(b"\n"))
                    unconverted.append(Rejection(files[-1], None, 0, error.text, whole=True))
        run.session.put_folder(Path(folder), f"@{stage}/")
    uploaded = Place(f"@{stage}", "", place.shown, uploaded=True)
    return replace(landing, place=uploaded, files=files, unconverted=unconverted)


def _create_stage(run: RunContext) -> Table:
    stage = run.temporary_name("UPLOAD")
    run.create_temporary(stage, f"CREATE TEMPORARY STAGE {stage}", "STAGE")
    return stage


def _downloadable(run: RunContext, place: Place, files: list[File]) -> Place:
    """GET reads only internal stages."""
    if not place.url:
        return place
    stage = _create_stage(run)
    location, names = place.addressed(files)
    for statement in sql.copy_between_stages(f"@{stage}{location.removeprefix(place.stage) or '/'}", location, names):
        run.session.execute(statement)
    return Place(f"@{stage}", "", place.shown)


@contextmanager
def _fetched(run: RunContext, place: Place, file: File) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        if place.is_local:
            read_disk(run, file, copy)
        elif found := run.session.get_files([f"{place.stage}/{file.path}"]):
            copy.write(found.popitem()[1])
        else:
            raise replaced(file)
        copy.seek(0)
        yield copy


def _is_packed(content: IO[bytes]) -> bool:
    start = content.read(len(_GZIP))
    content.seek(0)
    return start == _GZIP


def _is_plain_text(landing: Landing, file: File, content: IO[bytes]) -> bool:
    """Whether it is, or will be once it is taken out of its archive."""
    is_text = PurePosixPath(file.name.lower()).suffix in _PLAIN_TEXT and not _is_packed(content)
    holds_text = FORMAT_TYPES[landing.data_format] in ("CSV", "JSON") and not landing.options.compression
    return holds_text and (is_text or _is_archive(file))


def _is_archive(file: File) -> bool:
    return file.name.lower().endswith(ARCHIVE_SUFFIXES)


def _write(landing: Landing, file: File, content: IO[bytes], out: io.BufferedIOBase) -> None:
    opened = unpacked(content, "it", "unpack it yourself") if _is_archive(file) else nullcontext(content)
    with opened as inner:
        _convert(landing, inner, out)


def _convert(landing: Landing, content: IO[bytes], out: io.BufferedIOBase) -> None:
    if landing.data_format not in CONVERTED:
        shutil.copyfileobj(content, out)
        return
    convert = write_xml_records if landing.data_format == "xml" else write_sheet
    with tempfile.TemporaryFile() as plain, io.TextIOWrapper(out, "utf-8", newline="") as text:  # type: ignore[type-var]
        # PUT compresses by default.
        if _is_packed(content):
            try:
                shutil.copyfileobj(gzip.GzipFile(fileobj=content), plain)
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise SourceError(f"it is not valid gzip: {error}.") from None
            content = plain
            content.seek(0)
        convert(content, text, landing.options)
