"""Uploading bundles to a stage."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..contracts import ContractLike, EnvironmentLike, load_contract, parse_contract
from ..environments.resolving import resolve_contract
from ..errors import ContractError, MissingObjectError, StateError
from ..runtime.inputs import CONTRACT_SUFFIX
from ..session import Session, query_tag
from .bundle import MANIFEST, build_snowflake_publish_bundle
from .locations import Folder, artifact_folder


@dataclass(frozen=True)
class Published:
    """Where a contract now is.

    :param contract_uri: With `environment_uri`, what a run takes.
    :param uploaded: The artifacts that were new or different.
    :param unchanged: Those that the stage already held.
    """

    contract_uri: str
    environment_uri: str
    manifest_uri: str
    planning_status: str
    uploaded: list[str]
    unchanged: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def publish_snowflake_contract(
    contract: ContractLike,
    *,
    session: Any,
    environment: EnvironmentLike | None = None,
    stage: str | None = None,
    prefix: str | None = None,
) -> Published:
    """Upload the files of a contract's bundle that the stage lacks or holds differently.

    :param session: A connector connection or a Snowpark session.
    :param stage: An internal stage that exists. By default the one in the environment's `artifacts.uri`.
    :param prefix: A folder on it. By default the one in `artifacts.uri`.
    """
    loaded, settings = resolve_contract(contract, environment)
    bundle = build_snowflake_publish_bundle(loaded, environment=settings)
    bundle.plan.require_runnable()
    snowflake = Session(session, query_tag(action="publish", target=str(loaded.target.name)))
    snowflake.require_account(settings)
    folder = artifact_folder(settings, stage, prefix).qualified(snowflake)
    changed = changed_files(snowflake, folder, bundle.artifacts)
    upload(snowflake, folder, changed)
    return Published(
        contract_uri=folder.uri(bundle.contract_artifact),
        environment_uri=folder.uri(bundle.environment_artifact),
        manifest_uri=folder.uri(MANIFEST),
        planning_status=str(bundle.plan.status),
        uploaded=list(changed),
        unchanged=[name for name in bundle.artifacts if name not in changed],
    )


def changed_files(session: Session, folder: Folder, artifacts: Mapping[str, str]) -> dict[str, str]:
    """The artifacts to upload. The files themselves are compared, since a stage's md5 is that of encrypted bytes."""
    try:
        staged = session.get_files([folder.uri(name) for name in artifacts])
    except MissingObjectError as error:
        message = f"{error}\nCreate it with CREATE STAGE {folder.stage_name}, and grant the role READ and WRITE on it."
        raise MissingObjectError(message, errno=error.errno, query_id=error.query_id) from None
    changed = {name: text for name, text in artifacts.items() if staged.get(folder.uri(name)) != text.encode()}
    for name, text in changed.items():
        if name.endswith(CONTRACT_SUFFIX) and (old := staged.get(folder.uri(name))):
            _require_same_contract(folder.uri(name), old, text)
    return changed


def _require_same_contract(uri: str, old_text: bytes, new_text: str) -> None:
    """Files are named after the target, and replacing another contract's would silently stop its loads."""
    try:
        old = parse_contract(old_text, uri)
    except ContractError:
        return
    new = load_contract(json.loads(new_text))
    same_rows = (old.source.to_mapping(), old.filter_expression) == (new.source.to_mapping(), new.filter_expression)
    other_file = old.label and new.label and old.label != new.label and not same_rows
    if other_file or str(old.target.name) != str(new.target.name):
        raise StateError(
            f"{uri} holds another contract ({old.label or old.target.name}). Publish this one under another prefix, "
            "or REMOVE that file if nothing runs it any more."
        )


def upload(session: Session, folder: Folder, artifacts: Mapping[str, str]) -> None:
    for name, text in artifacts.items():
        session.put(io.BytesIO(text.encode()), folder.uri(name))
