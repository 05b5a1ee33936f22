"""Secrets and run parameters in a request. Each is put in once, encoded for its place, and never read again."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from datetime import date
from typing import Any
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import escape

from ..context import RunContext
from ..contracts.vocabulary import SECRET_REF
from ..errors import ContractError

_PLACEHOLDER = re.compile(rf"{SECRET_REF.pattern}|\{{\{{\s*param\s*:\s*([\w.-]+)\s*\}}\}}")
# How a value is written inside a text body, by a word of the body's Content-Type.
_BODY_ENCODINGS: dict[str, Callable[[str], str]] = {
    "json": lambda text: json.dumps(text)[1:-1],
    "urlencoded": quote_plus,
    "xml": lambda text: escape(text, {'"': "&quot;", "'": "&apos;"}),
}


def as_text(value: object) -> str:
    if isinstance(value, bool) or value is None:
        return json.dumps(value)
    return value.isoformat() if isinstance(value, date) else str(value)


def _url_part(text: str) -> str:
    if text in (".", ".."):
        raise ContractError(f"A placeholder in the URL is {text!r}, which would change the path around it.")
    return quote(text, safe="")


class Filler:
    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._secrets: dict[str, str] = {}

    def hide(self, secret: str) -> str:
        """Keep a value, in each spelling that a request may give it, out of what the run reports."""
        spellings = {secret, quote(secret, safe=""), *(encode(secret) for encode in _BODY_ENCODINGS.values())}
        self._run.journal.secrets |= spellings - {""}
        return secret

    def _value(self, found: re.Match[str]) -> object:
        if found[2]:
            return self._run.parameter(found[2])
        if found[1] not in self._secrets:
            scope, _, key = found[1].partition("/")
            if self._run.options.secrets is None:
                raise ContractError(f"The contract uses {found[0]}, and this run was given no `secrets` to find it in.")
            secret = self._run.options.secrets(scope, key)
            if not secret:
                raise ContractError(f"{found[0]} is empty.")
            self._secrets[found[1]] = self.hide(str(secret))
        return self._secrets[found[1]]

    def text(self, template: object, encode: Callable[[str], str] = str) -> str:
        return _PLACEHOLDER.sub(lambda found: encode(as_text(self._value(found))), as_text(template))

    def url(self, template: str) -> str:
        """A secret at the very start is the URL or its beginning. Any other placeholder is one value inside it."""
        start = SECRET_REF.match(template)
        head = start[0] if start else ""
        return self.text(head) + self.text(template.removeprefix(head), _url_part)

    def body(self, template: str, content_type: str) -> str:
        encodings = (encode for word, encode in _BODY_ENCODINGS.items() if word in content_type.lower())
        return self.text(template, next(encodings, str))

    def json(self, template: Any) -> Any:
        """A parameter that stands alone keeps its type."""
        if isinstance(template, dict):
            return {key: self.json(item) for key, item in template.items()}
        if isinstance(template, list):
            return [self.json(item) for item in template]
        if not isinstance(template, str):
            return template
        return self._value(found) if (found := _PLACEHOLDER.fullmatch(template)) else self.text(template)
