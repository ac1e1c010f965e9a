"""Releasing a workbook in parts, and correcting it."""

import json
import zipfile
from dataclasses import replace

import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.course import check
from nanocore.workbook.course.authoring.handout import Handout, write_copy
from nanocore.workbook.course.authoring.update import update
from nanocore.workbook.course.workbook import Workbook
from tests.workbook.course.toy import RIGHT, write_workbook

LESSON = "lessons/01_first.ipynb"
ONE, TWO = "exercises/01_one/one.py", "exercises/02_two/two.py"
CHECKS = "exercises/01_one/checks.py"


def notebook(*sources, outputs=()):
    cells = [{"cell_type": "code", "source": source, "outputs": outputs} for source in sources]
    return json.dumps({"cells": cells})


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def read(path):
    return path.read_text("utf-8")


@pytest.fixture
def ours(tmp_path):
    root = write_workbook(tmp_path / "ours", "01_one", "02_two", "03_later").root
    about = "exercises/03_later/exercise.toml"
    write(root, {about: read(root / about).replace('"01"', '"02"'), LESSON: notebook("a = 1")})
    write(root, {"lessons/02_later.ipynb": notebook("import data/later.py")})
    write(root, {"lessons/reasons/02.toml": "later = 1", "lessons/data/later.py": ""})
    write(root, {"written/essay.md": "Why?", "written/later.md": "", "docs/syllabus.md": "later"})
    write(root, {"exercises/01_one/one (solved later).py": RIGHT})
    return root


@pytest.fixture
def mine(ours, tmp_path):
    write_copy(tmp_path / "mine", ours, "01-02,essay")
    return tmp_path / "mine"


def changes(mine, ours, only="01-02,essay"):
    found = update(Workbook.find(mine), Handout.of(Workbook.find(ours), only))
    return {
        each.name: f"{each.verb} {each.note}".strip() for each in found if "/." not in each.name
    }


def test_neither_the_handout_nor_its_wheel_has_anything_unreleased(ours, tmp_path, monkeypatch):
    wheel = write_copy(tmp_path / "out", ours, "1, two essay", wheel=True)
    loose = {path.relative_to(wheel.parent).as_posix() for path in wheel.parent.rglob("*")}
    packed = {name.partition("template/")[2] for name in zipfile.ZipFile(wheel).namelist()}
    for names in (loose, packed):
        assert {ONE, TWO, LESSON, "written/essay.md"} <= names
        assert not [n for n in names if "later" in n or "02.toml" in n or "syllabus" in n]
    monkeypatch.chdir(wheel.parent)
    assert "`nanocore update` adds it" in repr(check("03"))


def test_what_is_new_is_added_and_the_rest_is_left(mine, ours):
    write(mine, {ONE: RIGHT, LESSON: notebook("a = 2"), "written/essay.md": "Because."})
    assert changes(mine, ours) == {}
    assert set(changes(mine, ours, "03").values()) == {"added"}
    assert [each.number for each in Workbook.find(mine).exercises] == ["01", "02", "03"]
    assert (read(mine / ONE), read(mine / LESSON)) == (RIGHT, notebook("a = 2"))


def test_a_file_that_was_only_run_or_saved_is_corrected(mine, ours):
    write(mine, {LESSON: notebook(["a = ", "1"], "", outputs=["1"])})
    (mine / CHECKS).write_bytes((ours / CHECKS).read_bytes().replace(b"\n", b"\r\n"))
    write(ours, {LESSON: notebook("a = 3"), CHECKS: "new", "exercises/02_two/.scaffold.py": "new"})
    assert changes(mine, ours) == dict.fromkeys([LESSON, CHECKS, TWO], "corrected")
    assert read(mine / TWO) == read(mine / CHECKS) == "new"


@pytest.mark.parametrize("has_manifest", [True, False])
def test_no_edit_is_lost_to_a_correction(mine, ours, has_manifest):
    if not has_manifest:  # As in a handout of version 1.0.
        (mine / ".handout.json").unlink()
    write(mine, {ONE: RIGHT, CHECKS: "my checks", "written/essay.md": "Because."})
    write(ours, {"exercises/01_one/.scaffold.py": "LIMIT = 3", CHECKS: "new"})
    write(ours, {"written/essay.md": "Why not?", LESSON: notebook("first correction")})
    write(mine, {LESSON: notebook("my first notes")})
    said = changes(mine, ours)
    write(ours, {LESSON: notebook("second correction")})
    write(mine, {LESSON: notebook("my later notes")})
    assert changes(mine, ours) == {LESSON: "corrected Yours is now lessons/01_first.yours.2.ipynb."}
    assert changes(mine, ours) == {}

    assert read(mine / ONE) == RIGHT and "+LIMIT = 3" in said[ONE]
    assert read(mine / "written/essay.md") == "Because."
    assert read(mine / "written/essay.corrected.md") == "Why not?"
    assert read(mine / ".nanocore/backups" / CHECKS) == "my checks"
    assert read(mine / LESSON) == notebook("second correction")
    kept = {read(path) for path in mine.glob("lessons/*.yours*")}
    assert kept == {notebook("my first notes"), notebook("my later notes")}


def test_an_older_handout_undoes_no_correction(mine, ours):
    def offer(version):
        list(update(Workbook.find(mine), replace(Handout.of(Workbook.find(ours)), version=version)))

    offer("9.0.post20260102")
    for older in ("8.0", "9.0.post20260101"):
        with pytest.raises(NanocoreError, match="nothing was changed"):
            offer(older)
    offer("9.0")


@pytest.mark.parametrize(("text", "words"), [("{", "damaged"), ('{"version": 2}', "newer")])
def test_an_unreadable_manifest_stops_the_update(mine, ours, text, words):
    write(mine, {".handout.json": text})
    with pytest.raises(NanocoreError, match=words):
        changes(mine, ours, "03")
    assert not (mine / "exercises/03_later").exists()


def test_a_solution_reaches_only_the_learner_that_it_is_released_to(ours, mine, tmp_path):
    write_copy(tmp_path / "stuck", ours, "01-02", solutions="01")
    book = Workbook.find(tmp_path / "mine")
    with pytest.raises(NanocoreError, match="no solution to 01_one"):
        book.solution(book.exercise("01"))
    changes = update(book, Handout.of(Workbook.find(tmp_path / "stuck")))
    assert "`nanocore solution 01 --take`" in "".join([change.note for change in changes])
    assert read(book.solution(book.exercise("01"))) == read(ours / "solutions/01_one/one.py")
    with pytest.raises(NanocoreError, match="no solution to 02_two"):
        book.solution(book.exercise("02"))


def test_a_handout_has_no_page_for_instructors_and_no_link_to_one(ours):
    write(ours, {"docs/grading.md": "", "docs/lab.md": "[A](grading.md#marks), [b](lab.md)"})
    docs = {n: text for n, text in Handout.of(Workbook.find(ours)).files.items() if "docs/" in n}
    assert docs == {"docs/lab.md": b"A, [b](lab.md)"}
