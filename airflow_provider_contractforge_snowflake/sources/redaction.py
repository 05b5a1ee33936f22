"""A source's settings as evidence may show them."""

from __future__ import annotations

import re
from typing import Any

from ..contracts import Source
from ..contracts.vocabulary import SECRET_REF

HIDDEN = "***"
_SECRET_KEY = re.compile(
    r"secret|passw|token|credential|auth|cookie|signature|copy.?options|key(?!s)|sas", re.IGNORECASE
)
# A credential can sit under any name in these, so only their shape is shown.
_OPAQUE = {"auth", "headers", "params", "json", "body"}


def public_url(url: str) -> str:
    """A URL without its user, password and query."""
    return re.sub(r"(?<=://)[^/]*@", "", SECRET_REF.sub(HIDDEN, url)).partition("?")[0]


def public_source(source: Source) -> dict[str, Any]:
    shown: dict[str, Any] = _public(source.to_mapping(), opaque=False)
    # A database's URL has many ways to hold a password. The run's inputs say which database it was.
    for section in (shown, shown.get("options", {})) if source.kind == "jdbc" else ():
        if "url" in section:
            section["url"] = HIDDEN
    return shown


def _public(value: Any, *, opaque: bool) -> Any:
    if isinstance(value, dict):
        return {
            key: item
            if key == "type" and opaque and isinstance(item, str) and item.isidentifier()
            else _public(item, opaque=opaque or key in _OPAQUE or bool(_SECRET_KEY.search(str(key))))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_public(item, opaque=opaque) for item in value]
    if opaque:
        return HIDDEN
    return public_url(value) if isinstance(value, str) and "://" in value else value
