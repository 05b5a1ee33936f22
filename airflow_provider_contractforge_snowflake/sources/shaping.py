"""Applies a contract's shape. Only a flatten without a schema has to look at the data."""

from __future__ import annotations

from dataclasses import replace

from ..context import RunContext
from ..errors import SchemaError
from ..sql.quoting import quote_all
from ..sql.relation import Relation, select_from
from ..sql.schema import NO_COLLATION
from ..sql.shape import Shaper
from ..sql.shape_flatten import Flattener
from ..sql.types import DataType
from ..state.fingerprints import digest


def apply_shape(run: RunContext, relation: Relation) -> tuple[Relation, dict[str, list[list[str]]]]:
    """parse_json, zip_arrays, arrays, columns, then flatten. Also gives the keys that the flatten found."""
    shape = run.contract.effective_shape
    assert shape
    shaper = Shaper(relation)
    shaper.apply(shape, run.contract.schemas, run.fill_sql)
    if not shape.flatten.enabled:
        return shaper.relation, {}
    if None in shaper.relation.types.values():
        shaper.relation = shaper.relation.typed(run.session.describe(shaper.relation.sql))
    flattener, relation = Flattener(shaper, shape.flatten), shaper.relation
    if not flattener.undeclared:
        return flattener.flattened(relation), {}
    if run.source_kind.consumed:
        columns = quote_all(sorted({path[0] for path in flattener.undeclared}))
        raise SchemaError(f"A stream cannot be searched for keys to flatten: give {columns} a schema with parse_json.")
    # The keys must be those of the very rows that are loaded, so the source is read once, into a table.
    table = run.temporary_name("SHAPE")
    run.create_temporary(
        table, f"CREATE TEMPORARY TABLE {table} {NO_COLLATION} AS {select_from(relation.types, relation.scope())}"
    )
    key = digest([shape.flatten.separator, shape.flatten.max_depth, sorted(flattener.undeclared)])
    earlier = {tuple(path): DataType.parse(type_) for type_, *path in run.state.flattened.get(key, ())}
    flattener.learn(run.session.execute(flattener.keys_query(table)).rows, earlier)
    relation = flattener.flattened(replace(relation, sql=select_from(relation.types, table)))
    return relation, {key: [[str(type_), *path] for path, type_ in flattener.learned.items()]}
