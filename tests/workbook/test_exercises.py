from pathlib import Path

import pytest

from nanocore.workbook.course.verify import verify
from nanocore.workbook.course.workbook import Workbook

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("exercises/[0-9]*_*")))
def test_exercise_passes_right_answers_and_rejects_wrong_ones(name):
    book = Workbook.find(ROOT)
    problems = verify(book, book.exercise(name), seeds=1)
    assert not problems, "\n".join(problems)
