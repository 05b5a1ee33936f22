"""Pipes and their COPY_HISTORY. A thread that watches the stages' folders stands in for notifications."""

from __future__ import annotations

import json
import re
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from .. import datatypes as t
from .. import errors
from ..catalog import WAREHOUSE, Name, Table
from ..family import Family, claims
from ..results import Result
from ..sql.values import Expr, Relation, constant, relation_of
from ..staging.storage import Location, StagedFile
from ..tokens import Tokens, parse_name
from .attachable import information_function, table_named
from .copies import Copies
from .objects import created, dropped, forget_schema, listed
from .stages import only_options

if TYPE_CHECKING:
    from ..account import Account
    from ..sql.calls import Call
    from ..statement import Statement

_TICK_SECONDS = 0.05
_REMEMBERED, _REFRESHED = timedelta(days=14), timedelta(days=7)
_REFUSED = ("FILES", "SIZE_LIMIT", "PURGE", "FORCE", "RETURN_FAILED_ONLY")
_STATUSES = {"LOADED": "Loaded", "PARTIALLY_LOADED": "Partially loaded", "LOAD_FAILED": "Load failed"}
_SHOWN = {"created_on": t.LTZ} | dict.fromkeys(
    ("name", "database_name", "schema_name", "definition", "owner", "notification_channel", "comment"), t.TEXT
)
# The columns of COPY_HISTORY that are those of a COPY's result.
_RESULTS = {"ROW_COUNT": "rows_loaded", "ROW_PARSED": "rows_parsed", "ERROR_COUNT": "errors_seen"}
_RESULTS |= {"ERROR_LIMIT": "error_limit", "FIRST_ERROR_LINE_NUMBER": "first_error_line"}
_HISTORY = dict.fromkeys(("FILE_NAME", "STAGE_LOCATION", "STATUS", "FIRST_ERROR_MESSAGE", "PIPE_NAME"), t.TEXT)
_HISTORY |= dict.fromkeys(("LAST_LOAD_TIME", "PIPE_RECEIVED_TIME"), t.LTZ)
_HISTORY |= dict.fromkeys((*_RESULTS, "FILE_SIZE", "BYTES_BILLED"), t.NUMBER)


@dataclass
class Pipe:
    """``noticed`` has each file's size and time when it was last announced, and ``loaded`` is the pipe's memory."""

    name: Name
    created: datetime
    owner: str
    properties: dict[str, Any]
    definition: str
    table: Name
    location: Location
    pattern: str | None
    noticed: dict[str, tuple[int, int]] = field(default_factory=dict)
    queue: dict[StagedFile, datetime] = field(default_factory=dict)
    loaded: dict[str, datetime] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)

    def relative(self, file: StagedFile) -> str:
        return file.path.removeprefix(self.location.path)

    def files(self) -> dict[StagedFile, tuple[int, int]]:
        """A pipe's pattern sees only the path below its location."""
        files = [file for file in self.location.files() if re.fullmatch(self.pattern or ".*", self.relative(file))]
        return {file: (file.size, file.local.stat().st_mtime_ns) for file in files}

    def enqueue(self, file: StagedFile, now: datetime) -> bool:
        new = file not in self.queue and self.loaded.get(file.path, now - _REMEMBERED) <= now - _REMEMBERED
        if new:
            self.queue[file] = now
        return new


class Pipes(Family):
    store: dict[Name, Pipe]

    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self._loading: dict[int, Pipe] = {}
        self._stopped = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="local-snowflake-pipes", daemon=True)
        if self.store:
            self._watcher.start()

    def _pipe(self, name: Name) -> Pipe:
        if name not in self.store:
            raise errors.missing("Pipe", str(name))
        return self.store[name]

    @claims("CREATE PIPE")
    def create(self, statement: Statement) -> Result:
        return created(statement, "Pipe", self.store, lambda name: self._read(statement, name))

    def _read(self, statement: Statement, name: Name) -> Pipe:
        properties = statement.tokens.options()
        only_options(properties, "AUTO_INGEST AWS_SNS_TOPIC INTEGRATION COMMENT", "CREATE PIPE")
        statement.tokens.expect("AS")
        tokens = Tokens(definition := statement.tokens.rest())
        tokens.expect("COPY INTO")
        copy = self.account.family(Copies).parse(statement, tokens)
        aborts = "ON_ERROR" in copy.options and copy.on_error == "ABORT_STATEMENT"
        if aborts or any(option in copy.options for option in _REFUSED) or not copy.location.stage.name:
            raise errors.compilation(93200, "Invalid copy options or location for a pipe.", "22000")
        place = (copy.table.name, copy.location, copy.options.get("PATTERN"))
        pipe = Pipe(name, statement.now, statement.session.role, properties, definition, *place)
        pipe.noticed = {file.path: version for file, version in pipe.files().items()}
        if self._watcher.ident is None:
            self._watcher.start()
        return pipe

    @claims("ALTER PIPE")
    def alter(self, statement: Statement) -> Result:
        tokens = statement.tokens
        pipe = self._pipe(statement.session.qualify(tokens.name()))
        action, options = tokens.expect("SET", "REFRESH"), tokens.options()
        tokens.end()
        only_options(options, "PIPE_EXECUTION_PAUSED COMMENT" if action == "SET" else "PREFIX", "ALTER PIPE")
        if action == "SET":
            pipe.properties |= options
            return Result.status()
        # Files are dated by this machine's clock, not the account's.
        since, prefix = datetime.now(UTC) - _REFRESHED, options.get("PREFIX", "")
        files = [file for file in pipe.files() if pipe.relative(file).startswith(prefix) and file.modified > since]
        sent = [{"File": pipe.relative(file), "Status": "SENT"} for file in files if pipe.enqueue(file, statement.now)]
        return Result.of({"File": t.TEXT, "Status": t.TEXT}, sent)

    @claims("DROP PIPE")
    def drop(self, statement: Statement) -> Result:
        return dropped(statement, "Pipe", self.store, lambda name, tokens: None)

    @claims("SHOW PIPES")
    def show(self, statement: Statement) -> Result:
        given = ("AWS_SNS_TOPIC", "COMMENT")
        rows = [
            (pipe.created, name.name, *name[:2], pipe.definition, pipe.owner, *map(pipe.properties.get, given))
            for name, pipe in listed(statement, self.store)
        ]
        return Result.of(_SHOWN, [dict(zip(_SHOWN, row, strict=True)) for row in rows])

    def _state(self, pipe: Pipe) -> str:
        if pipe.table not in self.account.catalog.tables:
            return "STOPPED_MISSING_TABLE"
        return "PAUSED" if pipe.properties.get("PIPE_EXECUTION_PAUSED") else "RUNNING"

    def function(self, call: Call) -> Expr | None:
        if call.name != "SYSTEM$PIPE_STATUS":
            return None
        pipe = self._pipe(call.compiler.qualify(parse_name(call.constant(0))))
        return constant(json.dumps({"executionState": self._state(pipe), "pendingFileCount": len(pipe.queue)}), t.TEXT)

    def table_function(self, call: Call) -> Relation | None:
        """It lists the loads of pipes, and not those of COPY statements."""
        if information_function(call) != "COPY_HISTORY":
            return None
        options = call.options()
        if options.keys() != {"TABLE_NAME", "START_TIME"}:
            raise errors.unsupported("COPY_HISTORY with other arguments than TABLE_NAME and START_TIME")
        table, since = table_named(call, options["TABLE_NAME"]), options["START_TIME"]
        if since < self.account.now() - _REMEMBERED:
            raise errors.SqlError(90816, "Cannot retrieve data from more than 14 days ago.", "22023")
        pipes = [pipe for pipe in list(self.store.values()) if pipe.table == table.name]
        rows = [row for pipe in pipes for row in pipe.history if row["LAST_LOAD_TIME"] >= since]
        return relation_of(Result.of(_HISTORY, rows))

    def _watch(self) -> None:
        """A file is announced once it has stayed the same for a tick, since writing it is not atomic here."""
        last: dict[Name, dict[StagedFile, tuple[int, int]]] = {}
        while not self._stopped.wait(_TICK_SECONDS):
            with self.account.ddl:
                for name, pipe in list(self.store.items()):
                    with suppress(FileNotFoundError, errors.SqlError):
                        before, last[name] = last.get(name, {}), pipe.files()
                        for file, version in last[name].items() if pipe.properties.get("AUTO_INGEST") else ():
                            if before.get(file) == version != pipe.noticed.get(file.path):
                                pipe.noticed[file.path] = version
                                pipe.enqueue(file, self.account.now())
                        if pipe.queue and self._state(pipe) == "RUNNING":
                            self._ingest(pipe)

    def _ingest(self, pipe: Pipe) -> None:
        # It holds up all DDL meanwhile, so it tries a locked table again at the next tick.
        with closing(self.account.open_session(*pipe.name[:2], WAREHOUSE, pipe.owner, {"LOCK_TIMEOUT": 0})) as session:
            self._loading[session.id] = pipe
            try:
                session.sql(pipe.definition)
            finally:
                del self._loading[session.id]

    @claims("COPY INTO")
    def load(self, statement: Statement) -> Result | None:
        if not (pipe := self._loading.get(statement.session.id)):
            return None
        copies = self.account.family(Copies)
        copy = copies.parse(statement, statement.tokens)
        copy.options.setdefault("ON_ERROR", "SKIP_FILE")
        files = [file for file in pipe.queue if file.local.exists()]
        for file, done in zip(files, copies.load(statement, copy, files) if files else (), strict=True):
            pipe.loaded[file.path] = done.at
            row = {column: done.row.get(name) for column, name in _RESULTS.items()}
            row |= {"FILE_NAME": pipe.relative(file), "STAGE_LOCATION": file.name.removesuffix(pipe.relative(file))}
            row |= {"STATUS": _STATUSES[done.row["status"]], "FIRST_ERROR_MESSAGE": done.row.get("first_error")}
            row |= {"LAST_LOAD_TIME": done.at, "PIPE_RECEIVED_TIME": pipe.queue[file], "PIPE_NAME": pipe.name.name}
            pipe.history.append(row | {"FILE_SIZE": done.size, "BYTES_BILLED": done.size})
        pipe.queue.clear()
        return Result.status()

    def truncated(self, table: Table) -> None:
        for pipe in self.store.values():
            if pipe.table == table.name:
                pipe.history.clear()

    def schema_dropped(self, database: str, schema: str) -> None:
        forget_schema(self.store, database, schema)

    def close(self) -> None:
        self._stopped.set()
        if self._watcher.is_alive():
            self._watcher.join()
