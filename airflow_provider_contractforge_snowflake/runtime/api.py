"""Running a contract."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from ..contracts import Contract, ContractLike, Environment, EnvironmentLike
from ..errors import ContractError
from ..planning import plan_contract
from ..request import Request, RunOptions
from ..session import Session, query_tag
from ..sql.ordering import instant_of, number_of
from .attempts import Attempts
from .inputs import load_inputs
from .refusals import require_planned
from .windows import run_windows


def run_snowflake_contract(
    *,
    session: Any,
    contract: ContractLike | None = None,
    contract_uri: str | os.PathLike[str] | None = None,
    environment: EnvironmentLike | None = None,
    environment_uri: str | os.PathLike[str] | None = None,
    run_id: str | None = None,
    dry_run: bool = False,
    parameters: Mapping[str, object] | None = None,
    secrets: Callable[[str, str], str] | None = None,
    replay_quarantine: bool = False,
    full_refresh: bool = False,
    restate: Sequence[object] | None = None,
    feed: str | None = None,
) -> dict[str, Any]:
    """Run a contract and return its result as plain JSON. A failed run raises an error that has `.result`.

    :param session: A connector connection or a Snowpark session.
    :param contract: A mapping or a path. `contract_uri` is a path or `@stage/...`; give one of the two.
    :param environment: A mapping or a path. `environment_uri` is a path or `@stage/...`.
    :param run_id: Give the same id to retry: one that has committed returns its first result and loads nothing.
    :param dry_run: Read and judge the batch, and write nothing.
    :param parameters: Values for `{{ param:name }}`.
    :param secrets: Gives the value of `{{ secret:scope/key }}` from its scope and key.
    :param replay_quarantine: Put the contract's quarantined rows through the gate again, in place of its source.
    :param full_refresh: Replace the table's rows, the contract's progress and the open quarantine, from the source.
    :param restate: A start and an end. Read that range of the watermark or window again, up to but not at its end.
    :param feed: Names the contract's progress, if it has no `state_key`, `source.name` or file to do so.
    """
    if (contract is None) == (contract_uri is None) or not (environment is None or environment_uri is None):
        raise ContractError("Give either contract or contract_uri, and at most one of environment and environment_uri.")
    run_id = run_id or str(uuid.uuid4())
    loaded = load_inputs(
        Session(session, query_tag(run_id=run_id)),
        contract_uri if contract is None else contract,
        environment_uri if environment is None else environment,
    )
    options = RunOptions(dry_run, parameters or {}, secrets, replay_quarantine, full_refresh, range_of(restate), feed)
    return run_contract(session, *loaded, run_id, options)


def repeats_safely(contract: Contract) -> bool:
    """Whether running the contract again under a new run id leaves the rows as they are. A plain append does not."""
    return contract.incremental or not contract.mode.traits.appends


def range_of(given: Sequence[object] | None) -> tuple[str, str] | None:
    """The two bounds of a restatement, as text."""
    if not given:
        return None
    bounds = [] if isinstance(given, str) else [str(bound).strip() for bound in given]
    for read in (number_of, instant_of) if len(bounds) == 2 else ():
        start, end = map(read, bounds)
        if start is not None and end is not None and start < end:  # type: ignore[operator]
            return bounds[0], bounds[1]
    raise ContractError(
        f"restate takes a start and a later end, as two numbers or two ISO dates or times, not {given!r}."
    )


def run_contract(
    session: Any, contract: Contract, environment: Environment, run_id: str, options: RunOptions
) -> dict[str, Any]:
    """The engine behind every way to run a contract."""
    plan = plan_contract(contract, environment)
    require_planned(plan, lambda: nullcontext(session), contract, environment, run_id, options)
    if sum(map(bool, (options.replay_quarantine, options.full_refresh, options.restate))) > 1:
        raise ContractError("Choose one of replay_quarantine, full_refresh and restate.")

    def run_one(child_id: str, child_options: RunOptions) -> dict[str, Any]:
        request = Request.of(session, contract, environment, child_id, child_options)
        return Attempts(request, str(plan.status)).result()

    parent = Request.of(session, contract, environment, run_id, options)
    with parent.using():
        if (slicing := contract.execution.slicing) and not (
            options.replay_quarantine or options.full_refresh or options.restate
        ):
            return run_windows(parent, slicing, run_one)
        return run_one(run_id, options)
