"""Regular expressions. DuckDB's, like Snowflake's, have neither look-around nor back references."""

from __future__ import annotations

import re
from itertools import islice

from .. import datatypes as t
from .. import errors
from .calls import Call, function
from .python import python
from .values import Expr, let

_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "space": r"\s"}
_CLASSES |= {"blank": r" \t", "xdigit": "0-9a-fA-F", "punct": r"!-/:-@\[-`{-~", "word": r"\w", "print": " -~"}
_CLASSES |= {"graph": "!-~", "cntrl": r"\x00-\x1f\x7f"}


def _pattern(call: Call, parameters: int) -> str:
    flags = call.constant(parameters, "c") or ""
    modes = "".join(mode for mode in "ms" if mode in flags) + ("i" if flags.rfind("i") > flags.rfind("c") else "")
    return f"('(?{modes})' || {call.text(1)})" if modes else call.text(1)


def _optional(call: Call, index: int, default: int) -> str:
    return call.integer(index) if len(call) > index else str(default)


def _subject(call: Call, position: int) -> str:
    return f"substring({call.text(0)}, {call.integer(position)})" if len(call) > position else call.text(0)


def _group(call: Call, parameters: int) -> int:
    """The group to extract: the one named after the parameters, or under ``e`` the first if there is one."""
    extracts = "e" in (call.constant(parameters, "c") or "")
    pattern = call[1].value
    grouped = not isinstance(pattern, str) or "(" in re.sub(r"\\.|\[[^]]*\]", "", pattern)
    return int(call.constant(parameters + 1, int(extracts and grouped)))


@function("REGEXP_LIKE RLIKE")
def _like(call: Call) -> Expr:
    return Expr(f"regexp_full_match({call.text(0)}, {_pattern(call, 2)})", t.BOOLEAN)


@function("REGEXP_COUNT")
def _count(call: Call) -> Expr:
    return Expr(f"len(regexp_extract_all({_subject(call, 2)}, {_pattern(call, 3)}))", t.COUNT)


@function("REGEXP_SUBSTR REGEXP_SUBSTR_ALL REGEXP_EXTRACT_ALL")
def _substring(call: Call) -> Expr:
    matches = f"regexp_extract_all({_subject(call, 2)}, {_pattern(call, 4)}, {_group(call, 4)})"
    if call.name == "REGEXP_SUBSTR":
        return Expr(f"{matches}[{_optional(call, 3, 1)}]", t.TEXT)
    return Expr(f"to_json({matches}[{_optional(call, 3, 1)}:])::VARCHAR", t.ARRAY)


def _match(text: str, pattern: str, position: str, occurrence: str) -> re.Match[str] | None:
    """A match by Python, for its place after ``position``, which DuckDB does not tell."""
    try:
        compiled = re.compile(re.sub(r"\[:(\w+):\]", lambda name: _CLASSES[name[1]], pattern), re.ASCII)
    except (re.error, KeyError):
        raise errors.unsupported(f"the regular expression '{pattern}'") from None
    return next(islice(compiled.finditer(text[int(position) - 1 :]), max(int(occurrence) - 1, 0), None), None)


def _place(text: str, pattern: str, position: str, occurrence: str, after: str, group: int) -> int:
    found = _match(text, pattern, position, occurrence)
    return found.span(group)[int(after) > 0] + int(position) if found and found[group] is not None else 0


@function("REGEXP_INSTR")
def _instr(call: Call) -> Expr:
    options = [_optional(call, index, default) for index, default in ((2, 1), (3, 1), (4, 0))]
    return Expr(f"{python(_place, call.text(0), _pattern(call, 5), *options, group=_group(call, 5))}::BIGINT", t.COUNT)


def _replaced_once(text: str, pattern: str, replacement: str, position: str, occurrence: str) -> str:
    found = _match(text, pattern, position, occurrence)
    if not found:
        return text
    new = re.sub(r"\\(.)", lambda part: (found[int(part[1])] or "") if part[1].isdigit() else part[1], replacement)
    start, end = (place + int(position) - 1 for place in found.span())
    return text[:start] + new + text[end:]


@function("REGEXP_REPLACE")
def _replace(call: Call) -> Expr:
    text, pattern, replacement = call.text(0), _pattern(call, 5), call.text(2) if len(call) > 2 else "''"
    position, occurrence = call.constant(3, 1), call.constant(4, 0)
    if occurrence:
        return Expr(python(_replaced_once, text, pattern, replacement, str(position), str(occurrence)), t.TEXT)
    if position == 1:
        return Expr(f"regexp_replace({text}, {pattern}, {replacement}, 'g')", t.TEXT)

    def body(whole: str, old: str, new: str) -> str:
        return f"left({whole}, {position - 1}) || regexp_replace(substring({whole}, {position}), {old}, {new}, 'g')"

    return Expr(let(body, text, pattern, replacement), t.TEXT)
