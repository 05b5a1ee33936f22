"""How a command is told what to work on: a contract, or a project with an environment and selectors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from ..contracts.choice import Choice

key_option = click.option("--environment-key", "-e", metavar="KEY", help="One of the project's environments.")
_SELECTORS = "NAME, layer:NAME, tag:NAME or changed:GIT_REF, with + before for upstream and after for downstream."


def _words(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    if not all(value.strip() for value in given):
        # An unset shell variable must not choose the whole project.
        raise click.BadParameter("is empty")
    return list(given)


def choice_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add PATH, which is a contract or a project, and the options that narrow it. The command gets a `choice`."""

    @click.argument("path", default=".")
    @click.option("--environment", metavar="FILE", help="An environment file, in place of the project's.")
    @key_option
    @click.option("--select", "-s", metavar="SELECTOR", multiple=True, callback=_words, help=_SELECTORS)
    @click.option("--exclude", metavar="SELECTOR", multiple=True, callback=_words, help="Steps to leave out.")
    @functools.wraps(command)
    def with_choice(
        path: str,
        environment: str | None,
        environment_key: str | None,
        select: list[str],
        exclude: list[str],
        **others: Any,
    ) -> Any:
        return command(choice=Choice(path, environment, environment_key, select, exclude), **others)

    return with_choice
