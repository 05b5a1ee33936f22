"""Selection, shape and transforms, and the SQL that a contract holds anywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...contracts import Contract, Environment
from ...contracts.quality import SqlRule
from ...contracts.shape import ArrayStep, Shape
from ...errors import ContractError
from ...sql.fragments import check_fragment, check_query, sort_keys
from ...sql.shape_types import parse_schema
from ...sql.types import DataType
from ..capability import REVIEW, SUPPORTED, UNSUPPORTED, WARNING, Capability, Hits

_SHAPE = "{shape,transform.shape}"
# A field, its text, and what raises if the text is invalid.
_Check = tuple[str, str | None, Callable[[str], object]]


def _sql_fields(contract: Contract) -> Iterator[_Check]:
    if contract.source.kind == "sql":
        yield "source.query", contract.source.query, check_query
    if isinstance(columns := contract.source.options.get("columns"), dict):
        for name, sql in columns.items():
            yield f"source.options.columns.{name}", str(sql), check_fragment
    yield "filter_expression", contract.filter_expression, check_fragment
    yield "scd2_apply_as_deletes", contract.scd2_apply_as_deletes, check_fragment
    for index, sql in enumerate(contract.snowflake.cluster_by or ()):
        yield f"extensions.snowflake.cluster_by[{index}]", sql, check_fragment
    yield "extensions.snowflake.delete_when", contract.snowflake.delete_when, check_fragment
    for name, sql in contract.transform.derive.items():
        yield f"transform.derive.{name}", sql, check_fragment
    if (deduplicate := contract.transform.deduplicate) and isinstance(deduplicate.order_by, str):
        yield "transform.deduplicate.order_by", deduplicate.order_by, sort_keys
    for path, column in contract.effective_shape.columns.items() if contract.effective_shape else ():
        yield f"{contract.shape_field}.columns.{path}.expression", column.expression, check_fragment
    for index, expression in enumerate(contract.quality_rules.expressions):
        yield f"quality_rules.expressions[{index}].expression", expression.expression, check_fragment
    for name, rule in contract.quality_rules.custom.items():
        if isinstance(rule, SqlRule):
            yield f"quality_rules.custom.{name}.sql", rule.sql, check_query


def _type_fields(contract: Contract) -> Iterator[_Check]:
    for name, type_ in contract.transform.cast.items():
        yield f"transform.cast.{name}", type_, DataType.parse
    shape, field = contract.effective_shape or Shape(), contract.shape_field
    for path, column in shape.columns.items():
        yield f"{field}.columns.{path}.cast", column.cast, DataType.parse
    for index, step in enumerate(shape.parse_json):
        place = f"schemas.{step.schema_ref}" if step.schema_ref else f"{field}.parse_json[{index}].schema"
        yield place, step.schema_text(contract.schemas), parse_schema


def _failures(checks: Iterator[_Check]) -> Hits:
    for field, text, check in checks:
        try:
            if text is not None:
                check(text)
        except ContractError as error:
            yield field, f"Here {error}."


def _stream_needs_keys(contract: Contract, _: Environment) -> Hits:
    shape = contract.effective_shape
    if contract.source.kind != "stream" or not shape or not shape.flatten.enabled:
        return
    declared = {step.output.upper() for step in shape.parse_json}

    def is_declared(path: str) -> bool:
        return path.partition(".")[0].upper() in declared

    for _round in range(len(shape.arrays) + 1):
        declared |= {step.alias.upper() for step in shape.zip_arrays if all(map(is_declared, step.columns))}
        declared |= {step.output.upper() for step in shape.array_steps if is_declared(step.path)}
    if shape.columns:
        columns = shape.columns.items()
        declared = {
            column.output(path).upper() for path, column in columns if is_declared(path) and not column.expression
        }
    if not shape.flatten.include or not all(map(is_declared, shape.flatten.include)):
        yield f"{contract.shape_field}.flatten", ""


def _explodes(contract: Contract) -> list[tuple[str, ArrayStep]]:
    arrays = contract.effective_shape.arrays if contract.effective_shape else []
    return [(f"{contract.shape_field}.arrays[{index}]", step) for index, step in enumerate(arrays) if step.explodes]


def _explodes_on_bronze(contract: Contract, _: Environment) -> Hits:
    shape = contract.effective_shape
    if shape and contract.layer.lower() == "bronze" and not shape.allow_cardinality_change_on_bronze:
        yield from ((field, "") for field, _ in _explodes(contract))


def _cartesian_explodes(contract: Contract, _: Environment) -> Hits:
    explodes = _explodes(contract)
    aliases = {step.output.lower() for _, step in explodes}
    # An array that is itself the element of another explode multiplies nothing.
    parents = [
        step.path.lower()
        if step.path.lower() in aliases - {step.output.lower()}
        else step.path.lower().rpartition(".")[0]
        for _, step in explodes
    ]
    for (field, step), parent in zip(explodes, parents, strict=True):
        if parents.count(parent) > 1 and not step.allow_cartesian:
            yield field, ""


def _nested_shape(contract: Contract, _: Environment) -> Hits:
    shape = contract.effective_shape
    if shape and (shape.parse_json or shape.zip_arrays or shape.arrays or shape.flatten.enabled):
        yield contract.shape_field, ""


def _idle_shape_settings(contract: Contract, _: Environment) -> Hits:
    shape = contract.effective_shape
    if contract.shape and contract.transform.shape:
        yield "transform.shape", "The root `shape` replaces it."
    if shape and not shape.flatten.enabled and shape.flatten.model_fields_set - {"enabled"}:
        yield f"{contract.shape_field}.flatten", "It needs `enabled: true`."
    for index, step in enumerate(shape.arrays if shape else ()):
        if step.alias and step.mode == "keep":
            yield f"{contract.shape_field}.arrays[{index}].alias", "The mode `keep` makes no column."
        if step.allow_cartesian and not step.explodes:
            yield f"{contract.shape_field}.arrays[{index}].allow_cartesian", "The step does not explode."
    used = {step.schema_ref for step in shape.parse_json} if shape else set()
    for name in sorted(contract.schemas.keys() - used):
        yield f"schemas.{name}", "No `schema_ref` names it."


ROWS = (
    Capability(
        "SELECTION",
        SUPPORTED,
        "select_columns column_mapping filter_expression",
        "Columns are chosen and renamed first. The filter sees derived columns.",
    ),
    Capability(
        "STANDARDIZE",
        SUPPORTED,
        "transform.standardize.*.{normalize_whitespace,trim,lower,upper,empty_as_null} transform.composite_keys",
        "Text is cleaned, and keys are joined, in SQL.",
    ),
    Capability(
        "CAST",
        WARNING,
        "transform.cast",
        "A value that cannot be cast fails the run. To let it through as NULL, derive the column with `TRY_CAST`.",
    ),
    Capability("DERIVE", WARNING, "transform.derive", "Derived columns must be written in Snowflake's dialect."),
    Capability(
        "DEDUPLICATE",
        WARNING,
        "transform.deduplicate.{keys,order_by} transform.deduplicate.order_by.*.{column,direction,nulls}",
        "The first row of each key is kept, with NULLs last unless declared. Order by enough columns to settle ties.",
    ),
    Capability(
        "SHAPE_COLUMNS",
        WARNING,
        f"{_SHAPE}.columns.*.{{alias,cast,expression}}",
        "`columns` is a projection: list every column to keep.",
    ),
    Capability(
        "SHAPE",
        SUPPORTED,
        f"schemas {_SHAPE}.allow_cardinality_change_on_bronze {_SHAPE}.zip_arrays.*.{{alias,columns}} "
        f"{_SHAPE}.parse_json.*.{{column,schema,schema_ref,alias,drop_source,cast_input}} "
        f"{_SHAPE}.arrays.*.{{path,mode,alias,allow_cartesian}} "
        f"{_SHAPE}.flatten.{{enabled,separator,include,exclude,max_depth}}",
        "Nested values are parsed, zipped, exploded and flattened in SQL, once `NESTED_SHAPE` is reviewed.",
    ),
    Capability(
        "NESTED_SHAPE",
        REVIEW,
        f"{_SHAPE}.{{parse_json,zip_arrays,arrays,flatten}}",
        "Malformed JSON, or a value that contradicts its schema, fails the run, and an explode changes the number of "
        "rows. Check the result on a sample.",
        find=_nested_shape,
    ),
    Capability(
        "EXPLODE_ON_BRONZE",
        UNSUPPORTED,
        f"{_SHAPE}.arrays",
        "A bronze table keeps one row for each source row. Set another `layer`, or "
        "`allow_cardinality_change_on_bronze: true` on the shape.",
        find=_explodes_on_bronze,
    ),
    Capability(
        "CARTESIAN_EXPLODE",
        UNSUPPORTED,
        f"{_SHAPE}.arrays",
        "Exploding two arrays under one parent gives every pair of their items. Use `zip_arrays`, or set "
        "`allow_cartesian: true` on each.",
        find=_cartesian_explodes,
    ),
    Capability(
        "CUSTOM_TRANSFORM",
        UNSUPPORTED,
        "transform.custom",
        "Code outside the contract is not run. Run it in a task before this one, or write it as a `sql` source.",
    ),
    Capability(
        "INVALID_SQL",
        UNSUPPORTED,
        "source.query filter_expression transform.derive quality_rules.expressions",
        "Each SQL field holds exactly one expression or one query.",
        find=lambda contract, _: _failures(_sql_fields(contract)),
    ),
    Capability(
        "INVALID_TYPE",
        UNSUPPORTED,
        f"transform.cast schemas {_SHAPE}.{{parse_json,columns}}",
        "Write a type as Snowflake or Spark spells it, and a schema as `STRUCT<id: BIGINT, tags: ARRAY<STRING>>`.",
        find=lambda contract, _: _failures(_type_fields(contract)),
    ),
    Capability(
        "STREAM_FLATTEN",
        UNSUPPORTED,
        f"{_SHAPE}.flatten",
        "A stream is read inside the write's transaction, too late to look for keys. Give each object a schema with "
        "`parse_json`, and list it in `flatten.include`.",
        find=_stream_needs_keys,
    ),
    Capability(
        "FIELD_HAS_NO_EFFECT",
        WARNING,
        f"schemas transform.shape {_SHAPE}.flatten",
        "The shape does not use this. Complete it, or remove it.",
        find=_idle_shape_settings,
    ),
)
