"""Privileges in the places that the environment names, and features that depend on the edition."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ...deployment.locations import Schema
from ...deployment.runner import SIGNATURE
from ...errors import StatementError
from ...evidence import EvidenceStore
from ...evidence.tables import TABLE_NAMES
from ...governance.actual import read_actual
from ...governance.visibility import may_have_row_policy, row_policy_question
from ...reconciliation.history import ACCESS_HISTORY, ATTRIBUTION, QUERY_HISTORY, View
from ...sql.quoting import Table, quote
from .bench import Bench, Probe, Unmet, Untested, expect, scratch_name

# Snowflake's number for a feature that the account's edition lacks.
_UNSUPPORTED_ERRNO = 2


@contextmanager
def creating(bench: Bench, kind: str, schema: Schema) -> Iterator[Table]:
    """A name under which to try CREATE <kind>: in the schema if the role sees it, else in the scratch schema."""
    database, name, exists = bench.session.find_schema(quote(schema.database), quote(schema.name))
    if not exists:
        _require_may_create(bench, kind, schema)
    table = Table(database, name, scratch_name()) if exists else bench.name()
    with bench.dropping(f"{kind} IF EXISTS {table}{SIGNATURE if kind == 'PROCEDURE' else ''}"):
        yield table


def grants_to_create(kind: str, database: str, schema: str) -> tuple[str, str]:
    return f"USAGE ON DATABASE {quote(database)}", f"USAGE, CREATE {kind} ON SCHEMA {quote(database, schema)}"


def _require_may_create(bench: Bench, kind: str, schema: Schema) -> None:
    """The schema would be created on first use. If the role cannot, the least cure is that an administrator does."""
    has_database = schema.database in bench.session.list_names("DATABASES", like=schema.database)
    level, trial = ("SCHEMA", quote(schema.database, scratch_name())) if has_database else ("DATABASE", scratch_name())
    reason = "the environment forbids creating it"
    try:
        if schema.create_schema and (has_database or schema.create_database):
            with bench.needing(), bench.dropping(f"{level} IF EXISTS {trial}"):
                bench.sql(f"CREATE {level} {trial}", f"USE SCHEMA {quote(bench.database, bench.schema)}")
            return
    except Unmet:
        reason = "may not create it"
    creation = [] if has_database else [f"CREATE DATABASE IF NOT EXISTS {quote(schema.database)};"]
    creation += [f"CREATE SCHEMA IF NOT EXISTS {schema};"]
    grants = map(bench.grant, grants_to_create(kind, schema.database, schema.name))
    raise Unmet(f"The role sees no schema {schema.database}.{schema.name}, and {reason}.", [*creation, *grants])


def _evidence(bench: Bench) -> None:
    settings, store = bench.environment.evidence, EvidenceStore.find(bench.session, bench.environment)
    schema = Schema(store.database, store.schema, settings.create_database, settings.create_schema)
    exists = bench.session.find_schema(quote(store.database), quote(store.schema))[2]
    present = set(bench.session.list_names("OBJECTS", f"SCHEMA {schema}") if exists else ())
    tables = [store.table(kind) for kind, name in TABLE_NAMES.items() if name in present]
    trials: list[Callable[[], None]] = [partial(_may_write, bench, table) for table in tables]
    missing = len(TABLE_NAMES) - len(tables)
    # Each new target gets a guard table, so a role that loads must be able to create tables there.
    if missing or store.may_create:
        trials.append(partial(_may_create_evidence, bench, schema, missing))
    try_all(trials)


def try_all(trials: list[Callable[[], None]]) -> None:
    """Go on after a refusal, to name every missing privilege at once."""
    unmet = []
    for trial in trials:
        try:
            trial()
        except Unmet as refusal:
            unmet.append(refusal)
    if unmet:
        raise Unmet(str(unmet[0]), [grant for refusal in unmet for grant in refusal.grants])


def _may_write(bench: Bench, table: Table) -> None:
    """The statement matches no row, so it changes nothing."""
    with bench.needing(f"SELECT, INSERT ON TABLE {table}"):
        bench.sql(f"INSERT INTO {table} SELECT * FROM {table} WHERE FALSE", "COMMIT")


def _may_create_evidence(bench: Bench, schema: Schema, missing: int) -> None:
    if bench.environment.evidence.validate_only_ddl:
        raise Unmet(
            f"The role sees {missing} evidence tables too few, and evidence.validate_only_ddl forbids creating them.",
            [bench.grant(f"SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA {schema}")],
        )
    # Snowflake hides another role's tables from one that has no privilege on them.
    theirs = f"SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA {schema}"
    creation = grants_to_create("TABLE", schema.database, schema.name)
    with creating(bench, "TABLE", schema) as table, bench.needing(*creation, theirs):
        bench.sql(f"CREATE TABLE {table} (N NUMBER)")


def _row_policy(bench: Bench) -> None:
    table, policy = bench.table(1, 2, 3), bench.name()
    expect("The plan of a table without a policy names one", bench.sql(row_policy_question(table)), [(False,)])
    try:
        bench.sql(f"CREATE ROW ACCESS POLICY {policy} AS (N NUMBER) RETURNS BOOLEAN -> N = 1")
    except StatementError as error:
        if error.errno == _UNSUPPORTED_ERRNO:
            raise Untested("This edition has no row access policies.") from None
        raise
    bench.sql(f"ALTER TABLE {table} ADD ROW ACCESS POLICY {policy} ON (N)")
    try:
        expect("The plan of a table with a policy names one", bench.sql(row_policy_question(table)), [(True,)])
        expect("EXPLAIN names it too", may_have_row_policy(bench.session, table), True)
        actual = read_actual(bench.session, table, ["rows"])
        expect("Rows in INFORMATION_SCHEMA, and rows seen", (actual.stored_rows, actual.visible_rows), (3, 1))
    finally:
        # A schema cannot be dropped while its policy is attached.
        bench.session.try_execute(f"ALTER TABLE {table} DROP ROW ACCESS POLICY {policy}")


def _usage(views: tuple[View, ...], bench: Bench) -> None:
    with bench.needing("DATABASE ROLE SNOWFLAKE.GOVERNANCE_VIEWER"):
        for view in views:
            bench.sql(f"SELECT QUERY_ID FROM {view} WHERE {view.time_column} > CURRENT_TIMESTAMP() LIMIT 1")


PROBES = (
    Probe("evidence", "The role may write the environment's evidence, or create it.", _evidence),
    Probe(
        "row_policy",
        "A plan shows a row access policy, and INFORMATION_SCHEMA counts the rows that it hides.",
        _row_policy,
        "targets with a row access policy",
    ),
    Probe(
        "account_usage",
        "The role may read query history and its credits.",
        partial(_usage, (QUERY_HISTORY, ATTRIBUTION)),
        "reconcile-cost",
    ),
    Probe(
        "access_history", "The role may read ACCESS_HISTORY.", partial(_usage, (ACCESS_HISTORY,)), "reconcile-lineage"
    ),
)
