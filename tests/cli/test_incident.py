"""`nanocore incident`, from a learner's first case to a class's marks."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nanocore.cli.main import app
from nanocore.errors import NanocoreError
from nanocore.workbook.course.incidents import Incident
from nanocore.workbook.course.incidents.case import case_of, make_case
from nanocore.workbook.course.incidents.classes import Key, folder_name
from nanocore.workbook.course.incidents.faults import FAULTS
from nanocore.workbook.course.incidents.folder import write_case
from nanocore.workbook.grading.lms.class_list import read_class_list
from nanocore.workbook.lab import draw
from tests.workbook.course.incidents.parts import right_answer
from tests.workbook.course.toy import write_workbook

SEED = 918273645546372819
CANVAS = (
    "Student,ID,SIS Login ID,Section,Lab 1 (11),Lab 2 (12)\n    Points Possible,,,,10,10\n"
    '"Berg, Ada",101,aberg,A,,\n"Lind, Bo",102,blind,A,,\n'
)


@pytest.fixture(autouse=True)
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workbook(tmp_path / "book", "01_one").root)


def nanocore(line, exit_code=0):
    done = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert done.exit_code == exit_code
    return done.output


def solve(folder, truth):
    answer, scenario = right_answer(truth)
    kept = Path(folder, "answer.toml").read_bytes().splitlines(keepends=True)[0]
    Path(folder, "answer.toml").write_bytes(kept + answer)
    Path(folder, "scenario.json").write_bytes(scenario)


def everything_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return " ".join(f"{path} {path.read_text(encoding='utf-8')}" for path in files)


def test_a_case_is_written_worked_on_and_checked():
    truth = make_case("3").truth
    assert " writes: " in nanocore("incident case --seed 3")
    assert "0 of 10 points" in nanocore("incident case --check", 1)
    assert f"#{truth.first[FAULTS[truth.fault].rule][0]} " in nanocore(
        f"incident case --turn {truth.turn}"
    )
    assert "Good morning." in nanocore("incident case --run")
    assert [nanocore("incident case --hint")[:6] for _ in range(5)][2:] == [
        "Hint 3",
        "Hint 4",
        "Hint 4",
    ]
    solve("case", truth)
    nanocore("incident case --seed 3")  # Again, which leaves the answer alone.
    assert "10 of 10 points" in nanocore("incident case --check")
    assert f"class {truth.fault}(" in nanocore("incident case --explain")
    assert truth.fault not in everything_in("case")


def test_the_readme_s_commands_work_wherever_the_learner_stands(monkeypatch):
    top = Path.cwd()
    monkeypatch.chdir("exercises")
    case = Incident.make("my case", seed=3).folder.resolve()
    readme = (case / "README.md").read_text(encoding="utf-8")
    commands = re.findall(r"nanocore (incident [^`\n]+)", readme)
    assert len(commands) == 6
    for place in top, top / "exercises" / "01_one", case:
        monkeypatch.chdir(place)
        for command in commands if place == case else commands[:1]:
            nanocore(command, exit_code=int("--check" in command))
        exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})
    assert list(top.rglob("case.json")) == [case / "case.json"]


def test_another_case_is_never_written_over_work():
    nanocore("incident case --seed 3")
    before = everything_in("case")
    with pytest.raises(NanocoreError, match="not empty"):
        nanocore("incident case --seed 4")
    assert everything_in("case") == before


def test_a_notebook_draws_the_same_evidence():
    case = Incident.make("case", seed=3)
    assert case.record.moments == make_case("3").record.moments
    assert "Request 2" in draw.requests(case, 2).html()
    assert "Good morning." in case.run()._repr_html_()
    assert "0 of 10" in case.check()._repr_html_()
    Path("case/case.json").write_text('{"version": 2}')
    with pytest.raises(NanocoreError, match="newer nanocore"):
        Incident("case")


def test_what_a_class_is_handed_has_neither_the_seed_nor_the_truth():
    Path("ids.txt").write_text("ada\nbo\n")
    nanocore(f"incident ../term --class ids.txt --seed {SEED}")
    assert not re.search("|".join([str(SEED), "sealed", *FAULTS]), everything_in("../term/cases"))
    own = "../term/cases/ada/incident"
    for option in ("--hint", "--explain"):
        with pytest.raises(NanocoreError, match="A graded case has no"):
            nanocore(f"incident {own} {option}")
    said = set()
    for rule in ("none", "history", "true_usage"):
        Path(own, "answer.toml").write_text(f'rule = "{rule}"')
        said.add(nanocore(f"incident {own} --check", 1))
    assert len(said) == 1


def test_a_latecomer_gets_a_case_and_the_others_keep_theirs():
    Path("ids.txt").write_text("ada\n")
    nanocore("incident ../term --class ids.txt --level 1")
    first = Key.read(Path("../term")).cases["ada"]
    Path("ids.txt").write_text("bo\nada\n")
    assert "Wrote 1 cases, and kept 1" in nanocore("incident ../term --class ids.txt")
    cases = Key.read(Path("../term")).cases
    assert cases["ada"] == first and cases["bo"].tag != first.tag


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (CANVAS, ["101", "102"]),
        ("\ufeffada\r\n\r\nbo\r\n", ["ada", "bo"]),
        ("Our class\nName;ID\nAda Berg;7.0\n", ["7"]),
        ("7,Ada Berg\n8,Bo Lind", ["7", "8"]),
        (
            "101 Mei Ng\n102  Lind, Bo\naberg Ada Berg\nDi Okoro",
            ["101", "102", "aberg", "Di Okoro"],
        ),
        ("login,name,email\ns101,Mei Ng,m@x.org\ns102,Bo Lind,b@x.org", ["s101", "s102"]),
    ],
)
def test_a_class_comes_from_a_gradebook_or_a_list(text, ids):
    Path("class.csv").write_bytes(text.encode())
    assert [pupil.id for pupil in read_class_list(Path("class.csv"))] == ids


def test_a_title_is_not_taken_for_a_student():
    Path("class.csv").write_text("Matrikel,Nachname\n---\n7,Berg\n8,Lind")
    with pytest.raises(NanocoreError, match="starts with 'Matrikel'"):
        read_class_list(Path("class.csv"))


def test_an_id_is_never_a_path_and_never_anothers_folder():
    names = [folder_name(id) for id in ("../a", "a/b", "a_b", "A_b", "con", "..", "a.")]
    assert len({name.lower() for name in names}) == 7
    assert all(re.fullmatch(r"[\w+]+", name) for name in names)


def test_a_class_hands_in_and_is_graded_each_on_their_own_case():
    Path("../canvas.csv").write_text(CANVAS)
    nanocore(f"incident ../term --class ../canvas.csv --seed {SEED}")
    shutil.copytree("../term/cases/101/incident", "incident")
    solve("incident", Key.read(Path("../term")).cases["101"].truth)
    Path("../class").mkdir()
    for name in ("bergada_101_9001_work", "lindbo_102_9002_work", "nobody_103_9003_work"):
        assert "answer to the incident" in nanocore(f"submit ../class/{name}.zip")

    def grades(out):
        rows = csv.DictReader(Path(out, "grades.csv").read_text("utf-8-sig").splitlines())
        return [row["incident"] for row in rows], Path(out, "results.json").read_text("utf-8")

    nanocore("grade ../class --out ../marks --incident ../term/key.json")
    points, results = grades("../marks")
    assert points == ["10", "0", ""]
    assert "The answer is to the case of 101, and was marked against their own." in results
    assert "It is not known which case is theirs." in results

    nanocore("grade ../class --out ../alone --incident ../term --only incident")
    nanocore("grade --out ../alone")
    points, results = grades("../alone")
    assert (points, "01_one" in json.dumps(json.loads(results))) == (["10", "0", ""], False)


@pytest.mark.parametrize("name", ["GlobalUsage", "NeverIdle", "MergedCalls"])
def test_the_explanation_draws_the_first_wrong_moment(name):
    write_case(Path("case"), case_of(name, "seed", 1, "vague"), practice=True)
    assert "first wrong moment" in Incident("case").explain().html()
