"""The object arrays of a statement's row in ACCESS_HISTORY."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from ..catalog import Table, shown
from ..errors import SqlError
from ..statement import Record
from ..tokens import Tokens, parse_name
from .provenance import Sources, Tracer

Item = dict[str, Any]
_PART = r'(?:"(?:[^"]|"")+"|[\w$]+)'
_LOCATION = re.compile(rf"\bFROM\s+'?(?:@({_PART}(?:\.{_PART})*)|(\w+://[^'\s]+))", re.IGNORECASE)


@dataclass
class Touched:
    """The tables and views of one statement, kept because a temporary one is gone by the time its history is read."""

    direct: dict[Table, None] = field(default_factory=dict)
    indirect: dict[Table, None] = field(default_factory=dict)
    written: dict[Table, None] = field(default_factory=dict)
    created: Table | None = None


def number_of(*parts: object) -> int:
    """A stable stand-in for one of Snowflake's numeric ids."""
    return zlib.crc32(repr(parts).encode())


def _object(table: Table) -> Item:
    domain = "Table" if table.query is None else "View"
    return {"objectDomain": domain, "objectName": str(table.name), "objectId": number_of(table.id)}


def _column(table: Table, name: str) -> Item:
    return {"columnId": number_of(table.id, name), "columnName": name}


def _listed(sources: Sources) -> list[Item]:
    return [{**_object(table), "columnName": name} for table, name in sorted(sources, key=lambda s: (s[0].name, s[1]))]


def _locations(record: Record) -> list[Item]:
    found: dict[str, Item] = {}
    for stage, url in _LOCATION.findall(record.sql):
        if url:
            found[url] = {"location": url}
        else:
            parts = parse_name(stage)
            name = shown(*[record.database or "", record.schema or ""][: 3 - len(parts)], *parts)
            found[name] = {"objectDomain": "Stage", "objectName": name, "objectId": number_of(name)}
    return list(found.values())


def _parse(record: Record, touched: Touched) -> exp.Expr | None:
    """The tree of a query or DML statement, or the query of a CTAS. Other statements have no column lineage."""
    tokens = Tokens(record.sql)
    if touched.created:
        tokens.until("AS")
        if not tokens.accept("AS"):
            return None
    elif not tokens.peek("SELECT", "WITH", "INSERT", "MERGE", "UPDATE", "DELETE"):
        return None
    try:
        return tokens.parse()
    except SqlError:
        return None


def arrays(record: Record, touched: Touched) -> dict[str, list[Item]]:
    """Of each object read, it lists the columns that the SQL or a view names, and all of them after a star."""
    tree = _parse(record, touched)
    read = [*touched.direct, *touched.indirect]
    trees = [*([tree] if tree else []), *(Tokens(view.query).parse() for view in read if view.query)]
    names = {name.name.upper() for one in trees for name in one.find_all(exp.Identifier)}
    star = any(select.is_star for one in trees for select in one.find_all(exp.Select))

    def accessed(tables: Iterable[Table]) -> list[Item]:
        return [
            {
                **_object(table),
                "columns": [_column(table, c.name) for c in table.columns if star or c.name.upper() in names],
            }
            for table in dict.fromkeys(tables)
        ] + _locations(record)

    direct, base = (
        Tracer([*touched.written, *read], through_views=deep).written(tree, touched.created) if tree else {}
        for deep in (False, True)
    )
    modified = [
        {
            **_object(table),
            "columns": [
                {**_column(table, name), "directSources": _listed(sources), "baseSources": _listed(base[table][name])}
                for name, sources in direct.get(table, {}).items()
            ],
        }
        for table in touched.written
    ]
    return {
        "DIRECT_OBJECTS_ACCESSED": accessed(touched.direct),
        "BASE_OBJECTS_ACCESSED": accessed(table for table in read if table.query is None),
        "OBJECTS_MODIFIED": modified,
    }
