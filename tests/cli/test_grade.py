import json
import shlex
import sysconfig
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nanocore.cli.main import app
from nanocore.errors import NanocoreError
from nanocore.workbook.grading.marking.batch import Batch
from nanocore.workbook.grading.sandbox.confinement import PACKAGE, Kernel
from tests.workbook.course.toy import RIGHT, write_workbook
from tests.workbook.grading.classroom import HIDDEN, ONE, write


@pytest.fixture(autouse=True)
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workbook(tmp_path, "01_one", "02_two").root)


def nanocore(line):
    done = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert done.exit_code == 0
    return done


def results():
    return json.loads(Path("grades/results.json").read_bytes())


def test_from_handing_in_to_the_gradebook(tmp_path):
    export = "Student,ID,Work (7)\n Points Possible,,10\nAda,1,\nBo,2,\n"
    files = {ONE: RIGHT, "class/eve\x1b_3_9_a.zip": "?", "export.csv": export}
    write(tmp_path, files | {"points.toml": "total = 10", "hidden/01.py": HIDDEN})
    nanocore("submit class/ada_1_8_submission.zip")
    line = "grade class --only 01 --points points.toml --hidden hidden --gradebook export.csv"
    said = nanocore(line).stdout
    assert "Students: 2 (1 graded, 1 not graded)." in said
    assert "eve\\x1b (3) (not graded): a.zip is damaged" in said
    assert "Bo has no submission." in said
    assert "Ada,1,10" in Path("grades/upload.csv").read_text(encoding="utf-8")
    first = results()
    assert "needed: 0." in nanocore(line).stdout
    assert results() == first
    said = nanocore("grade class --only 02").stdout
    assert "kept from before: seed, points, hidden, gradebook." in said
    assert "ada (1): 01 from 10 to no mark, 02 from no mark to 0, total from 10 to 0" in said


def test_an_interruption_says_how_to_go_on(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Batch, "run", interrupt)
    write(tmp_path, {"class/ada/one.py": RIGHT})
    done = CliRunner().invoke(app, ["grade", "class"])
    assert done.exit_code and "again to resume" in done.stderr


@pytest.mark.parametrize("place", ["exercises/01_one", PACKAGE, sysconfig.get_path("purelib")])
@pytest.mark.parametrize(
    "line",
    [
        "grade {}",
        "grade {} --dask nowhere://",
        "grade class --out {}",
        "grade class --hidden {}",
        "grade class --gradebook {}",
        "grade class --adjust {}",
        "gradescope --hidden {}",
        "gradescope {}/autograder.zip",
    ],
)
def test_nothing_private_may_lie_where_answers_can_read(line, place):
    with pytest.raises(NanocoreError, match="students can read"):
        nanocore(line.format(shlex.quote(f"{place}/private")))


def test_a_machine_that_cannot_contain_answers_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(Kernel, "probe", lambda: Kernel(0, seccomp=False))
    write(tmp_path, {"class/ada/notes.txt": ""})
    assert "a submission can use the network" in nanocore("grade class --seed 5").stderr
    assert (results()["seed"], len(results()["unconfined"])) == (5, 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("nowhere", "neither a folder nor a zip"),
        ("class --only 01,09", "no exercise '09'"),
        ("class --hidden class", "no hidden checks"),
        ("class --hidden typo", "named after an exercise"),
        ("", "Name the submissions"),
        ("class --void 01", "an exercise and a check"),
        ("class --written essay", "a name and points"),
        ("class --written essay=-1", "greater than or equal to 0"),
        ("class --written ../essay=1", "needs a name"),
        ("class --adjust class/ada/one.py", "student, exercise, points, comment"),
        ("class --out class", "a folder of its own"),
        ("class --gradebook class/ada/one.py", "neither a Canvas"),
    ],
)
def test_a_mistake_is_found_before_anything_is_graded(tmp_path, options, words):
    write(tmp_path, {"class/ada/one.py": RIGHT, "typo/01_won.py": HIDDEN})
    with pytest.raises(NanocoreError, match=words):
        nanocore(f"grade {options}")
    assert not Path("grades").exists()


def test_gradescope_builds_the_chosen_exercises():
    assert "worth 3 points" in nanocore("gradescope --only 02").stdout
    with zipfile.ZipFile("autograder.zip") as archive:
        assert [path.name for path in zipfile.Path(archive, "exercises/").iterdir()] == ["02_two"]
