"""Delayed evidence rows, replaced as a set: a run has one set of them however often, or at once, it is reconciled."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..errors import ConcurrentRunError
from ..evidence import PRODUCER, EvidenceStore, to_json
from ..evidence.tables import column_type
from ..session import Session
from ..sql.quoting import literal, quote, quote_all
from ..sql.types import from_text

# No table has this name, so the row stands in the way of no load.
GUARD = "reconciliation"


@dataclass(frozen=True)
class Entry:
    """The rows of one run and target.

    :param document: The JSON that every row holds.
    :param rows: The other columns of each row.
    :param final_tries: Says that nothing more will arrive for this many tries of the run. Sweeps then pass it over.
    """

    run_id: str
    target: str
    document: Mapping[str, Any]
    rows: Sequence[Mapping[str, object]]
    final_tries: int | None = None

    @property
    def fingerprint(self) -> str:
        """Equal to the one that `Ledger.summary` reads only if the stored rows are these."""
        content = to_json([self.document, self.rows, self.final_tries]).encode()
        return f"{len(self.rows)}:{hashlib.sha256(content).hexdigest()[:16]}"


@dataclass(frozen=True)
class Ledger:
    """The rows of an evidence table that one writer owns: those whose `owner_column` holds one of `owned`."""

    kind: str
    owner_column: str
    owned: Collection[str]
    document_column: str
    time_column: str

    @classmethod
    def of_cost(cls, signals: Collection[str]) -> Ledger:
        """These signals of ctrl_ingestion_cost. Each row of an entry gives `signal_name` and `signal_value`."""
        return cls("cost", "signal_name", signals, "payload_json", "captured_at_utc")

    @property
    def _mine(self) -> str:
        return f"{quote(self.owner_column)} IN ({', '.join(map(literal, self.owned))})"

    def _mark(self, name: str) -> str:
        return f"TRY_PARSE_JSON({quote(self.document_column)}):reconciliation:{name}"

    def summary(self, store: EvidenceStore, run_ids: str) -> str:
        """A query for what is stored of each run that the query `run_ids` lists: its FINGERPRINT and FINAL_TRIES."""
        return (
            f'SELECT "run_id", "target_table", MAX({self._mark("final_tries")}::NUMBER) AS FINAL_TRIES, '
            f"TO_VARCHAR(COUNT(*)) || ':' || MAX({self._mark('digest')}::VARCHAR) AS FINGERPRINT "
            f'FROM {store.table(self.kind)} WHERE {self._mine} AND "run_id" IN ({run_ids}) '
            'GROUP BY "run_id", "target_table"'
        )

    def replace(self, session: Session, store: EvidenceStore, seen_at: datetime, entries: Sequence[Entry]) -> None:
        """Swap the entries in for the owned rows of their runs, in one transaction.

        :param seen_at: When the facts were read, in UTC. Rows from a later reading are left in place.
        """
        if not entries:
            return
        locks = store.table("locks")
        # UPDATE is known to hold a table's lock only if it matches a row, which a first DELETE here would not.
        lock = f'UPDATE {locks} SET "acquired_at_utc" = {literal(seen_at)} WHERE "target_table" = {literal(GUARD)}'
        seed = (
            f'INSERT INTO {locks} ("target_table", "owner", "status") '
            f"VALUES ({literal(GUARD)}, {literal(PRODUCER)}, 'RELEASED')"
        )
        for _ in range(2):
            with session.transaction():
                if session.execute(lock).count("updated"):
                    session.execute(self._delete(store, seen_at, entries))
                    session.execute(self._insert(store, seen_at, entries))
                    return
                session.execute(seed)
        raise ConcurrentRunError(f"The row {GUARD!r} vanished from {locks.dotted} as soon as it was added.")

    def _delete(self, store: EvidenceStore, seen_at: datetime, entries: Sequence[Entry]) -> str:
        # Rows without our mark are contractforge-snowflake's, whose times are in its session's zone.
        older = f"({quote(self.time_column)} <= {literal(seen_at)} OR {self._mark('digest')} IS NULL)"
        return (
            f"DELETE FROM {store.table(self.kind)} USING ({values((e.run_id, e.target) for e in entries)}) AS GIVEN "
            f'WHERE "run_id" = GIVEN.COLUMN1 AND "target_table" = GIVEN.COLUMN2 AND {self._mine} AND {older}'
        )

    def _insert(self, store: EvidenceStore, seen_at: datetime, entries: Sequence[Entry]) -> str:
        """A run's document is sent once and spread over its rows, which keeps the statement small."""
        table = store.table(self.kind)
        given = values((e.run_id, e.target, to_json(_marked(e)), to_json(e.rows)) for e in entries)
        own = dict.fromkeys(name for entry in entries for row in entry.rows for name in row)
        columns = {
            "run_id": "GIVEN.COLUMN1",
            "target_table": "GIVEN.COLUMN2",
            self.document_column: "GIVEN.COLUMN3",
            self.time_column: literal(seen_at),
            **{name: from_text(f"GET(ONE.VALUE, {literal(name)})::VARCHAR", column_type(name)) for name in own},
        }
        return (
            f"INSERT INTO {table} ({quote_all(columns)})\nSELECT {', '.join(columns.values())}\n"
            f"FROM ({given}) AS GIVEN, LATERAL FLATTEN(INPUT => PARSE_JSON(GIVEN.COLUMN4)) AS ONE\n"
            f'WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE "run_id" = GIVEN.COLUMN1 '
            f'AND "target_table" = GIVEN.COLUMN2 AND {self._mine})'
        )


def _marked(entry: Entry) -> dict[str, Any]:
    mark = {"digest": entry.fingerprint.partition(":")[2], "final_tries": entry.final_tries}
    return {**entry.document, "reconciliation": mark}


def values(rows: Iterable[Sequence[str]]) -> str:
    """A query for at least one row of constants, named COLUMN1, COLUMN2 and so on."""
    return "SELECT * FROM VALUES " + ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
