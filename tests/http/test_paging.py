import json

import pytest

from airflow_provider_contractforge_snowflake.errors import SourceError, SourceUnavailableError
from tests.http.server import Answer, ids

ALL = ids(1, 2, 3, 4, 5)
OVERWRITE = {"mode": "overwrite"}
ROWS = [(1,), (2,), (3,), (4,), (5,)]


def by_page(asked):
    start = (int(asked.query["page"]) - 1) * 2
    return {"data": ALL[start : start + 2]}


def by_offset(asked):
    """Gives two records, whatever the limit asks for."""
    return {"data": ALL[int(asked.query["offset"]) :][:2]}


def by_cursor(asked):
    start = int(asked.query.get("cursor", "a&b=0").rpartition("=")[2])
    return {"data": ALL[start : start + 2], "meta": {"next": f"a&b={start + 2}" if start < 4 else None}}


def by_link(asked):
    start = int(asked.query.get("from", 0))
    link = f'</items?from=0>; rel="first", </items?from={start + 2}>; rel="next"'
    return Answer({"data": ALL[start : start + 2]}, headers={"Link": link} if start < 4 else {})


def by_url_in_body(asked):
    start = int(asked.query.get("from", 0))
    following = {"@odata.nextLink": f"http://{asked.headers['Host']}/items?from={start + 2}"} if start < 4 else {}
    return {**following, "data": ALL[start : start + 2]}


def by_relative_link(link):
    def answer(asked):
        start = int(asked.query.get("from") or asked.path.partition("/items/")[2] or 0)
        links = [{"rel": "self", "to": "/items"}, *([{"rel": "next", "to": link.format(start + 2)}] * (start < 4))]
        return {"data": ALL[start : start + 2], "links": links}

    return answer


def by_last_page_ever_after(asked):
    number = min(int(asked.query["page"]), 3)
    return {"data": ALL[number * 2 - 2 : number * 2], "meta": {"totalPages": 3}}


def by_flag_beside_an_endless_cursor(asked):
    """The cursor is in Base64, and starts like a path."""
    start = int(asked.query.get("cursor", "0")[-1])
    return {"data": ALL[start : start + 2], "hasMore": start < 4, "next": f"/wE{min(start + 2, 4)}"}


def by_last_record(asked):
    return {"data": ALL[int(asked.query.get("after", 0)) :][:2]}


NEXT_LINK = {"type": "cursor", "next_cursor_path": "links[?(@.rel == 'next')].to"}
STYLES = [
    (by_relative_link("?from={}"), NEXT_LINK),
    (by_relative_link("/items/{}"), NEXT_LINK),
    (by_last_page_ever_after, {"type": "page", "total_pages_path": "meta.totalPages"}),
    (by_flag_beside_an_endless_cursor, {"type": "cursor", "next_cursor_path": "next", "has_more_path": "hasMore"}),
    (by_last_record, {"type": "cursor", "next_cursor_path": "data[-1].id", "cursor_param": "after"}),
    (by_page, {"type": "page"}),
    (by_offset, {"type": "offset"}),
    (by_cursor, {"type": "cursor", "next_cursor_path": "$.meta.next"}),
    (by_link, {"type": "link_header"}),
    (by_url_in_body, {"type": "cursor", "next_cursor_path": '"@odata.nextLink"'}),
]


@pytest.mark.lowest
def test_paging_runs_to_the_end_and_max_pages_fails_the_run(sf, site):
    for site.answer, pagination in STYLES:
        source = {"pagination": pagination, "response": {"records_path": "$.data[*]"}, "contract_fields": OVERWRITE}
        result = sf.run(site.contract(**source, limits={"max_pages": 3}))
        assert (result["metrics"]["source"]["inputs"], result["warnings"]) == ([f"{site.url}/items"], [])
        with pytest.raises(SourceError, match=r"max_pages allows \(2\)"):
            sf.run(site.contract(**source, limits={"max_pages": 2}))
        assert sf.rows() == ROWS


def test_an_answer_that_is_not_the_whole_source_replaces_nothing(sf, site):
    def load(*answers, pagination=None, **response):
        site.serve(*answers)
        return sf.run(site.contract(response=response, pagination=pagination or {}, contract_fields=OVERWRITE))

    load(ALL)
    one, data, page = {"data": ids(1)}, {"records_path": "data"}, {"type": "page"}
    cursor = {"type": "cursor", "next_cursor_path": "meta.nxt"}
    for message, answers, settings in [
        ("failure under ok", [{"ok": False, "error": "invalid_auth"}], {}),
        ("failure under error,", [{"error": {"code": 7}}], {"mode": "raw"}),
        ("failure under errors", [one | {"errors": [{"message": "partial"}]}], data),
        ("failure under errors", [{"data": None, "errors": ["slow down"]}], data | {"records_optional": True}),
        ("none of the keys", [{"message": "slow down"}], {}),
        (r"page 2 .* nothing under data", [one, {"data": None}, {"data": ids(3)}], data | {"pagination": page}),
        (r"page 2 .* nothing under \$", [ids(1), None], {"pagination": page}),
        ("page 3 .* repeat", [ids(1), ids(2), ids(1)], {"pagination": page}),
        ("next page, under has_more", [one | {"has_more": True, "next": "/items?page=2"}], data),
        ("next page, under _links.next", [one | {"_links": {"next": {"href": "/2"}}}], {"mode": "raw"}),
        ("next page, under meta.total_pages", [one | {"meta": {"total_pages": 2}}], data),
        ("next page, under links", [one | {"links": [{"rel": "next"}]}], data),
        ("paging ends, but .* meta.next", [one | {"meta": {"next": "a"}}], data | {"pagination": cursor}),
        ("no way leads there", [one | {"m": True}], data | {"pagination": cursor | {"has_more_path": "m"}}),
        ("no way leads", [one, {"data": [], "n": 3}], data | {"pagination": page | {"total_pages_path": "n"}}),
        ("no true or false", [one | {"m": "maybe"}], data | {"pagination": page | {"has_more_path": "m"}}),
        ("no single text", [one | {"meta": {"nxt": {}}}], data | {"pagination": cursor}),
    ]:
        with pytest.raises(SourceError, match=message):
            load(*answers, **settings)
    assert sf.rows() == ROWS

    # Words inside the records, and signs that are switched off, say nothing.
    load({"data": {"id": 6, "next": "x", "error": "x"}, "next": None, "errors": [], "total_pages": 1}, **data)
    assert sf.rows(columns="id") == [(6,)]
    load(one | {"next": "/2", "errors": ["x"]}, **data, allow_errors=True, pagination={"type": "none"})
    assert sf.rows(columns="id") == [(1,)]
    load({"data": ids(2)}, {"data": None}, **data, records_optional=True, pagination=page)
    assert sf.rows(columns="id") == [(2,)]


def test_paging_parameters_take_the_contracts_names(sf, site):
    site.serve(ids(1), [], ids(2, 3), [])
    sf.run(site.contract(pagination={"type": "page", "page_param": "p", "limit_param": "n"}, limits={"page_size": 7}))
    sf.run(site.contract(pagination={"type": "offset", "offset_param": "skip"}))
    assert [asked.query for asked in site.asked] == [
        *({"n": "7", "p": page} for page in "12"),
        *({"limit": "100", "skip": offset} for offset in "02"),
    ]
    assert sf.rows() == ROWS[:3]


def test_raw_mode_keeps_each_page_as_it_came(sf, site):
    site.serve('{"data": [1.10],\r\n "é": "\\n"}', '{"data": [2]}', '{"data": []}')
    response = {"mode": "raw", "raw_column": "body", "records_path": "data"}
    sf.run(site.contract(response=response, pagination={"type": "page", "start_page": 0, "page_size": 1}))
    assert sf.rows(columns="response_page_number, body") == [
        (1, '{"data": [1.10],\r\n "é": "\\n"}'),
        (2, '{"data": [2]}'),
    ]
    assert [asked.query for asked in site.asked] == [{"limit": "1", "page": page} for page in "012"]


@pytest.mark.parametrize(
    ("answer", "source", "message"),
    [
        (ids(1), {"pagination": {"type": "page"}}, "repeat an earlier page.*total_pages_path"),
        ({"data": []}, {"pagination": {"type": "offset"}}, "records_path"),
        (Answer(ids(1), headers={"Link": "</more>; rel=next"}), {}, "links to a next page"),
        (Answer(ids(1), headers={"Link": "</items>; rel=next"}), {"pagination": {"type": "link_header"}}, "already"),
        ({"note": "quota"}, {"response": {"records_path": "data"}}, "has nothing under"),
        (ALL, {"limits": {"max_records": 4}}, "max_records"),
        (ALL, {"limits": {"max_page_bytes": 20}}, "max_page_bytes"),
        (Answer(status=404), {"limits": {"retry_attempts": 3}}, "answered 404 Not Found"),
        (Answer(ALL, status=206), {}, "206 Partial Content"),
    ],
)
def test_a_source_that_cannot_be_read_whole_fails(sf, site, answer, source, message):
    site.serve(answer)
    with pytest.raises(SourceError, match=message):
        sf.run(site.contract(**source))
    assert sf.sql("SHOW TABLES IN SCHEMA LAB.S") == []


def test_the_total_size_counts_every_page(sf, site):
    site.answer = lambda asked: ids(int(asked.query["page"]))
    with pytest.raises(SourceError, match="max_total_bytes"):
        sf.run(site.contract(pagination={"type": "page"}, limits={"max_total_bytes": 3 * len(json.dumps(ids(1)))}))
    assert len(site.asked) == 4


def test_a_retry_starts_the_page_again_and_waits_as_asked(sf, site, waits):
    cut_off = Answer('[{"id": 1}, {"id": 2}, {"id": 3}, ', headers={"Content-Length": 999})
    site.serve(Answer(status=429, headers={"Retry-After": 30}), Answer(status=503), cut_off, ids(1, 2))
    sf.run(site.contract(limits={"retry_attempts": 4, "retry_backoff_seconds": 2}))
    assert sf.rows() == ROWS[:2]
    assert waits == [30, 4, 6]


@pytest.mark.parametrize(("headers", "requests"), [({}, 2), ({"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, 1)])
def test_a_busy_source_is_a_transient_failure(sf, site, waits, headers, requests):
    site.serve(Answer(status=503, headers=headers))
    with pytest.raises(SourceUnavailableError, match="503"):
        sf.run(site.contract(limits={"retry_attempts": 2}))
    assert len(site.asked) == requests


def test_the_rate_limit_spaces_requests(sf, site, waits, monkeypatch):
    monkeypatch.setattr("airflow_provider_contractforge_snowflake.sources.http.client.monotonic", lambda: sum(waits))
    site.serve(ids(1), ids(2), [])
    sf.run(site.contract(pagination={"type": "page"}, limits={"rate_limit_per_minute": 6}))
    assert waits == [10, 10]


def test_fewer_records_than_the_source_counts_fail_the_run(sf, site):
    def load(pagination, **response):
        response = {"records_path": "data", **response}
        sf.run(site.contract(pagination=pagination, response=response, contract_fields=OVERWRITE))
        return sf.rows()

    meta = {"total": 5, "count": 100, "quota": {"total": 5000}}
    site.answer = lambda asked: {"data": ALL[int(asked.query["page"]) * 2 :][:2], "meta": meta}
    with pytest.raises(SourceError, match=r"gave 3 records, and counts more under meta\.total.*start_page: 0"):
        load({"type": "page"})
    assert load({"type": "page", "start_page": 0}) == ROWS
    site.serve({"data": ALL[:2], "total": 5, "offset": 0})
    with pytest.raises(SourceError, match="Read all pages"):
        load({})
    assert load({"type": "none"}) == load({}, ignore_total=True) == ROWS[:2]
    site.serve({"data": ALL[:2], "total": 500, "customer": {"total_count": 9}})
    assert load({}) == ROWS[:2]
    site.serve({"data": ALL[:2], "total": 5}, {"data": ALL[2:4], "total": 4}, {"data": [], "total": 6})
    assert load({"type": "page"}) == ROWS[:4]
    site.serve({"data": ALL[:2]}, Answer({}, status=404))
    with pytest.raises(SourceError, match=r"Page 2 .* 404 .*total_pages_path"):
        load({"type": "page"})


def test_paging_in_a_posted_body(sf, site):
    def answer(asked):
        start = json.loads(asked.body)["variables"].get("from", 0)
        return {"data": ALL[start : start + 2], "end": start + 2 if start < 4 else None}

    def load(**pagination):
        source = {"request": {"method": "POST", "json": {"variables": {"q": "a"}}}, "pagination": pagination}
        sf.run(site.contract(**source, response={"records_path": "data"}, contract_fields=OVERWRITE))
        return sf.rows()

    site.answer = answer
    cursor = {"type": "cursor", "next_cursor_path": "end", "cursor_param": "variables.from"}
    with pytest.raises(SourceError, match="in_body: true"):
        load(**cursor)
    assert load(**cursor, in_body=True) == load(type="offset", offset_param="variables.from", in_body=True) == ROWS
    last = site.asked[-1]
    assert (last.query, json.loads(last.body)) == ({}, {"variables": {"q": "a", "from": 5}, "limit": 100})
