"""The viewer in a real browser. Starting one is slow, so each test is a whole visit."""

from playwright.async_api import expect

from nanocore.log import ViewLogger
from nanocore.workbook.logs import Viewer, follow
from tests.workbook.logs.samples import append, chat, entry, line

HTML = "<img src=x onerror=alert(1)><script>alert(2)</script>"


async def test_a_reader_compares_two_sessions_while_the_log_grows_and_the_server_restarts(
    page,
    tmp_path,
):
    path = await chat(tmp_path, ("a", "List the files."), (HTML, f"Reply with {HTML} only."))
    left, right = page.locator(".pane[data-side='0']"), page.locator(".pane[data-side='1']")
    with Viewer(path) as first:
        await page.goto(first.url)
        kinds = ["session", "turn", "call", "session", "turn"]
        await expect(page.locator("nav .kind")).to_have_text(kinds)

        await page.get_by_label("Show nanocore.session.key=a", exact=True).click()
        await page.get_by_label(f"Show nanocore.session.key={HTML} beside").click()
        await right.locator(".entry summary", has_text="role assistant content").click()
        await expect(right.locator("dd").nth(1)).to_have_text(HTML)
        await expect(left).to_contain_text("list_dir")
        await expect(left).not_to_contain_text(HTML)
        await expect(page.locator("body img, body script")).to_have_count(0)

        append(path, b"torn\n")
        await chat(tmp_path, ("a", "Reply with LIVE only."))
        await expect(left).to_contain_text("content LIVE")
        await expect(page.locator("#counts")).to_contain_text("1 damaged")
        await expect(right.locator("dd").nth(1)).to_be_visible()  # What was opened stays open.

    await expect(page.get_by_role("status")).to_have_text("Reconnecting…")
    append(path, line("app.missed", "nanocore.session.key=a"))
    with Viewer(path, port=first.port):
        await expect(page.get_by_role("alert")).to_contain_text("new address")
    with Viewer(path, port=first.port, token=first.token):
        await expect(left).to_contain_text("app.missed")
        await expect(left.locator(".entry", has_text="content LIVE")).to_have_count(1)
        await expect(page.get_by_role("status")).to_have_text("Live")

        path.write_bytes(line("app.fresh", "nanocore.session.key=a"))
        await expect(page.locator(".event")).to_have_text(["app.fresh"])


async def test_a_programs_own_scopes_are_grouped_and_the_oldest_entries_make_room(
    page,
    monkeypatch,
):
    monkeypatch.setattr(follow, "CAPACITY", 3)
    monkeypatch.setattr(follow, "PAGE_ENTRIES", 2)
    view = ViewLogger()
    view.log_entry(entry("one", "job=1", "step=x", level="error", message="Broke"))
    view.log_entry(entry("two", "job=2"))
    view.log_entry(entry("three", "job=2", note={"deep": "Needle"}))
    with Viewer(view) as served:
        await page.goto(served.url)
        await expect(page.locator(".event")).to_have_text(["one", "two", "three"])
        await expect(page.locator("nav .pick")).to_have_text(["All", "job 1", "step x", "job 2"])
        await expect(page.locator("nav .trouble")).to_have_text(["1 error"] * 3 + [""])

        view.log_entry(entry("four"))
        await expect(page.locator(".event")).to_have_text(["two", "three", "four"])
        await expect(page.locator("nav .pick")).to_have_text(["All", "job 2"])
        await expect(page.locator("#counts")).to_have_text("newest 3 of 4 entries")

        await page.get_by_label("Filter").fill("needle")
        await expect(page.locator(".event")).to_have_text(["three"])


async def test_a_failed_call_is_marked_and_the_newest_turn_is_named_and_in_view(
    page,
    tmp_path,
):
    path = await chat(tmp_path, ("a", "Read missing.txt."), *[("b", "Hello")] * 25)
    newest = page.locator(".newest")
    with Viewer(path) as served:
        await page.goto(served.url)
        await expect(newest).to_be_in_viewport()

        await chat(tmp_path, ("a", "Reply with LIVE only."))  # In a folded session, further up.
        await expect(page.locator("nav .pick", has_text="Reply with LIVE")).to_be_in_viewport()
        await expect(page.locator(".entry", has_text="content LIVE")).to_be_in_viewport()

        await page.get_by_label("Filter").fill("error")
        marked = ["All", "session a", "turn Read missing.txt.", "call read_file"]
        await expect(page.locator("nav .pick")).to_have_text(marked)
        await expect(page.locator("nav .trouble")).to_have_text(["1 error"] * 4)
        await expect(page.locator(".entry[data-level=error]")).to_contain_text("tool.finished")
        await expect(page.locator(".entry", has_text="state.finished")).to_have_count(0)
