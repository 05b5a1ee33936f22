"""The table property ERROR_LOGGING, and ERROR_TABLE. ``rows`` fills that table."""

from __future__ import annotations

from sqlglot import exp

from .. import datatypes as t
from .. import errors, history
from ..catalog import Column, Table, generated
from ..family import Family, claims
from ..results import Result
from ..sql.compiler import Compiler
from ..sql.values import Relation
from ..statement import Statement
from .policies import Policies
from .privileges import THE_ACCOUNT, Privileges
from .roles import denied

_COLUMNS = {
    "TIMESTAMP": t.LTZ,
    "QUERY_ID": t.TEXT,
    "ERROR_CODE": t.NUMBER,
    "ERROR_METADATA": t.OBJECT,
    "ERROR_DATA": t.OBJECT,
}


def error_table_for(table: Table) -> Table:
    if not table.has_history:
        raise errors.unsupported("ERROR_LOGGING on a temporary table or a view")
    columns = [Column(name, kind, slot=generated("c")) for name, kind in _COLUMNS.items()]
    return Table(table.name, columns, table.created, table.owner, "ERRORS")


def _errors_of(table: Table) -> Table:
    if table.errors is None:
        raise errors.missing("Object", f"ERROR_TABLE({table.name})")
    return table.errors


class ErrorTables(Family):
    def alter_table(self, statement: Statement, table: Table) -> Result | None:
        tokens = statement.tokens
        action = tokens.accept("SET ERROR_LOGGING = TRUE", "SET ERROR_LOGGING = FALSE", "UNSET ERROR_LOGGING")
        if not action:
            return None
        tokens.end()
        statement.authorize("OWNERSHIP", table)
        with statement.writing(locks=[table]) as run:
            if action.endswith("TRUE") and not table.errors:
                table.errors = error_table_for(table)
                run(*history.creation(table.errors))
            elif not action.endswith("TRUE") and table.errors:
                run(self.account.history.erasure(table.errors))
                table.errors = None
        return Result.status()

    def location(self, compiler: Compiler, node: exp.Table) -> Relation | None:
        call, statement = node.this, compiler.statement
        if not isinstance(call, exp.Anonymous) or call.name.upper() != "ERROR_TABLE":
            return None
        if len(call.expressions) != 1 or not isinstance(call.expressions[0], exp.Column) or node.args.get("when"):
            raise errors.compilation(1003, "ERROR_TABLE takes the name of one table, and has no Time Travel.")
        table = statement.session.table(compiler.qualify(compiler.parts(call.expressions[0])))
        for privilege in ("SELECT", "SELECT ERROR TABLE"):
            statement.authorize(privilege, table)
        unredacted = self.account.family(Privileges).holds(
            statement.session, "READ UNREDACTED ERROR TABLE", THE_ACCOUNT
        )
        if self.account.family(Policies).attached.get(table.id) and not (unredacted or compiler.views):
            raise denied("table", table.name.name)
        logged = _errors_of(table)
        compiler.reads.append(logged)
        return Relation(logged.id, logged.columns)

    @claims(*(f"TRUNCATE {words}ERROR_TABLE (" for words in ("", "TABLE ", "IF EXISTS ", "TABLE IF EXISTS ")))
    def truncate(self, statement: Statement) -> Result:
        tokens, session = statement.tokens, statement.session
        optional, name = tokens.word(-3) == "EXISTS", session.qualify(tokens.name())
        tokens.expect(")")
        tokens.end()
        found = session.find_table(name)
        if (found and found.errors) or not optional:
            table = session.table(name)
            statement.authorize("TRUNCATE", table)
            logged = _errors_of(table)
            with statement.writing(locks=[logged]) as run:
                run(f"DELETE FROM {logged.id}")
        return Result.status()
