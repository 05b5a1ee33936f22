"""Which rows of the evidence no state refers to any more, as conditions of a DELETE.

A target that is still in format 1 has no row in the log, so none of these holds for its rows.
"""

from __future__ import annotations

from ..evidence import EvidenceStore
from .watermarks import OF_PEER


def among(query: str, *conditions: str) -> str:
    """Whether the query, whose ITS_TARGET is a target's name, has a row of this target that meets the conditions."""
    where = " AND ".join(['ITS_TARGET = "target_table"', *conditions])
    return f"EXISTS (SELECT 1 FROM ({query}) WHERE {where})"


def _commits(evidence: EvidenceStore, columns: str, condition: str = "TRUE") -> str:
    return (
        f'SELECT "target_table" AS ITS_TARGET, {columns} FROM {evidence.table("commits")} WHERE {condition} GROUP BY 1'
    )


def replaced_commit(evidence: EvidenceStore, old: str) -> str:
    """A commit is followed by one that is `old` as well. So the state before each younger commit stays."""
    return among(_commits(evidence, 'MAX("commit_number") AS LAST_OLD', old), 'LAST_OLD > "commit_number"')


def without_pipe(evidence: EvidenceStore) -> str:
    piped = 'MAX("commit_number") AS LAST_COMMIT, MAX(IFF("has_pipe", "commit_number", 0)) AS LAST_PIPED'
    return among(_commits(evidence, piped), "LAST_COMMIT > LAST_PIPED")


def forgotten_file(evidence: EvidenceStore) -> str:
    """No commit's feed counts a file as loaded, since it has started anew or is gone."""
    feeds = (
        'SELECT T."target_table" AS ITS_TARGET, F.VALUE:id::VARCHAR AS ITS_FEED, '
        f"F.VALUE:first_commit::NUMBER AS FIRST_COMMIT FROM {evidence.table('commits')} AS T, "
        'LATERAL FLATTEN(INPUT => PARSE_JSON(T."state_json"):feeds) AS F'
    )
    counted = among(feeds, 'ITS_FEED = "feed"', 'FIRST_COMMIT <= "commit_number"')
    return f"{_followed(evidence)} AND NOT {counted}"


def _followed(evidence: EvidenceStore) -> str:
    return among(_commits(evidence, 'MAX("commit_number") AS LAST_COMMIT'), 'LAST_COMMIT > "commit_number"')


def unlisted_hash(evidence: EvidenceStore) -> str:
    """No commit's watermark refers to a row hash."""
    listed = (
        f'SELECT T."target_table" AS ITS_TARGET, GET(C.VALUE, 0)::NUMBER AS ITS_COMMIT '
        f'FROM {evidence.table("commits")} AS T, LATERAL FLATTEN(INPUT => PARSE_JSON(T."state_json"):feeds) AS F, '
        "LATERAL FLATTEN(INPUT => F.VALUE:watermark:commits) AS C"
    )
    return f"""{_followed(evidence)} AND NOT {among(listed, 'ITS_COMMIT = "commit_number"')}"""


def settled_long_ago(evidence: EvidenceStore, old: str) -> str:
    """A quarantined row has been replayed or discarded, and not by a commit that is young enough to be undone."""
    young = f'SELECT 1 FROM {evidence.table("commits")} AS C WHERE C."run_id" = R."run_id" AND NOT ({old})'
    settled = (
        f'SELECT "target_table" AS ITS_TARGET, "record_ref" AS ITS_REF FROM {evidence.table("replayed_rows")} AS R '
        f"WHERE NOT EXISTS ({young})"
    )
    return among(settled, 'ITS_REF = "record_ref"')


def replaced_watermark(evidence: EvidenceStore) -> str:
    """A row of ctrl_ingestion_state is not the last watermark that contractforge-snowflake left for its column."""
    column = 'UPPER("watermark_column")'
    newest = (
        f'SELECT "target_table" AS ITS_TARGET, {column} AS ITS_COLUMN, MAX("last_updated_at_utc") AS ITS_TIME '
        f"FROM {evidence.table('state')} WHERE {OF_PEER} GROUP BY 1, 2"
    )
    return "NOT " + among(newest, f"ITS_COLUMN = {column}", 'ITS_TIME = "last_updated_at_utc"')
