"""Builds an autograder for Gradescope, and is the program that runs inside it."""

import contextlib
import json
import re
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from nanocore.atomic import replacing, write_whole
from nanocore.errors import NanocoreError
from nanocore.security.terminal import printable
from nanocore.workbook.course.authoring.wheel import package_files
from nanocore.workbook.course.checking.results import CheckResult
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.answers import find_answers
from nanocore.workbook.grading.intake.files import loose_files
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.batch import Batch
from nanocore.workbook.grading.marking.marks import Mark, figure
from nanocore.workbook.grading.marking.store import Store, new_seed
from nanocore.workbook.grading.options import Options
from nanocore.workbook.grading.sandbox.confinement import keep_private
from nanocore.workbook.grading.sandbox.pools import local_workers


def build(book: Workbook, options: Options, target: Path) -> str:
    """Zip this nanocore, the exercises as handed out and the hidden checks. Returns a summary."""
    keep_private(book.root, target, options.hidden)
    assignment = Assignment.load(book, options)
    if target.exists() and not zipfile.is_zipfile(target):
        raise NanocoreError(f"{target} exists and is not a zip, so it was left alone.")
    scripts = Path(__file__).with_name("scripts")
    files = {path.name: path.read_text(encoding="utf-8").encode() for path in scripts.iterdir()}
    files |= {f"lib/{name}": content for name, content in package_files().items()}
    for question in assignment.exercises:
        id = question.id
        files |= {f"exercises/{id}/{name}": content for name, content in question.files.items()}
        files |= {f"hidden/{id}.py": question.hidden} if question.hidden else {}
    seed = new_seed() if options.seed is None else options.seed
    points = {question.id: question.worth for question in assignment.exercises}
    kept = Options(seed=seed, points=points, reveal=options.reveal)
    files["options.json"] = kept.model_dump_json().encode()
    files["python-version"] = sysconfig.get_python_version().encode()
    files["requirements.txt"] = "".join(_pinned()).encode()
    with replacing(target) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix, so that the mode counts wherever the zip was made.
            entry.external_attr = (0o100755 if content.startswith(b"#!") else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return f"Wrote {target}, worth {figure(assignment.worth)} points, with the seed {seed}."


def _pinned() -> Iterator[str]:
    for requirement in metadata.requires("nanocore") or []:
        if "extra ==" not in requirement:
            name = re.split(r"[^\w.-]", requirement)[0]
            yield f"{name}=={metadata.version(name)}\n"


def autograde(root: Path) -> dict[str, Any]:
    """Grade `root/submission`, in the shape of Gradescope's results.json."""
    source = root / "source"
    hidden = source / "hidden" if (source / "hidden").is_dir() else None
    options = Options(**json.loads((source / "options.json").read_bytes()) | {"hidden": hidden})
    assignment, student = Assignment.load(Workbook.find(source), options), Student("")
    work = find_answers(loose_files(root / "submission"), assignment.wanted())
    # One at a time: the machine has half a core, however many it reports.
    with local_workers(1) as workers, contextlib.closing(Store(Path(":memory:"))) as store:
        for gap in workers.gaps:
            print(f"On this machine a submission can {gap}.")
        batch = Batch(assignment, options.seed or 0, store, workers)
        batch.run([(student, work)])
        grade = batch.grade(student)
    for concern in grade.concerns:  # Only the instructor sees what is printed.
        print(printable(concern))
    said = [f"This could not be graded. {grade.refusal}"] if grade.refusal else [*grade.unread]
    if not grade.is_final:
        said.append("The score is not a final mark. Submit again, or tell your instructor.")
    return {
        "score": grade.total or 0,
        "output": printable(" ".join(said)),
        "output_format": "text",
        "test_output_format": "text",
        "stdout_visibility": "hidden",
        "tests": [test for mark in grade.marks for test in _tests(mark, options.reveal)],
    }


def _tests(mark: Mark, reveal: bool) -> Iterator[dict[str, Any]]:
    """Nothing that shows at once depends on a hidden verdict, or students would try until it does.

    While a test waits for publication, Gradescope also keeps the total back.
    """
    name, points = f"{mark.number} {mark.title}", mark.points or 0
    if not mark.hidden:
        lines = [mark.reason, *_lines(mark.visible)]
        yield _test(name, "visible", mark.status == "passed", lines, points, mark.max_points)
        return
    scale = mark.max_points / sum(check.max_points for check in mark.checks)
    score = round(scale * sum(check.points for check in mark.visible), 2)
    most = round(scale * sum(check.max_points for check in mark.visible), 2)
    passed = all(check.status == "passed" for check in mark.visible)
    lines = ["" if passed else mark.reason, *_lines(mark.visible)]
    yield _test(name, "visible", passed, lines, score, most)
    passed, detail = all(c.status == "passed" for c in mark.hidden), [*_lines(mark.hidden)]
    rest = round(points - score, 2), round(mark.max_points - most, 2)
    yield _test(
        f"{name}: hidden checks", "after_published", passed, detail if reveal else [], *rest
    )
    if not reveal:
        yield _test(f"{name}: hidden checks in detail", "hidden", passed, detail)


def _test(name: str, shown: str, passed: bool, lines: list[str], *points: float) -> dict[str, Any]:
    status, output = "passed" if passed else "failed", printable("\n".join(filter(None, lines)))
    test = {"name": name, "status": status, "output": output, "visibility": shown}
    return test | dict(zip(("score", "max_score"), points, strict=False))


def _lines(checks: list[CheckResult]) -> Iterator[str]:
    """There is no replay command here: students submit again, so the seed stays secret."""
    for check in checks:
        yield f"{check.status.replace('_', ' ')}: {check.rule} ({check.points}/{check.max_points})"
        if it := check.failure:
            place = f"Line {it.line}: {it.code}" if it.line else ""
            for text in (it.situation, it.message, it.why, it.drawing, place, it.printed):
                yield from (f"    {line}" for line in text.splitlines())


if __name__ == "__main__":
    results = json.dumps(autograde(Path(sys.argv[1])), indent=2)
    write_whole(Path(sys.argv[1], "results", "results.json"), results)
