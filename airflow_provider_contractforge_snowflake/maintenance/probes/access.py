"""Privileges in the places that the environment names, and features that depend on the edition."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ...contracts import load_contract, load_environment
from ...deployment.locations import Folder, Schema
from ...deployment.runner import SIGNATURE, Runner
from ...deployment.tasks import Task, TaskGraph, task_schema
from ...errors import StatementError
from ...evidence import EvidenceStore
from ...evidence.tables import TABLE_NAMES
from ...governance.actual import read_actual
from ...governance.visibility import row_policy_question
from ...reconciliation.history import ACCESS_HISTORY, ATTRIBUTION, QUERY_HISTORY, View
from ...runtime.context import RunOptions
from ...runtime.procedure import read_answer
from ...sql.quoting import Table, quote
from .bench import Bench, Probe, Unmet, Untested, expect, scratch_name
from .loads import contract_for, scratch_environment

# Snowflake's number for a feature that the account's edition lacks.
_UNSUPPORTED_ERRNO = 2


@contextmanager
def _creating(bench: Bench, kind: str, schema: Schema) -> Iterator[Table]:
    """A name under which to try CREATE <kind>: in the schema if the role sees it, else in the scratch schema."""
    database, name, exists = bench.session.find_schema(quote(schema.database), quote(schema.name))
    if not exists:
        _require_may_create(bench, kind, schema)
    table = Table(database, name, scratch_name()) if exists else bench.name()
    with bench.dropping(f"{kind} IF EXISTS {table}{SIGNATURE if kind == 'PROCEDURE' else ''}"):
        yield table


def _grants(kind: str, database: str, schema: str) -> tuple[str, str]:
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
    creation = [f"CREATE DATABASE IF NOT EXISTS {quote(schema.database)};"] * (not has_database)
    creation += [f"CREATE SCHEMA IF NOT EXISTS {schema};"]
    grants = map(bench.grant, _grants(kind, schema.database, schema.name))
    raise Unmet(f"The role sees no schema {schema.database}.{schema.name}, and {reason}.", [*creation, *grants])


def _evidence(bench: Bench) -> None:
    settings, store = bench.environment.evidence, EvidenceStore.find(bench.session, bench.environment)
    schema = Schema(store.database, store.schema, settings.create_database, settings.create_schema)
    exists = bench.session.find_schema(quote(store.database), quote(store.schema))[2]
    present = set(bench.session.list_names("OBJECTS", f"SCHEMA {schema}") if exists else ())
    trials: list[Callable[[], None]] = [
        partial(_may_write, bench, kind, store.table(kind)) for kind, name in TABLE_NAMES.items() if name in present
    ]
    if len(trials) < len(TABLE_NAMES):
        trials.append(partial(_may_create_evidence, bench, schema, len(TABLE_NAMES) - len(trials)))
    _all(trials)


def _all(trials: list[Callable[[], None]]) -> None:
    """Go on after a refusal, to name every missing privilege at once."""
    unmet = []
    for trial in trials:
        try:
            trial()
        except Unmet as refusal:
            unmet.append(refusal)
    if unmet:
        raise Unmet(str(unmet[0]), [grant for refusal in unmet for grant in refusal.grants])


def _may_write(bench: Bench, kind: str, table: Table) -> None:
    """These statements match no row, so they change nothing."""
    updates = [f'UPDATE {table} SET "status" = "status" WHERE FALSE'] * (kind == "targets")
    with bench.needing(f"SELECT, INSERT{', UPDATE' * len(updates)} ON TABLE {table}"):
        bench.sql(f"INSERT INTO {table} SELECT * FROM {table} WHERE FALSE", *updates, "COMMIT")


def _may_create_evidence(bench: Bench, schema: Schema, missing: int) -> None:
    if bench.environment.evidence.validate_only_ddl:
        raise Unmet(
            f"The role sees {missing} evidence tables too few, and evidence.validate_only_ddl forbids creating them.",
            [bench.grant(f"SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA {schema}")],
        )
    # Snowflake hides another role's tables from one that has no privilege on them.
    theirs = f"SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA {schema}"
    creation = _grants("TABLE", schema.database, schema.name)
    with _creating(bench, "TABLE", schema) as table, bench.needing(*creation, theirs):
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
        actual = read_actual(bench.session, table, ["rows"])
        expect("Rows in INFORMATION_SCHEMA, and rows seen", (actual.stored_rows, actual.visible_rows), (3, 1))
    finally:
        # A schema cannot be dropped while its policy is attached.
        bench.session.tidy(f"ALTER TABLE {table} DROP ROW ACCESS POLICY {policy}")


def _usage(views: tuple[View, ...], bench: Bench) -> None:
    with bench.needing("DATABASE ROLE SNOWFLAKE.GOVERNANCE_VIEWER"):
        for view in views:
            bench.sql(f"SELECT QUERY_ID FROM {view} WHERE {view.time_column} > CURRENT_TIMESTAMP() LIMIT 1")


def _procedure(bench: Bench) -> None:
    """The real runner under a name of its own, so one that is deployed stays as it is."""
    source, target, stage = bench.table(1, 2), bench.name(), bench.name()
    with _creating(bench, "PROCEDURE", Runner(bench.environment).schema) as name:
        settings = bench.environment.snowflake.to_mapping()
        settings |= {"runner_procedure": str(name), "runtime_create_database": False, "runtime_create_schema": False}
        settings |= dict.fromkeys(("runtime_database", "runtime_schema", "runtime_wheel_uri"))
        runner = Runner(load_environment({**scratch_environment(bench), "parameters": {"snowflake": settings}}))
        bench.sql(f"CREATE STAGE {stage}")
        packages = "DATABASE ROLE SNOWFLAKE.PYPI_REPOSITORY_USER"
        with bench.needing(*_grants("PROCEDURE", name.database, name.schema), packages):
            runner.install(bench.session, Folder((stage.database, stage.schema, stage.name)))
        call = runner.request(load_contract(contract_for(source, target)), scratch_name(), RunOptions())
        read_answer(bench.sql(call)[0][0])
    expect("Rows that the procedure loaded", bench.numbers(target), [1, 2])


def _tasks(bench: Bench) -> None:
    def create(name: Table) -> None:
        task = Task(name.name, warehouse=bench.session.connection.warehouse)
        with bench.needing(*_grants("TASK", name.database, name.schema)):
            bench.sql(TaskGraph(Schema(name.database, name.schema), {}, (task,)).ddl(task))

    def in_its_schema() -> None:
        with _creating(bench, "TASK", task_schema(bench.environment)) as name:
            create(name)

    def execute() -> None:
        create(name := bench.name())
        with bench.needing("EXECUTE TASK ON ACCOUNT"):
            bench.sql(f"EXECUTE TASK {name}")

    _all([in_its_schema, execute])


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
    Probe(
        "procedure", "The runner procedure can be created, and loads a table.", _procedure, "running inside Snowflake"
    ),
    Probe("tasks", "The role may create and execute a task.", _tasks, "task graphs and triggered tasks"),
)
