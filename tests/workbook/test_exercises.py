from pathlib import Path

import pytest

from nanocore.workbook.course.authoring.syllabus import syllabus
from nanocore.workbook.course.authoring.verify import verify
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.process import run, run_all
from nanocore.workbook.course.workbook import Workbook

ROOT = Path(__file__).parents[2]
HANG = 'await __import__("asyncio").Event().wait(); '


# The build track's stages take longer: see course/test_track.py.
@pytest.mark.parametrize("name", [e.id for e in Workbook.find(ROOT).exercises if not e.shared])
def test_exercise_passes_right_answers_and_rejects_wrong_ones(name, in_a_small_process):
    book = Workbook.find(ROOT)
    problems = in_a_small_process(verify, book, book.exercise(name), seeds=1)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    ("number", "right", "slip", "words", "code"),
    [
        ("02", "context.iteration", "context.iter", "raised AttributeError", "context.iter,"),
        ("02", "async def after_", "def after_", "`async def`", "class IterationLog"),
        ("03", ", key=str.lower", "", "In the lines", "class FindItems"),
        ("03", "names = sorted(", HANG + "names = sorted(", "still waiting", "Event().wait()"),
        ("05", "seen.append(event.s", "sene.append(event.s", "raised NameError", "sene.append"),
        ("17", "append(call.id)", "append(call.di)", "raised AttributeError", "call.di"),
    ],
)
def test_a_slip_is_named_and_placed(number, right, slip, words, code):
    book = Workbook.find(ROOT)
    exercise = book.exercise(number)
    source = book.solution(exercise).read_text(encoding="utf-8").replace(right, slip)
    failure = run(Job(exercise, source.encode())).first_failed.failure
    assert words in failure.message and code in failure.code


def test_every_failed_prediction_says_why():
    book = Workbook.find(ROOT)
    source = b"def __getattr__(name):\n    return lambda *_: 'a guess'"
    jobs = [Job(exercise, source) for exercise in book.exercises if exercise.kind == "trace"]
    checks = [c for result in run_all(jobs) for c in result.checks if "predicted" in c.name]
    assert len(checks) >= 17
    assert [check.name for check in checks if not check.failure.why] == []


def test_the_syllabus_is_fresh():
    page = "\n".join(syllabus(Workbook.find(ROOT))) + "\n"
    stored = (ROOT / "docs" / "syllabus.md").read_text(encoding="utf-8")
    assert stored == page, "Run: nanocore syllabus > docs/syllabus.md"


def test_exercise_20_says_in_its_readme_that_stop_needs_the_bus():
    readme = ROOT / "exercises" / "20_persistence_tests" / "README.md"
    assert 'path="bus"' in readme.read_text(encoding="utf-8")
