"""Gathers a download's records into compressed parts on a temporary stage."""

from __future__ import annotations

import gzip
import tempfile
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import IO

from ...context import RunContext
from ...sql.quoting import Table

# The connector holds a whole upload in memory, so this bounds what a download of any size needs.
PART_BYTES = 32 << 20


class Spool(ExitStack):
    """`stage` is None until a part has been sent. Every part starts with `heading`."""

    def __init__(self, run: RunContext, suffix: str) -> None:
        super().__init__()
        self._run, self._suffix = run, suffix
        self._part: tuple[IO[bytes], gzip.GzipFile] | None = None
        self._size = self._lines = 0
        # How many lines, other than the heading, came before each part.
        self._offsets: list[int] = []
        self.heading = b""
        self.records = 0
        self.stage: Table | None = None

    def add(self, record: bytes) -> None:
        if self._size >= PART_BYTES:
            self.send()
        self.write(record)
        self.records += 1

    def write(self, data: bytes) -> None:
        if self._part is None:
            file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._part = file, self.enter_context(gzip.GzipFile("", "wb", compresslevel=1, fileobj=file))
            self._part[1].write(self.heading)
            self._offsets.append(self._lines)
        self._lines += bool(data)
        self._size += self._part[1].write(data)

    def send(self) -> None:
        """Upload what has gathered."""
        if self._part is None:
            return
        file, packer = self._part
        packer.close()
        if self.stage is None:
            self.stage = self._run.temporary_name("DOWNLOAD")
            self._run.create_temporary(self.stage, f"CREATE TEMPORARY STAGE {self.stage}", "STAGE")
        file.seek(0)
        self._run.session.put(file, f"@{self.stage}/{len(self._offsets) - 1}.{self._suffix}.gz")
        self.close()
        self._part, self._size = None, 0

    def locate(self, label: str, part: str, line: int | None) -> str:
        """Where a line of a part is in the download that `label` names."""
        if not line:
            return label
        offset = self._offsets[int(PurePosixPath(part).name.partition(".")[0])]
        return f"{label}, {'line' if self._suffix == 'csv' else 'record'} {offset + line}"
