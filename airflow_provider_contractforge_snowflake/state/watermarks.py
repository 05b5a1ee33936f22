"""What a watermark keeps beside the target's state: the hashes of rows, and what contractforge-snowflake left."""

from __future__ import annotations

from ..contracts import Target
from ..evidence import EvidenceRows
from ..session import Session
from ..sql.quoting import literal, quote, unquote
from .models import WatermarkState
from .store import StoredTarget

# True of the rows of ctrl_ingestion_state in which contractforge-snowflake 0.2.0 left a watermark.
OF_PEER = """"last_table_version" IS NULL AND "last_status" = 'SUCCESS' AND "watermark_value" <> ''"""


def listed_hashes(stored: StoredTarget, watermark: WatermarkState) -> str:
    """A query for ROW_HASH and COMMIT_NUMBER of each row that a watermark lists."""
    commits = ", ".join(str(commit) for commit, _ in watermark.commits) or "NULL"
    return (
        f'SELECT "row_hash" AS ROW_HASH, "commit_number" AS COMMIT_NUMBER FROM {stored.evidence.table("loaded_rows")} '
        f'WHERE "target_table" = {literal(str(stored.target))} AND "commit_number" IN ({commits})'
    )


def list_hashes(stored: StoredTarget, rows: EvidenceRows, row_hash: str, source: str) -> None:
    rows.add_query("loaded_rows", {"row_hash": row_hash}, source, commit_number=stored.next_commit)


def read_peer_watermark(session: Session, stored: StoredTarget, declared: Target, column: str) -> str | None:
    """The value that contractforge-snowflake 0.2.0 left. It kept one for each target and column."""
    names = ", ".join(map(literal, (str(stored.target), quote(*(unquote(part) for part in declared.name if part)))))
    rows = session.execute(
        f'SELECT "watermark_value" FROM {stored.evidence.table("state")} WHERE "target_table" IN ({names}) '
        f'AND UPPER("watermark_column") = {literal(column.upper())} AND {OF_PEER} '
        'ORDER BY "last_updated_at_utc" DESC LIMIT 1'
    ).rows
    return str(rows[0][0]) if rows else None
