"""The process of one CALL. It is run as a script and sees only the standard library and the declared packages.

The first line of stdin describes the call. Then each statement goes to the account as a line of JSON, is run in the
caller's session and is answered by a line, until a last line holds the handler's ``value`` or ``traceback``.
"""

from __future__ import annotations

import io
import json
import os
import re
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import IO, Any


class Channel:
    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(1), "w")
        # What the handler prints must not be taken for a message.
        os.dup2(2, 1)

    def send(self, message: dict[str, Any]) -> None:
        print(json.dumps(message), file=self._out, flush=True)

    def receive(self) -> Any:
        return json.loads(sys.stdin.readline())


def connect(channel: Channel, context: dict[str, str | None]) -> Any:
    """The real connector, with the channel in place of HTTP and with the file streams of a procedure's."""
    from snowflake.connector import SnowflakeConnection, cursor, description

    class Cursor(cursor.SnowflakeCursor):
        def _transfer(self, sql: str, *locations: str, **options: Any) -> None:
            quoted = [
                "'" + location.strip("'").replace("\\", "\\\\").replace("'", "''") + "'" for location in locations
            ]
            self.execute(sql.format(*quoted), _is_internal=True, **options)

        def _download_stream(self, stage_location: str, decompress: bool = False) -> IO[bytes]:
            location = stage_location.strip("'")
            with tempfile.TemporaryDirectory() as folder:
                pattern = "(.*/)?" + re.escape(location.partition("/")[2])
                self._transfer("GET {} {} PATTERN = {}", location, f"file://{folder}/", pattern)
                return io.BytesIO(Path(folder, location.rpartition("/")[2]).read_bytes())

        def _upload_stream(self, input_stream: IO[bytes], stage_location: str, options: Any, *more: Any) -> None:
            folder, _, name = stage_location.strip("'").rpartition("/")
            switches = f"AUTO_COMPRESS = {options['auto_compress']} OVERWRITE = {options['overwrite']}"
            self._transfer("PUT {} {} " + switches, f"file://{name}", f"{folder}/", file_stream=input_stream)

    class Connection(SnowflakeConnection):
        def authenticate_with_retry(self, auth_instance: Any) -> None:
            vars(self._rest)["request"] = self._request

        def _request(self, url: str, body: Any = None, *more: Any, **options: Any) -> Any:
            if not url.startswith("/queries/v1/query-request"):
                return {"success": True}
            channel.send({"request": body})
            return channel.receive()

        def cursor(self, cursor_class: Any = Cursor) -> Any:
            return super().cursor(cursor_class)

    nowhere = {"account": "local", "user": "local", "password": "unused", "host": "127.0.0.1", "protocol": "http"}
    connection = Connection(**nowhere, **context, platform_detection_timeout_seconds=0.0)  # type: ignore[arg-type]
    connection.telemetry_enabled = False
    description.PLATFORM = "XP"
    return connection


def secrets_module(secrets: dict[str, dict[str, str]]) -> ModuleType:
    """``_snowflake``, which holds only the secrets that the procedure declares."""
    module = ModuleType("_snowflake")
    module.__dict__.update(
        get_secret_type=lambda alias: secrets[alias]["TYPE"],
        get_generic_secret_string=lambda alias: secrets[alias]["SECRET_STRING"],
        get_username_password=lambda alias: SimpleNamespace(
            username=secrets[alias]["USERNAME"], password=secrets[alias]["PASSWORD"]
        ),
    )
    return module


def run_handler(channel: Channel, call: dict[str, Any]) -> Any:
    sys.path.append(call["packages"])
    sys.modules["_snowflake"] = secrets_module(call["secrets"])
    connection = connect(channel, call["context"])
    imports = Path("imports").absolute()
    imports.mkdir()
    sys.path.append(str(imports))
    for location in call["imports"]:
        file = imports / location.rpartition("/")[2]
        file.write_bytes(connection.cursor()._download_stream(location).read())
        sys.path += [str(file)] if file.suffix == ".zip" else []
    if call["code"]:
        (imports / "main_module.py").write_text(call["code"])
    module, _, name = call["handler"].rpartition(".")
    session = import_module("snowflake.snowpark").Session.builder.configs({"connection": connection}).create()
    return getattr(import_module(module or "main_module"), name)(session, *call["arguments"])


def main() -> None:
    channel = Channel()
    try:
        channel.send({"value": run_handler(channel, channel.receive())})
    except Exception:
        channel.send({"traceback": traceback.format_exc()})


if __name__ == "__main__":
    main()
