"""A table that holds copies of a target's rows shows them to nobody who could not see them in the target."""

from __future__ import annotations

from collections.abc import Collection

from ..errors import GovernanceError
from ..session import Session
from ..sql.quoting import Table
from .actual import read_actual, read_grants
from .grants import revoke_step
from .policies import mirroring_steps
from .steps import Step


def copy_steps(
    session: Session, target: Table, copy: Table, masked: Collection[str], *, filtered: bool, loader: str | None
) -> list[Step]:
    """The steps that give `copy` the target's policies, and close it to roles that the target is closed to."""
    original, present = (read_actual(session, table, ["policies"]) for table in (target, copy))
    columns = [column.name for column in session.table_columns(copy)]
    unknown = [f"the mask of {name}" for name in columns if name in masked and name not in original.masks]
    if filtered and not original.row_filter:
        unknown.append("the row access policy")
    if unknown:
        raise GovernanceError(
            f"{copy.dotted} keeps the events behind {target.dotted} and needs the same policies, but the loading role "
            f"{loader} may not see {' or '.join(unknown[:5])}. Nothing was written. Grant it APPLY on the policy."
        )
    readers = {one.grantee for one in read_grants(session, target) if one.privilege in ("SELECT", "OWNERSHIP")}
    # Future grants on the evidence schema reach a new table at once.
    revokes = [
        revoke_step(copy, one)
        for one in read_grants(session, copy)
        if (one.privilege, one.kind) == ("SELECT", "ROLE") and one.grantee not in {loader, *readers}
    ]
    for step in revokes:
        step.details["table"] = str(copy)
    return [*mirroring_steps(copy, columns, original, present), *revokes]
