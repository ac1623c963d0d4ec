import shutil
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE.split())


@pytest.fixture
def visit(browser):
    """Opens a page. The test then fails on any error, dialog or request that the page makes."""

    @contextmanager
    def watched(path):
        page, faults, address = browser.new_page(offline=True), [], path.resolve().as_uri()
        page.set_default_timeout(20_000)
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url != address and faults.append(sent.url))
        page.goto(address)
        assert "For research use only" in page.inner_text("header")
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not {"nan", "NaN", "None"} & set(page.inner_text("body").split())
        yield page
        page.close()
        assert not faults

    with ExitStack() as pages:
        yield lambda path: pages.enter_context(watched(path))
