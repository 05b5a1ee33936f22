"""How rows are written. `Mode` has each mode's traits, and names its class here."""

from __future__ import annotations

from ..contracts import Contract
from .base import Counts, Layout, Writer
from .changes import ChangeFeed
from .historical import Historical
from .inserts import Append, Overwrite
from .merges import HashDiff, Snapshot, SoftDelete, Upsert

__all__ = [
    "Append",
    "Counts",
    "HashDiff",
    "Historical",
    "Layout",
    "Overwrite",
    "Snapshot",
    "SoftDelete",
    "Upsert",
    "Writer",
]


def writer_of(contract: Contract) -> type[Writer]:
    writer: type[Writer] = globals()[contract.mode_traits.writer]
    return ChangeFeed if contract.snowflake.sequence_by else writer
