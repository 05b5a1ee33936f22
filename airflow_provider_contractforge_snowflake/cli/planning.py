"""Commands that read contracts and change nothing."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..contracts import SCHEMA_KINDS, Contract, json_schema, load_contract, load_environment
from ..contracts.faults import suggestion
from ..errors import ContractError
from ..planning import validate_project
from ..runtime.preview import plan_snowflake_contract
from . import FAILED
from .connecting import Account, connection_options
from .options import environment_option, environment_secret, parameter_option
from .output import json_option, print_json, print_table, printable, progress, say


@click.command()
@click.argument("contract")
@environment_option
@parameter_option
@connection_options
@json_option
def plan(contract: str, environment: str | None, parameters: dict[str, str], account: Account, as_json: bool) -> None:
    """Say whether CONTRACT can run, and exit with 1 if it cannot.

    With a connection, also list the changes that a run would make to the account. Nothing is changed.
    """
    planned = plan_snowflake_contract(contract, environment=environment)
    if parameters:
        refuse_unused(parameters, load_contract(contract))
    compared = account.given and not planned.blockers
    if compared:
        with progress("Comparing the contract with the account"), account.connect() as session:
            planned = plan_snowflake_contract(
                contract, environment=environment, session=session, parameters=parameters, secrets=environment_secret
            )
    if as_json:
        print_json(planned.to_dict())
    else:
        say(planned.status, f"{contract} on {planned.subtarget}")
        print_table(("Step", "What it does"), ((step.name, step.intent) for step in planned.plan))
        findings = ((item.status, item.code, item.field, item.message) for item in planned.findings)
        print_table(("Status", "Finding", "Field", "Message"), findings)
        print_changes(planned.changes)
        if compared and not planned.changes:
            say("A run would change no schema, comment, tag, policy or grant.")
    if not planned.runnable or any(change.get("change_type") == "refused" for change in planned.changes):
        click.get_current_context().exit(FAILED)


def refuse_unused(parameters: Iterable[str], *contracts: Contract) -> None:
    """A misspelled `--param` would leave the contract's default in force, and load the wrong rows."""
    from ..sql.fragments import parameters_in
    from ..sql.selection import INTERVAL_PARAMETERS

    known = parameters_in(json.dumps([one.to_mapping() for one in contracts])) | INTERVAL_PARAMETERS
    for name in parameters:
        if name not in known:
            raise ContractError(f"--param {name}: the contract has no such parameter; {suggestion(name, known)}")


def print_changes(changes: Iterable[Mapping[str, Any]]) -> None:
    print_table(("Change", "Details"), ((change.get("change_type"), details_of(change)) for change in changes))


def details_of(change: Mapping[str, Any]) -> str:
    details = {name: value for name, value in change.items() if name != "change_type" and value is not None}
    return str(details.get("message") or ", ".join(f"{name}: {value}" for name, value in details.items()))


@click.command()
@click.argument("contract")
@environment_option
@click.option(
    "--output-dir", type=click.Path(file_okay=False, path_type=Path), help="Write the SQL to a file in this folder."
)
@json_option
def render(contract: str, environment: str | None, output_dir: Path | None, as_json: bool) -> None:
    """Print the statements that a run of CONTRACT sends, without connecting."""
    from ..runtime.render import render_contract

    loaded = load_contract(contract)
    statements = render_contract(loaded, load_environment(environment, loaded))
    script = "\n\n".join(f"{statement};" for statement in statements) + "\n"
    if output_dir:
        output_dir.mkdir(parents=True, exist_ok=True)
        path = output_dir / f"{Path(contract).stem.removesuffix('.ingestion')}.sql"
        path.write_text(script, encoding="utf-8")
        say(f"Wrote {len(statements)} statements to {path}", stderr=True)
    if as_json:
        print_json({"statements": statements})
    elif not output_dir:
        click.echo(script, nl=False)


@click.command()
@click.argument("project", default=".")
@click.option("--environment-key", metavar="KEY", help="Which of the project's environments to check.")
@json_option
def validate(project: str, environment_key: str | None, as_json: bool) -> None:
    """Check the graph, files and plans of PROJECT without connecting, and exit with 1 on any fault.

    PROJECT is a project.yaml or its folder, by default the current one.
    """
    faults = validate_project(project, environment_key)
    if as_json:
        print_json({"status": "FAILED" if faults else "OK", "faults": [asdict(fault) for fault in faults]})
    elif faults:
        # One unwrapped line for each, starting with file and line, as editors and CI services expect.
        click.echo(printable("\n".join(map(str, faults))))
        say("FAILED", f"with {len(faults)} {'fault' if len(faults) == 1 else 'faults'}", stderr=True)
    else:
        say("OK", "Every step of the project can run.")
    if faults:
        click.get_current_context().exit(FAILED)


@click.command()
@click.argument("kind", type=click.Choice(SCHEMA_KINDS, case_sensitive=False), default="contract")
def schema(kind: str) -> None:
    """Print the JSON Schema of a kind of file, by default a contract, for completion and checks in editors."""
    print_json(json_schema(kind))
