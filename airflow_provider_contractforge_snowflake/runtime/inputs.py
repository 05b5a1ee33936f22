"""Loading a run's contract and environment, and how a published pair of them is tied together."""

from __future__ import annotations

from typing import Any

from ..contracts import Contract, Environment, parse_contract, parse_environment
from ..contracts.documents import parse_document
from ..environments.resolving import resolve_contract
from ..errors import TransientError
from ..session import Session
from ..state.fingerprints import digest

CONTRACT_SUFFIX = ".contract.json"
ENVIRONMENT_SUFFIX = ".environment.json"


def is_staged(uri: object) -> bool:
    return isinstance(uri, str) and uri.startswith("@")


def tie(contract: dict[str, Any], environment: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The two files' content. A stage replaces one file at a time, so the contract carries its environment along."""
    metadata = {**contract.get("_metadata", {}), "published_environment": environment}
    return {**contract, "_metadata": metadata}, {**environment, "_metadata": {"checksum": digest(environment)}}


def load_inputs(session: Session, contract: Any, environment: Any, **within: Any) -> tuple[Contract, Environment]:
    """Load a contract for an environment, from mappings, paths or `@stage/...`. A published pair costs one request.

    :param within: Further arguments of `resolve_contract`.
    """
    files = session.get_files([uri for uri in (contract, environment) if is_staged(uri)], required=True)
    pair = is_staged(contract) and environment == contract.removesuffix(CONTRACT_SUFFIX) + ENVIRONMENT_SUFFIX
    loaded = parse_contract(files[contract], contract) if is_staged(contract) else contract
    own = loaded.published_environment if is_staged(contract) else None
    if pair and _as_published(files[environment], environment):
        if own is None:
            raise TransientError(f"{contract} is not of the same publish as {environment}. Finish publishing it.")
        environment = own
    elif is_staged(environment):
        environment = parse_environment(files[environment], environment)
    return resolve_contract(loaded, environment, **within)


def _as_published(text: bytes, name: str) -> bool:
    """False for a file that another tool wrote or that somebody has edited since."""
    data = dict(parse_document(text, name).data)
    return bool(data.pop("_metadata", None) == {"checksum": digest(data)})
