"""REST APIs and files fetched over HTTP."""

from __future__ import annotations

from ...contracts import Contract, Environment
from ...contracts.vocabulary import HTTP_KINDS, SECRET_REF
from ..capability import REVIEW, SUPPORTED, UNSUPPORTED, WARNING, Capability, Hits, kind

_is_http = kind(*HTTP_KINDS)


def _written_secrets(contract: Contract, _: Environment) -> Hits:
    for key in ("token", "value", "password", "client_secret"):
        if (value := contract.source.auth.get(key)) and not SECRET_REF.search(str(value)):
            yield f"source.auth.{key}", ""


def _bad_request(contract: Contract, _: Environment) -> Hits:
    source = contract.source
    url = str(source.http_url)
    if _is_http(contract) and not (url.lower().startswith(("http://", "https://")) or SECRET_REF.match(url)):
        yield "source.url" if source.url else "source.request.url", ""
    if source.kind == "http_file" and source.data_format not in ("csv", "json", "jsonl", "ndjson", "text"):
        yield "source.format", ""


ROWS = (
    Capability(
        "REST_API",
        WARNING,
        "source.{type,pagination} source.request.{json,body} source.response.mode "
        "source.incremental.{watermark_param,watermark_header,watermark_body_field}",
        "The worker streams the pages to a stage. Paging runs to the end; reaching a limit fails the run.",
        kind("rest_api"),
    ),
    Capability(
        "HTTP_FILE",
        REVIEW,
        "source.{type,format} source.options.header",
        "The worker downloads the file on every run and streams it to a stage. Check that the URL is one to trust, "
        "or stage the file first.",
        kind("http_file"),
    ),
    Capability(
        "HTTP_REQUEST",
        SUPPORTED,
        "source.{url,auth.type} source.request.{url,method,headers,params} source.response.{records_path,raw_column} "
        "source.limits.{timeout_seconds,retry_attempts,retry_backoff_seconds,rate_limit_per_minute,page_size} "
        "source.limits.{max_pages,max_records,max_bytes,max_page_bytes,max_total_bytes}",
        "Redirects and private addresses are refused.",
        _is_http,
    ),
    Capability(
        "SOURCE_AUTH",
        REVIEW,
        "source.auth",
        "Credentials are sent to the host that the contract names. Check that host, and the token URL if there is one.",
        lambda contract: _is_http(contract) and contract.source.auth.keys() - {"type"},
    ),
    Capability(
        "SECRET_IN_CONTRACT",
        WARNING,
        "source.auth",
        "A credential is written in the contract. Replace it with `{{ secret:scope/key }}`.",
        find=_written_secrets,
    ),
    Capability(
        "PRIVATE_NETWORK",
        WARNING,
        "extensions.snowflake.allow_private_network",
        "Requests may reach private addresses from the worker. Keep this only for hosts inside your network.",
        _is_http,
    ),
    Capability(
        "HTTP_REQUEST_UNSUPPORTED",
        UNSUPPORTED,
        "source.{request.url,format}",
        "Only `http://` and `https://` URLs are fetched, and only CSV, JSON and text files. Stage anything else first.",
        find=_bad_request,
    ),
)
