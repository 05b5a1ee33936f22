"""JSON Schema of the files, for completion and checks in editors."""

from __future__ import annotations

import json
from typing import Any

from pydantic import TypeAdapter

from ..errors import ContractError
from .contract import Contract
from .environment import Environment
from .faults import suggestion
from .governance import Access, Annotations, Operations
from .project import Step
from .schedule import Schedule
from .vocabulary import OWNER_ROLES

_ROOTS: dict[str, Any] = {
    "contract": Contract,
    "environment": Environment,
    "annotations": Annotations,
    "operations": Operations,
    "access": Access,
}
SCHEMA_KINDS = (*_ROOTS, "project")

_TEXT, _MAP = {"type": "string"}, {"type": "object"}
# What the models' `reshape` accepts besides their fields: more keys, and other types in place of a mapping.
_MORE_KEYS: dict[str, dict[str, Any]] = {
    "Source": {"query_file": _TEXT, "stage": _TEXT, "file_format": {}, "pattern": _TEXT},
    "Operations": {"operations": _MAP, **dict.fromkeys(OWNER_ROLES, _TEXT)},
    "Access": {"access_policy": _MAP},
    "SnowflakeExtension": {"tag_mode": {"enum": ["apply", "validate_only"]}},
    "Evidence": {"catalog": _TEXT},
    "Environment": {"environment": _MAP},
}
_MORE_TYPES = {"Source": ["string"], "ShapeColumn": ["string", "null"], "Flatten": ["boolean"]}
_MORE_TYPES |= {"Standardize": ["string", "array"], "Pii": ["boolean", "string"]}
_MORE_TYPES |= {name: ["string"] for name in ("OrderBy", "TableAnnotation", "ColumnAnnotation")}


def json_schema(kind: str = "contract") -> dict[str, Any]:
    """The schema of one kind of file: one of ``SCHEMA_KINDS``."""
    if kind not in SCHEMA_KINDS:
        raise ContractError(f"there is no schema for {kind!r}; {suggestion(kind, SCHEMA_KINDS)}")
    schema = _project_schema() if kind == "project" else TypeAdapter(_ROOTS[kind]).json_schema()
    for name, definition in [(schema["title"], schema), *schema.get("$defs", {}).items()]:
        definition.get("properties", {}).update(_MORE_KEYS.get(name, {}))
        if name in _MORE_TYPES:
            definition["type"] = ["object", *_MORE_TYPES[name]]
        if name == "Access":
            definition["properties"]["column_masks"]["type"] = ["array", "object"]
        if name == "Contract":
            definition["properties"]["target"] = {"anyOf": [definition["properties"]["target"], _TEXT]}
        if name == "Source":
            del definition["required"]  # A connection file may supply the type.
    schema["properties"].setdefault("_metadata", _MAP)
    # A custom rule of a known type also fits the open rule of any other type.
    schema = json.loads(json.dumps(schema).replace('"oneOf"', '"anyOf"'))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _project_schema() -> dict[str, Any]:
    step = TypeAdapter(Step).json_schema()
    step["properties"]["depends_on"]["type"] = ["array", "string"]
    step["properties"]["contract"] = _TEXT
    step["required"] = ["name"]
    return {
        "title": "Project",
        "type": "object",
        "properties": {
            **dict.fromkeys(("name", "description", "default_environment"), _TEXT),
            "environments": {**_MAP, "additionalProperties": _TEXT},
            "execution_order": {"type": "array", "items": step},
            "schedule": TypeAdapter(Schedule).json_schema(),
            "defaults": _MAP,
        },
    }
