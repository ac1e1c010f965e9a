"""Fills in the templates, and names each student's page."""

import base64
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import jinja2

from nanocore.atomic import write_whole
from nanocore.record.views.page import STATIC
from nanocore.security.terminal import printable
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.marks import figure, number
from nanocore.workbook.grading.marking.store import Store

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader([Path(__file__).with_name("templates"), STATIC]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "figure": figure,
    "number": number,
    "sha256": lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
}


def render(template: str, path: Path, **values: object) -> None:
    write_whole(path, printable(_templates.get_template(template).render(values)))


def name_pages(students: Sequence[Student], store: Store) -> dict[Student, str]:
    """Add a page for each newcomer. A name is never given to anybody else, even once it is free."""
    pages: dict[Student, str] = store.recall("page", students)
    taken = set(pages.values())
    for student in (each for each in students if each not in pages):
        base = f"feedback/{_file_name(student)}"
        names = (f"{base}-{n}.html" if n > 1 else f"{base}.html" for n in itertools.count(1))
        pages[student] = next(name for name in names if name not in taken)
        taken.add(pages[student])
    store.remember("page", pages)
    return pages


def remove_page(path: Path) -> None:
    """Only if it is still ours."""
    if path.is_file() and b'<meta name="generator" content="nanocore">' in path.read_bytes():
        path.unlink()


def _file_name(student: Student) -> str:
    """Safe on any file system, also one that ignores case. Many scripts write vowels as marks."""
    text = unicodedata.normalize("NFC", f"{student.name[:50]} {student.id[:20]}".casefold())
    kept = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    base = "-".join("".join(kept).split())
    return f"student-{base}" if re.fullmatch(r"|con|prn|aux|nul|(com|lpt)\d", base) else base
