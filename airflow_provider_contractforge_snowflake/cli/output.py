"""What commands print: results on stdout, as tables or JSON, and progress on stderr. Text is never read as markup."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, for scripts.")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLOURS = {
    **dict.fromkeys(("SUCCESS", "SUPPORTED", "PASSED", "RECORDED", "OK", "FINE"), "green"),
    **dict.fromkeys(("SUPPORTED_WITH_WARNINGS", "RECORDED_WITH_WARNINGS", "WARNED", "PENDING"), "yellow"),
    **dict.fromkeys(("STALE", "QUARANTINED", "HELD", "REVIEW_REQUIRED"), "yellow"),
    **dict.fromkeys(("FAILED", "FAILING", "UNSUPPORTED"), "red"),
}
_UNWRAPPED = 200


def printable(value: object) -> str:
    """Text with its control characters spelled out, so that it cannot steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", str(value))


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    screen = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not screen.is_terminal:
        screen.width = _UNWRAPPED
    return screen


def text(value: object) -> Text:
    """A value for people: whole numbers in groups of three, status words in colour, None as nothing."""
    from rich.text import Text

    shown = "" if value is None else f"{value:,}" if type(value) is int else printable(value)
    return Text(shown, style=_COLOURS.get(shown, ""))


def say(*parts: object, stderr: bool = False) -> None:
    """Print one line made of parts, each shown as by `text`."""
    console(stderr=stderr).print(*map(text, parts), soft_wrap=True)


def print_json(value: object, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent, default=str))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print rows under headers, numbers to the right. No rows print nothing."""
    from rich import box
    from rich.table import Table

    if not (listed := list(rows)):
        return
    table = Table(title=title and text(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for index, header in enumerate(headers):
        numeric = any(type(row[index]) in (int, float) for row in listed)
        table.add_column(text(header), justify="right" if numeric else "left", overflow="fold")
    for row in listed:
        table.add_row(*map(text, row))
    console().print(table)


def print_warnings(warnings: Iterable[Mapping[str, object]]) -> None:
    """Print warnings that have a `code` and a `message`."""
    print_table(("Warning", "Message"), ((warning["code"], warning["message"]) for warning in warnings))


@contextmanager
def progress(message: str) -> Iterator[Callable[[str], None]]:
    """Show on stderr what is going on, and give a function that changes the message.

    A terminal gets a spinner and the time taken. A log gets one line for each new message.
    """
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    screen = console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    live = screen.is_terminal
    with Progress(*columns, console=screen, transient=True, redirect_stdout=False, disable=not live) as bar:
        task = bar.add_task("")

        def update(now: str) -> None:
            if not live and bar.tasks[0].description != printable(now):
                say(now, stderr=True)
            bar.update(task, description=printable(now))

        update(message)
        yield update
