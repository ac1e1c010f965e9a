"""The chat page in a real browser. Starting one is dear, so each test tells a longer story."""

import asyncio
import shutil

from playwright.async_api import expect

from nanocore import AgentHook, AgentLoop, FakeProvider
from nanocore.channels.chat import Limits
from nanocore.channels.frames import MAX_FRAME_BYTES
from nanocore.channels.hub import Hub
from nanocore.messages import ToolCall
from nanocore.providers.fake import Reply
from nanocore.session.manager import SessionManager
from nanocore.settings import Settings
from tests.channels.parts import CALL, PATIENCE_S, TOKEN, Held, echo, gateway, make_agent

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

        await ask("Three")
        hub.chats["main"].clients.clear()  # As after a crash, the page is never told "idle".
    await status(page, "reconnecting")

    async with gateway(make_agent(tmp_path, ["Back again."], tool), port=port):
        await status(page, "idle")
        await expect(page.locator(".tool span")).to_have_text(["done", "done", "failed"])
        await send(page, "Four")
        await expect(bubbles).to_have_text([*said, "Four", "Back again."])


class HeldStream(AgentHook):
    """Stops a reply once its first delta has been shown."""

    async def on_stream(self, context, delta):
        if delta == "Half":
            await asyncio.Event().wait()


async def equals_the_session(page, workspace):
    stored = SessionManager(workspace).get_or_create("websocket:main").messages
    said = [m for m in stored if m.role != "tool" and m.content]
    await expect(page.locator(".user, .assistant")).to_have_text([m.content for m in said])
    await expect(page.locator(".user")).to_have_text([m.content for m in said if m.role == "user"])
    await expect(page.locator(".tool")).to_have_count(sum(m.role == "tool" for m in stored))
    return [m.content for m in said]


async def test_after_a_restart_or_a_crash_the_page_equals_the_session(page, tmp_path):
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    half = Reply(deltas=["Half", " a reply."])

    def agent(workspace, *script):
        return AgentLoop(FakeProvider(script), workspace, hooks=[HeldStream()])

    async def begin_half_a_reply(question):
        await send(page, question)
        await expect(page.locator(".assistant").last).to_have_text("Half")

    read = Reply(tool_calls=[ToolCall("c", "read_file", {"path": "missing.txt"})])
    async with gateway(agent(live, read, "Not there.", half)) as port:
        await page.goto(f"http://127.0.0.1:{port}/#token={TOKEN}")
        await send(page, "One")
        await expect(page.locator(".latency")).to_be_visible()
        await begin_half_a_reply("Two")

    async with gateway(agent(live, half), port=port):
        for _ in ("left open", "reloaded"):
            assert "never finished" in (await equals_the_session(page, live))[-1]
            await expect(page.locator(".tool span")).to_have_text("failed")
            await page.reload()
        await begin_half_a_reply("Three")
        await page.reload()  # The past comes from the session, and the running turn from replay.
        await expect(page.locator(".user")).to_have_text(["One", "Two", "Three"])
        await expect(page.locator(".assistant").last).to_have_text("Half")
        await send(page, "And this")
        await expect(page.locator(".user").last).to_have_text("And this")
        shutil.copytree(live, crashed)  # The files as `kill -9` would leave them.

    async with gateway(agent(crashed, "Back."), port=port):
        await expect(page.locator("#text")).to_have_value("And this")
        await page.press("#text", "Enter")
        await expect(page.locator(".latency")).to_be_visible()
        said = await equals_the_session(page, crashed)
        assert (said[-4], said[-2:]) == ("Three", ["And this", "Back."])


async def test_a_crash_gives_each_lost_message_back_to_its_own_tab(page, tmp_path):
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    script = ["Yes?", Reply(deltas=["Half", " a reply."])]
    other, watcher = await page.context.new_page(), await page.context.new_page()
    async with gateway(AgentLoop(FakeProvider(script), live, hooks=[HeldStream()])) as port:
        for tab in page, other, watcher:
            await tab.goto(f"http://127.0.0.1:{port}/#token={TOKEN}")
        await send(page, "hello")
        await expect(page.locator(".latency")).to_be_visible()
        await send(page, "book it")
        await expect(page.locator(".assistant").last).to_have_text("Half")
        for tab, text in (page, "ok"), (other, "for two"), (page, "hello"):
            await send(tab, text)
            await expect(tab.locator(".user").last).to_have_text(text)
        shutil.copytree(live, crashed)
        await other.goto("about:blank")  # As a reload does while the gateway is down.

    async with gateway(AgentLoop(FakeProvider([]), crashed), port=port):
        await other.go_back()
        await expect(page.locator("#text")).to_have_value("ok\n\nhello")
        await expect(other.locator("#text")).to_have_value("for two")
        await expect(watcher.locator(".user")).to_have_text(["hello", "book it"])
        await expect(watcher.locator("#text")).to_have_value("")


async def test_the_page_does_what_one_expects_of_a_chat(page, tmp_path):
    await page.set_viewport_size({"width": 360, "height": 640})
    async with gateway(make_agent(tmp_path, echo), Hub(Limits(window_bytes=2000))) as port:
        await page.goto(f"http://127.0.0.1:{port}/?chat={'x' * 65}#token={TOKEN}")
        await status(page, "refused")
        await expect(page.locator(".notice")).to_contain_text("1 to 64")

        await page.goto(f"http://127.0.0.1:{port}/?chat=my chat")
        await send(page, long := "line\n" * 500)
        await expect(page.locator(".latency")).to_be_in_viewport()
        second = await page.context.new_page()
        await second.goto(page.url)  # Too much has been said for replay.
        await expect(second.locator(".user, .assistant")).to_have_text([long, f"You said {long}"])
        await second.close()

        await page.locator("#transcript").evaluate("box => box.scrollTo(0, 0)")
        await expect(page.locator(".latency")).not_to_be_in_viewport()
        await send(page, "/new")
        await expect(page.locator(".divider")).to_be_in_viewport()
        assert await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_a_slow_summary_is_running_and_can_be_stopped(page, tmp_path):
    class SlowSummary(FakeProvider):
        async def chat(self, request, *more, **named):
            if request.messages[0].content.startswith("Summarise"):
                await asyncio.Event().wait()
            return await super().chat(request, *more, **named)

    agent = AgentLoop(SlowSummary(echo), tmp_path, settings=Settings(compact_after_messages=3))
    for question in ("One", "Two"):
        await agent.process_direct(question, "websocket:main")
    async with gateway(agent) as port:
        await page.goto(f"http://127.0.0.1:{port}/#token={TOKEN}")
        await send(page, "Three")
        await status(page, "running")
        await page.reload()
        await expect(page.locator(".user")).to_have_text(["One", "Two", "Three"])
        await page.click("#stop")
        await status(page, "idle")
