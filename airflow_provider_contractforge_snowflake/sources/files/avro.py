"""Avro's logical types. Snowflake shows a date as a number and a decimal as bytes, and only the file tells which."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...errors import Message, option
from ...sql import avro
from ...sql import files as sql
from ...sql.avro import Stored
from ...sql.quoting import unquote
from ...sql.types import DataType
from .landing import Landing
from .places import File

_PLAIN = {"int": "NUMBER", "long": "NUMBER", "float": "FLOAT", "double": "FLOAT", "boolean": "BOOLEAN"}
_PLAIN |= {"string": "VARCHAR", "enum": "VARCHAR", "bytes": "BINARY", "fixed": "BINARY"}
_SCALES = {"millis": 3, "micros": 6, "nanos": 9}
_CLOCKS = {"time": "TIME", "timestamp": "TIMESTAMP_TZ", "local-timestamp": "TIMESTAMP_NTZ"}
_COUNTS = {"date": Stored(DataType("DATE"), 0)} | {
    f"{clock}-{unit}": Stored(DataType.parse(type_), scale)
    for clock, type_ in _CLOCKS.items()
    for unit, scale in _SCALES.items()
}
_MAX_PRECISION, _MAX_SCALE = 38, 37
_MAX_NESTED = 30


class _UnconvertibleError(Exception):
    pass


class Schema:
    """The top-level fields of an Avro schema. `unconverted` are those with a logical type that SQL cannot convert."""

    def __init__(self, document: Any) -> None:
        self._named = {node["name"].rpartition(".")[2]: node for node in _nodes(document) if "name" in node}
        self.fields: dict[str, Stored] = {}
        self.unconverted: list[str] = []
        for one in self._resolved(document).get("fields", ()):
            self._nested = 0
            try:
                self.fields[one["name"]] = self._converting(one["type"])
            except _UnconvertibleError:
                self.fields[one["name"]] = Stored(DataType("VARIANT"))
                self.unconverted.append(one["name"])

    def _converting(self, type_: Any) -> Stored:
        node = self._resolved(type_)
        if (stored := _stored(node)).scale is not None or not self._has_logical_type(type_, set()):
            return stored
        self._nested += 1
        # A type that holds itself ends here too.
        if node["type"] not in ("array", "record") or self._nested > _MAX_NESTED:
            raise _UnconvertibleError
        if node["type"] == "array":
            return replace(stored, items=self._converting(node["items"]))
        members = ((one["name"], self._converting(one["type"])) for one in node["fields"])
        return replace(stored, members=tuple((name, member) for name, member in members if member.needs_converting))

    def _resolved(self, type_: Any) -> Mapping[str, Any]:
        """A type's definition. One that may be null is that type."""
        if isinstance(type_, list):
            others = [one for one in map(self._resolved, type_) if one["type"] != "null"] or [{"type": "null"}]
            return others[0] if len(others) == 1 else {"type": "union"}
        if isinstance(type_, str):
            return self._named.get(type_.rpartition(".")[2], {"type": type_})
        definition: Mapping[str, Any] = type_
        return definition if isinstance(definition["type"], str) else self._resolved(definition["type"])

    def _has_logical_type(self, type_: Any, seen: set[str]) -> bool:
        for node in _nodes(type_):
            if node.get("logicalType") in (*_COUNTS, "decimal"):
                return True
            name = str(node["type"]).rpartition(".")[2]
            if name in self._named and name not in seen:
                seen.add(name)
                if self._has_logical_type(self._named[name], seen):
                    return True
        return False


def _nodes(type_: Any) -> Iterator[Mapping[str, Any]]:
    """A type and all those inside it."""
    if isinstance(type_, list):
        for one in type_:
            yield from _nodes(one)
    elif isinstance(type_, str):
        yield {"type": type_}
    elif isinstance(type_["type"], str):
        yield type_
        inner = [type_[key] for key in ("items", "values") if key in type_]
        yield from _nodes([*inner, *(one["type"] for one in type_.get("fields", ()))])
    else:
        yield from _nodes(type_["type"])


def _stored(node: Mapping[str, Any]) -> Stored:
    kind, logical = node["type"], node.get("logicalType")
    if kind in ("int", "long") and logical in _COUNTS:
        return _COUNTS[logical]
    if kind in ("bytes", "fixed") and logical == "decimal" and (scale := int(node.get("scale", 0))) <= _MAX_SCALE:
        precision = min(int(node.get("precision", _MAX_PRECISION)), _MAX_PRECISION)
        return Stored(DataType("NUMBER", max(precision, scale), scale), scale)
    return Stored(None if kind == "null" else DataType.parse(_PLAIN.get(kind, "VARIANT")))


def parse_header(header: str | None) -> Schema | None:
    """`header` has a character for each byte: the key, the schema's length, the schema and other keys."""
    rest = (header or "").removeprefix(avro.SCHEMA_KEY).lstrip("".join(map(chr, range(128, 256))) + "\ufffd")
    # The length's last byte is lost if it is the one that the file was split at.
    for text in (rest[1:], rest):
        decoded = text.encode("latin-1", "replace").decode(errors="replace").lstrip()
        if decoded.startswith(("{", "[")):
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                return Schema(json.JSONDecoder().raw_decode(decoded)[0])
    return None


class AvroFiles:
    """The schemas of a landing's files, and the SQL that converts each field by the schema of its own file."""

    def __init__(self, landing: Landing) -> None:
        self._landing = landing
        # Each schema's files, by their names in the landing table.
        self._schemas: dict[Schema, list[str]] = {}
        self._layers: tuple[list[str], list[str], list[str]] = [], [], []
        self.faults: dict[str, Message] = {}
        if landing.readable:
            self._read_schemas(landing.readable)

    def _read_schemas(self, files: list[File]) -> None:
        landing = self._landing
        table, _ = landing.copy({avro.head_format(landing.options): files}, avro.HEAD_LAYOUT)
        for header, names in landing.run.session.execute(avro.headers(table)).rows:
            if schema := parse_header(header):
                self._schemas[schema] = json.loads(names)
        known = {landing.file(name) for names in self._schemas.values() for name in names}
        for file in (file for file in files if file not in known and landing.parsed[file]):
            advice = Message("Convert its values yourself, with expressions in ", option("columns"), ".")
            landing.reject(file, None, Message("its Avro schema cannot be read, so its types are unknown. ", advice))
        wanted = {unquote(name).upper() for name in landing.options.columns}
        for schema, names in self._schemas.items():
            if left := [name for name in schema.unconverted if name.upper() in wanted or not wanted]:
                reason = Message(
                    f"its field {left[0]} has dates, times or decimals in a map, a union or a recursive type, or too "
                    "fine for a NUMBER, which Snowflake reads as counts and bytes. List the other fields in ",
                    option("columns"),
                    ", or give expressions there that convert or keep these.",
                )
                for name in sorted(names):
                    landing.reject(landing.file(name), None, reason)

    def declarations(self) -> Iterator[tuple[str, DataType | None, set[File]]]:
        """Each field with a type that files give it, and those files."""
        for schema, names in self._schemas.items():
            files = set(map(self._landing.file, names))
            for name, stored in schema.fields.items():
                yield name, stored.type, files

    def member(self, name: str, spellings: Sequence[str]) -> str:
        """SQL over `source` for a field's value, of its logical type."""
        holders: dict[Stored, list[str]] = {}
        for schema, names in self._schemas.items():
            if stored := next((schema.fields[one] for one in spellings if one in schema.fields), None):
                holders.setdefault(stored, []).extend(names)
        if not any(stored.needs_converting for stored in holders):
            return sql.member(spellings)
        members, magnitudes, values = self._layers
        raw, digits, value = (f"__CF_{letter}{len(members)}" for letter in "RDA")
        members.append(f"{sql.member(spellings)} AS {raw}")
        if any(stored.type and stored.type.family == "NUMBER" for stored in holders):
            magnitudes.append(f"{avro.magnitude(raw)} AS {digits}")
        ordered = sorted(holders.items(), key=lambda item: len(item[1]))
        cases = [(sql.among(names), avro.converted(raw, digits, stored)) for stored, names in ordered]
        values.append(f"{sql.choice(cases)} AS {value}")
        fault = f"{raw} IS NOT NULL AND {value} IS NULL"
        if any(stored.members or stored.items for stored in holders):
            fault += f" OR CONTAINS(TO_JSON({value}), '{avro.OUT_OF_RANGE}')"
        self.faults[fault] = Message(
            f"the value of {name} is outside the range of its type in Snowflake, or was not read as Avro stores it."
        )
        return value

    def source(self, landed: str) -> str:
        for items in filter(None, self._layers):
            landed = f"SELECT *, {', '.join(items)} FROM ({landed})"
        return landed
