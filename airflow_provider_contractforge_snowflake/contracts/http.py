"""The typed settings inside an HTTP source's open maps. The planner reports their faults, and a run reads them."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator

from .base import AnyCase, Count, Model, OpenMap, Positive, Text, UpperCase
from .faults import FieldError
from .source import Source
from .vocabulary import as_list

SECTIONS = ("request", "auth", "pagination", "response", "limits")
WATERMARK_PLACES = ("watermark_param", "watermark_header", "watermark_body_field")
# For each type, the fields that it needs and those that it may have.
_AUTH_FIELDS = {
    "none": ((), ()),
    "bearer_token": (("token",), ()),
    "api_key": (("value",), ("header",)),
    "basic": (("username", "password"), ()),
    "oauth_client_credentials": (("client_id", "client_secret"), ("token_url", "tenant_id", "scope", "scopes")),
}
_ANY_PAGING = ("max_pages", "limit_param", "page_size", "has_more_path")
_PAGING_FIELDS = {
    "none": ((), ("max_pages",)),
    "page": ((), (*_ANY_PAGING, "page_param", "start_page", "total_pages_path", "in_body")),
    "offset": ((), (*_ANY_PAGING, "offset_param", "total_pages_path", "in_body")),
    "cursor": (("next_cursor_path",), (*_ANY_PAGING, "cursor_param", "in_body")),
    "link_header": ((), _ANY_PAGING),
}


@cache
def json_path(text: str) -> Any:
    """A parsed JSONPath. Its library is imported here, so that only contracts with a path pay for it."""
    from jsonpath_ng.exceptions import JSONPathError
    from jsonpath_ng.ext.parser import parse

    try:
        return parse(text)
    except (JSONPathError, re.error):
        raise ValueError(
            'should be a JSONPath, such as $.meta.next or data[-1].id; quote a key that has other signs, as "a.b"'
        ) from None


def keys_of(text: str | None) -> tuple[str, ...]:
    """The keys of a path such as `$.data.items`, which can be followed while a body streams by."""
    from jsonpath_ng import jsonpath

    def keys(step: Any) -> tuple[str, ...]:
        if isinstance(step, jsonpath.Child):
            return keys(step.left) + keys(step.right)
        if isinstance(step, jsonpath.Fields) and len(step.fields) == 1 and step.fields != ("*",):
            return tuple(step.fields)
        if isinstance(step, jsonpath.Root):
            return ()
        raise ValueError("should be keys joined by dots, such as $.data.items, with no [index], wildcard or filter")

    return keys(json_path(text.removesuffix("[*]") or "$")) if text else ()


def _is_path(text: str) -> str:
    json_path(text)
    return text


def _is_keys(text: str) -> str:
    keys_of(text)
    return text


def _is_header(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("is not the name of an HTTP header")
    return name


def _scalar(value: Any) -> Any:
    if not isinstance(value, str | int | float):
        raise ValueError("should be text, a number, true or false; quote it if it starts with {{")
    return value


JsonPath = Annotated[Text, AfterValidator(_is_path)]
KeyPath = Annotated[Text, AfterValidator(_is_keys)]
HeaderName = Annotated[Text, AfterValidator(_is_header)]
Scalar = Annotated[StrictBool | StrictInt | StrictFloat | str, BeforeValidator(_scalar)]
Fields = dict[Text, Annotated[list[Scalar], BeforeValidator(lambda value: as_list(value) or [value])]]


def _check_type(section: Model, type_: str, needed: Collection[str], allowed: Collection[str]) -> None:
    for name in sorted(section.model_fields_set - {"type", *needed, *allowed}):
        raise FieldError((name,), f"has no use with type {type_}; remove it or change the type")
    for name in sorted(set(needed) - section.model_fields_set):
        raise FieldError((name,), f"is required with type {type_}")


class Request(Model):
    url: Text
    method: Annotated[Literal["GET", "POST"], UpperCase] = "GET"
    headers: dict[HeaderName, Scalar] = {}
    params: Fields = {}
    json_: Any = Field(None, alias="json")
    body: Any = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.json_ is not None and self.body is not None:
            raise FieldError(("body",), "cannot be sent together with json; keep one of them")
        if not isinstance(self.body, str | dict | None):
            raise FieldError(("body",), "should be text, or a mapping of form fields")
        if self.method == "GET" and (self.json_ is not None or self.body is not None):
            raise FieldError(("method",), "should be POST to send json or body")
        if len(set(map(str.lower, self.headers))) < len(self.headers):
            raise FieldError(("headers",), "gives a header twice, in different letter case")
        return self


class Auth(Model):
    type: Annotated[Literal["none", "bearer_token", "api_key", "basic", "oauth_client_credentials"], AnyCase] = "none"
    token: Text = Field("", repr=False)
    value: Text = Field("", repr=False)
    header: HeaderName = "X-Api-Key"
    username: Text = ""
    password: str = Field("", repr=False)
    client_id: Text = ""
    client_secret: Text = Field("", repr=False)
    token_url: Text | None = None
    tenant_id: Text | None = None
    scope: Text | None = None
    scopes: Annotated[list[Text], BeforeValidator(as_list)] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_type(self, self.type, *_AUTH_FIELDS[self.type])
        if self.type == "oauth_client_credentials" and bool(self.token_url) == bool(self.tenant_id):
            raise ValueError("needs either token_url or tenant_id")
        if self.scope and self.scopes:
            raise FieldError(("scopes",), "cannot be given together with scope; keep one of them")
        return self


class Pagination(Model):
    type: Annotated[Literal["none", "page", "offset", "cursor", "link_header"], AnyCase] = "none"
    max_pages: Positive | None = None
    page_param: Text = "page"
    start_page: Count = 1
    offset_param: Text = "offset"
    limit_param: Text = "limit"
    page_size: Positive | None = None
    cursor_param: Text = "cursor"
    next_cursor_path: JsonPath | None = None
    has_more_path: JsonPath | None = None
    total_pages_path: JsonPath | None = None
    in_body: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_type(self, self.type, *_PAGING_FIELDS[self.type])
        return self


class Response(Model):
    mode: Annotated[Literal["records", "raw"], AnyCase] = "records"
    records_path: KeyPath | None = None
    records_optional: bool = False
    allow_errors: bool = False
    ignore_total: bool = False
    raw_column: Text | None = None


class Limits(Model):
    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] = 60
    retry_attempts: Positive = 1
    retry_backoff_seconds: Annotated[float, Field(ge=0, le=86_400)] = 0
    rate_limit_per_minute: Annotated[float, Field(ge=0.01)] | None = None
    page_size: Positive | None = None
    max_pages: Positive | None = None
    max_records: Positive | None = None
    max_bytes: Positive | None = None
    max_page_bytes: Positive | None = None
    max_total_bytes: Positive | None = None


class Incremental(Model):
    watermark_param: Text | None = None
    watermark_header: HeaderName | None = None
    watermark_body_field: KeyPath | None = None


class HttpSettings(Model):
    """An HTTP source. `format` is the file's, or `json` for an API."""

    format: Text
    request: Request
    auth: Auth = Field(default_factory=Auth)
    pagination: Pagination = Field(default_factory=Pagination)
    response: Response = Field(default_factory=Response)
    limits: Limits = Field(default_factory=Limits)
    incremental: Incremental = Field(default_factory=Incremental)

    @staticmethod
    def fields_of(source: Source) -> OpenMap:
        fields = {name: getattr(source, name) for name in SECTIONS}
        fields["request"] = {**source.request, "url": source.http_url}
        fields["incremental"] = {key: source.incremental.get(key) for key in WATERMARK_PLACES}
        return {**fields, "format": "json" if source.kind == "rest_api" else source.data_format}

    @property
    def raw(self) -> bool:
        return self.response.mode == "raw"

    @property
    def ends_at_empty_page(self) -> bool:
        return self.pagination.type in ("page", "offset")

    @property
    def records_keys(self) -> tuple[str, ...]:
        return keys_of(self.response.records_path)

    @property
    def max_pages(self) -> int | None:
        return self.limits.max_pages or self.pagination.max_pages

    @property
    def page_size(self) -> int | None:
        return self.pagination.page_size or self.limits.page_size or (100 if self.pagination.type == "offset" else None)

    @model_validator(mode="after")
    def _check_paging(self) -> Self:
        for name in ("max_pages", "page_size"):
            if len({getattr(self.limits, name), getattr(self.pagination, name)} - {None}) > 1:
                raise FieldError(("limits", name), f"contradicts pagination.{name}; keep one of them")
        if self.limits.page_size and self.pagination.type == "none":
            raise FieldError(("limits", "page_size"), "needs a pagination type")
        if self.pagination.declares("limit_param") and not self.page_size:
            raise FieldError(("pagination", "limit_param"), "needs page_size")
        if self.pagination.in_body and not isinstance(self.request.json_, dict):
            raise FieldError(("pagination", "in_body"), "needs a mapping in request.json")
        return self

    @model_validator(mode="after")
    def _check_response(self) -> Self:
        response = self.response
        for name in ("records_path", "records_optional"):
            if getattr(response, name) and self.raw and not self.ends_at_empty_page:
                raise FieldError(("response", name), "has no use in raw mode, which keeps the whole page")
        for name in ("records_path", "records_optional", "allow_errors", "ignore_total"):
            if getattr(response, name) and self.format in ("csv", "text"):
                raise FieldError(("response", name), f"has no use with format {self.format}")
        if response.raw_column and not (self.raw or self.format == "text"):
            raise FieldError(("response", "raw_column"), "needs mode: raw, or format text")
        return self

    @model_validator(mode="after")
    def _check_request(self) -> Self:
        if (field := self.incremental.watermark_body_field) and not (
            keys_of(field) and isinstance(self.request.json_, dict)
        ):
            raise FieldError(
                ("incremental", "watermark_body_field"), "needs to name a key of a mapping in request.json"
            )
        header = self.auth.header if self.auth.type == "api_key" else "Authorization"
        if self.auth.type != "none" and header.lower() in map(str.lower, self.request.headers):
            raise FieldError(("request", "headers"), f"gives {header}, which auth sets; keep one of them")
        return self
