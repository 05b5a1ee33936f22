"""Takes the records off a page, in each format, and puts them in the spool."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from http import HTTPStatus
from itertools import islice
from typing import IO, Any

from ...contracts.http import HttpSettings
from ...errors import SourceError
from ...sql.file_options import FileOptions
from ...sql.shape_flatten import MAX_COLUMNS
from ...sql.shape_types import Seen
from ..files.dialect import HEAD_BYTES, as_found
from .documents import MAX_VALUE_BYTES, JsonBody, Record, lines_of, object_text, text_field, text_of, too_large
from .paging import Page, Taken, limit_passed
from .signs import record_totals, sign_of_error
from .spool import Spool

PAGE_NUMBER = "response_page_number"


class PageReader:
    """CSV is spooled as it is, and all else as JSON lines, whose values `seen` describes by key.

    :param text_column: The column of a raw page or of a line of text.
    :param known: The columns that earlier runs had.
    :param header_names: The names by which a CSV header is told from a title.
    """

    def __init__(
        self,
        settings: HttpSettings,
        options: FileOptions,
        spool: Spool,
        text_column: str,
        known: Collection[str],
        header_names: Iterable[str],
    ) -> None:
        self._header_names = header_names
        self._settings, self.options, self._spool, self._column = settings, options, spool, text_column
        self._known = {name.upper() for name in known}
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
                    self._keep(page, {self._column: text_field(line.rstrip("\r\n"))})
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

    def _keep(self, page: Page, record: Record) -> None:
        for key, (_, seen) in record.items():
            if key in self.seen:
                self.seen[key].add(seen)
            elif not key:
                raise SourceError(
                    f"Record {self._spool.records + 1} of {page.label} has an empty key, which cannot name a column. "
                    "Load the pages whole with response.mode: raw, and pick the fields in SQL."
                )
            elif len(self.seen) == MAX_COLUMNS:
                raise SourceError(
                    f"The records of {page.label} have more than {MAX_COLUMNS} keys, too many for columns. Point "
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
        if self._settings.ends_at_empty_page:
            taken = self._json(page, keep=False)
        else:
            taken = Taken(bool(body), str(hash(body)), self._without_error(page, None))
        if taken.records or page.number == 1:
            number = str(page.number)
            self._keep(page, {self._column: text_field(body), PAGE_NUMBER: (number, Seen({"number"}, len(number)))})
        return taken

    def _json(self, page: Page, *, keep: bool) -> Taken:
        response, count, fingerprint = self._settings.response, 0, hashlib.sha256()
        keys: set[str] = set()
        with text_of(page.body, page.charset, page.label) as text:
            body = JsonBody(text, page.label)
            for record in body.records(self._settings.records_keys):
                count += 1
                if self._settings.pagination.type != "none":
                    fingerprint.update(object_text(record).encode())
                if keep:
                    self._keep(page, record)
                    keys.update(record)
        outline = self._without_error(page, body.beside if self._settings.records_keys else None)
        if body.missed and not response.records_optional:
            raise SourceError(
                f"The body of {page.label} has nothing under {response.records_path or '$'}, so it may be an error "
                "message. Check response.records_path and its letter case. If the source gives null or leaves the key "
                "out when there are no records, set response.records_optional: true."
            )
        names = {key.upper() for key in keys}
        if (
            names
            and self._known
            and self._known.isdisjoint(names)
            and not (response.records_path or response.allow_errors)
        ):
            raise _error_message(page, "has none of the keys that earlier records had")
        self._known |= names
        if self._settings.ends_at_empty_page and not body.is_list:
            raise SourceError(
                f"Paging ends at an empty list, and {page.label} gave no list. Point response.records_path at it."
            )
        paged = self._settings.pagination.type != "none"
        totals = record_totals(body.beside, self._settings.records_keys, paged=paged) if body.is_list else {}
        return Taken(count, fingerprint.hexdigest(), outline, totals)

    def _without_error(self, page: Page, outline: dict[str, Any] | None) -> dict[str, Any]:
        """The page's outline, which is read here if it is None. A lone line of JSON Lines is only a record."""
        if outline is None:
            with text_of(page.body, page.charset, page.label) as text:
                outline = JsonBody(text, page.label).outline() if self._settings.format == "json" else {}
        if not self._settings.response.allow_errors and (sign := sign_of_error(outline, self._settings.records_keys)):
            raise _error_message(page, f"reports a failure under {sign}")
        return outline

    def _csv(self, page: Page, text: IO[str]) -> None:
        """Snowflake reads the fields. Here the records are only counted and kept whole, under a copy of the header."""
        if page.reply.media_type == "text/html" and text.read(200).lstrip().startswith("<"):
            raise SourceError(f"{page.label} gave a web page, not CSV. Check the URL and source.auth.")
        text.seek(0)
        self.options = as_found(text.read(HEAD_BYTES), self.options, self._header_names)
        text.seek(0)
        options, lines = self.options, lines_of(text, page.label)
        heading = [line.rstrip("\r\n") for line in islice(lines, options.skip_header or options.skip_rows)]
        records = _csv_records(lines, options, page.label)
        if not options.skip_header and (options.skip_header is None if options.header is None else options.header):
            for record in records:
                heading.append(record)
                if record.strip(f"{options.delimiter or ','} "):
                    break
        self._spool.heading = "".join(f"{line}\n" for line in heading).encode()
        self._spool.write(b"")
        for record in records:
            if record:
                self._add(record)
            else:
                self._spool.write(b"\n")


def _error_message(page: Page, finding: str) -> SourceError:
    return SourceError(
        f"The body of {page.label} {finding}, so it was taken for an error sent with status {page.reply.status}. "
        "Check source.request and source.auth. If such a body is data, set response.allow_errors: true."
    )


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
