"""The tables that are built from a table, as far as the lineage evidence knows."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from ...evidence import EvidenceStore
from ...session import Session
from ...sql.quoting import Table


def downstream_of(session: Session, evidence: EvidenceStore, table: Table, since: datetime) -> list[dict[str, Any]]:
    """Nearest first. `loaded_since` says that one was loaded after `since`, from this table or from such a one."""
    edges = session.execute(
        """SELECT UPPER(GET(F.VALUE, 'name')::VARCHAR), L."target_table", MAX(L."event_time_utc") """
        f"FROM {evidence.table('lineage')} AS L, "
        """LATERAL FLATTEN(INPUT => GET(TRY_PARSE_JSON(L."event_json"), 'inputs')) AS F GROUP BY 1, 2 ORDER BY 2"""
    ).rows
    found, waiting = {table.dotted: True}, [table.dotted]
    while waiting:
        source = waiting.pop(0)
        for read, target, last_load in edges:
            if read != source.upper():
                continue
            name, affected = Table.parse(target).dotted, found[source] and last_load >= since
            if name not in found or (affected and not found[name]):
                found[name] = affected
                waiting.append(name)
    return [{"table": name, "loaded_since": affected} for name, affected in found.items() if name != table.dotted]
