"""Unpacks a download that is a compressed file, whatever its name and its Content-Type say."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO

from ...errors import SourceError

# Unless the contract limits the size, a file may grow to the larger of these.
MAX_GROWTH, FREE_BYTES = 200, 100 << 20
_CHUNK_BYTES = 1 << 20


def _only_member(body: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(body)
    # macOS adds hidden files to each archive that it makes.
    files = [one for one in archive.infolist() if not (one.is_dir() or PurePosixPath(one.filename).name[:1] == ".")]
    if len(files) != 1:
        raise zipfile.BadZipFile(f"it holds {len(files)} files, where one is expected")
    if files[0].flag_bits & 1:
        raise zipfile.BadZipFile("it is encrypted")
    return archive.open(files[0])


_OPENERS: dict[bytes, Callable[[IO[bytes]], IO[bytes] | io.BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"PK\x03\x04": _only_member,
}
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


@contextmanager
def unpacked(body: IO[bytes], label: str, limit: int | None, check_size: Callable[[int], None]) -> Iterator[IO[bytes]]:
    """The file's content, which is the body itself unless that is compressed.

    :param limit: The contract's limit on the size, which `check_size` applies.
    """
    most = limit or max(FREE_BYTES, MAX_GROWTH * body.seek(0, io.SEEK_END))
    body.seek(0)
    start = body.read(10)
    body.seek(0)
    if start.startswith(_ZSTANDARD):
        raise SourceError(f"{label} is compressed with Zstandard. Ask for gzip, bzip2, xz or zip, or stage the file.")
    opener = next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)
    if opener is None:
        yield body
        return
    with tempfile.TemporaryFile() as content:
        try:
            with opener(body) as packed:
                while chunk := packed.read(_CHUNK_BYTES):
                    check_size(size := content.tell() + len(chunk))
                    if size > most:
                        raise SourceError(
                            f"{label} unpacks to more than {most >> 20} MB, over {MAX_GROWTH} times its size. If that "
                            "can be right, set source.limits.max_page_bytes to what it may have."
                        )
                    content.write(chunk)
        except (OSError, EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise SourceError(f"{label} cannot be unpacked: {error}.") from None
        yield content
