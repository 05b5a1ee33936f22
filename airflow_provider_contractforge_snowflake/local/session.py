"""A session: its context, parameters, temporary tables and transaction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from . import errors, parameters
from .catalog import Name, Table, shown
from .results import Result
from .sql.values import Expr
from .statement import Statement
from .transactions import Transaction

if TYPE_CHECKING:
    from .account import Account


class Session:
    def __init__(self, account: Account, role: str, given: Mapping[str, Any] | None) -> None:
        self.account = account
        self.id = next(account.serial)
        self.role = role
        self.database: str | None = None
        self.schema: str | None = None
        self.warehouse: str | None = None
        self.parameters = parameters.DEFAULTS | account.catalog.parameters | parameters.checked(given)
        self.variables: dict[str, Expr] = {}
        self.temporary: dict[Name, Table] = {}
        self.history: list[str] = []
        self.active: set[Statement] = set()
        self.last_active = account.now()
        self.closed = False
        # The server's URL, if the client must send and fetch staged files through it.
        self.endpoint: str | None = None
        self.transaction = Transaction(self)

    @property
    def last_query_id(self) -> str | None:
        return self.history[-1] if self.history else None

    def idle(self) -> timedelta:
        return timedelta() if self.active else self.account.now() - self.last_active

    def use(self, database: str, schema: str) -> None:
        self.database = database
        self.schema = schema if (database, schema) in self.account.catalog.schemas else None

    def qualify(self, parts: Sequence[str], size: int = 3) -> Name:
        """Complete a name from the session's context. With ``size`` 2 it is a schema's, and ``name`` is empty."""
        if len(parts) > size:
            raise errors.missing("Object", shown(*parts))
        context = [self.database, self.schema][: size - len(parts)]
        for value, kind, errno in zip(context, ("database", "schema"), (90105, 90106), strict=False):
            if value is None:
                advice = f"Call 'USE {kind.upper()}', or use a qualified name."
                raise errors.SqlError(
                    errno, f"Cannot perform operation. This session does not have a current {kind}. {advice}", "22000"
                )
        return Name(*[*map(str, context), *parts, "", ""][:3])

    def find_table(self, name: Name) -> Table | None:
        """A temporary table hides a permanent one."""
        return self.temporary.get(name) or self.account.catalog.tables.get(name)

    def table(self, name: Name, kind: str = "Table") -> Table:
        if table := self.find_table(name):
            return table
        self.account.catalog.require_schema(name.database, name.schema)
        raise errors.missing(kind, str(name))

    def tables(self) -> list[Table]:
        """Every table and view that the session can see, by name."""
        return sorted([*self.account.catalog.tables.values(), *self.temporary.values()], key=lambda table: table.name)

    def sql(self, text: str, parameters: Mapping[str, Any] | None = None) -> Result:
        """Run a statement of the account's own, such as a task's. It is in ``account.log``, but no client sent it."""
        statement = Statement(self, text, parameters)
        statement.run()
        if statement.error:
            raise statement.error
        return statement.result

    def cancel(self, sparing: Statement | None = None) -> int:
        return sum(statement.cancel() for statement in list(self.active) if statement is not sparing)

    def close(self) -> None:
        self.cancel()
        with self.transaction.mutex:
            if self.closed:
                return
            self.closed = True
            self.transaction.rollback()
            self.transaction.connection.close()
        for family in self.account.families:
            for table in self.temporary.values():
                family.dropped(table)
            family.session_closed(self)
        self.account.sessions.pop(self.id, None)
