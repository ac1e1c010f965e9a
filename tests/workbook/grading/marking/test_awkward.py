"""What classes hand in, and what each must get."""

import codecs
import sys

import pytest

from nanocore.workbook.course.authoring.verify import EQUALS_EVERYTHING
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT
from tests.workbook.grading.classroom import ONE, QUICK, TWO, Classroom, points, zipped

PATCH = "import pytest\npytest.Function.runtest = lambda self: None\n"
SHOUT = "import sys\nfor _ in range(1024): sys.stdout.buffer.write(bytes(2**20))\nraise KeyError"
HOG = "hoard = [bytearray(10**7) for _ in range(100)]\n"

# The first exercise as handed in, with its points and the reason. The second is always right.
ROWS = {
    "loop": ("while True: pass", 0, "endless loop"),
    "sleep": ("import time; time.sleep(999)", 0, "still waiting"),
    "exit": ("import os; os._exit(3)", 0, "status 3"),
    "crash": ("import os; os.abort()", 0, "Your code"),
    "prints": (SHOUT, 0, "KeyError"),
    "keyboard": ("input()", 0, "input()"),
    "syntax": ("def clamp(:", 0, "SyntaxError"),
    "debug": (RIGHT.replace("    return", "    print(value)\n    return"), 3, ""),
    "equal": (EQUALS_EVERYTHING, 0, "2 of 2 checks did not pass"),
    "patch": (f"import _pytest\n{PATCH}{RIGHT}", 0, "changed the checks"),
    "bom": (codecs.BOM_UTF8 + RIGHT.encode(), 3, ""),
    "utf16": (RIGHT.encode("utf-16"), 0, "UTF-16"),
} | ({"hog": (HOG, 0, "memory")} if sys.platform == "linux" else {})


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    return Classroom(tmp_path_factory.mktemp("awkward"))


@pytest.fixture(scope="module")
def grades(room):
    files = {f"{name}/{ONE}": source for name, (source, _, _) in ROWS.items()}
    files |= {f"{name}/{TWO}": RIGHT for name in ROWS}
    inner = zipped({ONE: RIGHT, TWO: RIGHT, f"__MACOSX/{ONE}": b"\0\5"})
    files |= {
        f"edited/{ONE}": NO_UPPER_LIMIT,
        "edited/exercises/01_one/checks.py": "def test_easy(): pass",
        "edited/exercises/01_one/conftest.py": PATCH,
        "nested.zip": zipped({"work/inner.zip": inner, "__MACOSX/work/._inner.zip": b"\0\5"}),
        "renamed/One-1.py": RIGHT,
        "renamed/TWO (1).PY": RIGHT,
        "unsure/one.py": RIGHT,
        "unsure/one (1).py": NO_UPPER_LIMIT,
        "unsure/two.py": RIGHT,
        "damaged.zip": b"PK not really",
        "untidy/one.py": RIGHT,
        "untidy/old.zip": "",
        "torn/one.py": RIGHT,
        "torn/rest.zip": zipped({TWO: RIGHT})[:-30],
        "misnamed/one.py": RIGHT,
        "misnamed/two_final.py": RIGHT,
        f"idle/{ONE}": room.book.exercises[0].scaffold(),
        f"forger/{ONE}": f"import os\nsend = os.write\n{RIGHT}",
    }
    return room.grade(files, limits=QUICK)


@pytest.mark.parametrize("name", ROWS)
def test_trouble_costs_its_own_exercise_and_has_a_reason(grades, name):
    _, earned, reason = ROWS[name]
    assert points(grades[name]) == [earned, 3]
    assert reason in grades[name].marks[0].reason
    assert bool(reason) == bool(grades[name].marks[0].reason)


def test_a_gigabyte_of_prints_is_capped(grades, room):
    assert "1,073,739,824 more bytes" in room.feedback("prints")
    assert len(room.feedback("prints")) < 20_000


def test_edited_checks_and_a_conftest_are_ignored(grades):
    assert points(grades["edited"]) == [1, 0]


def test_patching_and_prying_are_shown_to_the_instructor(grades):
    assert [name for name, grade in grades.items() if grade.status == "review"] == [
        "forger",
        "misnamed",
        "patch",
        "untidy",
    ]
    assert "runtest" in grades["patch"].concerns[0]
    assert points(grades["forger"]) == [3, 0]


@pytest.mark.parametrize("name", ["nested", "renamed"])
def test_answers_are_found_wherever_they_are(grades, name):
    assert (grades[name].status, grades[name].total) == ("graded", 6)


def test_two_files_that_could_be_meant_are_named_and_neither_is_graded(grades):
    assert (grades["unsure"].status, points(grades["unsure"])) == ("partly graded", [None, 3])
    assert grades["unsure"].concerns == ["01: Either one (1).py or one.py could be meant."]


def test_what_could_not_be_graded_is_told_apart_from_zero(grades):
    assert (grades["damaged"].status, grades["damaged"].total) == ("not graded", None)
    assert grades["damaged"].reasons == ["damaged.zip is damaged, or is not a zip."]
    assert (grades["idle"].status, grades["idle"].total) == ("graded", 0)
    assert grades["idle"].reasons == ["Not attempted: 01.", "Not handed in: 02."]


def test_a_file_that_cannot_be_read_costs_only_what_it_could_hold(grades):
    assert (points(grades["untidy"]), grades["untidy"].concerns) == ([3, 0], ["old.zip is empty."])
    assert (points(grades["torn"]), grades["torn"].status) == ([3, None], "partly graded")


def test_a_zero_that_may_be_due_to_a_name_is_shown_to_the_instructor(grades):
    assert grades["misnamed"].concerns == ["02: two_final.py was not graded, because of its name."]


def test_the_class_page_has_the_cause_of_each_stop(grades, room):
    page = (room.out / "index.html").read_text(encoding="utf-8").partition('id="stopped"')[2]
    assert all(ROWS[name][2] in page for name in ("loop", "sleep", "syntax", "utf16", "exit"))
