"""The base model and the field types that every section shares."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, ClassVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    model_validator,
)

from .faults import FieldError, refuse_unknown
from .vocabulary import as_list, as_names, fold


def _names(value: Any) -> Any:
    names = as_names(value)
    for name in names:
        if isinstance(name, str) and "," in name and not re.fullmatch('"[^"]+"', name):
            raise ValueError(f"{name!r} holds a comma; write several names as a list, and one in double quotes")
    return names


def _share(value: Any) -> Any:
    is_percent = isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)? ?%", value)
    return float(Decimal(value[:-1]) / 100) if is_percent else _refuse_booleans(value)


def require_distinct(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{name!r} is given twice")
        seen.add(name)


def _spell_booleans(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Text = Annotated[str, StringConstraints(min_length=1)]
Parts = Annotated[list[Text], BeforeValidator(_names, json_schema_input_type=list[str] | str)]
Names = Annotated[Parts, AfterValidator(lambda names: list(dict.fromkeys(names)))]
# Free text, such as a person's name, in which a comma parts nothing.
Labels = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
# YAML reads an unquoted FALSE as a boolean, and that is a valid SQL expression and tag value.
Sql = Annotated[Text, BeforeValidator(_spell_booleans, json_schema_input_type=str | bool | float)]
Tags = dict[Text, Annotated[str, BeforeValidator(_spell_booleans, json_schema_input_type=str | bool | float)]]
Count = Annotated[int, Field(ge=0), BeforeValidator(_refuse_booleans)]
Positive = Annotated[int, Field(gt=0), BeforeValidator(_refuse_booleans)]
Ratio = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share, json_schema_input_type=float | str)]
OpenMap = dict[str, Any]
AnyCase = BeforeValidator(fold)
UpperCase = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)

_BOOLEAN = TypeAdapter(bool)


def flag(value: Any) -> bool:
    """Read a switch in an open map, where ``no`` and ``"false"`` arrive as text. Raises ValueError otherwise."""
    return value is not None and _BOOLEAN.validate_python(value)


class Model(BaseModel):
    """A frozen section of a file. A null counts as absent, and an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )
    moved: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def reshape(cls, data: Any) -> Any:
        """Turn the section's other spellings into its fields."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _read(cls, data: Any) -> Any:
        data = cls.reshape(data)
        if not isinstance(data, dict):
            return data
        for key in cls.moved.keys() & data.keys():
            raise FieldError((key,), f"does not belong here; use {cls.moved[key]}")
        if cls.model_config["extra"] == "forbid":
            refuse_unknown(data, field_names(cls))
        # One entry needs no list around it.
        single = (key for key in _list_fields(cls) if isinstance(data.get(key), dict))
        listed = {key: [data[key]] if data[key] else [] for key in single}
        return {key: value for key, value in (data | listed).items() if value is not None}

    def declares(self, name: str) -> bool:
        """Whether the author wrote the field, even with its default value."""
        return name in self.model_fields_set

    def to_mapping(self) -> dict[str, Any]:
        """Plain JSON with the declared fields only, which loads back to an equal model."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


@cache
def _list_fields(model: type[BaseModel]) -> frozenset[str]:
    """The model's keys that take a list of sections."""
    lists = {name: field for name, field in model.model_fields.items() if get_origin(field.annotation) is list}
    return frozenset(
        field.alias or name for name, field in lists.items() if hasattr(get_args(field.annotation)[0], "reshape")
    )


@cache
def field_names(model: type[BaseModel]) -> frozenset[str]:
    """The model's keys as a file spells them."""
    return frozenset(field.alias or name for name, field in model.model_fields.items())
