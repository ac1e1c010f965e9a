"""A class's incidents: the key, the packing, an instructor's own faults, and whose is whose."""

import csv
import html
import io
import json
import re
import shlex
import shutil
import zipfile
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nanocore.cli.main import app
from nanocore.errors import NanocoreError
from nanocore.workbook.course.incidents.classes import Key
from nanocore.workbook.course.incidents.faults import FAULTS
from nanocore.workbook.course.incidents.own_faults import known, read_faults
from nanocore.workbook.course.workbook import Workbook
from tests.workbook.course.incidents.parts import right_answer
from tests.workbook.course.toy import GUIDE, write_workbook
from tests.workbook.grading.classroom import write, zipped

SEED = 918273645546372819
MOODLE = "Identifier,Full name,Grade\nParticipant 1,Mei Ng,\nParticipant 2,Mei Ng,\n"
GRADE = "grade class --only incident --incident term/key.json"


def nanocore(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).output


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = write(tmp_path_factory.mktemp("class"), {"sheet.csv": MOODLE})
    nanocore(
        shlex.join(["incident", f"{root}/term", "--class", f"{root}/sheet.csv"]) + f" --seed {SEED}"
    )
    return root


@pytest.fixture(autouse=True)
def book(written, tmp_path, monkeypatch):
    monkeypatch.chdir(write_workbook(shutil.copytree(written, tmp_path / "book"), "01_one").root)


def answer_to(id, folder, term="term"):
    key = Key.read(Path(term))
    case = key.cases[id]
    with known(read_faults(key.own_faults)):
        answer, scenario = right_answer(case.truth)
    answer = f'case = "{case.tag}"\n'.encode() + answer
    write(Path("class", folder), {"answer.toml": answer, "scenario.json": scenario})


def marks():
    rows = csv.DictReader(Path("grades/grades.csv").read_text("utf-8-sig").splitlines())
    return [(row["incident"], row["status"]) for row in rows]


def edit_key(old, new):
    text = Path("term/key.json").read_text(encoding="utf-8")
    head, found, tail = text.rpartition(old)
    assert found
    Path("term/key.json").write_text(head + new + tail, encoding="utf-8")


def inside(path):
    with zipfile.ZipFile(path) as archive:
        return {
            name: zipfile.ZipFile(io.BytesIO(archive.read(name))) for name in archive.namelist()
        }


def test_moodle_gets_each_case_under_its_participant_s_id():
    packed = inside("term/handout.zip")
    assert [*packed] == [f"Mei Ng_{id}_assignsubmission_file/incident.zip" for id in "12"]
    for id, each in zip("12", packed.values(), strict=True):
        tag = json.loads(each.read("incident/case.json"))["tag"]
        assert tag == Key.read(Path("term")).cases[id].tag


def test_canvas_gets_each_case_as_the_answer_to_an_earlier_upload():
    write(Path(), {"week1.zip": zipped({"ngmei_2_9002_submission.zip": b""}), "ids": "1\n2\n"})
    said = nanocore("incident term --class ids --download week1.zip")
    assert [*inside("term/handout.zip")] == ["ngmei_2_9002_submission.zip"]
    assert f"Send {Path('term/cases/1/incident')} yourself" in said


def test_of_two_folders_the_one_for_this_case_is_marked():
    answer_to("2", "Mei Ng_1_assignsubmission_file/incident")
    answer_to("1", "Mei Ng_1_assignsubmission_file/incident 2")
    nanocore(GRADE)
    assert marks() == [("10", "graded")]


def test_the_advice_for_namesakes_gives_each_their_own_case():
    answer_to("1", "Mei Ng_31_assignsubmission_file/incident")
    answer_to("2", "Mei Ng_32_assignsubmission_file/incident")
    advice = re.findall(r'the case of (\d)\. Add (".*?") to its `names`', nanocore(GRADE))
    assert marks() == [("", "not graded")] * 2
    for id, label in set(advice):
        edit_key(f'"{id}": {{"names": [', f'"{id}": {{"names": [{label}, ')
    nanocore("grade")
    assert marks() == [("10", "graded")] * 2


@pytest.mark.parametrize(("names", "read"), [('"mng2"', ["mng2"]), ('[7, "a"]', ["7", "a"])])
def test_names_are_read_as_people_write_them(names, read):
    edit_key('["Mei Ng", "Participant 2"]', names)
    assert Key.read(Path("term")).cases["2"].pupil.names == read


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"Mei Ng", ', '"Mei Ng" ', "Expecting ','"),
        ('"fault": "', '"fault": "No', "there is no fault 'No"),
        ('"turn": ', '"turn": "x", "was": ', "`truth.turn`"),
        ('"tag"', '"tog"', "'tag' is missing"),
        ('"names": [', '"names": [{}, ', "`names` is a list"),
    ],
)
def test_a_mistake_in_the_key_gets_its_line_and_cause(old, new, words):
    edit_key(old, new)
    with pytest.raises(NanocoreError, match=f"key.json, line 3: {words}"):
        Key.read(Path("term"))


def own_faults():
    """The example in the manual."""
    text = GUIDE.with_name("releasing.md").read_text(encoding="utf-8")
    return re.search(r"```python\n(.*?)```", text, re.S)[1]


def test_an_instructor_s_own_fault_is_drawn_and_marked_and_never_handed_out():
    write(Path(), {"hidden/faults.py": own_faults()})
    (name,) = read_faults(Path("hidden/faults.py"))
    nanocore(f"incident own --class sheet.csv --hidden hidden --seed {SEED}")
    assert name in {case.truth.fault for case in Key.read(Path("own")).cases.values()}
    handed_out = b"".join(p.read_bytes() for p in Path("own/cases").rglob("*") if p.is_file())
    assert name.encode() not in handed_out and b"faults.py" not in handed_out
    for id in "12":
        answer_to(id, f"Mei Ng_{id}_assignsubmission_file/incident", "own")
    nanocore("grade class --only incident --incident own --hidden hidden")
    assert marks() == [("10", "graded")] * 2 and name not in FAULTS


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("FAULTS =", "FAULT =", "needs a list `FAULTS`"),
        ("FAULTS =", "typo\nFAULTS =", r"line \d+: NameError"),
        ('"memory"', '"slow"', "'slow', not one of"),
    ],
)
def test_a_mistake_in_an_own_fault_is_named_before_a_case_is_written(old, new, words):
    write(Path(), {"hidden/faults.py": own_faults().replace(old, new)})
    with pytest.raises(NanocoreError, match=words):
        nanocore("incident own --class sheet.csv --hidden hidden")
    assert not Path("own").exists()


def test_a_conversation_is_about_their_own_incident_and_their_own_agent(monkeypatch):
    answer_to("1", "Mei Ng_1_assignsubmission_file/incident")
    answer_to("2", "Mei Ng_2_assignsubmission_file/incident")
    (reference,) = (root := GUIDE.parents[1]).glob("solutions/31_*/my_agent.py")
    shutil.copy(reference, "class/Mei Ng_1_assignsubmission_file")
    monkeypatch.setattr(Workbook, "find", partial(Workbook.find, root))
    said = nanocore("grade class --only 31 --incident term --conversation 5")
    assert "Held back until you mark conversation" in said
    sheets = html.unescape(Path("grades/conversations.html").read_text(encoding="utf-8"))
    sheets = sheets.split("<section>")[1:]
    assert [(each.count("<li>"), each.count("Their agent")) for each in sheets] == [(3, 1), (3, 0)]
    assert "requests to the model: 1. The last has: system, user" in sheets[0]
    cases = Key.read(Path("term")).cases.values()
    assert [[c.truth.why in each for c in cases] for each in sheets] == [
        [True, False],
        [False, True],
    ]

    write(Path(), {"adjust.csv": "student,exercise,points\n1,conversation,4/5"})
    assert "conversation from no mark to 4" in nanocore("grade --adjust adjust.csv")
    feedback = Path("grades/feedback/mei-ng-1.html").read_text(encoding="utf-8")
    assert "4 / 5" in feedback and "request by request" not in feedback


def test_the_questions_about_one_stage_are_about_three_situations(monkeypatch):
    """Stage 35 has only two of its own."""
    (reference,) = (root := GUIDE.parents[1]).glob("solutions/35_*/my_agent.py")
    write(Path(), {"class/mei/my_agent.py": reference.read_bytes(), "class/bo/notes.txt": ""})
    monkeypatch.setattr(Workbook, "find", partial(Workbook.find, root))
    assert "1 of 2 have too few" in nanocore("grade class --only 35 --conversation 0 --jobs 1")
    sheet = Path("grades/conversations.html").read_text(encoding="utf-8")
    assert len(set(re.findall(r"<b>(.*?)\. Messages from", sheet))) == 3
    assert sheet.count("In their run:") == 3
