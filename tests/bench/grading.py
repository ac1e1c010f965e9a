"""Grading a class, beside nbgrader. Both get the same ten functions and the same ten checks."""

import csv
import json
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from nanocore.workbook.course.authoring.handout import original
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.copies import groups
from tests.bench.measuring import NANOCORE, Row, alternately, peer, seconds, watched
from tests.workbook.grading.marking.test_copies import disguised, invented

CHECKS = range(1, 11)
CLASS_SIZE = 20
FUNCTION = "def times_{n}(x):\n    {body}\n"
CHECK = '''
@points(1)
def test_times_{n}(answer):
    """times_{n} multiplies."""
    expect(answer.times_{n}(7), {n} * 7, "the product")
'''


def measure(scratch: Path) -> Iterator[Row]:
    workbook = _workbook(scratch / "workbook")
    nbgrader = peer("nbgrader==0.9.6") / "nbgrader"
    course = _nbgrader_course(scratch / "course", nbgrader)
    ours, theirs = alternately(
        3,
        lambda: _grade(workbook, CLASS_SIZE, one_core=True)[0],
        lambda: _autograde(course, nbgrader),
    )
    yield Row(
        f"Grading {CLASS_SIZE} submissions on one core, confined",
        f"{ours:.3f} s each",
        f"nbgrader {theirs:.2f} s each",
        f"{theirs / ours:.1f} times faster",
        "at least 5",
        theirs / ours >= 5,
    )
    (small, _), (large, peak) = _grade(workbook, 200), _grade(workbook, 2_000)
    yield Row(
        "Grading 2,000 submissions on all cores",
        f"{large:.3f} s each",
        f"at 200: {small:.3f} s each",
        f"{large / small - 1:+.0%}; {peak:.0f} MB",
        "within 20%; under 500 MB",
        large / small <= 1.2 and peak < 500,
    )
    large, small = alternately(3, lambda: _search(3_000), lambda: _search(300))
    yield Row(
        "Searching 3,000 different answers for copies",
        f"{1000 * large:.1f} ms each",
        f"at 300: {1000 * small:.1f} ms each",
        f"{large / small - 1:+.0%}",
        "within 50%",
        large / small <= 1.5,
    )


def _search(size: int) -> float:
    """Seconds for each answer. One in fifty is a disguised copy, and must be found."""
    sources = [invented(seed).encode() for seed in range(size - size // 50)]
    sources += map(disguised, sources[: size // 50])
    answers = [(Student(str(number)), source) for number, source in enumerate(sources)]
    exercise, started = Workbook.find(original()).exercises[0], time.perf_counter()
    assert len(groups(exercise, [], answers)) == size // 50
    return (time.perf_counter() - started) / size


def _body(student: int, n: int) -> str:
    """Each student gets one function wrong. No two files are alike, as alike ones run only once."""
    return f"return {n + (n == 1 + student % 10)} * x  # {student}"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _one_core() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def _workbook(root: Path) -> Path:
    scaffold = "".join(FUNCTION.format(n=n, body="raise NotImplementedError") for n in CHECKS)
    kit = "from nanocore.workbook.course.kit import expect, points\n"
    files = {
        "exercise.toml": 'title = "x"\nkind = "build"\nlesson = "01"\nminutes = 5\nhints = []\n',
        "times.py": scaffold,
        ".scaffold.py": scaffold,
        "checks.py": kit + "".join(CHECK.format(n=n) for n in CHECKS),
    }
    for name, text in files.items():
        _write(root / "exercises" / "01_times" / name, text)
    return root


def _grade(workbook: Path, size: int, one_core: bool = False) -> tuple[float, float]:
    """Seconds for each submission, start-up included, and the peak memory of all processes."""
    work, out = workbook.parent / f"class-{size}", workbook.parent / "grades"
    for student in range(size):
        answer = "".join(FUNCTION.format(n=n, body=_body(student, n)) for n in CHECKS)
        _write(work / f"student{student}" / "times.py", answer)
    shutil.rmtree(out, ignore_errors=True)
    elapsed, peak = watched(
        [NANOCORE, "grade", work, "--out", out, *["--jobs", "1"] * one_core],
        cwd=workbook,
        preexec_fn=_one_core if one_core else None,
    )
    assert not json.loads((out / "results.json").read_bytes())["unconfined"]
    assert _marks(out / "grades.csv", "total") == [9] * size
    return elapsed / size, peak


def _marks(table: Path, column: str) -> list[float]:
    with table.open(encoding="utf-8-sig", newline="") as file:
        return [float(row[column]) for row in csv.DictReader(file)]


def _nbgrader_course(root: Path, nbgrader: Path) -> Path:
    def cell(name: str, source: str, *, check: bool) -> dict:
        flags = {"grade": check, "locked": check, "solution": not check, "task": False}
        metadata = {"grade_id": name, "schema_version": 3, **flags} | (
            {"points": 1} if check else {}
        )
        blank = {"cell_type": "code", "execution_count": None, "outputs": []}
        return blank | {"id": name, "metadata": {"nbgrader": metadata}, "source": source}

    cells = []
    for n in CHECKS:
        body = f"### BEGIN SOLUTION\n    return {n} * x\n    ### END SOLUTION"
        cells.append(cell(f"answer{n}", FUNCTION.format(n=n, body=body), check=False))
        cells.append(cell(f"check{n}", f"assert times_{n}(7) == {n} * 7", check=True))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"cells": cells, "metadata": {"kernelspec": kernel}}
    notebook |= {"nbformat": 4, "nbformat_minor": 5}
    _write(root / "source" / "times" / "times.ipynb", json.dumps(notebook))
    _nbgrader(nbgrader, root, "generate_assignment", "times")
    released = json.loads((root / "release" / "times" / "times.ipynb").read_bytes())
    for student in range(CLASS_SIZE):
        for n, answer in zip(CHECKS, released["cells"][::2], strict=True):
            answer["source"] = FUNCTION.format(n=n, body=_body(student, n))
        _write(root / f"submitted/student{student}/times/times.ipynb", json.dumps(released))
    return root


def _nbgrader(program: Path, course: Path, *arguments: str) -> float:
    activated = os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    return seconds([program, *arguments], cwd=course, env=activated, preexec_fn=_one_core)


def _autograde(course: Path, nbgrader: Path) -> float:
    elapsed = _nbgrader(nbgrader, course, "autograde", "times", "--force")
    _nbgrader(nbgrader, course, "export")
    assert _marks(course / "grades.csv", "score") == [9] * CLASS_SIZE
    return elapsed / CLASS_SIZE
