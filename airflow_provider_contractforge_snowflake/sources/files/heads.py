"""Landing CSV files, each in its own dialect, and their first records."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, field

from ...sql import files as sql
from ...sql.file_options import FileOptions
from .dialect import HEAD_BYTES, HEAD_RECORDS, Cells, Dialect, looks_misread, sniff
from .landing import Landing
from .places import File


@dataclass
class Head:
    """A file's first records that hold any text, with their row numbers and its name in the landing table."""

    name: str
    rows: list[int] = field(default_factory=list)
    records: list[Cells] = field(default_factory=list)


def land(landing: Landing, width: int, skipped: int, known: Set[str]) -> tuple[dict[File, Head], int]:
    """Fill the landing table, and say how wide it had to be.

    Files are first taken to be like those of the last run, so that they are usually read only once.
    """
    cache, sniffs = landing.run.stored.cache, landing.data_format == "csv"
    if sniffs and cache.file_delimiter and not landing.options.delimiter:
        landing.dialects = {file: {"delimiter": cache.file_delimiter} for file in landing.files}
    heads, needed = _fill(landing, width, skipped)
    if sniffs:
        found = _sniff(landing, _doubtful(landing, heads, known), known)
        if any(dialect != landing.dialects.get(file, {}) for file, dialect in found.items()):
            landing.dialects |= found
            heads, needed = _fill(landing, width, skipped)
        cache.file_delimiter = landing.dialects.get(landing.files[-1], {}).get("delimiter")
    while needed > width:
        width = needed
        heads, needed = _fill(landing, width, skipped)
    return heads, width


def _fill(landing: Landing, width: int, skipped: int) -> tuple[dict[File, Head], int]:
    landing.fill(width, skipped)
    heads: dict[File, Head] = {}
    query = sql.first_records(landing.table, width, HEAD_RECORDS)
    for name, row, origin, overflow, *values in landing.run.session.execute(query).rows:
        file, cells = landing.file(name), tuple(value for value in values if value is not None)
        landing.offsets[file] = skipped + 1 - origin
        head = heads.setdefault(file, Head(name))
        if not head.rows or "".join(cells).strip():
            head.rows.append(row)
            head.records.append(cells)
        width = max(width, overflow or 0)
    return heads, width


def _doubtful(landing: Landing, heads: dict[File, Head], known: Set[str]) -> list[File]:
    readable = set(landing.readable)
    return [
        file
        for file in landing.files
        if file not in readable
        or (file in heads and looks_misread(heads[file].records, landing.options, landing.separator(file), known))
    ]


def _sniff(landing: Landing, files: list[File], known: Set[str]) -> dict[File, Dialect]:
    """GET cannot read an external stage, so the first lines are read in an encoding with a character for each byte."""
    if not files:
        return {}
    as_bytes = FileOptions.of({"encoding": "ISO88591", "compression": landing.options.compression})
    file_format = f"{as_bytes.format_clause('text')} SKIP_BYTE_ORDER_MARK = FALSE"
    lines = 2 * HEAD_RECORDS + (landing.options.skip_header or landing.options.skip_rows)
    table, _ = landing.copy({file_format: files}, sql.head_layout(lines, HEAD_BYTES))
    # Snowflake has taken one carriage return off the end of each line.
    return {
        landing.file(name): sniff(head.replace("\r\n", "\r\r\n").encode("latin-1", "replace"), landing.options, known)
        for name, head in landing.run.session.execute(sql.heads(table, "\n", HEAD_BYTES)).rows
    }
