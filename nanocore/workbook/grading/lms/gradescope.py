"""Builds an autograder for Gradescope, and is the program that runs inside it."""

import contextlib
import json
import re
import sys
import zipfile
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from nanocore.errors import NanocoreError
from nanocore.security.terminal import printable
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.files import in_folder
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.batch import Batch, local_workers
from nanocore.workbook.grading.marking.marks import Mark
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.sandbox.worker import package_files


def build(assignment: Assignment, seed: int, target: Path) -> None:
    """Zip this nanocore and the exercises as handed out, with the hidden checks and the points."""
    if target.exists() and not zipfile.is_zipfile(target):
        raise NanocoreError(f"{target} exists and is not a zip, so it was left alone.")
    scripts = Path(__file__).with_name("scripts")
    files = {path.name: path.read_text(encoding="utf-8").encode() for path in scripts.iterdir()}
    files |= {f"lib/nanocore/{name}": content for name, content in package_files().items()}
    for question in assignment.questions:
        id = question.exercise.id
        files |= {f"exercises/{id}/{name}": content for name, content in question.files.items()}
        files |= {f"hidden/{id}.py": question.hidden} if question.hidden else {}
    settings = {
        "points.toml": "".join(f'"{q.exercise.id}" = {q.worth}\n' for q in assignment.questions),
        "python-version": f"{sys.version_info.major}.{sys.version_info.minor}",
        "requirements.txt": "".join(_pinned()),
        "seed": str(seed),
    }
    files |= {name: text.encode() for name, text in settings.items()}
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix, so that the mode counts wherever the zip was made.
            entry.external_attr = (0o100755 if content.startswith(b"#!") else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _pinned() -> Iterator[str]:
    for requirement in metadata.requires("nanocore") or []:
        if "extra ==" not in requirement:
            name = re.split(r"[^\w.-]", requirement)[0]
            yield f"{name}=={metadata.version(name)}\n"


def autograde(root: Path) -> dict[str, Any]:
    """Grade `root/submission`, in the shape of Gradescope's results.json."""
    source = root / "source"
    hidden = source / "hidden" if (source / "hidden").is_dir() else None
    assignment = Assignment.load(Workbook.find(source), None, source / "points.toml", hidden)
    student = Student("", listings=[("", partial(in_folder, root / "submission"))])
    # One at a time: the machine has half a core, however many it reports.
    with local_workers(1) as workers, contextlib.closing(Store(Path(":memory:"))) as store:
        for gap in workers.gaps:
            print(f"On this machine a submission can {gap}.")
        batch = Batch(assignment, int((source / "seed").read_bytes()), store, workers)
        batch.run([student])
        (grade,) = batch.grades()
    for concern in grade.concerns:  # Only the instructor sees what is printed.
        print(printable(concern))
    return {
        "score": grade.total or 0,
        "output": grade.refusal and printable(f"This could not be graded. {grade.refusal}"),
        "output_format": "text",
        "test_output_format": "text",
        "stdout_visibility": "hidden",
        "tests": [_test(mark) for mark in grade.marks],
    }


def _test(mark: Mark) -> dict[str, Any]:
    return {
        "name": f"{mark.number} {mark.title}",
        "score": round(mark.points or 0, 2),
        "max_score": round(mark.max_points, 2),
        "status": "passed" if mark.status == "passed" else "failed",
        "output": printable("\n".join(filter(None, _lines(mark)))),
        "visibility": "visible",
    }


def _lines(mark: Mark) -> Iterator[str]:
    """There is no replay command here: students submit again, so the seed stays secret."""
    yield mark.reason
    for check in mark.visible:
        yield f"{check.status.replace('_', ' ')}: {check.rule} ({check.points}/{check.max_points})"
        if failure := check.failure:
            place = f"Line {failure.line}: {failure.code}" if failure.line else ""
            for text in (failure.situation, failure.message, place, failure.printed):
                yield from (f"    {line}" for line in text.splitlines())
    earned, offered = mark.hidden_points
    yield f"Hidden checks: {earned}/{offered}" if offered else ""


if __name__ == "__main__":
    results = json.dumps(autograde(Path(sys.argv[1])), indent=2)
    Path(sys.argv[1], "results", "results.json").write_text(results, encoding="utf-8")
