"""Whom a name or an id means."""

import re
from collections import defaultdict
from collections.abc import Iterable

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.sheets import plain, words
from nanocore.workbook.grading.intake.students import Student


class Names:
    """Looks students up by their label, name or id."""

    def __init__(self, students: Iterable[Student]) -> None:
        self._exact: dict[str, set[Student]] = defaultdict(set)
        self._loose: dict[object, set[Student]] = defaultdict(set)
        for student in students:
            self._exact[student.label].add(student)
            keys = [words(student.label), words(student.name), (student.id,)]
            for key in [*keys, letters_of(student.name)] if student.lms == "canvas" else keys:
                self._loose[key].add(student)

    def find(self, text: str) -> set[Student]:
        # Canvas runs a name together, from the family name on.
        parts = [letters_of(part) for part in re.split(r"[\s,]+", text)]
        joined = ("".join(parts[at:] + parts[:at]) for at in range(len(parts)))
        keys = [words(text), *joined]
        return self._exact.get(text) or {s for key in keys for s in self._loose.get(key, ())}

    def one(self, text: str) -> Student:
        return only(text, self.find(text))


def only(text: str, students: set[Student]) -> Student:
    if not students:
        raise NanocoreError(f"{text!r} matches nobody. Use a name or an id from grades.csv.")
    if len(students) > 1:
        raise unclear(text, [student.label for student in students])
    return next(iter(students))


def unclear(text: str, labels: list[str]) -> NanocoreError:
    return NanocoreError(f"{text!r} could mean {' or '.join(sorted(labels))}. Write it so.")


def letters_of(name: str) -> str:
    return re.sub(r"[\W_]", "", plain(name))
