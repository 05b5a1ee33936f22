"""What Snowflake says of a table, and the properties that change what a write does."""

from __future__ import annotations

from ...errors import MissingObjectError, StateError, StatementError
from ...sql.quoting import literal, quote
from ...sql.schema import NO_COLLATION
from ...sql.types import collate
from ...state.store import read_table, require_nothing_diverted
from .bench import Bench, Probe, Unmet, Untested, expect, is_denial, scratch_name


def _identity(bench: Bench) -> None:
    table, session = bench.table(1, 2), bench.session
    first = read_table(session, table)
    expect("ROW_COUNT of a new table", first and first.rows, 2)
    for statement, rows in ((f"INSERT OVERWRITE INTO {table} SELECT 3", 1), (f"TRUNCATE TABLE {table}", 0)):
        session.execute_committed(statement)
        found, verb = read_table(session, table), statement.split()[0]
        expect(f"ROW_COUNT right after {verb}", found and found.rows, rows)
        expect(f"CREATED is the same after {verb}", bool(found and first and found.created == first.created), True)
    bench.sql(f"CREATE OR REPLACE TABLE {table} (N NUMBER)")
    found = read_table(session, table)
    expect("CREATED is new after OR REPLACE", bool(found and first and found.created != first.created), True)


def _last_altered(bench: Bench) -> None:
    target, guard = bench.table(1), bench.table(1)

    def target_is_later() -> bool:
        ((later,),) = bench.sql(
            f"SELECT MAX(IFF(TABLE_NAME = {literal(target.name)}, LAST_ALTERED, NULL)) > "
            f"MAX(IFF(TABLE_NAME = {literal(guard.name)}, LAST_ALTERED, NULL)) "
            f"FROM {quote(bench.database)}.INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = {literal(bench.schema)}"
        )
        return bool(later)

    with bench.session.transaction():
        bench.sql(f"INSERT INTO {target} VALUES (2)", f"UPDATE {guard} SET N = 2")
    expect("A table is altered later than the last one of its transaction", target_is_later(), False)
    bench.session.execute_committed(f"UPDATE {target} SET N = N + 1")
    expect("It is after an UPDATE of its own", target_is_later(), True)


def _time_travel(bench: Bench) -> None:
    table = bench.table(1)
    with bench.session.transaction():
        bench.sql(f"INSERT INTO {table} VALUES (2)")
        middle = literal(bench.session.execute(f"DELETE FROM {table} WHERE N = 1").query_id)
        bench.sql(f"INSERT INTO {table} VALUES (3)")
    bench.session.execute_committed(f"INSERT INTO {table} VALUES (4)")
    for side, rows in (("BEFORE", [(1,)]), ("AT", [(2,), (3,)])):
        found = bench.sql(f"SELECT N FROM {table} {side}(STATEMENT => {middle}) ORDER BY N")
        expect(f"The rows {side} a statement in the middle of a transaction", found, rows)


def _missing_objects(bench: Bench) -> None:
    """The state query tells by the name in the error which of its tables is not there yet."""
    table, database = bench.name(), scratch_name()
    for kind, name, source in (
        ("table", table.name, table),
        ("database", database, f"{database}.INFORMATION_SCHEMA.TABLES"),
    ):
        try:
            bench.sql(f"SELECT 1 UNION ALL SELECT 1 FROM {source}")
        except MissingObjectError as error:
            expect(f"The error for a missing {kind} names it", name in str(error), True)
        else:
            raise Unmet(f"Reading a missing {kind}: expected an error, found none.")


def _collation(bench: Bench) -> None:
    table = bench.name()
    columns = f"{collate('COLUMN1', 'en-ci')} AS K, {collate(collate('COLUMN1', 'en-ci'))} AS V"
    bench.sql(f"CREATE TEMPORARY TABLE {table} {NO_COLLATION} AS SELECT {columns} FROM VALUES ('a'), ('A')")
    described = [column.type.collation for column in bench.session.table_columns(table)]
    expect("The collations of a staged batch", described, ["en-ci", ""])
    counts = f"SELECT COUNT(DISTINCT K), COUNT(DISTINCT V), COUNT(DISTINCT HASH({collate('K')})) FROM {table}"
    expect("Distinct keys, values and hashes of a and A", bench.sql(counts), [(1, 2, 2)])


def _error_logging(bench: Bench) -> None:
    table, session, noticed = bench.name(), bench.session, False
    try:
        bench.sql(f"CREATE TABLE {table} (N NUMBER NOT NULL) ERROR_LOGGING = TRUE")
    except StatementError as error:
        if is_denial(error):
            raise
        raise Untested("This account has no error logging.") from None
    facts = read_table(session, table)
    expect("INFORMATION_SCHEMA shows the property", facts and facts.logs_errors, True)
    with session.transaction():
        bench.sql(f"INSERT INTO {table} VALUES (1)")
        require_nothing_diverted(session, table)
        bench.sql(f"INSERT INTO {table} VALUES (2), (NULL)")
        try:
            require_nothing_diverted(session, table)
        except StateError:
            noticed = True
    expect("A diverted row shows before COMMIT", noticed, True)


PROBES = (
    Probe("table_identity", "CREATED tells a table from its replacement, and ROW_COUNT is up to date.", _identity),
    Probe("last_altered", "LAST_ALTERED shows DML that follows a commit.", _last_altered, "histories edited by hand"),
    Probe("time_travel", "BEFORE and AT a statement lie on either side of its transaction.", _time_travel, "undo"),
    Probe("missing_objects", "A missing object gives the known error, with its name.", _missing_objects),
    Probe("collation", "A staged batch has the collations that it is given, and no others.", _collation),
    Probe(
        "error_logging",
        "A diverted row is in the error table before COMMIT.",
        _error_logging,
        "targets with ERROR_LOGGING",
    ),
)
