"""The rules for marks, each by the shortest term that once broke it.

The one exercise is worth 3, and an answer earns a point for each letter in it.
"""

import contextlib
import csv
import io
import shlex
import zipfile
from pathlib import Path
from unittest import mock

import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading import grader
from nanocore.workbook.grading.marking.copies import Group
from tests.workbook.grading.classroom import write, zipped
from tests.workbook.grading.terms.player import GRADE, course, source

CANVAS = "Student,ID,SIS Login ID,Section,Week 1 (71),Week 2 (72)\nPoints Possible,,,,{most},3\n"
CANVAS += '"{family}, Mei",101,mng,A,,1\n"Lind, Bo",102,bl,A,,1\n'
MOODLE = "Identifier,Full name,Grade,Maximum grade\nParticipant 101,Mei Ng,,3\n"
FIRST = "--only 01 --gradebook export.csv --column 'Week 1'"


class Desk:
    def export(self, most=3, family="Ng"):
        write(Path(), {"export.csv": CANVAS.format(most=most, family=family)})

    def adjust(self, *rows):
        write(Path(), {"adjust.csv": "\n".join(["student,exercise,points", *rows])})
        return "--adjust adjust.csv"

    def download(self, letters, number=1, name="ngmei_101", **files):
        work = zipped(
            {"one.py": source(letters)} | {k.replace("_", "."): v for k, v in files.items()}
        )
        write(Path(), {"submissions.zip": zipped({f"{name}_{number}_submission.zip": work})})
        return "submissions.zip"

    def email(self, letters, name="late.zip"):
        write(Path(), {name: zipped({"one.py": source(letters)})})
        return name

    def grade(self, *words):
        """Returns the marks in the upload."""
        with contextlib.redirect_stdout(io.StringIO()) as said:
            GRADE.main(shlex.split(" ".join(words)), standalone_mode=False)
        self.said = said.getvalue()
        self.listed = self.said.partition("Before you upload:")[2]
        self.rows = list(csv.reader(Path("grades/upload.csv").read_text("utf-8").splitlines()))
        return [row[-1] if row[1].isdigit() else row[2] for row in self.rows[1:] if row[1]]

    def follow(self, words):
        """Run the first command under "Before you upload" that has these words."""
        lines = (line.strip() for line in self.listed.splitlines() if words in line)
        return self.grade(next(x for x in lines if x.startswith("nanocore grade "))[15:])


@pytest.fixture
def desk(tmp_path, monkeypatch):
    with course(tmp_path / "book"):
        monkeypatch.chdir(tmp_path)
        (desk := Desk()).export()
        yield desk


def test_a_mark_by_hand_keeps_its_share_when_the_points_are_rescaled(desk):
    desk.export(13)
    desk.grade(desk.download("abc", essay_md="Because."), FIRST, "--written essay=10")
    assert desk.grade(desk.adjust("101,essay,10")) == ["13"]
    desk.export(100)
    write(Path(), {"points.toml": "total = 100"})
    assert desk.grade("--points points.toml") == ["100"]
    with pytest.raises(NanocoreError, match=r"line 3: essay has been rescaled from 10 to 76\.92"):
        desk.grade(desk.adjust("101,essay,10", "102,essay,10"))
    assert desk.grade(desk.adjust("mng,essay,10.0", "102,essay,10/10")) == ["100", "76.92"]
    desk.export(1)
    write(Path(), {"points.toml": "total = 1"})
    assert desk.grade() == ["1", "0.77"]


@pytest.mark.parametrize("exercise", ["essay", "01"])
def test_points_that_are_first_read_after_a_rescale_are_refused(desk, exercise):
    desk.grade(desk.download("abc", essay_md="Because."), FIRST, "--written essay=10")
    write(Path(), {"points.toml": "total = 100"})
    if exercise == "essay":  # It was said to be worth 10, however many runs ago.
        desk.grade("--points points.toml")
    with pytest.raises(NanocoreError, match="Say what 3 is out of"):
        desk.grade("--points points.toml", desk.adjust(f"101,{exercise},3"))


@pytest.mark.parametrize("name", ["ngmei", "Mei Ng", "101", "mng"])
def test_a_student_who_changes_their_name_is_one_student(desk, name):
    assert desk.grade(desk.download("a"), FIRST, desk.adjust(f"{name},01,3")) == ["3"]
    desk.export(family="Park")
    assert desk.grade() == desk.grade(desk.download("a", name="parkmei_101")) == ["3"]
    assert desk.grade("--match parkmei=101") == ["3"] and "Students: 1 " in desk.said
    assert "parkmei" in Path("grades/grades.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", ["", "--only 02", "--only 01-02", "--column 'Week 2'"])
def test_next_week_s_work_is_refused_and_changes_nothing(desk, options):
    assert desk.grade(desk.download("abc"), FIRST) == ["3"]
    with pytest.raises(NanocoreError, match="another assignment"):
        desk.grade(desk.download("a", 2, two_py=source("a")), options)
    assert desk.grade() == ["3"] and "Marks that changed" not in desk.said
    assert desk.grade("submissions.zip --same-assignment --scale", options) != ["3"]
    assert desk.grade("--only 01 --use 101=1 --same-assignment") == ["3"]


def test_next_week_s_options_with_the_old_download_fill_nothing_in(desk):
    assert desk.grade(desk.download("abc"), FIRST) == ["3"]
    assert desk.grade("submissions.zip --only 02") == desk.grade() == []
    assert desk.grade("--only 01") == ["3"] and desk.grade("--only 02") == []
    assert desk.follow("--same-assignment") == desk.grade() == ["0"]


def test_an_upload_has_no_other_assignment_s_marks(desk):
    desk.grade(desk.download("ab"), FIRST)
    assert desk.rows == [
        ["Student", "ID", "SIS Login ID", "Section", "Week 1 (71)"],
        ["Points Possible", "", "", "", "3"],
        ["Ng, Mei", "101", "mng", "A", "2"],
    ]


def test_new_work_from_a_dropped_copy_is_named_and_held(desk):
    desk.grade(desk.download("a"), FIRST)
    desk.email("ab", "late/mng.zip")
    assert desk.grade("late") == [] and desk.follow("--drop 'ngmei") == ["2"]
    assert desk.grade(desk.download("abc", 2), "--drop ngmei") == []
    assert "they were dropped, and have handed in other work since" in desk.listed
    assert desk.follow("=2") == [] and desk.follow("--drop mng") == ["3"]


@pytest.mark.parametrize("name", ["101", "mng", "'Mei Ng'"])
def test_loose_work_is_said_to_be_somebody_s(desk, name):
    desk.grade(desk.download("a"), FIRST)
    assert desk.grade(desk.email("ab"), "--as", name) == desk.grade("submissions.zip") == ["2"]
    assert desk.grade(desk.download("abc", 2)) == [] and desk.follow("=3") == ["3"]
    assert desk.grade(desk.email("a"), "--as bl") == ["3", "1"]
    with pytest.raises(NanocoreError, match="'103' matches nobody"):
        desk.grade("late.zip --as 103")


def test_work_that_is_handed_in_again_after_an_email_is_held(desk):
    desk.grade(desk.download("a"), FIRST)
    assert desk.grade(desk.email("ab"), "--as 101") == ["2"]
    assert desk.grade(desk.download("a", 2)) == [] and desk.follow("=1") == ["1"]


def test_a_member_of_a_team_can_hand_in_work_of_their_own(desk):
    assert desk.grade(desk.download("a"), FIRST, "--match ngmei=101+102") == ["1", "1"]
    assert desk.grade(desk.email("ab"), "--as mng") == desk.grade() == ["2", "1"]
    with pytest.raises(NanocoreError, match="'101' could mean"):
        desk.grade(desk.adjust("101,01,3"))


@pytest.mark.parametrize("whose", ["101", "*"])
def test_a_mark_by_hand_is_held_when_its_answer_changes(desk, whose):
    assert desk.grade(desk.download("ab"), FIRST, desk.adjust(f"{whose},01,1")) == ["1"]
    assert desk.grade(desk.download("abc", 2)) == desk.grade() == []
    assert "01 was given 1 by hand (line 2)" in desk.listed and "now give 3" in desk.listed
    assert desk.follow("--confirm") == ["1"]
    assert desk.grade(desk.download("a", 3), "--confirm 101=2") == []
    assert desk.grade(desk.adjust(f"{whose},01,2")) == ["2"]


def test_a_team_keeps_its_mark_when_a_member_has_left_the_course(desk):
    assert desk.grade(desk.download("a"), FIRST, "--match ngmei=101+103") == ["1"]
    assert "is matched with '103', which means 0 rows" in desk.listed


def test_a_dropped_student_does_not_come_back_through_their_login(desk):
    desk.grade(desk.download("a"), FIRST, desk.adjust("mng,01,2"))
    assert desk.grade("--drop 101") == [] and "line 2 is not used" in desk.said
    assert "held back" not in desk.listed and desk.grade("--use 101=1") == ["2"]


def test_a_match_with_another_answer_holds_no_mark_back(desk):
    def copies(assignment, students, _):
        return [Group(assignment.exercises[0].exercise, "solutions/one.py", students)]

    with mock.patch.object(grader, "find_copies", copies):
        assert desk.grade(desk.download("abc"), FIRST) == ["3"] and "1 review" in desk.said


def test_a_mark_by_hand_does_not_pass_to_another_submission(desk):
    desk.grade(desk.download("a"), FIRST, desk.adjust("mng,01,0"))
    desk.email("abc", "late/mng.zip")
    assert desk.grade("late --drop 101") == [] and "answer has changed" in desk.listed


def moodle(letters, minute=0):
    entry = zipfile.ZipInfo("Mei Ng_101_assignsubmission_file/one.py", (2026, 1, 1, 0, minute, 0))
    write(Path(), {"moodle.zip": zipped({entry: source(letters)}), "sheet.csv": MOODLE})
    return "moodle.zip --only 01 --gradebook sheet.csv"


def test_earlier_work_that_comes_again_from_moodle_is_held(desk):
    assert [desk.grade(moodle(each)) for each in ("a", "ab", "a")] == [["1"], ["2"], []]
    assert desk.follow("--use") == desk.grade(moodle("a")) == ["1"]


def test_an_older_download_does_not_replace_a_newer(desk):
    assert [desk.grade(moodle("ab", 9)), desk.grade(moodle("a", 1))] == [["2"], []]
    assert desk.follow("=1") == ["2"]


def test_marks_on_another_scale_than_the_column_s_wait_for_a_request(desk):
    desk.export(5)
    assert desk.grade(desk.download("ab"), FIRST) == []
    assert desk.follow("--scale") == desk.grade() == ["3.33"]


def test_a_zero_for_a_misnamed_file_is_held(desk):
    write(Path(), {"class/mng/one_final.py": source("abc"), "class/mng/two.py": source("a")})
    assert desk.grade("class", FIRST) == [] and "because of its name" in desk.listed
    assert desk.follow("--confirm") == desk.grade("class") == ["0"]


def test_an_answer_that_was_not_looked_for_is_found_by_the_advised_command(desk):
    desk.grade(desk.download("ab"), FIRST, "--scale")
    assert desk.grade("--written essay=3") == [] and desk.follow("submissions.zip") == ["1"]


def two_downloads(file):
    """Everybody has changed this file in the second."""
    for number, letters in enumerate(["abc", "a"], 1):
        people = "ngmei_101", "lindbo_102", "okorodi_103"
        names = (f"week{number}/{who}_{number}_{file}" for who in people)
        write(Path(), dict.fromkeys(names, source(letters)))


def test_next_week_s_work_on_the_same_file_is_refused(desk):
    """The stages of the build track share a file."""
    two_downloads("one.py")
    assert desk.grade("week1", FIRST) == ["3", "3"]
    with pytest.raises(NanocoreError, match="most of the class has new work"):
        desk.grade("week2")
    assert desk.grade() == ["3", "3"] and desk.grade("week2 --same-assignment") == ["1", "1"]


def test_next_week_s_essay_under_the_same_name_is_refused(desk):
    two_downloads("essay.md")
    desk.grade("week1", FIRST, "--written essay=3")
    with pytest.raises(NanocoreError, match="most of the class has new work"):
        desk.grade("week2")


def test_the_whole_class_may_hand_in_this_assignment_s_own_exercises_again(desk):
    two_downloads("two.py")
    assert desk.grade("week1", FIRST, "--only 02") == ["3", "3"]
    assert desk.grade("week2") == ["1", "1"] and desk.said.count("total from 3 to 1") == 3


def test_moodle_s_other_ids_for_the_same_names_are_another_assignment(desk):
    for week, letters in enumerate(["abc", "a"], 1):
        names = (f"week{week}/{who}_{week}{n}" for n, who in enumerate(["Mei", "Bo", "Di"]))
        write(Path(), {f"{name}_assignsubmission_file/two.py": source(letters) for name in names})
    desk.grade("week1", FIRST, "--only 02")
    with pytest.raises(NanocoreError, match="most of the class has new work"):
        desk.grade("week2")


@pytest.mark.parametrize("is_loose", [False, True])
def test_one_file_that_is_sent_again_does_not_turn_the_others_into_zeros(desk, is_loose):
    assert desk.grade(desk.download("a", two_py=source("abc")), FIRST, "--only 01-02 --scale")
    part = f"{desk.email('abc')} --as 101" if is_loose else desk.download("abc", 2)
    assert desk.grade(part) == desk.grade(part) == [] and "lacks an answer" in desk.listed
    assert desk.follow("=2") == desk.grade(part) == ["1.5"]


def test_a_canvas_team_is_held_when_another_member_hands_in(desk):
    assert desk.grade(desk.download("a", 1, "red_101"), FIRST, "--match red=101+102") == ["1"] * 2
    assert desk.grade(desk.download("abc", 2, "red_102")) == []
    assert desk.follow("--drop 'red (101)'") == ["3"] * 2


@pytest.mark.parametrize("name", ["mng_extension", "late 101", "x_101_9_a"])
def test_a_mark_is_held_while_other_work_could_be_theirs(desk, name):
    desk.grade(desk.email("a", "class/mng.zip").partition("/")[0], FIRST)
    desk.email("abc", f"late/{name}.zip")
    assert desk.grade("late") == [] and "Other work could be theirs" in desk.listed
    assert desk.follow("--drop") == ["1"]


def test_a_zero_for_an_untouched_file_is_held_if_a_renamed_one_is_beside_it(desk):
    scaffold = Workbook.find().exercises[0].scaffold()
    write(Path(), {"class/mng/one_final.py": source("abc"), "class/mng/one.py": scaffold})
    assert desk.grade("class", FIRST) == [] and "because of its name" in desk.listed


@pytest.mark.parametrize("name", ["reflection_pdf", "onlinetext_html"])
def test_a_zero_for_an_essay_is_held_if_there_is_prose_under_another_name(desk, name):
    assert desk.grade(desk.download("a", **{name: "So."}), FIRST, "--written essay=3 --scale") == []
    assert desk.grade(desk.adjust("101,essay,3")) == ["2"]


def test_points_that_fit_the_stated_scale_too_are_held(desk):
    desk.export(100)
    write(Path(), {"points.toml": "01 = 10\ntotal = 100"})
    assert desk.grade(desk.download("a"), FIRST, "--points points.toml") == ["33.33"]
    assert desk.grade(desk.adjust("101,01,10")) == desk.grade() == []
    assert "10 is read as 10/100, and not as 10/10" in desk.listed
    assert desk.follow("--confirm") == desk.grade() == ["10"]
    assert desk.grade(desk.adjust("101,01,10/10")) == ["100"]


def test_a_row_with_no_id_stays_out_of_the_upload_and_is_not_the_scale(desk):
    export = "Student,ID,Section,Week 1 (71)\nBo Lind,,A,7\nMei Ng,101,A,\nTotal,,,7\n"
    write(Path(), {"export.csv": export})
    assert desk.grade(desk.download("a"), FIRST) == ["1"] and len(desk.rows) == 2
    assert "has no Points Possible. Make sure that is 3." in desk.listed
