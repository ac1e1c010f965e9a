"""Says which rows of the gradebook are whose.

Nothing here picks the likelier of two. What is not certain is left out, and named.
"""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.names import Names, letters_of, only, unclear
from nanocore.workbook.grading.intake.sheets import plain, words
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.lms.gradebook import Gradebook, Person


class Roster:
    def __init__(
        self,
        students: Sequence[Student],
        gradebook: Gradebook | None,
        told: Mapping[str, Sequence[str]],
    ) -> None:
        """`told` has the rows of students that the instructor has matched by hand."""
        # Whose work each is graded on: their own, their team's, or nobody's.
        self.authors: dict[Student, Student | None] = {student: student for student in students}
        self._gradebook = gradebook
        self._names = Names(students)
        self._people: dict[object, list[Person]] = defaultdict(list)
        self._claims: dict[Person, list[Student]] = {}
        self._doubts: list[str] = []
        for person in gradebook.people if gradebook else ():
            self._claims[person] = []
            for key in _keys(person):
                self._people[key].append(person)
        by_hand = {self._names.one(name): rows for name, rows in told.items()}
        for student in students if gradebook else ():
            rows = map(self._row, by_hand[student]) if student in by_hand else self._match(student)
            for person in dict.fromkeys(rows):
                self._claims[person].append(student)
        sizes = Counter(student for claim in self._claims.values() for student in claim)
        self.teams = {student for student, size in sizes.items() if size > 1}

    @property
    def matched(self) -> dict[Person, Student]:
        return {person: claim[0] for person, claim in self._claims.items() if len(claim) == 1}

    def notes(self) -> Iterator[str]:
        yield from self._doubts
        for person, claim in self._claims.items():
            if len(claim) > 1:
                yield (
                    f"{person.name} was left as it was: {len(claim)} submissions match "
                    f"({', '.join(student.label for student in claim)}). --drop the wrong one."
                )
        for person, claim in self._claims.items():
            if not claim and self._gradebook and not self._gradebook.is_excused(person):
                yield f"{person.name} has no submission."

    def late(self) -> set[Student]:
        """Moodle's download does not say who was late, but its worksheet does."""
        return {student for person, student in self.matched.items() if person.late}

    def find(self, text: str) -> Student:
        """A member of a team, or somebody who handed nothing in, becomes a student of their own."""
        students, people = self._names.find(text), self._rows(text)
        if len(students) == 1 and (student := next(iter(students))).id and student.label == text:
            return student
        if len(people) == 1 and not students and len(self._claims[people[0]]) < 2:
            return self._on_their_own(people[0])
        # Rows that nobody has claimed count too: a namesake who handed nothing in could be meant.
        others = [p for p in people if not students or not students & set(self._claims[p])]
        if others and (students or len(others) > 1):
            labels = [*(s.label for s in students), *(f"{p.name} ({p.id})" for p in others)]
            raise unclear(text, labels)
        return only(text, students or {s for person in people for s in self._claims[person]})

    def _on_their_own(self, person: Person) -> Student:
        claim = self._claims[person]
        if claim and claim[0] not in self.teams:
            return claim[0]
        if not claim and self._doubts:
            raise NanocoreError(f"No submission is known to be {person.name}'s. {self._doubts[0]}")
        student = Student(person.name, person.id, late=bool(claim) and claim[0].late)
        self.authors[student] = claim[0] if claim else None
        self._claims[person] = [student]
        return student

    def _rows(self, text: str) -> list[Person]:
        found = (self._people.get(key, ()) for key in (f"#{text}", words(text)))
        return list(dict.fromkeys(person for people in found for person in people))

    def _row(self, text: str) -> Person:
        if len(people := self._rows(text)) != 1:
            raise NanocoreError(f"--match: {text!r} means {len(people)} rows of the gradebook.")
        return people[0]

    def _match(self, student: Student) -> list[Person]:
        assert self._gradebook
        team = [] if student.lms == "canvas" else self._people.get(_team(student.name), [])
        if len({cell for p in team for cell in p.groups if _team(cell) == _team(student.name)}) > 1:
            return self._doubt(student, "matches several groups of the gradebook")
        if team and self._gradebook.has_teams:  # The id in a team's name is not a participant's.
            return team
        key = f"#{student.id}" if student.id else words(student.name)
        found = self._people.get(key, [])
        if len(found) == 1 and (not student.id or _agree(student.name, found[0])):
            return found
        if team and student.lms == "moodle":  # The worksheet is in another language.
            return team
        if len(found) == 1:
            return self._doubt(student, f"has the id of {found[0].name}, but another name")
        rows = f"{len(found)} rows" if found else "no row"
        return self._doubt(student, f"matches {rows} of the gradebook")

    def _doubt(self, student: Student, why: str) -> list[Person]:
        self._doubts.append(f"{student.label} {why}. Say whose it is with --match.")
        return []


def _keys(person: Person) -> set[object]:
    names = (person.name, *person.aliases, *(each.partition("@")[0] for each in person.aliases))
    keys: set[object] = {f"#{person.id}", f"#{person.name} ({person.id})"}
    return keys | {*filter(None, map(words, names)), *map(_team, person.groups)}


def _team(name: str) -> str:
    """A group's name as Moodle cleans it for a folder."""
    name = html.unescape(name).replace("_", " ")
    return "team " + plain(re.sub(r"""&?amp;|[&<>"`|':\\/]""", "", name))


def _agree(name: str, person: Person) -> bool:
    """Whether a download's name for somebody has every part of the gradebook's."""
    letters = letters_of(name)
    # Under blind marking, Moodle's name for "Participant 12" is "Participant".
    if any(letters + person.id == letters_of(alias) for alias in person.aliases):
        return True
    parts = [letters_of(part) for part in words(person.name)]
    return any(parts) and all(part in letters for part in parts)
