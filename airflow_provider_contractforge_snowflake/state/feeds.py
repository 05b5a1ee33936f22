"""Which stored feed a contract continues. Its name says whose the progress is, and its selection whether it holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .models import Feed, Selection

# Gives the running contract's selection and outputs by the rules of a format.
Fingerprints = Callable[[int], tuple[Selection, list[str]]]


class Match(NamedTuple):
    """A stored feed, and whether the contract now picks other rows than it did."""

    feed: Feed
    edited: bool = False


def same_rows(stored: Selection, own: Selection) -> bool:
    """Tables count only if both know theirs, which a query that cannot be parsed does not."""
    same_tables = stored.tables == own.tables or not (stored.tables and own.tables)
    return stored.text == own.text and same_tables


def find_feed(
    feeds: Sequence[Feed], name: str | None, fingerprints: Fingerprints, *, by_key: bool, any_arguments: bool
) -> Match | None:
    """The feed that a contract continues, or None if it has none yet.

    :param by_key: The name is a `state_key`, so a new one is no rename.
    :param any_arguments: A feed of this name is the contract's own, whatever the values of its parameters.
    """

    def same_arguments(feed: Feed) -> bool:
        return not feed.incremental or feed.selection.arguments == fingerprints(feed.selection.format)[0].arguments

    def unedited(feed: Feed) -> bool:
        return same_arguments(feed) and same_rows(feed.selection, fingerprints(feed.selection.format)[0])

    named = [feed for feed in feeds if name and name in (feed.name, feed.id)]
    if unchanged := [feed for feed in named if unedited(feed)]:
        return Match(unchanged[0])
    if not by_key:
        renamed = [
            feed
            for feed in feeds
            if unedited(feed) and set(feed.outputs) <= set(fingerprints(feed.selection.format)[1])
        ]
        if len(renamed) == 1:
            return Match(renamed[0])
    # In format 1, a key stood for one feed whatever the parameters.
    own = [feed for feed in named if same_arguments(feed) or any_arguments or (by_key and feed.selection.format == 1)]
    return Match(own[-1], edited=True) if own else None
