"""Firefox, through Selenium, with the few of Playwright's page methods that our tests share.

Playwright drives only its own build of Firefox. This needs `firefox` or `firefox-esr`, and
`geckodriver`, on PATH.
"""

import asyncio
import shutil
import time
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

PATIENCE_S = 600  # Only a failing test waits this long.
OFFLINE = {
    "network.dns.disabled": True,  # Tests use 127.0.0.1, which needs no name.
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
}
_AWAIT = """const [given, done] = arguments;
(async () => (%s)(given))().then((value) => done({ value }), (e) => done({ error: `${e}` }));"""
_VISIBLE = "s => [...document.querySelectorAll(s)].find((each) => each.checkVisibility())"


class Firefox:
    def __init__(self, driver):
        self.driver = driver

    async def goto(self, address):
        await asyncio.to_thread(self.driver.get, address)

    async def reload(self):
        await asyncio.to_thread(self.driver.refresh)

    async def go_back(self):
        await asyncio.to_thread(self.driver.back)

    async def set_viewport_size(self, size):
        self.driver.set_window_size(size["width"], size["height"])

    async def evaluate(self, function, arg=None):
        result = await asyncio.to_thread(self.driver.execute_async_script, _AWAIT % function, arg)
        assert "error" not in result, result["error"]
        return result.get("value")

    async def wait_for_function(self, function, arg=None):
        deadline = time.monotonic() + PATIENCE_S
        while not (value := await self.evaluate(function, arg)):
            assert time.monotonic() < deadline, f"never true: {function} of {arg}"
            await asyncio.sleep(0.1)
        return value

    async def wait_for_selector(self, selector):
        return await self.wait_for_function(_VISIBLE, selector)

    async def inner_text(self, selector):
        return (await self.wait_for_selector(selector)).text

    async def click(self, selector, button="left"):
        element = await self.wait_for_selector(selector)
        if button == "right":
            webdriver.ActionChains(self.driver).context_click(element).perform()
        else:
            await asyncio.to_thread(element.click)

    async def fill(self, selector, text):
        element = await self.wait_for_selector(selector)
        element.clear()
        element.send_keys(text)

    async def press(self, selector, key):
        (await self.wait_for_selector(selector)).send_keys(getattr(Keys, key.upper()))


@contextmanager
def firefox(downloads):
    binary, gecko = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver"),
    )
    if not (binary and gecko):  # Selenium would download them.
        pytest.fail("needs Firefox and geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("--headless")
    saving = {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    for name, value in (OFFLINE | saving).items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(gecko)) as driver:
        driver.set_window_size(1280, 900)
        driver.set_script_timeout(PATIENCE_S)
        driver.command_executor.client_config.timeout = PATIENCE_S
        yield Firefox(driver)
