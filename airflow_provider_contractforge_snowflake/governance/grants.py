"""Table privileges: the declared ones that are missing and, on request, those that nobody declared."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from ..contracts.governance import PRIVILEGES, Access
from ..session import Session
from ..sql.quoting import Table, literal, new_name, quote
from .actual import Held
from .directory import Directory, role_among
from .steps import GRANT, REVOKE, Step

ALL = "ALL PRIVILEGES"
# SHOW GRANTS spells ALL out, and Snowflake's full list grows. These are in it for every table.
_CORE = {"SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES"}


def _declared(access: Access) -> list[tuple[str, str]]:
    return list(dict.fromkeys((grant.principal, name) for grant in access.grants for name in grant.privileges))


def grant_steps(access: Access, table: Table, held: Sequence[Held], directory: Directory) -> Iterator[Step]:
    """A step for each declared privilege of each role."""
    by_role: dict[str, set[str]] = {}
    for one in held:
        if one.kind == "ROLE":
            by_role.setdefault(one.grantee, set()).add(one.privilege)
    for declared, privilege in _declared(access):
        assert privilege in PRIVILEGES, "the planner stops every other word"
        role = role_among(declared, by_role)
        step = Step(GRANT, privilege, value="GRANTED", principal=role or declared)
        if access.mode == "ignore":
            step.status = "IGNORED"
        elif role and by_role[role] >= (_CORE if privilege == ALL else {privilege}):
            step.status, step.previous = "UNCHANGED", "GRANTED"
        else:
            role = role or role_among(declared, directory.roles(declared))
            step.principal = role or new_name(declared)
            # ALL cannot stand in a list, and another ending keeps it out of one.
            step.clause, ending = ("ALL", " PRIVILEGES") if privilege == ALL else (privilege, "")
            step.template = ("GRANT ", f"{ending} ON TABLE {table} TO ROLE {quote(step.principal)}")
            if role is None:
                step.error = f"The role {step.principal} does not exist or is not visible."
        yield step


def revoke_steps(
    session: Session, access: Access, table: Table, held: Sequence[Held], loader: str | None
) -> list[Step]:
    """A step for each undeclared privilege of a role, but for the owner and what the loading role relies on."""
    roles = {one.grantee for one in held if one.kind == "ROLE"}
    declared = {(role_among(name, roles), privilege) for name, privilege in _declared(access)}
    owners = {one.grantee for one in held if one.privilege == "OWNERSHIP"}
    extra = [
        one
        for one in held
        if one.kind == "ROLE"
        and one.grantee not in {loader, *owners}
        and declared.isdisjoint({(one.grantee, one.privilege), (one.grantee, ALL)})
    ]
    if extra and loader not in owners:
        inherited = _in_session(session, owners | {one.grantee for one in extra})
        extra = [one for one in extra if owners & inherited or one.grantee not in inherited]
    return [revoke_step(table, one) for one in extra]


def revoke_step(table: Table, held: Held) -> Step:
    step = Step(REVOKE, held.privilege, value="REVOKED", previous="GRANTED", principal=held.grantee)
    if re.fullmatch(r"[A-Z][A-Z ]*", held.privilege):
        step.template, step.clause = ("REVOKE ", f" ON TABLE {table} FROM ROLE {quote(held.grantee)}"), held.privilege
    else:
        step.fail("This is no privilege that can be written into a REVOKE. Revoke it by hand.")
    return step


def _in_session(session: Session, roles: Collection[str]) -> set[str]:
    names = sorted(roles)
    row = session.execute("SELECT " + ", ".join(f"IS_ROLE_IN_SESSION({literal(name)})" for name in names)).rows[0]
    return {name for name, active in zip(names, row, strict=True) if active}
