"""Python procedures with caller's rights, and the secrets that they may read. Each CALL is a process of its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.requirements import InvalidRequirement, Requirement

from .. import datatypes as t
from .. import errors
from ..catalog import Column, Name
from ..family import Family, claims
from ..results import Result
from ..sql.values import quote
from ..tokens import parse_name
from .objects import created, dropped, forget_schema, listed

if TYPE_CHECKING:
    from ..account import Account
    from ..statement import Statement

_SANDBOX = Path(__file__).parents[1] / "sandbox.py"
_OPTIONS = {"RUNTIME_VERSION", "ARTIFACT_REPOSITORY", "PACKAGES", "IMPORTS", "HANDLER", "COMMENT"}
_OPTIONS |= {"EXTERNAL_ACCESS_INTEGRATIONS", "SECRETS"}
_SHOWN = {"created_on": t.LTZ} | dict.fromkeys(
    ("name", "schema_name", "arguments", "description", "catalog_name"), t.TEXT
)


@dataclass
class Procedure:
    created: datetime
    arguments: list[t.Type]
    returns: t.Type
    options: dict[str, Any] = field(default_factory=dict)
    code: str | None = None

    @property
    def signature(self) -> str:
        return f"({', '.join(kind.kind for kind in self.arguments)}) RETURN {self.returns.kind}"


class Procedures(Family):
    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self._procedures: dict[Name, Procedure] = self.store.setdefault("procedures", {})
        self._secrets: dict[Name, dict[str, Any]] = self.store.setdefault("secrets", {})
        self._rules: dict[Name, dict[str, Any]] = self.store.setdefault("rules", {})

    @claims("CREATE PROCEDURE")
    def create(self, statement: Statement) -> Result:
        def read(_: Name) -> Procedure:
            tokens = statement.tokens
            arguments = tokens.items(lambda: (tokens.identifier(), tokens.data_type())[1])
            tokens.accept("COPY GRANTS")
            tokens.expect("RETURNS")
            procedure = Procedure(statement.now, arguments, tokens.data_type())
            if not tokens.accept("LANGUAGE PYTHON"):
                raise errors.unsupported("procedures that are not in Python")
            while key := tokens.accept(*_OPTIONS):
                tokens.expect("=")
                procedure.options[key] = (
                    dict(tokens.items(lambda: _binding(statement))) if key == "SECRETS" else tokens.value()
                )
            if not tokens.accept("EXECUTE AS CALLER"):
                raise errors.unsupported("procedures with owner's rights")
            procedure.code = tokens.string() if tokens.accept("AS") else None
            self._validate(statement, procedure.options)
            return procedure

        return created(statement, "Function", self._procedures, read)

    def _validate(self, statement: Statement, options: dict[str, Any]) -> None:
        if "snowflake-snowpark-python" not in _distributions(options.get("PACKAGES", ())) or "HANDLER" not in options:
            raise errors.compilation(
                2262, "A Python procedure needs a HANDLER and snowflake-snowpark-python in PACKAGES."
            )
        for location in options.get("IMPORTS", ()):
            files = [row[0] for row in statement.sql(f"LIST {quote(location)}").rows]
            if not any(file.endswith("/" + location.partition("/")[2]) for file in files):
                raise errors.SqlError(100112, f"Remote file '{location}' was not found.", "22000")
        for name in options.get("EXTERNAL_ACCESS_INTEGRATIONS", ()):
            if parse_name(name)[0] not in self.store.get("integrations", ()):
                raise errors.missing("Integration", name)
        for name in options.get("SECRETS", {}).values():
            if name not in self._secrets:
                raise errors.missing("Secret", str(name))

    @claims("DROP PROCEDURE")
    def drop(self, statement: Statement) -> Result:
        return dropped(statement, "Procedure", self._procedures, lambda _, tokens: tokens.items(tokens.data_type))

    @claims("SHOW PROCEDURES", "SHOW USER PROCEDURES")
    def show(self, statement: Statement) -> Result:
        rows = [
            {
                "created_on": procedure.created,
                "name": name.name,
                "schema_name": name.schema,
                "catalog_name": name.database,
                "arguments": name.name + procedure.signature,
                "description": procedure.options.get("COMMENT", "user-defined procedure"),
            }
            for name, procedure in listed(statement, self._procedures)
        ]
        return Result.of(_SHOWN, rows)

    @claims("CREATE SECRET")
    def create_secret(self, statement: Statement) -> Result:
        return created(statement, "Secret", self._secrets, lambda _: statement.tokens.options())

    @claims("CREATE NETWORK RULE")
    def create_network_rule(self, statement: Statement) -> Result:
        return created(statement, "Network rule", self._rules, lambda _: statement.tokens.options())

    @claims("CREATE EXTERNAL ACCESS INTEGRATION")
    def create_integration(self, statement: Statement) -> Result:
        """Only the name is kept. A procedure here reaches whatever this machine does."""
        statement.tokens.accept("IF NOT EXISTS")
        self.store.setdefault("integrations", set()).add(name := statement.tokens.identifier())
        statement.tokens.options()
        statement.tokens.end()
        return Result.status(f"Integration {name} successfully created.")

    def schema_dropped(self, database: str, schema: str) -> None:
        for objects in self.store.values():
            if isinstance(objects, dict):
                forget_schema(objects, database, schema)

    @claims("CALL")
    def call(self, statement: Statement) -> Result:
        tokens, session = statement.tokens, statement.session
        name = session.qualify(tokens.name())
        written = tokens.items(lambda: tokens.until(","))
        tokens.end()
        procedure = self._procedures.get(name)
        if name.name.startswith("SYSTEM$"):
            raise errors.unsupported(f"CALL {name.name}")
        if procedure is None or len(written) != len(procedure.arguments):
            raise errors.compilation(2141, f"Unknown user-defined function {name}", "42601")
        statement.require_warehouse()
        options = procedure.options
        call = {
            "handler": options["HANDLER"],
            "code": procedure.code,
            "imports": options.get("IMPORTS", []),
            "secrets": {alias: self._secrets[secret] for alias, secret in options.get("SECRETS", {}).items()},
            "context": {kind: getattr(session, kind) for kind in ("database", "schema", "warehouse", "role")},
            "arguments": list(statement.sql(f"SELECT {', '.join(written)}").rows[0]) if written else [],
        }
        outer = session.transaction.id
        try:
            outcome = _run_sandbox(statement, call, options["PACKAGES"])
        finally:
            if left_open := session.transaction.id not in (None, outer):
                session.transaction.rollback()
        if "traceback" in outcome:
            where = f"in function {name.name} with handler {options['HANDLER']}"
            raise errors.SqlError(100357, f"Python Interpreter Error:\n{outcome['traceback']} {where}", "P0000")
        if left_open:
            raise errors.SqlError(
                90233, "Scoped transaction started in stored procedure is incomplete and it was rolled back.", "25000"
            )
        value = json.dumps(outcome["value"]) if procedure.returns.is_json else outcome["value"]
        return Result([Column(name.name, procedure.returns)], [(value,)])


def _binding(statement: Statement) -> tuple[str, Name]:
    alias = statement.tokens.string()
    statement.tokens.expect("=")
    return alias, statement.session.qualify(statement.tokens.name())


def _distributions(specifiers: Iterable[str]) -> dict[str, metadata.Distribution]:
    """The declared packages and what they require, from those that are installed here."""
    found: dict[str, metadata.Distribution] = {}
    waiting = list(specifiers)
    while waiting:
        try:
            wanted = Requirement(specifier := waiting.pop())
            if wanted.marker and not wanted.marker.evaluate({"extra": ""}):
                continue
            installed = metadata.distribution(wanted.name)
        except (InvalidRequirement, metadata.PackageNotFoundError):
            raise errors.unsupported(f"the package {specifier}, which is not installed") from None
        if specifier in specifiers and not wanted.specifier.contains(installed.version, prereleases=True):
            raise errors.unsupported(f"the package {specifier} while {installed.version} is installed")
        if (key := installed.name.lower().replace("_", "-")) not in found:
            found[key] = installed
            waiting += installed.requires or ()
    return found


def _link_packages(folder: Path, specifiers: list[str]) -> None:
    folder.mkdir()
    for installed in _distributions(specifiers).values():
        for top in {line.split("/")[0].split(",")[0] for line in (installed.read_text("RECORD") or "").splitlines()}:
            if top not in ("..", "__pycache__") and not (folder / top).is_symlink():
                (folder / top).symlink_to(str(installed.locate_file(top)))


def _run_sandbox(statement: Statement, call: dict[str, Any], packages: list[str]) -> dict[str, Any]:
    if not metadata.version("snowflake-connector-python").startswith(("3.", "4.")):
        raise errors.unsupported("procedures under version 5 of the connector, which Snowpark does not support")
    with tempfile.TemporaryDirectory(prefix="procedure-") as folder:
        _link_packages(Path(folder, "packages"), packages)
        variables = {"HOME": folder, "TMPDIR": folder, "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true"}
        variables |= {
            name: os.environ[name] for name in ("LD_LIBRARY_PATH", "REQUESTS_CA_BUNDLE") if name in os.environ
        }
        command = [sys.executable, "-I", "-S", str(_SANDBOX)]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(command, **pipes, cwd=folder, env=variables, text=True) as process,
        ):
            threading.Thread(target=_stop_if_cancelled, args=(statement, process), daemon=True).start()
            try:
                message = {**call, "packages": f"{folder}/packages"}
                while outcome := _exchange(process, message):
                    if "request" not in outcome:
                        return outcome
                    message = _answer(statement, outcome["request"])
            finally:
                process.kill()
    statement.check()
    raise errors.SqlError(100357, "Python Interpreter Error: the procedure's process ended.", "P0000")


def _exchange(process: subprocess.Popen[str], message: dict[str, Any]) -> dict[str, Any]:
    assert process.stdin
    assert process.stdout
    print(json.dumps(message, default=str), file=process.stdin, flush=True)
    return dict(json.loads(process.stdout.readline() or "{}"))


def _stop_if_cancelled(statement: Statement, process: subprocess.Popen[str]) -> None:
    while process.poll() is None:
        if statement.cancelled.wait(0.1):
            process.kill()
            for running in list(statement.session.active):
                if running.record is not statement.record:
                    running.cancel()
            return


def _answer(call: Statement, request: dict[str, Any]) -> dict[str, Any]:
    """Run one of the handler's statements in the caller's session. Injected failures and callbacks apply to it."""
    from .. import bindings
    from ..server import failure, outcome

    call.check()
    verb = "".join(request["sqlText"].split(maxsplit=1)[:1]).upper()
    try:
        if verb in ("PUT", "GET") and not request.get("isInternal"):
            raise errors.SqlError(90236, f"Stored procedure execution error: Unsupported statement type '{verb}'.")
        bound = bindings.decode(request.get("bindings") or {})
        given = {"QUERY_TAG": call.record.query_tag} | (request.get("parameters") or {})
        child = type(call)(call.session, request["sqlText"], given, bound, bool(request.get("describeOnly")))
    except errors.SqlError as error:
        return failure(error, queryId=None)
    child.run(from_client=True)
    return outcome(child, 0)
