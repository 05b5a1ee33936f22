"""What of a contract and an environment may leave this machine."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..contracts import Contract, Environment
from ..contracts.faults import FieldPath, dotted
from ..errors import ContractError

_CREDENTIAL = (
    r"(secret|passw(or)?d|passphrase|pwd|token|credentials?|authorization|cookie|signature|connection.?string|"
    r"jaas.config|(api|app|access|account|private|secret|subscription|master|license).?key(.?id)?|(?<![a-z])(sig|sas))"
)
_CREDENTIAL_NAME = re.compile(rf"{_CREDENTIAL}$", re.IGNORECASE)
# Under these, plainer names hold credentials too.
_IN_SECTION = {
    "auth": re.compile(r"^value$|key$", re.IGNORECASE),
    "headers": re.compile(r"key|token|auth|secret|session", re.IGNORECASE),
    "params": re.compile(r"^(key|auth|appid)$", re.IGNORECASE),
}
_IN_URL = re.compile(rf"://[^/?#@]*:[^/?#@]+@|[?&;]([\w.-]*{_CREDENTIAL}|key|appid)=[^&;]", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{\{[^{}]*\}\}")
# The keys of these are column names, or say where a response keeps its next page.
_NO_CREDENTIALS = {("source", "options", "columns"), ("source", "read", "schema"), ("source", "pagination")}
_SEARCHED = ("source", "runtime_parameters", "extensions", "_metadata")
# A Snowflake secret, or a field of an Airflow connection.
_SECRET_NAME = re.compile(r'(?:(?:[A-Za-z_][\w$]*|"[^"]+")(?:\.|$)){3}|[\w.-]+/[\w.-]+')


def public_contract(contract: Contract) -> dict[str, Any]:
    """The contract as a mapping. One that spells out a credential is refused, since it could not run without it."""
    if contract.source.is_local():
        raise ContractError(
            f"{contract.locate('source.path')}: {contract.source.path} is a local path, which Snowflake cannot reach. "
            "Put the files on a stage and name it with its @, or run the contract on this machine."
        )
    data = contract.to_mapping()
    data.get("_metadata", {}).pop("published_environment", None)
    if found := [path for key in _SEARCHED for path in _written(data.get(key), (key,))]:
        raise ContractError(
            "\n".join(
                f"{contract.locate(path)}: {dotted(path)} holds a credential, which would be readable in Snowflake. "
                "Replace it with {{ secret:scope/key }}."
                for path in found
            )
        )
    return data


def _written(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    if path in _NO_CREDENTIALS or value is None or isinstance(value, bool):
        return
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _written(item, (*path, key))
        return
    text, names = str(value), [part for part in path if isinstance(part, str)]
    in_section = _IN_SECTION.get(names[-2]) if len(names) > 1 else None
    named = _CREDENTIAL_NAME.search(names[-1]) or (in_section and in_section.search(names[-1]))
    is_url = "://" in text and names[-1] != "query"
    if (named and text and not _PLACEHOLDER.search(text)) or (is_url and _IN_URL.search(_PLACEHOLDER.sub("", text))):
        yield path


def public_environment(environment: Environment) -> dict[str, Any]:
    """The settings that a run reads. The open sections, where anything may be written, are left out."""
    for alias, name in environment.snowflake.secrets.items():
        if not _SECRET_NAME.fullmatch(name):
            raise ContractError(
                f"parameters.snowflake.secrets.{alias} should name a Snowflake secret as database.schema.name, "
                "and never hold its value."
            )
    for path in _written(environment.snowflake.variables, ("parameters", "snowflake", "variables")):
        raise ContractError(
            f"{dotted(path)} holds a credential, which would be readable in Snowflake. Use {{{{ secret:scope/key }}}} "
            "in the contract instead."
        )
    data = {key: value for key, value in environment.to_mapping().items() if key in ("evidence", "capabilities")}
    settings = {key: value for key, value in environment.snowflake.to_mapping().items() if key != "local_folders"}
    uri = environment.artifacts.uri or ""
    return {
        "name": environment.name,
        "adapter": environment.adapter,
        **data,
        **({"artifacts": {"uri": uri}} if uri.startswith(("@", "snowflake://@")) else {}),
        "parameters": {"snowflake": settings},
    }
