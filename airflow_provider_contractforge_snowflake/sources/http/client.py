"""One request, from sending it to its whole body in a file: redirects, retries, pace and size limits.

No error made here quotes a URL, a header, a body or a library's message, since any of them can hold a credential.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from email.message import Message
from http.client import responses
from time import monotonic, sleep
from typing import IO, Any
from urllib.parse import urljoin

import requests
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Retry

from ...contracts.http import Limits
from ...errors import ContractError, SourceError, SourceUnavailableError
from .network import PublicAdapter, origin, require_public_host, unlogged

log = logging.getLogger(__name__)

MAX_REDIRECTS = 5
MAX_RETRY_AFTER_SECONDS = 900
_RETRIED = {408, 429, 500, 502, 503, 504}
_CHUNK_BYTES = 1 << 16


@dataclass(frozen=True, repr=False)
class Call:
    """A request with its secrets in place. `label` is what logs and errors call it."""

    label: str
    method: str
    url: str
    headers: CaseInsensitiveDict[str]
    body: bytes | None = None


@dataclass(frozen=True, repr=False)
class Reply:
    """What came with a body. `url` is where it came from, after redirects."""

    url: str
    status: int
    size: int
    media_type: str
    charset: str | None
    next_link: str | None


class Unauthorized(SourceError):
    """A 401, which a new token may cure."""


class NotFound(SourceError):
    """A 404, which some sources give for the page after their last."""


class _Busy(SourceUnavailableError):
    retry_after = 0.0


def same_origin_url(call: Call, base: str, reference: str, what: str) -> str:
    """Where a redirect or a link leads, if that is the scheme, host and port that the contract names."""
    with suppress(ValueError):
        if origin(url := urljoin(base, reference)) == origin(call.url):
            return url
    raise SourceError(
        f"{call.label} gave {what} to another scheme, host or port. Requests and their credentials go only where the "
        "contract says: if the source has moved, put its new URL there."
    )


class Client:
    """Sends through a bare adapter: a requests.Session would add cookies and .netrc logins, and follow redirects."""

    def __init__(self, limits: Limits, *, allow_private: bool) -> None:
        self._limits, self._allow_private = limits, allow_private
        self._adapter = HTTPAdapter() if allow_private else PublicAdapter()
        self._not_before = 0.0
        self.requests = 0

    def close(self) -> None:
        self._adapter.close()

    def download(self, call: Call, into: IO[bytes], check_size: Callable[[int], None]) -> Reply:
        """Replace the file's content with the body. `check_size` raises as soon as too much has arrived."""
        retrying = Retrying(
            retry=retry_if_exception(lambda e: isinstance(e, _Busy) and e.retry_after <= MAX_RETRY_AFTER_SECONDS),
            stop=stop_after_attempt(self._limits.retry_attempts),
            wait=self._wait,
            sleep=sleep,
            before_sleep=lambda state: log.warning("%s Trying again in %g s.", _error(state), state.upcoming_sleep),
            reraise=True,
        )
        return retrying(self._attempt, call, into, check_size)

    def _wait(self, state: RetryCallState) -> float:
        return max(self._limits.retry_backoff_seconds * state.attempt_number, _error(state).retry_after)

    def _attempt(self, call: Call, into: IO[bytes], check_size: Callable[[int], None]) -> Reply:
        into.seek(0)
        into.truncate()
        try:
            with unlogged(), self._follow(call) as response:
                _require_success(call, response)
                for chunk in response.iter_content(_CHUNK_BYTES):
                    check_size(into.tell() + len(chunk))
                    into.write(chunk)
                kind = Message()
                kind["Content-Type"] = response.headers.get("Content-Type", "")
                link = next((link for rel, link in response.links.items() if "next" in rel.lower().split()), {})
                media_type, charset = kind.get_content_type(), kind.get_content_charset()
                return Reply(response.url, response.status_code, into.tell(), media_type, charset, link.get("url"))
        except (requests.RequestException, HTTPError, ValueError) as error:
            failure = _explain(call, error)
        # Raised out here, so that it keeps no link to the library's error.
        raise failure

    def _follow(self, call: Call) -> requests.Response:
        for _ in range(MAX_REDIRECTS + 1):
            response = self._send(call)
            if not response.is_redirect or (call.method != "GET" and response.status_code not in (307, 308)):
                return response
            response.close()
            call = replace(call, url=same_origin_url(call, call.url, response.headers["Location"], "a redirect"))
        raise SourceError(
            f"{call.label} redirected more than {MAX_REDIRECTS} times. Put the final URL in the contract."
        )

    def _send(self, call: Call) -> requests.Response:
        if origin(call.url)[0] not in ("http", "https"):
            raise SourceError(f"{call.label} is not an http:// or https:// URL.")
        headers = requests.utils.default_headers()
        headers.update(call.headers)
        prepared = requests.Request(call.method, call.url, headers, data=call.body).prepare()
        if not self._allow_private:
            require_public_host(prepared.url or "")
        if (early := self._not_before - monotonic()) > 0:
            sleep(early)
        if per_minute := self._limits.rate_limit_per_minute:
            self._not_before = monotonic() + 60 / per_minute
        self.requests += 1
        with requests.Session() as session:
            # The worker's proxy and certificate bundle.
            settings: Any = session.merge_environment_settings(call.url, {}, True, None, None)
        return self._adapter.send(prepared, timeout=self._limits.timeout_seconds, **settings)


def _error(state: RetryCallState) -> _Busy:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, _Busy)
    return error


def _require_success(call: Call, response: requests.Response) -> None:
    status = response.status_code
    if status in (200, 201, 203, 204):
        return
    answer = f"{call.label} answered {status} {responses.get(status, '')}".rstrip() + "."
    if status in _RETRIED:
        seconds = 0.0
        with suppress(InvalidHeader, ValueError, OverflowError):
            seconds = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
        busy = _Busy(f"{answer} It asks for a wait of {seconds:.0f} s." if seconds else answer)
        busy.retry_after = seconds
        raise busy
    advice = "Check source.auth and its secrets." if status in (401, 403) else "Check source.request."
    raise {401: Unauthorized, 404: NotFound}.get(status, SourceError)(f"{answer} {advice}")


def _explain(call: Call, error: Exception) -> Exception:
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    root = causes[-1]
    if isinstance(error, ValueError):
        return ContractError(
            f"{call.label} cannot be sent ({type(error).__name__}). Check the URL, and that no header or secret has a "
            "line break, a leading space or a character outside Latin-1."
        )
    if hasattr(root, "verify_code"):
        return SourceError(
            f"{call.label} has a TLS certificate that cannot be verified. For an authority of your own, name its "
            "bundle in REQUESTS_CA_BUNDLE on the worker."
        )
    if isinstance(root, TimeoutError):
        return _Busy(f"{call.label} was silent for longer than limits.timeout_seconds.")
    return _Busy(f"{call.label} failed on the way: {getattr(root, 'strerror', None) or type(root).__name__}.")
