"""A row of the capability table, and how rows meet a contract's fields.

Every field that a contract sets must be claimed by a row that is in force for that contract. One that no row claims
stops the plan, so a field cannot be added to the models and then ignored.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from ..contracts import Contract, Environment, Mode
from ..contracts.faults import FieldPath, dotted
from ..errors import Message
from .plan import Finding, Status

SUPPORTED, WARNING, REVIEW, UNSUPPORTED = Status
Condition = Callable[[Contract], object]
# A field, and what to say about it before the row's own message.
Hits = Iterable[tuple[str, str | Message]]


@dataclass(frozen=True)
class Capability:
    """One row.

    :param code: The stable code of the row's findings.
    :param status: SUPPORTED gives no finding.
    :param fields: The fields that the row claims, with all below them: paths separated by spaces, in which ``*`` is
        any key or index and ``{a,b}`` is each of ``a`` and ``b``. The row gives one finding if any of them is set.
    :param message: What happens and what to do; shown in findings and in the docs.
    :param when: Whether the row is in force for a contract.
    :param find: Gives the findings instead. Such a row claims nothing; its ``fields`` are for the docs.
    :param leftover: The row takes only fields that no other row claims, and gives a finding for each.
    """

    code: str
    status: Status
    fields: str
    message: str
    when: Condition = lambda contract: True
    find: Callable[[Contract, Environment], Hits] | None = None
    leftover: bool = False

    @cached_property
    def patterns(self) -> tuple[tuple[str, ...], ...]:
        return tuple(tuple(path.split(".")) for field in self.fields.split() for path in _expand(field))

    def claim(self, path: FieldPath) -> FieldPath | None:
        """The start of the path that one of the row's fields names."""
        for pattern in self.patterns:
            if pattern[0] == path[0] and len(pattern) <= len(path):
                parts = zip(pattern, path, strict=False)
                if all(wanted in ("*", part) for wanted, part in parts):
                    return path[: len(pattern)]
        return None

    def finding(self, field: str | FieldPath, detail: str | Message = "") -> Finding:
        name = field if isinstance(field, str) else dotted(field)
        text = Message(detail, " ", self.message) if isinstance(detail, Message) else None
        return Finding(self.code, name, f"{detail} {self.message}".strip(), self.status, text)


def _expand(field: str) -> list[str]:
    if group := re.search(r"\{(.*?)\}", field):
        return [path for option in group[1].split(",") for path in _expand(field.replace(group[0], option, 1))]
    return [field]


def set_fields(value: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """The path of each value in a model that is neither empty nor the default."""
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            if name in value.model_fields_set and getattr(value, name) != field.default:
                yield from set_fields(getattr(value, name), (*path, field.alias or name))
        yield from set_fields(value.model_extra, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from set_fields(item, (*path, key))
    elif isinstance(value, list) and value and isinstance(value[0], BaseModel):
        for index, item in enumerate(value):
            yield from set_fields(item, (*path, index))
    elif value is not None and value != []:
        yield path


def kind(*kinds: str) -> Condition:
    return lambda contract: contract.source.kind in kinds


def read_by(reader: str) -> Condition:
    return lambda contract: contract.source.traits.reader == reader


def mode(*modes: Mode) -> Condition:
    return lambda contract: contract.mode in modes


def no_effect(fields: str, reason: str, when: Condition = lambda contract: True) -> Capability:
    """A row for fields that are harmless where no other row acts on them."""
    return Capability("FIELD_HAS_NO_EFFECT", WARNING, fields, reason, when, leftover=True)
