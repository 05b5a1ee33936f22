"""From a contract's source to the prepared relation, with every column's type known."""

from __future__ import annotations

from contextlib import suppress

from ..contracts.vocabulary import FILE_KINDS, HTTP_KINDS
from ..errors import MissingObjectError, SourceError, TerminalError
from ..sql import fragments
from ..sql.preparation import add_composite_keys, select_and_rename, transform
from ..sql.quoting import quote, quote_all
from ..sql.relation import SKIP, TEXT, Relation, relation_of
from ..sql.types import Column, DataType
from .context import Run, digest
from .feed import Feed
from .opening import forget_dropped_target, read_target

STREAM_COLUMNS = ("METADATA$ACTION", "METADATA$ISUPDATE", "METADATA$ROW_ID")
_REMEMBERED_SOURCES = 8


def open_source(run: Run) -> tuple[Feed, Relation | None, list[Column] | None]:
    """The feed, its prepared relation (None if there is nothing to read) and the target's columns."""
    kind = run.contract.source.kind
    if kind not in FILE_KINDS | HTTP_KINDS and not _flattens(run):
        opened, existing = run.session.together(lambda: _open_query(run), lambda: read_target(run))
        forget_dropped_target(run, existing)
        return *opened, existing
    existing = read_target(run)
    forget_dropped_target(run, existing)
    if kind not in FILE_KINDS | HTTP_KINDS:
        return *_open_query(run), existing
    if kind in FILE_KINDS:
        from .files import open_files

        if run.options.adapt:
            run.contract = run.options.adapt(run.contract, existing)
        feed = open_files(run, existing)
    else:
        from .http import open_http

        feed = open_http(run, existing)
    return feed, prepare(run, feed) if feed.sql else None, existing


def _flattens(run: Run) -> bool:
    """A flatten may read the source to find its keys, and remembers them. So it is built once, on settled state."""
    shape = run.contract.effective_shape
    return bool(shape and shape.flatten.enabled)


def _open_query(run: Run) -> tuple[Feed, Relation]:
    names = run.state.memory["names"]
    remembered = {key for key, name in names.items() if name != str(run.target)}
    try:
        return _describe_query(run)
    except MissingObjectError:
        if not remembered:
            raise
    # The source may be back under another spelling.
    for key in remembered:
        del names[key]
    return _describe_query(run)


def _describe_query(run: Run) -> tuple[Feed, Relation]:
    feed = query_feed(run)
    return feed, prepare(run, feed)


def query_feed(run: Run) -> Feed:
    """The feed of a source that Snowflake reads in place."""
    source = run.contract.source
    if source.kind == "sql":
        query = fragments.check_query(source.query or "")
        sql = run.fill_sql(query)
        current = [name for name in run.session.namespace if name]
        inputs = [".".join([*current[: max(0, 2 - name.count("."))], name]) for name in fragments.tables_in(sql)]
        volatile, informative = fragments.volatile_outputs(query), fragments.informative_outputs(query)
        return Feed(sql, inputs, volatile=volatile, informative=informative)
    table = run.referenced(source.reference) if source.reference else run.named(source.table or "")
    return Feed(f"SELECT * FROM {table}", [table.dotted], consumed=source.kind == "stream")


def prepare(run: Run, feed: Feed) -> Relation:
    """Apply the contract's preparation up to its composite keys.

    Building that query takes the source's columns, and its own types then take a second describe. To need only one,
    a run builds on the columns that the last run saw, and has Snowflake describe both queries at once.
    """
    assert feed.sql
    seen: dict[str, list[list[object]]] = run.state.memory.setdefault("described", {})
    key = digest(run.contract.source.to_mapping())
    if feed.columns is None and key in seen and not _flattens(run):
        guess = [Column(str(name), DataType(*type_)) for name, *type_ in seen[key]]  # type: ignore[arg-type]
        with suppress(TerminalError):
            relation = build(run, feed, guess)
            actual, relation = _describe_both(run, feed.sql, relation)
            if actual == guess:
                return add_composite_keys(relation, run.contract)
    columns = feed.columns or run.session.describe(f"SELECT * FROM (\n{feed.sql}\n)")
    relation = build(run, feed, columns)
    seen.pop(key, None)
    if None in relation.types.values():
        relation = relation.typed(run.session.describe(relation.sql))
        if feed.columns is None:
            seen[key] = [[c.name, c.type.family, c.type.size, c.type.scale] for c in columns]
    for old in list(seen)[:-_REMEMBERED_SOURCES]:
        del seen[old]
    return add_composite_keys(relation, run.contract)


def _describe_both(run: Run, source: str, relation: Relation) -> tuple[list[Column], Relation]:
    names = list(relation.types)
    own = ", ".join(f"P.{quote(name)} AS __CF_{index}" for index, name in enumerate(names))
    both = run.session.describe(f"SELECT S.*, {own} FROM (\n{source}\n) AS S CROSS JOIN (\n{relation.sql}\n) AS P")
    typed = [Column(name, column.type) for name, column in zip(names, both[-len(names) :], strict=True)]
    return both[: -len(names)], relation.typed(typed)


def build(run: Run, feed: Feed, columns: list[Column]) -> Relation:
    """The preparation up to the filter, for a source with these columns."""
    assert feed.sql
    relation = relation_of(feed.sql, columns, feed.volatile, feed.informative)
    if feed.consumed:
        relation = _changes(relation)
    relation = select_and_rename(relation, run.contract)
    if run.contract.effective_shape:
        from .shaping import apply_shape

        relation = apply_shape(run, relation)
    return transform(relation, run.contract, run.fill_sql)


def _changes(stream: Relation) -> Relation:
    """A stream's rows without its own columns. The old half of an update, and a deleted row, are skipped."""
    if not set(STREAM_COLUMNS) <= stream.types.keys():
        raise SourceError(f"source.table is not a stream: it lacks {quote_all(STREAM_COLUMNS)}.")
    action, is_update, _ = map(quote, STREAM_COLUMNS)
    skip = f"IFF({action} = 'DELETE', IFF({is_update}, 'update', 'delete'), NULL)"
    kept = {name: (quote(name), stream.types[name]) for name in stream.names if name not in STREAM_COLUMNS}
    return stream.project({**kept, SKIP: (skip, TEXT)})
