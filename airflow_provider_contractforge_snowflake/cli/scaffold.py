"""A new project."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from string import Template

import click

from . import BAD_INPUT, Failure
from .output import say

_STARTER = Path(__file__).with_name("starter")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option("--name", help="Names the project, its DAG and its schemas. By default the folder's name.")
def init(folder: Path, name: str | None) -> None:
    """Write a working project into FOLDER, by default the current one. No file is overwritten.

    It has three contracts, environments for development, pull requests and production, a DAG, a test and a CI script.
    """
    name = re.sub(r"[ .-]", "_", folder.resolve().name) if name is None else name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise click.UsageError(
            f"{name!r} cannot name a DAG and schemas: give --name, a letter, then letters, digits or _."
        )
    files = {
        folder / source.relative_to(_STARTER).with_suffix(""): source for source in sorted(_STARTER.rglob("*.template"))
    }
    if taken := [str(path) for path in files if path.exists()]:
        raise Failure(f"Nothing was written, because these exist already: {', '.join(taken)}", BAD_INPUT)
    for path, source in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(source.read_text("utf-8")).substitute(name=name, upper=name.upper()), "utf-8")
        say("Wrote", path)
    place = shlex.quote(str(folder))
    say(f"\nCheck it:     contractforge-snowflake validate {place}")
    say(f"Build dev:    contractforge-snowflake build {place} --connection NAME")
    say(f"Schedule it:  put the folder among Airflow's DAGs, then: airflow dags test {name}")
    say("The DAG uses the Airflow connection snowflake_default. `contractforge-snowflake local serve` provides one.")
