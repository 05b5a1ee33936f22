"""`flatten`: a column for each key of an object, from its schema or else from the data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..contracts.shape import Flatten
from ..errors import SchemaError
from .conditions import none_of
from .quoting import literal, quote, unquote
from .relation import Relation
from .shape import NESTING, Shaper, column_name
from .shape_types import MAX_DIGITS, OBJECT, VARIANT, Seen, Struct
from .shape_values import Typed, Value, split_path
from .types import DataType

MAX_COLUMNS = 2000
_FLOAT_DIGITS = 15
_KINDS = {"BOOLEAN": "boolean", "VARCHAR": "string", "OBJECT": "object", "ARRAY": "array"}
_KINDS |= dict.fromkeys(("INTEGER", "DECIMAL", "DOUBLE"), "number")

Path = tuple[str, ...]


@dataclass
class _Key:
    """A key found in the data. `earlier` is the type that its column had in the last run."""

    seen: Seen = field(default_factory=Seen)
    children: dict[str, _Key] = field(default_factory=dict)
    earlier: DataType | None = None

    def at(self, path: Iterable[str]) -> _Key:
        key = self
        for name in path:
            key = key.children.setdefault(name, _Key())
        return key


class Flattener:
    """If there are `undeclared` values, give `learn` the rows of `keys_query` before calling `flattened`."""

    def __init__(self, shaper: Shaper, settings: Flatten) -> None:
        relation = self._relation = shaper.relation
        self._settings = settings
        self._excluded = [self._exclusion(path) for path in settings.exclude]
        included = relation.resolve_all(settings.include, "flatten.include")
        nested = [name for name in relation.names if relation.type_of(name).family in set(NESTING) - {"ARRAY"}]
        self._roots = {name: shaper.column(name) for name in included or nested}
        self._found = _Key()
        # The column types that came from the data, for the next run to keep.
        self.learned: dict[Path, DataType] = {}
        self.undeclared = {
            path: value
            for name, root in self._roots.items()
            for path, value in self._declared((name,), root)
            if value.type is None and len(path) <= settings.max_depth
        }

    def _exclusion(self, path: str) -> Path:
        root, *keys = map(str, [path] if self._relation.lookup.find(path) else split_path(path))
        return self._relation.resolve(root, "flatten.exclude").upper(), *(unquote(key).upper() for key in keys)

    def _is_excluded(self, path: Path) -> bool:
        return tuple(map(str.upper, path)) in self._excluded

    def _declared(self, path: Path, value: Value) -> Iterator[tuple[Path, Value]]:
        """The values at which schemas end."""
        if self._is_excluded(path):
            return
        if not isinstance(value.type, Struct) or len(path) > self._settings.max_depth:
            yield path, value
            return
        above = tuple(map(str.upper, path))
        known = [*map(str.upper, value.type.fields), *(other[-1] for other in self._excluded if other[:-1] == above)]
        others = (
            f"FILTER(OBJECT_KEYS(AS_OBJECT({value.sql})), "
            f"__CF_KEY VARCHAR -> UPPER(__CF_KEY) NOT IN ({', '.join(map(literal, known))}))"
        )
        advice = "has keys that neither its schema nor flatten.exclude names:"
        # One column carries the check: on each, the statement would grow with the square of the fields.
        carrier = value.unless(f"ARRAY_SIZE({others}) > 0", advice, f"TO_JSON({others})")
        for key in value.type.fields:
            for below in self._declared((*path, key), carrier.field(key, exactly=False)):
                yield below
                carrier = value

    def keys_query(self, source: object) -> str:
        """Each distinct way down through the objects, with the type of the value at its end and that value's digits."""
        depth = self._settings.max_depth + 1 - min(map(len, self.undeclared))
        roots = ", ".join(f"'{index}', {value.sql}" for index, value in enumerate(self.undeclared.values()))
        inputs = ["__CF_ROOTS", *(f"AS_OBJECT(F{level}.VALUE)" for level in range(depth))]
        levels = range(len(inputs))
        joins = "".join(f", LATERAL FLATTEN(INPUT => {sql}, OUTER => TRUE) AS F{n}" for n, sql in enumerate(inputs))
        ends = (
            f"SELECT {', '.join(f'F{n}.KEY AS K{n}' for n in levels)}, "
            f"COALESCE({', '.join(f'F{n}.VALUE' for n in reversed(levels))}) AS V "
            f"FROM (SELECT OBJECT_CONSTRUCT({roots}) AS __CF_ROOTS FROM {source}) AS R{joins}"
        )
        keys = ", ".join(f"K{level}" for level in levels)
        digits = "IFF(TYPEOF(V) IN ('INTEGER', 'DECIMAL'), LTRIM(CAST(V AS VARCHAR), '-'), '')"
        return (
            f"SELECT {keys}, TYPEOF(V), MAX(LENGTH(SPLIT_PART({digits}, '.', 1))), "
            f"MAX(LENGTH(SPLIT_PART({digits}, '.', 2))) FROM ({ends}) WHERE K0 IS NOT NULL "
            f"AND {none_of(self._excluded_rows(depth))} GROUP BY {keys}, TYPEOF(V) LIMIT {4 * MAX_COLUMNS}"
        )

    def _excluded_rows(self, depth: int) -> Iterator[str]:
        """Left out in the warehouse, because an object whose keys are ids would pass any limit."""
        for index, path in enumerate(self.undeclared):
            for other in self._excluded:
                if other[: len(path)] == tuple(map(str.upper, path)) and len(below := other[len(path) :]) <= depth:
                    same = [f"COALESCE(UPPER(K{n}), '') = {literal(key)}" for n, key in enumerate(below, 1)]
                    yield f"(K0 = '{index}' AND {' AND '.join(same)})"

    def learn(self, rows: Sequence[Sequence[Any]], earlier: Mapping[Path, DataType]) -> None:
        """Earlier keys keep their columns, so that an upsert clears a value whose key is gone."""
        if len(rows) == 4 * MAX_COLUMNS:
            raise _too_wide()
        roots = list(self.undeclared)
        for root, *keys, kind, whole, scale in rows:
            path = (*roots[int(root)], *(key for key in keys if key is not None))
            if "" in path:
                raise SchemaError(f"flatten cannot name a column after the empty key in {'.'.join(path)}: exclude it.")
            seen = self._found.at(path[: self._settings.max_depth + 1]).seen
            if len(path) > self._settings.max_depth + 1:
                seen.kinds.add("object")
            elif kind != "NULL_VALUE":
                # A DOUBLE fits no NUMBER.
                digits = MAX_DIGITS + 1 if kind == "DOUBLE" else int(whole)
                seen.add(Seen({_KINDS.get(kind, "other")}, digits, int(scale), whole + scale <= _FLOAT_DIGITS))
        for path, type_ in earlier.items():
            self._found.at(path).earlier = type_

    def _discovered(self, path: Path, value: Value) -> Iterator[tuple[Path, Value]]:
        key = self._found.at(path)
        children = sorted(key.children) if len(path) <= self._settings.max_depth else []
        seen = replace(key.seen, kinds=key.seen.kinds - {"object"}) if children else key.seen
        if not children or seen.kinds or key.earlier:
            # Where a key is an object in some rows only, its other values get a column beside the object's.
            sql = f"IFF(TYPEOF({value.sql}) = '{OBJECT}', NULL, {value.sql})" if children else value.sql
            self.learned[path] = seen.column_type(key.earlier) if len(path) > 1 else VARIANT
            yield path, replace(value, sql=sql, type=self.learned[path])
        for name in children:
            if not self._is_excluded((*path, name)):
                child = replace(value.field(name, exactly=True), faults=value.faults)
                yield from self._discovered((*path, name), child)

    def _columns(self, name: str) -> Iterator[tuple[Path, Typed]]:
        same = (quote(name), self._relation.types[name])
        if name not in self._roots and not self._is_excluded((name,)):
            yield (name,), same
        for path, value in self._declared((name,), self._roots[name]) if name in self._roots else ():
            for end, leaf in self._discovered(path, value) if path in self.undeclared else [(path, value)]:
                yield end, same if leaf.sql == self._roots[name].sql else leaf.read()

    def flattened(self, relation: Relation) -> Relation:
        """`relation` is the shaper's, or a table that holds its rows."""
        columns: dict[str, Typed] = {}
        origins: dict[str, Path] = {}
        for path, column in (entry for name in relation.names for entry in self._columns(name)):
            name = column_name(self._settings.separator.join(path)) if len(path) > 1 else path[0]
            other = origins.setdefault(name.upper(), path)
            if other != path and len(other) + len(path) > 2:
                raise SchemaError(
                    f"flatten would give both {'.'.join(other)} and {'.'.join(path)} the name {name}. Choose another "
                    "separator, rename the column with column_mapping, or exclude one."
                )
            columns[name] = column
        if len(columns) > MAX_COLUMNS:
            raise _too_wide()
        if not columns:
            raise SchemaError("flatten.exclude leaves no column.")
        return relation.project(columns)


def _too_wide() -> SchemaError:
    return SchemaError(
        f"flatten finds more than {MAX_COLUMNS} keys. Keep objects whose keys are data whole, with flatten.include or "
        "max_depth, or leave them out with flatten.exclude."
    )
