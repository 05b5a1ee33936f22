"""One writer for each write mode."""

from __future__ import annotations

from ...contracts import Mode
from ...sql.relation import Relation
from ..context import Run
from .base import Counts, Writer
from .historical import Historical
from .inserts import Append, Overwrite
from .merges import HashDiff, Snapshot, Upsert

__all__ = ["Append", "Counts", "Writer", "writer_for"]

_WRITERS: dict[Mode, type[Writer]] = {
    Mode.APPEND: Append,
    Mode.OVERWRITE: Overwrite,
    Mode.UPSERT: Upsert,
    Mode.HASH_DIFF_UPSERT: HashDiff,
    Mode.HISTORICAL: Historical,
    Mode.SNAPSHOT: Snapshot,
}


def writer_for(run: Run, relation: Relation) -> Writer:
    mode = run.contract.mode
    # Replayed rows join the table that an overwrite left; they do not replace it.
    return _WRITERS[Mode.APPEND if mode is Mode.OVERWRITE and run.options.replay_quarantine else mode](run, relation)
