"""A contract as the files that are published for it. The same input gives the same bytes."""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..contracts import Contract, ContractLike, Environment, EnvironmentLike
from ..environments.resolving import resolve_contract
from ..evidence import EvidenceStore
from ..planning import Plan, plan_contract
from ..planning.subtargets import SUBTARGETS
from ..runtime.api import run_snowflake_contract
from ..runtime.inputs import CONTRACT_SUFFIX, ENVIRONMENT_SUFFIX, tie
from ..sql.quoting import Table, new_name, quote
from ..state.store import guard_ddl
from ..version import __version__
from .credentials import public_contract, public_environment

MANIFEST = "snowflake.publish_manifest.json"
EXECUTION_MODEL = "library_runner"
_MAX_STEM = 180


@dataclass(frozen=True)
class Bundle:
    """The files of one contract.

    :param artifacts: File name to text, in the order of uploading.
    :param contract_artifact: The name of the contract among them.
    :param environment_artifact: The name of its environment.
    :param plan: The contract's plan. A bundle whose plan is not runnable can be read but not published.
    """

    artifacts: dict[str, str]
    contract_artifact: str
    environment_artifact: str
    plan: Plan

    def write(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Save the files under a folder."""
        paths = {Path(folder, name): text for name, text in self.artifacts.items()}
        for path, text in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        return list(paths)


def build_snowflake_publish_bundle(contract: ContractLike, *, environment: EnvironmentLike | None = None) -> Bundle:
    """Build what `publish_snowflake_contract` uploads, without connecting. No file holds ingestion SQL or a secret.

    :param contract: A mapping or a path. A file is published with its siblings and its project's defaults in place.
    :param environment: A mapping or a path.
    """
    loaded, settings = resolve_contract(contract, environment)
    plan, stem = plan_contract(loaded, settings), artifact_stem(loaded)
    runnable = runtime_files(loaded, settings, stem)
    environment_name, contract_name = runnable
    invocation = {
        "adapter": "snowflake",
        "execution_model": EXECUTION_MODEL,
        "runner_module": run_snowflake_contract.__module__,
        "runner_function": run_snowflake_contract.__name__,
        "contract_artifact": contract_name,
        "environment_artifact": environment_name,
        "planning_status": str(plan.status),
        "warehouse": loaded.snowflake.warehouse or settings.snowflake.warehouse,
        "role": settings.snowflake.role,
    }
    artifacts = {
        "snowflake.capabilities.json": _json(
            {"adapter": "snowflake", "version": __version__, "subtargets": SUBTARGETS}
        ),
        "snowflake.planning.md": _planning_page(loaded, plan),
        f"infrastructure/{stem}.evidence_ddl.sql": _evidence_ddl(loaded, settings),
        f"runtime/{stem}.runner_invocation.json": _json(invocation),
        **runnable,
    }
    return Bundle({**artifacts, MANIFEST: _manifest(artifacts, plan)}, contract_name, environment_name, plan)


def artifact_stem(contract: Contract, *more: str) -> str:
    """`DATABASE.SCHEMA_TABLE`, in characters that are safe in any stage path and file system."""
    database, schema, table = (part and part.replace('"', "") for part in contract.target.name)
    namespace = ".".join(filter(None, (database, schema))) or contract.layer
    written = ".".join([f"{namespace}_{table}", *more])
    stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", written).strip("._-")
    if written.isascii() and 0 < len(stem) <= _MAX_STEM:
        return stem
    return f"{stem[:_MAX_STEM]}_{sha256(written.encode())[:8]}"


def runtime_files(contract: Contract, environment: Environment, stem: str) -> dict[str, str]:
    """The environment file, then the contract file, whose upload is the moment at which runs see the change."""
    contract_data, environment_data = tie(public_contract(contract), public_environment(environment))
    return {
        f"runtime/{stem}{ENVIRONMENT_SUFFIX}": _json(environment_data),
        f"runtime/{stem}{CONTRACT_SUFFIX}": _json(contract_data),
    }


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _json(value: Any) -> str:
    """Keys are not sorted: the order of derived and projected columns has meaning."""
    return json.dumps(value, indent=2) + "\n"


def _planning_page(contract: Contract, plan: Plan) -> str:
    lines = [f"# {contract.target.name}", "", f"{plan.status} on `{plan.subtarget}`."]
    sections = {
        "Blockers": plan.blockers,
        "Warnings": plan.warnings,
        "Steps": [f"`{step.name}`: {step.intent}" for step in plan.plan],
    }
    for title, items in sections.items():
        lines += ["", f"## {title}", "", *(f"- {item}" for item in items)] if items else []
    return "\n".join(lines) + "\n"


def _evidence_ddl(contract: Contract, environment: Environment) -> str:
    store, settings = EvidenceStore.of(environment), environment.evidence
    containers = {
        f"CREATE DATABASE IF NOT EXISTS {quote(store.database)}": settings.create_database,
        f"CREATE SCHEMA IF NOT EXISTS {quote(store.database, store.schema)}": settings.create_schema,
    }
    statements = [*(sql for sql, wanted in containers.items() if wanted), *store.table_ddl()]
    # Where the session completes the target's name, the first run gives this statement.
    if all(parts := contract.target.name):
        statements.append(guard_ddl(store, Table(*(new_name(part or "") for part in parts))))
    return "".join(f"{sql};\n" for sql in statements)


def _manifest(artifacts: dict[str, str], plan: Plan) -> str:
    contents = {name: artifacts[name].encode() for name in sorted(artifacts)}
    summary = {
        "bytes": sum(map(len, contents.values())),
        "count": len(artifacts) + 1,
        "deployable": plan.runnable,
        "execution_model": EXECUTION_MODEL,
        "generated_ingestion_artifacts": False,
        "mode": "publish_bundle",
    }
    return _json(
        {
            "adapter": "snowflake",
            "artifact_summary": summary,
            "artifacts": sorted([*artifacts, MANIFEST]),
            "checksums": {name: f"sha256:{sha256(content)}" for name, content in contents.items()},
            "planning_status": str(plan.status),
            "subtarget": plan.subtarget,
        }
    )
