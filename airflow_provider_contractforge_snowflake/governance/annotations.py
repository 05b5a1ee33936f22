"""Descriptions as comments; tags, aliases, deprecation and PII as tags."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ..contracts.governance import Annotations, TableAnnotation
from ..sql.quoting import Names, Table, literal, quote
from ..sql.types import Column
from .actual import Actual
from .directory import Directory
from .steps import COMMENT, TAG, Step


def parts_to_read(annotations: Annotations) -> list[str]:
    """Column comments are not among them, since DESC TABLE has shown those."""
    wanted = {
        "comment": annotations.table.description is not None,
        "table tags": annotations.table.all_tags,
        "column tags": any(block.all_tags for block in annotations.columns.values()),
    }
    return [part for part, needed in wanted.items() if needed]


def annotation_steps(
    annotations: Annotations, table: Table, columns: Sequence[Column], actual: Actual, directory: Directory
) -> Iterator[Step]:
    """A step for each declared comment and tag."""
    comments = {column.name: column.comment for column in columns}
    names, checked = Names(comments), annotations.policy != "ignore"
    blocks: list[tuple[str | None, TableAnnotation]] = [(None, annotations.table), *annotations.columns.items()]
    for declared, block in blocks:
        column = declared and names.find(declared)
        steps = [Step(TAG, key, column or declared, value) for key, value in block.all_tags.items()]
        if block.description is not None:
            steps.insert(0, Step(COMMENT, COMMENT, column or declared, block.description))
        for step in steps:
            if not checked:
                step.status = "IGNORED"
            elif declared and not column:
                step.fail(f"{table.dotted} has no column {declared}. Correct annotations.columns.")
            elif step.kind == COMMENT:
                _comment(step, table, comments[column] if column else actual.comment)
            else:
                _tag(step, table, actual.tags.get(column, {}), directory)
        yield from steps


def _comment(step: Step, table: Table, present: str | None) -> None:
    step.previous = present
    if (present or "") == step.value:
        step.status = "UNCHANGED"
    elif step.column:
        step.template = (f"ALTER TABLE {table} ALTER ", "")
        step.clause = f"COLUMN {quote(step.column)} COMMENT {literal(step.value)}"
    else:
        step.template, step.clause = (f"COMMENT ON TABLE {table} IS ", ""), literal(step.value)


def _tag(step: Step, table: Table, present: dict[Table, str], directory: Directory) -> None:
    if (held := directory.among(step.key, present)) and present[held] == step.value:
        step.status, step.previous = "UNCHANGED", step.value
        return
    tags = directory.listing("TAGS", step.key)
    tag = held or directory.among(step.key, tags)
    if tag is None:
        step.fail(directory.why_missing("TAGS", step.key))
        return
    step.previous, step.group, step.clause = present.get(tag), str(tag), f"{tag} = {literal(step.value)}"
    step.template = (f"ALTER TABLE {table} {'MODIFY' if step.column else 'SET TAG'} ", "")
    step.subject = f"COLUMN {quote(step.column)} SET TAG " if step.column else ""
    allowed = json.loads(tags.get(tag, {}).get("allowed_values") or "[]")
    if allowed and step.value not in allowed:
        step.fail(f"{tag.dotted} does not allow {step.value!r}. It allows: {', '.join(allowed[:20])}.")
