"""An environment's variables and names, put into a contract's texts. All else in the user's SQL stays as written."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from ..contracts.faults import FieldError, FieldPath
from ..contracts.kinds import declared_type, kind_of
from ..contracts.table_names import COMMENT, PART, STRING, names_in
from ..contracts.texts import is_sql, rewrite
from ..contracts.vocabulary import VARIABLE, TableName
from ..sql.quoting import literal, new_name, quote

# These are compiled on first use, since DAG parsing seldom needs them.
_QUOTED = r'\$\$.*?\$\$|"[^"]*"'
_AROUND_VARIABLES = rf"(?s){COMMENT}|{STRING}|{_QUOTED}|{VARIABLE.pattern}"
_BEFORE_A_NAME = re.compile(r"(?:\b(?:FROM|JOIN)\s+|[\w$.@])\Z", re.IGNORECASE)
_AFTER_A_NAME = re.compile(r"[\w$.]")


def without_comments(sql: str) -> str:
    return re.sub(_AROUND_VARIABLES, lambda found: "" if found[0][0] in "-/" else found[0], sql)


def fill_variables(variables: Mapping[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """A raw contract with each `{{ var:name }}` filled in. The planner reports those that the environment lacks."""
    if not variables or "{{" not in str(data):
        return data

    def fill(path: FieldPath, text: str) -> Any:
        if path == ("source", "query") and _for_another_database(data["source"]):
            for name in VARIABLE.findall(text):
                if "\\" in _constants(variables.get(name)):
                    raise FieldError(
                        path, f"databases differ on the backslash or line break in {name!r}; use a parameter"
                    )
        if is_sql(path):
            return re.sub(_AROUND_VARIABLES, lambda found: _in_sql(found, variables, path), text)
        if whole := VARIABLE.fullmatch(text):
            return variables.get(whole[1], text)
        return _substitute(text, variables, _as_text)

    filled: dict[str, Any] = rewrite(data, fill)
    return filled


def _for_another_database(source: Mapping[str, Any]) -> bool:
    return kind_of(declared_type(source.get("type") or "connector", source.get("connector"))).external


def _substitute(text: str, variables: Mapping[str, Any], spell: Callable[[Any], str]) -> str:
    return VARIABLE.sub(lambda found: spell(variables[found[1]]) if found[1] in variables else found[0], text)


def _as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _in_sql(found: re.Match[str], variables: Mapping[str, Any], path: FieldPath) -> str:
    """A variable is a constant, as a parameter is, unless it stands where only a name can."""
    piece, sql = found[0], found.string
    if piece[0] in "-/":
        return piece
    if piece[0] == "'":
        if re.search(rf"(?<!\\)(\\\\)*\\{VARIABLE.pattern}", piece):
            raise FieldError(path, "a variable follows a lone backslash; double the backslash")
        return _substitute(piece, variables, lambda value: literal(_as_text(value))[1:-1])

    def as_name(value: Any) -> str:
        if not re.fullmatch(r"\w+(\.\w+)*", _as_text(value)):
            raise FieldError(path, f"the variable in {piece} is part of a name, so it may hold only letters, digits, _")
        return _as_text(value)

    in_name = _BEFORE_A_NAME.search(sql, max(0, found.start() - 80), found.start()) or _AFTER_A_NAME.match(
        sql, found.end()
    )
    if in_name or piece[0] != "{":
        return _substitute(piece, variables, as_name)
    return _substitute(piece, variables, _constants)


def _constants(value: Any) -> str:
    """A list gives what stands between the parentheses of IN."""
    return ", ".join(map(literal, value)) if isinstance(value, list) else literal(value)


def move_names(sql: str, move: Callable[[TableName], TableName]) -> str:
    """SQL in which `move` has replaced each name that has a schema."""
    for found, name in reversed(list(names_in(sql))):
        if name.schema and (new := move(name)) != name:
            sql = sql[: found.start()] + spelled(new) + sql[found.end() :]
    return sql


def spelled(name: TableName) -> str:
    """A declared name as SQL reads it."""
    return ".".join(part if re.fullmatch(PART, part) else quote(new_name(part)) for part in name if part)
