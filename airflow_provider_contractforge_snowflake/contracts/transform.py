"""Column and row preparation."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from .base import AnyCase, Model, Names, OpenMap, Sql, Text
from .shape import Shape


class Standardize(Model):
    normalize_whitespace: bool = False
    trim: bool = False
    lower: bool = False
    upper: bool = False
    empty_as_null: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lower and self.upper:
            raise ValueError("lower and upper exclude each other")
        return self


class OrderBy(Model):
    column: Text
    direction: Annotated[Literal["asc", "desc"], AnyCase] = "desc"
    nulls: Annotated[Literal["first", "last"], AnyCase] | None = None


def _order_tag(value: Any) -> str:
    return "<sql>" if isinstance(value, str) else "<list>"


class Deduplicate(Model):
    keys: Names = Field(min_length=1)
    order_by: Annotated[
        Annotated[list[OrderBy], Field(min_length=1), Tag("<list>")] | Annotated[Text, Tag("<sql>")],
        Discriminator(_order_tag),
    ]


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
    composite_keys: dict[Text, Annotated[Names, Field(min_length=1)]] = {}
    deduplicate: Deduplicate | None = None
    custom: CustomTransform | None = None
