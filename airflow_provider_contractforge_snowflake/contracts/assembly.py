"""Puts one raw contract together from its files and its project's defaults. DAG parsing and loading share this."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import ContractError
from .documents import Document, as_document, open_document, read_text
from .faults import FieldError, FieldPath, listing
from .folders import Folders, split_stem
from .origin import Origin, Part
from .project import LAYERED_DEFAULTS, Project
from .texts import is_sql, texts_in
from .vocabulary import (
    DEFAULT_LAYER,
    TABLE_REF,
    Reference,
    TableName,
    fold,
    fold_operations,
    source_references,
    spelled_out,
)

SECTIONS = ("annotations", "operations", "access")
_MISSING: tuple[Any, ...] = (None, "", [], {})


def overlay(base: dict[str, Any], over: dict[str, Any], missing: tuple[Any, ...] = ()) -> dict[str, Any]:
    """``over`` on top of ``base``: maps merge, anything else replaces, and a ``missing`` value gives way."""
    merged = dict(base)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = overlay(merged[key], value, missing)
        elif key not in merged or value not in missing:
            merged[key] = value
    return merged


def text_of(value: Any) -> str | None:
    return None if value is None or isinstance(value, dict | list) else str(value).strip() or None


@dataclass(slots=True)
class RawContract:
    """A contract as plain data, before any model has checked it."""

    path: str
    data: dict[str, Any]
    origin: Origin
    warnings: list[str] = field(default_factory=list)

    @property
    def layer(self) -> str:
        return text_of(self.data.get("layer")) or DEFAULT_LAYER

    @property
    def source(self) -> dict[str, Any]:
        source = self.data.get("source")
        return source if isinstance(source, dict) else {"type": "table", "table": source}

    @property
    def target(self) -> TableName:
        target = self.data.get("target")
        if not isinstance(target, dict) or not (table := text_of(target.get("table"))):
            raise self.origin.error(("target", "table"), "is required")
        return TableName(text_of(target.get("catalog")), text_of(target.get("schema")), table)

    @property
    def located_references(self) -> dict[Reference, FieldPath]:
        """Each reference, wherever in the contract it stands, with the first field that holds it."""
        try:
            found: dict[Reference, FieldPath] = dict.fromkeys(source_references(self.source), ("source",))
        except FieldError as error:
            raise self.origin.error(("source", *error.path), str(error)) from None
        for path, text in texts_in(self.data) if "{{" in str(self.data) else ():
            for name in TABLE_REF.findall(text) if is_sql(path) else ():
                try:
                    found.setdefault(Reference.parse(name), path)
                except ValueError as error:
                    raise self.origin.error(path, str(error)) from None
        return found

    @property
    def references(self) -> list[Reference]:
        return list(self.located_references)


class Assembler:
    """Reads the contracts under one root: a project's, or else the contract's own folder.

    :param fill: Gives a contract's data with an environment's variables in place.
    """

    def __init__(
        self, root: str, project: Project | None, fill: Callable[[dict[str, Any]], dict[str, Any]] = lambda data: data
    ) -> None:
        self.project = project
        self.folders = Folders(root)
        self._fill = fill
        self._defaults: dict[str, dict[str, Any]] = {}

    def read(self, path: str) -> RawContract:
        """The ingestion file with its connection, its query and its project's plain defaults."""
        document = open_document(path)
        raw = self._raw(path, document)
        if raw.source.get("connection_path"):
            self._add_connection(raw)
        if raw.source.get("query_file") or (fold(raw.source.get("type")) == "sql" and not raw.source.get("query")):
            self._add_query(raw)
        if self.project and self.project.defaults:
            self._add_defaults(raw, self.project)
        raw.data = self.fill(raw.data, raw.origin)
        return raw

    def read_mapping(self, contract: Mapping[str, Any]) -> RawContract:
        return self._raw("", as_document(contract, "contract"))

    def _raw(self, path: str, document: Document) -> RawContract:
        origin = Origin([Part(document)])
        return RawContract(path, spelled_out(self.fill(dict(document.data), origin)), origin)

    def fill(self, data: dict[str, Any], origin: Origin) -> dict[str, Any]:
        try:
            return self._fill(data)
        except FieldError as error:
            raise origin.error(error.path, str(error)) from None

    def section(self, raw: RawContract, name: str) -> Any:
        """A governance section: the sibling file, else the inline one, over the project's defaults."""
        section = raw.data.get(name)
        if sibling := self.folders.sibling(*split_stem(raw.path), name):
            section = _sibling_section(raw, name, open_document(sibling))
        default = self._defaults_for(raw.path)[1].get(name) or {} if self.project else {}
        if name == "operations":
            try:
                section, default = fold_operations(section), fold_operations(default)
            except FieldError as error:
                raise raw.origin.error((name, *error.path), str(error)) from None
        return overlay(default, section or {}, _MISSING) if default and isinstance(section, dict | None) else section

    def _add_connection(self, raw: RawContract) -> None:
        own = dict(raw.source)
        named = str(own.pop("connection_path")).strip()
        relative = named.removeprefix("project://")
        try:
            if relative != named and not self.project:
                raise ValueError("starts with project://, but no folder above the contract holds a project.yaml")
            if os.path.isabs(relative) or ".." in re.split(r"[/\\]", relative):  # noqa: PTH117
                raise ValueError("may not be absolute or hold ..; start it with project:// instead")
            start = split_stem(raw.path)[0] if relative == named else self.folders.root
            document = self.folders.shared(self.folders.resolve(start, relative))
        except ValueError as error:
            raise raw.origin.error(("source", "connection_path"), str(error)) from None
        shared = {key: value for key, value in document.data.items() if key != "_metadata"}
        inside: FieldPath = ("source",) if list(shared) == ["source"] else ()
        shared = shared["source"] if inside else shared
        if not isinstance(shared, dict) or fold(shared.get("type")) == "connection" or "connection_path" in shared:
            raise document.error(inside, "should hold a source's fields, and cannot name another connection")
        if fold(own.get("type")) == "connection":
            del own["type"]
        raw.data["source"] = overlay(shared, own)
        raw.origin.parts.append(Part(document, ("source",), inside))

    def _add_query(self, raw: RawContract) -> None:
        """From `query_file`, or else from `<stem>.sql` beside the contract."""
        source, (folder, stem) = dict(raw.source), split_stem(raw.path)
        named = source.pop("query_file", None)
        try:
            if source.get("query"):
                raise ValueError("stands in place of source.query; keep one of them")
            file = self.folders.resolve(folder, str(named or f"{stem}.sql"))
            if not os.path.isfile(file):  # noqa: PTH113
                raise ValueError(f"there is no file {file}" if named else f"type sql needs query, or a file {stem}.sql")
        except ValueError as error:
            raise raw.origin.error(("source", "query_file") if named else ("source",), str(error)) from None
        raw.data["source"] = source | {"query": read_text(file)}
        raw.origin.parts.append(Part(Document(file, {}), ("source", "query")))

    def _defaults_for(self, path: str) -> tuple[str, dict[str, Any]]:
        """The adapter named by ``contracts/<adapter>/``, else snowflake, and its defaults over the common ones."""
        defaults = self.project.defaults if self.project else {}
        adapters = defaults.get("adapters") or {}
        folder = path[len(self.folders.root) :].partition(f"{os.sep}contracts{os.sep}")[2].partition(os.sep)[0]
        adapter = folder if folder in adapters else "snowflake"
        if adapter not in self._defaults:
            self._defaults[adapter] = _combine(defaults, adapters.get(adapter) or {})
        return adapter, self._defaults[adapter]

    def _add_defaults(self, raw: RawContract, project: Project) -> None:
        adapter, defaults = self._defaults_for(raw.path)
        data = raw.data
        if isinstance(target := data.get("target"), dict):
            layer = text_of(data.get("layer")) or text_of(defaults.get("layer")) or DEFAULT_LAYER
            filled = {"catalog": defaults.get("catalog"), "catalog_type": defaults.get("catalog_type")}
            filled["schema"] = _for_layer(defaults["schemas"], layer)
            data["target"] = overlay({key: value for key, value in filled.items() if value}, target, _MISSING)
        for key in LAYERED_DEFAULTS:
            if data.get(key) in _MISSING and (value := _for_layer(defaults[key], raw.layer)):
                data[key] = value
        raw.origin.parts += [
            Part(project.document, (), ("defaults", "adapters", adapter)),
            Part(project.document, (), ("defaults",)),
        ]


def _combine(common: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Merge two blocks of defaults. What may vary by layer becomes a list of maps by layer, the strongest first."""
    combined = overlay(common, own, _MISSING)
    for key in ("schemas", *LAYERED_DEFAULTS):
        combined[key] = []
        for block in (own, common):
            value = block.get(key)
            by_layer = value if isinstance(value, dict) else {"default": value}
            combined[key].append({layer.lower(): item for layer, item in by_layer.items()})
            if key == "schemas":
                combined[key].append({"default": block.get("schema")})
    return combined


def _for_layer(choices: list[dict[str, Any]], layer: str) -> Any:
    for choice in choices:
        if value := choice.get(layer.lower()) or choice.get("default"):
            return value
    return None


def _version(document: Document) -> str | None:
    metadata = document.data.get("_metadata")
    return text_of(metadata.get("contract_version")) if isinstance(metadata, dict) else None


def _validates_only(access: Any) -> bool:
    return isinstance(access, dict) and (
        fold(access.get("mode")) == "validate_only" or _validates_only(access.get("access_policy"))
    )


def _sibling_section(raw: RawContract, name: str, document: Document) -> dict[str, Any]:
    section = {key: value for key, value in document.data.items() if key != "_metadata"}
    if name in section and name != "operations":
        raise document.error((name,), f"the file is the {name} section: remove this key and unindent its fields")
    inline, file = raw.data.get(name), os.path.basename(document.name)  # noqa: PTH119
    if inline:
        raw.warnings.append(f"{file} replaces the contract's own {name} section; keep one of them")
    if name == "access" and _validates_only(inline):
        section["mode"] = "validate_only"
    ours = next(_version(part.document) for part in raw.origin.parts if not part.at)
    if ours and (theirs := _version(document)) and theirs != ours:
        raw.warnings.append(f"{file} has contract_version {theirs}, but the contract has {ours}")
    raw.origin.parts.insert(0, Part(document, (name,)))
    return section


def require_all(faults: list[ContractError]) -> None:
    """Raise one error for several faults, if there are any."""
    if faults:
        raise ContractError(listing(map(str, faults)))
