"""Takes the records off a page, in each format, and puts them in the spool."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from itertools import islice
from typing import IO

from ...contracts.http import HttpSettings, json_path
from ...errors import SourceError
from ...sql.file_options import FileOptions
from ...sql.shape_flatten import MAX_COLUMNS
from ...sql.shape_types import Seen
from .documents import MAX_VALUE_BYTES, JsonBody, Record, lines_of, object_text, text_field, text_of, too_large
from .paging import Page, Taken, limit_passed
from .spool import Spool

PAGE_NUMBER = "response_page_number"


class PageReader:
    """CSV is spooled as it is, and all else as JSON lines, whose values `seen` describes by key.

    :param text_column: The column of a raw page or of a line of text.
    """

    def __init__(self, settings: HttpSettings, options: FileOptions, spool: Spool, text_column: str) -> None:
        self._settings, self._options, self._spool, self._column = settings, options, spool, text_column
        self.seen: dict[str, Seen] = {}

    def take(self, page: Page) -> Taken:
        if not page.reply.size and not self._settings.raw:
            return self._nothing(page)
        if self._settings.raw:
            return self._raw(page)
        if self._settings.format not in ("csv", "text"):
            return self._json(page, keep=True)
        with text_of(page.body, page.charset, page.label) as text:
            if self._settings.format == "csv":
                self._csv(page, text)
            else:
                for line in lines_of(text, page.label):
                    self._keep({self._column: text_field(line.rstrip("\r\n"))})
        return Taken(self._spool.records)

    def _nothing(self, page: Page) -> Taken:
        """A CSV or JSON file without records still has a header or brackets, so an empty one is a broken one."""
        if page.number == 1 and page.reply.status != HTTPStatus.NO_CONTENT and self._settings.format in ("csv", "json"):
            raise SourceError(f"{page.label} gave an empty body, which is not {self._settings.format.upper()}.")
        return Taken(0)

    def _add(self, record: str) -> None:
        if self._spool.records == (most := self._settings.limits.max_records):
            raise limit_passed("limits.max_records", most)
        self._spool.add(f"{record}\n".encode())

    def _keep(self, record: Record) -> None:
        for key, (_, seen) in record.items():
            if key in self.seen:
                self.seen[key].add(seen)
            elif not key or len(self.seen) == MAX_COLUMNS:
                raise SourceError(
                    f"The records have an empty key or more than {MAX_COLUMNS} keys, which cannot be columns. Point "
                    "response.records_path at the list of records, or use response.mode: raw."
                )
            else:
                self.seen[key] = seen
        self._add(object_text(record))

    def _raw(self, page: Page) -> Taken:
        if page.reply.size > MAX_VALUE_BYTES:
            raise too_large(f"The body of {page.label}", "Ask for smaller pages, or use response.mode: records.")
        with text_of(page.body, page.charset, page.label) as text:
            body = text.read()
        taken = (
            self._json(page, keep=False) if self._settings.ends_at_empty_page else Taken(bool(body), str(hash(body)))
        )
        if taken.records or page.number == 1:
            number = str(page.number)
            self._keep({self._column: text_field(body), PAGE_NUMBER: (number, Seen({"number"}, len(number)))})
        return taken

    def _json(self, page: Page, *, keep: bool) -> Taken:
        response, count, fingerprint = self._settings.response, 0, hashlib.sha256()
        with text_of(page.body, page.charset, page.label) as text:
            body = JsonBody(text, page.label)
            for record in body.records(json_path(response.records_path)):
                count += 1
                if self._settings.pagination.type != "none":
                    fingerprint.update(object_text(record).encode())
                if keep:
                    self._keep(record)
        if body.missed and not response.records_optional:
            raise SourceError(
                f"The body of {page.label} has nothing under {response.records_path}, so it may be an error message. "
                "Check the path and its letter case. If the source leaves it out when there are no records, set "
                "response.records_optional: true."
            )
        if self._settings.ends_at_empty_page and not body.is_list:
            raise SourceError(
                f"Paging ends at an empty list, and {page.label} gave no list. Point response.records_path at it."
            )
        return Taken(count, fingerprint.hexdigest())

    def _csv(self, page: Page, text: IO[str]) -> None:
        """Snowflake reads the fields. Here the records are only counted and kept whole, under a copy of the header."""
        if page.reply.media_type == "text/html" and text.read(200).lstrip().startswith("<"):
            raise SourceError(f"{page.label} gave a web page, not CSV. Check the URL and source.auth.")
        text.seek(0)
        options, lines = self._options, lines_of(text, page.label)
        heading = [line.rstrip("\r\n") for line in islice(lines, options.skip_header or options.skip_rows)]
        records = _csv_records(lines, options, page.label)
        if not options.skip_header and (options.skip_header is None if options.header is None else options.header):
            for record in records:
                heading.append(record)
                if record:
                    break
        self._spool.heading = "".join(f"{line}\n" for line in heading).encode()
        self._spool.write(b"")
        for record in records:
            if record:
                self._add(record)
            else:
                self._spool.write(b"\n")


def _csv_records(lines: Iterable[str], options: FileOptions, label: str) -> Iterator[str]:
    """Lines joined wherever one ends inside quotes, without their last line end."""
    quote = '"' if options.quote is None else options.quote
    mark, separator = re.escape(quote), re.escape(options.delimiter or ",")
    escaped = f"{re.escape(options.escape)}.|" if options.escape not in (None, "", quote) else ""
    opened = f"{' *+' if options.trim_space else ''}{mark}(?:{escaped}{mark}{mark}|(?!{mark}).)*+"
    ends_open = re.compile(f"(?:(?:{opened}{mark}|(?!{opened}))(?:(?!{separator}).)*+{separator})*+{opened}", re.DOTALL)
    pending: list[str] = []
    size = 0
    for line in lines:
        if quote and (pending or quote in line) and ends_open.fullmatch(quote * bool(pending) + line):
            pending.append(line)
            if (size := size + len(line)) > MAX_VALUE_BYTES:
                raise too_large(f"A record of {label}", "A quote may never be closed.")
        else:
            yield "".join(pending) + line.rstrip("\r\n")
            pending, size = [], 0
    if pending:
        raise SourceError(f"{label} ends inside quotes: it is cut off, or source.options.quote is wrong.")
