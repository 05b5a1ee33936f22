import shutil
from datetime import timedelta

import pytest
from playwright.sync_api import sync_playwright

from airflow_provider_contractforge_snowflake.report import read_facts, render_page
from tests.helpers import contract

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page offline. Any error, dialog or request that it causes fails the test."""
    file, trouble = tmp_path / "report.html", []

    def open_page(html, width=1280):
        file.write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        for event in ("pageerror", "dialog"):
            page.on(event, lambda happened: trouble.append(happened))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.url != file.as_uri() and trouble.append(request.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    assert trouble == []


def test_charts_are_drawn_and_names_stay_text(history, show):
    page = show(render_page(read_facts(history.sf.connection), title="<i>Loads</i>"))
    bars = {name: page.locator(f"#chart-{name} .point").count() for name in ("reasons", "costs")}
    assert bars == {"reasons": 3, "costs": 1}
    assert page.evaluate("document.getElementById('chart-rows').data.map(t => t.y.reduce((a, b) => a + b))") == [5, 5]
    assert page.locator("#chart-runs .point").count() >= 3
    assert page.locator(".tiles b").all_inner_texts() == ["4", "1", "5", "5", "0.875"]
    assert page.locator("#lineage g").count() == 3

    assert page.inner_text("h1") == "<i>Loads</i>"
    for section, name in (
        ("#tables", history.table),
        ("#lineage", history.table),
        ("#chart-costs", history.table),
        ("#quality", history.rule),
        ("#chart-reasons", history.rule),
        ("#changes", history.column),
    ):
        assert name in page.text_content(section)
    page.locator("#chart-reasons").scroll_into_view_if_needed()
    page.locator("#chart-reasons .point").first.hover(force=True)
    assert history.rule in page.text_content("#chart-reasons .hovertext")
    assert page.locator("img, a").count() == 0


def test_the_page_fits_a_phone(history, show):
    page = show(render_page(read_facts(history.sf.connection)), width=390)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_period_without_runs_says_so(sf, show):
    sf.run(contract(source={"type": "sql", "query": "SELECT 1 AS ID"}))
    assert "No credits have been attributed" in show(render_page(read_facts(sf.connection))).inner_text("#credits")
    sf.server.advance_clock(timedelta(days=31))
    assert "Nothing ran in this period" in show(render_page(read_facts(sf.connection))).inner_text("main")
