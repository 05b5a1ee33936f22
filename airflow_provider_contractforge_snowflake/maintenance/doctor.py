"""Finds out whether an account and a role can do what the product relies on, by doing it in a scratch schema."""

from __future__ import annotations

import platform
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from ..contracts import EnvironmentLike, load_environment
from ..contracts.faults import suggestion
from ..environments.placement import evidence_schema
from ..errors import ContractError, ContractForgeError, SnowflakeError, StateError
from ..evidence.store import OPEN_TRANSACTION
from ..session import Session, query_tag
from ..sql.quoting import Names, new_name, quote
from ..version import __version__
from .probes import PROBES
from .probes.bench import Bench, Probe, Unmet, Untested


@dataclass(frozen=True)
class Check:
    """What one probe found.

    :param status: PASSED; FAILED, which stops every load; WARNED, which stops only `needed_for`; or SKIPPED.
    :param detail: What was found in place of the `claim`.
    :param grants: The statements with which an administrator cures it.
    :param summary: The `detail` without any name, value or message of the account's.
    """

    name: str
    claim: str
    needed_for: str | None
    status: str = "PASSED"
    detail: str = ""
    grants: list[str] = field(default_factory=list)
    summary: str = ""


@dataclass(frozen=True)
class Diagnosis:
    """The doctor's findings.

    :param left_behind: The DROP statements that failed, for the reader to run.
    """

    role: str
    checks: list[Check]
    left_behind: list[str]
    snowflake_version: str = ""

    @property
    def ok(self) -> bool:
        """Whether nothing essential failed."""
        return all(check.status != "FAILED" for check in self.checks)

    @property
    def grants(self) -> list[str]:
        return list(dict.fromkeys(grant for check in self.checks for grant in check.grants))

    def bug_report(self) -> dict[str, Any]:
        """Plain JSON that holds none of the account's names or data."""
        from snowflake.connector import __version__ as connector

        versions = {"provider": __version__, "python": platform.python_version(), "connector": connector}
        shown = ("name", "claim", "needed_for", "status", "summary")
        checks = [{field: getattr(check, field) for field in shown} for check in self.checks]
        return {"ok": self.ok, "versions": {**versions, "snowflake": self.snowflake_version}, "checks": checks}


def chosen_probes(only: Collection[str]) -> list[Probe]:
    names = [probe.name for probe in PROBES]
    for name in only:
        if name not in names:
            raise ContractError(f"There is no check {name!r}; {suggestion(name, names)}")
    return [probe for probe in PROBES if probe.name in only or not only]


def diagnose_snowflake_account(
    *,
    session: Any,
    second_session: Any = None,
    environment: EnvironmentLike | None = None,
    database: str | None = None,
    only: Collection[str] = (),
    on_check: Callable[[str], None] = lambda name: None,
) -> Diagnosis:
    """Probe each behaviour and privilege. Whatever is created is removed.

    :param session: A connector connection.
    :param second_session: Another one of the same role. Without it, the guard against concurrent runs is not probed.
    :param environment: A mapping or a path. Its role and warehouse are used, and its schemas checked.
    :param database: Where the scratch schema goes. By default the session's database, or else the evidence's.
    :param only: The names of the checks to make. By default all.
    :param on_check: Called with each check's name before it is made.
    """
    settings, probes, tag = load_environment(environment), chosen_probes(only), query_tag(action="doctor")
    first, second = Session(session, tag), second_session and Session(second_session, tag)
    with ExitStack() as stack:
        for one in filter(None, (first, second)):
            stack.enter_context(one.using(settings.snowflake.role, settings.snowflake.warehouse))
        role, version = first.execute("SELECT CURRENT_ROLE(), CURRENT_VERSION()").rows[0]
        if first.has_open_transaction():
            raise StateError(OPEN_TRANSACTION)
        before = [name for name in first.namespace if name]
        declared = database or (quote(before[0]) if before else evidence_schema(settings)[0])
        found = Names(first.list_names("DATABASES", like=declared)).find(declared)
        bench = Bench(first, second, settings, role, found or new_name(declared))
        if before:
            stack.callback(first.try_execute, f"USE {'SCHEMA' if before[1:] else 'DATABASE'} {quote(*before)}")
        stack.enter_context(bench.dropping(f"SCHEMA IF EXISTS {quote(bench.database, bench.schema)}"))
        checks = [_check(probe, bench) for probe in _PREREQUISITES]
        ready = all(check.status == "PASSED" for check in checks)
        for probe in probes:
            on_check(probe.name)
            skipped = Check(probe.name, probe.claim, probe.needed_for, "SKIPPED", "It needs the two checks above.")
            checks.append(_check(probe, bench) if ready else skipped)
    return Diagnosis(role, checks, bench.litter, version)


def _check(probe: Probe, bench: Bench) -> Check:
    check, failed = Check(probe.name, probe.claim, probe.needed_for), "WARNED" if probe.needed_for else "FAILED"
    try:
        probe.run(bench)
    except Untested as reason:
        return replace(check, status="SKIPPED", detail=str(reason), summary=str(reason))
    except ContractForgeError as error:
        bench.session.try_execute("ROLLBACK")
        grants = error.grants if isinstance(error, Unmet) else []
        return replace(check, status=failed, detail=error.one_line, grants=grants, summary=_summary(error))
    return check


def _summary(error: ContractForgeError) -> str:
    """Snowflake's messages and the engine's quote names and values, so only their kind is told."""
    if isinstance(error, Unmet):
        return error.summary
    return f"Snowflake's error {error.errno}." if isinstance(error, SnowflakeError) else f"{type(error).__name__}."


def _warehouse(bench: Bench) -> None:
    if not bench.sql("SELECT CURRENT_WAREHOUSE()")[0][0]:
        raise Unmet(
            "The session has no warehouse: the connection names none, or one that the role may not use.",
            [bench.grant("USAGE ON WAREHOUSE <name>")],
        )


def _scratch_schema(bench: Bench) -> None:
    try:
        with bench.needing(f"USAGE, CREATE SCHEMA ON DATABASE {quote(bench.database)}"):
            bench.sql(f"CREATE SCHEMA {quote(bench.database, bench.schema)}")
    except Unmet as refusal:
        bench.litter.clear()
        raise Unmet(f"{refusal} Name another database, or grant this for the doctor alone.", refusal.grants) from None


_PREREQUISITES = (
    Probe("warehouse", "The session has a warehouse.", _warehouse),
    Probe("scratch_schema", "The role may create a schema for the other checks.", _scratch_schema),
)
