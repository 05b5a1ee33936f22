"""The texts of a raw contract or environment, and which of them are SQL."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from .documents import Document
from .faults import FieldPath

# Nothing in these fields is run or read.
DESCRIPTIVE = frozenset({"description", "annotations", "operations", "_metadata"})
_SQL_FIELDS = {"filter_expression", "expression", "sql", "order_by", "scd2_apply_as_deletes", "delete_when"}
_PROCESS_VARIABLE = re.compile(r"\{\{\s*env\s*:\s*(\w+)\s*\}\}")


def texts_in(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(item, (*path, key))


def rewrite(value: Any, change: Callable[[FieldPath, str], Any], path: FieldPath = ()) -> Any:
    """A copy in which `change` has replaced each text."""
    if isinstance(value, dict):
        return {key: rewrite(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [rewrite(item, change, (*path, index)) for index, item in enumerate(value)]
    return change(path, value) if isinstance(value, str) else value


def is_sql(path: FieldPath) -> bool:
    """Whether a contract's field holds SQL."""
    if path[0] == "source":
        return path[1:] == ("query",) or path[1:3] == ("options", "expressions")
    return path[0] not in DESCRIPTIVE and (path[-1] in _SQL_FIELDS or path[:2] == ("transform", "derive"))


def environment_fields(document: Document) -> tuple[FieldPath, dict[str, Any]]:
    """Where in its file an environment's fields stand, and those fields with each `{{ env:NAME }}` filled in."""
    fields = {key: value for key, value in document.data.items() if key != "_metadata"}
    inside = ("environment",) if list(fields) == ["environment"] and isinstance(fields["environment"], dict) else ()

    def fill(path: FieldPath, text: str) -> str:
        if path[:2] != ("parameters", "snowflake"):
            return text
        for name in _PROCESS_VARIABLE.findall(text):
            if not os.environ.get(name):
                raise document.error((*inside, *path), f"needs the environment variable {name}, which is not set")
        return _PROCESS_VARIABLE.sub(lambda found: os.environ[found[1]], text)

    return inside, rewrite(fields["environment"] if inside else fields, fill)
