"""Planning a contract and, with a session, seeing what a run would change."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ..contracts import Contract, ContractLike, Environment, EnvironmentLike
from ..environments.resolving import resolve_contract
from ..errors import GovernanceError, QualityError, SchemaError, StateError
from ..planning import Plan, Status, plan_contract

# These reviews ask whether the host can be trusted, so a plan may not call it before them.
_REQUEST_REVIEWS = {"HTTP_FILE", "SOURCE_AUTH"}


def plan_snowflake_contract(
    contract: ContractLike,
    *,
    environment: EnvironmentLike | None = None,
    session: Any = None,
    parameters: Mapping[str, object] | None = None,
    secrets: Callable[[str, str], str] | None = None,
    feed: str | None = None,
) -> Plan:
    """Say whether a contract can run, and why not. No Snowflake client is needed.

    :param session: With one, `.changes` lists the schema and governance changes that a run would make. A change of
        type `refused` is one that would stop it. Nothing lasting is created or changed.
    :param parameters: Values for `{{ param:name }}`, needed only with a session.
    :param secrets: Gives the value of `{{ secret:scope/key }}`. With a session, an HTTP source is downloaded.
    :param feed: As for a run.
    """
    loaded, settings = resolve_contract(contract, environment)
    plan = plan_contract(loaded, settings)
    if session is None or plan.blockers:
        return plan
    if awaited := {item.code for item in plan.findings if item.status is Status.REVIEW_REQUIRED} & _REQUEST_REVIEWS:
        message = f"No request is sent to the source until {' and '.join(sorted(awaited))} is reviewed."
        return replace(plan, changes=({"change_type": "refused", "message": message},))
    return replace(plan, changes=tuple(_changes(session, loaded, settings, parameters or {}, secrets, feed)))


def _changes(
    session: Any,
    contract: Contract,
    environment: Environment,
    parameters: Mapping[str, object],
    secrets: Callable[[str, str], str] | None,
    feed: str | None,
) -> list[dict[str, Any]]:
    from ..context import open_run
    from ..request import Request, RunOptions
    from .attempts import read_and_plan
    from .records import Outcome

    options = RunOptions(dry_run=True, parameters=parameters, secrets=secrets, label=feed, plans_only=True)
    request = Request.of(session, contract, environment, f"plan-{uuid.uuid4()}", options)
    with request.using():
        try:
            plan = read_and_plan(open_run(request), Outcome(""))
        except (SchemaError, QualityError, GovernanceError, StateError) as error:
            return [{"change_type": "refused", "message": str(error)}]
        finally:
            request.drop_temporary()
    checked = [
        {"change_type": "checked", "message": check.problem} for check in plan.diff.loss_checks if check.converts
    ]
    return [*plan.changes, *checked]
