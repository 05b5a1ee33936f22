"""A call of a function, and the table of the functions that are translated here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from sqlglot import exp

from .. import datatypes as t
from .. import errors
from .arithmetic import numeric
from .scope import Scope
from .values import Expr, let

if TYPE_CHECKING:
    from .compiler import Compiler

Translation = Callable[["Call"], Expr]
F = TypeVar("F", bound=Translation)
FUNCTIONS: dict[str, Translation] = {}
AGGREGATES: set[str] = set()
_KINDS = {"t": t.TEXT, "i": t.COUNT, "n": t.NUMBER, "f": t.FLOAT}


def function(names: str, *, aggregate: bool = False) -> Callable[[F], F]:
    """Register the translation of the functions with these space-separated names."""

    def register(translation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(names.split(), translation))
        if aggregate:
            AGGREGATES.update(names.split())
        return translation

    return register


def direct(names: str, template: str, kinds: str, result: t.Type) -> None:
    """Register functions that are one DuckDB expression over arguments of these kinds: see ``_KINDS``."""

    @function(names)
    def translate(call: Call) -> Expr:
        operands = [call.cast(index, _KINDS[kinds[index]]) for index in call.expect(len(kinds), len(kinds))]
        repeats = any(template.count(f"{{{index}}}") > 1 for index in range(len(kinds)))
        sql = let(template.format, *operands) if repeats else f"({template.format(*operands)})"
        return Expr(f"{sql}::{result.storage}", result)


@dataclass
class Call:
    """A function's name in upper case, its arguments, and the clauses around an aggregate as DuckDB SQL."""

    compiler: Compiler
    scope: Scope
    name: str
    nodes: list[exp.Expr]
    distinct: bool = False
    order: str = ""
    over: str = ""
    nulls: str = ""
    within: exp.Expr | None = None
    _values: dict[int, Expr] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: int) -> Expr:
        if index not in self._values:
            self._values[index] = self.compiler.expression(self.node(index), self.scope)
        return self._values[index]

    @property
    def seen(self) -> list[t.Type]:
        """The types of the arguments that have been translated."""
        return [value.type for value in (*self._values.values(), *vars(self).get("args", ()))]

    def expect(self, least: int, most: int) -> range:
        """The positions of the arguments, of which there must be this many."""
        if len(self) > most:
            raise errors.unsupported(f"{self.name} with {len(self)} arguments")
        if least:
            self.node(least - 1)
        return range(len(self))

    def name_arguments(self, *names: str) -> None:
        """Put arguments written ``NAME => value`` in their places."""
        if keywords := self.keywords():
            if set(keywords) != set(names[: len(self)]):
                raise errors.unsupported(f"{self.name} with these named arguments")
            self.nodes = [keywords[name] for name in names[: len(self)]]

    def node(self, index: int) -> exp.Expr:
        if index >= len(self.nodes):
            raise errors.compilation(938, f"not enough arguments for function [{self.name}], got {len(self)}", "22023")
        return self.nodes[index]

    @cached_property
    def args(self) -> list[Expr]:
        """Every argument, with ``*`` expanded."""
        return [value for node in self.nodes for _, value in self.compiler.expand(node, self.scope, named=False)]

    def cast(self, index: int, kind: t.Type) -> str:
        value = self[index]
        if value.type.kind in {"BINARY", "DECFLOAT"} and kind.kind in {"NUMBER", "FLOAT"}:
            raise errors.unsupported(f"{self.name} of a {value.type.kind}")
        return self.compiler.cast(value, kind).sql

    def text(self, index: int) -> str:
        return self.compiler.text(self[index]).sql

    def integer(self, index: int) -> str:
        return self.cast(index, t.COUNT)

    def number(self, index: int) -> Expr:
        return numeric(self.compiler, self[index])

    def constant(self, index: int, default: Any = None) -> Any:
        """An argument that must be a constant, or ``default`` if it is absent."""
        if index >= len(self) and default is not None:
            return default
        if self.node(index).find(exp.Column) and self[index].value is None:
            raise errors.unsupported(f"{self.name} with a column as argument {index + 1}")
        return self.compiler.evaluate(self[index])

    def keywords(self) -> dict[str, exp.Expr]:
        """The arguments written ``NAME => value``."""
        return {node.this.name.upper(): node.expression for node in self.nodes if isinstance(node, exp.Kwarg)}

    def options(self, *skipped: str) -> dict[str, Any]:
        """The Python values of the arguments written ``NAME => constant``."""
        nodes = {name: node for name, node in self.keywords().items() if name not in skipped}
        return {
            name: self.compiler.evaluate(self.compiler.expression(node, self.scope)) for name, node in nodes.items()
        }

    def aggregate(self, name: str, arguments: str, where: str = "") -> str:
        """A DuckDB aggregate or window function, with this call's DISTINCT, WITHIN GROUP and OVER."""
        inner = f"{'DISTINCT ' * self.distinct}{arguments}{self.order}{self.nulls}"
        return f"({name}({inner}){f' FILTER (WHERE {where})' if where else ''}{self.over})"
