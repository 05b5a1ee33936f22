"""The contract's column and row preparation, step by step in the format's order."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..contracts import Contract
from ..contracts.transform import Deduplicate, Standardize
from ..errors import SchemaError
from . import ordering
from .conditions import all_of
from .fragments import embed, is_volatile, names_in, sort_keys
from .quoting import Names, literal, new_name, quote, quote_all
from .relation import SKIP, TEXT, Relation
from .types import Column, DataType, as_text, collate, distinct_text

# Replaces the placeholders in the user's SQL.
Fill = Callable[[str], str]
_SORTED_COLUMN = re.compile(r'(?i)(?P<name>[a-z_][\w$]*|"(?:[^"]|"")+")(?P<direction>(\s+(ASC|DESC))?\s+NULLS\s+\w+)')


def select_and_rename(relation: Relation, contract: Contract) -> Relation:
    if not contract.select_columns and not contract.column_mapping:
        return relation
    kept = relation.resolve_all(contract.select_columns, "select_columns") or relation.names
    renamed = {relation.resolve(old, "column_mapping"): new_name(new) for old, new in contract.column_mapping.items()}
    if dropped := renamed.keys() - kept:
        raise SchemaError(f"column_mapping renames {quote_all(sorted(dropped))}, which select_columns leaves out.")
    if taken := {name.upper() for name in kept if name not in renamed} & set(map(str.upper, renamed.values())):
        raise SchemaError(f"column_mapping gives the name {quote_all(sorted(taken))}, which another column has.")
    return relation.project({renamed.get(name, name): (quote(name), relation.types[name]) for name in kept})


def transform(relation: Relation, contract: Contract, fill: Fill) -> Relation:
    """`cast`, `standardize`, `derive`, then `filter_expression`."""
    steps = contract.transform
    casts = {relation.resolve(name, "transform.cast"): DataType.parse(type_) for name, type_ in steps.cast.items()}
    relation = relation.extend({name: (f"CAST({quote(name)} AS {type_})", type_) for name, type_ in casts.items()})
    flags = {relation.resolve(name, "transform.standardize"): value for name, value in steps.standardize.items()}
    relation = relation.extend({name: (_standardized(relation, name, value), TEXT) for name, value in flags.items()})
    relation = _derive(relation, steps.derive, fill)
    if contract.filter_expression:
        condition = fill(contract.filter_expression)
        relation = relation.where(embed(condition), condition)
    return relation


def _standardized(relation: Relation, name: str, flags: Standardize) -> str:
    sql, type_ = quote(name), relation.types[name]
    if type_ and type_.family not in ("VARCHAR", "VARIANT"):
        raise SchemaError(f"transform.standardize works on text, and {name} is {type_}: cast it or leave it out.")
    if type_ != TEXT:
        sql = f"CAST({sql} AS VARCHAR)"
    if flags.normalize_whitespace:
        sql = "REGEXP_REPLACE({}, {}, ' ')".format(sql, literal(r"\s+"))
    for wanted, function in ((flags.trim, "TRIM"), (flags.lower, "LOWER"), (flags.upper, "UPPER")):
        sql = f"{function}({sql})" if wanted else sql
    return f"NULLIF({sql}, '')" if flags.empty_as_null else sql


def _derive(relation: Relation, entries: Mapping[str, str], fill: Fill) -> Relation:
    """Entries share a SELECT until one uses another's result."""
    layers: list[dict[str, str]] = []
    made: set[str] = set()
    for declared, expression in entries.items():
        if not layers or made & {word.upper() for word in (*names_in(expression), new_name(declared))}:
            layers.append({})
            made = set()
        layers[-1][declared] = expression
        made.add(new_name(declared).upper())
    for layer in layers:
        named = {relation.lookup.find(declared) or new_name(declared): sql for declared, sql in layer.items()}
        filled = {name: fill(sql) for name, sql in named.items()}
        relation = relation.extend({name: (embed(sql), None) for name, sql in filled.items()}, *filled.values())
        relation = replace(relation, volatile=relation.volatile | {n for n, sql in named.items() if is_volatile(sql)})
    return relation


def add_composite_keys(relation: Relation, contract: Contract) -> Relation:
    """Parts joined by a bar. Bars and backslashes inside a part are escaped, so different parts never collide."""
    bar, slash = "|", "\\"
    for declared, parts in contract.transform.composite_keys.items():
        texts = [
            f"COALESCE(REPLACE(REPLACE({distinct_text(quote(name), relation.type_of(name))}, "
            f"{literal(slash)}, {literal(slash * 2)}), {literal(bar)}, {literal(slash + bar)}), '')"
            for name in relation.resolve_all(parts, "transform.composite_keys")
        ]
        name = relation.lookup.find(declared) or new_name(declared)
        relation = relation.extend({name: (" || '|' || ".join(texts), TEXT)})
    return relation


def as_described(relation: Relation) -> Relation:
    """Cast the columns whose description is not exact, so that each has the type that is on record for it.

    A structured ARRAY, OBJECT or MAP is described as a plain one, and an interval without its fields.
    """
    inexact = ("ARRAY", "OBJECT", "INTERVAL_DAY_TIME", "INTERVAL_YEAR_MONTH")
    columns = [column for column in relation.columns if column.type.family in inexact]
    return relation.extend({one.name: (f"CAST({quote(one.name)} AS {one.type})", one.type) for one in columns})


def with_keys_of(relation: Relation, keys: Sequence[str], target: Sequence[Column]) -> Relation:
    """Have keys of text compare as the target's do, so that deduplication, the gate and the write agree on repeats."""
    types = {column.name: column.type for column in target}
    names, collated = Names(types), {}
    for key in keys:
        have, want = relation.type_of(key), types.get(names.counterpart(key) or "", TEXT)
        if have.family == "VARCHAR":
            sql = f"LOWER({quote(key)})" if want.family == "UUID" else quote(key)
            collated[key] = collate(sql, want.collation), replace(have, collation=want.collation)
    return relation.extend(collated)


def skip_rows(relation: Relation, condition: str, reason: str, *fragments: str) -> Relation:
    """Mark rows as not to be judged or written. They stay in the batch, to be counted and remembered."""
    mark = f"IFF({condition}, {literal(reason)}, NULL)"
    return relation.extend({SKIP: (f"COALESCE({SKIP}, {mark})" if SKIP in relation.types else mark, TEXT)}, *fragments)


def deduplicate(relation: Relation, step: Deduplicate, fill: Fill) -> Relation:
    """Skip all but the first row of each key. Rows loaded earlier compete too, so an older version never wins.

    A row with NULL in its key is not known to repeat any other, and stays.
    """
    keys = [quote(name) for name in relation.resolve_all(step.keys, "transform.deduplicate.keys")]
    fragments = [fill(step.order_by)] if isinstance(step.order_by, str) else []
    if isinstance(step.order_by, str):
        declared = sort_keys(fragments[0])
    else:
        declared = [
            f"{quote(relation.resolve(item.column, 'transform.deduplicate.order_by'))} "
            f"{item.direction.upper()} NULLS {(item.nulls or 'last').upper()}"
            for item in step.order_by
        ]
    ranked, order = _order_text_by_value(relation, declared, ", ".join(keys))
    if SKIP in relation.types:
        order.insert(0, f"IFF({SKIP} IN ('delete', 'update'), 1, 0)")
    # Ties break on the row's content, which is the same in every run.
    steady = [column for column in relation.columns if column.name not in relation.volatile]
    order += [f"HASH({', '.join(comparable(quote(c.name), c.type) for c in steady)})"] if steady else []
    # Of two identical rows, the one that was loaded wins.
    order += [f"{SKIP} NULLS LAST"] if SKIP in relation.types else []
    rank = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(keys)} ORDER BY {', '.join(order)})"
    repeats = all_of(f"{rank} > 1", *(f"{key} IS NOT NULL" for key in keys))
    # With the relation's own columns again, so that the magnitudes are not staged.
    return skip_rows(replace(relation, sql=ranked.sql), repeats, "duplicate", *fragments)


def _order_text_by_value(relation: Relation, declared: Sequence[str], partition: str) -> tuple[Relation, list[str]]:
    """The rows with a magnitude for each sort key that is a column of text, and the sort keys that use those."""
    magnitudes, order = {}, []
    for index, key in enumerate(declared):
        found = _SORTED_COLUMN.fullmatch(key)
        name = found and relation.lookup.find(found["name"])
        if found and name and relation.type_of(name).family == "VARCHAR":
            hidden = f"__CF_ORDER_{index}"
            magnitudes[hidden] = (ordering.magnitude(quote(name), partition), ordering.NUMBER)
            order += [term + found["direction"] for term in ordering.sort_terms(quote(name), hidden)]
        else:
            order.append(key)
    return relation.extend(magnitudes), order


def comparable(sql: str, type_: DataType) -> str:
    """The value in a form that Snowflake can compare and hash, and in which no collation hides a change."""
    if type_.family == "VARCHAR":
        return collate(sql)
    return as_text(sql, type_) if type_.spelling or type_.family in ("GEOGRAPHY", "GEOMETRY") else sql
