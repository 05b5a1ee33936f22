"""What lies behind the views that contracts read, so that a view does not cut the lineage in two."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress

from ..errors import StatementError
from ..session import Session
from ..sql.fragments import table_parts_in


def read_views(session: Session, sources: Iterable[str]) -> dict[str, list[str]]:
    """The sources of each of these that is a view, and so on upstream. Names are dotted, without quotes.

    One statement, which needs no warehouse. A secure view shows its text to its owner only.
    """
    listed = {}
    with suppress(StatementError):
        for view in session.execute("SHOW VIEWS IN ACCOUNT").records:
            listed[".".join(view[part] for part in ("database_name", "schema_name", "name"))] = view

    def behind(name: str) -> list[str] | None:
        if not (view := listed.get(name)):
            return None
        place = view["database_name"], view["schema_name"]
        named = {".".join((*place[: 3 - len(parts)], *parts)) for parts in table_parts_in(view["text"] or "")}
        return sorted(named - {name})

    return follow(sources, behind)


def follow(sources: Iterable[str], behind: Callable[[str], list[str] | None]) -> dict[str, list[str]]:
    """The views that these sources lead to. `behind` gives a view's own sources, and None for anything else."""
    views, waiting = dict[str, list[str]](), list(sources)
    while waiting:
        name = waiting.pop()
        if name not in views and (own := behind(name)) is not None:
            views[name] = own
            waiting += own
    return views
