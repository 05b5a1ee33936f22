"""Quarantined rows as a CSV file in which no text is a formula."""

from __future__ import annotations

import csv
import json
import re
import uuid
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from ...evidence import to_json
from ...sql.batch import EXACT

_HEAD = ("record_ref", "run_id", "quarantined_at_utc", "rules")
# What a spreadsheet would take for a formula or a number, or for the apostrophe that marks text.
_NOT_TEXT = re.compile(r"[\t\r\n']|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|\s*[\d.,]+([eE][+-]?\d+)?\s*\Z")


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" + value if _NOT_TEXT.match(value) else value
    return f"{value:f}" if isinstance(value, Decimal) else value


def _values(payload: str, names: Sequence[str]) -> list[object]:
    """Numbers keep every digit."""
    fields = json.loads(payload, parse_float=Decimal)
    for name, text in (fields.get(EXACT) or {}).items():
        fields[name] = sum(map(float, text.split("~")))
    nested = [name for name in names if isinstance(fields.get(name), dict | list)]
    if nested:
        plain = json.loads(payload)
        fields |= {name: to_json(plain[name]) for name in nested}
    return [fields.get(name) for name in names]


def write_rows(path: Path, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> int:
    """Write rows that end with their JSON payload, and count them. The file appears whole or not at all."""
    partial, count = path.with_name(f".{path.name}.{uuid.uuid4().hex}"), 0
    try:
        # Without the byte order mark, Excel reads the file in the machine's own encoding.
        with partial.open("w", encoding="utf-8-sig", newline="") as file:
            # Every field is quoted, so that a semicolon in a text starts no cell where that is the separator.
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow(map(_cell, [*_HEAD, *names]))
            for *head, payload in rows:
                writer.writerow(map(_cell, [*head, *_values(payload, names)]))
                count += 1
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return count
