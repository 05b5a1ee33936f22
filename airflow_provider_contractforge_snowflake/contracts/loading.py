"""From files and mappings to models."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import Any

import yaml
from pydantic import ValidationError

from ..errors import ContractError
from .contract import Contract
from .documents import read_document
from .environment import Environment

ContractLike = Contract | Mapping[str, Any] | str | PathLike[str]
EnvironmentLike = Environment | Mapping[str, Any] | str | PathLike[str]


def load_contract(contract: ContractLike) -> Contract:
    if isinstance(contract, Contract):
        return contract
    try:
        return Contract.model_validate(contract if isinstance(contract, Mapping) else read_document(contract))
    except ValidationError as error:
        raise ContractError(str(error)) from None


def load_environment(environment: EnvironmentLike | None = None, contract: Contract | None = None) -> Environment:
    if isinstance(environment, Environment):
        return environment
    environment = environment or {}
    return Environment.model_validate(environment if isinstance(environment, Mapping) else read_document(environment))


def parse_contract(text: str | bytes, name: str) -> Contract:
    return load_contract(yaml.safe_load(text))


def parse_environment(text: str | bytes, name: str) -> Environment:
    return load_environment(yaml.safe_load(text))
