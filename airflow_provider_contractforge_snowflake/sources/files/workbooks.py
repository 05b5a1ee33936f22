"""One sheet of an Excel workbook as CSV, with a line for each of its rows."""

from __future__ import annotations

import csv
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Set
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta
from typing import IO, Any

from ...errors import ContractError, SourceError, option
from ...sql.file_options import FileOptions

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 100_000_000
# openpyxl lets through the errors of the libraries below it.
_BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, SyntaxError, TypeError, ValueError)


def write_sheet(content: IO[bytes], out: IO[str], options: FileOptions) -> None:
    rows, blanks = [], set()
    with _opened(content, formulas=False) as book:
        sheet = _choose(book, options.sheet)
        for cells in _cells(sheet):
            row = [_text(cell, options) for cell in cells]
            while row and not row[-1]:
                row.pop()
            rows.append(row)
            blanks |= {one.coordinate for one in cells if one.value is None and one.data_type == "n" and _is_set(one)}
    if blanks:
        _require_results(content, sheet.title, blanks)
    while rows and not rows[-1]:
        rows.pop()
    width = max([1, *map(len, rows)])
    if width * len(rows) > MAX_CELLS:
        raise SourceError(f"its values span {len(rows)} rows of {width} cells, more than {MAX_CELLS:,} in all.")
    csv.writer(out).writerows(row + [""] * (width - len(row)) for row in rows)


@contextmanager
def _opened(content: IO[bytes], *, formulas: bool) -> Iterator[Any]:
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise ContractError(
            "Excel workbooks need openpyxl: pip install 'airflow-provider-contractforge-snowflake[excel]'. For the "
            "runner procedure, list it in parameters.snowflake.runtime_packages."
        ) from None
    try:
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_UNPACKED_BYTES:
            raise SourceError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB. Save the sheet as CSV.")
        with warnings.catch_warnings():
            # They tell of styles and extensions that would be lost if the workbook were saved.
            warnings.filterwarnings("ignore", module="openpyxl")
            with closing(load_workbook(content, read_only=True, data_only=not formulas, keep_links=False)) as book:
                yield book
    except _BROKEN:
        raise SourceError("it is damaged, has a password, or is no .xlsx workbook. Save it as one.") from None


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    # Some writers declare fewer rows than they write.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


def _is_set(cell: Any) -> bool:
    """Whether the file has the cell at all."""
    return hasattr(cell, "coordinate")


def _choose(book: Any, name: str | None) -> Any:
    if name:
        chosen = [sheet for sheet in book.worksheets if sheet.title.strip().lower() == name.strip().lower()]
    else:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        chosen = [one for one in visible if any(cell.value is not None for row in _cells(one) for cell in row)]
        chosen = chosen or visible[:1]
    if len(chosen) != 1:
        titles = ", ".join(sheet.title for sheet in chosen or book.worksheets)
        raise SourceError(f"it has the sheets {titles}. Name one of them in ", option("sheet"), ".")
    return chosen[0]


def _text(cell: Any, options: FileOptions) -> str:
    if cell.data_type == "e" and cell.value not in options.null_values:
        advice = " Correct it, or list it in ", option("null_values"), "."
        raise SourceError(f"its cell {cell.coordinate} holds the error {cell.value}.", *advice)
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            # Excel shows and compares 15 digits. Further ones are left over from binary arithmetic.
            return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case timedelta():
            minutes, rest = divmod(abs(value), timedelta(minutes=1))
            return f"{'-' * (value.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{str(rest)[5:]}"
    return str(value)


def _require_results(content: IO[bytes], title: str, blanks: Set[str]) -> None:
    """A program that writes a formula may not store its result, and the cell then looks empty."""
    with _opened(content, formulas=True) as book:
        for cell in (cell for cells in _cells(book[title]) for cell in cells):
            if cell.data_type == "f" and cell.coordinate in blanks:
                raise SourceError(
                    f"its cell {cell.coordinate} holds a formula without its result. Open and save it in a spreadsheet."
                )
