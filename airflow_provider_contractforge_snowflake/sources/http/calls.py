"""The contract's request as a call: its parameters, its credentials and the stored watermark."""

from __future__ import annotations

import io
import json
import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any
from urllib.parse import quote, unquote_plus, urlencode

from requests.structures import CaseInsensitiveDict
from requests.utils import get_auth_from_url

from ...context import RunContext
from ...contracts.http import Auth, HttpSettings, Request, keys_of
from ...contracts.vocabulary import SECRET_REF, as_list
from ...errors import ContractError, SourceError
from ..placeholders import Filler, as_text
from ..redaction import public_url
from .client import Call, Client, Reply, Unauthorized

_FORM = "application/x-www-form-urlencoded"
_MAX_TOKEN_BYTES = 1 << 20
_STORED_TIME = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)(\.\d{6})\d{3}( \+00:00)?")


def with_query(url: str, values: Mapping[str, Sequence[str]], *, keep: bool = False) -> str:
    """Set query parameters, leaving the others as they are spelled. With `keep`, those of the URL win."""
    base, _, query = url.partition("#")[0].partition("?")
    pairs = [(unquote_plus(pair.partition("=")[0]), pair) for pair in query.split("&") if pair]
    added = {name: items for name, items in values.items() if not (keep and name in dict(pairs))}
    parts = [*(pair for name, pair in pairs if name not in added), urlencode(added, doseq=True, quote_via=quote)]
    return f"{base}?{query}" if (query := "&".join(filter(None, parts))) else base


def with_field(call: Call, name: str, text: str, *, numeric: bool) -> Call:
    """Set a field of the JSON body. `name` is its keys, joined by dots."""
    document = json.loads(call.body or b"{}")
    _place(document, name.split("."), text, numeric)
    return replace(call, body=json.dumps(document).encode())


def watermark_floor(run: RunContext) -> str | None:
    """The lowest value of the first watermark column that this run has use for. None asks for everything."""
    settings = run.contract.watermark
    if not settings:
        return None
    if run.options.restate and run.bounds and settings.leads_with(run.bounds.column):
        return run.bounds.start
    # An interval is read whole.
    reached = None if run.interval or run.options.restate else run.feed.watermark
    if settings.override is None and reached and settings.leads_with(reached.columns[0]):
        if (stored := reached.lowest) is None:
            return None
        time = _STORED_TIME.fullmatch(stored)
        return f"{time[1]}T{time[2]}{time[3].replace('.000000', '')}{'Z' if time[4] else ''}" if time else stored
    given = settings.initial if settings.override is None else settings.override
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(given)[0]) if given and len(settings.columns) > 1 else given
    return given


class Endpoint:
    """`first` is the call for the first page. Credentials are added as each call is sent."""

    def __init__(self, run: RunContext, settings: HttpSettings, client: Client, *, numeric_watermark: bool) -> None:
        self._fill, self._auth, self._client = Filler(run), settings.auth, client
        request, places = settings.request, settings.incremental
        params = {name: [self._fill.text(item) for item in items] for name, items in request.params.items()}
        headers = CaseInsensitiveDict({name: self._fill.text(value) for name, value in request.headers.items()})
        document = self._fill.json(request.json_)
        if (floor := watermark_floor(run)) is not None:
            params |= {places.watermark_param: [floor]} if places.watermark_param else {}
            headers.update({places.watermark_header: floor} if places.watermark_header else {})
            if places.watermark_body_field:
                _place(document, keys_of(places.watermark_body_field), floor, numeric_watermark)
        url = with_query(self._fill.url(request.url), params)
        if (login := get_auth_from_url(url))[1]:
            self._basic(*login)
        self.first = Call(public_url(request.url), request.method, url, headers, self._body(request, document, headers))
        # A link to the next page seldom repeats a key that was sent in the query.
        self.secret_params = {name: params[name] for name, raw in request.params.items() if SECRET_REF.search(str(raw))}
        self._credentials: dict[str, str] | None = None

    def _body(self, request: Request, document: Any, headers: CaseInsensitiveDict[str]) -> bytes | None:
        if request.json_ is not None:
            headers.setdefault("Content-Type", "application/json")
            return json.dumps(document, default=as_text).encode()
        if isinstance(request.body, dict):
            headers.setdefault("Content-Type", _FORM)
            form = {name: [self._fill.text(item) for item in as_list(items)] for name, items in request.body.items()}
            return urlencode(form, doseq=True).encode()
        if request.body is None:
            return None
        return self._fill.body(request.body, headers.get("Content-Type", "")).encode()

    def download(self, call: Call, into: IO[bytes], check_size: Callable[[int], None]) -> Reply:
        def send() -> Reply:
            if self._credentials is None:
                self._credentials = self._sign_in(self._auth)
            headers = CaseInsensitiveDict({**call.headers, **self._credentials})
            return self._client.download(replace(call, headers=headers), into, check_size)

        if self._credentials and self._auth.type == "oauth_client_credentials":
            # A token can expire between two pages.
            with suppress(Unauthorized):
                return send()
            self._credentials = None
        return send()

    def _secret(self, template: str) -> str:
        return self._fill.hide(self._fill.text(template))

    def _basic(self, username: str, password: str) -> str:
        return self._fill.hide(b64encode(f"{username}:{self._fill.hide(password)}".encode()).decode())

    def _sign_in(self, auth: Auth) -> dict[str, str]:
        match auth.type:
            case "bearer_token":
                return {"Authorization": f"Bearer {self._secret(auth.token)}"}
            case "api_key":
                return {auth.header: self._secret(auth.value)}
            case "basic":
                login = self._basic(self._fill.text(auth.username), self._fill.text(auth.password))
                return {"Authorization": f"Basic {login}"}
            case "oauth_client_credentials":
                return {"Authorization": f"Bearer {self._fill.hide(self._token(auth))}"}
        return {}

    def _token(self, auth: Auth) -> str:
        url = token_url(auth)
        form = {"client_id": self._fill.text(auth.client_id), "client_secret": self._secret(auth.client_secret)}
        if scope := auth.scope or " ".join(auth.scopes):
            form["scope"] = self._fill.text(scope)
        headers = CaseInsensitiveDict({"Content-Type": _FORM, "Accept": "application/json"})
        body = urlencode({"grant_type": "client_credentials", **form}).encode()
        call = Call(f"The token endpoint {public_url(url)}", "POST", self._fill.url(url), headers, body)
        no_token = SourceError(f"{call.label} gave no access_token. Check auth.token_url.")

        def check_size(size: int) -> None:
            if size > _MAX_TOKEN_BYTES:
                raise no_token

        self._client.download(call, answer := io.BytesIO(), check_size)
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            if (token := json.loads(answer.getvalue())["access_token"]) and isinstance(token, str):
                return token
        raise no_token


def token_url(auth: Auth) -> str:
    tenant = auth.tenant_id or ""
    tenant = tenant if "{{" in tenant else quote(tenant, safe="")
    return auth.token_url or f"https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token"


def _place(document: Any, path: Sequence[str], text: str, numeric: bool) -> None:
    for key in path[:-1]:
        document = document.setdefault(key, {})
        if not isinstance(document, dict):
            raise ContractError(f"{'.'.join(path)} leads through {key!r}, which is no mapping in request.json.")
    is_number = numeric and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text)
    document[path[-1]] = json.loads(text) if is_number else text
