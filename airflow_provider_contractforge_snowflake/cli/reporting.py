"""The command that writes the HTML report."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from ..contracts import load_environment
from ..report import Facts, read_facts, render_page
from ..report.facts import MAX_DAYS
from .connecting import Account, connection_options
from .options import environment_option
from .output import json_option, print_json, progress, say

output_option = click.option(
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="contractforge-report.html",
    show_default=True,
    help="Where to write the report.",
)


def write_report(facts: Facts, output: Path, title: str, note: str | None = None) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(render_page(facts, title=title, note=note), encoding="utf-8", newline="\n")


@click.command()
@environment_option
@click.option("--days", type=click.IntRange(1, MAX_DAYS), default=30, show_default=True, help="How far back to look.")
@click.option("--title", default="Snowflake loads", show_default=True, help="The page's heading.")
@output_option
@connection_options
@json_option
def report(environment: str | None, days: int, title: str, output: Path, account: Account, as_json: bool) -> None:
    """Write one self-contained HTML page about recent runs, from the evidence. --json also prints its figures."""
    settings = load_environment(environment)
    with progress("Reading the evidence"), account.connect() as session:
        facts = read_facts(session, settings, days)
    write_report(facts, output, title)
    if as_json:
        print_json({"report": output, **asdict(facts)})
    else:
        say("Wrote", output, "about", facts.totals["runs"], "runs.")
