"""What is asked of the database: the contract's table or query, and only the columns and rows that a run can use."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import TokenType

from ...context import RunContext
from ...contracts import Contract
from ...contracts.database import name_parts, query_of, table_of
from ...errors import ContractError, SchemaError
from ...sql import fragments
from ...sql.ordering import instant_of
from ...sql.quoting import Names, new_name, unquote
from ...sql.selection import compared_versions, source_columns_of
from ...sql.types import TIMESTAMPS, Column
from ...sql.watermarks import Cursor
from .base import VALUE, Database, Sql
from .values import SourceColumn

_TIMES = ("DATE", *TIMESTAMPS)


def rows_of(run: RunContext, database: Database) -> tuple[Sql, str | None]:
    """What follows FROM, with the alias q, and the quoted name of the table if that is one."""
    source = run.contract.source
    if table := table_of(source):
        located = database.locate(name_parts(run.fill_text(table)))
        return Sql(f"{located} q"), located
    return _with_parameters(run, query_of(source) or "", database.dialect).within("(\n", "\n) q"), None


def _with_parameters(run: RunContext, query: str, dialect: str) -> Sql:
    """The query without a closing semicolon, and with each parameter as a bound value."""
    masked = fragments.PLACEHOLDER.sub(lambda found: "_" * len(found[0]), query)
    try:
        tokens = sqlglot.tokenize(masked, read=dialect)
    except SqlglotError:
        raise ContractError("source.query has a quote or a comment that is never closed.") from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        query = query[: tokens.pop().start]
    if VALUE in query or any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise ContractError("source.query must be one SELECT.")
    pieces, values, done = [], [], 0
    for token in tokens:
        text = query[token.start : token.end + 1]
        if found := fragments.PLACEHOLDER.search(text):
            if text not in (found[0], f"'{found[0]}'"):
                raise ContractError(
                    f"In source.query, {found[0]} must stand alone or be a whole '…' string. Join it to other text "
                    "in SQL, with || or CONCAT."
                )
            value = run.parameter(found[2])
            values.append(value if text == found[0] else str(value))
            pieces += [query[done : token.start], VALUE]
            done = token.end + 1
    return Sql("".join(pieces) + query[done:], tuple(values))


def chosen_columns(contract: Contract, columns: Sequence[SourceColumn]) -> dict[str, SourceColumn]:
    """The columns to read, by their names in Snowflake."""
    named: dict[str, SourceColumn] = {}
    wanted = {unquote(name).upper() for name in contract.select_columns}
    if lacking := wanted - {column.name.upper() for column in columns}:
        listed = ", ".join(column.name for column in columns[:30])
        raise SchemaError(f"select_columns names the column {min(lacking)}, which the source lacks. It has: {listed}.")
    for column in columns:
        is_read = column.name.upper() in wanted or not wanted
        if is_read and named.setdefault(new_name(column.name), column) is not column:
            raise SchemaError(f"The source has two columns named {column.name}: rename one in a query.")
    return named


def key_columns(contract: Contract, columns: dict[str, SourceColumn]) -> dict[str, SourceColumn]:
    """Those of which the merge keys and their versions are made. Keys that the source lacks are refused later."""
    needed = source_columns_of(contract, [*contract.merge_keys, *compared_versions(contract)])
    names = [name for name in columns if name.upper() in needed] or list(columns)[:1]
    return {name: columns[name] for name in names}


def ordering_column(contract: Contract, declared: str, columns: dict[str, SourceColumn]) -> str | None:
    """The source's column behind a prepared one, if the database can pick by it just the rows that Snowflake would."""
    steps, name = contract.transform, unquote(declared).upper()
    computed = {unquote(one).upper() for one in (*steps.cast, *steps.standardize, *steps.derive, *steps.composite_keys)}
    expressions = [*steps.derive.values(), contract.filter_expression or "TRUE"]
    if name in computed or contract.effective_shape or any(map(fragments.has_window, expressions)):
        return None
    renamed = {unquote(new).upper(): old for old, new in contract.column_mapping.items()}
    return Names(columns).counterpart(unquote(renamed.get(name, declared)))


def cursor_of(name: str, column: SourceColumn, database: Database, example: str | None) -> Cursor | None:
    """None where the database and Snowflake may order the values differently, as they do text."""
    family = column.kind.type.family
    holds_times = family == "VARCHAR" and database.dialect == "sqlite" and example and instant_of(example)
    return Cursor.of(Column(name, column.kind.type), example) if family in ("NUMBER", *_TIMES) or holds_times else None


def narrowed(run: RunContext, database: Database, rows: Sql, columns: dict[str, SourceColumn]) -> Sql:
    """The rows from the watermark on, and within the run's range. Snowflake picks again, so more does no harm."""
    limits: list[tuple[str, str, str, bool]] = []
    if (watermark := run.contract.watermark) and (start := _start(run)):
        limits.append((watermark.columns[0], ">=", start, True))
    if bounds := run.bounds:
        limits += [(bounds.column, ">=", bounds.start, False), (bounds.column, "<=", bounds.end, False)]
    conditions, values = [], list(rows.values)
    for declared, operator, text, looks_back in limits:
        name = ordering_column(run.contract, declared, columns)
        if not (name and (cursor := cursor_of(name, columns[name], database, text))):
            continue
        # A value that does not suit the column is refused later, with its own message.
        with suppress(ContractError):
            limit = cursor.canonical(text)
            if looks_back and watermark and watermark.lookback and not watermark.override:
                limit = cursor.moved_back(limit, watermark.lookback)
            value = value_of(cursor, limit)
            if isinstance(value, datetime):
                value += database.slack if operator == "<=" else -database.slack
            left, right = database.compared(columns[name], value)
            # A NULL must come too, to be refused.
            conditions.append(f"({left} {operator} {right} OR {left} IS NULL)")
            values.append(value)
    return Sql(f"{rows.text} WHERE {' AND '.join(conditions)}", tuple(values)) if conditions else rows


def _start(run: RunContext) -> str | None:
    """The value of the first watermark column from which the run reads, before its lookback."""
    settings, stored = run.contract.watermark, run.feed.watermark
    assert settings
    if run.interval or run.options.restate or run.options.full_refresh or run.contract.mode_traits.replaces:
        return None
    if settings.override or stored is None:
        return (settings.override or settings.initial) if len(settings.columns) == 1 else None
    same_columns = [name.upper() for name in stored.columns] == [unquote(name).upper() for name in settings.columns]
    return stored.values[0] if stored.values and same_columns else None


def value_of(cursor: Cursor, text: str) -> object:
    """A watermark's stored text as a number, a date or a time in UTC without a zone."""
    if cursor.type.family == "NUMBER":
        number = Decimal(text)
        return int(number) if number == int(number) and abs(number) < 2**63 else number
    moment = cursor.key(text) if cursor.order == "time" else datetime.fromisoformat(text[:26])
    moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return moment.date() if cursor.type.family == "DATE" else moment
