"""What a command leaves on record. It is a row of ctrl_ingestion_metadata, so that nothing takes it for a load."""

from __future__ import annotations

from typing import Any

from ..evidence import PRODUCER, EvidenceRows
from ..session import Session
from ..sql.quoting import literal
from .models import Stored
from .store import StoredTarget

OF_COMMAND = f'"component" = {literal(f"{PRODUCER} command")}'


class CommandRecord(Stored):
    """A command that has committed.

    :param undoable: Going back to the state before it takes back all that it did.
    """

    command: str
    commit: int
    undoable: bool
    result: dict[str, Any]

    def add_to(self, rows: EvidenceRows) -> None:
        rows.add("metadata", component=f"{PRODUCER} command", source_metadata_json=self.model_dump_json())


def read_command(session: Session, stored: StoredTarget, command: str, run_id: str) -> CommandRecord | None:
    """The record of this command under this id, unless it has not committed."""
    rows = session.execute(
        f'SELECT "source_metadata_json" FROM {stored.evidence.table("metadata")} WHERE {OF_COMMAND} '
        f'AND "target_table" = {literal(str(stored.target))} AND "run_id" = {literal(run_id)}'
    ).rows
    records = (CommandRecord.model_validate_json(text) for (text,) in rows)
    return next((record for record in records if record.command == command), None)
