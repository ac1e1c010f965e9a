"""A real browser for tests: `from tests.browser import page`, then `async def test_x(page)`.

This uses playwright's async API. The sync one keeps an event loop of its own running, which
breaks every async test that comes after it in the same process.
"""

import os
import shutil

import pytest
from playwright.async_api import async_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
# Chromium draws its address bar as web pages, unseen, which takes a second for each test. This
# option replaces playwright's own, so it also names the features that would use the network.
UNUSED = """WebUIOmniboxPopup WebUIOmniboxAimPopup InitialWebUI WebUIReloadButton
    PreloadTopChromeWebUI SpareRendererForSitePerProcess AimEnabled DialMediaRouteProvider
    HttpsUpgrades LensOverlay MediaRouter NetworkTimeServiceQuerying OptimizationHints PaintHolding
    Translate"""
LEAN = [f"--disable-features={','.join(UNUSED.split())}"]


def find_browser():
    """The browser's path. Without one the test is skipped, except in CI, where it fails."""
    if named := os.environ.get("NANOCORE_BROWSER"):
        return shutil.which(named) or pytest.fail(f"NANOCORE_BROWSER is no program: {named}")
    if found := next(filter(None, map(shutil.which, NAMES)), None):
        return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up("needs Chromium or Chrome on PATH, or its path in NANOCORE_BROWSER")


@pytest.fixture
async def page():
    """A tab in a new browser. An uncaught error in the page's scripts fails the test."""
    path, errors = find_browser(), []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=LEAN)
        context = await browser.new_context()
        context.on("weberror", lambda found: errors.append(found.error))
        yield await context.new_page()
        await browser.close()
    assert errors == []
