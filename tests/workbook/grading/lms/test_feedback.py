import io
import zipfile

import pytest

from tests.workbook.course.toy import RIGHT
from tests.workbook.grading.classroom import ONE, zipped


def test_moodle_gets_each_page_under_the_id_that_its_download_had(room):
    sheet = "Identifier,Full name,Grade\nParticipant 12,Mei Ng,\nParticipant 13,Bo Lind,\n"
    files = {"Mei Ng_12_assignsubmission_file_one.py": RIGHT, f"bo_lind/{ONE}": RIGHT}
    room.grade(files | {f"cy/{ONE}": RIGHT}, gradebook=room.sheet("sheet.csv", sheet))
    with zipfile.ZipFile(room.out / "feedback.zip") as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == {
            "bo lind_13_assignsubmission_file/feedback.html": room.feedback("bo_lind"),
            "Mei Ng_12_assignsubmission_file/feedback.html": room.feedback("mei-ng-12"),
        }
    assert room.outcome.upload_notes[-1].startswith("feedback.zip cannot reach cy.")


@pytest.mark.parametrize(
    ("name", "page"),
    [("ngmei_LATE_102_9002_submission-1.zip", "ngmei-102"), ("anon_qK7xZ_9_a.zip", "anon-qk7xz")],
)
def test_canvas_gets_each_page_in_a_zip_that_is_named_as_the_student_s_was(room, name, page):
    room.grade({name: zipped({ONE: RIGHT})})
    with zipfile.ZipFile(room.out / "feedback.zip") as archive:
        inner = zipfile.ZipFile(io.BytesIO(archive.read(name)))
    assert inner.read("feedback.html").decode() == room.feedback(page)
