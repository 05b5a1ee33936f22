"""The association of system data metric functions with tables. They are kept and listed, and never measured."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from .. import datatypes as t
from .. import errors
from ..catalog import Table, shown
from ..family import Family
from ..results import Result
from ..sql.values import constant
from .attachable import information_function, references, table_named
from .privileges import THE_ACCOUNT, Privileges
from .roles import denied

if TYPE_CHECKING:
    from ..sql.calls import Call
    from ..sql.values import Relation
    from ..statement import Statement

# How many columns each takes.
_FUNCTIONS = {"ROW_COUNT": range(1), "DUPLICATE_COUNT": range(1, 1000)} | dict.fromkeys(
    ("NULL_COUNT", "NULL_PERCENT", "UNIQUE_COUNT", "ACCEPTED_VALUES"), range(1, 2)
)
_MEASURABLE = {"DATE", "FLOAT", "NUMBER", "VARCHAR", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ"}
_SCHEDULE = re.compile(r"(5|15|30|60|720|1440) MINUTES?|USING CRON( \S+){6}|TRIGGER_ON_CHANGES", re.IGNORECASE)
_REFERENCES = (
    "METRIC_DATABASE_NAME METRIC_SCHEMA_NAME METRIC_NAME REF_DATABASE_NAME REF_SCHEMA_NAME REF_ENTITY_NAME "
    "REF_ENTITY_DOMAIN REF_ARGUMENTS SCHEDULE SCHEDULE_STATUS"
)
_ADD, _DROP, _SET = "ADD DATA METRIC FUNCTION", "DROP DATA METRIC FUNCTION", "SET DATA_METRIC_SCHEDULE ="


class DataMetrics(Family):
    def dropped(self, table: Table) -> None:
        self.store.pop(table.id, None)
        self.store.pop(("schedule", table.id), None)

    def alter_table(self, statement: Statement, table: Table) -> Result | None:
        tokens = statement.tokens
        if not (action := tokens.accept(_ADD, _DROP, _SET)):
            return None
        self.account.behavior.require_enterprise("DATA METRIC")
        statement.authorize("OWNERSHIP", table)
        if action == _SET:
            schedule = tokens.string()
            tokens.end()
            if not _SCHEDULE.fullmatch(schedule):
                raise errors.compilation(
                    1008, f"invalid value [{schedule}] for parameter 'DATA_METRIC_SCHEDULE'", "22023"
                )
            self.store["schedule", table.id] = schedule
            return Result.status()
        if not self.account.family(Privileges).holds(statement.session, "EXECUTE DATA METRIC FUNCTION", THE_ACCOUNT):
            raise denied("account", "LOCAL")
        held = dict(self.store.get(table.id, {}))
        while True:
            key, condition = self._read(statement, table)
            if (action == _ADD and key in held) or (action == _DROP and held.pop(key, None) != condition):
                problem = "is already" if action == _ADD else "is not"
                raise errors.compilation(
                    510101, f"The data metric function {key[0]} {problem} associated with these arguments."
                )
            held |= {key: condition} if action == _ADD else {}
            if not tokens.accept(","):
                break
        tokens.end()
        self.store[table.id] = held
        return Result.status()

    def _read(self, statement: Statement, table: Table) -> tuple[tuple[str, tuple[str, ...]], str]:
        """A function with its columns' slots, and its lambda if it takes one."""
        tokens = statement.tokens
        *schema, name = tokens.name()
        if schema != ["SNOWFLAKE", "CORE"] or name not in _FUNCTIONS:
            raise errors.unsupported(f"the data metric function {shown(*schema, name)}")
        tokens.expect("ON")
        arguments = tokens.items(lambda: (table.column(tokens.identifier()), tokens.accept("->") and tokens.until()))
        columns, bodies = [c for c, body in arguments if not body], [(c, body) for c, body in arguments if body]
        fits = len(columns) in _FUNCTIONS[name] and all(column.type.kind in _MEASURABLE for column in columns)
        if not fits or len(bodies) != (name == "ACCEPTED_VALUES"):
            raise errors.compilation(1044, f"Invalid argument types for function '{name}'", "42P13")
        for column, body in bodies:
            statement.compiler.snippet(body, {column.name: constant(None, column.type)})
        return (name, tuple(column.slot for column in columns)), "".join(body for _, body in bodies)

    def table_function(self, call: Call) -> Relation | None:
        if information_function(call) != "DATA_METRIC_FUNCTION_REFERENCES":
            return None
        if (options := call.options()).keys() != {"REF_ENTITY_NAME", "REF_ENTITY_DOMAIN"}:
            raise errors.unsupported(f"{call.name} other than by REF_ENTITY_NAME and REF_ENTITY_DOMAIN")
        table = table_named(call, options["REF_ENTITY_NAME"], options["REF_ENTITY_DOMAIN"])
        names, schedule = {c.slot: c.name for c in table.columns}, self.store.get(("schedule", table.id), "60 MINUTE")
        rows: list[list[Any]] = []
        for (name, slots), condition in self.store.get(table.id, {}).items():
            if names.keys() >= set(slots):
                arguments = [{"domain": "COLUMN", "name": names[slot]} for slot in slots]
                arguments += [{"domain": "VALUES", "name": condition}] if condition else []
                rows.append(["SNOWFLAKE", "CORE", name, *table.name, "Table", arguments, schedule, "STARTED"])
        return references(_REFERENCES, rows, {"REF_ARGUMENTS": t.ARRAY})
