"""Planning a contract and, with a session, seeing what a run would change."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..contracts import Contract, ContractLike, Environment, EnvironmentLike, load_contract, load_environment
from ..errors import GovernanceError, QualityError, SchemaError
from ..planning import Plan, plan_contract


def plan_snowflake_contract(
    contract: ContractLike,
    *,
    environment: EnvironmentLike | None = None,
    session: Any = None,
    parameters: Mapping[str, object] | None = None,
) -> Plan:
    """Say whether a contract can run, and why not. No Snowflake client is needed.

    :param session: With one, `.changes` lists the schema and governance changes that a run would make. A change of
        type `refused` is one that would stop it. Nothing lasting is created or changed.
    :param parameters: Values for `{{ param:name }}`, needed only with a session.
    """
    loaded = load_contract(contract)
    settings = load_environment(environment, loaded)
    plan = plan_contract(loaded, settings)
    if session is None or plan.blockers:
        return plan
    return replace(plan, changes=tuple(_changes(session, loaded, settings, parameters or {})))


def _changes(
    session: Any, contract: Contract, environment: Environment, parameters: Mapping[str, object]
) -> list[dict[str, Any]]:
    from .context import Run, RunOptions
    from .load import Load
    from .opening import open_state
    from .records import Outcome

    run = Run(session, contract, environment, f"plan-{uuid.uuid4()}", RunOptions(dry_run=True, parameters=parameters))
    with run.session.using(environment.snowflake.role, environment.snowflake.warehouse):
        open_state(run)
        load = Load(run, Outcome(""))
        try:
            load.plan()
        except (SchemaError, QualityError, GovernanceError) as error:
            return [{"change_type": "refused", "message": str(error)}]
        finally:
            for staged in load.staged:
                run.release(staged.table)
            run.drop_temporary()
    checked = [{"change_type": "checked", "message": misfit.problem} for misfit in load.fit.misfits if misfit.converts]
    return [*load.fit.changes, *checked, *load.governor.changes]
