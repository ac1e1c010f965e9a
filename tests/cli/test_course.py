import codecs
import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nanocore.cli.course.learning import app
from nanocore.errors import NanocoreError
from nanocore.workbook.course.authoring import handout
from tests.workbook.course.toy import HEADER, NO_UPPER_LIMIT, RIGHT, write_workbook

ONE = Path("exercises/01_one/one.py")
TWO = Path("exercises/02_two/two.py")


@pytest.fixture(autouse=True)
def book(tmp_path, monkeypatch):
    book = write_workbook(tmp_path / "book", "01_one", "02_two")
    monkeypatch.chdir(book.root)
    monkeypatch.delenv("MAKELEVEL", raising=False)
    return book


def nanocore(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def marks(line):
    done = nanocore(f"{line} --json")
    found = json.loads(done.stdout)["exercises"]
    return done.exit_code, [(each["status"], each["points"]) for each in found]


def test_a_fresh_workbook_points_at_the_first_exercise_and_its_lesson():
    done = nanocore("check")
    assert done.exit_code == 0
    assert "Next is exercise 01" in done.stdout
    assert "lessons/01_first.ipynb" in done.stdout


def test_only_an_attempt_fails_the_course_unless_strict():
    assert marks("check --strict") == (1, [("todo", 0), ("todo", 0)])
    assert marks("check 01") == (1, [("todo", 0)])
    ONE.write_text(RIGHT, encoding="utf-8")
    assert marks("check") == (0, [("passed", 3), ("todo", 0)])
    TWO.write_text(NO_UPPER_LIMIT, encoding="utf-8")
    assert marks("check") == (1, [("passed", 3), ("failed", 1)])


def test_saving_on_windows_is_not_an_attempt():
    ONE.write_bytes(codecs.BOM_UTF8 + ONE.read_bytes().replace(b"\n", b"\r\n"))
    assert marks("check") == (0, [("todo", 0), ("todo", 0)])


@pytest.mark.parametrize("name", ["2", "TWO", "exercises/02_two/"])
def test_an_exercise_is_found_by_any_name_from_any_folder(name, monkeypatch):
    monkeypatch.chdir("lessons")
    assert marks(f"check {name} --from solutions") == (0, [("passed", 3)])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check 7", "01_one, 02_two"),
        ("check --from nowhere", "not a folder"),
        ("check --from lessons", "no answers"),
        ("check 01 --only typo", "test_inside_is_unchanged"),
        ("check 01 --case 1", "needs --only"),
        ("submit exercises/01_one/one.py", "left alone"),
    ],
)
def test_a_mistake_on_the_command_line_is_explained(line, words):
    with pytest.raises(NanocoreError, match=words):
        nanocore(line)


def test_a_failure_says_everything_and_its_command_replays_it():
    ONE.write_text(NO_UPPER_LIMIT + r"print('\x1b[2J')", encoding="utf-8")
    text = nanocore("check 01 --seed 4").stdout
    for words in ("the nearer limit", "The range is", "at [1]", "01_one/one.py:1", r"\x1b[2J"):
        assert words in text
    assert "\x1b" not in text
    replay = text.split("Replay")[1].splitlines()[0].replace("nanocore", "")
    assert nanocore(replay).stdout.split("Rule")[1] == text.split("Rule")[1]


def test_advice_names_make_targets_under_make(monkeypatch):
    monkeypatch.setenv("MAKELEVEL", "1")
    assert "make check EX=01" in nanocore("check").stdout


def test_pdb_stops_in_the_learners_code_even_under_a_guard():
    ONE.write_text(RIGHT, encoding="utf-8")
    line = "check 01 --only outside_becomes_the_limit --case 2 --pdb"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nanocore", *line.split()],
        input="p 'gap', low - value\nc\n",
        capture_output=True,
        encoding="utf-8",
    )
    assert "('gap', 1)" in done.stdout
    assert done.returncode == 0
    imported = {row.split("|")[-1].strip() for row in done.stderr.splitlines()}
    assert "pytest" in imported
    assert imported.isdisjoint({"jsonschema", "nbclient", "jinja2", "httpx"})


@pytest.mark.parametrize("options", [[], ["--poll"]])
def test_watch_checks_what_is_saved(options):
    command = [sys.executable, "-m", "nanocore", "watch", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as watch:
        try:
            assert any("Watching" in line for line in watch.stdout)
            TWO.with_suffix(".new").write_text(RIGHT, encoding="utf-8")
            TWO.with_suffix(".new").replace(TWO)
            assert any("3 of 3 points" in line for line in watch.stdout)
        finally:
            watch.terminate()


def test_hints_come_one_at_a_time_for_the_current_exercise():
    TWO.write_text(NO_UPPER_LIMIT, encoding="utf-8")
    assert "Exercise 02" in nanocore("hint").stdout
    assert [nanocore("hint 02").stdout.count(" of 3") for _ in range(3)] == [2, 3, 3]
    stored = json.loads(Path(".nanocore/progress.json").read_bytes())
    assert stored == {"version": 1, "hints": {"02_two": 3}}


@pytest.mark.parametrize(("text", "words"), [("{", "damaged"), ('{"version": 2}', "newer")])
def test_unreadable_progress_is_left_alone(text, words):
    path = Path(".nanocore/progress.json")
    path.parent.mkdir()
    path.write_text(text, encoding="utf-8")
    with pytest.raises(NanocoreError, match=words):
        nanocore("hint 01")
    assert path.read_text(encoding="utf-8") == text


def test_the_short_route_is_followed_until_it_is_left():
    with pytest.raises(NanocoreError, match="No exercise in this workbook is on the short route"):
        nanocore("check --route short")
    about = TWO.with_name("exercise.toml")
    about.write_text(f"short_route = true\n{about.read_text('utf-8')}", encoding="utf-8")
    assert "nanocore check --route short" in nanocore("check").stdout
    for line in ("check --route short", "check", "hint"):
        assert "xercise 02" in nanocore(line).stdout
    TWO.write_text(RIGHT, encoding="utf-8")
    assert "Every exercise on the route passes." in nanocore("check").stdout
    assert marks("check --strict") == (1, [("todo", 0), ("passed", 3)])
    assert marks("check --strict --route short") == (0, [("passed", 3)])
    assert "Next is exercise 01" in nanocore("check --route full").stdout
    ONE.write_text(NO_UPPER_LIMIT, encoding="utf-8")
    assert "You are on exercise 01" in nanocore("check --route short").stdout


def test_reset_keeps_every_backup():
    scaffold = ONE.read_bytes()
    for work in (b"first", b"second", scaffold):
        ONE.write_bytes(work)
        nanocore("reset 01")
        assert ONE.read_bytes() == scaffold
    backups = sorted(Path(".nanocore/backups/01_one").iterdir())
    assert [path.read_bytes() for path in backups] == [b"first", b"second"]


def test_solution_is_shown_or_said_to_be_absent():
    assert nanocore("solution 01").stdout == RIGHT
    shutil.rmtree("solutions")
    with pytest.raises(NanocoreError, match="no solution"):
        nanocore("solution 01")


def test_submit_zips_only_the_learners_files():
    ONE.write_bytes(b"mine")
    assert "attempted: 01 (of 2)" in nanocore("submit").stdout
    with zipfile.ZipFile("submission.zip") as archive:
        assert archive.namelist() == [ONE.as_posix(), TWO.as_posix(), "submission.json"]
        assert archive.read(ONE.as_posix()) == b"mine"


def test_init_hands_out_clean_scaffolds_and_overwrites_nothing(book, monkeypatch):
    monkeypatch.setattr(handout, "original", lambda: book.root)
    ONE.write_text(RIGHT, encoding="utf-8")
    Path("lessons/.ipynb_checkpoints").mkdir()
    Path("lessons/.ipynb_checkpoints/old.ipynb").touch()
    nanocore("init ../copy")
    monkeypatch.chdir("../copy")
    names = {path.name for path in Path().iterdir()}
    assert names - {".handout.json"} == {
        ".gitignore",
        "Makefile",
        "README.md",
        "exercises",
        "lessons",
    }
    assert [path.name for path in Path("lessons").iterdir()] == ["01_first.ipynb"]
    assert marks("check") == (0, [("todo", 0), ("todo", 0)])
    ONE.write_bytes(b"mine")
    with pytest.raises(NanocoreError, match="nothing was written"):
        nanocore("init .")
    assert ONE.read_bytes() == b"mine"


def test_verify_fails_with_the_reason():
    Path("solutions/01_one/alternative.py").unlink()
    done = nanocore("verify 01")
    assert done.exit_code == 1
    assert "alternative.py is missing" in done.stdout


def process(line, **options):
    command = [sys.executable, "-m", "nanocore", *line.split()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


@pytest.mark.parametrize("copy", ["01_one - Copy", "01_one_old", "01_one (2)", "01_backup"])
def test_a_copy_of_an_exercise_is_passed_over_with_a_note(copy):
    shutil.copytree(ONE.parent, Path("exercises", copy))
    assert marks("check") == (0, [("todo", 0), ("todo", 0)])
    assert f"exercises/{copy} looks like a copy" in nanocore("check").stderr


def test_check_and_submit_say_that_a_helper_file_is_not_handed_in():
    ONE.with_name("helper.py").write_text(RIGHT, encoding="utf-8")
    ONE.write_text("from helper import clamp", encoding="utf-8")
    assert marks("check 01") == (1, [("failed", 0)])
    assert "Only one.py is checked and handed in" in nanocore("check 01").stdout
    assert "imports your own `helper`" in nanocore("submit").stdout.splitlines()[0]


def test_a_set_has_the_order_that_it_has_in_grading():
    ONE.write_text("def clamp(*_): return ''.join(set('abcdefghijkl'))", encoding="utf-8")
    code = [sys.executable, "-c", "print(''.join(set('abcdefghijkl')))"]
    order = subprocess.check_output(code, env=os.environ | {"PYTHONHASHSEED": "0"}, text=True)
    done = process("check 01", env=os.environ | {"PYTHONHASHSEED": "7"})
    assert order.strip() in done.stdout


def test_parts_that_are_not_written_stay_todo():
    source = "def clamp(value, low, high):\n    if low <= value <= high:\n        return value\n"
    ONE.write_text(source + "    raise NotImplementedError\n", encoding="utf-8")
    for line in ("check 01", "check"):
        text = nanocore(line).stdout
        assert "FAIL" not in text and "one.py:4" in text


def test_a_failure_of_the_checker_is_not_worded_as_the_learners():
    ONE.write_text(RIGHT, encoding="utf-8")
    checks = ONE.with_name("checks.py")
    checks.write_bytes(checks.read_bytes().replace(b"expect(results", b"expcet(results"))
    for line in ("check 01", "check"):
        done = nanocore(line)
        assert done.exit_code == 3 and "The checker failed" in done.stdout
        assert "FAIL" not in done.stdout and "Your code" not in done.stdout


def test_a_zip_that_cannot_be_written_leaves_the_old_one():
    resource = pytest.importorskip("resource")
    nanocore("submit")
    before = Path("submission.zip").read_bytes()
    ONE.write_bytes(os.urandom(9000))
    done = process("submit", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)))
    assert done.stderr == "nanocore: submission.zip: File too large\n"
    assert Path("submission.zip").read_bytes() == before


def test_a_scaffold_that_has_been_corrected_since_is_no_attempt():
    nanocore("verify 01 --seeds 0")
    ONE.with_name(".scaffold.py").write_bytes(b"# Corrected.\n" + ONE.read_bytes())
    assert marks("check") == (0, [("todo", 0), ("todo", 0)])


def test_a_submission_has_written_answers_and_says_what_it_was_checked_with():
    def about():
        nanocore("submit")
        with zipfile.ZipFile("submission.zip") as archive:
            assert archive.read("written/essay.md") == b"Because."
            return json.loads(archive.read("submission.json"))

    Path("written").mkdir()
    Path("written/essay.md").write_bytes(b"Because.")
    before = about()
    assert process("--version").stdout == f"nanocore {before['nanocore']}\n"
    for path in (ONE, ONE.with_name("helper.py"), TWO.with_name("checks.py")):
        path.write_bytes(b"pass")
    assert [about()["checks"][id] == was for id, was in before["checks"].items()] == [True, False]


def test_an_author_sees_a_hidden_failure_and_can_replay_it():
    Path("hidden").mkdir()
    check = "@points(4)\ndef test_far(answer): expect(answer.clamp(9, 0, 1), 2, 'it')"
    Path("hidden/01_one.py").write_text(HEADER + check, encoding="utf-8")
    assert marks("check --from solutions --hidden hidden") == (1, [("failed", 3), ("passed", 3)])
    text = nanocore("check 01 --from solutions --hidden hidden").stdout
    replay = text.split("Replay")[1].splitlines()[0].replace("nanocore", "")
    assert "test_far (hidden)" in text and "expected: 2" in nanocore(replay).stdout
    assert nanocore("verify 01 --seeds 0 --hidden hidden").exit_code == 1
