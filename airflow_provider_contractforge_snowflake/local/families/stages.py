"""Stages, file formats and storage integrations, and PUT, GET, LIST and REMOVE."""

from __future__ import annotations

import glob
import json
import re
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from .. import datatypes as t
from .. import errors
from ..catalog import Name, Table
from ..family import Family, claims
from ..results import Result
from ..staging import formats
from ..staging.storage import USER_STAGE, Location, Stage, check_url, covers, external
from ..tokens import parse_name
from .metadata import like, within
from .privileges import Privileges

if TYPE_CHECKING:
    from ..account import Account
    from ..session import Session
    from ..statement import Statement

STAGE, FORMAT, INTEGRATION = "STAGE", "FILE FORMAT", "INTEGRATION"
COPY_DEFAULTS = {"ON_ERROR": "ABORT_STATEMENT", "SIZE_LIMIT": 0, "ENFORCE_LENGTH": True}
COPY_DEFAULTS |= dict.fromkeys(("PURGE", "RETURN_FAILED_ONLY", "TRUNCATECOLUMNS", "FORCE"), False)

_LOCATION = re.compile(r'@((?:"[^"]*"|[^/"])+)(?:/(.*))?', re.DOTALL)
# The percent sign stands before the table's name, or inside its quotes.
_TABLE_STAGE = re.compile(r'(.*\.)?(?:%([\w$]+|"[^"]*")|(")%([^"]*"))', re.DOTALL)
_BLOCK = 16
_COMPRESSED = (".gz", ".bz2", ".br", ".zst", ".deflate", ".raw_deflate", ".parquet", ".orc")
_PROPERTY = dict.fromkeys(("property", "property_type", "property_value", "property_default"), t.TEXT)
_SHOWN = {"created_on": t.LTZ} | dict.fromkeys(
    ("name", "database_name", "schema_name", "owner", "comment", "type"), t.TEXT
)
_SKIPPED = {"source": t.TEXT, "target": t.TEXT, "source_size": t.NUMBER, "target_size": t.NUMBER}
_SKIPPED |= dict.fromkeys(("source_compression", "target_compression", "status", "message"), t.TEXT)


@dataclass
class Settings:
    """A file format or a storage integration."""

    name: Name
    created: datetime
    owner: str
    options: dict[str, Any]
    comment: str | None = None


def only_options(options: dict[str, Any], known: str, command: str) -> None:
    if unknown := options.keys() - set(known.split()):
        raise errors.unsupported(f"{min(unknown)} in {command}")


class Stages(Family):
    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self._temporary: dict[int, dict[tuple[str, Name], Any]] = {}

    def _holders(self, session: Session) -> list[dict[tuple[str, Name], Any]]:
        """A temporary object hides a permanent one."""
        return [self._temporary.setdefault(session.id, {}), self.store]

    def find(self, session: Session, kind: str, name: Name) -> Any:
        for holder in self._holders(session):
            if found := holder.get((kind, name)):
                return found
        if kind != INTEGRATION:
            self.account.catalog.require_schema(*name[:2])
        raise errors.missing(kind.capitalize(), name.name if kind == INTEGRATION else str(name))

    def locate(self, session: Session, text: str, integration: str | None = None) -> Location:
        """What ``@stage/path`` or a URL means."""
        found, now = _LOCATION.fullmatch(text), self.account.now()
        path = (found and found[2]) or ""
        if not found:
            folder, _, path = check_url(text).rpartition("/") if text.count("/") > 2 else (check_url(text), "", "")
            stage = Stage(None, now, session.role, f"{folder}/", integration)
        elif found[1] == "~":
            stage = Stage(None, now, session.role, id=USER_STAGE)
        elif owner := _TABLE_STAGE.fullmatch(found[1]):
            table = session.table(session.qualify(parse_name("".join(owner.groups("")))), "Stage")
            stage = Stage(None, now, session.role, id=table.id)
        else:
            stage = self.find(session, STAGE, session.qualify(parse_name(found[1])))
        if stage.url:
            self._require_allowed(session, stage)
            return external(stage, path, self.account.buckets)
        return Location(stage, path, self._folder(stage.id))

    def file_format(self, session: Session, given: Any, stage: Stage | None = None) -> formats.Format:
        """The format that ``FILE_FORMAT = given`` means, or without one the stage's own."""
        given = given or (stage.file_format if stage else {})
        name = given.get("FORMAT_NAME") if isinstance(given, dict) else given
        if not name:
            return formats.complete(given)
        if isinstance(given, dict) and len(given) > 1:
            raise errors.unsupported("FORMAT_NAME together with other format options")
        options: formats.Format = self.find(session, FORMAT, session.qualify(parse_name(name))).options
        return options

    def _folder(self, name: str) -> Path:
        return self.account.folder / "stages" / name

    def _require_allowed(self, session: Session, stage: Stage) -> None:
        if not stage.integration:
            return
        options = self.find(session, INTEGRATION, Name("", "", parse_name(stage.integration)[-1])).options
        allowed, blocked = (
            any(covers(location, stage.url or "") for location in options.get(f"STORAGE_{kind}_LOCATIONS", ()))
            for kind in ("ALLOWED", "BLOCKED")
        )
        if not options.get("ENABLED"):
            raise errors.compilation(3132, f"Integration '{stage.integration}' is not enabled.", "42501")
        if blocked or not allowed:
            message = f"Location '{stage.url}' is not allowed by integration {stage.integration}."
            raise errors.compilation(3127, f"{message} Please use DESC INTEGRATION to check the locations.", "42501")

    def _name(self, statement: Statement, kind: str) -> Name:
        parts = statement.tokens.name()
        return Name("", "", parts[-1]) if kind == INTEGRATION else statement.session.qualify(parts)

    def _kind(self, statement: Statement) -> str:
        word = statement.tokens.word(-1).rstrip("S").split()[-1]
        return FORMAT if word == "FORMAT" else word

    @claims("CREATE STAGE", "CREATE FILE FORMAT", "CREATE STORAGE INTEGRATION")
    def create(self, statement: Statement) -> Result:
        tokens, session, kind = statement.tokens, statement.session, self._kind(statement)
        lenient, name, options = tokens.accept("IF NOT EXISTS"), self._name(statement, kind), tokens.options()
        tokens.end()
        comment, now = options.pop("COMMENT", None), self.account.now()
        made: Stage | Settings
        if kind != INTEGRATION:
            self.account.catalog.require_schema(*name[:2])
        if kind == STAGE:
            made = self._stage(session, name, options)
        elif kind == INTEGRATION and not options.get("STORAGE_ALLOWED_LOCATIONS"):
            raise errors.compilation(2029, "Missing option(s): STORAGE_ALLOWED_LOCATIONS", "42601")
        else:
            made = Settings(name, now, session.role, formats.complete(options) if kind == FORMAT else options)
        made.comment = comment
        holder = self._holders(session)["TEMPORARY" not in statement.modifiers]
        if (kind, name) in holder:
            if lenient:
                return Result.status(f"{name.name} already exists, statement succeeded.")
            if "OR REPLACE" not in statement.modifiers:
                raise errors.exists(str(name))
            self._discard(holder.pop((kind, name)))
        holder[kind, name] = made
        if holder is self.store and kind != INTEGRATION:
            self.account.family(Privileges).own(session, (kind, name))
        return Result.status(
            f"{'Stage area' if kind == STAGE else kind.capitalize()} {name.name} successfully created."
        )

    def _stage(self, session: Session, name: Name, options: dict[str, Any]) -> Stage:
        only_options(options, "URL STORAGE_INTEGRATION CREDENTIALS ENCRYPTION FILE_FORMAT COPY_OPTIONS", "CREATE STAGE")
        url = check_url(options["URL"]) if "URL" in options else None
        stage = Stage(name, self.account.now(), session.role, url, options.get("STORAGE_INTEGRATION"))
        given = options.get("FILE_FORMAT") or {}
        self.file_format(session, given)
        named = given.get("FORMAT_NAME") if isinstance(given, dict) else given
        stage.file_format = {"FORMAT_NAME": str(session.qualify(parse_name(named)))} if named else given
        stage.copy_options = options.get("COPY_OPTIONS") or {}
        stage.padded = not url and str((options.get("ENCRYPTION") or {}).get("TYPE")).upper() == "SNOWFLAKE_FULL"
        self._require_allowed(session, stage)
        return stage

    @claims("DROP STAGE", "DROP FILE FORMAT", "DROP INTEGRATION", "DROP STORAGE INTEGRATION")
    def drop(self, statement: Statement) -> Result:
        kind = self._kind(statement)
        lenient, name = statement.tokens.accept("IF EXISTS"), self._name(statement, kind)
        statement.tokens.end()
        for holder in self._holders(statement.session):
            if found := holder.pop((kind, name), None):
                self._discard(found)
                return Result.status(f"{name.name} successfully dropped.")
        if not lenient:
            raise errors.missing(kind.capitalize(), str(name))
        return Result.status(f"Drop statement executed successfully ({name.name} already dropped).")

    def _discard(self, found: object) -> None:
        if isinstance(found, Stage | Table):
            shutil.rmtree(self._folder(found.id), ignore_errors=True)

    def dropped(self, table: Table) -> None:
        self._discard(table)

    def schema_dropped(self, database: str, schema: str) -> None:
        for holder in (self.store, *self._temporary.values()):
            for key in [key for key in holder if key[1][:2] == (database, schema)]:
                self._discard(holder.pop(key))

    def session_closed(self, session: Session) -> None:
        self.account.transfers.withdraw(session.id)
        for found in self._temporary.pop(session.id, {}).values():
            self._discard(found)

    @claims(
        *(
            f"{verb} {noun}"
            for verb in ("DESC", "DESCRIBE")
            for noun in (STAGE, FORMAT, INTEGRATION, f"STORAGE {INTEGRATION}")
        ),
        describes=True,
    )
    def describe(self, statement: Statement) -> Result:
        kind = self._kind(statement)
        found = self.find(statement.session, kind, self._name(statement, kind))
        statement.tokens.end()
        if kind == INTEGRATION:
            return Result.of(_PROPERTY, formats.described(found.options, {}))
        given = found.file_format if kind == STAGE else found.options
        options = given if "FORMAT_NAME" in given or kind == FORMAT else formats.complete(given)
        rows = formats.described(options, {"TYPE": "CSV", **formats.DEFAULTS.get(options.get("TYPE", ""), {})})
        if kind == FORMAT:
            return Result.of(_PROPERTY, rows)
        url = {"property": "URL", "property_type": "String", "property_default": ""}
        groups = {
            "STAGE_FILE_FORMAT": rows,
            "STAGE_COPY_OPTIONS": formats.described(COPY_DEFAULTS | found.copy_options, COPY_DEFAULTS),
            "STAGE_LOCATION": [{**url, "property_value": json.dumps([found.url]) if found.url else ""}],
        }
        rows = [{"parent_property": parent, **row} for parent, group in groups.items() for row in group]
        return Result.of({"parent_property": t.TEXT} | _PROPERTY, rows)

    @claims("SHOW STAGES", "SHOW FILE FORMATS", "SHOW STORAGE INTEGRATIONS", describes=True)
    def show(self, statement: Statement) -> Result:
        kind, pattern = self._kind(statement), like(statement)
        prefix = () if kind == INTEGRATION else within(statement)
        statement.tokens.end()
        rows = []
        for holder in self._holders(statement.session):
            for (its_kind, name), found in list(holder.items()):
                if its_kind == kind and name[: len(prefix)] == prefix and pattern.fullmatch(name.name):
                    row = dict(
                        zip(_SHOWN, (found.created, name.name, *name[:2], found.owner, found.comment), strict=False)
                    )
                    if kind == STAGE:
                        type_ = ("EXTERNAL" if found.url else "INTERNAL") + " TEMPORARY" * (holder is not self.store)
                        rows.append(
                            row | {"type": type_, "url": found.url or "", "storage_integration": found.integration}
                        )
                    else:
                        rows.append(row | {"type": found.options.get("TYPE")})
        more = {"url": t.TEXT, "storage_integration": t.TEXT} if kind == STAGE else {}
        return Result.of(_SHOWN | more, sorted(rows, key=lambda row: row["name"]))

    @claims("LIST", "LS", "REMOVE", "RM")
    def list_or_remove(self, statement: Statement) -> Result:
        tokens = statement.tokens
        removing = tokens.word(-1).startswith("R")
        location, options = self.locate(statement.session, tokens.location()), tokens.options()
        tokens.end()
        only_options(options, "PATTERN", "LIST or REMOVE")
        files = location.files(options.get("PATTERN"))
        if removing:
            for file in files:
                file.local.unlink(missing_ok=True)
            return Result.of({"name": t.TEXT, "result": t.TEXT}, [{"name": f.name, "result": "removed"} for f in files])
        columns = {"name": t.TEXT, "size": t.NUMBER, "md5": t.TEXT, "last_modified": t.TEXT}
        rows: list[tuple[str, int, str | None, str]] = []
        for file in files:
            size = (file.size // _BLOCK + 1) * _BLOCK if location.stage.padded else file.size
            rows.append((file.name, size, file.md5, format_datetime(file.modified, usegmt=True)))
        if "PATTERN" not in options:
            created = format_datetime(location.stage.created.astimezone(UTC), usegmt=True)
            rows += [(name, 0, None, created) for name in location.folder_blobs()]
        return Result.of(columns, [dict(zip(columns, row, strict=True)) for row in rows])

    def _internal(self, statement: Statement, text: str) -> Location:
        location = self.locate(statement.session, text)
        if location.stage.url:
            raise errors.SqlError(91003, "GET and PUT commands are not supported with external stage", "0A000")
        return location

    @claims("PUT")
    def put(self, statement: Statement) -> Result:
        """The connector copies or sends the files itself, to the place that the reply names."""
        tokens = statement.tokens
        source, location = _local_path(tokens.location()), self._internal(statement, tokens.location())
        options = tokens.options()
        tokens.end()
        only_options(options, "PARALLEL AUTO_COMPRESS SOURCE_COMPRESSION OVERWRITE", "PUT")
        folder, compress = location.folder(), options.get("AUTO_COMPRESS", True)
        folder.mkdir(parents=True, exist_ok=True)
        sources = [source]
        overwrite = bool(options.get("OVERWRITE"))
        if not overwrite and not statement.session.endpoint:
            # A connector that copies never skips a file that is there, so it is not told of those.
            paths = sorted(glob.glob(str(Path(source).expanduser()))) if re.search(r"[*?]", source) else []  # noqa: PTH207
            targets = {
                glob.escape(path) if paths else path: Path(path).name
                + ".gz" * (compress and not path.endswith(_COMPRESSED))
                for path in paths or sources
            }
            sources = [path for path, target in targets.items() if not (folder / target).exists()]
            if not sources:
                skipped = {"source_size": 0, "target_size": 0, "status": "SKIPPED", "message": ""}
                return Result.of(
                    _SKIPPED, [{"source": Path(p).name, "target": n, **skipped} for p, n in targets.items()]
                )
        compression = str(options.get("SOURCE_COMPRESSION", "AUTO_DETECT"))
        return _transfer(
            statement.session,
            "UPLOAD",
            sources,
            folder,
            autoCompress=compress,
            sourceCompression=compression,
            overwrite=overwrite,
        )

    @claims("COPY FILES INTO")
    def copy_files(self, statement: Statement) -> Result:
        tokens = statement.tokens
        folder = self._internal(statement, tokens.location()).folder()
        tokens.expect("FROM")
        source, options = self.locate(statement.session, tokens.location()), tokens.options()
        tokens.end()
        only_options(options, "FILES", "COPY FILES")
        if "FILES" not in options:
            raise errors.unsupported("COPY FILES without FILES")
        files = {name.lstrip("/"): file for name, file in source.named(options["FILES"]).items() if file}
        for name, file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.local, folder / name)
        return Result.of({"file": t.TEXT}, [{"file": name} for name in files])

    @claims("GET")
    def get(self, statement: Statement) -> Result:
        tokens = statement.tokens
        location, target = self._internal(statement, tokens.location()), _local_path(tokens.location())
        options = tokens.options()
        tokens.end()
        only_options(options, "PARALLEL PATTERN", "GET")
        paths = [file.path for file in location.files(options.get("PATTERN"))]
        return _transfer(statement.session, "DOWNLOAD", paths, location.root, localLocation=unquote(target))


def _local_path(url: str) -> str:
    if not url.lower().startswith("file://"):
        raise errors.syntax(url)
    return url[len("file://") :]


def _transfer(session: Session, command: str, sources: list[str], folder: Path, **more: object) -> Result:
    stage = {"locationType": "LOCAL_FS", "location": str(folder), "creds": {}}
    result = Result.status()
    result.protocol = {"command": command, "src_locations": sources, "stageInfo": stage, "parallel": 1, **more}
    if session.endpoint:
        result.protocol |= session.account.transfers.offer(
            session.id, session.endpoint, folder, writes=command == "UPLOAD"
        )
    return result
