"""Which values a diff may show. Its reader may be anyone who can see a pull request, so doubt hides a value."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlglot import exp

from ...context import RunContext
from ...contracts import Contract
from ...contracts.governance import Annotations
from ...errors import MissingObjectError, SnowflakeError
from ...governance.actual import read_actual
from ...governance.visibility import may_have_row_policy
from ...runtime.plan import LoadPlan
from ...session import Session
from ...sql import fragments
from ...sql.quoting import Table, like_clause, literal, new_name, quote, split_name, unquote
from ...sql.types import Column

# The tags that stand for an alias or a deprecation. Any other can carry a mask that this role may not look up.
_HARMLESS_TAG = re.compile(r"(ALIAS|DEPRECATED)_\w+", re.IGNORECASE)


def _may_mask(tags: Iterable[str]) -> bool:
    return any(not _HARMLESS_TAG.fullmatch(unquote(tag.rpartition(".")[2])) for tag in tags)


def _guarded(session: Session, table: Table, columns: Sequence[Column]) -> set[str]:
    """The columns that are masked, or have a tag, which may mean a mask or PII."""
    actual = read_actual(session, table, ["policies", "column tags"])
    return actual.masks.keys() | {
        column.name
        for column in columns
        if column.policy
        or "column tags" in actual.unread
        or _may_mask(tag.name for tag in actual.tags.get(column.name, ()))
    }


def _tagged_as_a_whole(session: Session, table: Table) -> bool:
    """Whether all its columns inherit a tag. A table that is yet to be made will have those of its schema."""
    holders = {"TABLE": str(table), "SCHEMA": quote(table.database, table.schema), "DATABASE": quote(table.database)}
    for domain, name in holders.items():
        tags = f"{quote(table.database)}.INFORMATION_SCHEMA.TAG_REFERENCES({literal(name)}, '{domain}')"
        try:
            return _may_mask(row[0] for row in session.execute(f"SELECT TAG_NAME FROM TABLE({tags})").rows)
        except MissingObjectError:
            continue
        except SnowflakeError:
            return True
    return False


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
        """A contract upstream or downstream calls these masked or PII, whether or not Snowflake has been told."""
        self._declared |= {unquote(name).upper() for name in columns}

    def note_rebuilt(self, table: Table, hidden: Iterable[str]) -> None:
        self._protected[table] = set(map(str.upper, hidden))

    def of(self, plan: LoadPlan) -> Secrecy:
        run, existing = plan.run, plan.existing or ()
        guarded = _guarded(run.session, run.target, existing) if existing else set()
        guarded |= run.state.governance.tag_masks.keys()
        filtered = bool(existing) and may_have_row_policy(run.session, run.target)
        declared = run.contract.annotations or Annotations()
        whole = filtered or _may_mask(declared.table.all_tags) or _tagged_as_a_whole(run.session, run.target)
        sourced = None if whole else self._in_source(plan)
        if sourced is None:
            return Secrecy({column.name for column in plan.diff.target_columns}, guarded, filtered)
        own = {*self._declared, *map(str.upper, guarded), *(plan.governor.sensitive if plan.governor else ())}
        own |= {unquote(name).upper() for name, column in declared.columns.items() if _may_mask(column.all_tags)}
        names = _with_computed(run.contract, own | sourced)
        return Secrecy({one.name for one in plan.diff.target_columns if one.name.upper() in names}, guarded, filtered)

    def _protected_in(self, session: Session, table: Table) -> set[str]:
        if table not in self._protected:
            columns = session.table_columns(table)
            names = {column.name.upper() for column in columns}
            if not _tagged_as_a_whole(session, table):
                names &= self._declared | set(map(str.upper, _guarded(session, table, columns)))
            self._protected[table] = names
        return self._protected[table]

    def _in_source(self, plan: LoadPlan) -> set[str] | None:
        """The source's protected columns. None if their values may reach the batch under any name."""
        run, sql, relation = plan.run, plan.source.extract.sql or "", plan.source.relation
        if relation is None:
            return set()
        parts = fragments.table_parts_in(sql) if run.source_kind.in_warehouse else []
        named = _qualified(run, parts)
        try:
            if (scanned := _scanned(run, relation.sql)) is None:
                return None
            read = named | _qualified(run, fragments.table_parts_in(relation.sql))
            behind = _behind_views(run.session, read - scanned)
            # A table that no name leads to is read by a function, and so may be a view above it.
            if behind is None or scanned - read - behind:
                return None
            protected = {table: self._protected_in(run.session, table) for table in named | scanned | behind | read}
        except SnowflakeError:
            return None
        names = set[str]().union(*protected.values())
        if any(protected[table] for table in behind | (read - named)) or (names and run.contract.effective_shape):
            return None
        if run.source_kind.names_table or not names:
            return names
        derived = run.contract.transform.derive.values()
        return None if any(_may_read(one, names) for one in (sql, *derived)) else set()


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


def _qualified(run: RunContext, names: Iterable[Sequence[str]]) -> set[Table]:
    return {Table(*map(new_name, run.qualify(quote(*parts)))) for parts in names}


def _behind_views(session: Session, tables: Iterable[Table]) -> set[Table] | None:
    """All that the views among these read, at any depth, since a plan names no view. None if a text is not known."""
    waiting, behind = list(tables), set[Table]()
    while waiting:
        table = waiting.pop()
        listed = session.execute(f"SHOW VIEWS{like_clause(table.name)} IN SCHEMA {quote(table.database, table.schema)}")
        for text in (view["text"] for view in listed.records if view["name"] == table.name):
            tree = fragments.parse(text or "")
            if not (isinstance(tree, exp.Create) and tree.expression) or "IDENTIFIER" in fragments.names_in(text):
                return None
            # A short name in a view starts at the view's own schema.
            names = fragments.table_parts_in(tree.expression.sql("snowflake"))
            found = {Table(*(table.database, table.schema)[: 3 - len(parts)], *parts) for parts in names}
            waiting += found - behind
            behind |= found
    return behind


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
