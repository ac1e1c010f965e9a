"""Finding students and their answers. Nothing is run here."""

import stat
import sys
import unicodedata
import zipfile
from dataclasses import astuple

import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake import files as limits
from nanocore.workbook.grading.intake.answers import Wanted, find_answers
from nanocore.workbook.grading.intake.files import Refused
from nanocore.workbook.grading.intake.students import find_submissions
from tests.workbook.grading.classroom import ONE, TWO, write, zipped

WORK = zipped({ONE: "a", TWO: "b"})
BOTH = {"01": b"a", "02": b"b"}


@pytest.fixture(params=["folder", "zip", "zipped folder"])
def read(request, room):
    """Reads a class that was delivered in each of three ways."""

    def read(files):
        source = room.root / "class.zip"
        if request.param == "folder":
            source = write(room.source, files)
        else:
            top = "class/" if request.param == "zipped folder" else ""
            source.write_bytes(zipped({top + name: content for name, content in files.items()}))
        with find_submissions(source, room.book, room.out) as students:
            return {astuple(s.student)[:3]: sources(s, room.book) for s in students}

    return read


def sources(submission, book):
    work = find_answers(submission.files(), [*map(Wanted.answer_to, book.exercises)])
    return work.refusal or {key[:2]: each.source for key, each in work.answers.items()}


def answers(room, files):
    with find_submissions(write(room.source, files), room.book, room.out) as (submission,):
        work = find_answers(submission.files(), [*map(Wanted.answer_to, room.book.exercises)])
    if work.refusal:
        raise Refused(work.refusal)
    return work.answers


def entry(name, mode=stat.S_IFREG, method=zipfile.ZIP_STORED):
    info = zipfile.ZipInfo(name)
    info.external_attr, info.compress_type = mode << 16, method
    return info


def test_a_canvas_download(read):
    assert read(
        {
            "müllerjörg_101_9001_submission-2.zip": WORK,
            "ngmei_LATE_102_9002_one-1.py": "a",
            "ngmei_LATE_102_9003_two.py": "b",
            "ngmei_103_9004_one.py": "c",
            "oteng_104_link.html": "<a>",
        }
    ) == {
        ("müllerjörg", "101", False): BOTH,
        ("ngmei", "102", True): BOTH,
        ("ngmei", "103", False): {"01": b"c"},
        ("oteng", "104", False): "No exercise's file was found. It holds link.html.",
    }


def test_canvas_s_other_names(read):
    assert read(
        {
            "p_101_9001_one-3f2b8c1e-77aa-4c0d-9e21-5b6f0a9d4c33.py": "a",
            "p_101_9002_two+(1)-7.py": "b",
            "anon_qK7xZ_9003_one.py": "a",
            "anon_qK7xZ_9004_two.py": "b",
            "LATE_anon_Qk7xz_9005_submission.zip": WORK,
            "anon_12345_9006_7_submission.zip": WORK,
        }
    ) == {
        ("p", "101", False): BOTH,
        ("anon", "qK7xZ", False): BOTH,
        ("anon", "Qk7xz", True): BOTH,
        ("anon", "12345", False): BOTH,
    }


@pytest.mark.parametrize(
    "names",
    [("cs_101_2026_bo_lind", "cs_101_2026_di_okoro"), ("bo_2026_01_hw", "di_2026_02_hw")],
)
def test_names_that_only_look_like_canvas_s_are_students(read, names):
    expected = {(name, "", False): BOTH for name in names}
    assert read({f"{name}.zip": WORK for name in names}) == expected


@pytest.mark.parametrize("folder", ["submission-1", "submission-1 2"])
def test_a_canvas_zip_that_is_unpacked_to_correct_it_is_the_same_student(read, folder):
    files = {"ngmei_102_9002_submission-1.zip": WORK, f"ngmei_102_9002_{folder}/{ONE}": "new"}
    assert read(files) == {("ngmei", "102", False): {"01": b"new", "02": b"b"}}


def test_a_download_of_one_late_student(read):
    assert read({"ngmei_LATE_102_9002_a.zip": WORK}) == {("ngmei", "102", True): BOTH}


def test_names_in_utf_8_without_its_flag(room):
    name = unicodedata.normalize("NFD", "Jörg Müller").encode()
    stand_in = "x" * len(name)
    source = room.root / "class.zip"
    source.write_bytes(zipped({f"{stand_in}.zip": WORK}).replace(stand_in.encode(), name))
    with find_submissions(source, room.book, room.out) as (submission,):
        assert (submission.student.name, sources(submission, room.book)) == ("Jörg Müller", BOTH)


def test_a_moodle_download(read):
    assert read(
        {
            "Jörg Müller_11_assignsubmission_file/submission.zip": WORK,
            "Jörg Müller_11_assignsubmission_onlinetext/onlinetext.html": "Hello",
            "Mei Ng_12_assignsubmission_file_one.py": "a",
            "Mei Ng_12_assignsubmission_file_two.py": "b",
            "王芳_13_assignsubmission_file_/one.py": "c",
            "Default group_assignsubmission_file/a.zip": WORK,
        }
    ) == {
        ("Jörg Müller", "11", False): BOTH,
        ("Mei Ng", "12", False): BOTH,
        ("王芳", "13", False): {"01": b"c"},
        ("Default group", "", False): BOTH,
    }


def test_whole_workbooks_and_clones_give_only_the_learner_s_files(read):
    others = [".venv/lib/one.py", ".git/one.py", "exercises/01_one/.ipynb_checkpoints/one.py"]
    others += ["env/pyvenv.cfg", "env/lib/one.py", "solutions/01_one/one.py", "tests/two.py"]
    others += ["nanocore/__init__.py", "nanocore/bus/__init__.py", "nanocore/bus/two.py"]
    clone = {ONE: "a", "exercises/01_one/two.py": "x"} | dict.fromkeys(others, "x")
    files = {f"ada/{name}": content for name, content in clone.items()}
    files |= {"bo.ZIP": zipped(clone), "cy.rar": "?", "gradebook.csv": "", ".DS_Store": ""}
    assert read(files) == {
        ("ada", "", False): {"01": b"a"},
        ("bo", "", False): {"01": b"a"},
        ("cy.rar", "", False): "cy.rar is an archive, but not a zip.",
    }


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"../../one.py": "a"}, "points outside"),
        ({"..\\one.py": "a"}, "points outside"),
        ({"/one.py": "a"}, "points outside"),
        ({entry(ONE, stat.S_IFLNK): "../../ada/one.py"}, "is a link"),
        ({entry(ONE, method=zipfile.ZIP_BZIP2): "a"}, "not compressed in the usual way"),
        ({"a.zip": zipped({"b.zip": zipped({"c.zip": WORK})})}, "nested more than 3"),
        ({ONE: bytes(3 * 2**20)}, "unpacks to more than"),
        ({f"{n}.txt": "" for n in range(101)}, "unpacks to more than"),
        ({f"{n:0200}": "" for n in range(90)}, "lists too many files"),
        ({f"{n}/one.py": "" for n in range(21)}, "more than 20 of one.py"),
    ],
)
def test_a_bad_zip_is_refused_for_that_student_alone(read, monkeypatch, content, reason):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**21)
    monkeypatch.setattr(limits, "MAX_FILES", 100)
    monkeypatch.setattr(limits, "MAX_INDEX_BYTES", 20_000)
    ada, eve = read({"ada.zip": WORK, "eve.zip": zipped(content)}).values()
    assert ada == BOTH
    assert reason in eve


def test_damage_anywhere_in_a_zip_is_a_refusal_or_harmless(room):
    files = {f"{at}.zip": WORK[:at] + b"\xff" + WORK[at + 1 :] for at in range(len(WORK))}
    with find_submissions(write(room.source, files), room.book, room.out) as students:
        found = [sources(student, room.book) for student in students]
    assert len(found) == len(WORK)
    assert all(isinstance(each, str) or each.items() <= BOTH.items() for each in found)


def test_a_student_may_call_their_own_folder_solutions(room):
    assert len(answers(room, {"ada/solutions/one.py": "a", "ada/__init__.py": ""})) == 1


def test_the_links_in_a_virtual_environment_are_no_fault(room):
    content = {ONE: "a", entry(".venv/bin/python", stat.S_IFLNK): "python3"}
    assert len(answers(room, {"ada.zip": zipped(content)})) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="links need privilege")
def test_a_link_to_the_solution_is_not_followed(room):
    solution = room.book.solution(room.book.exercises[0])
    (write(room.source / "eve", {}) / "all").symlink_to(solution.parent)
    with pytest.raises(Refused, match="No exercise's file"):
        answers(room, {})
    (room.source / "eve" / "one.py").symlink_to(solution)
    with pytest.raises(Refused, match="is a link"):
        answers(room, {})


def test_the_likelier_of_two_files_is_taken_and_the_other_is_named(room):
    files = {f"ada/{ONE}": "new", "ada/submission.zip": zipped({ONE: "old"}), "ada/two.py": "b"}
    files |= {f"ada/{TWO}": room.book.exercises[1].scaffold(), "ada/two copy.py": "b"}
    one, two = sorted(answers(room, files).values(), key=lambda each: each.source, reverse=True)
    assert (one.source, one.rivals, one.passed_over) == (b"new", (), (f"submission.zip/{ONE}",))
    assert (two.source, two.rivals, two.passed_over) == (b"b", (), ())


def test_a_stray_answer_gets_a_row_and_stops_nobody(read):
    assert read({"ada.zip": WORK, "bo.zip": WORK, "one.py": "c"}) == {
        ("ada", "", False): BOTH,
        ("bo", "", False): BOTH,
        ("one.py", "", False): {"01": b"c"},
    }


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "no submissions"),
        ({ONE: "a", "docs/a.md": "", "Makefile": ""}, "one person"),
        ({"submission.json": "{}", "incident/answer.toml": ""}, "one person"),
        ({"one.py": "a", "report.pdf": ""}, "one person"),
    ],
)
def test_what_is_not_a_class_is_refused(room, files, words):
    with pytest.raises(NanocoreError, match=words):
        answers(room, files)
