"""Serves a built site under a sub-path, to a Chromium that can reach no other host."""

import asyncio
import threading
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.async_api import async_playwright

from tests.browser import LEAN, find_browser

PATIENCE_MS = 600_000  # Only a failing test waits this long.


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def served(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=site.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        finally:
            server.shutdown()


@asynccontextmanager
async def visiting(site):
    """The site's front page. A request to anywhere else cannot succeed, and fails the visit."""
    no_other_host = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=find_browser(), args=[*LEAN, no_other_host, "--no-proxy-server"]
        )
        context = await browser.new_context(viewport={"width": 1280, "height": 900})
        context.set_default_timeout(PATIENCE_MS)
        asked = []
        context.on("request", lambda request: asked.append(request.url))
        with served(site) as address:
            page = await context.new_page()
            await page.goto(address)
            await page.locator(".jp-Notebook").wait_for()
            yield page
        await browser.close()
    here = address.removesuffix(f"{site.name}/")
    assert [url for url in asked if url.startswith("http") and not url.startswith(here)] == []


_START = """path => jupyterapp.serviceManager.sessions.startNew(
  { path, name: path, type: "", kernel: { name: "python" } })"""
_RUN = """async (session, code) => {
  const outputs = [];
  const running = session.kernel.requestExecute({ code, stop_on_error: false });
  running.onIOPub = (m) => outputs.push({ output_type: m.header.msg_type, ...m.content });
  await running.done;
  return outputs;
}"""


@asynccontextmanager
async def kernel(page, path):
    """A new kernel in the folder of `path`, as a function from a cell's code to its outputs."""
    session = await page.evaluate_handle(_START, path)
    yield lambda code: asyncio.wait_for(session.evaluate(_RUN, code), PATIENCE_MS / 1000)
    await session.evaluate("session => session.shutdown()")


def text_of(outputs):
    """What a cell printed, showed and raised. Printing comes in other pieces in a browser."""
    parts = []
    for output in outputs:
        parts += output.get("text", "")
        if "data" in output:
            parts += [*(output["data"].get("text/html") or output["data"]["text/plain"]), "\n"]
        if output["output_type"] == "error":
            parts += f"{output['ename']}: {output['evalue']}"
    return "".join(parts).strip()
