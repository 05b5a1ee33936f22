"""Where things are deployed: stage folders and schemas."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from ..contracts import Environment
from ..errors import ContractError
from ..session import Session
from ..sql.quoting import new_name, quote, split_name

DEFAULT_DATABASE = "CONTRACTFORGE"
_STAGE_AND_PATH = re.compile(r'@?((?:"[^"]*"|[^"/])+)(?:/(.*))?', re.DOTALL)
_FOLDER_NAME = re.compile(r"[\w.=@+ -]+")


@dataclass(frozen=True)
class Schema:
    """A schema by its exact names, and what may be created if it is missing."""

    database: str
    name: str
    create_database: bool = True
    create_schema: bool = True

    def __str__(self) -> str:
        return quote(self.database, self.name)

    def create(self, session: Session) -> None:
        session.create_schema(self.database, self.name, self.create_database, self.create_schema)


@dataclass(frozen=True)
class Folder:
    """A folder of a named stage. `stage` holds the exact parts of its name."""

    stage: tuple[str, ...]
    prefix: str = ""

    @classmethod
    def parse(cls, stage: str, prefix: str | None = None) -> Folder:
        """Read `@stage/path`; `prefix` goes below that path."""
        found = _STAGE_AND_PATH.fullmatch(stage.strip())
        if not found or "://" in stage or found[1].startswith(("~", "@")) or "%" in found[1]:
            raise ContractError(f"{stage.partition('?')[0]!r} is not a named stage: write @database.schema.stage.")
        folders = [name for name in f"{found[2] or ''}/{prefix or ''}".split("/") if name]
        for name in folders:
            if not (_FOLDER_NAME.fullmatch(name) and name.strip(". ")):
                raise ContractError(f"{name!r} cannot be a stage folder: use letters, digits and . _ - = @ +")
        return cls(tuple(map(new_name, split_name(found[1]))), "/".join(folders))

    @property
    def stage_name(self) -> str:
        return quote(*self.stage)

    def uri(self, name: str = "") -> str:
        return "/".join(filter(None, (f"@{self.stage_name}", self.prefix, name)))

    def qualified(self, session: Session) -> Folder:
        """With the stage's full name, so that a task or another connection finds the same one."""
        missing = session.namespace[: 3 - len(self.stage)] if len(self.stage) < 3 else ()
        if None in missing:
            raise ContractError(f"The connection has no current schema: write @database.schema.{self.stage[-1]}.")
        return replace(self, stage=(*map(str, missing), *self.stage))


def artifact_folder(
    environment: Environment, stage: str | None, prefix: str | None, default: Folder | None = None
) -> Folder:
    """`stage` and `prefix` each replace their half of the environment's `artifacts.uri`."""
    uri = (environment.artifacts.uri or "").removeprefix("snowflake://")
    declared = Folder.parse(uri) if uri.startswith("@") else None
    if stage:
        folder = Folder.parse(stage, prefix)
        return replace(folder, prefix=declared.prefix) if declared and prefix is None and not folder.prefix else folder
    if not (chosen := declared or (None if uri else default)):
        raise ContractError("Name the stage to publish to, or set the environment's artifacts.uri to @db.schema.stage.")
    return chosen if prefix is None else Folder.parse(chosen.stage_name, prefix)
