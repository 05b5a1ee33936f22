"""What the first lines of a CSV file tell: its encoding, its separators, and which line is its header."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence, Set
from itertools import islice
from typing import Any

from ...sql.file_options import FileOptions

HEAD_RECORDS = 20
HEAD_BYTES = 1 << 15
SEPARATORS = ",;\t|"
TOTAL = "(grand |sub-?)?(totals?|sum):?"
_DATA = re.compile(r"\s*[+-]?[0-9][0-9.,:/ -]*")

Cells = tuple[str, ...]
# The file options that a file needs and its contract does not give.
Dialect = dict[str, Any]


def name_key(name: str) -> str:
    """What the wordings of a name have in common, such as `ordered_on`, `Ordered On` and `orderedOn`."""
    return re.sub(r"[\s_.-]+", "", name).upper() or name


def is_data(cell: str) -> bool:
    return _DATA.fullmatch(cell) is not None


def _filled(cells: Cells) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _named(cells: Cells, known: Set[str]) -> int:
    return sum(name_key(cell) in known for cell in cells)


def count_titles(records: Sequence[Cells], known: Set[str]) -> int | None:
    """How many of a file's first records stand above its header. None if the first may be a title or the header.

    :param known: The `name_key` of each column that the contract or the target has.
    """
    index = max(range(len(records)), key=lambda index: _named(records[index], known))
    size = _filled(records[index])
    if 2 * _named(records[index], known) > size and all(_filled(above) < size for above in records[:index]):
        return index
    widest = max(map(_filled, records))
    index = next((index for index, cells in enumerate(records) if 2 * _filled(cells) > widest), 0)
    if not index:
        return 0
    header, below = records[index], [cells for cells in records[index + 1 :] if len(cells) == len(records[index])]
    # A spreadsheet fills a title's row with separators.
    padded = all(_filled(above) < len(above) for above in records[:index])
    over_numbers = any(all(map(is_data, column)) for column in zip(*below, strict=True))
    is_table = 2 * len(below) >= len(records) - index - 1
    if is_table and (padded or over_numbers) and not any(map(is_data, header)):
        return index
    return None


def rival_separator(records: Sequence[Cells], separator: str, known: Set[str]) -> str | None:
    """Another separator that would make a table of these records too. The first of them is the header."""
    if _named(records[0], known):
        return None
    for rival in SEPARATORS.replace(separator, ""):
        counts = ["".join(cells).count(rival) for cells in records]
        one_column = len(records[0]) == 1 and (counts[0] or 2 * sum(map(bool, counts)) > len(counts))
        if one_column or (counts[0] and len(set(counts)) == 1):
            return rival
    return None


def is_spaced(cells: Cells) -> bool:
    """Whether a space follows each separator."""
    return len(cells) > 1 and cells[1].startswith(" ") and all(cell[:1] in " " for cell in cells[2:])


def has_units(records: Sequence[Cells]) -> bool:
    """Whether the first of these records has no digit, and text only where all the others have numbers."""
    columns = [column for column in zip(*records, strict=False) if column[0].strip()]
    return (
        len(records) > 2
        and bool(columns)
        and all(not re.search("[0-9]", first) and all(map(is_data, others)) for first, *others in columns)
    )


def is_numbered(records: Sequence[Cells]) -> bool:
    """Whether these records, but for any totals, start with a number or a date."""
    firsts = [cells[0] for cells in records if not re.fullmatch(TOTAL, cells[0].strip().lower())]
    return bool(firsts) and all(map(is_data, firsts))


def looks_misread(records: Sequence[Cells], options: FileOptions, separator: str, known: Set[str]) -> bool:
    """Whether a file's first records, as they were split at `separator`, call for a look at its bytes."""
    header = records[count_titles(records, known) or 0]
    if re.search(r"\0|\r(?!\n)", "".join(header)) or (is_spaced(header) and options.trim_space is None):
        return True
    if options.quote is None and _is_single_quoted(header):
        return True
    if options.delimiter or _named(header, known):
        return False
    is_table = len(header) > 1 and len(set(map(len, records))) == 1
    text = "".join(header if is_table else map("".join, records))
    return any(rival in text for rival in SEPARATORS.replace(separator, ""))


def _is_single_quoted(cells: Cells) -> bool:
    return all(re.fullmatch("'.*'", cell) for cell in cells)


def sniff(head: bytes, options: FileOptions, known: Set[str]) -> Dialect:
    """The dialect of a file that starts with these bytes."""
    from clevercsv import Detector

    encoding = json.detect_encoding(head)
    text = head.decode(encoding, "replace")
    found: Dialect = {} if encoding.startswith("utf-8") else {"encoding": encoding.replace("-", "").upper()}
    if (ending := re.search(r"\r*\n|\r", text)) and ending[0] not in ("\n", "\r\n"):
        found["record_delimiter"] = ending[0]
    lines = islice(io.StringIO(text, newline=None), options.skip_header or options.skip_rows, None)
    sample = "".join(islice(lines, 2 * HEAD_RECORDS)) or text
    detected = Detector().detect(sample.replace("\0", ""), delimiters=list(SEPARATORS))
    separator = options.delimiter or (detected and detected.delimiter) or ","
    records = list(_first_records(sample, separator).values())
    titles = count_titles(records, known) if records else None
    if titles is not None and len(records[titles]) > 1:
        found |= {"delimiter": separator} if separator != "," else {}
        found |= {"quote": "'"} if _is_single_quoted(records[titles]) else {}
        rests = [cells[1:] for cells in records[titles:] if any(cells[1:])]
        if is_spaced(records[titles]) and all(any(cell.startswith(" ") for cell in rest) for rest in rests):
            found["trim_space"] = True
    return {name: value for name, value in found.items() if getattr(options, name) is None}


def as_found(head: str, options: FileOptions, names: Iterable[str]) -> FileOptions:
    """The options with all that the start of a text tells, for a caller who passes it on in parts, line by line."""
    known = set(map(name_key, names))
    found = sniff(head.encode(), options, known)
    found = {name: value for name, value in found.items() if name not in ("record_delimiter", "encoding")}
    if options.header is False and len(options.columns) == 1:
        found.pop("delimiter", None)
    records = _first_records(head, options.delimiter or found.get("delimiter", ","))
    finds_header = options.header is not False and not options.model_fields_set & {"skip_rows", "skip_header"}
    if finds_header and records and (titles := count_titles(list(records.values()), known)):
        found["skip_rows"] = list(records)[titles - 1]
    return options.model_copy(update=found)


def _first_records(text: str, separator: str) -> dict[int, Cells]:
    """Those that hold any text, by the number of their last line."""
    if len(separator) > 1:
        return {}
    reader = csv.reader(io.StringIO(text[:HEAD_BYTES], newline=None), delimiter=separator)
    return dict(islice(((reader.line_num, tuple(cells)) for cells in reader if "".join(cells).strip()), HEAD_RECORDS))
