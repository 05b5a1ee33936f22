"""The COPY of a pipe, and the file options that it can uphold."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import SchemaError
from .conversions import TEMPORAL
from .file_options import FileOptions
from .quoting import Names, Table, literal, quote, quote_all
from .types import Column

_UPHELD = """
    stage pattern partition_columns null_values by_name infer_schema type compression replace_invalid_characters
    delimiter record_delimiter quote escape escape_unenclosed_field encoding trim_space multi_line empty_as_null
    strip_outer_array strip_null_values allow_duplicate binary_as_text use_vectorized_scanner
"""
_PAYLOAD = "PAYLOAD"


def unfit_options(options: FileOptions, data_format: str) -> list[str]:
    """The options that a run applies in SQL of its own, or to a listing, and so a pipe cannot."""
    upheld = set(_UPHELD.split())
    # For CSV, Snowflake gives metadata only if it stops counting each file's columns.
    upheld |= set() if data_format == "csv" else {"metadata_columns"}
    # A pipe sees only the part of a file's path below its folder.
    upheld -= {"pattern"} if "/" in (options.pattern or "") else set()
    upheld |= {"header"} if options.header else set()
    defaults = FileOptions()
    names = [name for name, value in options if name not in upheld and value != getattr(defaults, name)]
    return ["columns" if name == "expressions" else name for name in names]


def pipe_copy(target: Table, columns: Sequence[Column], folder: str, data_format: str, options: FileOptions) -> str:
    """A file with any error is left out whole, so that it can be corrected and loaded later."""
    names = Names(column.name for column in columns)
    metadata = {names.find(name) or name: f"METADATA${kind.upper()}" for name, kind in options.metadata_columns.items()}
    file_format = options.format_clause(data_format, for_pipe=True)
    payload = names.find(_PAYLOAD)
    matching = []
    if data_format != "csv" and not options.by_name and (payload or options.by_name is False):
        if not payload or (options.by_name is None and len(columns) > 1 + len(metadata)):
            raise SchemaError(
                f"Say how a record meets the columns of {target.dotted}: source.options.by_name: true matches its "
                f"fields by name, and false puts it whole into the column {_PAYLOAD}, which must exist."
            )
        values = {payload: "$1", **metadata}
        lines = [
            f"COPY INTO {target} ({quote_all(values)})",
            f"FROM (SELECT {', '.join(values.values())} FROM {literal(folder)})",
        ]
    else:
        if data_format == "avro":
            _refuse_logical_types(target, [column for column in columns if column.name not in metadata])
        included = ", ".join(f"{quote(name)} = {value}" for name, value in metadata.items())
        lines = [f"COPY INTO {target}", f"FROM {literal(folder)}"]
        matching = ["MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE"]
        if included:
            matching.append(f"INCLUDE_METADATA = ({included})")
    lines += [f"PATTERN = {literal(f'(.*/)?({options.pattern})')}"] if options.pattern else []
    lines += [f"FILE_FORMAT = ({file_format})", *matching]
    return "\n".join([*lines, "ON_ERROR = SKIP_FILE TRUNCATECOLUMNS = FALSE"])


def _refuse_logical_types(target: Table, columns: Sequence[Column]) -> None:
    for column in columns:
        if column.type.family in TEMPORAL or (column.type.family == "NUMBER" and column.type.scale):
            raise SchemaError(
                f"Avro stores dates, times and decimals as counts and bytes, which a pipe cannot convert for the "
                f"column {column.name} of {target.dotted}. Load these files by runs, or keep each record whole with "
                "source.options.by_name: false."
            )
