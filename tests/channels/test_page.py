"""The chat page in a real browser. Starting one is dear, so each test tells a longer story."""

from playwright.async_api import expect

from nanocore.channels.chat import Limits
from nanocore.channels.frames import MAX_FRAME_BYTES
from nanocore.channels.hub import Hub
from nanocore.messages import ToolCall
from nanocore.providers.fake import Reply
from tests.browser import page  # noqa: F401
from tests.channels.parts import CALL, PATIENCE_S, TOKEN, Held, gateway, make_agent

# ruff: noqa: F811 (an imported fixture is named again by each test that uses it)

expect.set_options(timeout=PATIENCE_S * 1000)

HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script> &amp;'


async def status(page, text):
    await expect(page.locator("#status")).to_have_text(text)


async def send(page, text):
    await expect(page.locator("#send")).to_be_enabled()
    await page.fill("#text", text)
    await page.press("#text", "Enter")


async def test_the_page_wants_its_token_and_keeps_text_as_text(page, tmp_path):
    call = Reply(reasoning=HTML, tool_calls=[ToolCall("c", "read_file", {"path": HTML})])
    async with gateway(make_agent(tmp_path, [call, Reply(deltas=[HTML[:9], HTML[9:]])])) as port:
        await page.goto(f"http://127.0.0.1:{port}/")
        await status(page, "refused")
        await page.goto(f"http://127.0.0.1:{port}/#token={TOKEN}")
        await send(page, HTML)
        await expect(page.locator(".latency")).to_be_visible()
        for _ in ("live", "replayed"):
            await expect(page.locator(".user, .reasoning div, .assistant")).to_have_text([HTML] * 3)
            await expect(page.locator(".tool span")).to_have_text("failed")
            assert await page.locator("body img, body script").count() == 0
            assert TOKEN not in page.url
            await page.reload()

        await send(page, "x" * MAX_FRAME_BYTES)
        await expect(page.locator(".notice")).to_contain_text("the frame is over")
        assert len(await page.input_value("#text")) == MAX_FRAME_BYTES


async def test_the_page_comes_through_a_reconnect_a_gap_and_a_restart(page, tmp_path):
    tool, hub = Held(), Hub(Limits(window_envelopes=10))
    script = [CALL, Reply(deltas=["Found", " it."]), CALL, Reply(deltas=list("abcdefghijkl")), CALL]
    bubbles, said = page.locator(".user, .assistant"), []

    async def ask(question):
        tool.release.clear()
        await send(page, question)
        await expect(page.locator(".tool span").last).to_have_text("running")
        await status(page, "running")
        said.extend([question, "Let me look."])

    def cut_the_line():
        (client,) = hub.chats["main"].clients
        client.drop()

    async def finish_unseen(answer):
        cut_the_line()
        tool.release.set()
        await status(page, "idle")
        said.append(answer)
        await expect(bubbles).to_have_text(said)

    async with gateway(make_agent(tmp_path, script, tool), hub) as port:
        await page.goto(f"http://127.0.0.1:{port}/#token={TOKEN}")
        await ask("One")
        cut_the_line()
        await expect(page.locator("#frames b", has_text="attached")).to_have_count(2)
        await status(page, "running")
        await finish_unseen("Found it.")
        await expect(page.locator(".notice")).to_have_count(0)

        await ask("Two")
        await finish_unseen("abcdefghijkl")
        await expect(page.locator(".notice")).to_contain_text("too old to replay")

        await ask("Three")
        hub.chats["main"].clients.clear()  # As after a crash, the page is never told "idle".
    await status(page, "reconnecting")

    async with gateway(make_agent(tmp_path, ["Back again."], tool), port=port):
        await status(page, "idle")
        await expect(page.locator(".notice").last).to_contain_text("restarted")
        await expect(page.locator(".tool span")).to_have_text(["done", *["no result seen"] * 2])
        await send(page, "Four")
        await expect(bubbles).to_have_text([*said, "Four", "Back again."])
