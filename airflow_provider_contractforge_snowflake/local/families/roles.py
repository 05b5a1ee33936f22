"""Roles and their hierarchy. The one user may use every role, and has no secondary ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import datatypes as t
from .. import errors
from ..catalog import ROLE, shown
from ..family import Family, claims
from ..results import Result
from ..sql.values import Expr, constant, quote
from .metadata import like

if TYPE_CHECKING:
    from ..sql.calls import Call
    from ..statement import Statement
    from ..tokens import Tokens

_BUILT_IN = {(ROLE, "SYSADMIN"), (ROLE, "SECURITYADMIN"), ("SECURITYADMIN", "USERADMIN")}
_ROLES = {"name": t.TEXT, "is_current": t.TEXT, "is_inherited": t.TEXT}


def denied(kind: str, name: str) -> errors.SqlError:
    message = f"SQL access control error:\nInsufficient privileges to operate on {kind.lower()} '{name}'"
    return errors.SqlError(3001, message, "42501")


class Roles(Family):
    @property
    def links(self) -> set[tuple[str, str]]:
        """Pairs of a role and one that it was granted. A database role goes by its dotted name."""
        links: set[tuple[str, str]] = self.store.setdefault("links", set(_BUILT_IN))
        return links

    def active(self, role: str) -> set[str]:
        """The role and all whose privileges it inherits."""
        found, links = {role, "PUBLIC"}, tuple(self.links)
        while more := {granted for holder, granted in links if holder in found} - found:
            found |= more
        return found

    def named(self, tokens: Tokens) -> str:
        if (role := tokens.identifier()) not in self.account.catalog.roles:
            raise errors.missing("Role", shown(role))
        return role

    def _require_admin(self, statement: Statement) -> None:
        if "USERADMIN" not in self.active(statement.session.role):
            raise denied("account", "LOCAL")

    @claims("CREATE ROLE")
    def create(self, statement: Statement) -> Result:
        self._require_admin(statement)
        tokens, roles = statement.tokens, self.account.catalog.roles
        lenient, role = tokens.accept("IF NOT EXISTS"), tokens.identifier()
        tokens.options()
        tokens.end()
        if role in roles and lenient:
            return Result.status(f"{role} already exists, statement succeeded.")
        if role in roles and "OR REPLACE" not in statement.modifiers:
            raise errors.exists(shown(role))
        self._forget(role)
        roles.add(role)
        return Result.status(f"Role {role} successfully created.")

    @claims("DROP ROLE")
    def drop(self, statement: Statement) -> Result:
        self._require_admin(statement)
        tokens = statement.tokens
        role = tokens.identifier() if tokens.accept("IF EXISTS") else self.named(tokens)
        tokens.end()
        self._forget(role)
        return Result.status(f"{role} successfully dropped.")

    def _forget(self, role: str) -> None:
        from .privileges import Privileges

        self.account.catalog.roles.discard(role)
        self.links.difference_update({link for link in self.links if role in link})
        self.account.family(Privileges).forget_role(role)

    @claims("GRANT ROLE")
    def grant(self, statement: Statement) -> Result:
        return self._link(statement, self.named(statement.tokens), "TO")

    @claims("REVOKE ROLE")
    def revoke(self, statement: Statement) -> Result:
        return self._link(statement, self.named(statement.tokens), "FROM")

    @claims("GRANT DATABASE ROLE")
    def grant_database_role(self, statement: Statement) -> Result:
        return self._link(statement, self._database_role(statement.tokens), "TO")

    @claims("REVOKE DATABASE ROLE")
    def revoke_database_role(self, statement: Statement) -> Result:
        return self._link(statement, self._database_role(statement.tokens), "FROM")

    def _database_role(self, tokens: Tokens) -> str:
        if (parts := tokens.name())[0] != "SNOWFLAKE":
            raise errors.unsupported("database roles other than those of the database SNOWFLAKE")
        return shown(*parts)

    def _link(self, statement: Statement, granted: str, word: str) -> Result:
        self._require_admin(statement)
        tokens = statement.tokens
        tokens.expect(word)
        if tokens.expect("ROLE", "USER") == "USER":
            tokens.identifier()
            tokens.end()
            return Result.status()
        holder = self.named(tokens)
        tokens.end()
        if word == "FROM":
            self.links.discard((holder, granted))
        elif holder in self.active(granted) - {"PUBLIC"}:
            raise errors.SqlError(3013, f"Granting role '{granted}' to role '{holder}' would create a cycle.")
        else:
            self.links.add((holder, granted))
        return Result.status()

    @claims("SHOW ROLES", "SHOW TERSE ROLES")
    def show(self, statement: Statement) -> Result:
        pattern = like(statement)
        statement.tokens.end()
        current, active = statement.session.role, self.active(statement.session.role)
        rows = (
            {"name": role, "is_current": "NY"[role == current], "is_inherited": "NY"[role in active - {current}]}
            for role in sorted(self.account.catalog.roles)
            if pattern.fullmatch(role)
        )
        return Result.of(_ROLES, rows)

    def function(self, call: Call) -> Expr | None:
        role = call.compiler.statement.session.role
        if call.name == "INVOKER_ROLE":
            return constant(role, t.TEXT)
        if call.name not in ("IS_ROLE_IN_SESSION", "IS_GRANTED_TO_INVOKER_ROLE"):
            return None
        return Expr(f"({call.text(0)} IN ({', '.join(map(quote, sorted(self.active(role))))}))", t.BOOLEAN)
