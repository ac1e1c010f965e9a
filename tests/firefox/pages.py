"""The site and the stand-alone pages in Firefox. Only `make firefox` runs these."""

import asyncio

import pytest

from tests.channels.parts import TOKEN, echo, gateway, make_agent
from tests.firefox.driver import firefox
from tests.record.test_page import chats, report
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT
from tests.workbook.grading.classroom import ONE, Classroom
from tests.workbook.site.test_visit import visit, weeks  # noqa: F401
from tests.workbook.site.visitor import served

HAS = "([selector, text]) => document.querySelector(selector)?.innerText.includes(text)"
FITS = "() => document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def page(downloads):
    with firefox(downloads) as page:
        yield page


async def test_a_record_s_page_links_opens_a_request_whole_and_searches(page, tmp_path):
    (path := tmp_path / "page.html").write_text(report(chats(30)), encoding="utf-8")
    await page.set_viewport_size({"width": 500, "height": 800})
    await page.goto(path.as_uri())
    await page.press(".list a", "Enter")
    shown = await page.inner_text("#s1-moment-40")
    assert all(text in shown for text in ("It forgot.", "Question 17?", "Question 20?"))
    assert await page.evaluate(FITS)
    await page.fill("#search", "question 25?")
    await page.wait_for_function(HAS, ["#hits", "Request 25 (sent in requests: 25"])
    await page.click("#hits li:last-child a")
    assert await page.inner_text(".found") == "Question 25?"


async def test_the_class_page_keeps_its_filter_after_a_look_at_feedback(page, tmp_path):
    room = Classroom(tmp_path)
    room.grade({f"Łukasik/{ONE}": NO_UPPER_LIMIT, f"ada/{ONE}": RIGHT})
    await page.goto((room.out / "index.html").as_uri())
    await page.fill("#name", "lukasik")
    await page.click("#marks tbody a")
    await page.wait_for_function(HAS, ["h1", "Łukasik"])
    assert "Replay" in await page.inner_text("dl") and await page.evaluate(FITS)
    await page.go_back()
    assert await page.inner_text("#shown") == "1 of 2"


async def test_the_chat_page_has_a_turn(page, tmp_path):
    async with gateway(make_agent(tmp_path, echo)) as port:
        await page.goto(f"http://127.0.0.1:{port}/#token={TOKEN}")
        await page.wait_for_selector("#send:enabled")
        await page.fill("#text", "<b>ok</b>")
        await page.press("#text", "Enter")
        await page.wait_for_selector(".latency")
        await page.reload()
        await page.wait_for_function(HAS, [".assistant", "You said <b>ok</b>"])


async def test_a_learner_visits_the_site_in_two_weeks(page, downloads, weeks, tmp_path):  # noqa: F811
    async def download(selector):
        await page.click(selector)
        async with asyncio.timeout(60):
            while (
                not (saved := list(downloads.iterdir())) or saved[1:] or not saved[0].stat().st_size
            ):
                await asyncio.sleep(0.1)
        return saved[0].read_bytes()

    await page.set_viewport_size({"width": 1280, "height": 900})
    with served(weeks.put_up(tmp_path / "my course")) as address:
        await page.goto(address)
        await visit(page, download, weeks, tmp_path)
