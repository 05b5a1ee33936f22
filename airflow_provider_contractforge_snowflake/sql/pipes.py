"""The COPY of a pipe, and the file options that it can uphold."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from ..errors import SchemaError, option
from .conversions import TEMPORAL
from .file_options import FileOptions
from .pipe_fields import field_values
from .quoting import Names, Table, literal, quote_all
from .types import Column

_UPHELD = """
    stage pattern partition_columns allow_rounding allow_unchecked_rows
    null_values by_name infer_schema type compression replace_invalid_characters
    delimiter record_delimiter quote escape escape_unenclosed_field encoding trim_space multi_line empty_as_null
    strip_outer_array strip_null_values allow_duplicate binary_as_text use_vectorized_scanner
"""
_PAYLOAD = "PAYLOAD"
# Folders and files that are not hidden, as far as a pattern can tell.
_FOLDERS, _FILE = "/?(([^._/][^/]*|_[^/]*=[^/]*)/)*", "[^./][^/]*"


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


def pipe_copy(
    target: Table,
    columns: Sequence[Column],
    folder: str,
    data_format: str,
    options: FileOptions,
    keys: Collection[str] = (),
) -> str:
    """A file with any error is left out whole, so that it can be corrected and loaded later.

    :param keys: How the files spell their fields.
    """
    file_format = f"FILE_FORMAT = ({options.format_clause(data_format, for_pipe=True)})"
    # The pattern may be shown the pipe's own folder too, whose name may be a hidden one.
    own = re.sub(r"[^\w/]", ".", folder.partition("/")[2])
    chosen = f"{f'((.*/)?{own})?' if own else ''}{_FOLDERS}({options.pattern or _FILE})"
    pattern = f"PATTERN = {literal(chosen)}"
    if data_format == "csv":
        refuse_rounding(target, columns, options)
        lines = [f"COPY INTO {target}", f"FROM {literal(folder)}", pattern, file_format]
        lines.append("MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE")
    else:
        values = _values(target, columns, options, keys)
        select = f"FROM (SELECT {', '.join(values.values())} FROM {literal(folder)})"
        lines = [f"COPY INTO {target} ({quote_all(values)})", select, pattern, file_format]
    return "\n".join([*lines, "ON_ERROR = SKIP_FILE TRUNCATECOLUMNS = FALSE"])


def _values(target: Table, columns: Sequence[Column], options: FileOptions, keys: Collection[str]) -> dict[str, str]:
    names = Names(column.name for column in columns)
    metadata = {names.find(name) or name: f"METADATA${kind.upper()}" for name, kind in options.metadata_columns.items()}
    payload = names.find(_PAYLOAD)
    fields = [column for column in columns if column.name not in metadata and not column.generated]
    if fields and (options.by_name or (options.by_name is None and not payload)):
        return field_values(fields, keys, options.null_values) | metadata
    if not payload or (options.by_name is None and len(columns) > 1 + len(metadata)):
        raise SchemaError(
            f"Say how a record meets the columns of {target.dotted}: source.options.by_name: true matches its "
            f"fields by name, and false puts it whole into the column {_PAYLOAD}, which must exist."
        )
    return {payload: "$1", **metadata}


def refuse_rounding(target: Table, columns: Sequence[Column], options: FileOptions) -> None:
    """A COPY that matches a header takes no SQL that could check a value."""
    rounding = [column for column in columns if column.type.family in ("NUMBER", "FLOAT", *TEMPORAL)]
    if rounding and not options.allow_rounding:
        raise SchemaError(
            f"A CSV pipe would round values to the {rounding[0].type} of {rounding[0].name} in {target.dotted} "
            "unnoticed. Let it fill text columns, and convert them in a contract that reads a stream on that table. "
            "If the files never hold more than their columns do, set ",
            option("allow_rounding", True),
            ".",
        )
