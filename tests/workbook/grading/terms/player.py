"""Plays a random term through `nanocore grade`, and holds each run to the plain model.

An answer says which checks it passes, so none is run. No page is drawn, and no copy looked for.
`python -m tests.workbook.grading.terms.player 2000` plays that many terms.
"""

import contextlib
import csv
import functools
import io
import re
import shlex
import sqlite3
import sys
import tempfile
import zipfile
from collections import Counter
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from random import Random
from unittest import mock

import typer

from nanocore.cli import grade as cli
from nanocore.errors import NanocoreError
from nanocore.workbook.course.checking.results import CheckResult, Result
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.marking import assignment
from nanocore.workbook.grading.sandbox.pools import Workers
from tests.workbook.course.toy import HEADER, write_workbook
from tests.workbook.grading.classroom import zipped
from tests.workbook.grading.terms.plain_model import Model

FILES = {"01": "one.py", "02": "two.py", "03": "three.py"}  # 03 is next week's.
CHECKS = "abc"
ANSWERS = [None, *map(frozenset, ["", "a", "bc", "abc"])]  # Few, so that old work comes again.
GRADE = typer.main.get_command(cli.app).commands["grade"]


class Checker(Executor):
    def submit(self, _, task):
        passes = task.source.decode().split("'")[1]
        checks = [
            CheckResult(f"test_{c}", "", "passed" if c in passes else "failed", 0, 1)
            for c in CHECKS
        ]
        future = Future()
        future.set_result(Result(task.exercise, "", "failed", "finished", 0, "", tuple(checks)))
        return future


@contextlib.contextmanager
def course(root):
    """Stand in a workbook whose exercises have three checks of one point. 04 shares 01's file."""
    for exercise in write_workbook(root, "01_one", "02_two", "03_three", "04_more").exercises[::3]:
        with (exercise.folder / "exercise.toml").open("a", encoding="utf-8") as about:
            about.write('answer = "one.py"\n')
    book = Workbook.find(root)
    checks = (f'@points(1)\ndef test_{c}(answer):\n    """{c}"""\n' for c in CHECKS)
    text = "\n".join([HEADER, *checks])
    for exercise in book.exercises:
        exercise.checks_file.write_text(text, encoding="utf-8")
    stubs = {
        "grading.sandbox.pools.local_workers": lambda _: contextlib.nullcontext(
            Workers(Checker(), 1, [])
        ),
        "grading.grader.write_class_page": lambda *_: None,
        "grading.plan.keep_private": lambda *_: None,
        "grading.grader.find_copies": lambda *_: (),
        "grading.lms.feedback.pack": lambda *_: [],
        "grading.reports.writing.render": lambda *_, **__: None,
        # These give the same each time.
        "course.workbook.Workbook.find": lambda: book,
        "grading.marking.assignment._question": functools.cache(assignment._question),
        "grading.marking.assignment.version": functools.cache(assignment.version),
    }
    with contextlib.ExitStack() as held:
        for name, stub in stubs.items():
            held.enter_context(mock.patch(f"nanocore.workbook.{name}", stub))
        yield


def source(answer):
    return f"PASSES = '{''.join(sorted(answer))}'\n".encode()


def packed(work):
    return zipped({FILES[exercise]: source(answer) for exercise, answer in work.items()})


@dataclass
class Person:
    id: str
    given: str
    family: str
    owner: str  # The key of whoever hands in for them: "p" and their id, or "t" and a team's.
    cell: str = ""  # In the LMS's gradebook.


class Term:
    def __init__(self, seed, folder):
        self.rng = rng = Random(seed)
        self.is_canvas, self.has_teams = rng.random() < 0.5, rng.random() < 0.3
        # Two are namesakes. A team's id is also a person's: in Canvas, the one who hands in.
        names = [("Mei", "Ng"), ("Mei", "Ng"), ("Bo", "Lind"), ("Jörg", "Müller")]
        teams = ["t11", "t13"] * 2 if not self.is_canvas else ["t11", "t12"] * 2
        self.people = [
            Person(str(n), *name, team if self.has_teams else f"p{n}")
            for n, name, team in zip(range(11, 15), names, teams, strict=True)
        ]
        self.owners = sorted({person.owner for person in self.people})
        self.model = Model(dict.fromkeys(["01", "02"], CHECKS), {"01": 3, "02": 3})
        self.on_lms, self.downloads, self.clock = {}, [], 0
        self.versions = {owner: [] for owner in self.owners}  # As the grader has met them.
        self.dated = {}  # By owner: when the files in the last download were handed in.
        self.rows, self.shares = {}, {}  # Of the adjustments: those in it, and all ever given.
        self.most, self.is_scaled, self.totals, self.said = 6, False, {}, ""
        self.folder, self.out, self.story, self.seen = folder, folder / "week 1", [], Counter()

    def play(self):
        self.export()
        self.rescale(is_first=True)
        self.write_rows()
        self.resubmit()
        self.download("--only", "01-02", *self.files("points", "gradebook", "adjust"))
        steps = [self.download] * 4 + [self.adjust] * 3 + [self.settle] * 2
        steps += [self.rename, self.email, self.drop, self.rescale, self.void, self.upload]
        steps += [self.next_week, self.take_out_a_row, self.use, self.repeat]
        for _ in range(self.rng.randint(4, 10)):
            self.rng.choice(steps)()
        while self.advised():
            self.settle()
        with contextlib.closing(sqlite3.connect(self.out / "runs.sqlite")) as store:
            rows = store.execute("SELECT content FROM answers WHERE key != '04_more'")
            answers = [row[0] for row in rows]
        taken = [work for works in self.versions.values() for work in works]
        assert Counter(answers) == Counter(source(a) for work in taken for a in work.values())

    # What students and the LMS do.

    def draw_work(self):
        work = {exercise: self.rng.choice(ANSWERS) for exercise in ("01", "02")}
        return {e: answer for e, answer in work.items() if answer is not None} or self.draw_work()

    def resubmit(self):
        for owner in self.rng.sample(self.owners, self.rng.randint(1, len(self.owners))):
            earlier = [each[owner][0] for each in self.downloads if owner in each]
            work = self.rng.choice([self.draw_work(), self.draw_work(), *earlier[:1]])
            self.clock += 1
            self.on_lms[owner] = work, self.clock
        self.downloads.append({o: (*each, self.name(o)) for o, each in self.on_lms.items()})

    def name(self, owner):
        person = next(each for each in self.people if each.id == owner[1:])
        if self.is_canvas:
            return f"{person.family}{person.given}".lower()
        return f"Team {owner[1:]}b" if self.has_teams else f"{person.given} {person.family}"

    def rename(self):
        self.rng.choice(self.people).family = self.rng.choice(["Park", "Okoro", "Ng"])
        if self.rng.random() < 0.7:
            self.export()
        self.download()

    def export(self, title="Week 1 (71)", first_id=0, name="gradebook"):
        if self.is_canvas:
            rows = [["Student", "ID", "SIS Login ID", "Section", "Quiz (70)", title]]
            rows += [["Points Possible", "", "", "", 5, self.most]]
            rows += [
                [f"{p.family}, {p.given}", p.id, f"u{p.id}", "A", 4, p.cell] for p in self.people
            ]
        else:
            group = ["Group"] if self.has_teams else []
            rows = [["Identifier", "Full name", "Email address", *group, "Grade", "Maximum grade"]]
            for p in self.people:
                who = [f"Participant {first_id + int(p.id)}", f"{p.given} {p.family}", f"u{p.id}@x"]
                rows.append([*who, *(self.name(p.owner) for _ in group), p.cell, self.most])
        self.write(name, rows)
        if name == "gradebook":
            self.exported = {p.id: (f"{p.family}, {p.given}", p.cell) for p in self.people}
            if not self.is_canvas:
                self.exported = {p.id: (f"{p.given} {p.family}", p.cell) for p in self.people}

    def upload(self):
        for person in self.people:
            person.cell = self.uploaded().get(person.id, person.cell)
        self.export()

    # What the instructor does.

    def write_download(self, download):
        path = self.folder / self.rng.choice(["submissions.zip", f"{len(self.story)}.zip"])
        with zipfile.ZipFile(path, "w") as archive:
            for owner, (work, at, name) in download.items():
                place = 9000 + at if self.is_canvas else "assignsubmission_file/my"
                date = (2026, 1, 1, at // 60, at % 60, 0)
                entry = zipfile.ZipInfo(f"{name}_{owner[1:]}_{place}_submission.zip", date)
                archive.writestr(entry, packed(work))
        return str(path)

    def download(self, *options):
        for _ in range(self.rng.randint(0, 2)):
            self.resubmit()
        download = self.rng.choice([self.downloads[-1], self.rng.choice(self.downloads)])
        if self.model.work and self.rng.random() < 0.15:  # A mark is given, and not yet read.
            self.adjust(runs=False)
        for owner, (work, at, _) in download.items():
            before = self.model.work.get(owner)
            self.model.download(owner, work, at if self.is_canvas else None)
            if at < self.dated.get(owner, 0) and self.model.work[owner] != before:
                self.model.unsure.add(owner)  # An older download must not count in silence.
            self.dated[owner] = at if not self.is_canvas else 0
            self.meet(owner, work)
            if self.is_canvas and self.has_teams:
                members = "+".join(p.id for p in self.people if p.owner == owner)
                options += ("--match", f"{owner[1:]}={members}")
        words = self.write_download(download), *options
        if refusal := self.run(*words, may_refuse=len(download) > 2):
            assert "most of the class has new work" in refusal
            self.run(*words, "--same-assignment")

    def meet(self, owner, work):
        if work not in self.versions[owner]:
            self.versions[owner].append(work)

    def email(self):
        owner = self.rng.choice(list(self.model.work) if self.has_teams else self.owners)
        (path := self.folder / "from her.zip").write_bytes(packed(work := self.draw_work()))
        if work != self.model.work.get(owner):
            self.model.hand_in(owner, work)
        self.model.dropped.discard(owner)
        self.meet(owner, work)
        self.run(str(path), "--as", self.called(owner))

    def called(self, owner):
        """A team goes by its label, under any name that it has had."""
        if not self.has_teams:
            return owner[1:]
        return self.labels[owner[1:]]

    def drop(self):
        owner = self.rng.choice(list(self.model.work))
        self.model.dropped.add(owner)
        self.model.unsure.discard(owner)
        self.run("--drop", self.called(owner))

    def use(self):
        owner = self.rng.choice(list(self.model.work))
        number = self.rng.randint(1, len(self.versions[owner]))
        self.model.choose(owner, self.versions[owner][number - 1])
        self.run("--use", f"{self.called(owner)}={number}")

    def repeat(self):
        """The last command again changes nothing."""
        self.run(*self.last)
        assert "Marks that changed" not in self.said

    def adjust(self, runs=True):
        present = [p for p in self.people if p.owner in self.model.work.keys() - self.model.dropped]
        if not present:
            return
        person, exercise = self.rng.choice(present), self.rng.choice(["01", "02"])
        is_apart = self.has_teams and self.rng.random() < 0.5
        key = (f"p{person.id}" if is_apart else person.owner), exercise
        names = [f"u{person.id}"] if is_apart else [self.called(person.owner)]
        name = self.rng.choice(names if self.has_teams else [*names, f"u{person.id}"])
        tenths = self.rng.choice([n for n in range(11) if n != self.shares.get(key)])
        self.shares[key] = tenths
        share, worth = Fraction(tenths, 10), round(self.model.points(exercise), 2)
        self.rows[key] = [name, exercise, self.rng.choice([f"{10 * tenths}%", f"{tenths}/10"])]
        if runs and self.rng.random() < 0.5:  # In points, which may be refused after a rescale.
            points, as_share = round(share * worth, 2), self.rows[key]
            self.rows[key] = [name, exercise, float(points)]
            stated = self.model.worth["01"] if exercise == "01" else worth
            is_clear = not 0 < points <= stated != worth
            self.model.adjust(key[0], exercise, points / worth, person.owner, is_clear)
            self.write_rows()
            if not (refusal := self.run(may_refuse=True)):
                return
            assert "has been rescaled" in refusal
            self.rows[key] = as_share
        self.model.adjust(key[0], exercise, share, person.owner)
        self.write_rows()
        if runs:
            self.run()

    def take_out_a_row(self):
        if self.rows:
            key = self.rng.choice(list(self.rows))
            del self.rows[key], self.model.by_hand[key]
            self.write_rows()
            self.run()

    def rescale(self, is_first=False):
        model = self.model
        model.worth["01"], model.total = self.rng.choice([3, 10]), self.rng.choice([None, 20, 100])
        total = f"total = {model.total}" if model.total else ""
        (self.folder / "points").write_text(f"01 = {model.worth['01']}\n{total}", encoding="utf-8")
        if self.rng.random() < 0.7:
            self.most = self.worth()
            self.export()
        if not is_first:
            self.run()

    def void(self):
        exercise, check = self.rng.choice(["01", "02"]), self.rng.choice("ab")
        self.model.void.add((exercise, check))
        self.run("--void", f"{exercise}:{check}")

    def next_week(self):
        """Its work, its exercises or its column, by accident into this folder."""
        work = {"01": frozenset("c"), "03": frozenset("abc")}
        if len(self.model.work) > 2 and self.rng.random() < 0.5:
            del work["03"]  # A later stage of the same file.
        download = self.write_download({o: (work, 999, self.name(o)) for o in self.owners})
        self.export("Week 2 (72)", 100, "other")
        words = [[download], [download, "--only", "01-03"]]
        words += [["--gradebook", str(self.folder / "other"), "--column", "Week 2"]]
        before = {
            name: (self.out / name).read_bytes() for name in ("assignment.toml", "upload.csv")
        }
        assert "another assignment" in self.run(*self.rng.choice(words), may_refuse=True)
        assert before == {name: (self.out / name).read_bytes() for name in before}
        self.last = ()  # Its download may have been written over.

    def advised(self):
        """Each command under "Before you upload", with the note that it is to settle."""
        note, found = "", []
        for line in self.said.partition("Before you upload:")[2].splitlines():
            if line.startswith("    nanocore "):
                found.append((note, shlex.split(line)))
            else:
                note = line
        return found

    def settle(self):
        if not self.advised():
            return
        note, (_, _, _, out, option, *value) = self.rng.choice(self.advised())
        assert Path(out) == self.out
        self.seen[option] += 1
        label, _, number = "".join(value).partition("=")
        id, model = label.rpartition("(")[2].rstrip(")"), self.model
        is_apart = self.has_teams and label != self.labels.get(id)
        who = f"t{id}" if self.has_teams and not is_apart else f"p{id}"
        owner = next((p.owner for p in self.people if p.id == id and is_apart), who)
        if option == "--scale":
            self.is_scaled = True
        elif option == "--use":
            model.choose(who, self.versions[who][int(number) - 1])
        elif option == "--drop":
            model.dropped.add(who)
            model.unsure.discard(who)
        else:
            assert option == "--confirm", note
            for exercise in ("01", "02"):
                marked = [each for each in (who, owner) if (each, exercise) in model.by_hand]
                for whose in marked[:1]:
                    model.adjust(whose, exercise, model.by_hand[whose, exercise][0], owner)
        self.run(option, *value)
        assert note not in self.said, f"It did not settle: {note}"

    # Running the grader, and checking what it did.

    def run(self, *given, may_refuse=False):
        words = ["--out", str(self.out), *given, *([] if self.story else ["--column", "Week 1"])]
        self.story.append(f"$ nanocore grade {shlex.join(words)}\nadjust: {[*self.rows.values()]}")
        self.seen["runs"] += 1
        try:
            with contextlib.redirect_stdout(io.StringIO()) as said:
                GRADE.main(words, standalone_mode=False)
        except NanocoreError as error:
            assert may_refuse, error
            self.seen["refusals"] += 1
            return str(error)
        self.said, self.last = said.getvalue(), given
        self.story.append(self.said)
        self.check_upload()
        self.check_changes()
        return ""

    def check_upload(self):
        uploaded, listed = self.uploaded(), self.said.partition("Before you upload:")[2]
        fits = self.is_scaled or self.most == self.worth()
        assert fits or "No mark was filled in" in listed
        for person in self.people:
            mark = self.model.mark(f"p{person.id}", person.owner)
            name, before = self.exported[person.id]
            if mark is None or not fits:
                assert person.id not in uploaded, f"{person} should be withheld"
                assert not fits or name in listed, f"{person} is not listed"
                self.seen["withheld"] += 1
                continue
            assert person.id in uploaded, f"{person} is withheld for no reason"
            cell, scale = float(uploaded[person.id]), self.most / self.worth()
            # Each exercise's worth and mark is rounded to two decimals.
            assert abs(cell - mark * scale) <= 0.03 * scale + 0.005, f"{person}: {cell}, {mark}"
            change = rf"{name}( \({person.id}\))? changes from {before} to {cell:g}\."
            assert not before or float(before) == cell or re.search(change, listed)
            self.seen["uploaded"] += 1

    def check_changes(self):
        totals = {(row["lms_id"], self.is_team(row)): row for row in self.read("grades.csv")}
        for key, row in self.totals.items():
            now = totals.get(key, row | {"total": ""})
            if now["total"] != row["total"]:
                change = f"total from {row['total'] or 'no mark'} to {now['total'] or 'no mark'}"
                lines = [line for line in self.said.splitlines() if f"({key[0]}): " in line]
                assert any(line.endswith(change) for line in lines), f"Not named: {key} {change}"
        self.totals = totals
        teams = {id: f"{row['student']} ({id})" for (id, is_team), row in totals.items() if is_team}
        self.labels = getattr(self, "labels", {}) | teams

    def is_team(self, row):
        return self.has_teams and (row["student"].islower() or row["student"].startswith("Team"))

    def uploaded(self):
        rows = self.read("upload.csv")
        if not self.is_canvas:
            return {row["Identifier"].split()[1]: row["Grade"] for row in rows}
        assert [*rows[0]] == ["Student", "ID", "SIS Login ID", "Section", "Week 1 (71)"]
        return {row["ID"]: row["Week 1 (71)"] for row in rows[1:]}

    def worth(self):
        return self.model.total or sum(self.model.worth.values())

    def files(self, *names):
        return [word for name in names for word in (f"--{name}", str(self.folder / name))]

    def read(self, name):
        return list(csv.DictReader((self.out / name).read_text("utf-8-sig").splitlines()))

    def write(self, name, rows):
        with (self.folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)

    def write_rows(self):
        self.write("adjust", [["student", "exercise", "points"], *self.rows.values()])


def play(seeds):
    """Returns how often each kind of thing happened. A failure has its seed and its story."""
    seen = Counter()
    with tempfile.TemporaryDirectory() as root, course(Path(root)):
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder:
                term = Term(seed, Path(folder))
                try:
                    term.play()
                except Exception as error:
                    error.add_note("\n".join([*term.story, f"That was the term of seed {seed}."]))
                    raise
                seen += term.seen
    return seen


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:] or [2000]))
    print(f"{len(seeds)} terms agree with the model: {dict(play(seeds))}")
