import contextlib
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.course.learning.progress import check_one
from nanocore.workbook.grading.marking import assignment, batch
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.options import Options
from nanocore.workbook.grading.sandbox import worker
from nanocore.workbook.grading.sandbox.pools import Workers, local_workers
from tests.workbook.course.test_stages import HALF_A_SIGN, SIGN
from tests.workbook.course.test_stages import book as stages  # noqa: F401
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT, write_workbook
from tests.workbook.grading.classroom import HIDDEN, ONE, TWO, Classroom, points, write

CLASS = {f"ada/{ONE}": RIGHT, f"bo/{ONE}": NO_UPPER_LIMIT}


def edit(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def test_a_second_run_grades_only_what_changed(room, monkeypatch):
    def runs(files=None, **options):
        room.grade(files, **options)
        return room.outcome.runs

    exercise = room.book.exercises[0]
    assert runs(CLASS | {f"cy/{ONE}": exercise.scaffold()}) == 2
    assert runs() == 0
    assert runs({f"bo/{ONE}": RIGHT + "# Fixed."}) == 1
    assert runs(seed=8) == 2
    assert runs(hidden=room.hide()) == 2
    edit(exercise.checks_file, "seeded=3", "seeded=2")
    assert runs() == 4
    monkeypatch.setattr(assignment, "version", lambda name: "another pytest")
    assert runs() == 4


def test_new_points_need_no_run(room):
    room.grade(CLASS)
    edit(room.book.exercises[0].checks_file, "@points(2)", "@points(4)")
    assert (points(room.grade()["ada"]), room.outcome.runs) == ([5, 0], 0)
    file = write(room.root, {"points.toml": "\ufeff01 = 30\r\ntwo = 10\r\n"}) / "points.toml"
    assert (points(room.grade(points=file)["bo"]), room.outcome.runs) == ([6, 0], 0)
    file.write_text("total = 100\n01 = 30\n02 = 10", encoding="utf-8")
    assert [grade.total for grade in room.grade(points=file).values()] == [75, 15]
    assert room.grade(points=file, only=["01"])["ada"].total == 100


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("01 = -1", "needs a number"),
        ("01 = nan", "needs a number"),
        ("01 = '5'", "needs a number"),
        ("03 = 5", "no exercise '03'"),
        ("01 = 5\none = 6", "twice"),
        ("total = 0", "no points"),
        ("01: 5", "TOML"),
    ],
)
def test_a_mistake_in_the_points_is_named(room, text, words):
    with pytest.raises(NanocoreError, match=words):
        room.assignment(points=write(room.root, {"p": text}) / "p")


def test_an_interrupted_batch_resumes_with_its_seed(room, monkeypatch):
    def put_and_stop(self, key, result):
        put(self, key, result)
        raise KeyboardInterrupt

    put = Store.put
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "put", put_and_stop)
        room.grade(CLASS, seed=None)
    seed = Options.read(room.out, Options()).seed
    assert [grade.total for grade in room.grade(seed=None).values()] == [3, 1]
    assert (room.outcome.runs, room.outcome.seed) == (1, seed)
    assert seed != 0


def test_check_with_the_seed_gives_the_same_verdicts(room):
    mark = room.grade(CLASS, seed=31)["bo"].marks[0]
    checked = check_one(room.book, room.book.exercises[0], room.source / "bo", seed=31)
    assert mark.checks == checked.checks


def test_nothing_from_a_hidden_check_reaches_feedback(room):
    source = "def clamp(value, low, high):\n    print(value)\n    assert value < 1000, value\n"
    source += "    return max(low, min(value, high))\n"
    grade = room.grade({f"eve/{ONE}": source, f"ada/{ONE}": RIGHT}, hidden=room.hide())
    assert (points(grade["eve"]), points(grade["ada"])) == ([3, 0], [7, 0])
    assert grade["eve"].marks[0].checks[-1].failure.printed == "987654"
    assert "0 / 4" in room.feedback("eve")
    assert "zebra" not in room.feedback("eve") and "987654" not in room.feedback("eve")


def test_patching_during_a_hidden_check_forfeits_the_whole_exercise(room):
    patch = "    if value > 1000: import pytest; pytest.skip = None\n    return"
    grade = room.grade({f"eve/{ONE}": RIGHT.replace("    return", patch)}, hidden=room.hide())
    assert (grade["eve"].status, grade["eve"].total) == ("review", 0)


def test_unconfined_answers_cannot_print_hidden_checks_into_feedback(room):
    hidden = room.hide()
    with ThreadPoolExecutor(1) as pool:
        workers = contextlib.nullcontext(Workers(pool, 1, ["read your files"]))
        source = "print('ze' + 'bra')\nraise Exception('ze' + 'bra')"
        room.grade({f"eve/{ONE}": source}, hidden=hidden, workers=workers)
    assert "zebra" not in room.feedback("eve")
    assert "read your files" in (room.out / "index.html").read_text(encoding="utf-8")


def test_broken_checks_give_no_mark_and_are_tried_again(room):
    hidden = room.hide(f"import zebra_helper\n{HIDDEN}")
    for runs in (3, 1):
        grade = room.grade({f"ada/{ONE}": RIGHT, f"ada/{TWO}": RIGHT}, hidden=hidden)["ada"]
        assert (grade.status, points(grade), room.outcome.runs) == (
            "partly graded",
            [None, 3],
            runs,
        )
    assert "zebra_helper" in grade.concerns[0]
    assert "zebra" not in room.feedback("ada")


def test_a_mistake_in_a_hidden_check_costs_nobody_a_point(room):
    grades = room.grade(CLASS, hidden=room.hide(HIDDEN.replace("expect(", "requier(")))
    assert [points(grade) for grade in grades.values()] == [[None, 0]] * 2
    assert "test_zebra" in grades["ada"].concerns[0] and "requier" in grades["ada"].concerns[0]


def test_a_run_whose_worker_dies_is_made_again(room):
    worker.close_servers()
    server = worker._Server()
    server._process.kill()
    worker._idle.put(server)
    grades = room.grade(CLASS, workers=local_workers(1))
    assert ([grade.total for grade in grades.values()], room.outcome.runs) == ([3, 1], 3)
    assert not server._folder.exists()


def test_a_run_that_is_cut_off_twice_is_flagged_and_not_kept(room, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(batch, "examine", lambda t: replace(worker.examine(t), ending="interrupted"))
        grade = room.grade({f"ada/{ONE}": RIGHT})["ada"]
    assert (grade.status, points(grade), room.outcome.runs) == ("partly graded", [None, 0], 2)
    assert grade.concerns and "Provisional" in room.feedback("ada")
    assert room.grade()["ada"].total == 3
    assert "Provisional" not in room.feedback("ada")


def test_scaled_marks_add_up(tmp_path):
    room = Classroom(tmp_path, write_workbook(tmp_path / "book", "01_a", "02_b", "03_c"))
    files = {f"ada/{name}.py": RIGHT for name in "abc"}
    grades = room.grade(
        files | {f"bo/{name}.py": NO_UPPER_LIMIT for name in "abc"}, points={"total": 100}
    )
    assert (points(grades["ada"]), grades["ada"].total) == ([33.34, 33.33, 33.33], 100)
    assert (points(grades["bo"]), grades["bo"].total) == ([11.11] * 3, 33.33)


def test_a_void_check_is_not_run_and_the_others_share_its_points(room):
    hidden = room.hide(HIDDEN.replace("    situation", "    while True: pass\n    situation"))
    grades = room.grade(CLASS, hidden=hidden, void=["01:zebra"])
    assert [grade.total for grade in grades.values()] == [7, 2.33]
    assert "counts for nobody" in room.feedback("ada") and "zebra" not in room.feedback("ada")
    assert room.grade(void=["1:test_outside_becomes_the_limit"])["bo"].total == 7
    for check, words in [("01:nothing", "no check"), ("01:inside_is_unchanged", "no visible")]:
        with pytest.raises(NanocoreError, match=words):
            room.grade(void=[check])


def test_a_check_that_nobody_passes_is_named(room):
    hidden = room.hide(HIDDEN.replace("), 1,", "), 2,"))
    room.grade(CLASS | {f"cy/{ONE}": RIGHT}, hidden=hidden)
    assert room.outcome.notes[0].startswith("Nobody passed 01:test_zebra.")


def test_hidden_checks_are_not_counted_and_can_be_revealed_without_a_run(room):
    assert room.grade(CLASS, hidden=room.hide())["bo"].marks[0].reason.startswith("1 of 2 checks")
    room.grade(reveal=True)
    assert "A zebra case." in room.feedback("bo") and room.outcome.runs == 0
    assert "--only test_zebra" not in room.feedback("bo")
    room.grade(reveal=False)
    assert "zebra" not in room.feedback("bo")


def test_one_file_answers_all_its_stages(stages, tmp_path):  # noqa: F811
    files = {"ada/exercises/mine.py": RIGHT + SIGN, "bo/mine-1.py": RIGHT + HALF_A_SIGN}
    files["cy/exercises/mine.py"] = stages.exercise("31").scaffold()
    grades = Classroom(tmp_path, stages).grade(files, only=["31", "32"])
    assert [points(grade) for grade in grades.values()] == [[3, 2], [3, 1], [0, 0]]
    assert grades["cy"].reasons == ["Not attempted: 31, 32."]


def test_a_worker_with_another_nanocore_is_refused(room, monkeypatch):
    monkeypatch.setattr(assignment, "runtime", lambda: "another")
    with pytest.raises(NanocoreError, match="different nanocore"):
        room.grade(CLASS)


def test_the_first_format_of_the_store_opens_and_a_newer_one_is_refused(tmp_path):
    path = tmp_path / "runs.sqlite"
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript((Path(__file__).parents[1] / "data" / "runs_1.sql").read_text("utf-8"))
        with contextlib.closing(Store(path)) as store:
            assert (store.seed(None), store.get("key").points) == (123456789, 1)
        db.execute("PRAGMA user_version = 4")
    with pytest.raises(NanocoreError, match="newer nanocore"):
        Store(path)
    shutil.copy(__file__, path)
    with pytest.raises(NanocoreError, match="cannot be used"):
        Store(path)
