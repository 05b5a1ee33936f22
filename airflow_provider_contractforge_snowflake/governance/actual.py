"""What a table has now. Everything but its grants is read by one query, whatever the number of columns."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import StatementError
from ..session import Session
from ..sql.quoting import Table, literal, quote, unquote

_WIDTH = 7


class Attachment(NamedTuple):
    """A policy on a table, with the columns that it is given. A mask's own column is not among them."""

    policy: Table
    columns: tuple[str, ...]
    by_tag: bool = False

    def __str__(self) -> str:
        return self.policy.dotted + (f" ({', '.join(self.columns)})" if self.columns else "")

    def could_be(self, described: str | None) -> bool:
        """Snowflake does not promise to show the further columns of a mask."""
        return described == str(self) or (not self.columns and (described or "").startswith(f"{self} ("))


class Held(NamedTuple):
    """A row of SHOW GRANTS."""

    privilege: str
    kind: str
    grantee: str


@dataclass
class Actual:
    """A table's governance. `unread` gives Snowflake's error for each part that it would not show."""

    comment: str | None = None
    tags: dict[str | None, dict[Table, str]] = field(default_factory=dict)
    masks: dict[str, Attachment] = field(default_factory=dict)
    row_filter: Attachment | None = None
    metrics: set[tuple[str, tuple[str, ...]]] = field(default_factory=set)
    # Rows by the table's metadata, which no policy filters, and rows that the session's role sees.
    stored_rows: int | None = None
    visible_rows: int | None = None
    unread: dict[str, str] = field(default_factory=dict)

    def take(self, part: str, values: Sequence[Any]) -> None:
        name, (column, value, extra) = Table(*values[:3]), values[3:]
        match part:
            case "comment":
                self.comment = value
            case "tags":
                self.tags.setdefault(column, {})[name] = value
            case "policies" if column is None:
                self.row_filter = Attachment(name, tuple(json.loads(value or "[]")), bool(extra))
            case "policies":
                others = tuple(other for other in json.loads(value or "[]") if other != column)
                self.masks[column] = Attachment(name, others, bool(extra))
            case "metrics":
                columns = [one["name"] for one in json.loads(value or "[]") if one["domain"].upper() == "COLUMN"]
                self.metrics.add((name.name, tuple(columns)))
            case "stored":
                self.stored_rows = None if value is None else int(value)
            case "visible":
                self.visible_rows = int(value)


def _branches(table: Table, part: str) -> list[str]:
    """Each gives a kind of row, an object's three names, a column, a value and one more field."""
    schema, name = f"{quote(table.database)}.INFORMATION_SCHEMA", literal(str(table))
    entity = f"REF_ENTITY_NAME => {name}, REF_ENTITY_DOMAIN => 'TABLE'"
    listed = f"{schema}.TABLES WHERE TABLE_SCHEMA = {literal(table.schema)} AND TABLE_NAME = {literal(table.name)}"
    nameless, tag = ["NULL"] * 4, ["TAG_DATABASE", "TAG_SCHEMA", "TAG_NAME"]
    # Both tag functions also list what is inherited, hence LEVEL.
    branches: dict[str, list[tuple[str, list[str], str]]] = {
        "comment": [("comment", [*nameless, '"COMMENT"'], listed)],
        "table tags": [
            (
                "tags",
                [*tag, "NULL", "TAG_VALUE"],
                f"""TABLE({schema}.TAG_REFERENCES({name}, 'TABLE')) WHERE "LEVEL" = 'TABLE'""",
            )
        ],
        "column tags": [
            (
                "tags",
                [*tag, "COLUMN_NAME", "TAG_VALUE"],
                f"""TABLE({schema}.TAG_REFERENCES_ALL_COLUMNS({name}, 'TABLE')) WHERE "LEVEL" = 'COLUMN'""",
            )
        ],
        "policies": [
            (
                "policies",
                ["POLICY_DB", "POLICY_SCHEMA", "POLICY_NAME", "REF_COLUMN_NAME", "REF_ARG_COLUMN_NAMES", "TAG_NAME"],
                f"TABLE({schema}.POLICY_REFERENCES({entity})) "
                "WHERE POLICY_KIND IN ('MASKING_POLICY', 'ROW_ACCESS_POLICY')",
            )
        ],
        "metrics": [
            (
                "metrics",
                ["METRIC_DATABASE_NAME", "METRIC_SCHEMA_NAME", "METRIC_NAME", "NULL", "TO_JSON(REF_ARGUMENTS)"],
                f"TABLE({schema}.DATA_METRIC_FUNCTION_REFERENCES({entity})) WHERE METRIC_DATABASE_NAME = 'SNOWFLAKE'",
            )
        ],
        "rows": [
            ("stored", [*nameless, "TO_VARCHAR(ROW_COUNT)"], listed),
            ("visible", [*nameless, "TO_VARCHAR(COUNT(*))"], str(table)),
        ],
    }
    return [
        f"SELECT {', '.join([literal(kind), *items, *['NULL'] * _WIDTH][:_WIDTH])} FROM {source}"
        for kind, items, source in branches[part]
    ]


def read_actual(session: Session, table: Table, parts: Collection[str]) -> Actual:
    """Read the named parts. If Snowflake refuses, each is read alone, so that one missing right costs only its part."""
    actual = Actual()

    def read(some: Collection[str]) -> str | None:
        try:
            rows = session.execute("\nUNION ALL ".join(sql for part in some for sql in _branches(table, part))).rows
        except StatementError as error:
            return error.one_line
        for kind, *values in rows:
            actual.take(kind, values)
        return None

    if parts and (refusal := read(parts)):
        errors = {part: read([part]) if len(parts) > 1 else refusal for part in parts}
        actual.unread = {part: error for part, error in errors.items() if error}
    return actual


def read_grants(session: Session, table: Table) -> list[Held]:
    rows = session.execute(f"SHOW GRANTS ON TABLE {table}").records
    # A name that needs quotes may be printed with them.
    return list(dict.fromkeys(Held(row["privilege"], row["granted_to"], unquote(row["grantee_name"])) for row in rows))
