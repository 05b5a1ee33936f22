"""The local Snowflake as a server for other programs."""

from __future__ import annotations

import json
import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from . import Failure
from .connecting import Account, connection_options
from .options import pairs
from .output import json_option, print_json, say

if TYPE_CHECKING:
    from ..local import LocalSnowflake


@contextmanager
def local_snowflake(**arguments: Any) -> Iterator[LocalSnowflake]:
    """A running local Snowflake that is shut down in order on SIGTERM too."""
    try:
        from ..local import LocalSnowflake
    except ModuleNotFoundError as error:
        raise Failure(str(error)) from error
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield stack.enter_context(LocalSnowflake(**arguments))


@click.group()
def local() -> None:
    """Work with the local Snowflake."""


@local.command()
@click.option("--path", type=click.Path(file_okay=False), help="Keep the account in this folder between runs.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port on 127.0.0.1. By default any.")
@click.option(
    "--bucket",
    "buckets",
    metavar="URL=FOLDER",
    multiple=True,
    callback=pairs,
    help="A folder that stands for a cloud location. Can be repeated.",
)
@click.option("--standard-edition", is_flag=True, help="Lack what Snowflake's Standard Edition lacks.")
@json_option
def serve(path: str | None, port: int, buckets: dict[str, str], standard_edition: bool, as_json: bool) -> None:
    """Serve a local Snowflake until Ctrl-C, and print how to connect to it."""
    for folder in buckets.values():
        if not Path(folder).is_dir():
            raise click.BadParameter(f"{folder!r} is not a folder", param_hint="--bucket")
    with (
        suppress(KeyboardInterrupt),
        local_snowflake(path=path, buckets=buckets, port=port, standard_edition=standard_edition) as server,
        TemporaryDirectory(prefix="contractforge-") as private,
    ):
        options = Path(private, "connect-options.json")
        options.write_text(json.dumps(server.connect_options()))
        if as_json:
            ways = {"connect_options": server.connect_options(), "connect_options_file": options}
            print_json({**ways, "environ": server.environ()}, indent=None)
        else:
            say(f"The local Snowflake listens on 127.0.0.1:{server.port}. Ctrl-C stops it.\n")
            say(f"For this command:\n  --connect-options {shlex.quote(str(options))}\n")
            say("For Airflow, as the connection snowflake_default (or --conn-id snowflake_default):")
            for name, value in server.environ().items():
                say(f"  export {name}={shlex.quote(value)}")
        threading.Event().wait()


@local.command("advance-clock")
@click.option("--days", type=click.IntRange(0), default=0, help="Whole days to add.")
@click.option("--hours", type=click.IntRange(0), default=0, help="Hours to add.")
@click.option("--minutes", type=click.IntRange(0), default=0, help="Minutes to add.")
@connection_options
@json_option
def advance_clock(days: int, hours: int, minutes: int, account: Account, as_json: bool) -> None:
    """Move the clock of a running local Snowflake forward, and print its time."""
    from ..session import Session

    seconds = ((days * 24 + hours) * 60 + minutes) * 60
    if not seconds:
        raise click.UsageError("Say how far: give --days, --hours or --minutes.")
    with account.connect() as connection:
        now = Session(connection).execute(f"CALL SYSTEM$ADVANCE_LOCAL_CLOCK({seconds})").rows[0][0]
    if as_json:
        print_json({"now": now.isoformat()})
    else:
        say(f"It is now {now.isoformat(sep=' ', timespec='seconds')} in the local Snowflake.")
