"""One table against its rebuild: which rows and columns are compared, and what the result leaves open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...modes import Writer
from ...runtime.plan import LoadPlan
from ...sql.conditions import FALSE, all_of, where
from ...sql.quoting import Table, quote
from ...sql.types import Column
from .privacy import Secrecy
from .rebuild import Rebuild, in_scope
from .result import Diff, Rows
from .rows import Comparison, unrelated_columns


def schema_changes(plan: LoadPlan) -> list[dict[str, Any]]:
    """What a run would change, and then the columns that it would leave as they are though the batch differs."""
    existing = {column.name: column for column in plan.existing or ()}
    converted = [
        {"change_type": "convert_column", "column": want.name, "source_type": str(have), "target_type": str(want.type)}
        for have, want in ((pair.source.type, pair.target) for pair in plan.diff.pairs)
        if want == existing.get(want.name) and str(have.for_new_column) != str(want.type.for_new_column)
    ]
    emptied = [name for name in plan.diff.absent if not existing[name].has_default]
    return [*map(dict, plan.changes), *converted, *({"change_type": "empty_column", "column": n} for n in emptied)]


@dataclass
class TableDiff:
    """Fills `diff` from the target and from `scratch`, which holds its rebuild."""

    run: Rebuild
    plan: LoadPlan
    writer: Writer
    scratch: Table
    secrecy: Secrecy
    diff: Diff

    def _rows_of(self, table: Table, columns: Sequence[Column]) -> str:
        return f"(SELECT * FROM {table}{where(all_of(*in_scope(self.writer, columns)))})"

    @cached_property
    def _after(self) -> str:
        return self._rows_of(self.scratch, self.plan.diff.target_columns)

    @cached_property
    def _before(self) -> str:
        if self.plan.existing is None:
            return f"(SELECT * FROM {self.scratch}{where(FALSE)})"
        return self._rows_of(self.run.target, self.plan.existing)

    def _choose_columns(self) -> tuple[list[Column], dict[str, str]]:
        """The columns to compare, and why the others that both sides have are left out."""
        contract, relation, layout = self.run.contract, self.writer.batch.relation, self.writer.layout
        existing = self.plan.existing
        held = {column.name for column in existing or ()}
        excluded = [relation.lookup.find(name) for name in contract.hash_exclude_columns]
        columns, left_out = [], {}
        for pair in self.plan.diff.pairs:
            name = pair.source.name
            if existing is not None and pair.target.name not in held:
                continue
            if name in relation.stamps or name in self.run.load_times:
                left_out[pair.target.name] = "differs in every run"
            elif name in excluded and name not in layout.keys:
                left_out[pair.target.name] = "is in hash_exclude_columns"
            elif contract.mode.traits.versioned and name not in (*layout.keys, *layout.compared):
                left_out[pair.target.name] = "opens no version"
            else:
                columns.append(pair.target)
        suspects = [column for column in columns if column.name in self.secrecy.guarded]
        if unreadable := unrelated_columns(self.run, self._before, self._after, suspects):
            left_out |= dict.fromkeys(unreadable, "may be masked for this role")
            self.diff.limit(
                f"No value of {', '.join(unreadable)} is in both the table and its rebuild. Either a mask hides them "
                "from this role, or they would all change."
            )
        return [column for column in columns if column.name not in left_out], left_out

    def _choose_keys(self, given: Sequence[str], columns: Sequence[Column]) -> list[str]:
        relation, declared = self.writer.batch.relation, self.run.contract.quality_rules.unique_key
        names = relation.resolve_all(given, "The key") or self.writer.layout.keys
        pairs = self.plan.diff.pairs_of(names or relation.resolve_all(declared, "quality_rules.unique_key"))
        return [pair.target.name for pair in pairs] if all(pair.target in columns for pair in pairs) else []

    def compare(self, keys: Sequence[str], examples: int) -> Rows | None:
        diff, (columns, left_out) = self.diff, self._choose_columns()
        self._count_values()
        if not columns:
            diff.limit("The table and its rebuild have no column in common that can be compared.")
            return None
        keys = self._choose_keys(keys, columns)
        rows = Comparison(self.run, self._before, self._after, columns, keys).rows(self.secrecy.hidden, examples)
        rows.not_compared = left_out
        if examples and not rows.examples and self.secrecy.hidden and (rows.added or rows.removed or rows.changed):
            diff.notes.append("No examples are shown, since any of the values may be masked or PII.")
        if not keys and rows.added and rows.removed:
            diff.notes.append("No key matches the rows, so a changed row counts as removed and added. Give --key.")
        if rows.removed and (others := self.run.others_rows):
            rows.removed, rows.examples = None, [one for one in rows.examples if one["change"] != "removed"]
            diff.limit(f"The table may hold rows of {others}, so the rows that only it has are not counted.")
        if self._hides_rows():
            rows.added = None
            diff.limit("A row access policy hides rows of the table from this role, so added rows cannot be counted.")
        diff.differs |= bool(rows.added or rows.removed or rows.changed)
        return rows

    def _hides_rows(self) -> bool:
        table = self.run.stored.table
        if not (self.secrecy.filtered and table):
            return False
        visible = self.run.session.execute(f"SELECT COUNT(*) FROM {self.run.target}").rows[0][0]
        return table.rows is None or bool(visible < table.rows)

    def _count_values(self) -> None:
        """Say of each added column how many rows would get a value, and of each emptied one how many would lose it."""
        for kind, rows in (("add_column", self._after), ("empty_column", self._before)):
            changes = [change for change in self.diff.schema_changes if change["change_type"] == kind]
            if not changes or (kind == "empty_column" and self.run.others_rows):
                continue
            counts = ", ".join(f"COUNT({quote(one['column'])})" for one in changes)
            answers = self.run.session.execute(f"SELECT {counts} FROM {rows}").rows[0]
            for change, count in zip(changes, answers, strict=True):
                change["rows"] = int(count)
                self.diff.differs |= bool(count)
