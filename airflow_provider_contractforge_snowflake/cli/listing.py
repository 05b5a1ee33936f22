"""The steps of a project."""

from __future__ import annotations

import click

from ..environments.choice import Choice
from .choosing import choice_options
from .output import json_option, print_json, print_table


@click.command()
@choice_options
@json_option
def ls(choice: Choice, as_json: bool) -> None:
    """List the chosen steps of the project at PATH, upstream first, without connecting."""
    steps = [
        {
            "step": step.name,
            "layer": step.layer,
            "target": str(step.target),
            "reads": [*filter(None, [step.source_table]), *map(str, step.references)],
            "upstream": step.upstream,
            "tags": step.tags,
            "contract": step.path,
        }
        for step in choice.steps
    ]
    if as_json:
        print_json({"steps": steps})
    else:
        rows = ((step.name, step.layer, step.target, ", ".join(step.upstream)) for step in choice.steps)
        print_table(("Step", "Layer", "Target", "After"), rows)
