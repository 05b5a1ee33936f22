import pytest

from airflow_provider_contractforge_snowflake import plan_snowflake_contract
from tests.helpers import contract


@pytest.mark.parametrize(
    ("source", "field", "words"),
    [
        ({"auth": {"type": "bearer"}}, "auth.type", "did you mean 'bearer_token'"),
        ({"auth": {"token": "hunter2"}}, "auth.token", "no use with type none"),
        ({"auth": {"type": "basic", "username": "a"}}, "auth.password", "required"),
        ({"auth": {"type": "api_key", "value": "{{ secret:key }}"}}, "auth", "scope/key"),
        ({"pagination": {"type": "page", "cursor_param": "c"}}, "pagination.cursor_param", "no use"),
        ({"pagination": {"type": "cursor"}}, "pagination.next_cursor_path", "required"),
        ({"pagination": {"max_pages": 2}, "limits": {"max_pages": 3}}, "limits.max_pages", "Contradicts"),
        ({"type": "http_json", "pagination": {"type": "page"}}, "pagination", "no pages"),
        ({"response": {"records_path": "a[0]"}}, "response.records_path", "no [index]"),
        ({"response": {"mode": "raw", "records_path": "a"}}, "response.records_path", "raw mode"),
        ({"response": {"raw_column": "a"}}, "response.raw_column", "mode: raw"),
        ({"request": {"json": {"a": 1}}}, "request.method", "POST"),
        ({"request": {"header": {"a": 1}}}, "request.header", "did you mean 'headers'"),
        ({"request": {"params": {"a": {"b": "hunter2"}}}}, "request.params.a[0]", "text"),
        ({"limits": {"timeout_seconds": "soon"}}, "limits.timeout_seconds", "number"),
        ({"incremental": {"watermark_param": "since"}}, "incremental.watermark_param", "watermark column"),
        ({"url": "https://{{ param:tenant }}.example.com/a"}, "url", "may not choose the host"),
    ],
)
def test_a_setting_that_would_be_ignored_or_misread_stops_the_plan(source, field, words):
    plan = plan_snowflake_contract(contract(source={"type": "rest_api", "url": "https://example.com", **source}))
    (blocker,) = plan.blockers
    assert blocker.field == f"source.{field}"
    assert words in blocker.message
    assert "hunter2" not in blocker.message
