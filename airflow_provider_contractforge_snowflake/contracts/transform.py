"""Column and row preparation."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from .base import AnyCase, Model, Names, OpenMap, Parts, Sql, Text
from .shape import Shape
from .vocabulary import as_names, fold


class Standardize(Model):
    normalize_whitespace: bool = False
    trim: bool = False
    lower: bool = False
    upper: bool = False
    empty_as_null: bool = False

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {str(fold(name)): True for name in as_names(data)} if isinstance(data, str | list) else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lower and self.upper:
            raise ValueError("lower and upper exclude each other")
        return self


class OrderBy(Model):
    column: Text
    direction: Annotated[Literal["asc", "desc"], AnyCase] = "desc"
    nulls: Annotated[Literal["first", "last"], AnyCase] | None = None

    @classmethod
    def reshape(cls, data: Any) -> Any:
        """Text must give its direction, since SQL's default is not this one's."""
        if not isinstance(data, str):
            return data
        if not (found := re.fullmatch(r'(?i)\s*("[^"]+"|[\w$]+)\s+(asc|desc)(?:\s+nulls\s+(first|last))?\s*', data)):
            raise ValueError("should be a column and then asc or desc")
        return dict(zip(("column", "direction", "nulls"), found.groups(), strict=True))


def _order_tag(value: Any) -> str:
    return "<sql>" if isinstance(value, str) else "<list>"


class Deduplicate(Model):
    keys: Names = Field(min_length=1)
    order_by: Annotated[
        Annotated[list[OrderBy], Field(min_length=1), Tag("<list>")] | Annotated[Text, Tag("<sql>")],
        Discriminator(_order_tag),
    ]

    @classmethod
    def reshape(cls, data: Any) -> Any:
        is_one = isinstance(data, dict) and isinstance(data.get("order_by"), dict)
        return data | {"order_by": [data["order_by"]]} if is_one else data


class CustomTransform(Model):
    name: Text | None = None
    description: str | None = None
    output: Text | None = None
    expected_columns: Names = []
    parameters: OpenMap = {}


class Transform(Model):
    shape: Shape | None = None
    cast: dict[Text, Text] = {}
    standardize: dict[Text, Standardize] = {}
    derive: dict[Text, Sql] = {}
    composite_keys: dict[Text, Annotated[Parts, Field(min_length=1)]] = {}
    deduplicate: Deduplicate | None = None
    custom: CustomTransform | None = None
