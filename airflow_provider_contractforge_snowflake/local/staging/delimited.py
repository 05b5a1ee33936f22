"""CSV as Snowflake parses it. Arrow reads the files in which the two cannot differ; a tokenizer reads the rest."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .formats import Format
from .scans import Fault, Scan, decoded, invalid_text


def read_csv(data: bytes, options: Format, *, with_lines: bool) -> Scan:
    """With ``with_lines`` the scan knows each record's line, at the price of the slower reader."""
    text = decoded(data, options)
    skipped = options["SKIP_HEADER"]
    if skipped:
        text = "".join(text.split("\n", skipped)[skipped:])
    scan = (None if with_lines else _quickly(text, options)) or _exactly(text, options, skipped + 1)
    if options["PARSE_HEADER"] and scan.rows:
        scan.header = [column[0].as_py() or "" for column in scan.columns[: scan.widths[0]]]
        # Copies, because before version 24 Arrow's if_else garbles a slice of text.
        scan.columns = [pa.concat_arrays([column[1:]]) for column in scan.columns]
        scan.widths, scan.lines = scan.widths[1:], scan.lines[1:]
    if options["NULL_IF"]:
        nulls = pa.array(options["NULL_IF"])
        scan.columns = [pc.if_else(pc.is_in(column, nulls), None, column) for column in scan.columns]
    return scan


def _character(options: Format, name: str) -> str:
    return "" if options[name] == "NONE" else str(options[name])


def _quickly(text: str, options: Format) -> Scan | None:
    separator, quote = _character(options, "FIELD_DELIMITER"), _character(options, "FIELD_OPTIONALLY_ENCLOSED_BY")
    escapes = _character(options, "ESCAPE") + _character(options, "ESCAPE_UNENCLOSED_FIELD")
    unusual = options["TRIM_SPACE"] or not options["MULTI_LINE"] or options["RECORD_DELIMITER"] != "\n"
    if (
        unusual
        or len(separator.encode()) != 1
        or len(text) < 10_000
        or any(one in text for one in (*escapes, "\ufeff"))
    ):
        return None
    if invalid_text(text) or text.count("\r") != text.count("\r\n"):
        return None
    if not options["SKIP_BLANK_LINES"] and re.search(r"(^|\n)\r?\n", text):
        return None
    if quote and quote in text:
        field = f"({quote}([^{quote}]|{quote}{quote})*{quote}|[^{quote}\\x{ord(separator):02x}\\r\\n]*)"
        whole = f"^({field}(\\x{ord(separator):02x}|\\r?\\n))*{field}$"
        if not pc.match_substring_regex(pa.scalar(text, pa.large_string()), whole).as_py():
            return None
    with suppress(pa.ArrowInvalid):
        table = csv.read_csv(
            io.BytesIO(text.encode()),
            csv.ReadOptions(autogenerate_column_names=True),
            csv.ParseOptions(delimiter=separator, quote_char=quote or False, newlines_in_values=True),
            csv.ConvertOptions(
                column_types={f"f{index}": pa.string() for index in range(4096)},
                null_values=[""],
                strings_can_be_null=options["EMPTY_FIELD_AS_NULL"],
                quoted_strings_can_be_null=False,
            ),
        )
        return Scan([column.combine_chunks() for column in table.columns], [table.num_columns] * table.num_rows)
    return None


def _exactly(text: str, options: Format, line: int) -> Scan:
    records, lines, faults, counted = [], [], [], 0
    for start, record in _Tokenizer(options).records(text):
        line, counted = line + text.count("\n", counted, start), start
        if isinstance(record, list) and (broken := invalid_text("".join(filter(None, record)))):
            record = broken
        if isinstance(record, list):
            records.append(record)
            lines.append(line)
        else:
            faults.append(Fault(line, *record))
    widths = [len(record) for record in records]
    columns = [
        pa.array([record[index] if index < len(record) else None for record in records], pa.string())
        for index in range(max(widths, default=0))
    ]
    return Scan(columns, widths, lines, faults)


class _Tokenizer:
    def __init__(self, options: Format) -> None:
        self._options = options
        self._quote = _character(options, "FIELD_OPTIONALLY_ENCLOSED_BY")
        self._separator, ending = _character(options, "FIELD_DELIMITER"), _character(options, "RECORD_DELIMITER")
        never = "(?!)"
        separator, quote = re.escape(self._separator) or never, re.escape(self._quote) or never
        end = r"\r?\n" if ending == "\n" else re.escape(ending) or never
        inner, outer = (re.escape(_character(options, name)) or never for name in ("ESCAPE", "ESCAPE_UNENCLOSED_FIELD"))
        space = f"(?:(?!{separator})[ \t])*+" if options["TRIM_SPACE"] else ""
        self._end = re.compile(end)
        self._opening = re.compile(space + quote)
        self._enclosed = re.compile(f"((?:{quote}{quote}|(?!{quote})(?:{inner}.|.))*+){quote}{space}", re.DOTALL)
        self._plain = re.compile(f"(?:{outer}(?:{end}|.)|(?!{separator}|{end}).)*+", re.DOTALL)
        self._inner_escape = re.compile(f"(?:{quote}|{inner})({quote}|{inner})")
        self._outer_escape = re.compile(f"{outer}({separator}|{end}|{outer})")

    def records(self, text: str) -> Iterator[tuple[int, list[str | None] | tuple[int, str]]]:
        """Where each record starts, and its fields or its error's number and text."""
        position = 0
        while position < len(text):
            start = position
            if blank := self._end.match(text, position):
                position = blank.end()
                if not self._options["SKIP_BLANK_LINES"]:
                    yield start, [self._unenclosed("")]
                continue
            record, position = self._record(text, position)
            yield start, record
            ending = self._end.search(text, position)
            position = ending.end() if ending else len(text)

    def _record(self, text: str, position: int) -> tuple[list[str | None] | tuple[int, str], int]:
        fields: list[str | None] = []
        while True:
            if opening := self._opening.match(text, position):
                found = self._enclosed.match(text, opening.end())
                if not found or (not self._options["MULTI_LINE"] and self._end.search(found[1])):
                    message = f"matching enclosing character '{self._quote}' not found before end of file"
                    return (100067, message), position if found else len(text)
                fields.append(self._inner_escape.sub(r"\1", found[1]))
            else:
                found = self._plain.match(text, position)
                assert found
                fields.append(self._unenclosed(found[0]))
            position = found.end()
            if self._separator and text.startswith(self._separator, position):
                position += len(self._separator)
            elif position == len(text) or self._end.match(text, position):
                return fields, position
            else:
                message = f"Found character '{text[position]}' instead of field delimiter '{self._separator}'"
                return (100065, message), position

    def _unenclosed(self, raw: str) -> str | None:
        value = self._outer_escape.sub(r"\1", raw.strip(" \t") if self._options["TRIM_SPACE"] else raw)
        return None if not value and self._options["EMPTY_FIELD_AS_NULL"] else value
