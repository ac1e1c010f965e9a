"""Tiny workbooks. The first exercise is the example in the author's guide, as printed there."""

import re
import textwrap
from pathlib import Path

from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.process import run
from nanocore.workbook.course.workbook import Workbook

GUIDE = Path(__file__).parents[3] / "docs" / "authoring.md"
RIGHT = "def clamp(value, low, high):\n    return max(low, min(value, high))\n"
NO_UPPER_LIMIT = "def clamp(value, low, high):\n    return max(low, value)\n"
HEADER = "import pytest\nfrom nanocore.workbook.course.kit import *\n"


def write_workbook(root, *ids, example="90_clamp"):
    files = re.findall(r"^`(\S+/\S+)`\n\n```\w+\n(.*?)^```", GUIDE.read_text("utf-8"), re.M | re.S)
    for id in ids or [example]:
        for name, text in (file for file in files if example in file[0]):
            path = root / name.replace(example, id).replace("clamp.py", f"{id[3:]}.py")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        folder = root / "exercises" / id
        (folder / ".scaffold.py").write_bytes((folder / f"{id[3:]}.py").read_bytes())
    (root / "lessons").mkdir(exist_ok=True)
    (root / "lessons" / "01_first.ipynb").write_text("{}", encoding="utf-8")
    return Workbook.find(root)


def grade(root, source, checks=None, fork=True, **options):
    """Check an answer against the example's checks, or against others."""
    (exercise,) = write_workbook(root).exercises
    if checks:
        exercise.checks_file.write_text(HEADER + textwrap.dedent(checks), encoding="utf-8")
    if isinstance(source, str):
        source = textwrap.dedent(source).encode()
    return run(Job(exercise, source, **options), fork=fork)


def statuses(result):
    return [check.status for check in result.checks]


def failure(result):
    return result.first_failed.failure
