"""The Chromium on PATH, driven by Playwright, with every complaint of the page recorded."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
PATIENCE_MS = 60_000


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "These tests need chromium on PATH."
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[*QUIET, "--disable-sync", "--no-first-run", ONLY_LOOPBACK]
        )


@contextmanager
def tab(browser, **options):
    """A page whose `complaints` are its console's errors and warnings, and whose `requests` are all it sent."""
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.complaints, page.requests = [], []
        page.on("console", lambda said: said.type in ("error", "warning") and page.complaints.append(said.text))
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("request", lambda request: page.requests.append(request))
        yield page


def ready(page):
    page.locator("body[data-ready]").wait_for()
    return page
