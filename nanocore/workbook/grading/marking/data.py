"""Questions that are marked from the student's files as data. None of their code is run."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

from nanocore.workbook.grading.intake.answers import Chosen, Wanted
from nanocore.workbook.grading.intake.files import MB
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.marks import Mark

INCIDENT, CONVERSATION = "incident", "conversation"  # The ids of those questions.


@dataclass(frozen=True)
class DataQuestion(ABC):
    """Subclass it, and have `Assignment.load` list it. Every report and upload then includes it."""

    id: str  # Its column, and its name in --points and --adjust. It starts with a letter.
    title: str
    worth: float

    @abstractmethod
    def wanted(self) -> tuple[Wanted, ...]:
        """The files to look for. If the first is missing or untouched, the mark is 0."""

    def choose(self, student: Student, files: Mapping[str, Chosen]) -> Mapping[str, Chosen]:
        """The files to mark, where the question knows better which of several is meant."""
        return files

    @abstractmethod
    def mark(self, begun: Mark, student: Student, files: Mapping[str, Chosen], seed: int) -> Mark:
        """`begun` with a status, points and a reason. `files` are those found, by their keys."""


@dataclass(frozen=True)
class Conversation(DataQuestion):
    """Nothing is handed in for it."""

    def wanted(self) -> tuple[Wanted, ...]:
        return ()

    def mark(self, begun: Mark, student: Student, files: Mapping[str, Chosen], seed: int) -> Mark:
        return replace(begun, status="to mark", reason="Your instructor has yet to mark this.")


@dataclass(frozen=True)
class Written(DataQuestion):
    """An answer in prose, which waits for the instructor to read it and give it points."""

    prompt: bytes = b""  # The file as it was handed out.

    TEXT = (".md", ".txt", ".html")
    DOCUMENTS = (".pdf", ".docx", ".odt")
    MAX_BYTES = 20 * MB

    def wanted(self) -> tuple[Wanted, ...]:
        stems = (self.id.lower(), f"{self.id.lower()}.corrected")
        looks = stems, self.TEXT + self.DOCUMENTS, "written"
        return (Wanted(self.id, *looks, self._is_untouched, self.MAX_BYTES, keeps_all=True),)

    def choose(self, student: Student, files: Mapping[str, Chosen]) -> Mapping[str, Chosen]:
        """The instructor is shown them all."""
        return {key: replace(each, rivals=(), passed_over=()) for key, each in files.items()}

    def mark(self, begun: Mark, student: Student, files: Mapping[str, Chosen], seed: int) -> Mark:
        concerns = begun.concerns
        if len(files[self.id].source) > self.MAX_BYTES:
            concerns += (f"Only the first {self.MAX_BYTES // MB} MB of {begun.file} were kept.",)
        reason = "Your instructor has yet to mark this."
        return replace(begun, status="to mark", reason=reason, concerns=concerns)

    def _is_untouched(self, source: bytes) -> bool:
        text, prompt = (x.removeprefix(codecs.BOM_UTF8).split() for x in (source, self.prompt))
        return text in ([], prompt)
