"""Hive's partition folders, such as `year=2024/`, as columns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from ...sql import files as sql
from ...sql.quoting import literal, new_name
from ...sql.types import DataType
from .landing import Field, Landing
from .places import File

_FOLDER = re.compile(r"(?<![^/])([A-Za-z_]\w*)=([^/]*)(?=/)", re.ASCII)
_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_keys(files: Iterable[File]) -> set[str]:
    """The upper-case keys of the folders below the source's path."""
    return {key.upper() for file in files for key, _ in _FOLDER.findall(file.inner)}


def partition_fields(landing: Landing, expected: Mapping[str, DataType]) -> list[Field]:
    """A folder in the source's own path counts only if its key is `expected`: declared, or a column of the target."""
    if not landing.options.partition_columns or landing.options.expressions:
        return []
    keys = partition_keys(landing.files) | expected.keys()
    values: dict[str, set[str]] = {}
    for file in landing.files:
        for key, value in _FOLDER.findall(landing.place.source_name(file)):
            if key.upper() in keys:
                values.setdefault(key.upper(), set()).add(value)
    return [Field(new_name(key), _value(landing, key, found, expected.get(key))) for key, found in values.items()]


def _value(landing: Landing, key: str, values: set[str], type_: DataType | None) -> str:
    pattern = literal(f".*/{key}=([^/]*)/")
    written = f"REGEXP_SUBSTR('/' || {landing.metadata_value('filename')}, {pattern}, 1, 1, 'ie', 1)"
    meant = {value: None if value == _NULL else unquote(value) for value in sorted(values)}
    if type_ and type_.family == "NUMBER":
        # `month=01` is padded so that the folders sort.
        meant |= {value: value.lstrip("0") or "0" for value in values if value.isdecimal()}
    cases = [(f"{written} = {literal(value)}", literal(text)) for value, text in meant.items() if text != value]
    return sql.choice([*cases, ("", written)])
