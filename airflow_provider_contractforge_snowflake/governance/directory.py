"""The tags, policies and roles behind the names in a contract. The account is asked only when something differs."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import astuple
from typing import Any

from ..errors import ContractError, StatementError
from ..session import Session
from ..sql.quoting import Names, Table, like_clause, new_name, quote, split_name
from ..sql.types import DataType

_TOO_MANY_ERRNO = 90153
_ARGUMENT = re.compile(r'(?:"(?:[^"]|"")+"|[\w$]+)\s+(\w+)(?:\s*\([^)]*\))?')


class Directory:
    """A name without its database or schema is looked for in the session's, then in the target's."""

    def __init__(self, session: Session, target: Table) -> None:
        self._session = session
        database, schema = session.namespace
        own = (database or target.database, schema or target.schema)
        self._places = list(dict.fromkeys([own, (target.database, target.schema)]))
        self._shown: dict[str, list[dict[str, Any]]] = {}
        self._too_many: set[str] = set()
        self._signatures: dict[Table, list[str]] = {}
        self._refusals: dict[str, str] = {}

    def _spellings(self, declared: str) -> list[list[str]]:
        parts = split_name(declared)
        return [[*map(quote, place[: 3 - len(parts)]), *parts] for place in self._places]

    def among(self, declared: str, objects: Collection[Table]) -> Table | None:
        """The one of `objects` that a declared name means."""
        for parts in self._spellings(declared):
            left = [astuple(one) for one in objects]
            for index, part in enumerate(parts):
                # SQL would fold the name, so of `region` and REGION a plain name means the second.
                names = {one[index] for one in left}
                found = new_name(part) if new_name(part) in names else Names(names).find(part)
                left = [one for one in left if one[index] == found]
            if left:
                return Table(*left[0])
        return None

    def _show(self, kind: str, scope: str, name: str) -> list[dict[str, Any]]:
        """One SHOW serves every name. Where Snowflake refuses it for having over 10,000 rows, each name gets one."""
        whole, one = f"SHOW {kind}{scope}", f"SHOW {kind}{like_clause(name)}{scope}"
        statement = one if kind in self._too_many else whole
        if statement not in self._shown:
            try:
                self._shown[statement] = self._session.execute(statement).records
            except StatementError as error:
                if error.errno != _TOO_MANY_ERRNO or statement == one:
                    raise
                self._too_many.add(kind)
                return self._show(kind, scope, name)
        return self._shown[statement]

    def listing(self, kind: str, declared: str) -> dict[Table, dict[str, Any]]:
        """Rows of SHOW TAGS, SHOW MASKING POLICIES or SHOW ROW ACCESS POLICIES by name, with any that is `declared`."""
        try:
            rows = [] if kind in self._refusals else self._show(kind, " IN ACCOUNT", split_name(declared)[-1])
        except StatementError as error:
            rows, self._refusals[kind] = [], error.one_line
        return {Table(row["database_name"], row["schema_name"], row["name"]): row for row in rows}

    def why_missing(self, kind: str, declared: str) -> str:
        names = dict.fromkeys(".".join(map(new_name, parts)) for parts in self._spellings(declared))
        advice = "Create it, or grant the loading role APPLY on it and USAGE on its schema."
        return self._refusals.get(kind) or f"{' or '.join(names)} does not exist or is not visible. {advice}"

    def signature(self, kind: str, policy: Table) -> Sequence[str]:
        """The family of each argument's type."""
        if policy not in self._signatures:
            text = self._session.execute(f"DESC {kind} {policy}").records[0]["signature"]
            self._signatures[policy] = [_family(name) for name in _ARGUMENT.findall(text)]
        return self._signatures[policy]

    def roles(self, declared: str) -> set[str]:
        """Roles, with any that is `declared`."""
        return {row["name"] for row in self._show("ROLES", "", declared)}


def role_among(declared: str, roles: Collection[str]) -> str | None:
    return new_name(declared) if new_name(declared) in roles else Names(roles).find(declared)


def _family(name: str) -> str:
    try:
        return DataType.parse(name).family
    except ContractError:
        return name.upper()
