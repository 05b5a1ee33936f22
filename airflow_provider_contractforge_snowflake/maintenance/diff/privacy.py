"""Which values a diff may show. Its reader may be anyone who can see a pull request, so doubt hides a value."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlglot import exp

from ...context import RunContext
from ...contracts import Contract
from ...errors import SnowflakeError
from ...governance.actual import read_actual
from ...governance.visibility import may_have_row_policy
from ...runtime.plan import LoadPlan
from ...session import Session
from ...sql import fragments
from ...sql.quoting import Table, new_name, quote, split_name, unquote
from ...sql.types import Column

# The tags that stand for an alias or a deprecation. Any other can carry a mask that this role may not look up.
_HARMLESS_TAG = re.compile(r"(ALIAS|DEPRECATED)_\w+", re.IGNORECASE)


def _guarded(session: Session, table: Table, columns: Sequence[Column]) -> set[str]:
    """The columns that are masked, or have a tag, which may mean a mask or PII."""
    actual = read_actual(session, table, ["policies", "column tags"])
    return actual.masks.keys() | {
        column.name
        for column in columns
        if column.policy
        or "column tags" in actual.unread
        or any(not _HARMLESS_TAG.fullmatch(tag.name) for tag in actual.tags.get(column.name, ()))
    }


class Secrecy(NamedTuple):
    """What protects one target.

    :param hidden: The columns whose values may not be shown.
    :param guarded: Those of them that the table may mask for this role.
    :param filtered: It has a row access policy.
    """

    hidden: set[str]
    guarded: set[str]
    filtered: bool


class Privacy:
    """What is known of the protected columns of the tables that the steps of one diff read, by upper-case name."""

    def __init__(self) -> None:
        self._protected: dict[Table, set[str]] = {}
        self._declared: set[str] = set()

    def note_declared(self, columns: Iterable[str]) -> None:
        """A contract upstream calls these masked or PII, whether or not Snowflake has been told."""
        self._declared |= {unquote(name).upper() for name in columns}

    def note_rebuilt(self, table: Table, hidden: Iterable[str]) -> None:
        self._protected[table] = set(map(str.upper, hidden))

    def of(self, plan: LoadPlan) -> Secrecy:
        run, existing = plan.run, plan.existing or ()
        guarded = _guarded(run.session, run.target, existing) if existing else set()
        guarded |= run.state.governance.tag_masks.keys()
        filtered = bool(existing) and may_have_row_policy(run.session, run.target)
        sourced = None if filtered else self._in_source(plan)
        if sourced is None:
            return Secrecy({column.name for column in plan.diff.target_columns}, guarded, filtered)
        own = {*map(str.upper, guarded), *(plan.governor.sensitive if plan.governor else ())}
        names = _with_computed(run.contract, own | sourced)
        return Secrecy({one.name for one in plan.diff.target_columns if one.name.upper() in names}, guarded, filtered)

    def _protected_in(self, session: Session, table: Table) -> set[str]:
        if table not in self._protected:
            columns = session.table_columns(table)
            declared = self._declared & {column.name.upper() for column in columns}
            self._protected[table] = declared | set(map(str.upper, _guarded(session, table, columns)))
        return self._protected[table]

    def _in_source(self, plan: LoadPlan) -> set[str] | None:
        """The source's protected columns. None if their values may reach the batch under any name."""
        run, sql, relation = plan.run, plan.source.extract.sql or "", plan.source.relation
        if relation is None:
            return set()
        parts = fragments.table_parts_in(sql) if run.source_kind.in_warehouse else []
        named = {Table(*map(new_name, run.qualify(quote(*one)))) for one in parts}
        try:
            if (scanned := _scanned(run, relation.sql)) is None:
                return None
            protected = {table: self._protected_in(run.session, table) for table in named | scanned}
        except SnowflakeError:
            return None
        names = set[str]().union(*protected.values())
        if any(protected[table] for table in scanned - named) or (names and run.contract.effective_shape):
            return None
        if run.source_kind.names_table or not names:
            return names
        return None if _may_read(sql, names) else set()


def _with_computed(contract: Contract, protected: set[str]) -> set[str]:
    """The columns, and those that the contract renames or computes from them."""
    transform, names = contract.transform, set(protected)
    names |= {unquote(new).upper() for old, new in contract.column_mapping.items() if unquote(old).upper() in names}
    for name, sql in transform.derive.items():
        if names and _may_read(sql, names):
            names.add(unquote(name).upper())
    for name, parts in transform.composite_keys.items():
        if any(unquote(part).upper() in names for part in parts):
            names.add(unquote(name).upper())
    return names


def _scanned(run: RunContext, query: str) -> set[Table] | None:
    """The tables behind a query and its views. None if a secure view or a row access policy is among them."""
    steps = [step for step in run.session.execute(f"EXPLAIN {query}").records if step["objects"]]
    if any("SecureView" in step["operation"] for step in steps):
        return None
    names = [split_name(step["objects"]) for step in steps if step["operation"] == "TableScan"]
    return {Table(*map(new_name, parts)) for parts in names} if all(len(parts) == 3 for parts in names) else None


def _may_read(sql: str, columns: Collection[str]) -> bool:
    """Whether SQL names one of the columns, or takes columns without their names."""
    tree = fragments.parse(sql)
    if tree is None or "$" in sql or any(word.upper() in columns for word in fragments.names_in(sql)):
        return True
    stars = (star for star in tree.find_all(exp.Star) if not isinstance(star.parent, exp.Count))
    renamed = (alias for alias in tree.find_all(exp.TableAlias) if alias.columns)
    return any(stars) or any(renamed) or "IDENTIFIER" in fragments.names_in(sql)
