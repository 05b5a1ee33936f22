"""Unpacks a compressed file on the worker, whatever its name and its Content-Type say."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO

from ...errors import SourceError

# Unless the contract limits the size, a file may grow to the larger of these.
MAX_GROWTH, FREE_BYTES = 200, 100 << 20
_CHUNK_BYTES = 1 << 20
# A tar in a gzip.
_MAX_LAYERS = 2
# What COPY does not unpack.
ARCHIVE_SUFFIXES = (".zip", ".xz", ".tar", ".tgz", ".tar.gz", ".tar.bz2")


def _only_name(names: list[str]) -> str:
    if "xl/workbook.xml" in names:
        raise OSError("it is an Excel workbook, which a file source reads with format: xlsx")
    # macOS adds hidden files to each archive that it makes.
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(names) != 1:
        raise OSError(f"it holds {len(names)} files, where one is expected. Unpack it, and load its files")
    return names[0]


def _zip_member(body: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(body)
    member = archive.getinfo(_only_name([one.filename for one in archive.infolist() if not one.is_dir()]))
    if member.flag_bits & 1:
        raise OSError("it is encrypted")
    return archive.open(member)


def _tar_member(body: IO[bytes]) -> IO[bytes]:
    archive = tarfile.TarFile(fileobj=body)
    member = archive.extractfile(_only_name([one.name for one in archive if one.isfile()]))
    return member or io.BytesIO()


_OPENERS: dict[bytes, Callable[[IO[bytes]], IO[bytes] | io.BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"PK\x03\x04": _zip_member,
    rb"(?s).{257}ustar(\x00|  \x00)": _tar_member,
}
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
# zipfile reports a compression method that it lacks with the third of these.
_FAULTS = (OSError, EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


@contextmanager
def unpacked(
    body: IO[bytes],
    label: str,
    advice: str,
    limit: int | None = None,
    check_size: Callable[[int], None] = lambda _: None,
) -> Iterator[IO[bytes]]:
    """The file's content, which is the body itself unless that is compressed.

    :param advice: What to do about a file that rightly grows so much.
    :param limit: The contract's limit on the size, which `check_size` applies.
    """
    most = limit or max(FREE_BYTES, MAX_GROWTH * body.seek(0, io.SEEK_END))
    with ExitStack() as layers:
        for _ in range(_MAX_LAYERS):
            body.seek(0)
            start = body.read(tarfile.BLOCKSIZE)
            body.seek(0)
            if start.startswith(_ZSTANDARD):
                raise SourceError(f"{label} is compressed with Zstandard. Ask for gzip, bzip2, xz or zip, or stage it.")
            opener = next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)
            if opener is None:
                break
            content = layers.enter_context(tempfile.TemporaryFile())
            try:
                with opener(body) as packed:
                    while chunk := packed.read(_CHUNK_BYTES):
                        check_size(size := content.tell() + len(chunk))
                        if size > most:
                            raise SourceError(
                                f"{label} unpacks to more than {most >> 20} MB, over {MAX_GROWTH} times its size. If "
                                f"that can be right, {advice}."
                            )
                        content.write(chunk)
            except _FAULTS as error:
                raise SourceError(f"{label} cannot be unpacked: {error}.") from None
            body = content
        body.seek(0)
        yield body
