"""A plugin that gives a test a real browser: `async def test_x(page)`.

This uses playwright's async API. The sync one keeps an event loop of its own running, which
breaks every async test that comes after it in the same process.
"""

import inspect
import os
import shutil

import pytest
import pytest_asyncio

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
# Chromium draws its address bar as web pages, unseen, which takes a second for each test. This
# option replaces playwright's own, so it also names the features that would use the network.
UNUSED = """WebUIOmniboxPopup WebUIOmniboxAimPopup InitialWebUI WebUIReloadButton
    PreloadTopChromeWebUI SpareRendererForSitePerProcess AimEnabled DialMediaRouteProvider
    HttpsUpgrades LensOverlay MediaRouter NetworkTimeServiceQuerying OptimizationHints PaintHolding
    Translate"""
LEAN = ["--disable-gpu", f"--disable-features={','.join(UNUSED.split())}"]


def find_browser():
    """The browser's path. Without one the test is skipped, except in CI, where it fails."""
    if named := os.environ.get("NANOCORE_BROWSER"):
        return shutil.which(named) or pytest.fail(f"NANOCORE_BROWSER is no program: {named}")
    if found := next(filter(None, map(shutil.which, NAMES)), None):
        return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up("needs Chromium or Chrome on PATH, or its path in NANOCORE_BROWSER")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        started = await playwright.chromium.launch(executable_path=find_browser(), args=LEAN)
        yield started
        await started.close()


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    """A tab that shares nothing with earlier ones. An uncaught error in a script fails the test."""
    errors = []
    async with await browser.new_context() as context:
        context.on("weberror", lambda found: errors.append(found.error))
        yield await context.new_page()
    assert errors == []


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(obj):
    """A file's tests share one browser, so they must run on its event loop."""
    if inspect.iscoroutinefunction(obj) and "page" in inspect.signature(obj).parameters:
        pytest.mark.asyncio(loop_scope="module")(obj)
