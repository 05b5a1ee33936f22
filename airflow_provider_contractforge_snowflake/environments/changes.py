"""The steps whose resolved contract, or local data file, differs from the one that a git revision gives."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..contracts.contract import Contract
from ..contracts.loading import complete
from ..contracts.project import load_project
from ..errors import ContractError
from .placement import Placement
from .resolving import place_contract
from .sites import Site, key_of

# The order of their keys is the order of the table's columns.
_ORDERED = ("derive", "columns", "composite_keys")


def changed_steps(site: Site, environment: Any, revision: str) -> set[str]:
    """A step that the revision lacks or cannot load has changed. So has one that cannot be loaded now."""
    project = site.project
    if not (project and project.path and site.index):
        raise ContractError("changed: needs a project that is a file in a git repository.")
    before: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as scratch:
        # A contract's label holds the name of its folder.
        root = Path(scratch, "files", project.root.name)
        edited = _check_out(project.root, revision, root, Path(scratch, "index"))
        with suppress(ContractError):
            old = load_project(root / project.path.name)
            listed = key_of(project, environment) is not None
            placement = Placement.of(old.environment_path(site.key)) if listed else site.placement
            before = _contracts(Site(old, old.choose_key(site.key), placement), ())
    now = _contracts(site, edited)
    return {name for name in site.index.entries if name not in now or now[name] != before.get(name)}


def _contracts(site: Site, edited: Collection[Path]) -> dict[str, str]:
    """Each step as if all were being built, so that no choice of steps makes a difference.

    A step that loads one of the `edited` files is left out.
    """
    assert site.index
    entries, texts = site.index.entries, {}
    built = {entry.raw.path for entry in entries.values()}
    for name, entry in entries.items():
        with suppress(ContractError):
            contract = place_contract(complete(entry.raw, site.assembler, [site.index]), site, built)
            if _loads_any(contract, edited):
                continue
            data = contract.to_mapping()
            data["_metadata"] = data.get("_metadata", {}).get("references", {})
            texts[name] = json.dumps(_canonical(data))
    return texts


def _loads_any(contract: Contract, files: Collection[Path]) -> bool:
    path = contract.source.path
    if not (path and contract.origin and contract.source.is_local()):
        return False
    # A parameter may lead anywhere below the folder before it.
    fixed = path.partition("{{")[0].rpartition("/")[0] if "{{" in path else path
    start = os.path.realpath(contract.origin.parent / fixed)
    return any(file.is_relative_to(start) for file in files)


def _canonical(value: Any, name: str = "") -> Any:
    if not isinstance(value, dict):
        return [_canonical(item) for item in value] if isinstance(value, list) else value
    return {key: _canonical(value[key], key) for key in (value if name in _ORDERED else sorted(value))}


def _check_out(folder: Path, revision: str, into: Path, index: Path) -> list[Path]:
    """Write a folder's files as they were, and list those that differ now. The repository stays as it is."""

    def git(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        try:
            command = ["git", *arguments]
            return subprocess.run(
                command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=False
            )
        except FileNotFoundError:
            raise ContractError(f"changed:{revision} needs git, which is not installed.") from None

    commit = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if commit.returncode:
        raise ContractError(
            f"changed:{revision}: git finds no such revision for {folder} ({commit.stderr.strip()}). "
            "A shallow clone must fetch it first."
        )
    tree = git("rev-parse", "--verify", f"{commit.stdout.strip()}:./")
    if tree.returncode:  # The project is newer than the revision.
        return []
    into.mkdir(parents=True)
    places = {"GIT_DIR": git("rev-parse", "--absolute-git-dir").stdout.strip(), "GIT_WORK_TREE": str(into)}
    options = ("--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules")
    done = git("read-tree", *options, tree.stdout.strip(), GIT_INDEX_FILE=str(index), **places)
    if done.returncode:
        raise ContractError(f"changed:{revision}: git cannot read that revision: {done.stderr.strip()}")
    tracked = git("diff", "--name-only", "--no-renames", "--relative", "-z", commit.stdout.strip(), "--")
    new = git("ls-files", "--others", "--exclude-standard", "-z")
    return [folder.resolve() / name for name in (tracked.stdout + new.stdout).split("\0") if name]
