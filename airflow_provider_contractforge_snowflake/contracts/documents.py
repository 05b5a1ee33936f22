"""The one reader of YAML and JSON. It yields plain JSON values, within limits, and never echoes a value."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any

import yaml
from yaml.cyaml import CBaseLoader

from ..errors import ContractError
from .faults import FieldError, FieldPath, dotted

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 250_000

PathLike = str | os.PathLike[str]

_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_TOO_MANY = f"holds more than {MAX_VALUES:,} values (an alias counts as all that it stands for)"
_TOO_BIG = f"is larger than {MAX_BYTES // 2**20} MB"
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"-?[0-9]{1,38}(\.[0-9]+)?")
_USUAL_BYTES = 65_536


@dataclass
class Document:
    """A file's or a mapping's content. Lines are worked out only when a message needs one."""

    name: str
    data: dict[str, Any] = field(repr=False)
    text: bytes = field(default=b"", repr=False)

    @cached_property
    def _tree(self) -> Any:
        try:
            return yaml.compose(self.text, CBaseLoader)
        except yaml.YAMLError:  # JSON that is not also YAML
            return None

    def find(self, path: FieldPath) -> tuple[int, str]:
        """How many parts of the path the document has, and ``name:line`` of the last of them."""
        if (node := self._tree) is None:
            return 0, self.name
        depth, line = 0, node.start_mark.line
        for part in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                key = node = node.value[part]
            elif isinstance(node, yaml.MappingNode) and (
                pairs := [pair for pair in node.value if pair[0].value == part]
            ):
                key, node = pairs[0]
            else:
                break
            depth, line = depth + 1, key.start_mark.line
        return depth, f"{self.name}:{line + 1}"

    def error(self, path: FieldPath, message: str) -> ContractError:
        return ContractError(": ".join(filter(None, (self.find(path)[1], dotted(path), message))))


def read_document(path: PathLike) -> dict[str, Any]:
    """The mapping in a YAML or JSON file. Any fault is a ContractError that names the file and line."""
    return open_document(path).data


def open_document(path: PathLike) -> Document:
    name = os.fspath(path)
    return parse_document(_read_bytes(name), name)


def read_text(name: str) -> str:
    """A file of plain text, with the same line ends whichever system checked it out."""
    if len(content := _read_bytes(name)) > MAX_BYTES:
        raise ContractError(f"{name}: {_TOO_BIG}")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeError:
        raise ContractError(f"{name}: is not UTF-8 text; save it as UTF-8") from None


def _read_bytes(name: str) -> bytes:
    try:
        with open(name, "rb") as file:  # noqa: PTH123 - a Path for each file slows DAG parsing
            # Reading allocates the whole length asked for, so the limit is asked for only when needed.
            text = file.read(_USUAL_BYTES)
            if len(text) == _USUAL_BYTES:
                text += file.read(MAX_BYTES)
    except (OSError, ValueError) as error:
        raise ContractError(f"{name[:300]}: cannot be read: {getattr(error, 'strerror', error)}") from None
    return text


def parse_document(text: str | bytes, name: str) -> Document:
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if len(content) > MAX_BYTES:
        raise ContractError(f"{name}: {_TOO_BIG}")
    data = _parse_json(content, name) if name.lower().endswith(".json") else _parse_yaml(content, name)
    if not isinstance(data, dict):
        raise ContractError(f"{name}: " + ("is empty" if data is None else "should hold a mapping of `field: value`"))
    return Document(name, data, content)


def as_document(given: Mapping[str, Any] | PathLike, name: str) -> Document:
    """A file, or a copy of a mapping under the same limits; ``name`` stands for the latter in messages."""
    if isinstance(given, Mapping):
        return Document(name, _plain_copy(given, name))
    if not isinstance(given, str | os.PathLike):
        raise ContractError(f"{name}: should be a path or a mapping, not {type(given).__name__}")
    return open_document(given)


def _parse_json(content: bytes, name: str) -> Any:
    values = 0

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal values
        if (values := values + len(pairs) + 1) > MAX_VALUES:
            raise ValueError(_TOO_MANY)
        result: dict[str, Any] = {}
        for key, value in pairs:
            if key in result:
                raise ValueError(f"the key {key!r} is given twice; keep one")
            result[key] = value
        return result

    # The parser builds lists without asking us, so they are counted beforehand.
    if content.count(b"[") > MAX_VALUES:
        raise ContractError(f"{name}: {_TOO_MANY}")
    try:
        data = json.loads(content, object_pairs_hook=mapping)
    except json.JSONDecodeError as error:
        raise ContractError(f"{name}:{error.lineno}: is not valid JSON: {error.msg}") from None
    except UnicodeError:
        raise ContractError(f"{name}: is not UTF-8 text; save it as UTF-8") from None
    except (RecursionError, ValueError) as error:
        raise ContractError(f"{name}: {_TOO_DEEP if isinstance(error, RecursionError) else error}") from None
    return _plain_copy(data, name)


def _parse_yaml(content: bytes, name: str) -> Any:
    builder = _Builder(content)
    try:
        data = builder.build()
    except yaml.MarkedYAMLError as error:
        raise ContractError(f"{name}:{_explain(error, content)}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ContractError(f"{name}:{line}: is not UTF-8 text ({error.reason}); save it as UTF-8") from None
    return _plain_copy(data, name) if builder.anchors else data


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    lines = content.split(b"\n", number + 1)[: number + 1]
    line = b"".join(lines[number:])
    message = error.problem if isinstance(error, _RefusedError) else f"is not valid YAML: {error.problem}"
    if "nesting depth" in str(error.problem):  # Newer libyaml has a limit of its own.
        message = _TOO_DEEP
    elif re.match(rb" *\t", line):
        message = "is indented with a tab; YAML needs spaces"
    elif (indented := re.search(rb"(?m)^ *\xc2\xa0", b"\n".join(lines))) or b"\xc2\xa0" in line:
        # Where one stands in for indentation, YAML notices only on a later line.
        number = content.count(b"\n", 0, indented.start()) if indented else number
        message = "holds a no-break space, as text copied from a web page does; type a plain space"
    elif re.search(rb"[:\-\[,]\s*\{\{", line):
        message = 'a value that starts with {{ must be quoted, as in "{{ table_ref:bronze.orders }}"'
    elif re.search(rb":\s+[@`%]", line):
        message = 'a value that starts with @, ` or % must be quoted, as in "@stage/orders/"'
    elif error.context_mark and error.context_mark.line != number:
        message = f"{message} ({error.context} from line {error.context_mark.line + 1})"
    return f"{number + 1}: {message}"


class _RefusedError(yaml.MarkedYAMLError):
    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


def _number(text: str) -> Any:
    """A number only if it prints as it was written, so that 010, 3.10 and long decimals lose nothing."""
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match[1] else int(text)
        if str(number) == text:
            return number
    return text


class _Builder:
    """Builds values from libyaml's events. PyYAML's composer recurses in C, where deep nesting kills the process."""

    def __init__(self, content: bytes) -> None:
        self.next: Any = CBaseLoader(content).get_event
        self.anchors: dict[str, Any] = {}
        self.budget = MAX_VALUES

    def build(self) -> Any:
        data = None
        while event := self.next():
            if type(event) is yaml.DocumentStartEvent and (value := self.value(self.next(), 0)) is not None:
                if data is not None:
                    raise _RefusedError(event, "a second YAML document starts here; keep one in a file")
                data = value
        return data

    def value(self, event: Any, depth: int) -> Any:
        self.budget -= 1
        if self.budget < 0 or depth > MAX_DEPTH:
            raise _RefusedError(event, _TOO_MANY if self.budget < 0 else _TOO_DEEP)
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = event.value
            if event.implicit[0]:
                value = _WORDS[value] if value in _WORDS else _number(value) if value[0] <= "9" else value
        elif kind is yaml.MappingStartEvent:
            value = self.mapping(depth + 1)
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(item := self.next()) is not yaml.SequenceEndEvent:
                value.append(self.value(item, depth + 1))
        elif event.anchor in self.anchors:
            return self.anchors[event.anchor]
        else:
            raise _RefusedError(event, "an alias has no anchor before it; quote a value that starts with *")
        if event.anchor or event.tag:
            self.mark(event, value)
        return value

    def mark(self, event: Any, value: Any) -> None:
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _RefusedError(event, "YAML tags are not read; quote a value that starts with !")
        if event.anchor:
            if value is None:
                raise _RefusedError(event, "an anchor has no value; quote a value that starts with &")
            self.anchors[event.anchor] = value

    def mapping(self, depth: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        while type(key := self.next()) is yaml.ScalarEvent:
            if key.value in result:
                raise _RefusedError(key, f"the key {key.value!r} is given twice; keep one")
            result[key.value] = self.value(self.next(), depth)
        if type(key) is not yaml.MappingEndEvent:
            raise _RefusedError(key, "a key should be plain text")
        return self.merge(result, key) if "<<" in result else result

    def merge(self, own: dict[str, Any], event: Any) -> dict[str, Any]:
        bases = own.pop("<<")
        merged: dict[str, Any] = {}
        for base in reversed(bases if isinstance(bases, list) else [bases]):
            if not isinstance(base, dict):
                raise _RefusedError(event, "<< takes a mapping or a list of mappings")
            self.budget -= len(base) + 1
            if self.budget < 0:
                raise _RefusedError(event, _TOO_MANY)
            merged.update(base)
        return merged | own


def _plain_copy(data: Any, name: str) -> Any:
    """A copy made of JSON's types, in which nothing is shared."""
    values, size = MAX_VALUES, MAX_BYTES

    def copy(value: Any, path: FieldPath) -> Any:
        nonlocal values, size
        values -= 1
        size -= len(value) if isinstance(value, str) else 0
        if values < 0 or size < 0 or len(path) > MAX_DEPTH:
            raise FieldError((), _TOO_MANY if values < 0 else _TOO_BIG if size < 0 else _TOO_DEEP)
        if isinstance(value, list | tuple):
            return [copy(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, dict | Mapping):
            return {copy(str(key), path): copy(item, (*path, str(key))) for key, item in value.items()}
        return _plain_scalar(value, path)

    try:
        return copy(data, ())
    except FieldError as error:
        raise Document(name, {}).error(error.path, str(error)) from None


def _plain_scalar(value: Any, path: FieldPath) -> Any:
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal | os.PathLike):
        return str(value)
    raise FieldError(
        path, f"should be text, a finite number, a boolean, a list or a mapping, not {type(value).__name__}"
    )
