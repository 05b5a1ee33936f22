import json
import logging
import threading
import traceback
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote

import certifi
import pytest

from airflow_provider_contractforge_snowflake.errors import (
    ContractError,
    ContractForgeError,
    SourceError,
    SourceUnavailableError,
)
from airflow_provider_contractforge_snowflake.local import tls
from airflow_provider_contractforge_snowflake.sources.http import client
from airflow_provider_contractforge_snowflake.sources.http.network import CONSENT_VARIABLE, is_public
from tests.http.server import Answer, Site, ids

SECRET = "hunter2/+&=x"
REF = "{{ secret:shop/key }}"
BASIC = b64encode(f"ann:{SECRET}".encode()).decode()


def secrets(scope, key):
    return {("shop", "key"): SECRET}[scope, key]


def oauth(url):
    return {"type": "oauth_client_credentials", "token_url": url, "client_id": "me", "client_secret": REF}


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        ({"type": "none"}, "Authorization", None),
        ({"type": "bearer_token", "token": REF}, "Authorization", f"Bearer {SECRET}"),
        ({"type": "api_key", "value": REF}, "X-Api-Key", SECRET),
        ({"type": "basic", "username": "ann", "password": REF}, "Authorization", f"Basic {BASIC}"),
    ],
)
def test_credentials_come_from_the_contract_and_never_from_netrc(sf, site, tmp_path, monkeypatch, auth, header, value):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login worker password private")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    site.serve(Answer(status=302, headers={"Location": "/moved"}), ids(1))
    sf.run(site.contract(auth=auth), secrets=secrets)
    assert [(asked.path, asked.headers[header]) for asked in site.asked] == [("/items", value), ("/moved", value)]


def test_an_oauth_token_is_renewed_when_it_expires(sf, site, elsewhere):
    elsewhere.serve({"access_token": "first"}, {"access_token": "second"})
    site.serve(ids(1), Answer(status=401), ids(2), [])
    auth = oauth(elsewhere.url) | {"scopes": ["a", "b"]}
    sf.run(site.contract(auth=auth, pagination={"type": "page"}, request={"headers": {"X-Own": REF}}), secrets=secrets)
    assert sf.rows() == [(1,), (2,)]
    assert [asked.headers["Authorization"] for asked in site.asked] == ["Bearer first"] * 2 + ["Bearer second"] * 2
    form = {"grant_type": "client_credentials", "client_id": "me", "client_secret": SECRET, "scope": "a b"}
    assert [(dict(parse_qsl(one.body.decode())), one.headers["X-Own"]) for one in elsewhere.asked] == [(form, None)] * 2


@pytest.mark.parametrize("way", ["redirect", "link", "cursor", "token"])
def test_nothing_goes_to_a_host_that_the_contract_does_not_name(sf, site, elsewhere, way):
    redirect = Answer(status=307, headers={"Location": elsewhere.url})
    answer, source = {
        "redirect": (redirect, {}),
        "link": (Answer([], headers={"Link": f"<{elsewhere.url}>; rel=next"}), {"pagination": {"type": "link_header"}}),
        "cursor": ({"next": elsewhere.url}, {"pagination": {"type": "cursor", "next_cursor_path": "next"}}),
        "token": (redirect, {"auth": oauth(site.url)}),
    }[way]
    site.serve(answer)
    with pytest.raises(SourceError, match="another scheme, host or port"):
        sf.run(site.contract(**{"auth": {"type": "api_key", "value": REF}, **source}), secrets=secrets)
    assert elsewhere.asked == []


@pytest.mark.parametrize("ending", ["success", "401", "cut off", "not JSON", "bad header"])
def test_a_secret_is_in_no_log_error_result_or_evidence(sf, site, caplog, ending):
    caplog.set_level(logging.DEBUG, "urllib3")
    caplog.set_level(logging.DEBUG, "airflow_provider_contractforge_snowflake")
    echo = f"<{SECRET} {BASIC}>"
    answers = {"401": Answer(echo, 401), "cut off": Answer(echo, headers={"Content-Length": 999}), "not JSON": echo}
    site.serve(answers.get(ending, ids(1)))
    request = {"params": {"key": REF}, "headers": {"X-Own": f"{REF}\nmore" if ending == "bad header" else REF}}
    auth = {"type": "basic", "username": "ann", "password": REF}
    source = {"path": f"/{REF}/items", "request": request, "auth": auth, "limits": {"retry_attempts": 2}}
    with sf.watching() as sent:
        try:
            result, trace = sf.run(site.contract(**source), secrets=secrets), ""
        except ContractForgeError as error:
            result, trace = error.result, "".join(traceback.format_exception(error))
    assert result["status"] == ("SUCCESS" if ending == "success" else "FAILED")
    assert {asked.path for asked in site.asked} <= {f"/{quote(SECRET, safe='')}/items"}
    assert any("ctrl_ingestion_runs" in sql and "INSERT" in sql for sql in sent)
    everything = "\n".join([caplog.text, trace, json.dumps(result), *sent])
    assert "hunter2" not in everything
    assert BASIC not in everything


def test_a_key_in_the_query_follows_a_link(sf, site):
    site.serve(Answer(ids(1), headers={"Link": "</items?after=1>; rel=next"}), ids(2))
    request = {"params": {"key": REF, "sort": "id"}}
    sf.run(site.contract(request=request, pagination={"type": "link_header"}), secrets=secrets)
    assert [asked.query for asked in site.asked] == [{"key": SECRET, "sort": "id"}, {"after": "1", "key": SECRET}]


def test_a_form_repeated_parameters_and_a_key_in_its_own_header(sf, site):
    site.serve(ids(1))
    request = {"method": "POST", "params": {"tag": ["a", "b"]}, "body": {"q": "a&b", "id": [1, 2]}}
    sf.run(site.contract(request=request, auth={"type": "api_key", "header": "X-Token", "value": REF}), secrets=secrets)
    (asked,) = site.asked
    assert (asked.method, asked.target, asked.body) == ("POST", "/items?tag=a&tag=b", b"q=a%26b&id=1&id=2")
    assert (asked.headers["Content-Type"], asked.headers["X-Token"]) == ("application/x-www-form-urlencoded", SECRET)
    assert sf.rows() == [(1,)]


def test_a_parameter_stays_one_value(sf, site):
    text = f'../a?b=c&d#"{REF}'
    request = {
        "method": "post",
        "params": {"q": "{{ param:text }}", "all": True, "at": "{{ param:at }}"},
        "json": {"q": ["is {{ param:text }}"], "n": "{{ param:n }}"},
    }
    site.serve(ids(1))
    parameters = {"text": text, "n": 5, "at": datetime(2024, 1, 1, tzinfo=UTC)}
    sf.run(site.contract(path="/{{ param:text }}?own=1", request=request), parameters=parameters)
    request = {"method": "POST", "headers": {"content-type": "application/json"}, "body": '{"q": "{{ param:text }}"}'}
    sf.run(site.contract(request=request), parameters=parameters)
    first, second = site.asked
    assert first.path == "/" + quote(text, safe="")
    assert first.query == {"own": "1", "q": text, "all": "true", "at": "2024-01-01T00:00:00+00:00"}
    assert (json.loads(first.body), json.loads(second.body)) == ({"q": [f"is {text}"], "n": 5}, {"q": text})
    for source in ({"path": "/a/{{ param:x }}"}, {"request": {"headers": {"X-A": "a{{ param:y }}"}}}):
        with pytest.raises(ContractError):
            sf.run(site.contract(**source), parameters={"x": "..", "y": "\r\nX-B: b"})
    assert len(site.asked) == 2


def test_the_request_asks_from_the_floor_so_late_rows_load_once(sf, site):
    rows = [{"id": 1, "at": "2024-01-01T12:00:00+02:00"}]
    site.answer = lambda _: rows
    incremental = {"watermark_column": "at", "lookback": "1 hour", "initial_value": "2020-01-01"}
    incremental |= {"watermark_param": "since", "watermark_header": "X-Since"}
    contract = site.contract(incremental=incremental, contract_fields={"transform": {"cast": {"at": "TIMESTAMP_TZ"}}})
    sf.run(contract)
    rows.append({"id": 2, "at": "2024-01-01T09:30:00Z"})
    sf.run(contract)
    assert sf.rows(columns="id") == [(1,), (2,)]
    sent = [(asked.query["since"], asked.headers["X-Since"]) for asked in site.asked]
    assert sent == [("2020-01-01",) * 2, ("2024-01-01T09:00:00Z",) * 2]


def test_a_numeric_watermark_goes_into_the_body_as_a_number(sf, site):
    site.serve(ids(1, 7), [], ids(7, 8))
    incremental = {"watermark_column": "id", "watermark_body_field": "filter.from"}
    for _ in range(3):
        sf.run(site.contract(incremental=incremental, request={"method": "POST", "json": {"filter": {}}}))
    assert [json.loads(asked.body)["filter"] for asked in site.asked] == [{}, {"from": 7}, {"from": 7}]
    assert sf.rows() == [(1,), (7,), (8,)]


def test_a_private_address_needs_consent(sf, site, monkeypatch):
    site.serve(ids(1))
    contract = site.contract(contract_fields={"extensions": {}})
    with pytest.raises(SourceError, match=r"private address 127\.0\.0\.1"):
        sf.run(contract)
    # As if the name had first resolved to a public address.
    monkeypatch.setattr(client, "require_public_host", lambda _: None)
    with pytest.raises(SourceError, match=r"private address 127\.0\.0\.1"):
        sf.run(contract)
    assert site.asked == []
    monkeypatch.setenv(CONSENT_VARIABLE, "1")
    assert sf.run(contract)["metrics"]["rows_written"] == 1


def test_which_addresses_are_public():
    public = ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"]
    private = ["0.0.0.0", "10.1.2.3", "100.64.0.1", "169.254.169.254", "168.63.129.16", "224.0.0.1", "::", "::1"]
    private += ["fd00::1", "fe80::1%eth0", "fec0::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
    assert [address for address in public + private if is_public(address)] == public


def test_https_is_verified_and_guarded(sf, monkeypatch):
    with Site(tls.context()) as site:
        site.serve(ids(1))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", certifi.where())
        with pytest.raises(SourceError, match="certificate that cannot be verified"):
            sf.run(site.contract())
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tls.bundle()))
        monkeypatch.setattr(client, "require_public_host", lambda _: None)
        with pytest.raises(SourceError, match="private address"):
            sf.run(site.contract(contract_fields={"extensions": {}}))
        assert site.asked == []
        sf.run(site.contract())
    assert sf.rows() == [(1,)]


def test_a_silent_server_times_out(sf, site):
    released = threading.Event()
    site.answer = lambda _: released.wait()
    with pytest.raises(SourceUnavailableError, match="timeout_seconds"):
        sf.run(site.contract(limits={"timeout_seconds": 0.05}))
    released.set()
