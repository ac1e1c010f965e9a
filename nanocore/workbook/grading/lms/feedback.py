"""Packs files as the zip from which Moodle or Canvas gives each student their own."""

import io
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nanocore.atomic import replacing
from nanocore.security.terminal import printable
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.marks import Grade


def pack(grades: Sequence[Grade], participants: Mapping[Student, str], out: Path) -> list[str]:
    """Write `feedback.zip` if it can reach anybody, and name those whom it cannot.

    `participants` has Moodle's ids for students whose work did not come from its download.
    """
    names = {each.page: _entry(each.student, "feedback.html", participants) for each in grades}
    if not any(names.values()):
        (out / "feedback.zip").unlink(missing_ok=True)
        return []
    pages = ((name, {"feedback.html": out / page}) for page, name in names.items() if name)
    _write(out / "feedback.zip", pages)
    left = (grade for grade in grades if not names[grade.page])
    return [f"feedback.zip cannot reach {g.student.label}. Send {g.page} yourself." for g in left]


def pack_folders(folders: Mapping[Student, Path], target: Path) -> None:
    """Each student gets a zip of their folder."""

    def files(top: Path) -> dict[str, Path]:
        found = filter(Path.is_file, sorted(top.rglob("*")))
        return {path.relative_to(top.parent).as_posix(): path for path in found}

    _write(target, ((_entry(s, f"{top.name}.zip", {}), files(top)) for s, top in folders.items()))


def _entry(student: Student, file: str, participants: Mapping[Student, str]) -> str:
    """Both know a file by the ids in its name, so it takes the name that the download had."""
    if id := (student.id if student.lms == "moodle" else participants.get(student)):
        name = re.sub(r"[_/\\]", " ", printable(student.name))
        return f"{name}_{id}_assignsubmission_file/{file}"
    return printable(student.upload)  # Canvas shows it under the name that the student gave theirs.


def _write(target: Path, entries: Iterable[tuple[str, Mapping[str, Path]]]) -> None:
    with replacing(target) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, files in entries:
            if not name.lower().endswith(".zip"):
                archive.writestr(name, next(iter(files.values())).read_bytes())
                continue
            with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as inner:
                for inside, path in files.items():
                    inner.writestr(inside, path.read_bytes())
            archive.writestr(name, content.getvalue())
