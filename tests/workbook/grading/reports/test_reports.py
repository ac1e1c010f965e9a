import csv
import json
import shutil

from tests.browser import page  # noqa: F401
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT
from tests.workbook.grading.classroom import ONE, zipped


def test_the_sheet_opens_in_a_spreadsheet_and_no_name_becomes_a_formula(room):
    names = ["=1+1", "@Zoë, B", "a;=1+1"]
    room.grade({f"{name}/{ONE}": RIGHT for name in names} | {"-bad.zip": "?"})
    raw = (room.out / "grades.csv").read_bytes()
    assert raw.startswith(b"\xef\xbb\xbfstudent,total,status,01_one,02_two,")
    rows = list(csv.reader(raw.decode().splitlines()))[1:]
    assert [row[:5] for row in rows] == [
        ["'-bad", "", "not graded", "", ""],
        ["'=1+1", "3", "graded", "3", "0"],
        ["'@Zoë, B", "3", "graded", "3", "0"],
        ["a;'=1+1", "3", "graded", "3", "0"],
    ]
    assert rows[0][-1].startswith("'-bad.zip is damaged")


def test_results_hold_the_seed_and_every_check(room):
    room.grade({f"bo/{ONE}": NO_UPPER_LIMIT}, hidden=room.hide())
    results = json.loads((room.out / "results.json").read_bytes())
    assert (results["version"], results["seed"], results["max_points"]) == (1, 7, 10)
    (student,) = results["students"]
    checks = student["exercises"][0]["checks"]
    assert [(check["status"], check["hidden"]) for check in checks] == [
        ("passed", False),
        ("failed", False),
        ("failed", True),
    ]


def test_everybody_has_a_page_of_their_own_and_none_goes_stale(room):
    room.grade({f"{name}/one.txt": "" for name in ("Mei Ng", "mei-ng", "!!", "gone")})
    (room.out / "feedback" / "mine.html").write_text("Notes", encoding="utf-8")
    shutil.rmtree(room.source / "gone")
    room.grade()
    pages = {path.stem for path in (room.out / "feedback").iterdir()}
    assert pages == {"mei-ng", "mei-ng-2", "student-", "mine"}


async def test_the_pages_link_up_and_show_students_text_as_text(room, page):  # noqa: F811
    markup = "<img src=x onerror=alert(1)>"
    source = f"print({markup!r})\n{NO_UPPER_LIMIT}"
    files = {f"{markup}/{ONE}": source, f"ada/{ONE}": RIGHT, "bo.zip": "?"}
    room.source = room.root / "class.zip"
    room.source.write_bytes(zipped(files))
    room.grade()
    await page.goto((room.out / "index.html").as_uri())
    text = await page.inner_text("body")
    assert "bo.zip is damaged" in text and "01 test_outside_becomes_the_limit" in text
    bars = [bar.split() for bar in await page.locator(".chart div").all_inner_texts()]
    assert [bar[1][:2] for bar in bars if bar[0] == "1"] == ["10", "50"]
    await page.get_by_role("link", name=markup).click()
    assert await page.inner_text("h1") == markup
    assert await page.inner_text("pre.faint") == markup
    assert "--case 1 --seed 7" in await page.inner_text("body")
    assert await page.locator("img").count() == 0
