"""Options that several commands share."""

from __future__ import annotations

import click

environment_option = click.option("--environment", metavar="FILE", help="The environment file.")


def pairs(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Read a repeated NAME=VALUE option."""
    values: dict[str, str] = {}
    for item in given:
        name, equals, value = item.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write {option.metavar}, not {item!r}")
        if name in values:
            raise click.BadParameter(f"{name!r} is given twice")
        values[name] = value
    return values


parameter_option = click.option(
    "--param",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    callback=pairs,
    help="The text of {{ param:NAME }}. Can be repeated.",
)
