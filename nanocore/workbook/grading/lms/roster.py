"""Says which rows of the gradebook are whose.

Nothing here picks the likelier of two. What is not certain is left out, and named.
"""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.names import Names, letters_of, only
from nanocore.workbook.grading.intake.sheets import plain, words
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.lms.gradebook import Gradebook, Person
from nanocore.workbook.grading.options import command


@dataclass
class Roster:
    students: Sequence[Student]
    gradebook: Gradebook | None
    told: Mapping[Student, Sequence[str]]  # The rows that the instructor has matched by hand.
    out: Path

    def __post_init__(self) -> None:
        # Whose work each is graded on: their own, their team's, or nobody's.
        self.authors: dict[Student, Student | None] = {each: each for each in self.students}
        self._names = Names(self.students)
        self._people: dict[object, list[Person]] = defaultdict(list)
        self._claims: dict[Person, list[Student]] = {}
        self._doubts: dict[str, list[Person]] = {}  # Each with the rows that it could be about.
        for person in self.gradebook.people if self.gradebook else ():
            self._claims[person] = []
            for key in _keys(person):
                self._people[key].append(person)
        for student in self.students if self.gradebook else ():
            for person in dict.fromkeys(self._match(student)):
                self._claims[person].append(student)
        sizes = Counter(student for claim in self._claims.values() for student in claim)
        self._teams = {student for student, size in sizes.items() if size > 1}
        for claim in self._claims.values():  # A member's own work was given with --as.
            if any(student.is_member for student in claim):
                claim[:] = [each for each in claim if each.is_member or not self._is_team(each)]
        # Those whose row could belong to work that is not matched yet, with the note on that.
        doubts = self._doubts.items()
        self.rivals = {s: note for note, rows in doubts for p in rows for s in self._claims[p]}

    @property
    def matched(self) -> dict[Person, Student]:
        return {person: claim[0] for person, claim in self._claims.items() if len(claim) == 1}

    def notes(self) -> Iterator[str]:
        yield from self._doubts
        for person, claim in self._claims.items():
            if len(claim) > 1:
                labels = [each.label for each in claim]
                alone = [each.label for each in claim if each not in self._teams]
                yield (
                    f"{person.name} was left as it was: {len(claim)} submissions match "
                    f"({', '.join(labels)}). Drop the one that does not count:"
                ) + "".join(command(self.out, "--drop", label) for label in alone or labels)

    def absent(self) -> Iterator[str]:
        for person, claim in self._claims.items():
            if not claim and self.gradebook and not self.gradebook.is_excused(person):
                yield f"{self.gradebook.called(person)} has no submission."

    def late(self) -> set[Student]:
        """Moodle's download does not say who was late, but its worksheet does."""
        return {student for person, student in self.matched.items() if person.late}

    def participants(self) -> dict[Student, str]:
        """Moodle's ids for those who work alone."""
        book = self.gradebook
        if not book or book.is_canvas or any(person.groups for person in book.people):
            return {}
        return {s: person.id for person, s in self.matched.items() if s not in self._teams}

    def find(self, text: str, *, has_new_work: bool = False) -> Student:
        """A member of a team, or somebody who handed nothing in, becomes a student of their own."""
        students, people = self._names.find(text), self._rows(text)
        if len(students) == 1 and (student := next(iter(students))).id and student.label == text:
            return student
        if len(people) == 1 and not students:
            if len(claim := self._claims[people[0]]) > 1:
                return only(text, claim)
            if not (claim or has_new_work) and self._doubts:
                unknown = f"No submission is known to be {people[0].name}'s."
                raise NanocoreError(f"{unknown} {next(iter(self._doubts))}")
            return self._on_their_own(people[0])
        # A namesake who handed nothing in could be meant. So could one of a team that has their id.
        others = (p for p in people if not (students - self._teams) & set(self._claims[p]))
        return only(text, students, (f"{person.name} ({person.id})" for person in others))

    def has_work(self, text: str) -> bool:
        """Whether a name means a submission, or a row that has one."""
        return bool(self._names.find(text)) or any(map(self._claims.get, self._rows(text)))

    def _is_team(self, student: Student) -> bool:
        is_group = student.lms == "moodle" and _team(student.name) in self._people
        return student in self._teams or is_group

    def _on_their_own(self, person: Person) -> Student:
        claim = self._claims[person]
        if claim and claim[0] not in self._teams:
            return claim[0]
        in_team = bool(claim or (self.gradebook and self.gradebook.has_teams))
        is_member = in_team or Student(person.name, person.id) in self.authors
        student = Student(person.name, person.id, any(s.late for s in claim), is_member=is_member)
        self.authors[student] = claim[0] if claim else None
        self._claims[person] = [student]
        return student

    def _rows(self, text: str) -> list[Person]:
        found = (self._people.get(key, ()) for key in (f"#{text}", words(text)))
        return list(dict.fromkeys(person for people in found for person in people))

    def _told(self, student: Student, names: Sequence[str]) -> Iterator[Person]:
        """A row may have gone since, with a student who left the course."""
        for name in names:
            if len(people := self._rows(name)) == 1:
                yield people[0]
            else:
                why = f"is matched with {name!r}, which means {len(people)} rows of the gradebook"
                self._doubt(student, why, people if len(names) == 1 else ())

    def _match(self, student: Student) -> list[Person]:
        assert self.gradebook
        if student in self.told:
            return [*self._told(student, self.told[student])]
        for each, rows in self.told.items():  # Canvas gives a team the id of whoever hands in.
            if each.name == student.name and student.id in rows and rows[1:]:
                return [*self._told(student, rows)]
        could_be_team = student.lms == "moodle" or not student.id
        team = self._people.get(_team(student.name), []) if could_be_team else []
        if len({cell for p in team for cell in p.groups if _team(cell) == _team(student.name)}) > 1:
            return self._doubt(student, "matches several groups of the gradebook")
        # The id in a team's name is not a participant's.
        if team and (self.gradebook.has_teams or student.lms == "moodle"):
            return team
        found = self._people.get(f"#{student.id}" if student.id else words(student.name), [])
        if len(found) != 1:
            rows = f"{len(found)} rows" if found else "no row"
            return self._doubt(student, f"matches {rows} of the gradebook", found)
        if student.lms and not any(_agree(n, found[0]) for n in (student.name, *student.former)):
            if self.gradebook.has_teams:  # So the id is a team's, and says nothing about this row.
                return self._doubt(student, "matches no group of the gradebook")
            return self._doubt(student, f"has the id of {found[0].name}, but another name", found)
        return found

    def _doubt(self, student: Student, why: str, rows: Sequence[Person] = ()) -> list[Person]:
        ids = [person.id for person in rows] or ["ID"]
        commands = [command(self.out, "--match", f"{student.label}={id}") for id in ids]
        commands.append(command(self.out, "--drop", student.label))
        note = f"{student.label} {why}. Say whose it is, or drop it:{''.join(commands)}"
        # Such as mng_late.zip. That is too little to match it, and enough to hold their mark back.
        hinted = () if student.id else (p for word in words(student.name) for p in self._rows(word))
        self._doubts[note] = [*rows, *hinted]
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
    """Whether the two names share a part. If not, the id may be none: cs_101_2026_bo.zip."""
    letters = letters_of(name)
    # Under blind marking, Moodle's name for "Participant 12" is "Participant".
    if any(letters + person.id == letters_of(alias) for alias in person.aliases):
        return True
    parts = [part for part in map(letters_of, words(person.name)) if part]
    if person.groups:  # The id could be that of a team, which has been renamed.
        return bool(parts) and all(part in letters for part in parts)
    ends = tuple(part for part in parts if part[1:] or not part.isascii())  # No initials.
    return letters.startswith(ends) or letters.endswith(ends)
