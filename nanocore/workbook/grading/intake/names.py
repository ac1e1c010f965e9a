"""Whom a name or an id means."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.sheets import plain, words
from nanocore.workbook.grading.intake.students import Student


@dataclass
class Names:
    """Looks students up by their label, name or id. A former name serves too."""

    students: Collection[Student]

    @cached_property
    def _index(self) -> dict[object, set[Student]]:
        index: dict[object, set[Student]] = defaultdict(set)
        for student in self.students:
            for each in (student, *(replace(student, name=name) for name in student.former)):
                keys = [f"={each.label}", words(each.label), words(each.name), (each.id,)]
                for key in [*keys, letters_of(each.name)] if each.lms == "canvas" else keys:
                    index[key].add(student)
        return index

    def find(self, text: str) -> set[Student]:
        # Canvas runs a name together, from the family name on.
        parts = [letters_of(part) for part in re.split(r"[\s,]+", text)]
        keys = [words(text), *("".join(parts[at:] + parts[:at]) for at in range(len(parts)))]
        return self._index.get(f"={text}") or {s for key in keys for s in self._index.get(key, ())}

    def one(self, text: str) -> Student:
        return only(text, self.find(text))

    def known(self, texts: Iterable[str]) -> set[Student]:
        """Passes over what is not one student's, as their work may be still to come."""
        return {student for found in map(self.find, texts) if len(found) == 1 for student in found}


def only(text: str, students: Collection[Student], others: Iterable[str] = ()) -> Student:
    """`others` has the labels of anybody else who could be meant."""
    if len(labels := sorted([*(student.label for student in students), *others])) > 1:
        raise NanocoreError(f"{text!r} could mean {' or '.join(labels)}. Write it so.")
    if not students:
        raise NanocoreError(f"{text!r} matches nobody. Use a name or an id from grades.csv.")
    return next(iter(students))


def letters_of(name: str) -> str:
    return re.sub(r"[\W_]", "", plain(name))
