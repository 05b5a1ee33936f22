"""The public face of the local Snowflake."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import snowflake.connector

from . import catalog, tls
from .account import Account
from .behavior import Behavior
from .errors import SqlError
from .faults import Match, Trigger
from .server import HOST, Server
from .statement import Record
from .usage.views import AccountUsage

# Without it the connector probes the metadata addresses of the cloud providers.
_NO_DETECTION = {"SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true"}


class LocalSnowflake:
    """A Snowflake account on this machine, served on 127.0.0.1 while the ``with`` block lasts.

    :param path: A folder that keeps the account between runs. By default nothing is kept.
    :param buckets: The local folders that stand for cloud locations, by URL.
    :param latency_seconds: How long each statement waits before it runs. It can be changed at any time.
    :param port: The port to listen on. By default any free one.
    :param standard_edition: Lack what Snowflake's Standard Edition lacks. ``behavior`` holds it, and can be changed.
    :param large_default_sizes: Give VARCHAR and BINARY the announced 128 MB and 64 MB. ``behavior`` holds it too.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        buckets: Mapping[str, str | os.PathLike[str]] | None = None,
        latency_seconds: float = 0,
        *,
        port: int = 0,
        standard_edition: bool = False,
        large_default_sizes: bool = False,
    ) -> None:
        self.path = Path(path) if path else None
        self.buckets = {url: Path(folder).resolve() for url, folder in (buckets or {}).items()}
        self.latency_seconds = latency_seconds
        self.port = port
        self.behavior = Behavior(standard_edition, large_default_sizes)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        os.environ.update(_NO_DETECTION)
        with ExitStack() as stack:
            folder = self.path or Path(stack.enter_context(TemporaryDirectory(prefix="local-snowflake-")))
            self.account = Account(folder.resolve(), self.buckets, self.behavior, persistent=self.path is not None)
            stack.callback(self.account.close)
            self._server = Server(self.account, self.port, lambda: self.latency_seconds)
            stack.callback(self._server.stop)
            self.port = self._server.server_address[1]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def connect_options(self) -> dict[str, Any]:
        """The arguments with which ``snowflake.connector.connect`` reaches this account, from any process."""
        login = {"user": catalog.USER, "password": self._server.password, "schema": catalog.SCHEMA}
        return {**self._address(), **login, "protocol": "http", "platform_detection_timeout_seconds": 0.0}

    def connect(self, **connector_arguments: Any) -> snowflake.connector.SnowflakeConnection:
        """A connection through the real connector. It is closed with the account at the latest."""
        connection = snowflake.connector.connect(**{**self.connect_options(), **connector_arguments})
        self._stack.callback(connection.close, retry=False)
        return connection

    def environ(self) -> dict[str, str]:
        """The variables with which a process reaches this account as the Airflow connection ``snowflake_default``."""
        login = {"login": catalog.USER, "password": self._server.password, "schema": catalog.SCHEMA}
        connection = json.dumps({"conn_type": "snowflake", **login, "extra": self._address()})
        # Version 4 of the connector reads the first, and version 5 the second.
        trust = dict.fromkeys(("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"), str(tls.bundle()))
        return {"AIRFLOW_CONN_SNOWFLAKE_DEFAULT": connection, **trust, **_NO_DETECTION}

    def _address(self) -> dict[str, Any]:
        defaults = {"database": catalog.DATABASE, "warehouse": catalog.WAREHOUSE, "role": catalog.ROLE}
        return {"account": catalog.ACCOUNT.lower(), "host": HOST, "port": self.port, **defaults}

    def advance_clock(self, by: timedelta) -> None:
        """Move the account's clock forward."""
        self.account.advance_clock(by)

    @property
    def statements(self) -> list[Record]:
        """Every statement that clients have sent, oldest first. ``statements.clear()`` starts a new count."""
        return self.account.received

    @property
    def account_usage(self) -> AccountUsage:
        """The controls of SNOWFLAKE.ACCOUNT_USAGE: lags, deny, withhold, repeat and restore."""
        return self.account.family(AccountUsage)

    def fail(
        self,
        match: Match = None,
        *,
        after: bool = False,
        nth: int = 1,
        times: int | None = 1,
        errno: int = 603,
        message: str = "SQL execution internal error: injected failure.",
    ) -> Trigger:
        """Fail a coming statement.

        :param match: A regular expression to search its SQL for, or a predicate on its record. By default any.
        :param after: Let it take effect first, as if only the reply were lost.
        :param nth: Which of the matching statements, counting from 1.
        :param times: How many in a row, or None for all from then on.
        :param errno: The error number that the client sees.
        :param message: The message that the client sees.
        """

        def raise_error(record: Record) -> None:
            raise SqlError(errno, message, "XX000")

        return self._add(Trigger(match, raise_error, after, nth, times))

    def before(
        self, match: Match, callback: Callable[[Record], object], *, nth: int = 1, times: int | None = 1
    ) -> Trigger:
        """Call back before a statement, chosen as in ``fail``, runs. The callback may use other connections."""
        return self._add(Trigger(match, callback, False, nth, times))

    def after(
        self, match: Match, callback: Callable[[Record], object], *, nth: int = 1, times: int | None = 1
    ) -> Trigger:
        """Call back after a statement has run and before its client hears of it."""
        return self._add(Trigger(match, callback, True, nth, times))

    def _add(self, trigger: Trigger) -> Trigger:
        self.account.triggers.append(trigger)
        return trigger
