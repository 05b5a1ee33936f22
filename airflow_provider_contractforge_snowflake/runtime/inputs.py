"""Loading a run's contract and environment, and how a published pair of them is tied together."""

from __future__ import annotations

from typing import Any

from ..contracts import Contract, Environment, load_contract, load_environment, parse_contract, parse_environment
from ..contracts.documents import parse_document
from ..errors import TransientError
from ..session import Session
from ..state.fingerprints import digest

CONTRACT_SUFFIX = ".contract.json"
ENVIRONMENT_SUFFIX = ".environment.json"
_OWN_ENVIRONMENT = "published_environment"


def is_staged(uri: object) -> bool:
    return isinstance(uri, str) and uri.startswith("@")


def tie(contract: dict[str, Any], environment: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The two files' content. A stage replaces one file at a time, so the contract carries its environment along."""
    metadata = {**contract.get("_metadata", {}), _OWN_ENVIRONMENT: environment}
    return {**contract, "_metadata": metadata}, {**environment, "_metadata": {"checksum": digest(environment)}}


def load_inputs(session: Session, contract: Any, environment: Any) -> tuple[Contract, Environment]:
    """Load a contract and an environment from mappings, paths or `@stage/...`. A published pair costs one request."""
    files = session.get_files([uri for uri in (contract, environment) if is_staged(uri)], required=True)
    loaded = parse_contract(files[contract], contract) if is_staged(contract) else load_contract(contract)
    own = (loaded.metadata.model_extra or {}).get(_OWN_ENVIRONMENT)
    if not is_staged(environment):
        return loaded, load_environment(own if environment is None else environment, loaded)
    pair = is_staged(contract) and environment == contract.removesuffix(CONTRACT_SUFFIX) + ENVIRONMENT_SUFFIX
    if pair and _as_published(files[environment], environment):
        if own is None:
            raise TransientError(f"{contract} is not of the same publish as {environment}. Finish publishing it.")
        return loaded, load_environment(own)
    return loaded, parse_environment(files[environment], environment)


def _as_published(text: bytes, name: str) -> bool:
    """False for a file that another tool wrote or that somebody has edited since."""
    data = dict(parse_document(text, name).data)
    return bool(data.pop("_metadata", None) == {"checksum": digest(data)})
