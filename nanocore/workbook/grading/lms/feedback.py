"""Packs the feedback pages as the zip that Moodle or Canvas hands back to each student."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from nanocore.atomic import replacing
from nanocore.security.terminal import printable
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.reports.summary import Row


def pack(rows: Sequence[Row], participants: Mapping[Student, str], out: Path) -> list[str]:
    """Write `feedback.zip` if it can reach anybody, and name those whom it cannot.

    `participants` has Moodle's ids for students whose work did not come from its download.
    """
    entries = {row.page: name for row in rows if (name := _entry(row.student, participants))}
    if not entries:
        (out / "feedback.zip").unlink(missing_ok=True)
        return []
    with replacing(out / "feedback.zip") as draft, zipfile.ZipFile(draft, "w") as archive:
        for page, name in entries.items():
            content = (out / page).read_bytes()
            # Canvas shows the file under the name that the student gave theirs.
            content = _zipped(content) if name.lower().endswith(".zip") else content
            archive.writestr(name, content, zipfile.ZIP_DEFLATED)
    return [
        f"feedback.zip cannot reach {row.student.label}. Send {row.page} yourself."
        for row in rows
        if row.page not in entries
    ]


def _entry(student: Student, participants: Mapping[Student, str]) -> str:
    """Both know a file by the ids in its name, so it takes the name that the download had."""
    if id := (student.id if student.lms == "moodle" else participants.get(student)):
        name = printable(student.name).replace("_", " ")
        return f"{name}_{id}_assignsubmission_file/feedback.html"
    return printable(student.upload)


def _zipped(page: bytes) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("feedback.html", page)
    return content.getvalue()
