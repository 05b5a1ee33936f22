"""From a contract to an open database, and from a driver's errors to ours."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from ...context import RunContext
from ...contracts.database import SYSTEMS, Address, parse_url, url_of
from ...contracts.local_files import locate
from ...contracts.vocabulary import SECRET_REF
from ...errors import ContractError, ContractForgeError, SourceError, SourceUnavailableError
from ..placeholders import Filler
from .base import Database
from .mysql import Mysql
from .others import Oracle, Redshift, SqlServer
from .postgres import Postgres
from .sqlite import Sqlite

_CLASSES: dict[str, type[Database]] = {
    "postgres": Postgres,
    "redshift": Redshift,
    "mysql": Mysql,
    "sqlserver": SqlServer,
    "oracle": Oracle,
    "sqlite": Sqlite,
}
# A source of the first system can be reached by a URL or a connection of the second.
_SERVED_BY = {("redshift", "postgres"), ("sqlserver", "odbc")}
_MAX_MESSAGE = 500


class Connector:
    """Knows where a contract's database is. `label` says so without any secret."""

    def __init__(self, run: RunContext) -> None:
        self._run, self._filler, source = run, Filler(run), run.contract.source
        self._hook: Any = None
        if source.connection:
            self._hook = self._hook_of(source.connection)
            found, place = str(self._hook.conn_type), source.connection
        else:
            url = url_of(source) or ""
            self._address = self._address_of(url)
            secret = SECRET_REF.match(url)
            found, place = self._address.system, secret[1].replace("/", ".") if secret else _place(self._address)
        found = SYSTEMS.get(found, found)
        system = SYSTEMS.get(source.declared_type, found)
        if system not in _CLASSES or (found != system and (system, found) not in _SERVED_BY):
            raise ContractError(
                f"{run.contract.locate('source')}: the source is of type {source.declared_type}, and its "
                f"{'connection' if self._hook else 'URL'} is for {found}. These run: {', '.join(_CLASSES)}."
            )
        self._class, self.label = _CLASSES[system], f"{system}://{place}"

    def _hook_of(self, connection: str) -> Any:
        # Only this kind of source needs Airflow, whoever starts the run, so it is loaded here and not passed down.
        hook, password = import_module("...hooks", __package__).database_hook(connection)
        self._filler.hide(password or "")
        return hook

    def _address_of(self, url: str) -> Address:
        auth = self._run.contract.source.auth
        has_properties = url.lower().startswith("jdbc:sqlserver")
        filled = self._filler.text(url, _in_braces) if has_properties else self._filler.url(url)
        address = parse_url(filled)
        given = {"user": auth.get("username"), "password": auth.get("password")}
        login: dict[str, Any] = {name: self._filler.text(value) for name, value in given.items() if value is not None}
        address = replace(address, **login)
        self._filler.hide(address.password or "")
        if address.system == "sqlite" and self._run.contract.origin and not SECRET_REF.match(url):
            return replace(
                address, database=str(locate(self._run.contract, self._run.environment, address.database or ""))
            )
        return address

    @contextmanager
    def open(self) -> Iterator[Database]:
        """The block reads one snapshot. Closing the connection ends its transaction."""
        with self.errors("could not be opened"):
            connection = self._class.connect_through(self._hook) if self._hook else self._class.connect(self._address)
        database = self._class(connection)
        try:
            with self.errors("could not be opened"):
                database.begin()
            yield database
        finally:
            with suppress(Exception):
                database.close()

    @contextmanager
    def errors(self, what: str, *, may_quote_rows: bool = False) -> Iterator[None]:
        """Drivers share no class of errors, and Arrow turns some into its own."""
        try:
            yield
        except ContractForgeError:
            raise
        except Exception as error:
            told = self._run.journal.without_secrets(" ".join(str(error).split()) or type(error).__name__)
            transient = self._class.is_transient(error)
            if may_quote_rows and not transient and self._is_private():
                told = "Its message may quote a masked or PII value and is left out here: see the database's log."
            kind = SourceUnavailableError if transient else SourceError
            # No chaining: the cause would print the message again, with what was hidden in it.
            raise kind(f"{self.label} {what}: {told[:_MAX_MESSAGE]}") from None

    def _is_private(self) -> bool:
        self._run.target_columns()
        return self._run.hides_values


def _in_braces(value: str) -> str:
    return "{" + value.replace("}", "}}") + "}"


def _place(address: Address) -> str:
    if address.system == "sqlite":
        return Path(address.database or "").name
    host = f"{address.host or ''}{f':{address.port}' if address.port else ''}"
    return f"{host}/{(address.database or '').lstrip('/')}".rstrip("/")
