"""How a command on one contract finds what is on record of its target."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...context import RunContext, open_run
from ...contracts import ContractLike, EnvironmentLike
from ...errors import StateError
from ...request import Request, RunOptions
from ...runtime.inputs import load_inputs
from ...session import Session, query_tag


@contextmanager
def request_of(
    session: Any,
    contract: ContractLike,
    environment: EnvironmentLike | None,
    parameters: Mapping[str, object] | None,
    run_id: str | None = None,
    *,
    dry_run: bool = True,
    feed: str | None = None,
) -> Iterator[Request]:
    run_id = run_id or str(uuid.uuid4())
    loaded, settings = load_inputs(Session(session, query_tag(run_id=run_id)), contract, environment)
    # As for a replay, a contract that has been edited still finds its feed.
    options = RunOptions(dry_run, parameters or {}, replay_quarantine=True, label=feed)
    request = Request.of(session, loaded, settings, run_id, options)
    with request.using():
        yield request


def opened(request: Request) -> RunContext:
    run = open_run(request)
    if not run.account:
        raise StateError(f"{run.store.database}.{run.store.schema} holds no evidence that this role can read.")
    return run
