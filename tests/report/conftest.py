import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from airflow_provider_contractforge_snowflake.local import LocalSnowflake
from integration_test.cluster import Cluster
from tests.airflow.harness import Airflow, DagRun
from tests.helpers import Account

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]
ROLES = {"admin": "admin", "viewer": "viewer", "seller": "op"}


@dataclass
class Site:
    """A running API server, whose Snowflake has lived through `history`."""

    url: str
    sf: Account
    sales: DagRun
    tokens: dict

    def ask(self, user, path, method="GET", **query):
        headers = {"Authorization": f"Bearer {self.tokens[user]}"} if user else {}
        return requests.request(method, f"{self.url}/contractforge{path}", params=query, headers=headers, timeout=60)


@pytest.fixture(scope="module")
def site(airflow_home, tmp_path_factory):
    from tests.report.history import live

    folder = tmp_path_factory.mktemp("site")
    (folder / "passwords.json").write_text(json.dumps(dict.fromkeys(ROLES, "word")))
    settings = {
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.report.logins.Logins",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(map(":".join, ROLES.items())),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(folder / "passwords.json"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.getenv("PYTHONPATH")])),
    }
    with LocalSnowflake() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environ().items():
            patch.setenv(name, value)
        sf = Account(server, server.connect())
        sales = live(sf, Airflow(folder, patch))
        with Cluster(airflow_home, settings).serving_pages() as url:
            logins = {
                user: requests.post(f"{url}/auth/token", json={"username": user, "password": "word"}, timeout=120)
                for user in ROLES
            }
            yield Site(url, sf, sales, {user: login.json()["access_token"] for user, login in logins.items()})


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser, site):
    """Opens a path of the server, or a file. A script's error, a dialog or a request elsewhere fails the test."""
    contexts, trouble = [], []

    def refuse(route):
        trouble.append(route.request.url)
        route.abort()

    def open_page(place="/contractforge/", user="admin", width=1280, **options):
        context = browser.new_context(viewport={"width": width, "height": 900}, **options)
        contexts.append(context)
        context.add_cookies([{"name": "_token", "value": site.tokens[user], "url": site.url}])
        context.route(lambda url: not url.startswith((site.url, "file:")), refuse)
        page = context.new_page()
        for event in ("pageerror", "dialog"):
            page.on(event, lambda happened: trouble.append(happened))
        page.on("console", lambda message: "Content Security Policy" in message.text and trouble.append(message.text))
        page.goto(place if place.startswith("file:") else site.url + place)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []
