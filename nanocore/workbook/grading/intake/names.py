"""Whom a name or an id means."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.sheets import plain, words
from nanocore.workbook.grading.intake.students import Student


class Names:
    """Looks students up by their label, name or id. A former name serves too."""

    def __init__(self, students: Iterable[Student]) -> None:
        self._exact: dict[str, set[Student]] = defaultdict(set)
        self._loose: dict[object, set[Student]] = defaultdict(set)
        for student in students:
            for each in (student, *(replace(student, name=name) for name in student.former)):
                self._exact[each.label].add(student)
                keys = [words(each.label), words(each.name), (each.id,)]
                for key in [*keys, letters_of(each.name)] if each.lms == "canvas" else keys:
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
