"""The file options that mean something for a download."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from typing import Any

from ..contracts.http import HttpSettings
from ..errors import ContractError
from .file_options import FileOptions

_VALUES = {"columns", "infer_schema", "null_values", "timezone", "max_rejected_rows"}
_VALUES |= {f"{kind}_format" for kind in ("date", "time", "timestamp", "binary")}
_CSV = {"delimiter", "quote", "escape", "header", "skip_rows", "skip_header", "trim_space", "empty_as_null"}
_CSV |= {"allow_missing_columns", "decimal_comma"}


def allowed_options(settings: HttpSettings) -> set[str]:
    if settings.raw or settings.format == "text":
        return {"encoding", "multi_line"}
    return {"encoding", "multi_line", *_VALUES, *(_CSV if settings.format == "csv" else ())}


def download_options(settings: HttpSettings, declared: Mapping[str, Any]) -> FileOptions:
    """`source.options`, checked. A value may always span lines, so `multi_line` is true."""
    options = FileOptions.of(declared)
    form = "raw" if settings.raw else settings.format
    if unused := options.model_fields_set - allowed_options(settings):
        raise ContractError(f"source.options.{min(unused)} does not apply to a {form} download: remove it.")
    try:
        b"a".decode(codecs.lookup(encoding_of(declared) or "utf-8").name, "ignore")
    except LookupError:
        raise ContractError("source.options.encoding is unknown: write it as utf-8, utf-16 or windows-1252.") from None
    if form == "csv":
        options.check(form)
    return options


def encoding_of(declared: Mapping[str, Any]) -> str | None:
    """As the author spelled it, since it is Python that decodes a download and not Snowflake."""
    return next(
        (str(value) for key, value in declared.items() if key.lower() in ("encoding", "charset") and value), None
    )
