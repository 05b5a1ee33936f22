"""How nested values become columns and rows."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .base import AnyCase, Model, Names, Positive, Sql, Text, UpperCase, require_distinct


def default_alias(path: str) -> str:
    if re.fullmatch(r'"[^"]+"', path):
        return path
    return re.sub(r"[.\[]", "_", re.sub(r'["\]]', "", path))


class ParseJson(Model):
    column: Text
    schema_: Text | None = Field(None, alias="schema")
    schema_ref: Text | None = None
    alias: Text | None = None
    drop_source: bool = False
    cast_input: Annotated[Literal["STRING"], UpperCase] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.schema_) == bool(self.schema_ref):
            raise ValueError("needs either schema or schema_ref")
        if "." in self.column and (self.drop_source or not self.alias):
            raise ValueError("a dotted path needs an alias and cannot use drop_source")
        return self

    @property
    def output(self) -> str:
        return self.alias or self.column

    def schema_text(self, named: Mapping[str, str]) -> str:
        return named[self.schema_ref] if self.schema_ref else self.schema_ or ""


class ZipArrays(Model):
    alias: Text
    columns: dict[Text, Text] = Field(min_length=2)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_distinct(self.columns.values())
        return self


class ArrayStep(Model):
    path: Text
    mode: Annotated[Literal["keep", "to_json", "size", "first", "explode", "explode_outer"], AnyCase] = "keep"
    alias: Text | None = None
    allow_cartesian: bool = False

    @property
    def output(self) -> str:
        return self.alias or default_alias(self.path)

    @property
    def explodes(self) -> bool:
        return self.mode in ("explode", "explode_outer")


class ShapeColumn(Model):
    alias: Text | None = None
    cast: Text | None = None
    expression: Sql | None = None

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {"alias": data} if data is None or isinstance(data, str) else data

    def output(self, path: str) -> str:
        return self.alias or default_alias(path)


class Flatten(Model):
    enabled: bool = False
    separator: Text = "_"
    include: Names = []
    exclude: Names = []
    max_depth: Annotated[Positive, Field(le=32)] = 10

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {"enabled": data} if isinstance(data, bool | str) else data


class Shape(Model):
    parse_json: list[ParseJson] = []
    zip_arrays: list[ZipArrays] = []
    arrays: list[ArrayStep] = []
    columns: dict[Text, ShapeColumn] = {}
    flatten: Flatten = Field(default_factory=Flatten)
    allow_cardinality_change_on_bronze: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_distinct(step.output for step in self.parse_json)
        require_distinct(step.alias for step in self.zip_arrays)
        require_distinct(step.output for step in self.array_steps)
        require_distinct(column.output(path) for path, column in self.columns.items())
        return self

    @property
    def array_steps(self) -> list[ArrayStep]:
        """The entries of `arrays` that do something."""
        return [step for step in self.arrays if step.mode != "keep"]
