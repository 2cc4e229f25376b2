import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

OFFLINE_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_ARGUMENTS)


@pytest.mark.parametrize("fixture_name", ["typical_run", "special_text_run"])
def test_page_loads_without_errors_or_requests(browser, request, fixture_name):
    search, path = request.getfixturevalue(fixture_name)
    page, errors, requested_urls = browser.new_page(offline=True), [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda page_request: requested_urls.append(page_request.url))
    page.goto(path.as_uri())

    assert errors == []
    assert requested_urls == [path.as_uri()]
    assert f"{search.estimate_.estimate:.3f} on new data" in page.inner_text("h1")
    assert page.locator("section:not(#effects) svg.chart").count() == 9
    for width in (1200, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
