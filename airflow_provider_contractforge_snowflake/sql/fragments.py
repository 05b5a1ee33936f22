"""The user's SQL: inspected here, embedded verbatim, never regenerated."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from ..errors import ContractError
from .quoting import literal, new_name, quote

PLACEHOLDER = re.compile(r"\{\{\s*(table_ref|param)\s*:\s*([\w.-]+)\s*\}\}")
STAGING_TABLE = "{staging_table}"

_TEXT_TOKENS = {TokenType.STRING, TokenType.RAW_STRING, TokenType.HEREDOC_STRING, TokenType.NUMBER}
_QUERY_STARTS = {TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN}
CLAUSES = (exp.Where, exp.Join, exp.Having, exp.Qualify, exp.Limit)
_ASKED = "__CF_ASKED"
_VOLATILE_WORD = re.compile(
    r"CURRENT_(DATE|TIME|TIMESTAMP|USER)|LOCALTIME(STAMP)?|NEXTVAL|METADATA\$START_SCAN_TIME|__CF_PARAM_\w*"
)
# Without parentheses these are columns, as CURRENT_BALANCE is.
_VOLATILE_CALL = re.compile(r"CURRENT_\w+|SYSDATE|SYSTIMESTAMP|GETDATE|RANDOM|RANDSTR|UUID_STRING|SEQ[1248]|ROW_NUMBER")


def _masked(text: str) -> str:
    """The text with each placeholder turned into a name of the same length, so that token positions still hold."""
    text = text.replace(STAGING_TABLE, "_staging_table_")
    return PLACEHOLDER.sub(lambda found: f"__CF_{found[1].upper()}_".ljust(len(found[0]), "_"), text)


@lru_cache(maxsize=4096)
def _tokens(text: str) -> tuple[Token, ...]:
    try:
        return tuple(sqlglot.tokenize(_masked(text), read="snowflake"))
    except SqlglotError as error:
        raise ContractError("the SQL has a quote or a comment that is never closed") from error


@lru_cache(maxsize=4096)
def parse(text: str) -> exp.Expr | None:
    """The parsed SQL, or None where Snowflake knows syntax that sqlglot does not."""
    try:
        return sqlglot.parse_one(_masked(text), read="snowflake")
    except (SqlglotError, RecursionError):
        return None


def spans_of(text: str) -> list[tuple[str, bool]]:
    """Each token as the user wrote it, and whether it is in quotes."""
    spans = (text[token.start : token.end + 1] for token in _tokens(text))
    return [(span, span.endswith(("'", '"', "$$"))) for span in spans]


def check_fragment(text: str) -> None:
    """Refuse SQL that could reach outside the parentheses it is embedded in."""
    tokens, depth = _tokens(text), 0
    if not tokens:
        raise ContractError("the SQL is empty")
    for token in tokens:
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        if token.token_type is TokenType.SEMICOLON:
            raise ContractError("the SQL holds a ';': write one expression or one query")
        if depth < 0:
            break
    if depth:
        raise ContractError("the SQL's parentheses do not balance")
    _check_comments(text, tokens)


def _check_comments(text: str, tokens: tuple[Token, ...]) -> None:
    """Refuse what sqlglot skips as a comment and Snowflake would not, since it was never inspected."""
    ends = [0, *(token.end + 1 for token in tokens)]
    starts = [*(token.start for token in tokens), len(text)]
    for end, start in zip(ends, starts, strict=True):
        if re.sub(r"(--|//)[^\n\r]*|/\*.*?\*/", "", text[end:start], flags=re.DOTALL).strip():
            raise ContractError("the SQL has a comment that Snowflake would end earlier: use -- or an unnested /* */")


def check_query(text: str) -> str:
    """Refuse anything but one query, and return it without its closing semicolon."""
    tokens = list(_tokens(text))
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        text = text[: tokens.pop().start]
    check_fragment(text)
    if tokens[0].token_type not in _QUERY_STARTS:
        raise ContractError("the SQL must be one SELECT")
    return text


def embed(text: str) -> str:
    """Wrap a fragment in parentheses that a closing line comment cannot swallow."""
    check_fragment(text)
    return f"({text}\n)" if "--" in text or "//" in text else f"({text})"


def fill(text: str, table: Callable[[str], str], parameter: Callable[[str], object]) -> str:
    """Replace `{{ table_ref:… }}` with a name and `{{ param:… }}` with a constant. Comments are left alone."""
    pieces, done = [], 0
    for found in PLACEHOLDER.finditer(text):
        token = next((token for token in _tokens(text) if token.start <= found.start() <= token.end), None)
        if token is None:
            continue
        if token.token_type is TokenType.STRING:
            value = literal(table(found[2]) if found[1] == "table_ref" else str(parameter(found[2])))[1:-1]
            if re.search(r"(?<!\\)(\\\\)*\\$", text[token.start : found.start()]):
                raise ContractError(f"{found[0]} follows a lone backslash: double the backslash")
        elif (token.start, token.end + 1) == found.span():
            value = table(found[2]) if found[1] == "table_ref" else literal(parameter(found[2]))
        else:
            raise ContractError(f"{found[0]} must stand alone or inside a '…' string, not inside a name or $$…$$")
        pieces += [text[done : found.start()], value]
        done = found.end()
    return "".join(pieces) + text[done:]


def parameters_in(text: str) -> set[str]:
    return {name for kind, name in PLACEHOLDER.findall(text) if kind == "param"}


def names_in(text: str) -> set[str]:
    """Every word of the SQL that could name a column, spelled as Snowflake would resolve it."""
    return {
        token.text if token.token_type is TokenType.IDENTIFIER else new_name(token.text)
        for token in _tokens(text)
        if token.token_type not in _TEXT_TOKENS
    }


def is_volatile(text: str, *, numbering: bool = True) -> bool:
    """Whether the same row can give another value in another run. Its number can, but only if other rows change."""
    calls = [word.text.upper() for word, after in pairwise(_tokens(text)) if after.token_type is TokenType.L_PAREN]
    calls = [call for call in calls if numbering or call != "ROW_NUMBER"]
    return any(map(_VOLATILE_WORD.fullmatch, names_in(text))) or any(map(_VOLATILE_CALL.fullmatch, calls))


def reads_data(text: str, stamps: Collection[str]) -> bool:
    """Whether an expression reads a column other than `stamps`, which are in upper case. Numbering rows does not."""
    tree = parse(text)
    return tree is None or any(
        column.name.upper() not in stamps
        and not _VOLATILE_WORD.fullmatch(column.name.upper())
        and not ((window := column.find_ancestor(exp.Window)) and isinstance(window.this, exp.RowNumber))
        for column in tree.find_all(exp.Column)
    )


def is_aggregate(text: str) -> bool:
    """Whether an expression sums up the batch, as opposed to judging each row."""
    tree = parse(text)
    calls = tree.find_all(exp.AggFunc) if tree else ()
    return any(call.find_ancestor(exp.Window, exp.Select) is None for call in calls)


def has_window(text: str) -> bool:
    tree = parse(text)
    return any(window.find_ancestor(exp.Select) is None for window in (tree.find_all(exp.Window) if tree else ()))


def volatile_outputs(query: str) -> set[str]:
    """The columns of a query that hold a clock, a random number, a row number or a run parameter."""
    aliases = _aliases(query)
    found: set[str] = set()
    while more := {name for name, sql in aliases if name not in found and (is_volatile(sql) or names_in(sql) & found)}:
        found |= more
    return found


def informative_outputs(query: str) -> set[str]:
    """Those volatile columns of a query that depend on its data as well."""
    aliases, volatile = _aliases(query), volatile_outputs(query)
    stamps = set(volatile)
    while more := {name for name, sql in aliases if name in stamps and reads_data(sql, stamps - {name})}:
        stamps -= more
    return volatile - stamps


def _aliases(query: str) -> list[tuple[str, str]]:
    """Each alias in a query with its SQL, but for those that only pass on a column of the same name."""
    tree = parse(query)
    return [
        (alias.alias.upper(), alias.this.sql("snowflake"))
        for alias in (tree.find_all(exp.Alias) if tree else ())
        if not (isinstance(alias.this, exp.Column) and alias.this.name.upper() == alias.alias.upper())
    ]


def _declared(identifier: exp.Expr) -> str:
    return quote(identifier.name) if identifier.args.get("quoted") else identifier.name


def outputs_of(query: str) -> list[str]:
    """A query's columns as a contract would declare them; none unless it names them all."""
    tree = parse(query)
    items = [item.args.get("alias") or item.this for item in tree.selects] if isinstance(tree, exp.Query) else []
    return list(map(_declared, items)) if all(isinstance(item, exp.Identifier) for item in items) else []


def columns_in(text: str) -> list[str]:
    """The columns that an expression reads outside its subqueries, as a contract would declare them."""
    tree = parse(text)
    columns = [column for column in (tree.find_all(exp.Column) if tree else ()) if not column.find_ancestor(exp.Select)]
    return [_declared(column.this) for column in columns if not column.name.startswith("__CF_") and not column.is_star]


def parts_of(table: exp.Table) -> tuple[str, ...]:
    return tuple(part.name if part.args.get("quoted") else part.name.upper() for part in table.parts)


def table_parts_in(query: str) -> list[tuple[str, ...]]:
    """The exact parts of the name of each table and view that a query reads; none if it cannot be parsed."""
    tree = parse(query)
    if tree is None:
        return []
    local = {cte.alias.upper() for cte in tree.find_all(exp.CTE)}
    return [
        parts_of(table)
        for table in tree.find_all(exp.Table)
        if isinstance(table.this, exp.Identifier)
        and (table.db or not (table.name.upper() in local or table.name.startswith("__CF_")))
    ]


def tables_in(query: str) -> list[str]:
    return sorted({".".join(parts) for parts in table_parts_in(query)})


def picks(query: str, parameter: str) -> list[exp.Expr] | None:
    """Where a parameter has a say in which rows come, as opposed to filling a column that no clause consults."""
    tree = parse(PLACEHOLDER.sub(lambda found: _ASKED if found.groups() == ("param", parameter) else found[0], query))
    if tree is None:
        return None
    consulted = {column.name.upper() for clause in tree.find_all(*CLAUSES) for column in clause.find_all(exp.Column)}
    return [
        use
        for use in tree.walk()
        if isinstance(use.this, str) and _ASKED in use.this
        for alias in [use.find_ancestor(exp.Alias, exp.Select)]
        if not isinstance(alias, exp.Alias) or alias.alias.upper() in consulted
    ]


def count_bounds(text: str, parameter: str) -> int:
    """How often a parameter picks rows as a lower or an upper bound."""
    ordering = exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between
    return sum(isinstance(use.find_ancestor(exp.Predicate), ordering) for use in picks(text, parameter) or ())


def picks_only_by(text: str, parameter: str, column: str) -> bool:
    """Whether a parameter picks rows only by being compared with a column, whose name is in upper case."""
    uses = picks(text, parameter)
    if not uses:
        return uses is not None
    renamed = [alias for alias in uses[0].root().find_all(exp.Alias) if alias.alias.upper() == column]
    names = {column} | {alias.this.name.upper() for alias in renamed if isinstance(alias.this, exp.Column)}
    for use in uses:
        comparison = use.find_ancestor(exp.Predicate)
        read = {found.name.upper() for found in comparison.find_all(exp.Column)} if comparison else set()
        if not (read & names and all(name in names or name.startswith("__CF_") for name in read)):
            return False
    return True


def sort_keys(order_by: str) -> list[str]:
    """Split an ORDER BY list, sorting NULLs last wherever the author did not place them."""
    check_fragment(order_by)
    keys: list[list[Token]] = [[]]
    depth = 0
    for token in _tokens(order_by):
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        if token.token_type is TokenType.COMMA and not depth:
            keys.append([])
        else:
            keys[-1].append(token)
    if not all(keys):
        raise ContractError("order_by has a comma with nothing beside it")
    return [
        order_by[key[0].start : key[-1].end + 1] + ("" if key[-2:][0].text.upper() == "NULLS" else " NULLS LAST")
        for key in keys
    ]
