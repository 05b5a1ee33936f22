"""append and overwrite."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...governance import Written
from ...sql import marks, writes
from ...sql.relation import SKIP, all_of, any_of, none_of
from ...sql.types import Column
from ..context import Slice
from ..gate import Report
from .base import Counts, Writer


class Append(Writer):
    overwrites = False

    @property
    def can_route(self) -> bool:
        """Whether rows can go straight to the target, with only the suspect ones staged for the gate to judge."""
        return (
            SKIP not in self.batch.relation.types
            and self.batch.judged_by_row
            and not any(rule.repeated for rule in self.batch.rules)
            and not any(misfit.converts for misfit in self.fit.misfits)
            and all(pair.conversion == "{}" for pair in self.fit.pairs)
        )

    @property
    def routed(self) -> str:
        """The rows that go straight to the target. If any other is to be written, the gate stops the run."""
        return all_of(self.batch.harmless, none_of(misfit.condition for misfit in self.fit.misfits))

    @property
    def suspect(self) -> str:
        conditions = [self.batch.offending, *(misfit.condition for misfit in self.fit.misfits)]
        return any_of(condition for condition in conditions if condition != "FALSE")

    def routing(self) -> str:
        target, batch = self.run.target, self.batch
        if self.suspect == "FALSE":
            return writes.insert(target, self.fit, batch.relation.scope(), overwrite=self.overwrites)
        return writes.route(target, self.fit, batch, self.routed, self.suspect, overwrite=self.overwrites)

    def statement(self) -> str:
        return writes.insert(
            self.run.target, self.fit, self.batch.table, self.batch.to_write, overwrite=self.overwrites
        )

    def write(self, report: Report) -> Counts:
        if not report.to_write and not self.overwrites:
            return Counts()
        result = self.run.session.execute(self.statement())
        self.require_arrived(result.count("inserted"), report.to_write)
        return Counts(report.to_write, report.to_write, query_id=result.query_id)


class Overwrite(Append):
    """Replaces the table's rows or, in a windowed run, the window's."""

    @property
    def overwrites(self) -> bool:  # type: ignore[override]
        return self.run.options.slice is None

    @property
    def can_route(self) -> bool:
        return self.overwrites and super().can_route

    @property
    def reads_target(self) -> bool:
        return not self.overwrites

    def _window_column(self, part: Slice) -> Column:
        return self.fit.pairs_of([self.relation.resolve(part.column, "The window")])[0].target

    def written(self, report: Report, counts: Counts) -> Written | None:
        part = self.run.options.slice
        return Written(writes.rows_to_write(self.batch, self.fit), [], [self._window_column(part)]) if part else None

    def check(self, profile: Mapping[str, Any], report: Report) -> None:
        if report.quarantined and not report.to_write:
            raise report.stop(
                self.run, [f"all {report.quarantined} rows were quarantined, which would empty the table"]
            )

    def write(self, report: Report) -> Counts:
        deleted = 0
        if part := self.run.options.slice:
            window = marks.within(self._window_column(part), part.start, part.end)
            deleted = self.run.session.execute(f"DELETE FROM {self.run.target} WHERE {window}").count("deleted")
        counts = super().write(report)
        counts.deleted = deleted
        return counts
