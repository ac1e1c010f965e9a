"""The page for a record, as HTML and in a browser."""

import re
from random import Random

import pytest

from nanocore.messages import SystemMessage, UserMessage
from nanocore.record import Received, Record, Request, ToolStart
from nanocore.record.views.page import Flag, Section, link, record_page
from nanocore.record.views.view import Cell, table

MARKUP = "</td></script><img src=x onerror=alert(1)>"


def chats(turns, sessions=("a", "b", "c")):
    """Chats that take turns, and now and then lose a message or change their system prompt."""
    dice, moments = Random(1), []
    said = [[SystemMessage("Be brief. " * 30)] for _ in range(3)]
    for turn in range(1, turns + 1):
        history, place = said[turn % 3], {"turn": turn, "session": sessions[turn % 3]}
        history += [UserMessage("ok"), UserMessage(f"Question {turn}?")]
        if turn % 4 == 0:
            del history[dice.randrange(1, len(history) - 1)]
        if turn % 7 == 0:
            history[0] = SystemMessage(f"Prompt {turn % 2}. " * 30)
        moments.append(Received(f"Question {turn}?", **place))
        moments.append(Request(turn, "m", tuple(history), ({"name": "pay"},), **place))
    return Record(tuple(moments))


def report(record):
    overview = table("Verdicts", ["why"], [[Cell("to the moment", link=link(1, 40))]])
    flags = [Flag(MARKUP, 40, "It forgot.", [(MARKUP, MARKUP)]), Flag("nowhere", None, MARKUP)]
    paid = Record((ToolStart(1, MARKUP, {MARKUP: 4200}, session=MARKUP, turn=1),))
    sections = [Section(MARKUP, paid), Section("Broken", record, flags)]
    return record_page(MARKUP, MARKUP, sections, overview)


def test_every_link_leads_to_one_place_and_markup_stays_text():
    html = report(chats(30))
    ids = re.findall(r' id="([^"]+)"', html)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]+)"', html)) <= set(ids)
    assert "<img" not in html


def test_chats_that_interleave_take_linear_space_even_with_no_sessions():
    few, many = (len(record_page("", "", [Section("", chats(n, [""] * 3))])) for n in (60, 600))
    assert many < 10 * few


@pytest.mark.parametrize("long_from", [3000, 0], ids=["short", "long"])
async def test_a_reader_follows_a_verdict_reads_each_request_whole_and_searches(
    page,
    tmp_path,
    monkeypatch,
    long_from,
):
    monkeypatch.setattr("nanocore.record.views.page.MAX_DETAILED", long_from)
    record = chats(30)
    (path := tmp_path / "page.html").write_text(report(record), encoding="utf-8")
    await page.set_viewport_size({"width": 360, "height": 640})
    await page.goto(path.as_uri())
    await page.get_by_text("to the moment").press("Enter")
    reason = await page.locator("#s1-moment-40 > p").bounding_box()
    assert 0 <= reason["y"] < 640
    assert await page.evaluate("document.documentElement.scrollWidth") == 360

    await page.keyboard.press("/")
    await page.keyboard.type("question 25?")
    await page.keyboard.press("Enter")
    assert "Request 25 (sent in requests: 25" in await page.inner_text("#hits")
    await page.fill("#search", '(1)>": 4200')
    await page.keyboard.press("Enter")
    await page.keyboard.press("Enter")
    assert await page.locator(".found details[open]").is_visible()

    await page.locator("#s1-turn-3 > summary").click()
    assert "Question 3?" in await page.inner_text("#s1-turn-3 .lanes")
    await page.goto(f"{path.as_uri()}#s1-moment-9")
    assert await page.inner_text("#s1-moment-9:focus") == "#9 → Question 5?"

    await page.click("#unfold")
    await page.uncheck("#changes")
    shown = await page.eval_on_selector_all(
        ".request",
        """tables => tables.map(table => [...table.querySelectorAll(".sent, .copy:not(.dropped)")]
            .map(row => [parseInt(row.cells[0].textContent) || 0, row.cells[2].textContent]))""",
    )
    assert shown == [
        [*([n, m.content] for n, m in enumerate(request.messages)), [0, '{"name": "pay"}']]
        for request in record.of(Request)
    ]
