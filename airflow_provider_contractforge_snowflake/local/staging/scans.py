"""What reading one file gives, and the steps that the formats share."""

from __future__ import annotations

import bz2
import gzip
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from .. import errors
from ..datatypes import Type
from .formats import Format, codec

_MAGIC = {b"\x1f\x8b": "GZIP", b"BZh91AY": "BZ2", b"\x28\xb5\x2f\xfd": "ZSTD", b"\x78\x9c": "DEFLATE"}
_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "GZIP": gzip.decompress,
    "BZ2": bz2.decompress,
    "DEFLATE": zlib.decompress,
    "RAW_DEFLATE": lambda data: zlib.decompress(data, -15),
    "ZSTD": lambda data: pa.input_stream(pa.py_buffer(data), compression="zstd").read(),
    "BROTLI": lambda data: pa.input_stream(pa.py_buffer(data), compression="brotli").read(),
}
_UNDECODED = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Fault:
    """A record, or the rest of a file, that cannot be loaded."""

    line: int
    errno: int
    message: str
    column: str | None = None

    def error(self, filename: str) -> errors.SqlError:
        column = f", column {self.column}" if self.column else ""
        return errors.SqlError(self.errno, f"{self.message}\n  File '{filename}', line {self.line}{column}", "22000")


@dataclass
class Scan:
    """A file's records: Arrow arrays of text, one for each CSV field or else one of JSON.

    ``widths`` counts each record's fields, ``lines`` may be left empty, and ``types`` is what INFER_SCHEMA reports.
    """

    columns: list[Any] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    header: list[str] | None = None
    types: dict[str, str] | None = None
    # The type of each array, if they are not text.
    kinds: list[Type] | None = None

    @property
    def rows(self) -> int:
        return len(self.widths)


def decompressed(data: bytes, options: Format) -> bytes:
    method = options.get("COMPRESSION", "NONE")
    if method == "AUTO":
        method = next((name for magic, name in _MAGIC.items() if data.startswith(magic)), "NONE")
    return _DECOMPRESSORS[method](data) if method in _DECOMPRESSORS and options["TYPE"] != "PARQUET" else data


def decoded(data: bytes, options: Format) -> str:
    """Bytes that are not text stay as surrogates, so that only their record is at fault."""
    replacing = options["REPLACE_INVALID_CHARACTERS"] or options.get("IGNORE_UTF8_ERRORS")
    text = data.decode(codec(options), "replace" if replacing else "surrogateescape")
    return text.removeprefix("\ufeff") if options["SKIP_BYTE_ORDER_MARK"] else text


def invalid_text(text: str) -> tuple[int, str] | None:
    if text.isascii() or not (found := _UNDECODED.search(text)):
        return None
    near = text[max(found.start() - 30, 0) : found.end() + 30]
    return 100144, f"Invalid UTF8 detected in string '{_UNDECODED.sub(lambda one: f'0x{ord(one[0]) & 255:X}', near)}'"
