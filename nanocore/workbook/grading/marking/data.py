"""Questions that are marked from the student's files as data. None of their code is run."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, replace

from nanocore.workbook.grading.intake.answers import Chosen, Wanted
from nanocore.workbook.grading.intake.files import MB
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.marks import Mark

TEXT = (".md", ".txt", ".html")
DOCUMENTS = (".pdf", ".docx", ".odt")
MAX_BYTES = 20 * MB  # Of a written answer.


@dataclass(frozen=True)
class DataQuestion:
    """As it stands, it asks for no file and waits for a mark by hand, as a conversation does."""

    id: str  # Its column, and its name in --points and --adjust. It starts with a letter.
    title: str
    worth: float

    def wanted(self) -> tuple[Wanted, ...]:
        """The files to look for. If the first is missing or untouched, the mark is 0."""
        return ()

    def choose(self, student: Student, files: Mapping[str, Chosen]) -> Mapping[str, Chosen]:
        """The files to mark, by their keys. The instructor is shown all, so none is passed over."""
        return {key: replace(each, rivals=(), passed_over=()) for key, each in files.items()}

    def mark(self, begun: Mark, student: Student, files: Mapping[str, Chosen]) -> Mark:
        """`begun` with a status, points and a reason."""
        if self.id in files and len(files[self.id].source) > MAX_BYTES:
            concern = f"Only the first {MAX_BYTES // MB} MB of {begun.file} were kept."
            begun = replace(begun, concerns=(concern,))
        return replace(begun, status="to mark", reason="Your instructor has yet to mark this.")


@dataclass(frozen=True)
class Written(DataQuestion):
    """An answer in prose."""

    prompt: bytes = b""  # The file as it was handed out.

    def wanted(self) -> tuple[Wanted, ...]:
        looks = (self.id.lower(), f"{self.id.lower()}.corrected"), TEXT + DOCUMENTS, "written"
        prose = (*DOCUMENTS, ".doc", ".rtf", ".pages", "text.html")  # The last is an LMS's box.
        return (Wanted(self.id, *looks, self._is_untouched, MAX_BYTES, True, prose),)

    def _is_untouched(self, source: bytes) -> bool:
        text, prompt = (x.removeprefix(codecs.BOM_UTF8).split() for x in (source, self.prompt))
        return text in ([], prompt)
