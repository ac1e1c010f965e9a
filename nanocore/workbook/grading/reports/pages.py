"""Fills in the templates, and names each student's page."""

import base64
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

import jinja2

from nanocore.atomic import write_whole
from nanocore.record.views.page import STATIC
from nanocore.security.terminal import printable
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.marks import figure, number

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


def name_pages(students: Iterable[Student], named: Mapping[Student, str]) -> dict[Student, str]:
    """Add a page for each newcomer. A name is never given to anybody else, even once it is free."""
    pages, taken = dict(named), set(named.values())
    for student in students:
        if student not in pages:
            base = _file_name(student)
            names = itertools.chain([base], (f"{base}-{n}" for n in itertools.count(2)))
            pages[student] = next(
                p for name in names if (p := f"feedback/{name}.html") not in taken
            )
            taken.add(pages[student])
    return pages


def _file_name(student: Student) -> str:
    """Safe on any file system, also one that ignores case. Many scripts write vowels as marks."""
    text = unicodedata.normalize("NFC", f"{student.name[:50]} {student.id[:20]}".casefold())
    kept = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    base = "-".join("".join(kept).split())
    return f"student-{base}" if re.fullmatch(r"|con|prn|aux|nul|(com|lpt)\d", base) else base
