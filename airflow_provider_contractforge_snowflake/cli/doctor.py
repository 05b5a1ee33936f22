"""The command that checks an account."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import asdict

import click

from ..contracts import load_environment
from ..maintenance.doctor import Diagnosis, chosen_probes, diagnose_snowflake_account
from . import Failure
from .connecting import Account, connection_options
from .options import environment_option
from .output import json_option, print_json, print_table, progress, say


@click.command()
@environment_option
@click.option("--database", help="Where the scratch schema goes. By default the connection's, or the evidence's.")
@click.option("--check", "only", metavar="NAME", multiple=True, help="Make only this check. Can be repeated.")
@click.option("--names", is_flag=True, help="With --json, add the role, the messages and the GRANTs.")
@connection_options
@json_option
def doctor(
    environment: str | None, database: str | None, only: tuple[str, ...], names: bool, account: Account, as_json: bool
) -> None:
    """Try each privilege and each Snowflake behaviour that loads rely on, in a scratch schema that is removed.

    It logs in twice, to race two sessions. It fails only if no load could be trusted. The output of --json holds
    none of the account's names or data, so it can go into a bug report.
    """
    settings, races = load_environment(environment), any(probe.name == "guard" for probe in chosen_probes(only))
    with (
        progress("Connecting") as update,
        account.connect() as first,
        account.connect() if races else nullcontext() as second,
    ):
        found = diagnose_snowflake_account(
            session=first,
            second_session=second,
            environment=settings,
            database=database,
            only=only,
            on_check=lambda name: update(f"Checking {name}"),
        )
    if as_json:
        print_json({**found.bug_report(), **({"grants": found.grants, **asdict(found)} if names else {})})
    else:
        _print(found)
    if not found.ok:
        raise Failure(
            f"Essential checks failed: {', '.join(one.name for one in found.checks if one.status == 'FAILED')}"
        )


def _print(found: Diagnosis) -> None:
    rows = (
        (one.name, one.status, one.needed_for or "every load", f"{one.claim}\n{one.detail}".strip())
        for one in found.checks
    )
    print_table(("Check", "Result", "Needed for", "What must hold"), rows, f"Role {found.role}")
    scripts = {
        "Have an administrator run:": found.grants,
        "These could not be removed. Run:": [f"{statement};" for statement in found.left_behind],
    }
    for title, statements in scripts.items():
        for line in [title, *statements] if statements else ():
            say(line)
