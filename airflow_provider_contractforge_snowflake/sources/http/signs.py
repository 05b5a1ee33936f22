"""What a JSON page says of itself beside its records, in the words that APIs commonly use.

Each function gives the path of the sign, and never its value, which may repeat a credential.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .documents import Path

_NEXT = re.compile(
    r"(odata)?next(page|records)?(link|ur[il]|href|cursor|token|offset|marker)?|continuationtoken"
    r"|has(more|next)(pages?|results|records)?|more"
)
_PAGE_COUNTS = ("totalpages", "pagecount", "lastpage")
_TOTAL = re.compile(r"total(count|results|records|rows|elements|entries)|odatacount")
# These may as well be an invoice's sum or a folder's bytes.
_VAGUE_TOTALS = ("total", "totalitems", "totalsize")
_ENVELOPE = re.compile("(?i)_?(meta|pag)")
_POSITIONS = ("page", "perpage", "pagesize", "offset", "skip", "startat")


def _is_set(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_is_set, value.values()))
    return bool(value) and value not in ("0", "false")


def _members(value: Any, path: Path = ()) -> Iterator[tuple[Path, str, Any]]:
    """Each path outside lists, with its last key in plain letters, and its value."""
    for key, item in value.items() if isinstance(value, dict) else ():
        yield (*path, key), re.sub("[^a-z]", "", key.lower()), item
        yield from _members(item, (*path, key))


def sign_of_error(outline: dict[str, Any], records: Path) -> str | None:
    """It counts only in an object that holds the records."""
    for path, word, value in _members(outline):
        failed = (
            (word in ("error", "errors") and _is_set(value))
            or (word in ("ok", "success") and value is False)
            or (word == "status" and str(value).lower() in ("error", "fail"))
        )
        if failed and path[:-1] == records[: len(path) - 1]:
            return ".".join(path)
    return None


def sign_of_more(outline: dict[str, Any], *, first: bool) -> str | None:
    """A count of pages is a sign only on the first page."""
    for path, word, value in _members(outline):
        counts_more = first and word in _PAGE_COUNTS and isinstance(value, int) and value > 1
        if counts_more or (_NEXT.fullmatch(word) and _is_set(value)):
            return ".".join(path)
        if word in ("link", "links") and isinstance(value, list):
            links = [link for link in value if isinstance(link, dict)]
            if any("next" in (link.get("rel"), link.get("relation")) for link in links):
                return ".".join(path)
    return None


def record_totals(outline: dict[str, Any], records: Path, *, paged: bool) -> dict[str, int]:
    """How many records the source says it has, by path. A vague word counts only where there are pages."""
    members = [
        (path, word, value)
        for path, word, value in _members(outline)
        if path[:-1] == records[: len(path) - 1] or all(map(_ENVELOPE.match, path[:-1]))
    ]
    paged |= any(word in _POSITIONS for _, word, _ in members)
    return {
        ".".join(path): value
        for path, word, value in members
        if type(value) is int and (_TOTAL.fullmatch(word) or (paged and word in _VAGUE_TOTALS))
    }
