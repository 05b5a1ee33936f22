"""The tables that a contract spells out, found without sqlglot so that DAG parsing can order steps by them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .vocabulary import NAME_PART, TableName

# These are compiled on first use.
PART = r'(?:[A-Za-z_][\w$]*|"(?:[^"]|"")+")'
COMMENT = r"(?:--|//)[^\n\r]*|/\*.*?\*/"
STRING = r"'(?:[^'\\]|\\.)*'"
# What follows a colon is a path into a VARIANT, and is passed over whole.
_TOKEN = (
    rf"(?s)(?P<comment>{COMMENT})|{STRING}|\$\$.*?\$\$|\{{\{{.*?\}}\}}|[:.]\s*{PART}|[(),]"
    rf"|(?P<first>{PART})\s*\.\s*(?:(?P<second>{PART})?\s*(?P<dot>\.)\s*)?(?P<last>{PART})|(?P<word>{PART})"
)
_OTHER_CLAUSES = {"SELECT", "WHERE", "GROUP", "HAVING", "QUALIFY", "ORDER"}


def name_of(dotted: str) -> TableName:
    """The name in ``source.table``. A run says what is wrong with one that is none."""
    catalog, schema, table = [None, None, "", *re.findall(NAME_PART, dotted)][-3:]
    return TableName(catalog or None, schema or None, table or "")


def names_in(sql: str) -> Iterator[tuple[re.Match[str], TableName]]:
    """Each name of three parts, and each shorter one that stands where a table does. Elsewhere that is a column."""
    # The clause that is open at each depth of parentheses.
    clauses, previous, table_is_next = [""], "", False
    for found in re.finditer(_TOKEN, sql):
        if found["comment"]:
            continue
        token, is_table, table_is_next = found[0].upper(), table_is_next, False
        if token == "(":
            clauses.append("FROM" if is_table else "")
            table_is_next = is_table
        elif token == ")":
            clauses = clauses[:-1] or [""]
        elif token in _OTHER_CLAUSES:
            clauses[-1] = token
        elif token == "JOIN" or (token == "FROM" and clauses[-1] and previous != "DISTINCT"):
            clauses[-1], table_is_next = "FROM", True
        elif token == ",":
            table_is_next = clauses[-1] == "FROM"
        elif found["dot"]:
            yield found, TableName(found["first"], found["second"] or "PUBLIC", found["last"])
        elif is_table and (found["last"] or found["word"]):
            yield found, TableName(None, found["first"], found["last"] or found["word"])
        previous = token


def folded(name: TableName) -> tuple[str, ...]:
    return tuple((part or "").strip('"').upper() for part in name)
