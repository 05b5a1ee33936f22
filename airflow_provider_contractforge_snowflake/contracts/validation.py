"""Turns pydantic's errors into messages that name the file, the line, the field and the remedy."""

from __future__ import annotations

import re
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import ContractError
from .base import Model
from .faults import FieldError, FieldPath, listing, suggestion
from .origin import Origin

M = TypeVar("M", bound=Model)

_PLAIN = {
    "missing": "is required",
    "model_type": "should be a mapping of `field: value`",
    "dict_type": "should be a mapping of `name: value`",
    "list_type": "should be a list",
    "string_type": "should be text; quote it if it looks like something else",
    "string_too_short": "may not be empty",
    "string_pattern_mismatch": "should start with a letter and hold only letters, digits, _ and -",
    "bool_parsing": "should be true or false",
    "bool_type": "should be true or false",
}


def validate(model: type[M], data: dict[str, Any], origin: Origin) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = error.errors(include_url=False)
    # Raised out here, so that the error keeps no link to pydantic's, which holds the input and its secrets.
    raise ContractError(listing(origin.describe(*_explain(fault)) for fault in faults))


def faults_in(model: type[Model], data: dict[str, Any]) -> list[tuple[FieldPath, str]]:
    """Each fault's field and message. None of them quotes the input."""
    try:
        model.model_validate(data)
    except ValidationError as error:
        return [_explain(fault) for fault in error.errors(include_url=False)]
    return []


def _explain(fault: ErrorDetails) -> tuple[FieldPath, str]:
    path = tuple(part for part in fault["loc"] if not re.fullmatch(r"<\w+>|\[key\]", str(part)))
    context = fault.get("ctx", {})
    if cause := context.get("error"):
        return path + (cause.path if isinstance(cause, FieldError) else ()), str(cause)
    if fault["type"] == "literal_error":
        return path, "unknown value; " + suggestion(fault["input"], re.findall(r"'(\w+)'", context["expected"]))
    return path, _PLAIN.get(fault["type"]) or re.sub(
        r"^(Input|Value|List|Dictionary) | after validation", "", fault["msg"]
    )
