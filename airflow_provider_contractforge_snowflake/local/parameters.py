"""Session parameters and their defaults."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from zoneinfo import ZoneInfo

from . import errors

DEFAULTS: dict[str, Any] = {
    # Kept but without effect: Snowflake acts on it only five minutes after a client has vanished.
    "ABORT_DETACHED_QUERY": False,
    "AUTOCOMMIT": True,
    "BINARY_OUTPUT_FORMAT": "HEX",
    "DATE_INPUT_FORMAT": "AUTO",
    "DATE_OUTPUT_FORMAT": "YYYY-MM-DD",
    "ERROR_ON_NONDETERMINISTIC_MERGE": True,
    "LOCK_TIMEOUT": 43200,
    "MULTI_STATEMENT_COUNT": 1,
    "OPT_OUT_ERROR_LOGGING": False,
    "QUERY_TAG": "",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
    "STATEMENT_TIMEOUT_IN_SECONDS": 172800,
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
    "TIMESTAMP_LTZ_OUTPUT_FORMAT": "",
    "TIMESTAMP_NTZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3",
    "TIMESTAMP_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM",
    "TIMESTAMP_TYPE_MAPPING": "TIMESTAMP_NTZ",
    "TIMESTAMP_TZ_OUTPUT_FORMAT": "",
    "TIMEZONE": "America/Los_Angeles",
    "TIME_INPUT_FORMAT": "AUTO",
    "TIME_OUTPUT_FORMAT": "HH24:MI:SS",
    "TRANSACTION_ABORT_ON_ERROR": False,
    "USE_CACHED_RESULT": True,
    "WEEK_OF_YEAR_POLICY": 0,
    "WEEK_START": 0,
}
# Emulated only at their defaults.
_FIXED = {
    "ERROR_ON_NONDETERMINISTIC_UPDATE": False,
}
DEFAULTS |= _FIXED
_CLIENT_SIDE = ("_", "CLIENT_", "PYTHON_", "SNOWPARK_", "QUERY_RESULT_FORMAT", "QUERY_CONTEXT_")


def checked(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The parameters under their upper-case names, with values of the right type."""
    return {
        name.upper(): _value(name.upper(), value)
        for name, value in (given or {}).items()
        if not name.upper().startswith(_CLIENT_SIDE)
    }


def _value(name: str, given: Any) -> Any:
    if name not in DEFAULTS:
        raise errors.unsupported(f"the parameter {name}")
    kind = type(DEFAULTS[name])
    try:
        value: Any = {"true": True, "false": False}[str(given).lower()] if kind is bool else kind(given)
        if name == "TIMEZONE":
            ZoneInfo(value)
        if name == "QUERY_TAG" and len(value) > 2000:
            raise ValueError(value)
    except (KeyError, ValueError):
        raise errors.compilation(1008, f"invalid value [{given}] for parameter '{name}'", "22023") from None
    if value != _FIXED.get(name, value):
        raise errors.unsupported(f"{name} = {given}")
    return value


def for_client(parameters: Mapping[str, Any]) -> list[dict[str, Any]]:
    told = {
        "AUTOCOMMIT": parameters["AUTOCOMMIT"],
        "TIMEZONE": parameters["TIMEZONE"],
        "CLIENT_TELEMETRY_ENABLED": False,
    }
    # A threshold of 0 keeps large executemany calls from going through a stage.
    return [
        {"name": name, "value": value} for name, value in {**told, "CLIENT_STAGE_ARRAY_BINDING_THRESHOLD": 0}.items()
    ]
