"""From a contract's source to the prepared relation, with every column's type known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ..context import RunContext
from ..errors import MissingObjectError, TerminalError
from ..request import Request
from ..sql.preparation import add_composite_keys, as_described, select_and_rename, transform
from ..sql.quoting import quote
from ..sql.relation import Relation, relation_of
from ..sql.types import Column
from ..state.fingerprints import digest
from . import reader_for
from .base import Extract, Reader

_REMEMBERED_SOURCES = 8


@dataclass(frozen=True)
class Prepared:
    """A source's rows, after the contract's preparation up to its composite keys.

    :param relation: None if there is nothing to read.
    :param flattened: What to add to `TargetState.flattened`.
    """

    extract: Extract
    relation: Relation | None
    flattened: Mapping[str, list[list[str]]] = field(default_factory=dict)


def read_source(run: RunContext) -> tuple[Prepared, list[Column] | None]:
    """The prepared rows and the target's columns. The two are asked for at once where the source needs no target."""
    reader = reader_for(run)
    if not reader.needs_target:
        return run.session.concurrently(lambda: _read_alone(reader), run.target_columns)
    existing = run.target_columns()
    return _prepare(reader, reader.read(existing)), existing


def _whole(query: str) -> str:
    return f"SELECT * FROM (\n{query}\n)"


def likely_description(request: Request) -> str | None:
    """The query that a run will have described, if that can be told before the state is read."""
    contract = request.contract
    computes = contract.transform.derive or contract.effective_shape
    query = request.likely_query() if request.source_kind.in_warehouse and not computes else None
    return _whole(query) if query else None


def _read_alone(reader: Reader) -> Prepared:
    names = reader.run.stored.cache.names
    remembered = [key for key, name in names.items() if name != str(reader.run.target)]
    try:
        return _prepare(reader, reader.read(None))
    except MissingObjectError:
        if not remembered:
            raise
    # The source may be back under another spelling.
    for key in remembered:
        del names[key]
    return _prepare(reader, reader.read(None))


def _prepare(reader: Reader, extract: Extract) -> Prepared:
    """Building the query takes the source's columns, and its own types then take a second describe.

    To need only one, a run builds on the columns that the last run saw, and has Snowflake describe both at once.
    """
    run, shape = reader.run, reader.run.contract.effective_shape
    if extract.prepared or not extract.sql:
        return Prepared(extract, extract.prepared)
    seen, key = run.stored.cache.described, digest(run.contract.source.to_mapping())
    # A flatten may read the source to find its keys, so it is never built on a guess.
    if extract.columns is None and key in seen and not (shape and shape.flatten.enabled):
        guess = [Column(*column) for column in seen[key]]
        with suppress(TerminalError):
            actual, relation = _describe_both(run, extract.sql, build(reader, extract, guess)[0])
            if actual == guess:
                return Prepared(extract, add_composite_keys(as_described(relation), run.contract))
    columns = extract.columns or run.session.describe(_whole(extract.sql))
    relation, flattened = build(reader, extract, columns)
    seen.pop(key, None)
    if None in relation.types.values():
        relation = relation.typed(run.session.describe(relation.sql))
        if extract.columns is None:
            seen[key] = [(column.name, column.type) for column in columns]
    for old in list(seen)[:-_REMEMBERED_SOURCES]:
        del seen[old]
    return Prepared(extract, add_composite_keys(as_described(relation), run.contract), flattened)


def _describe_both(run: RunContext, source: str, relation: Relation) -> tuple[list[Column], Relation]:
    names = list(relation.types)
    own = ", ".join(f"P.{quote(name)} AS __CF_{index}" for index, name in enumerate(names))
    both = run.session.describe(f"SELECT S.*, {own} FROM (\n{source}\n) AS S CROSS JOIN (\n{relation.sql}\n) AS P")
    typed = [replace(column, name=name) for name, column in zip(names, both[-len(names) :], strict=True)]
    return both[: -len(names)], relation.typed(typed)


def build(reader: Reader, extract: Extract, columns: Sequence[Column]) -> tuple[Relation, dict[str, list[list[str]]]]:
    """The preparation up to the filter for a source with these columns, and the keys that a flatten found."""
    run = reader.run
    relation = select_and_rename(reader.relation(extract, columns), run.contract)
    flattened: dict[str, list[list[str]]] = {}
    if run.contract.effective_shape:
        from .shaping import apply_shape

        relation, flattened = apply_shape(run, relation)
    return transform(relation, run.contract, run.fill_sql), flattened


def prepared_keys(run: RunContext, source: Prepared) -> Relation | None:
    """The source's keys, made as those of its rows are. A row that the filter leaves out has not been deleted."""
    extract, rows = source.extract, source.relation
    if not (extract.keys and extract.columns and rows):
        return None
    contract = run.contract.model_copy(update={"filter_expression": None})
    keys = transform(select_and_rename(relation_of(extract.keys, extract.columns), contract), contract, run.fill_sql)
    return add_composite_keys(keys.typed(column for column in rows.columns if column.name in keys.types), contract)
