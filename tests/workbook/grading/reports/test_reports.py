import csv
import json
import shutil
from pathlib import Path

import pytest

from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT, write_workbook
from tests.workbook.grading.classroom import ONE, Classroom, zipped

ODD = "Øyvind Łukasik Işık Đinh Strauß"  # noqa: RUF001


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


def test_a_page_s_name_is_its_student_s_for_good(room):
    room.grade({f"{name}/one.txt": "" for name in ("mei-ng", "!!", "gone", "रीमा शर्मा")})
    (room.out / "feedback" / "mine.html").write_text("Notes", encoding="utf-8")
    shutil.rmtree(room.source / "gone")
    room.grade({f"{name}/one.txt": "" for name in ("Mei Ng", "gone!", "राम शर्मा")}, drop=["gone"])
    pages = {path.stem for path in (room.out / "feedback").iterdir()}
    assert pages == {"mei-ng", "mei-ng-2", "student-", "mine", "gone-2", "रीमा-शर्मा", "राम-शर्मा"}
    assert "<h1>Mei Ng</h1>" in room.feedback("mei-ng-2")


def test_a_file_that_cannot_be_replaced_is_named_and_the_change_is_not_lost(room, monkeypatch):
    def refuse(draft, target):
        if target.name == "grades.csv":
            raise PermissionError(13, "In use", str(draft))
        return replace(draft, target)

    replace = Path.replace
    room.grade({f"ada/{ONE}": NO_UPPER_LIMIT})
    with monkeypatch.context() as patch, pytest.raises(PermissionError, match=r"[/\\]grades\.csv"):
        patch.setattr(Path, "replace", refuse)
        room.grade({f"ada/{ONE}": RIGHT})
    room.grade()
    assert room.changes() == {"ada": ["01 from 1 to 3", "total from 1 to 3"]}


async def test_the_class_page_sorts_filters_and_fits_a_phone(room, page):
    long = "Wolfeschlegelsteinhausenbergerdorffvoralternwarenge"
    files = {f"Müller/{ONE}": RIGHT, f"{long}/{ONE}": NO_UPPER_LIMIT, "bo.zip": "?"}
    files[f"{ODD}/essay.md"] = "Mine"
    room.grade(
        files | {"Müller/essay.md": "<b>My view</b>"}, points={"01": 12}, written={"essay": 2}
    )
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto((room.out / "index.html").as_uri())
    names = page.locator("#marks tbody tr:visible a").all_inner_texts
    await page.get_by_role("button", name="01").click()
    assert await names() == ["bo", ODD, long, "Müller"]
    marks = await page.locator("#marks tbody td:nth-child(4)").all_inner_texts()
    assert marks == ["\N{EN DASH}", "(0)", "4✗", "12"]
    await page.get_by_role("button", name="01").click()
    await page.get_by_label("Show").select_option("open")
    assert await names() == ["Müller", ODD, "bo"]
    await page.get_by_label("Name or id").fill("mull")
    assert await names() == ["Müller"]
    for typed, found in ("lukasik", ODD), ("oyvind", ODD), ("isik dinh strauss", ODD), ("r", None):
        await page.get_by_label("Name or id").fill(typed)
        assert await names() == ([found] if found else ["Müller", ODD])
    await page.get_by_role("link", name="Exercises").click()
    await page.locator("#marks").get_by_role("link", name="Müller").click()
    await page.go_back()
    assert (await names(), await page.input_value("#name")) == (["Müller", ODD], "r")
    await page.get_by_text("becomes the nearer limit").click()
    assert long in await page.inner_text("#checks + div")
    assert await page.get_by_text("<b>My view</b>").is_visible()
    for name in ("index.html", f"feedback/{long[:50].lower()}.html"):
        await page.goto((room.out / name).as_uri())
        assert await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_a_whole_course_s_marks_fit_on_paper(tmp_path, page):
    room = Classroom(
        tmp_path, write_workbook(tmp_path / "b", *(f"{n}_e{n}" for n in range(10, 46)))
    )
    room.grade({"ada/e10.py": RIGHT}, points={"total": 100})
    await page.set_viewport_size({"width": 960, "height": 700})  # Letter, on its side.
    await page.emulate_media(media="print")
    await page.goto((room.out / "index.html").as_uri())
    assert await page.evaluate("document.documentElement.scrollWidth") == 960


async def test_the_pages_link_up_and_show_students_text_as_text(room, page):
    markup = "<img src=x onerror=alert(1)>"
    source = f"print({markup!r})\n{NO_UPPER_LIMIT}"
    files = {f"{markup}/{ONE}": source, f"ada/{ONE}": RIGHT, "bo.zip": "?"}
    room.source = room.root / "class.zip"
    room.source.write_bytes(zipped(files))
    room.grade()
    await page.goto((room.out / "index.html").as_uri())
    text = await page.inner_text("body")
    assert "bo.zip is damaged" in text and "01:test_outside_becomes_the_limit" in text
    bars = [bar.split() for bar in await page.locator(".chart div").all_inner_texts()]
    assert [bar[1][:2] for bar in bars if bar[0] == "1"] == ["10", "50"]
    await page.get_by_role("link", name=markup).first.click()
    assert await page.inner_text("h1") == markup
    assert await page.inner_text("pre.faint") == markup
    assert "--case 1 --seed 7" in await page.inner_text("body")
    assert await page.locator("img").count() == 0
