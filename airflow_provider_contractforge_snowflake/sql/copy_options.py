"""Reads the tail of a COPY statement as file options. Its text is never sent, and no error repeats a value of it."""

from __future__ import annotations

from collections import deque
from typing import Any

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

_SYNTAX = "is not a list of NAME = value options"
_NEEDS_STAGE = "would put a secret in the contract: use a storage integration, or a stage that holds it"
_LOSES = "would lose data without a word: remove it"
# Each option, the values that are harmless, and why any other is refused.
_LIMITED: dict[str, tuple[tuple[object, ...], str]] = {
    "credentials": ((), _NEEDS_STAGE),
    "encryption": ((), _NEEDS_STAGE),
    "purge": ((False,), "would delete the files before their rows have passed the gate: remove it"),
    "truncatecolumns": ((False,), _LOSES),
    "enforce_length": ((True,), _LOSES),
    "size_limit": ((), _LOSES),
    "validation_mode": ((), "loads nothing: use a dry run"),
    # A run's landing table is new, so Snowflake has no history by which to skip a file.
    "load_uncertain_files": ((True, False), ""),
    "return_failed_only": ((True, False), ""),
}
_MAX_DEPTH = 3


def parse_copy_options(text: str) -> dict[str, Any]:
    """The options by lower-case name, with those inside FILE_FORMAT = (...) lifted. Raises ValueError."""
    try:
        tokens = deque(sqlglot.tokenize(text, read="snowflake"))
        found = _options(tokens, 0)
    except (SqlglotError, IndexError):
        raise ValueError(_SYNTAX) from None
    if tokens:
        raise ValueError(_SYNTAX)
    if isinstance(found.get("file_format"), dict):
        inner = found.pop("file_format")
        found |= {"file_format" if name == "format_name" else name: value for name, value in inner.items()}
    for name, (harmless, reason) in _LIMITED.items():
        if name in found and found.pop(name) not in harmless:
            raise ValueError(f"{name.upper()} {reason or 'should be TRUE or FALSE'}")
    return found


def _options(tokens: deque[Token], depth: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    while _at_option(tokens):
        name = tokens.popleft().text.lower()
        tokens.popleft()
        if name in found:
            raise ValueError(f"gives {name.upper()} twice")
        found[name] = _value(tokens, depth)
        _accept(tokens, TokenType.COMMA)
    return found


def _at_option(tokens: deque[Token]) -> bool:
    named = len(tokens) > 1 and tokens[1].token_type is TokenType.EQ
    return named and tokens[0].token_type is not TokenType.STRING and tokens[0].text.isidentifier()


def _accept(tokens: deque[Token], kind: TokenType) -> bool:
    return bool(tokens and tokens[0].token_type is kind and tokens.popleft())


def _value(tokens: deque[Token], depth: int) -> Any:
    if depth < _MAX_DEPTH and _accept(tokens, TokenType.L_PAREN):
        nested = _options(tokens, depth + 1)
        items = []
        while not _accept(tokens, TokenType.R_PAREN):
            items.append(_value(tokens, depth + 1))
            _accept(tokens, TokenType.COMMA)
        if nested and items:
            raise ValueError(_SYNTAX)
        return nested or items
    token = tokens.popleft()
    if token.token_type in (TokenType.STRING, TokenType.RAW_STRING, TokenType.NUMBER):
        return token.text
    if token.token_type in (TokenType.TRUE, TokenType.FALSE):
        return token.token_type is TokenType.TRUE
    if token.token_type is TokenType.IDENTIFIER:
        name = '"' + token.text.replace('"', '""') + '"'
    elif token.text[:1].isidentifier():
        name = token.text
    else:
        raise ValueError(_SYNTAX)
    return f"{name}.{_value(tokens, depth)}" if _accept(tokens, TokenType.DOT) else name
