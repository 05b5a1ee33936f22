"""Masking and row access policies: attached or swapped in one step, so that nothing is ever bare."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..contracts.governance import Access, ColumnMask, RowFilter
from ..errors import StatementError
from ..sql.quoting import Names, Table, quote, quote_all, split_name
from ..sql.types import Column
from .actual import Actual, Attachment
from .directory import Directory
from .steps import MASK, ROW_FILTER, Step

_WORDS = {MASK: ("MASKING POLICY", "MASKING POLICIES"), ROW_FILTER: ("ROW ACCESS POLICY", "ROW ACCESS POLICIES")}


def policy_steps(
    access: Access,
    table: Table,
    columns: Sequence[Column],
    actual: Actual,
    directory: Directory,
    sent: Mapping[str, str],
) -> Iterator[Step]:
    """A step for the row filter, then for each mask: a column must leave the filter before it can be masked.

    `sent` is each column's mask as an earlier run set it, since Snowflake does not show a mask's further arguments.
    """
    families = {column.name: column.type.family for column in columns}
    names, described = Names(families), {column.name: column.policy for column in columns}
    policies: list[RowFilter | ColumnMask] = [*access.row_filters, *access.column_masks]
    for declared in policies:
        step = Step(ROW_FILTER, declared.function, principal=",".join(declared.applies_to.principals) or None)
        if isinstance(declared, RowFilter):
            step.details["name"], given = declared.name, declared.columns
        else:
            step.kind, step.column = MASK, names.find(declared.column) or declared.column
            # Snowflake's USING starts with the masked column, which a contract may or may not repeat.
            given = [declared.column, *(name for name in declared.using_columns if names.find(name) != step.column)]
        arguments = [names.find(name) or "" for name in given]
        if access.mode == "ignore":
            step.status = "IGNORED"
        elif not all(arguments):
            step.fail(f"{table.dotted} has no column {given[arguments.index('')]}.")
        else:
            present = actual.row_filter
            if step.column:
                present = actual.masks.get(step.column) or _described(described[step.column], arguments[1:])
            typed = [(name, families[name]) for name in arguments]
            _compare(step, table, typed, present, directory, sent.get(step.column or ""))
        yield step


def sent_masks(steps: Sequence[Step]) -> dict[str, str]:
    held = [step for step in steps if step.kind == MASK and step.status in ("APPLIED", "UNCHANGED")]
    return {step.column: step.value for step in held if step.column and step.value}


def _described(policy: str | None, columns: Sequence[str]) -> Attachment | None:
    """A mask that only DESC TABLE shows, as it does to a role without APPLY. Its arguments are taken on trust."""
    return Attachment(Table.parse(policy), tuple(columns)) if policy and len(split_name(policy)) == 3 else None


def _compare(
    step: Step,
    table: Table,
    arguments: Sequence[tuple[str, str]],
    present: Attachment | None,
    directory: Directory,
    sent: str | None,
) -> None:
    one, many = _WORDS[step.kind]
    columns = tuple(name for name, _ in arguments[step.kind == MASK :])
    held = present and directory.among(step.key, [present.policy])
    edited = present and present.could_be(sent) and sent != str(Attachment(present.policy, columns))
    if present and held and not edited and present.columns == columns:
        step.status = "UNCHANGED"
        step.previous = step.value = str(present)
        return
    policy = held or directory.among(step.key, directory.listing(many, step.key))
    if policy is None:
        step.fail(directory.why_missing(many, step.key))
        return
    _attach(step, table, Attachment(policy, columns), present)
    try:
        takes = directory.signature(one, policy)
    except StatementError as error:
        step.fail(error.one_line)
        return
    if list(takes) != [family for _, family in arguments]:
        given = ", ".join(f"{name} {family}" for name, family in arguments)
        step.fail(f"{policy.dotted} takes ({', '.join(takes)}) and would be given ({given}).")
    elif present and held and not edited and present.could_be(step.value):
        step.status, step.previous, step.clause = "UNCHANGED", step.value, ""


def _attach(step: Step, table: Table, wanted: Attachment | None, present: Attachment | None) -> None:
    """Give the step the SQL that turns `present` into `wanted`."""
    step.previous, step.value = str(present) if present else None, str(wanted) if wanted else None
    # A policy that comes with a tag gives way to one set directly, and cannot be taken off.
    replaced = present if present and not present.by_tag else None
    if step.column is None:
        drop = [f"DROP ROW ACCESS POLICY {replaced.policy}"] if replaced else []
        add = [f"ADD ROW ACCESS POLICY {wanted.policy} ON ({quote_all(wanted.columns)})"] if wanted else []
        step.template, step.clause = (f"ALTER TABLE {table} ", ""), ", ".join(drop + add)
        return
    step.template, step.group = (f"ALTER TABLE {table} MODIFY ", ""), step.column if replaced else ""
    step.clause = f"COLUMN {quote(step.column)} UNSET MASKING POLICY"
    if wanted:
        using = f" USING ({quote_all([step.column, *wanted.columns])})" if wanted.columns else ""
        force = " FORCE" if replaced else ""
        step.clause = f"COLUMN {quote(step.column)} SET MASKING POLICY {wanted.policy}{using}{force}"


def mirroring_steps(copy: Table, columns: Sequence[str], original: Actual, present: Actual) -> Iterator[Step]:
    """The steps that give a copy's columns exactly the policies of the original's."""
    wanted: Mapping[str | None, Attachment | None] = {
        None: original.row_filter,
        **{name: original.masks.get(name) for name in columns},
    }
    for column, want in wanted.items():
        have = present.masks.get(column) if column else present.row_filter
        named = want or have
        if named and (want and want[:2]) != (have and have[:2]) and (want or not named.by_tag):
            step = Step(MASK if column else ROW_FILTER, named.policy.dotted, column, details={"table": str(copy)})
            _attach(step, copy, want, have)
            yield step
