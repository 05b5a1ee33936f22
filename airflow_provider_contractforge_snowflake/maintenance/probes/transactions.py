"""Transactions, locks and sessions."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from ...errors import StatementError
from ...session import Session, query_tag
from ...sql.quoting import literal, quote
from ...state.versions import TableVersion, version_query
from .bench import Bench, Probe, Untested, expect, scratch_name

# Long enough for an UPDATE that is not blocked to end.
BLOCKED_SECONDS = 3.0


def _ddl_commits(bench: Bench) -> None:
    table = bench.table()
    bench.sql("BEGIN", f"INSERT INTO {table} VALUES (1)", f"CREATE TABLE {bench.name()} (N NUMBER)", "ROLLBACK")
    expect("Rows after INSERT, CREATE TABLE and ROLLBACK", bench.numbers(table), [1])


def _rollback(bench: Bench) -> None:
    table, accepted = bench.table(1), False
    bench.sql("BEGIN", f"INSERT INTO {table} VALUES (2)")
    with suppress(StatementError):
        accepted = bool(bench.sql(f"INSERT INTO {table} SELECT CAST('x' || N AS NUMBER) FROM {table}"))
    bench.sql("ROLLBACK")
    expect("A statement with a bad value succeeded", accepted, False)
    expect("Rows after a failed statement and ROLLBACK", bench.numbers(table), [1])


def _side_by_side(bench: Bench) -> None:
    first, second, session = bench.table(1), bench.table(1), bench.session
    session.concurrently(lambda: bench.numbers(first), lambda: session.execute("BEGIN"))
    session.concurrently(
        lambda: session.execute(f"INSERT INTO {first} VALUES (2)"),
        lambda: session.execute(f"UPDATE {second} SET N = 2"),
    )
    expect("Rows inside the transaction", (bench.numbers(first), bench.numbers(second)), ([1, 2], [2]))
    bench.sql("ROLLBACK")
    expect("Rows after ROLLBACK", (bench.numbers(first), bench.numbers(second)), ([1], [1]))


def _table_version(bench: Bench) -> None:
    table = bench.table(1)
    columns, rest = version_query(table)

    def version() -> TableVersion:
        return TableVersion(*bench.sql(f"SELECT {', '.join(columns)} {rest}")[0])

    before = version()
    expect("The version of a table that was left alone is the same", version() == before, True)
    bench.sql(f"UPDATE {table} SET N = 2")
    expect("Its token is the same after an UPDATE", version().rows == before.rows, False)
    bench.sql(f"ALTER TABLE {table} ADD COLUMN M NUMBER")
    expect("Its LAST_DDL is the same after an ALTER", version().definition == before.definition, False)


def _overwrite(bench: Bench) -> None:
    table = bench.table(1)
    bench.sql("BEGIN", f"INSERT OVERWRITE INTO {table} (N) SELECT 2")
    expect("Rows inside the transaction", bench.numbers(table), [2])
    bench.sql("ROLLBACK")
    expect("Rows after ROLLBACK", bench.numbers(table), [1])


def _multi_table_insert(bench: Bench) -> None:
    source, low, high = bench.table(1, 2, 3), bench.table(), bench.table()
    for kind, counts in (("ALL", [1, 3]), ("FIRST", [1, 2])):
        routes = f"WHEN N < 2 THEN INTO {low} (N) VALUES (N) WHEN N > 0 THEN INTO {high} (N) VALUES (N)"
        reported = bench.sql("BEGIN", f"INSERT {kind} {routes} SELECT N FROM {source}")[0]
        expect(f"Rows that INSERT {kind} wrote", [len(bench.numbers(table)) for table in (low, high)], counts)
        expect(f"The sum of the result row of INSERT {kind}", sum(map(int, reported)), sum(counts))
        bench.sql("ROLLBACK")
        expect(f"Rows after INSERT {kind} and ROLLBACK", bench.numbers(low) + bench.numbers(high), [])


def _guard(bench: Bench) -> None:
    if bench.second is None:
        raise Untested("It takes a second session.")
    table = bench.table(0)
    advance = f"UPDATE {table} SET N = 1 WHERE N <= 0"
    with ThreadPoolExecutor(1) as pool, bench.second.transaction():
        # The second session's warehouse is awake before its wait is timed.
        bench.second.execute(f"SELECT SUM(N) FROM {table}")
        with bench.session.transaction():
            expect("Rows that the first UPDATE matched", bench.session.execute(advance).count("updated"), 1)
            rival = pool.submit(bench.second.execute, advance)
            waited = not wait([rival], BLOCKED_SECONDS).done
        matched = rival.result().count("updated")
    expect("The second UPDATE waited", waited, True)
    expect("Rows that the second UPDATE matched", matched, 0)


def _query_tag(bench: Bench) -> None:
    def own_tag() -> object:
        with bench.session.connection.cursor() as cursor:
            return cursor.execute("SHOW PARAMETERS LIKE 'QUERY_TAG' IN SESSION").fetchall()[0][1]

    before, tagged = own_tag(), Session(bench.session, query_tag(action="doctor", probe=scratch_name()))
    query_id = tagged.execute("SELECT 1").query_id
    history = f"TABLE({quote(bench.database)}.INFORMATION_SCHEMA.QUERY_HISTORY_BY_SESSION())"
    tags = bench.sql(f"SELECT QUERY_TAG FROM {history} WHERE QUERY_ID = {literal(query_id)}")
    expect("The statement's tag in query history", tags, [(tagged.tag,)])
    expect("The session's own tag", own_tag(), before)


def _stream(bench: Bench) -> None:
    table, copy, stream = bench.table(), bench.table(), bench.name()
    bench.sql(f"CREATE STREAM {stream} ON TABLE {table}")
    bench.session.execute_committed(f"INSERT INTO {table} VALUES (1), (2)")
    for ending, left in (("ROLLBACK", [1, 2]), ("COMMIT", [])):
        bench.sql("BEGIN", f"INSERT INTO {copy} SELECT N FROM {stream} WHERE N = 1", ending)
        expect(f"Changes in the stream after reading it and {ending}", bench.numbers(stream), left)


def _current_schema(bench: Bench) -> None:
    def asked() -> tuple[object, ...]:
        return bench.sql("SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()")[0]

    other = scratch_name()
    with bench.dropping(f"SCHEMA IF EXISTS {quote(bench.database, other)}"):
        bench.sql(f"CREATE SCHEMA {quote(bench.database, other)}")
        try:
            expect("The current schema after CREATE SCHEMA", asked(), (bench.database, other))
            expect("The schema that the connector reports", bench.session.namespace, (bench.database, other))
        finally:
            bench.sql(f"USE SCHEMA {quote(bench.database, bench.schema)}")
    expect("The current schema after USE SCHEMA", asked(), (bench.database, bench.schema))


PROBES = (
    Probe("ddl_commits", "DDL commits the open transaction.", _ddl_commits),
    Probe("rollback", "ROLLBACK after a failed statement undoes the earlier ones.", _rollback),
    Probe("side_by_side", "Statements that one session sends at once share its transaction.", _side_by_side),
    Probe("table_version", "A table's change token and LAST_DDL follow its writes and its DDL.", _table_version),
    Probe("insert_overwrite", "INSERT OVERWRITE is part of the transaction.", _overwrite),
    Probe(
        "multi_table_insert", "A multi-table INSERT rolls back, and its result sums to its rows.", _multi_table_insert
    ),
    Probe("guard", "A second session's conditional UPDATE waits, then matches nothing.", _guard),
    Probe("current_schema", "CREATE SCHEMA changes the session's schema, and the connector knows.", _current_schema),
    Probe("query_tag", "A query tag travels with one statement.", _query_tag, "reconciliation"),
    Probe("stream", "A stream's offset moves on COMMIT and not on ROLLBACK.", _stream, "stream sources"),
)
