"""Files that were rewritten under a pipe. Snowflake ignores one that it remembers, and loads any other again."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from ..evidence import EvidenceStore
from ..session import Session
from ..sql.quoting import Table, literal
from ..state import Feed

_LOCATION = re.compile(r"""FROM ('@(?:"[^"]*"|[^/"])+/((?:[^'\\]|\\.|'')*)')""")


def rewritten_files(
    session: Session,
    store: EvidenceStore,
    target: Table,
    feed: Feed,
    shown: Mapping[str, Any],
    loads: Sequence[Mapping[str, Any]],
) -> list[str]:
    """Those of a pipe's recent loads whose file has changed since, or had been loaded before.

    :param shown: The pipe's row of SHOW PIPES.
    :param loads: Its successful loads in COPY_HISTORY, oldest first. The evidence holds them too.
    """
    if not loads or not (location := _LOCATION.search(shown["definition"])):
        return []
    folder, external = location[2].replace("''", "'"), loads[0]["stage_location"]

    def relative(name: str) -> str:
        return name.removeprefix(external) if "://" in name else name.partition("/")[2].removeprefix(folder)

    loaded = {row["file_name"]: datetime.fromisoformat(row["loaded"]).replace(tzinfo=UTC) for row in loads}
    listed = session.execute(f"LIST {location[1]}").records
    staged = {relative(row["name"]): parsedate_to_datetime(row["last_modified"]) for row in listed}
    mine, created = f'"target_table" = {literal(str(target))}', shown["created_on"].astimezone(UTC).replace(tzinfo=None)
    before = session.execute(
        f'SELECT "file_name", TRUE FROM {store.table("loaded_files")} '
        f'WHERE {mine} AND "feed" = {literal(feed.id)} AND "commit_number" >= {feed.first_commit} '
        f'UNION ALL SELECT "source_path", FALSE FROM {store.table("streams")} '
        f'WHERE {mine} AND "checkpoint_location" = {literal(target.sibling(shown["name"]).dotted)} '
        f"""AND "status" = 'SUCCESS' AND "ended_at_utc" >= {literal(created)} GROUP BY 1 HAVING COUNT(*) > 1"""
    ).rows
    twice = {relative(name) if by_run else name for name, by_run in before}
    return sorted(name for name, moment in loaded.items() if name in twice or staged.get(name, moment) > moment)
