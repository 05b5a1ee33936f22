"""The catalog on disk, as JSON.

Lists, text, numbers and booleans are themselves. Anything else is an object whose first key names its type. A record
that may be shared has a number, and where it occurs again there is only ``{"same": number}``.
"""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from .catalog import Catalog, Column, Container, Name, Table
from .datatypes import Type
from .families.attachable import Definition
from .families.copies import Loaded
from .families.pipes import Pipe
from .families.policies import Attachment
from .families.procedures import Procedure
from .families.stages import Settings
from .families.streams import Stream
from .families.tasks import Task
from .staging.storage import Location, Stage, StagedFile
from .task_runs import GraphRun

_FORMAT = 1
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Catalog, Column, Container, Name, Table, Type, Definition, Attachment, Loaded, Pipe, Procedure),
        *(Settings, Stream, Task, GraphRun, Location, Stage, StagedFile),
    )
}
_VALUES: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "datetime": datetime.fromisoformat,
    "seconds": lambda seconds: timedelta(seconds=seconds),
    "path": Path,
}


def _encode(value: Any, numbers: dict[int, int]) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    kind = type(value).__name__
    # Containers are copied first, since other sessions go on meanwhile.
    if kind == "dict":
        return {kind: [[_encode(key, numbers), _encode(item, numbers)] for key, item in value.copy().items()]}
    if isinstance(value, list | tuple | set):
        items = [_encode(item, numbers) for item in list(value)]
        return items if kind == "list" else {kind: items}
    if isinstance(value, datetime):
        return {"datetime": value.isoformat()}
    if isinstance(value, timedelta):
        return {"seconds": value.total_seconds()}
    if isinstance(value, Path):
        return {"path": str(value)}
    if _RECORDS.get(kind) is not type(value):
        raise TypeError(f"The catalog cannot hold a {kind}")
    if id(value) in numbers:
        return {"same": numbers[id(value)]}
    number = numbers[id(value)] = len(numbers)
    # A record of the first release lacks the newer fields.
    held = {field: getattr(value, field.name, MISSING) for field in fields(value)}
    given = {field.name: _encode(item, numbers) for field, item in held.items() if item not in (MISSING, field.default)}
    return {kind: given, "number": number}


def _decode(data: Any, records: dict[int, Any]) -> Any:
    if isinstance(data, list):
        return [_decode(item, records) for item in data]
    if not isinstance(data, dict):
        return data
    kind, content = next(iter(data.items()))
    if kind == "same":
        return records[content]
    if kind in _VALUES:
        return _VALUES[kind](_decode(content, records))
    if not is_dataclass(_RECORDS[kind]):
        return _RECORDS[kind](*_decode(content, records))
    record = _RECORDS[kind](**{name: _decode(item, records) for name, item in content.items()})
    records[data["number"]] = record
    return record


def _zone_constructor(owner: object, name: str) -> Callable[[str, bool], ZoneInfo]:
    """Stands in for ``getattr``, which the pickle of a time zone calls."""
    if owner is not ZoneInfo or name != "_unpickle":
        raise pickle.UnpicklingError(f"the attribute {name} is not part of a catalog")
    return lambda key, _: ZoneInfo(key)


class _FirstRelease(pickle.Unpickler):
    """Reads the first release's catalog, and can make nothing but a catalog's records."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(f"{__package__}.") and name in _RECORDS:
            return _RECORDS[name]
        if module.partition(".")[0] == "pathlib" and name in {"PosixPath", "WindowsPath"}:
            return Path
        if (module, name) == ("builtins", "getattr"):
            return _zone_constructor
        for kind in (datetime, timedelta, timezone, ZoneInfo):
            if (module, name) == (kind.__module__, kind.__name__):
                return kind
        raise pickle.UnpicklingError(f"{module}.{name} is not part of a catalog")


class CatalogFile:
    def __init__(self, folder: Path) -> None:
        self._file, self._pickle = folder / "catalog.json", folder / "catalog.pickle"
        self._fingerprint = b""

    def read(self) -> Catalog | None:
        try:
            if self._file.exists():
                data = json.loads(self._file.read_text())
                if data["format"] != _FORMAT:
                    raise ValueError(f"it has format {data['format']}, which needs a newer release")
                encoded = data["catalog"]
            elif self._pickle.exists():
                with self._pickle.open("rb") as file:
                    encoded = _encode(_FirstRelease(file).load(), {})
            else:
                return None
            catalog: Catalog = _decode(encoded, {})
        except (ValueError, KeyError, TypeError, EOFError, pickle.UnpicklingError) as error:
            raise ValueError(f"The local Snowflake cannot read the catalog in {self._file.parent}: {error}") from error
        return catalog

    def write(self, catalog: Catalog) -> None:
        # Most statements change nothing, and this tells so far more quickly than encoding. It is never loaded.
        fingerprint = pickle.dumps(catalog)
        if fingerprint != self._fingerprint:
            draft = self._file.with_suffix(".new")
            draft.write_text(json.dumps({"format": _FORMAT, "catalog": _encode(catalog, {})}))
            draft.replace(self._file)
            self._pickle.unlink(missing_ok=True)
            self._fingerprint = fingerprint
