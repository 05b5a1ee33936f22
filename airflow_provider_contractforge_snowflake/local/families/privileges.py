"""Privileges: GRANT, REVOKE, SHOW GRANTS, and the refusal of a statement whose role lacks one.

ACCOUNTADMIN may do everything. Other roles are checked for tables, for creating objects, and for tags, policies and
data metric functions. Grants on other kinds of object are kept and shown, and `holds` answers for them.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .. import datatypes as t
from .. import errors
from ..catalog import ACCOUNT, ROLE, Table, shown
from ..family import Family, claims
from ..results import Result
from .roles import Roles, denied

if TYPE_CHECKING:
    from ..session import Session
    from ..statement import Statement

# A kind of object and its name, or a table's id, which survives RENAME and not CREATE OR REPLACE.
Object = tuple[str, Any]
THE_ACCOUNT: Object = ("ACCOUNT", (ACCOUNT,))

_TABLE = (
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "TRUNCATE",
    "REFERENCES",
    "EVOLVE SCHEMA",
    "APPLYBUDGET",
    "SELECT ERROR TABLE",
)
_ATTACHABLE = ("TAG", "MASKING POLICY", "ROW ACCESS POLICY")
_IN_SCHEMA = ("TABLE", "VIEW", "STAGE", "FILE FORMAT", "STREAM", "TASK", "PIPE", "PROCEDURE", "SECRET", *_ATTACHABLE)
_IN_ACCOUNT = ("DATABASE", "WAREHOUSE", "INTEGRATION")
_VOCABULARY = {
    "TABLE": _TABLE,
    "DATABASE": ("USAGE", "MONITOR", "MODIFY", "CREATE SCHEMA"),
    "SCHEMA": ("USAGE", "MONITOR", "MODIFY", *(f"CREATE {kind}" for kind in _IN_SCHEMA)),
    **dict.fromkeys(("MASKING POLICY", "ROW ACCESS POLICY"), ("APPLY",)),
    "TAG": ("APPLY", "READ"),
}
_SHOWN = ("privilege", "granted_on", "name", "granted_to", "grantee_name", "grant_option", "granted_by")


class Privileges(Family):
    def granted(self, on: Object) -> dict[tuple[str, str], dict[str, Any]]:
        """The rows of SHOW GRANTS by privilege and role."""
        grants: dict[tuple[str, str], dict[str, Any]] = self.store.setdefault(on, {})
        return grants

    def _table(self, on: Object) -> Table | None:
        return next((table for table in list(self.account.catalog.tables.values()) if table.id == on[1]), None)

    def _owned(self, on: Object) -> Any:
        """The catalog's record of an object that has one, with its `owner`."""
        catalog, (kind, key) = self.account.catalog, on
        if kind == "TABLE":
            return self._table(on)
        return (
            catalog.schemas.get(key)
            if kind == "SCHEMA"
            else catalog.databases.get(key[0])
            if kind == "DATABASE"
            else None
        )

    def holds(self, session: Session, privilege: str | None, on: Object) -> bool:
        """Whether the session's role has the privilege or ownership; with None, any privilege at all."""
        active, owned = self.account.family(Roles).active(session.role), self._owned(on)
        if (
            ROLE in active
            or (owned and owned.owner in active)
            or (on == THE_ACCOUNT and self._by_birth(active, privilege))
        ):
            return True
        return any(
            role in active and (privilege is None or held in (privilege, "OWNERSHIP", "ALL"))
            for held, role in tuple(self.store.get(on, ()))
        )

    def _by_birth(self, active: set[str], privilege: str | None) -> bool:
        return {"CREATE DATABASE": "SYSADMIN", "MANAGE GRANTS": "SECURITYADMIN"}.get(privilege or "") in active

    def reaches(self, session: Session, *place: str) -> bool:
        """Whether the role may use a database or a schema."""
        return all(self.holds(session, "USAGE", on) for on in self._containers(place))

    def _containers(self, place: tuple[str, ...]) -> list[Object]:
        return [(kind, place[:size]) for size, kind in ((1, "DATABASE"), (2, "SCHEMA")) if size <= len(place)]

    def require_reach(self, session: Session, *place: str) -> None:
        for on in self._containers(place):
            if not self.holds(session, "USAGE", on):
                raise errors.missing(on[0].title(), shown(*on[1]))

    def own(self, session: Session, on: Object) -> None:
        """Start the grants of a new object that the catalog does not keep."""
        self.store[on] = {}
        self._add(session, on, ["OWNERSHIP"], session.role)

    def forget_role(self, role: str) -> None:
        for grants in self.store.values():
            for key in [key for key in grants if key[1] == role]:
                del grants[key]

    def authorize(self, statement: Statement, privilege: str, table: Table) -> None:
        session, on = statement.session, ("TABLE", table.id)
        # A view or a policy reads with its owner's rights, and a temporary table is its session's alone.
        if session.role == ROLE or statement.compiler.views or self.account.catalog.tables.get(table.name) is not table:
            return
        self.require_reach(session, *table.name[:2])
        if not self.holds(session, None, on):
            raise errors.missing("Table", str(table.name))
        if not self.holds(session, privilege, on):
            raise denied("table", table.name.name)

    @claims(*(f"CREATE {kind}" for kind in (*_IN_SCHEMA, "SCHEMA", "DATABASE")))
    def check_creation(self, statement: Statement) -> None:
        session, tokens = statement.session, statement.tokens
        if session.role == ROLE:
            return
        words = " ".join(tokens.text().upper().split())
        kind = next(kind for kind in (*_IN_SCHEMA, "SCHEMA", "DATABASE") if words.endswith(kind))
        tokens.accept("IF NOT EXISTS")
        parts = tokens.name()
        size = 2 if kind == "SCHEMA" else 3
        place = () if kind == "DATABASE" else session.qualify(parts, size)[: size - 1]
        if place:
            self.account.catalog.require_schema(*place)
        self.require_reach(session, *place)
        on = [THE_ACCOUNT, *self._containers(place)][-1]
        if "TEMPORARY" not in statement.modifiers and not self.holds(session, f"CREATE {kind}", on):
            raise denied(on[0], on[1][-1])

    def created(self, table: Table) -> None:
        if table.kind != "TEMPORARY" and table.query is None:
            future = self.store.get(("FUTURE TABLE", table.name[:2])) or self.store.get(
                ("FUTURE TABLE", table.name[:1])
            )
            self.granted(("TABLE", table.id)).update(future or {})

    def dropped(self, table: Table) -> None:
        self.store.pop(("TABLE", table.id), None)

    def schema_dropped(self, database: str, schema: str) -> None:
        for on in [on for on in self.store if on[0] != "TABLE" and on[1][:2] == (database, schema)]:
            del self.store[on]

    def _object(self, statement: Statement, kind: str) -> Object:
        from .policies import Policies
        from .tags import Tags

        tokens, session, catalog = statement.tokens, statement.session, self.account.catalog
        if kind == "ACCOUNT":
            return THE_ACCOUNT
        parts = tokens.name()
        if tokens.peek("("):
            tokens.items(tokens.data_type)
        if kind in ("TABLE", "VIEW"):
            return "TABLE", session.table(session.qualify(parts), kind.title()).id
        if kind in _IN_SCHEMA:
            name = session.qualify(parts)
            catalog.require_schema(*name[:2])
            if kind in _ATTACHABLE:
                self.account.family(Tags if kind == "TAG" else Policies).find(statement, kind, name)
            return kind, name
        key = session.qualify(parts, 2)[:2] if kind == "SCHEMA" else tuple(parts)
        if kind in ("DATABASE", "SCHEMA") and key != ("SNOWFLAKE",):
            catalog.require_schema(*key)
        return kind, key

    def _objects(self, statement: Statement) -> tuple[str, list[Object]]:
        """What follows ON: its kind, and the objects."""
        tokens = statement.tokens
        if many := tokens.accept("ALL TABLES IN", "FUTURE TABLES IN"):
            place = self._object(statement, tokens.expect("SCHEMA", "DATABASE"))[1]
            tables = [table for name, table in self.account.catalog.tables.items() if name[: len(place)] == place]
            present: list[Object] = [("TABLE", table.id) for table in tables if table.query is None]
            return "TABLE", present if many.startswith("ALL") else [("FUTURE TABLE", place)]
        if tokens.peek("ALL", "FUTURE"):
            raise errors.unsupported("grants on all or future objects other than tables")
        kind = tokens.accept("ACCOUNT", "SCHEMA", *_IN_ACCOUNT, *_IN_SCHEMA) or "TABLE"
        return kind, [self._object(statement, kind)]

    def _read(self, statement: Statement, word: str) -> tuple[list[str], list[Object], str]:
        """The privileges, objects and role of a GRANT or REVOKE that the session may send."""
        tokens, session = statement.tokens, statement.session
        names = [" ".join(name.upper().split()) for name in tokens.until("ON").split(",")]
        tokens.expect("ON")
        kind, objects = self._objects(statement)
        tokens.expect(word)
        if tokens.peek("SHARE", "USER", "DATABASE ROLE", "APPLICATION"):
            raise errors.unsupported("grantees other than account roles")
        tokens.accept("ROLE")
        role = self.account.family(Roles).named(tokens)
        known = _VOCABULARY.get("TABLE" if kind == "VIEW" else kind)
        if names in (["ALL"], ["ALL PRIVILEGES"]):
            names = list(known or ["ALL"])
        for name in names:
            if known and name not in (*known, "OWNERSHIP", "IMPORTED PRIVILEGES"):
                raise errors.compilation(3008, f"Invalid object type '{kind}' for privilege '{name}'.", "42601")
        for on in objects:
            if not (self.holds(session, "OWNERSHIP", on) or self.holds(session, "MANAGE GRANTS", THE_ACCOUNT)):
                raise denied(kind, self._name(on))
        return names, objects, role

    def _name(self, on: Object) -> str:
        return shown(*(table.name if (table := self._table(on)) else on[1]))

    def _add(self, session: Session, on: Object, names: Iterable[str], role: str, option: bool = False) -> None:
        row = {"created_on": self.account.now(), "grant_option": str(option).lower(), "granted_by": session.role}
        self.granted(on).update({(name, role): row for name in names})

    @claims("GRANT")
    def grant(self, statement: Statement) -> Result:
        names, objects, role = self._read(statement, "TO")
        ending = statement.tokens.accept("WITH GRANT OPTION", "COPY CURRENT GRANTS", "REVOKE CURRENT GRANTS")
        statement.tokens.end()
        for on in objects:
            if names == ["OWNERSHIP"]:
                self._transfer(statement.session, on, role, ending)
            else:
                self._add(statement.session, on, names, role, ending == "WITH GRANT OPTION")
        return Result.status()

    def _transfer(self, session: Session, on: Object, role: str, ending: str | None) -> None:
        others = {key: row for key, row in self.granted(on).items() if key[0] != "OWNERSHIP"}
        if others and not ending:
            message = "Dependent grants exist. Use COPY CURRENT GRANTS or REVOKE CURRENT GRANTS."
            raise errors.SqlError(3036, f"SQL execution error: {message}", "23001")
        self.store[on] = others if ending == "COPY CURRENT GRANTS" else {}
        if owned := self._owned(on):
            owned.owner = role
        else:
            self._add(session, on, ["OWNERSHIP"], role, option=True)

    @claims("REVOKE")
    def revoke(self, statement: Statement) -> Result:
        names, objects, role = self._read(statement, "FROM")
        statement.tokens.accept("RESTRICT", "CASCADE")
        statement.tokens.end()
        if "OWNERSHIP" in names:
            raise errors.SqlError(3011, "SQL execution error: OWNERSHIP can only be transferred.")
        for on in objects:
            for name in names:
                self.granted(on).pop((name, role), None)
        return Result.status()

    def _rows(self, on: Object) -> list[dict[str, Any]]:
        grants = dict(self.store.get(on, {}))
        if owned := self._owned(on):
            grants["OWNERSHIP", owned.owner] = {
                "created_on": owned.created,
                "grant_option": "true",
                "granted_by": owned.owner,
            }
        shared = {"granted_on": on[0].replace(" ", "_"), "name": self._name(on), "granted_to": "ROLE"}
        return [
            {**row, **shared, "privilege": name, "grantee_name": role} for (name, role), row in sorted(grants.items())
        ]

    @claims("SHOW GRANTS ON")
    def show_on(self, statement: Statement) -> Result:
        kind = statement.tokens.accept("ACCOUNT", "SCHEMA", *_IN_ACCOUNT, *_IN_SCHEMA) or "TABLE"
        on = self._object(statement, kind)
        statement.tokens.end()
        if on[0] == "TABLE" and not self.holds(statement.session, None, on):
            raise errors.missing("Table", self._name(on))
        return _listing(self._rows(on))

    @claims("SHOW GRANTS TO ROLE")
    def show_to(self, statement: Statement) -> Result:
        roles, catalog = self.account.family(Roles), self.account.catalog
        role = roles.named(statement.tokens)
        statement.tokens.end()
        objects: list[Object] = [on for on in self.store if on[0] not in ("TABLE", "FUTURE TABLE")]
        objects += [("DATABASE", (name,)) for name in catalog.databases] + [("SCHEMA", key) for key in catalog.schemas]
        objects += [("TABLE", table.id) for table in catalog.tables.values()]
        rows = [row for on in dict.fromkeys(objects) for row in self._rows(on) if row["grantee_name"] == role]
        usage = {"privilege": "USAGE", "granted_to": "ROLE", "grantee_name": role, "grant_option": "false"}
        for holder, name in sorted(roles.links):
            if holder == role:
                rows.append({**usage, "granted_on": "ROLE" if name in catalog.roles else "DATABASE_ROLE", "name": name})
        return _listing(rows)


def _listing(rows: list[dict[str, Any]]) -> Result:
    return Result.of({"created_on": t.LTZ, **dict.fromkeys(_SHOWN, t.TEXT)}, rows)
