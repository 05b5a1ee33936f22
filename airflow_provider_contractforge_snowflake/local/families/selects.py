"""Queries, RESULT_SCAN and EXPLAIN."""

from __future__ import annotations

import json
from typing import Any

from .. import datatypes as t
from .. import errors
from ..catalog import Column
from ..family import Family, claims
from ..results import SELECT, Result
from ..sql.calls import Call
from ..sql.values import Relation, relation_of
from ..statement import Statement
from .policies import Policies

_PLAN = {"step": t.NUMBER, "id": t.NUMBER, "parentOperators": t.TEXT, "operation": t.TEXT, "objects": t.TEXT}
_PLAN |= {
    "alias": t.TEXT,
    "expressions": t.TEXT,
    "partitionsTotal": t.NUMBER,
    "partitionsAssigned": t.NUMBER,
    "bytesAssigned": t.NUMBER,
}


class Selects(Family):
    @claims("SELECT", "WITH", "(", describes=True)
    def select(self, statement: Statement) -> Result:
        statement.tokens.position -= 1
        tree = statement.tokens.parse()
        relation = statement.compiler.query(tree)
        if statement.compiler.reads:
            statement.require_warehouse()
        try:
            if statement.describe_only:
                statement.fetch(f"DESCRIBE {relation.sql}")
                return Result(relation.columns, [], SELECT)
            rows = statement.fetch(relation.sql, [column.type for column in relation.columns])
        except errors.SqlError as error:
            if error.errno == errors.NOT_GROUPED and tree.args.get("group"):
                message = "a column in select clause is neither an aggregate nor in the group by clause."
                raise errors.compilation(1104, message, "42601") from error
            raise
        return Result(relation.columns, rows, SELECT, display=statement.compiler.display)

    def table_function(self, call: Call) -> Relation | None:
        if call.name != "RESULT_SCAN":
            return None
        query_id = call.constant(0)
        earlier = self.account.queries.get(query_id)
        if earlier is None or earlier.record.status != "SUCCESS":
            raise errors.SqlError(709, f"Statement {query_id} not found or has no result", "02000")
        return relation_of(earlier.result)

    @claims("EXPLAIN", describes=True)
    def explain(self, statement: Statement) -> Result:
        """Compile without running. The plan names only the tables read: DuckDB's says nothing of Snowflake's."""
        tokens = statement.tokens
        form = tokens.expect("TEXT", "JSON", "TABULAR") if tokens.accept("USING") else "TABULAR"
        verb = tokens.word()
        statement.sql(tokens.rest(), describe_only=True)
        steps: list[dict[str, Any]] = [{"id": 0, "operation": "Result"}]
        if verb in {"INSERT", "UPDATE", "DELETE", "MERGE"}:
            steps.append({"id": 1, "operation": verb.title(), "parentOperators": [0]})
        parent = len(steps) - 1
        for table in statement.tables_read.values():
            scan = self.account.family(Policies).scan(table)
            # Snowflake expands a plain view, and scans only the tables behind it.
            if table.query is None or scan["operation"] != "TableScan":
                steps.append({"id": len(steps), **scan, "parentOperators": [parent]})
        if form == "TABULAR":
            rows = [{"step": 1, **step, "objects": step.get("objects", [None])[0]} for step in steps]
            return Result.of(_PLAN, [{"operation": "GlobalStats"}, *rows])
        lines = [f"1:{step['id']}     ->{step['operation']}  {''.join(step.get('objects', ()))}" for step in steps]
        text = "\n".join(["GlobalStats:", "Operations:", *lines])
        return Result(
            [Column("content", t.TEXT)],
            [(text if form == "TEXT" else json.dumps({"GlobalStats": {}, "Operations": [steps]}),)],
        )
