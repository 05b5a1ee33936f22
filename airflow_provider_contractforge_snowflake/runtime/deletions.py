"""Finding the keys that a database has deleted, by comparing all its keys with the target's.

Each such key joins the batch as a row that is marked as a stream marks a delete, so every keyed mode knows what to do.
The comparison also shows keys that the source has and the target lacks. Their rows came in behind the watermark, by a
late commit or a restore, and the run starts again from the beginning of the source.
"""

from __future__ import annotations

import shlex
from dataclasses import dataclass, replace

from ..errors import RowsBehindWatermark
from ..modes import Writer
from ..sql.batch import Profile
from ..sql.conditions import all_of
from ..sql.preparation import skip_rows, with_keys_of
from ..sql.quoting import quote, quote_all
from ..sql.relation import SKIP, Relation, same_keys
from ..state.progress import RESET


@dataclass(frozen=True)
class Deletions:
    """:param keys: A row for each that the source has, in which the merge keys are filled."""

    writer: Writer
    keys: Relation

    @classmethod
    def of(cls, writer: Writer, keys: Relation | None) -> Deletions | None:
        """None where the target has no rows that could be gone."""
        run, held = writer.run, writer.existing or ()
        has_keys = all(pair.target in held for pair in writer.diff.pairs_of(writer.layout.keys))
        if not (keys and has_keys and run.progress.table_has_rows):
            return None
        if others := run.progress.other_feeds:
            name = run.progress.name_of(others[0])
            raise run.progress.stop(
                f"{run.target.dotted} has rows of the feed {name}, which source.read.apply_deletes would take for "
                "deleted.",
                {f"{RESET} --feed {shlex.quote(name)}": "have this contract take the table over"},
                "Give each source a table of its own.",
            )
        return cls(writer, with_keys_of(keys, writer.layout.keys, held))

    @property
    def _names(self) -> list[str]:
        return [pair.target.name for pair in self.writer.diff.pairs_of(self.writer.layout.keys)]

    def _as_target(self, rows: str) -> str:
        """A query for the keys of rows that have the batch's columns, as the target has them."""
        pairs = self.writer.diff.pairs_of(self.writer.layout.keys)
        return f"SELECT {', '.join(f'{pair.value()} AS {quote(pair.target.name)}' for pair in pairs)} FROM {rows}"

    def _only_in(self, ours: str, theirs: str) -> str:
        filled = all_of(*(f"K.{quote(name)} IS NOT NULL" for name in self._names))
        matches = same_keys(self._names, "O", "K")
        return f"FROM ({ours}) AS K WHERE {filled} AND NOT EXISTS (SELECT 1 FROM ({theirs}) AS O WHERE {matches})"

    @property
    def _in_source(self) -> str:
        return self._as_target(f"(\n{self.keys.sql}\n)")

    @property
    def _in_target(self) -> str:
        return f"SELECT {quote_all(self._names)} FROM {self.writer.run.target} WHERE {self.writer.live_rows}"

    def added_to(self, rows: Relation) -> Relation:
        rows = rows if SKIP in rows.types else skip_rows(rows, "FALSE", "delete")
        # In a history the delete takes its place after the last version, and so needs that one's sequence.
        writer, identity = self.writer, self.writer.diff.pairs_of(self.writer.layout.identity)
        values = {pair.source.name: quote(pair.target.name) for pair in identity} | {SKIP: "'delete'"}
        held = f"SELECT * FROM {writer.run.target} WHERE {writer.live_rows}"
        items = ", ".join(f"CAST({values.get(name, 'NULL')} AS {rows.type_of(name)})" for name in rows.types)
        gone = f"SELECT {items} {self._only_in(held, self._in_source)}"
        both = replace(rows, sql=f"SELECT {quote_all(rows.types)} FROM (\n{rows.sql}\n)\nUNION ALL {gone}")
        return with_keys_of(both, writer.layout.keys, writer.existing or ())

    @property
    def _expects_every_key(self) -> bool:
        """Whether nothing but the watermark can have kept one of the source's keys out of the target."""
        run, watermark = self.writer.run, self.writer.run.contract.watermark
        if not (watermark and run.feed.watermark) or watermark.initial or watermark.override:
            return False
        contract = run.contract
        leaves_out = contract.filter_expression or contract.transform.deduplicate or run.feed.quarantined_columns
        deletes = (contract.delete_condition or "FALSE").strip().upper() != "FALSE"
        return not (leaves_out or deletes)

    def questions(self, writer: Writer) -> dict[str, str]:
        """`writer` has the batch with the deleted keys in it."""
        asked = {
            "source keys": f"SELECT COUNT(*) FROM ({self._in_source})",
            "active": f"SELECT COUNT(*) FROM ({self._in_target})",
        }
        if self._expects_every_key:
            staged = self._as_target(f"{writer.batch.table} WHERE {writer.batch.judged}")
            asked["behind"] = (
                f"SELECT COUNT(*) {self._only_in(self._in_source, f'{self._in_target} UNION ALL {staged}')}"
            )
        return asked

    def objection(self, profile: Profile) -> str | None:
        answers, run = profile.answers, self.writer.run
        if behind := answers.get("behind"):
            raise RowsBehindWatermark(
                f"{behind} keys of the source are missing from {run.target.dotted}, and lie behind the watermark."
            )
        return self.writer.objection_to_deleting(answers["source keys"], profile.deleted, answers["active"])
