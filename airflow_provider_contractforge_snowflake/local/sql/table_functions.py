"""FLATTEN, SPLIT_TO_TABLE and STRTOK_SPLIT_TO_TABLE."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from .. import datatypes as t
from .. import errors, variants
from ..catalog import Column
from .calls import Call
from .python import python
from .semistructured import descend, held, steps
from .values import Expr, Relation, quote, slotted

_PLAIN_KEY = "[A-Za-z_][A-Za-z0-9_$]*"
# The hidden column that numbers the rows to the left of a table function, for its SEQ.
ROW = Column("ROW$", t.COUNT, False, "row_id", hidden=True)


def _lateral(call: Call, outputs: dict[str, tuple[str, t.Type]], rows: str) -> Relation:
    """``rows`` has a column ``i`` that tells them apart."""
    numbers = [value.sql for source in call.scope.sources for name, value in source.hidden if name == ROW.name]
    sequence = f"hash({', '.join(numbers)})" if len(numbers) > 1 else numbers[0] if numbers else "1"
    outputs = {"SEQ": (f"{sequence}::HUGEINT", t.NUMBER), **outputs}
    selected = ", ".join(f"{sql} AS o{index}" for index, (sql, _) in enumerate(outputs.values()))
    columns = slotted([Column(name, kind) for name, (_, kind) in outputs.items()])
    if not numbers and call.scope.sources:
        return Relation(f"LATERAL (SELECT {selected} FROM ({rows}))", columns)
    return Relation(f"LATERAL (SELECT {selected}, i + 1 AS {ROW.slot} FROM ({rows}))", [*columns, ROW])


def split_to_table(call: Call) -> Relation:
    name = "SPLIT" if call.name == "SPLIT_TO_TABLE" else "STRTOK_TO_ARRAY"
    parts = call.compiler.call(replace(call, name=name)).sql
    rows = f"SELECT unnest(l) AS v, unnest(range(len(l))) AS i FROM (SELECT json_extract_string({parts}, '$[*]') AS l)"
    return _lateral(call, {"INDEX": ("(i + 1)::HUGEINT", t.NUMBER), "VALUE": ("v", t.TEXT)}, rows)


def flatten(call: Call) -> Relation:
    source = call.compiler.expression(call.keywords().get("INPUT") or call.node(0), call.scope)
    call.scope.flattens_outer |= call.scope.is_outer(source)
    options = call.options("INPUT")
    prefix, outer, mode = options.pop("PATH", ""), options.pop("OUTER", False), options.pop("MODE", "BOTH").upper()
    recursive = options.pop("RECURSIVE", False)
    if options or len(call) - len(call.keywords()) > 1:
        raise errors.unsupported(f"FLATTEN with {', '.join(options) or 'unnamed options'}")
    source = descend(call.compiler, source, steps(prefix)) if prefix else source
    this, padding = held(source, "FLATTEN"), ", unnest([1])" if outer else ""
    if recursive:
        walked = python(_walked, "j", path=prefix, mode=mode)
        rows = (
            f"SELECT coalesce(r[4], j) AS j, r[3] AS v, r[1] AS k, r[2]::BIGINT AS n, r[5] AS p, i FROM ("
            f"SELECT j, unnest(l) AS r, unnest(range(len(l))) AS i{padding} "
            f"""FROM (SELECT j, from_json({walked}, '[["VARCHAR"]]') AS l FROM (SELECT {this} AS j)))"""
        )
        index, path = "n", "p"
    else:
        paths = {"ARRAY": "WHEN '[' THEN json_extract(j, '$[*]')", "OBJECT": "WHEN '{' THEN json_extract(j, '$.*')"}
        branches = paths.get(mode) or " ".join(paths.values())
        rows = (
            f"SELECT j, unnest(l) AS v, unnest(if(len(l) > 0, json_keys(j), [])) AS k, unnest(range(len(l))) AS i"
            f"{padding} FROM (SELECT j, CASE j[1] {branches} END AS l FROM (SELECT {this} AS j))"
        )
        # A SQL NULL in an array gives no row, unless the row must stand for an array of nothing else.
        rows = f"FROM ({rows}) WHERE v::VARCHAR IS DISTINCT FROM '{variants.UNDEFINED}'"
        if outer:
            rows += f" OR (i = 0 AND replace(replace(j, '{variants.UNDEFINED}', ''), ',', '') = '[]')"
            rows = f"SELECT * REPLACE (if(v::VARCHAR = '{variants.UNDEFINED}', NULL, i) AS i) {rows}"
        index = "if(k IS NULL, i, NULL)"
        step = f"if(regexp_full_match(k, '{_PLAIN_KEY}'), {quote('.' if prefix else '')} || k, '[''' || k || ''']')"
        path = f"{quote(prefix)} || coalesce({step}, '[' || i || ']')"
    key, value = Expr("k", t.TEXT), Expr("if(i IS NULL, NULL, coalesce(v::VARCHAR, 'null'))", t.VARIANT)
    if source.type.kind in {"STRUCTURED ARRAY", "MAP"} and not recursive:
        value = call.compiler.convert(value, source.type.fields[-1][1])
        key = call.compiler.cast(key, source.type.fields[0][1]) if source.type.kind == "MAP" else key
    outputs = {
        "KEY": (key.sql, key.type),
        "PATH": (f"coalesce({path}, {quote(prefix)})", t.TEXT),
        "INDEX": (f"{index}::HUGEINT", t.NUMBER),
        "VALUE": (value.sql, value.type),
        "THIS": ("j", t.VARIANT),
    }
    return _lateral(call, outputs, rows)


def _walked(this: str, path: str, mode: str) -> str:
    return json.dumps(list(_walk(this, path, mode)))


def _walk(this: str, path: str, mode: str) -> Iterator[tuple[str | None, int | None, str, str, str]]:
    """The key, index, value, container and path of everything inside a value, depth first."""
    if this.startswith("{") and mode != "ARRAY":
        for key, value in variants.pairs_of(this):
            inner = f"{path}['{key}']" if not re.fullmatch(_PLAIN_KEY, key) else f"{path}.{key}" if path else key
            yield key, None, value, this, inner
            yield from _walk(value, inner, mode)
    elif this.startswith("[") and mode != "OBJECT":
        for index, item in enumerate(variants.elements(this)):
            if item is not None:
                yield None, index, item, this, f"{path}[{index}]"
                yield from _walk(item, f"{path}[{index}]", mode)
