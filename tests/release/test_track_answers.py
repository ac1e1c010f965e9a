"""A released answer to a stage of the build track keeps its marks under today's checks."""

import pytest

from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.process import run
from nanocore.workbook.course.workbook import Workbook
from tests.release.conftest import ROOT, since


@since("b0eb8e0")
@pytest.mark.parametrize("number", ["31", "32", "33", "34", "35", "36"])
def test_a_released_solution_keeps_full_marks(release, number):
    stage = Workbook.find(ROOT).exercise(number)
    source = (release.workbook / "solutions" / stage.id / "my_agent.py").read_bytes()
    assert run(Job(stage, source)).first_failed is None
