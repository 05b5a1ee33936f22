"""append and overwrite."""

from __future__ import annotations

from dataclasses import replace

from ..context import Slice
from ..governance import Written
from ..sql import watermarks, writes
from ..sql.batch import Profile
from ..sql.conditions import FALSE, all_of, any_of, none_of
from ..sql.relation import SKIP
from ..sql.types import Column
from .base import Counts, Writer


class Append(Writer):
    @property
    def overwrites(self) -> bool:
        """Whether the INSERT replaces all of the table's rows."""
        return False

    @property
    def can_route(self) -> bool:
        """Whether rows can go straight to the target, with only the suspect ones staged for the gate to judge."""
        return (
            SKIP not in self.batch.relation.types
            and self.batch.judged_by_row
            and not any(rule.repeated for rule in self.batch.rules)
            and not any(check.converts for check in self.diff.loss_checks)
            and not any(pair.conversion for pair in self.diff.pairs)
        )

    @property
    def routed(self) -> str:
        """The rows that go straight to the target. If any other is to be written, the gate stops the run."""
        return all_of(self.batch.harmless, none_of(check.condition for check in self.diff.loss_checks))

    @property
    def suspect(self) -> str:
        return any_of([self.batch.offending, *(check.condition for check in self.diff.loss_checks)])

    def routing(self) -> str:
        target, batch = self.run.target, self.batch
        if self.suspect is FALSE:
            return writes.insert(target, self.diff, batch.relation.scope(), overwrite=self.overwrites)
        return writes.route(target, self.diff, batch, self.routed, self.suspect, overwrite=self.overwrites)

    def statement(self) -> str:
        return writes.insert(
            self.run.target, self.diff, self.batch.table, self.batch.to_write, overwrite=self.overwrites
        )

    def write(self, profile: Profile) -> Counts:
        if not profile.to_write and not self.overwrites:
            return Counts()
        result = self.run.session.execute(self.statement())
        self.require_arrived(result.count("inserted"), profile.to_write)
        return Counts(profile.to_write, profile.to_write, query_id=result.query_id)


class Overwrite(Append):
    """Replaces the table's rows or, in a windowed run, the window's. Replayed rows join those that it left."""

    @property
    def overwrites(self) -> bool:
        return self.run.options.slice is None and not self.replays

    @property
    def can_route(self) -> bool:
        return self.overwrites and super().can_route

    @property
    def reads_target(self) -> bool:
        return self.run.options.slice is not None

    def _window_column(self, part: Slice) -> Column:
        return self.diff.pairs_of([self.batch.relation.resolve(part.column, "The window")])[0].target

    def written(self, profile: Profile, counts: Counts) -> Written | None:
        part = self.run.options.slice
        return Written(writes.rows_to_write(self.batch, self.diff), [], [self._window_column(part)]) if part else None

    def objection(self, profile: Profile) -> str | None:
        if profile.quarantined and not profile.to_write and not self.replays:
            return f"all {profile.quarantined} rows were quarantined, which would empty the table"
        return None

    def write(self, profile: Profile) -> Counts:
        deleted = 0
        if part := self.run.options.slice:
            window = watermarks.within(self._window_column(part), part.start, part.end)
            deleted = self.run.session.execute(f"DELETE FROM {self.run.target} WHERE {window}").count("deleted")
        return replace(super().write(profile), deleted=deleted)
