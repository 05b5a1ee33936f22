"""Follows a source from its first page to its last. Anything that would end it sooner fails the run."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import IO

from ...context import RunContext
from ...contracts.http import HttpSettings, json_path
from ...errors import SourceError
from ...sql.http_options import encoding_of
from .calls import Endpoint, with_query
from .client import Call, Reply, same_origin_url
from .documents import JsonBody, text_of


@dataclass(frozen=True, repr=False)
class Page:
    """A body on disk. `number` counts from 1, and `label` names it in messages."""

    number: int
    label: str
    body: IO[bytes]
    reply: Reply
    charset: str | None


@dataclass(frozen=True)
class Taken:
    """How many records a page had, and a fingerprint of them."""

    records: int
    fingerprint: str = ""


def limit_passed(name: str, limit: int) -> SourceError:
    return SourceError(
        f"The source has more than {name} allows ({limit}). Nothing was loaded: raise it or ask for less."
    )


class Pager:
    def __init__(self, run: RunContext, settings: HttpSettings, endpoint: Endpoint) -> None:
        self._run, self._settings, self._endpoint = run, settings, endpoint
        self._paging = paging = settings.pagination
        size = {paging.limit_param: [str(settings.page_size)]} if settings.page_size else {}
        self._first = replace(endpoint.first, url=with_query(endpoint.first.url, size))
        self._offset = 0
        self._asked: set[int] = set()
        self.pages = self.bytes = 0

    def read_all(self, take: Callable[[Page], Taken]) -> None:
        call: Call | None = self._counted()
        before, most = Taken(0), self._settings.max_pages
        with tempfile.TemporaryFile() as body:
            while call:
                self._asked.add(hash(call.url))
                reply = self._endpoint.download(call, body, self._check_size)
                self.pages, self.bytes = self.pages + 1, self.bytes + reply.size
                label = call.label if self._paging.type == "none" else f"page {self.pages} of {call.label}"
                charset = encoding_of(self._run.contract.source.options) or reply.charset
                page = Page(self.pages, label, body, reply, charset)
                taken = take(page)
                if taken.records and taken == before:
                    raise SourceError(f"The records on {label} repeat the page before. Check the pagination's names.")
                before, self._offset = taken, self._offset + taken.records
                call = self._after(page, taken)
                # The empty page that only shows the end does not count.
                if most and self.pages > most and (taken.records or call):
                    raise limit_passed("max_pages", most)

    def _check_size(self, size: int) -> None:
        sizes = {"max_page_bytes": size, "max_bytes": self.bytes + size, "max_total_bytes": self.bytes + size}
        for name, reached in sizes.items():
            if (limit := getattr(self._settings.limits, name)) and reached > limit:
                raise limit_passed(f"limits.{name}", limit)

    def _with(self, name: str, value: object) -> Call:
        return replace(self._first, url=with_query(self._first.url, {name: [str(value)]}))

    def _counted(self) -> Call:
        """An offset moves by the records received, as a server may give fewer than it was asked for."""
        if self._paging.type == "page":
            return self._with(self._paging.page_param, self._paging.start_page + self.pages)
        return self._with(self._paging.offset_param, self._offset) if self._paging.type == "offset" else self._first

    def _after(self, page: Page, taken: Taken) -> Call | None:
        if self._settings.ends_at_empty_page:
            return self._counted() if taken.records else None
        if self._paging.type == "none":
            if page.reply.next_link and not self._paging.declares("type"):
                raise SourceError(
                    f"{page.label} links to a next page. Read them all with a rest_api whose pagination.type is "
                    "link_header, or only the first with pagination.type: none."
                )
            return None
        call = self._by_cursor(page) if self._paging.type == "cursor" else self._linked(page, page.reply.next_link)
        if call and hash(call.url) in self._asked:
            # Some feeds mark their end with an empty page that points at itself.
            if not taken.records:
                return None
            raise SourceError(f"The next page after {page.label} is one that was read already. Check the pagination.")
        return call

    def _by_cursor(self, page: Page) -> Call | None:
        with text_of(page.body, page.charset, page.label) as text:
            body = JsonBody(text, page.label)
            cursor = body.scalar(json_path(self._paging.next_cursor_path))
        if body.missed and page.number == 1:
            self._run.warn("NO_CURSOR", "The first page has no next_cursor_path, so it was taken to be the only one.")
        if cursor and cursor.startswith(("http://", "https://")) and not self._paging.declares("cursor_param"):
            return self._linked(page, cursor)
        return self._with(self._paging.cursor_param, cursor) if cursor else None

    def _linked(self, page: Page, link: str | None) -> Call | None:
        if not link:
            return None
        url = same_origin_url(self._first, page.reply.url, link, "a next page")
        return replace(self._first, url=with_query(url, self._endpoint.secret_params, keep=True))
