"""A folder of grades that the second release wrote opens whole, and the term goes on in it."""

import csv
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nanocore.cli.main import app
from nanocore.errors import NanocoreError
from tests.release.conftest import since
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT, write_workbook
from tests.workbook.grading.classroom import write

CANVAS = """\
Student,ID,Section,Week 1 (71),Week 2 (72)
Points Possible,,,13,13
"Park, Mei",101,A,,
"Lind, Bo",102,A,,
"Okoro, Di",103,A,,
"Berg, Ada",104,A,,
"""
MOODLE = """\
Identifier,Full name,Group,Grade,Maximum grade
Participant 1,Bo Lind,Red,,3
Participant 2,Mei Ng,Red,,3
"""
FILES = {
    "first/ngmei_101_1_one.py": NO_UPPER_LIMIT,
    "first/lindbo_102_2_one.py": NO_UPPER_LIMIT,
    "first/okorodi_103_3_one.py": RIGHT,
    "first/okorodi_103_4_essay.md": "Because.",
    "first/stray/one.py": RIGHT,
    "late/parkmei_101_5_one.py": RIGHT,
    "late/lindbo_LATE_102_6_one.py": RIGHT,
    "export.csv": CANVAS,
    "adjust.csv": "student,exercise,points,comment\n103,essay,10,Good\n104,01,2,On paper\n",
    "teams/Red_1_assignsubmission_file/one.py": RIGHT,
    "sheet.csv": MOODLE,
    "apart.csv": "student,exercise,points\nBo Lind,01,1\nMei Ng,01,2\n",
}
THEN = [
    "first --written essay=10 --drop stray --gradebook export.csv --column 71",
    "late --drop ngmei --adjust adjust.csv",
    "teams --out red --gradebook sheet.csv --adjust apart.csv",
]
RUN = """
import shlex, sys
from nanocore.cli.main import app
for line in sys.argv[1:]:
    app(["grade", *shlex.split(line)], standalone_mode=False)
"""


def grade(line):
    return CliRunner().invoke(app, ["grade", *shlex.split(line)], catch_exceptions=False).stdout


def column(path, title):
    rows = csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines())
    return [row[title] for row in rows]


@since("b0eb8e0")
def test_a_later_download_in_which_everybody_has_new_work_is_graded(release, tmp_path, monkeypatch):
    monkeypatch.chdir(write_workbook(tmp_path, "01_one", "02_two").root)
    files = [f"class/{name}/one.py" for name in ("ada", "bo", "cy")]
    write(tmp_path, dict.fromkeys(files, NO_UPPER_LIMIT))
    release.python("-c", RUN, "class --only 01", cwd=tmp_path)
    write(tmp_path, dict.fromkeys(files, RIGHT))
    grade("class")
    assert column("grades/grades.csv", "total") == ["3"] * 3


@since("b0eb8e0")
def test_the_work_the_marks_by_hand_and_the_column_are_all_kept(release, tmp_path, monkeypatch):
    monkeypatch.chdir(write(write_workbook(tmp_path, "01_one").root, FILES))
    release.python("-c", RUN, *THEN, cwd=tmp_path)
    assert column("grades/upload.csv", "Week 1 (71)") == ["13", "3", "3", "13", "2"]
    pages = {*Path().glob("*/feedback/*")}

    # Two members are marked apart, and one has the id of their team.
    assert "Marks that changed" not in grade("--out red")
    assert column("red/upload.csv", "Grade") == ["1", "2"]

    with pytest.raises(NanocoreError, match="not the column that it filled before"):
        grade("--column 72")
    write(Path(), {"points.toml": "total = 26"})
    with pytest.raises(NanocoreError, match="rescaled from 10 to 20"):
        grade("--points points.toml")
    said = grade("")
    assert "took them for two students" in said and "--use 'parkmei (101)=2'" in said
    grade("--use parkmei=2")
    assert column("grades/upload.csv", "Week 1 (71)") == ["13", "3", "3", "13", "2"]
    assert column("grades/grades.csv", "late") == ["", "late", "", ""]
    assert {*Path().glob("*/feedback/*")} == pages

    grade("--points points.toml --scale --use lindbo=1")
    assert column("grades/upload.csv", "Week 1 (71)") == ["13", "3", "1", "13", "2"]
