"""AT and BEFORE, UNDROP TABLE and SYSTEM$LAST_CHANGE_COMMIT_TIME."""

from __future__ import annotations

import json
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from sqlglot import exp

from .. import datatypes as t
from .. import errors
from ..catalog import ROLE, Table
from ..family import Family, claims
from ..results import Result
from ..sql.compiler import Compiler
from ..sql.scope import Scope
from ..sql.values import Expr, constant
from ..tokens import parse_name
from .roles import Roles, denied

if TYPE_CHECKING:
    from ..account import Account
    from ..sql.calls import Call
    from ..statement import Record, Statement

_DML = {"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "COPY INTO"}
_POINTS_IN_TIME = _DML | {"BEGIN", "START TRANSACTION", "COMMIT", "SELECT", "WITH", "("}
_REMEMBERED = timedelta(days=14)
_PURGE_INTERVAL = timedelta(hours=1)
_INSTANT = timedelta(microseconds=1)
_LAST_CHANGE = "SYSTEM$LAST_CHANGE_COMMIT_TIME"


class _Ending(NamedTuple):
    """When a statement ended, and the writer of the transaction that it wrote in or committed."""

    moment: datetime
    writer: int | None


class TimeTravel(Family):
    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self._endings: dict[str, _Ending] = {}
        self._purged = account.now()
        self._file = account.folder / "statements.jsonl" if account.persistent else None
        if self._file and self._file.exists():
            # What follows the last line break was cut short by a crash.
            for line in self._file.read_text().split("\n")[:-1]:
                query_id, moment, writer = json.loads(line)
                ending = _Ending(datetime.fromisoformat(moment), writer)
                if account.now() - ending.moment < _REMEMBERED:
                    self._endings[query_id] = ending
            self._file.write_text("".join(_line(*item) for item in self._endings.items()))

    def opened(self) -> None:
        self._purge()

    def finished(self, record: Record) -> None:
        if record.kind in _POINTS_IN_TIME and record.errno is None and not record.describe_only:
            ending = self._endings[record.query_id] = _Ending(self.account.now(), record.writer)
            if self._file:
                with self._file.open("a") as file:
                    file.write(_line(record.query_id, ending))
        if self.account.now() - self._purged > _PURGE_INTERVAL:
            self._purge()

    def _purge(self) -> None:
        account, now = self.account, self.account.now()
        self._purged = now
        with account.ddl:
            kept = [table for table in account.catalog.tables.values() if table.has_history]
            account.history.expire(kept)
            gone = [table for table, until in account.catalog.dropped.items() if until <= now]
            for table in gone:
                self.discard(table)
            account.save()
            for table in kept:
                if table.history_since != table.created:
                    account.history.purge(table)

    def discard(self, table: Table) -> None:
        """Remove a dropped table for good."""
        del self.account.catalog.dropped[table]
        for family in self.account.families:
            family.dropped(table)
        self.account.save()
        self.account.history.erase(table)

    def schema_dropped(self, database: str, schema: str) -> None:
        for table in [table for table in self.account.catalog.dropped if table.name[:2] == (database, schema)]:
            self.discard(table)

    def moment(self, compiler: Compiler, clause: exp.Expr) -> datetime:
        before, kind = clause.name.upper() == "BEFORE", clause.text("kind").upper()
        if kind not in {"STATEMENT", "TIMESTAMP", "OFFSET"}:
            raise errors.unsupported(f"{kind} in AT or BEFORE")
        value = compiler.expression(clause.expression, Scope())
        if kind == "TIMESTAMP" and not value.type.is_timestamp:
            value = compiler.snippet("TO_TIMESTAMP_NTZ(V)", {"V": value})
        given = compiler.evaluate(compiler.cast(value, t.FLOAT) if kind == "OFFSET" else value)
        if given is None or (kind == "OFFSET" and given > 0):
            written = clause.expression.sql("snowflake")
            raise errors.compilation(1038, f"Invalid data type [{written}] in {clause.name}({kind} => {written})")
        if kind == "STATEMENT":
            return self._moment_of(str(given), before=before)
        moment: datetime
        if kind == "OFFSET":
            moment = compiler.statement.now + timedelta(seconds=given)
        else:
            moment = given if given.tzinfo else given.replace(tzinfo=UTC)
        return moment - _INSTANT if before else moment

    def _moment_of(self, query_id: str, *, before: bool) -> datetime:
        """BEFORE is just before the statement ended. AT a write is when its transaction committed."""
        ending = self._endings.get(query_id)
        unusable = errors.SqlError(
            710, f"Statement {query_id} cannot be used to specify time for time travel query.", "02000"
        )
        if ending is None and query_id in self.account.queries:
            raise unusable
        if ending is None or self.account.now() - ending.moment > _REMEMBERED:
            raise errors.SqlError(709, f"Statement {query_id} not found", "02000")
        committed = self.account.history.committed_at(ending.writer) if ending.writer else ending.moment
        if before:
            return min(ending.moment, committed or ending.moment) - _INSTANT
        if committed is None:
            raise unusable
        return committed

    @claims("UNDROP TABLE")
    def undrop(self, statement: Statement) -> Result:
        catalog, session = self.account.catalog, statement.session
        name = session.qualify(statement.tokens.name())
        statement.tokens.end()
        catalog.require_schema(*name[:2])
        if name in catalog.tables:
            raise errors.exists(name.name)
        versions = [table for table, until in catalog.dropped.items() if table.name == name and until > statement.now]
        if not versions:
            raise errors.SqlError(90025, f"Table {name.name} did not exist or was purged.", "22000")
        table = versions[-1]
        if not {ROLE, table.owner} & self.account.family(Roles).active(session.role):
            raise denied("table", name.name)
        del catalog.dropped[table]
        catalog.tables[name] = table
        return Result.status(f"Table {name.name} successfully restored.")

    @claims(f"CALL {_LAST_CHANGE}")
    def call(self, statement: Statement) -> Result:
        return statement.sql(f'SELECT {_LAST_CHANGE}{statement.tokens.rest()} AS "{_LAST_CHANGE}"')

    def function(self, call: Call) -> Expr | None:
        if call.name != _LAST_CHANGE:
            return None
        statement = call.compiler.statement
        reader = Compiler(statement)
        reader.read(statement.session.table(call.compiler.qualify(parse_name(call.constant(0)))))
        if any(table.kind == "TEMPORARY" for table in reader.reads):
            raise errors.unsupported(f"{_LAST_CHANGE} of a temporary table")
        latest = max(self.account.history.changed_at(table) for table in reader.reads)
        return constant((latest - t.EPOCH) // _INSTANT * 1000, t.NUMBER)


def _line(query_id: str, ending: _Ending) -> str:
    return json.dumps([query_id, ending.moment.isoformat(), ending.writer]) + "\n"
