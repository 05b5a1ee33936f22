"""The result of a statement, and its form in the connector's protocol."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from typing import Any

from .catalog import Column
from .datatypes import DECFLOAT, EPOCH, INTERVALS, NULL, TEXT, UUID, Type, number, varchar
from .display import DEFAULT, Display
from .variants import json_text

SELECT, DML, OTHER = 0x1000, 0x3000, 0x6000
_JSON_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|\[\]|\{\}|[\[\]{},:]|[^\s\[\]{},:"]+""")


@dataclass
class Result:
    """Rows of Python values (semi-structured ones as JSON text). ``protocol`` adds raw fields to the reply."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    statement_type: int = OTHER
    protocol: dict[str, Any] = field(default_factory=dict)
    display: Display = DEFAULT

    @classmethod
    def status(cls, message: str = "Statement executed successfully.") -> Result:
        return cls([Column("status", TEXT)], [(message,)])

    @classmethod
    def of(cls, columns: Mapping[str, Type], rows: Iterable[Mapping[str, Any]]) -> Result:
        """A result from one mapping per row; what a row leaves out is NULL."""
        return cls([Column(*item) for item in columns.items()], [[row.get(name) for name in columns] for row in rows])

    @classmethod
    def counts(cls, counts: Mapping[str, int]) -> Result:
        """The reply to DML: one row of counts."""
        return cls([Column(name, number(19), False) for name in counts], [list(counts.values())], DML)

    def reply(self) -> dict[str, Any]:
        encoders = [_encoder(column.type, self.display) for column in self.columns]
        return {
            "rowtype": [_row_type(column) for column in self.columns],
            "rowset": [
                [None if value is None else encode(value) for encode, value in zip(encoders, row, strict=True)]
                for row in self.rows
            ],
            "total": len(self.rows),
            "returned": len(self.rows),
            "queryResultFormat": "json",
            "statementTypeId": self.statement_type,
            **self.protocol,
        }


def _row_type(column: Column) -> dict[str, Any]:
    # Drivers see a UUID as text, and a structured type as the semi-structured one.
    kind = {NULL: TEXT, UUID: varchar(36)}.get(column.type, column.type)
    scaled = kind.kind == "NUMBER" or kind.kind.startswith("TIME")
    described = {
        "name": column.name,
        "type": "object" if kind.kind == "MAP" else kind.family.lower(),
        "nullable": column.nullable,
        "precision": kind.precision if scaled else None,
        "scale": kind.scale if scaled else None,
        "length": kind.length or None,
        "byteLength": kind.length or None,
    }
    if kind == DECFLOAT:
        described["precision"] = kind.precision
    elif kind.is_interval:
        described |= {"precision": kind.scale << 4 | kind.precision, "scale": INTERVALS.index(kind.kind)}
    elif kind.kind == "VECTOR":
        described |= {"vectorDimension": kind.precision, "fields": [_row_type(Column("", *kind.fields[0][1:]))]}
    elif kind.collation:
        described["collation"] = kind.collation
    return described


def _seconds(value: datetime | time, scale: int) -> str:
    moment = datetime.combine(EPOCH, value) if isinstance(value, time) else value
    micros = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // timedelta(microseconds=1)
    whole, fraction = divmod(abs(micros), 10**6)
    return f"{'-' * (micros < 0)}{whole}.{f'{fraction:06}000'[:scale]}".rstrip(".")


def _indented(text: str) -> str:
    """JSON as Snowflake prints it. Only white space changes, so that long numbers keep their digits."""
    pieces, depth = [], 0
    for token in _JSON_TOKEN.findall(text):
        depth += (token in {"[", "{"}) - (token in {"]", "}"})
        line = "\n" + "  " * depth
        if token in {"[", "{", ","}:
            pieces.append(token + line)
        else:
            pieces.append(line + token if token in {"]", "}"} else ": " if token == ":" else token)
    return "".join(pieces)


def _encoder(kind: Type, display: Display) -> Callable[[Any], str]:
    if kind.is_json or kind.is_structured:
        return lambda value: _indented(json_text(value, display))
    if kind.kind == "TIMESTAMP_TZ":
        return lambda value: f"{_seconds(value, kind.scale)} {value.utcoffset() // timedelta(minutes=1) + 1440}"
    if kind.kind.startswith("TIME"):
        return lambda value: _seconds(value, kind.scale)
    if kind.kind == "NUMBER" and kind.scale:
        return lambda value: f"{value:.{kind.scale}f}"
    simple: dict[str, Callable[[Any], str]] = {
        "BOOLEAN": lambda value: "1" if value else "0",
        "DATE": lambda value: str((value - EPOCH.date()).days),
        "BINARY": lambda value: value.hex().upper(),
    }
    return simple.get(kind.kind, str)
