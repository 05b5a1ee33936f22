"""Commands that show a contract's progress and put it right."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from ..maintenance.repairs.state import manage_snowflake_state
from .connecting import Account, connection_options
from .options import environment_option, feed_option, parameter_option
from .output import json_option, print_json, print_table, say

_HEADINGS = ("Feed", "Watermark", "Files", "Rows")
_CHANGING = (
    click.option("--dry-run", is_flag=True, help="Say what would change, and write nothing."),
    click.option("--run-id", metavar="ID", help="Give the same id to retry: one that has committed does nothing."),
)


@click.group()
def state() -> None:
    """Show a contract's progress, or put it right. No row of the target changes."""


def _add(action: str, summary: str, *own: Callable[[Any], Any]) -> None:
    def command(contract: Any, account: Account, as_json: bool, **options: Any) -> None:
        with account.connect() as session:
            result = manage_snowflake_state(action, contract, session=session, **options)
        (print_json if as_json else _print_state if action == "show" else _print_change)(result)

    shared: list[Any] = [environment_option, feed_option, parameter_option, connection_options, json_option]
    decorated: Any = command
    for decorate in reversed((click.argument("contract"), *own, *shared)):
        decorated = decorate(decorated)
    state.command(action, help=summary)(decorated)


def _cells(feed: dict[str, Any]) -> list[object]:
    return [feed[name] for name in ("name", "watermark", "files", "rows")]


def _print_state(result: dict[str, Any]) -> None:
    rows = "does not exist." if result["table_rows"] is None else f"has {result['table_rows']} rows."
    say(result["target"], rows)
    names = [feed["name"] for feed in result["feeds"]]
    # The feeds of one contract's parameter values share a name.
    feeds = [
        feed | {"name": f"{feed['name']} ({feed['id']})"} if names.count(feed["name"]) > 1 else feed
        for feed in result["feeds"]
    ]
    print_table((*_HEADINGS, "This contract's"), ([*_cells(feed), "yes" if feed["own"] else "no"] for feed in feeds))
    if result["stop"]:
        say("The next run would stop:", result["stop"])


def _print_change(result: dict[str, Any]) -> None:
    say(result["status"], f"{result['target']}, {result['command']}, run {result['run_id']}")
    print_table(
        ("", *_HEADINGS),
        ([when.capitalize(), *_cells(result[when])] for when in ("before", "after") if result.get(when)),
    )
    if "moved_from" in result:
        say(f"From {result['moved_from']}: {', '.join(result['feeds'])}")


_add("show", "Show the feeds of CONTRACT's target, and whether its next run would stop.")
_add("set", "Have CONTRACT go on from the watermark VALUE.", click.argument("value"), *_CHANGING)
_add("reset", "Forget the progress of CONTRACT, so that its next run reads from the start.", *_CHANGING)
_add("adopt", "Have CONTRACT go on from the rows that its target has.", *_CHANGING)
_add("accept-volume", "Let the next load of CONTRACT pass its volume rule, whatever its size.", *_CHANGING)
_add("reset-volume", "Forget the row counts of CONTRACT, so that its volume rule learns a new level.", *_CHANGING)
_add(
    "move",
    "Carry the progress of a renamed table over to the target of CONTRACT.",
    click.option("--from", "from_table", metavar="TABLE", required=True, help="The table's former name."),
    *_CHANGING,
)
