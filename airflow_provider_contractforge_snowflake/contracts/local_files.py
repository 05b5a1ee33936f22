"""Where the path of a local file leads, and how far a contract may reach."""

from __future__ import annotations

import os
from pathlib import Path

from ..errors import ContractError, Field
from .contract import Contract
from .environment import Environment


def locate(contract: Contract, environment: Environment, path: str | Path) -> Path:
    """The real path of what a contract names from its own folder, with every link followed."""
    if not contract.origin and not Path(path).is_absolute():
        raise ContractError(
            f"{path} is a local path, and the contract has no file from whose folder it could start. Load the contract "
            "from its file, or give an absolute path. A stage's location starts with @."
        )
    if "\0" in str(path):
        raise ContractError(Field("source.path"), " holds a NUL character.")
    real = _real((contract.origin.parent if contract.origin else Path()) / path)
    # A relative folder starts at the environment's own file.
    start = Path(environment.place).parent if environment.place else Path()
    folders = [start / folder for folder in environment.snowflake.local_folders]
    if not any(real.is_relative_to(_real(folder)) for folder in (contract.root, *folders) if folder):
        outside = f"the project's folder, {contract.root}" if contract.root else "the folders that may be read"
        raise ContractError(
            f"{path} leads outside {outside}. To allow it, list its folder under parameters.snowflake.local_folders "
            "in the environment."
        )
    return real


def _real(path: Path) -> Path:
    # Path.resolve raises an error of its own for a loop of links.
    return Path(os.path.realpath(path))
