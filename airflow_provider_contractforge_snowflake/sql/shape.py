"""The shape's steps before `flatten`: parse_json, zip_arrays, arrays and columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from ..contracts.shape import ArrayStep, ParseJson, Shape, ShapeColumn, ZipArrays
from ..errors import ContractError, SchemaError
from .fragments import embed, is_volatile
from .quoting import literal, new_name, quote
from .relation import HIDDEN_PREFIX, INTEGER, TEXT, Relation
from .shape_types import ARRAY, VARIANT, ArrayOf, Nested, Struct, parse_schema
from .shape_values import Typed, Value, replace_paths, split_path
from .types import SEMI_STRUCTURED, DataType

# MAP is how Snowflake reports one of its structured types.
NESTING = (*SEMI_STRUCTURED, "MAP")
_HELPER = f"{HIDDEN_PREFIX}SHAPE"


class Shaper:
    """Takes a relation through the steps. `schemas` holds the declared type of each nested column that has one."""

    def __init__(self, relation: Relation) -> None:
        self.relation = relation
        self.schemas: dict[str, Nested] = {}

    def apply(self, shape: Shape, named_schemas: Mapping[str, str], fill: Callable[[str], str]) -> None:
        for parse in shape.parse_json:
            self._parse(parse, parse_schema(parse.schema_text(named_schemas)))
        for pairing in shape.zip_arrays:
            self._zip(pairing)
        self._arrays(shape.arrays)
        if shape.columns:
            self._project(shape.columns, fill)
        else:
            made = [step.alias for step in shape.zip_arrays] + [step.output for step in shape.array_steps]
            fed = {step.path.upper() for step in shape.array_steps if step.path.upper() != step.output.upper()}
            self._drop(self.relation.resolve(name, "The shape") for name in made if name.upper() in fed)

    def column(self, name: str) -> Value:
        """A nested column, by its exact name."""
        type_ = self.relation.types[name]
        if type_ and type_.family not in NESTING:
            raise SchemaError(f"The shape looks inside {name}, which is {type_}. JSON text needs parse_json first.")
        return Value(quote(name) if type_ == VARIANT else f"TO_VARIANT({quote(name)})", name, self.schemas.get(name))

    def _value(self, path: str) -> Value:
        root, *steps = [path] if self.relation.lookup.find(path) else split_path(path)
        value = self.column(self.relation.resolve(str(root), "The shape"))
        for step in steps:
            value = value.step(step)
        return value

    def _output(self, alias: str, path: str | None = None) -> str:
        """The name of a step's result. It may replace the column that the step reads, and no other."""
        taken = self.relation.lookup.find(alias)
        if taken and taken != (path and self.relation.lookup.find(path)):
            raise SchemaError(f"The shape would overwrite the column {taken}: give the step another alias.")
        return taken or column_name(alias)

    def _helpers(self, *expressions: Typed) -> list[str]:
        """Name what the next SELECT uses several times."""
        named = {f"{_HELPER}{index}": expression for index, expression in enumerate(expressions)}
        self.relation = self.relation.extend(named)
        return list(named)

    def _set(self, name: str, column: Typed, schema: Nested = None) -> None:
        """Add or replace a column, and let go of the helpers."""
        kept = {key: type_ for key, type_ in self.relation.types.items() if not key.startswith(_HELPER)}
        relation = replace(self.relation, types=kept).extend({name: column})
        self.relation = replace(relation, volatile=relation.volatile.intersection(relation.types))
        self.schemas[name] = schema

    def _drop(self, names: Iterable[str]) -> None:
        if gone := set(names):
            relation = self.relation
            self.relation = relation.project(
                {n: (quote(n), relation.types[n]) for n in relation.names if n not in gone}
            )

    def _parse(self, step: ParseJson, schema: Nested) -> None:
        name, source = self._output(step.output, step.column), self.relation.lookup.find(step.column)
        type_ = self.relation.types[source] if source else None
        if source is None:
            text = self._value(step.column).cast(TEXT)[0]
        elif type_ and type_.family == "VARCHAR":
            text = quote(source)
        elif not step.cast_input:
            raise SchemaError(f"parse_json reads text, and {source} is {type_}: add cast_input: STRING.")
        elif type_ and type_.family == "BINARY":
            text = f"TO_VARCHAR({quote(source)}, 'UTF-8')"
        else:
            text = f"CAST({quote(source)} AS VARCHAR)"
        (parsed,) = self._helpers((f"PARSE_JSON({text})", VARIANT))
        self._set(name, Value(parsed, step.output, schema).read(), schema)
        self._drop([source] if step.drop_source and source and source != name else [])

    def _zip(self, step: ZipArrays) -> None:
        """ARRAYS_ZIP would give NULL for one NULL array, losing the others, and one item for empty arrays."""
        name, values = self._output(step.alias), [self._value(path) for path in step.columns]
        arrays = self._helpers(*((value.array(), ARRAY) for value in values))
        fields = list(step.columns.values())
        longest = ", ".join(f"COALESCE(ARRAY_SIZE({array}), 0)" for array in arrays)
        pairs = ", ".join(f"{literal(key)}, GET({array}, __CF_I)" for key, array in zip(fields, arrays, strict=True))
        zipped = (
            f"TRANSFORM(ARRAY_GENERATE_RANGE(0, GREATEST({longest})), "
            f"__CF_I INT -> OBJECT_CONSTRUCT_KEEP_NULL({pairs}))"
        )
        item = Struct({key: value.item for key, value in zip(fields, values, strict=True)})
        self._set(name, (f"IFF(COALESCE({', '.join(arrays)}) IS NULL, NULL, {zipped})", ARRAY), ArrayOf(item))

    def _arrays(self, steps: list[ArrayStep]) -> None:
        pending = list(steps)
        while pending:
            step = next((step for step in pending if not self._waits(step, pending)), None)
            if step is None:
                raise ContractError(f"The array steps on {', '.join(s.path for s in pending)} each wait for another.")
            pending.remove(step)
            self._array(step, self._value(step.path))

    def _waits(self, step: ArrayStep, pending: list[ArrayStep]) -> bool:
        """Whether a step reads what another has yet to make: a new column, or the items that replace an array."""
        if self.relation.lookup.find(step.path):
            return False
        root = str(split_path(step.path)[0]).upper()
        return any(other.mode != "keep" and other.output.upper() == root for other in pending if other is not step)

    def _array(self, step: ArrayStep, value: Value) -> None:
        if step.mode == "keep":
            return
        name = self._output(step.output, step.path)
        if step.mode == "to_json":
            self._set(name, (value.checked(f"TO_JSON(STRIP_NULL_VALUE({value.sql}))"), TEXT))
        elif step.mode == "size":
            self._set(name, (f"CAST(ARRAY_SIZE({value.array()}) AS {INTEGER})", INTEGER))
        else:
            item = value.step(0) if step.mode == "first" else self._explode(value, outer=step.mode == "explode_outer")
            self._set(name, item.read(), item.type)

    def _explode(self, value: Value, *, outer: bool) -> Value:
        items = value.array()
        if value.type is None:
            # FLATTEN skips the SQL NULLs that an array built in SQL can hold, but not JSON nulls.
            items = f"TRANSFORM({items}, __CF_ITEM VARIANT -> COALESCE(__CF_ITEM, PARSE_JSON('null')))"
        (helper,) = self._helpers((items, ARRAY))
        relation = self.relation
        # Qualified, because FLATTEN has columns of its own with everyday names.
        kept = "".join(f"__CF_ROW.{quote(name)}, " for name in relation.types if name != helper)
        self.relation = replace(
            relation,
            sql=f"SELECT {kept}__CF_ITEMS.VALUE AS {helper} FROM (\n{relation.sql}\n) AS __CF_ROW, "
            f"LATERAL FLATTEN(INPUT => __CF_ROW.{helper}, OUTER => {literal(outer)}) AS __CF_ITEMS",
        )
        return Value(helper, f"{value.path}[]", value.item)

    def _project(self, columns: Mapping[str, ShapeColumn], fill: Callable[[str], str]) -> None:
        chosen: dict[str, Typed] = {}
        schemas: dict[str, Nested] = {}
        fragments, volatile = [], set()
        for path, column in columns.items():
            source = None if column.expression else self.relation.lookup.find(path)
            name = source if source and not column.alias else column_name(column.output(path))
            if name.upper() in map(str.upper, chosen):
                raise SchemaError(f"The shape's columns give the name {name} twice: change one alias.")
            cast = DataType.parse(column.cast) if column.cast else None
            type_ = self.relation.types[source] if source else None
            if column.expression:
                fragments.append(replace_paths(fill(column.expression), self._read_in_sql))
                volatile |= {name} if is_volatile(column.expression) else set()
                chosen[name] = _cast(embed(fragments[-1]), None, cast)
            elif source and not (cast and type_ == VARIANT):
                chosen[name], schemas[name] = _cast(quote(source), type_, cast), self.schemas.get(source)
            else:
                value = self._value(path)
                chosen[name], schemas[name] = value.cast(cast) if cast else value.read(), value.type
        relation = self.relation.project(chosen, *fragments)
        self.relation, self.schemas = replace(relation, volatile=relation.volatile | volatile), schemas

    def _read_in_sql(self, path: str) -> str | None:
        root = self.relation.lookup.find(str(split_path(path)[0]))
        type_ = self.relation.types[root] if root else None
        return self._value(path).read()[0] if type_ and type_.family in NESTING else None


def _cast(sql: str, type_: DataType | None, cast: DataType | None) -> Typed:
    return (f"CAST({sql} AS {cast})", cast) if cast else (sql, type_)


def column_name(declared: str) -> str:
    """The exact name of a column that is named by the contract or after a key in the data."""
    name = new_name(declared)
    if name.startswith(HIDDEN_PREFIX):
        raise SchemaError(f"The column name {name} has a reserved prefix.")
    return name
