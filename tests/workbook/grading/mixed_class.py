"""A seeded class of mixed submissions, with the marks that each should get.

Nothing here uses the grading package. Full marks are added up from the text of `checks.py`. A
known wrong answer should get what `nanocore check` gives it, and fail the check that it names.
"""

import codecs
import random
import re
from dataclasses import dataclass, field

from nanocore.workbook.course.authoring.wrong import read_wrong
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.process import run_all
from tests.workbook.grading.classroom import write, zipped

SEED = 0  # The one at which `verify` proves that each wrong answer fails its check.
KINDS = {"right": 35, "alternative": 15, "wrong": 25, "untouched": 10, "missing": 10, "syntax": 5}
LAYOUTS = ("folder", "zip", "nested", "renamed", "workbook", "windows", "canvas", "moodle")
LOOP_EVERY, DAMAGED_EVERY = 40, 25  # Students.


@dataclass
class Expected:
    points: dict = field(default_factory=dict)  # By exercise. None is "could not be graded".
    fails: dict = field(default_factory=dict)  # By exercise, a check that must not pass.


def write_class(root, book, size, seed=1):
    """Write the submissions, and return what is expected by student."""
    rng, expected, wrong = random.Random(seed), {}, []
    for number in range(size):
        name, files = f"student{number:04}", {}
        expected[name] = marks = Expected()
        for exercise in book.exercises:
            (kind,) = rng.choices(list(KINDS), list(KINDS.values()))
            if exercise == book.exercises[-1] and not files and kind == "missing":
                kind = "untouched"
            if (
                number % LOOP_EVERY == 3
                and exercise == book.exercises[number % len(book.exercises)]
            ):
                kind = "loop"
            source = _source(kind, book, exercise)
            marks.points[exercise.id] = _most(exercise) if kind in ("right", "alternative") else 0
            if kind == "wrong":
                answer = rng.choice(read_wrong(book.solution(exercise)))
                source, marks.fails[exercise.id] = answer.source, answer.fails
                wrong.append((marks, exercise, source))
            if kind != "missing":
                # Identical files are run only once, so some are made to differ.
                signed = kind != "untouched" and rng.random() < 0.3
                files[exercise] = source + (f"\n# By {name}.\n".encode() if signed else b"")
        if number % DAMAGED_EVERY == 9:
            expected[name] = Expected(dict.fromkeys(marks.points))
            write(root, {f"{name}.zip": _laid_out("zip", name, 0, files)[f"{name}.zip"][:-30]})
        else:
            write(root, _laid_out(LAYOUTS[number % len(LAYOUTS)], name, number, files))
    jobs = {(exercise, source): Job(exercise, source, SEED) for _, exercise, source in wrong}
    checked = dict(zip(jobs, run_all(jobs.values()), strict=True))
    for marks, exercise, source in wrong:
        marks.points[exercise.id] = checked[exercise, source].points
    return expected


def _most(exercise):
    return sum(map(int, re.findall(rb"(?m)^@points\((\d+)\)", exercise.checks_file.read_bytes())))


def _source(kind, book, exercise):
    right = book.solution(exercise).read_bytes()
    return {
        "right": right,
        "alternative": book.solution(exercise).with_name("alternative.py").read_bytes(),
        "untouched": exercise.scaffold(),
        "syntax": right + b"\ndef broken(:\n",
        "loop": right + b"\nwhile True:\n    pass\n",
    }.get(kind)


def _laid_out(layout, name, number, answers):
    files = {exercise.relative_file: source for exercise, source in answers.items()}
    match layout:
        case "zip":
            return {f"{name}.zip": zipped(files)}
        case "nested":
            forks = {f"__MACOSX/{path}": b"\0\5\26\7" for path in files}
            return {f"{name}.zip": zipped({"work/inner.zip": zipped(files | forks)})}
        case "renamed":
            return {f"{name}/{e.name.title()} (1).PY": source for e, source in answers.items()}
        case "workbook":
            files |= {f".ipynb_checkpoints/{e.file.name}": b"old" for e in answers}
            files |= {f"exercises/{e.id}/checks.py": b"def test_easy(): pass" for e in answers}
            files |= {"conftest.py": b"raise SystemExit", ".git/HEAD": b"ref"}
        case "windows":
            files = {p: codecs.BOM_UTF8 + s.replace(b"\n", b"\r\n") for p, s in files.items()}
        case "canvas":
            return {f"{name}_LATE_{number}_77_submission-1.zip": zipped(files)}
        case "moodle":
            return {f"{name}_{number}_assignsubmission_file/submission.zip": zipped(files)}
    return {f"{name}/{path}": source for path, source in files.items()}
