"""PUT and GET over HTTP, for clients that cannot copy files to a stage's folder themselves.

They are told that the stage is a Google Cloud Storage bucket whose endpoint is the local server. Of the three clouds'
protocols that one is the plainest: a bearer token, and one request for each file.
"""

from __future__ import annotations

import secrets
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

BUCKET = "stage"
# No file is this large, so none travels in parts.
_WHOLE_UP_TO = 2**40


class _Access(NamedTuple):
    session_id: int
    folder: Path
    writes: bool


class Transfers:
    def __init__(self) -> None:
        self._tokens: dict[str, _Access] = {}

    def offer(self, session_id: int, endpoint: str, folder: Path, *, writes: bool) -> dict[str, Any]:
        """The fields of a reply that open this folder to a client until its session ends."""
        token = secrets.token_urlsafe()
        self._tokens[token] = _Access(session_id, folder.resolve(), writes)
        place = {"locationType": "GCS", "endPoint": endpoint, "location": f"{BUCKET}/", "region": "local"}
        stage = {**place, "creds": {"GCS_ACCESS_TOKEN": token}, "isClientSideEncrypted": False}
        return {"stageInfo": stage, "threshold": _WHOLE_UP_TO}

    def withdraw(self, session_id: int) -> None:
        for token, access in list(self._tokens.items()):
            if access.session_id == session_id:
                del self._tokens[token]

    def answer(self, method: str, key: str, token: str, body: bytes) -> tuple[HTTPStatus, bytes]:
        access = self._tokens.get(token)
        if access is None:
            return HTTPStatus.UNAUTHORIZED, b""
        file = (access.folder / key).resolve()
        if not file.is_relative_to(access.folder) or (method == "PUT" and not access.writes):
            return HTTPStatus.FORBIDDEN, b""
        if method == "PUT":
            file.write_bytes(body)
            return HTTPStatus.OK, b""
        return (HTTPStatus.OK, file.read_bytes()) if file.is_file() else (HTTPStatus.NOT_FOUND, b"")
