"""A browser, for the tests that need one."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
OFFLINE += ["--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("the step-through page needs a browser, and there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a picture's page, and checks afterwards that it raised no error and fetched nothing."""
    page, errors, fetched, files = browser.new_page(), [], set(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: fetched.add(request.url.partition("#")[0]))

    def open_page(picture, size=(1280, 720), suffix="html"):
        files.append(picture.save(tmp_path / f"page{len(files)}.{suffix}").as_uri())
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.goto(files[-1])
        return page

    yield open_page
    page.close()
    assert not errors
    assert fetched == set(files)
