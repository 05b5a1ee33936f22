"""File formats: Snowflake's options and their defaults."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .. import errors

Format = dict[str, Any]

_COMMON = {"TRIM_SPACE": False, "NULL_IF": ["\\N"], "REPLACE_INVALID_CHARACTERS": False}
_TEXT = {
    **dict.fromkeys(("DATE_FORMAT", "TIME_FORMAT", "TIMESTAMP_FORMAT", "COMPRESSION"), "AUTO"),
    "BINARY_FORMAT": "HEX",
    "FILE_EXTENSION": "",
    "SKIP_BYTE_ORDER_MARK": True,
    "MULTI_LINE": True,
}
DEFAULTS: dict[str, Format] = {
    "CSV": {
        "RECORD_DELIMITER": "\n",
        "FIELD_DELIMITER": ",",
        "SKIP_HEADER": 0,
        "PARSE_HEADER": False,
        "ESCAPE": "NONE",
        "ESCAPE_UNENCLOSED_FIELD": "\\",
        "FIELD_OPTIONALLY_ENCLOSED_BY": "NONE",
        "ERROR_ON_COLUMN_COUNT_MISMATCH": True,
        "SKIP_BLANK_LINES": False,
        "EMPTY_FIELD_AS_NULL": True,
        "ENCODING": "UTF8",
        **_TEXT,
        **_COMMON,
    },
    "JSON": {
        **dict.fromkeys(("ALLOW_DUPLICATE", "STRIP_OUTER_ARRAY", "STRIP_NULL_VALUES", "IGNORE_UTF8_ERRORS"), False),
        "ENABLE_OCTAL": False,
        **_TEXT,
        **_COMMON,
    },
    "PARQUET": {
        "COMPRESSION": "AUTO",
        "BINARY_AS_TEXT": True,
        "USE_LOGICAL_TYPE": False,
        "USE_VECTORIZED_SCANNER": False,
        **_COMMON,
    },
    "AVRO": {"COMPRESSION": "AUTO", **_COMMON},
    "ORC": _COMMON,
}
_CHARACTERS = (
    "RECORD_DELIMITER",
    "FIELD_DELIMITER",
    "ESCAPE",
    "ESCAPE_UNENCLOSED_FIELD",
    "FIELD_OPTIONALLY_ENCLOSED_BY",
)
_CODE = re.compile(r"(?:0x|\\x)([0-9a-fA-F]{2})|\\([0-7]{3})|\\([tnr])")
_CODECS = {"ISO8859": "iso8859-", "WINDOWS": "cp", "IBM": "cp", "UTF": "utf-", "ISO2022": "iso2022_", "KOI8": "koi8-"}


def invalid(name: str, value: object) -> errors.SqlError:
    return errors.compilation(1008, f"invalid value [{value}] for parameter '{name}'", "22023")


def complete(given: Mapping[str, Any]) -> Format:
    """The options of a CREATE FILE FORMAT, or inside FILE_FORMAT = (...), checked and with every default."""
    kind = str(given.get("TYPE", "CSV")).upper()
    if kind not in DEFAULTS:
        raise errors.unsupported("XML files") if kind == "XML" else invalid("TYPE", kind)
    options = {"TYPE": kind, **DEFAULTS[kind]}
    for name, value in given.items():
        if name not in options:
            raise errors.compilation(2135, f"Option {name} is not valid for file format type {kind}.", "42601")
        options[name] = _checked(name, value, options[name])
    if options.get("PARSE_HEADER") and options["SKIP_HEADER"]:
        raise errors.compilation(1008, "PARSE_HEADER cannot be used together with SKIP_HEADER.", "22023")
    if options.get("ENABLE_OCTAL"):
        raise errors.unsupported("ENABLE_OCTAL")
    codec(options)
    return options


def _checked(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, list):
        return [str(item) for item in (value if isinstance(value, list) else [value])]
    if isinstance(default, bool) and str(value).upper() in {"TRUE", "FALSE"}:
        return str(value).upper() == "TRUE"
    if type(value) is not type(default):
        raise invalid(name, value)
    if name not in _CHARACTERS:
        return value.upper() if name in {"TYPE", "COMPRESSION", "BINARY_FORMAT"} else value
    if value.upper() == "NONE":
        return "NONE"
    text = _CODE.sub(_character, value)
    if not 0 < len(text) <= (20 if name.endswith("DELIMITER") else 1) or (name.endswith("BY") and text not in "'\""):
        raise invalid(name, value)
    return text


def _character(code: re.Match[str]) -> str:
    if code[3]:
        return {"t": "\t", "n": "\n", "r": "\r"}[code[3]]
    return chr(int(code[1], 16) if code[1] else int(code[2], 8))


def codec(options: Format) -> str:
    """Python's name of the format's ENCODING."""
    given = options.get("ENCODING", "UTF8")
    name = re.sub(r"[-_]", "", given.upper())
    for start, python in _CODECS.items():
        name = python + re.sub(r"(?<=\d)(?=[BL]E)", "-", name[len(start) :]) if name.startswith(start) else name
    try:
        b"0000".decode(name, "ignore")
    except LookupError:
        raise invalid("ENCODING", given) from None
    return name


def described(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[dict[str, str]]:
    """The rows that DESCRIBE gives for these options."""
    kinds = {bool: "Boolean", int: "Integer", list: "List", str: "String"}
    return [
        {
            "property": name,
            "property_type": kinds[type(value)],
            "property_value": _shown(value),
            "property_default": _shown(defaults.get(name, "")),
        }
        for name, value in options.items()
    ]


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    # How Snowflake shows other control characters is not documented.
    return str(value).translate(
        {code: f"\\u{code:04x}" for code in range(32)} | {92: "\\\\", 10: "\\n", 13: "\\r", 9: "\\t", 34: '\\"'}
    )
