"""A case as a folder: writing one, looking at its evidence, and checking the answer in it."""

import base64
import hashlib
import json
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Self

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError
from nanocore.jsonl import dump_line
from nanocore.log import Entry
from nanocore.messages import Json
from nanocore.record import Files, Record, file
from nanocore.record.views.conversation import talk
from nanocore.record.views.page import Section, record_page
from nanocore.record.views.requests import sheets
from nanocore.record.views.timeline import around
from nanocore.record.views.view import Cell, Table, View
from nanocore.workbook import lab
from nanocore.workbook.course.exercise import read_stored
from nanocore.workbook.course.incidents import answer as answers
from nanocore.workbook.course.incidents.answer import ANSWER, NONE, POINTS, SCENARIO, Part
from nanocore.workbook.course.incidents.case import (
    CaseFile,
    Truth,
    make_case,
    play,
    reference_scenario,
)
from nanocore.workbook.course.incidents.faults import FAULTS, LEVELS
from nanocore.workbook.course.incidents.promises import RULES
from nanocore.workbook.course.incidents.world import SETTINGS
from nanocore.workbook.lab import draw
from nanocore.workbook.logs import LogFile

VERSION = 1
ABOUT = "case.json"
HANDED_IN = "incident"  # The folder in a workbook that `submit` takes along.
# The events that a turn's log shows beside the narrative.
TOLD = ("nanocore.usage", "nanocore.tool.finished", "nanocore.model.failed")

PRACTICE = """| To | Run |
|---|---|
| Run your scenario on this runtime | `{command} --run` |
| Check your answer | `{command} --check` |
| See one more hint | `{command} --hint` |
| See the faulty code, and the public bug that it re-creates | `{command} --explain` |"""
GRADED = f"""This case is yours alone, and is graded. Keep this folder, named `{HANDED_IN}`, at the
top of your workbook, where `nanocore submit` finds it. `{{command}} --check` looks for
mistakes in the two files, and `--run` runs your scenario on a sound runtime. Neither can tell you
whether you are right."""

FIRST_ANSWER = """case = "{}"  # Leave this as it is.

rule = ""   # A name from the table in README.md, or "none".
moment = 0  # The number of the first moment that shows it.
"""
FIRST_SCENARIO = {
    "path": "bus",
    "settings": SETTINGS,
    "tools": [{"name": "look", "result": "Found."}],
    "model": [{"text": "Good morning."}],
    "steps": [{"send": "Hello.", "session": "web:a"}],
}


@dataclass(frozen=True, repr=False)
class Score(Table):
    parts: tuple[Part, ...] = ()

    @property
    def points(self) -> int:
        return sum(part.points for part in self.parts)

    @property
    def is_right(self) -> bool:
        return self.points == sum(POINTS.values())


@dataclass(frozen=True, repr=False)
class Run(Record):
    """The record of a learner's scenario, which draws itself. Its name says on which runtime."""

    def view(self) -> View:
        return draw.stack(draw.timeline(self, title=self.name), draw.requests(self))

    def __str__(self) -> str:
        return str(self.view())

    def _repr_html_(self) -> str:
        return self.view()._repr_html_()


class Incident:
    """The case in a folder. The lab's views take it as they take any evidence."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = _find(Path(folder))
        path = self.folder / ABOUT
        if not path.is_file():
            raise NanocoreError(f"There is no case in {folder}. `nanocore incident DIR` makes one.")
        self._about = about = read_stored(path, VERSION, "Make it again, or ask for another copy.")
        try:
            self.complaint = f"{about['chat']} writes: {about['complaint']}"
            self._hints_seen = int(about.get("hints", 0))
            self._truth = _unfold(about["sealed"]) if "sealed" in about else None
        except (KeyError, TypeError, ValueError):
            raise NanocoreError(f"{path} is damaged. Make the case again.") from None

    @classmethod
    def make(cls, folder: Path | str, seed: int | None = None, level: int | None = None) -> Self:
        """Write a case for practice. If that same case is there already, it is left as it is."""
        folder = Path(folder)
        if level not in (None, *LEVELS):
            raise NanocoreError(f"There is no level {level}. They are 1 to {len(LEVELS)}.")
        if seed is None and (_find(folder) / ABOUT).exists():
            found = cls(folder)
            if level in (None, found._about.get("level")):
                return found
        case = make_case(str(secrets.randbits(64) if seed is None else seed), level)
        write_case(folder, case, practice=True)
        return cls(folder)

    def __repr__(self) -> str:
        return f"<Incident in {self.folder}>"

    def _repr_html_(self) -> str:
        return self.messages()._repr_html_()

    @property
    def is_graded(self) -> bool:
        return self._truth is None

    @cached_property
    def record(self) -> Record:
        def damaged(what: str) -> None:  # To skip a line would shift every later number.
            raise NanocoreError(f"{self.folder / 'record.jsonl'} is damaged: {what}.")

        return file.load(self.folder / "record.jsonl", damaged)

    @cached_property
    def log(self) -> list[Entry]:
        return list(LogFile(self.folder / "log.jsonl"))

    def messages(self) -> View:
        """The complaint, and all that users sent and were sent."""
        return talk(self, self.complaint)

    def turn(self, number: int) -> View:
        """One turn's timeline, requests and log."""
        if number not in self.record.turns:
            raise NanocoreError(
                f"There is no turn {number}: they are 1 to {len(self.record.turns)}."
            )
        title = f"{self.record.turns[number].moments[0].session}: timeline"
        timeline = draw.timeline(self, turn=number, numbers=True, title=title)
        asked = [s.table(whole=True) for s in sheets(self.record) if s.request.turn == number]
        return draw.stack(timeline, *asked, _logs(self.log).get(number, draw.stack()))

    def run(self, scenario: lab.Scenario | None = None) -> Run:
        """Run a scenario, or scenario.json, on this case's runtime. A graded case's is withheld."""
        scenario = scenario or answers.read_scenario(self._read(SCENARIO))
        record, _ = play(scenario, self._truth.fault if self._truth else "")
        whose = "On a sound runtime" if self.is_graded else "On this case's runtime"
        return Run(record.moments, name=whose)

    def check(self) -> Score:
        """Mark the answer. Of a graded case, only the form can be checked."""
        if not self._truth:
            return self._check_form()
        parts = answers.mark(self._truth, self._read(ANSWER), self._read(SCENARIO))
        rows = [
            [
                Cell(part.name, "green" if part.is_right else "red"),
                Cell(f"{part.points}/{POINTS[part.name]}"),
                Cell(part.comment),
            ]
            for part in parts
        ]
        title = f"{sum(part.points for part in parts)} of {sum(POINTS.values())} points"
        return Score(title, ["part", "points", ""], rows, tuple(parts))

    def _check_form(self) -> Score:
        rule = answers.read_answer(self._read(ANSWER)).rule
        if not rule:
            raise NanocoreError(f"{ANSWER} names no rule yet.")
        if rule != NONE:
            answers.sound_run(self._read(SCENARIO), rule)
        said = "Both files can be read. Whether they are right is known only to your instructor."
        return Score("This case is graded", [""], [[Cell(said)]])

    def hint(self) -> View:
        """The hints seen so far, and one more."""
        truth = self._practice("hints")
        fault = FAULTS.get(truth.fault)
        rules = {fault.rule if fault else NONE, NONE}
        others = [each.rule for each in FAULTS.values() if each.level == self._about["level"]]
        dice = Random(self._about["tag"])
        while len(rules) < 4:
            rules.add(dice.choice(others))
        hints = [
            f"Read the chat {self._about['chat']} from the top. In each turn, hold what the model "
            "was sent against what had been said, and what it answered against what followed.",
            f"Look closely at turn {truth.turn}, and at what led up to it.",
            f"The answer is one of these: {', '.join(sorted(rules))}.",
            f"What to look for, and to put in a scenario: {fault.episode.__doc__}"
            if fault
            else f"Ask whether a runtime is to blame for this: {truth.why}",
        ]
        self._hints_seen = min(self._hints_seen + 1, len(hints))
        write_whole(self.folder / ABOUT, _json(self._about | {"hints": self._hints_seen}))
        rows = list(enumerate(hints, start=1))[: self._hints_seen]
        return draw.table(f"Hint {self._hints_seen} of {len(hints)}", ["", ""], rows)

    def explain(self) -> View:
        """The answer, the faulty code, and the public bug that it re-creates."""
        truth = self._practice("explanation")
        if not (fault := FAULTS.get(truth.fault)):
            rows = [("rule", NONE), ("what happened", f"See turn {truth.turn}. {truth.why}")]
            return draw.table("The runtime is sound", ["", ""], rows)
        at = truth.first[fault.rule][0]
        rows = [
            ("rule", ", or ".join(dict.fromkeys([fault.rule, *truth.first]))),
            ("moment", f"#{at}. {truth.why}"),
            ("cause", str(fault.part.__doc__)),
            ("modelled on", fault.link or "A fault seen in nanobot 0.2.2"),
            ("scenario", _scenario_text(reference_scenario(truth.fault)).rstrip()),
        ]
        told = draw.table("The fault", ["", ""], rows)
        return draw.stack(told, around(self, at), draw.source(fault.part))

    def _practice(self, what: str) -> Truth:
        if not self._truth:
            raise NanocoreError(f"A graded case has no {what}. Practise on one of your own.")
        return self._truth

    def _read(self, name: str) -> bytes:
        with (self.folder / name).open("rb") as source:
            return source.read(answers.MAX_BYTES + 1)


def _find(folder: Path) -> Path:
    """A case's README names it from the top of the workbook, and a learner may stand lower."""
    if not folder.exists():
        for steps in range(1, len(Path.cwd().parents) + 1):
            if (Path(*[".."] * steps) / folder / ABOUT).is_file():
                return Path(*[".."] * steps) / folder
    return folder


def _from_the_top(folder: Path) -> str:
    """Outside a workbook, it is the name that the learner gave."""
    whole = folder.resolve()
    tops = (top for top in whole.parents if (top / "exercises").is_dir())
    return (whole.relative_to(top) if (top := next(tops, None)) else folder).as_posix()


def to_hand_in(root: Path) -> list[Path]:
    """The answers in a workbook: that in `incident/`, and those to graded cases near the top."""
    found = (path.parent for depth in (1, 2) for path in sorted(root.glob("*/" * depth + ABOUT)))
    chosen = [
        f for f in found if f == root / HANDED_IN or b'"sealed"' not in (f / ABOUT).read_bytes()
    ]
    return [f / name for f in chosen for name in (ANSWER, SCENARIO) if (f / name).is_file()]


def write_case(folder: Path, case: CaseFile, *, practice: bool) -> str:
    """Write a case and return its tag. Only one for practice holds its truth, folded away."""
    evidence = file.dumps(case.record)
    tag = hashlib.sha256(evidence).hexdigest()[:8]
    if (folder / ABOUT).exists() and Incident(folder)._about.get("tag") == tag:
        return tag
    if folder.exists() and any(folder.iterdir()):
        raise NanocoreError(f"{folder} is not empty, and was left alone. Name a new folder.")
    about = {"tag": tag, "level": case.level, "chat": case.chat, "complaint": case.complaint}
    taught = {fault.rule for fault in FAULTS.values() if fault.level <= case.level}
    rules = (f"| `{n}` | {r.wording} | {r.shows_at} |" for n, r in RULES.items() if n in taught)
    brief = Path(__file__).with_name("brief.md").read_text(encoding="utf-8")
    name = _from_the_top(folder) if practice else HANDED_IN
    command = f"nanocore incident {shlex.quote(name)}"
    files: dict[str, str | bytes] = {
        "README.md": brief.format(
            **about,
            lessons=LEVELS[case.level],
            desk=case.desk,
            steps=answers.MAX_STEPS,
            replies=answers.MAX_REPLIES,
            command=command,
            folder=json.dumps(name, ensure_ascii=False),
            checking=(PRACTICE if practice else GRADED).format(command=command),
            rules="\n".join(rules),
        ),
        "record.jsonl": evidence,
        "log.jsonl": b"".join(dump_line(entry.to_dict()) for entry in case.log),
        "evidence.html": _page(case, tag),
        ANSWER: FIRST_ANSWER.format(tag),
        SCENARIO: _scenario_text(FIRST_SCENARIO),
    }
    for name, moment in zip(("sessions-before", "sessions"), case.record.of(Files), strict=True):
        stored = {path: data for path, data in moment.disk.files.items() if "sessions/" in path}
        files |= {path.replace("sessions", name, 1): data for path, data in stored.items()}
    sealed = {"sealed": _fold(case.truth)} if practice else {}
    files[ABOUT] = _json({"version": VERSION, **about, **sealed})  # Last: it says "all is here".
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tag


def _fold(truth: Truth) -> str:
    """Obfuscated, not encrypted. It is padded, or its length would tell a sound runtime."""
    return base64.b85encode(json.dumps(asdict(truth)).ljust(2000).encode()).decode()


def _unfold(sealed: str) -> Truth:
    return Truth(**json.loads(base64.b85decode(sealed)))


def _json(data: Json) -> str:
    return json.dumps(data, indent=2) + "\n"


def _scenario_text(scenario: Json) -> str:
    """As JSON, with a line for each tool, reply and step."""

    def value(each: object) -> str:
        if not isinstance(each, list):
            return json.dumps(each)
        return "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in each) + "\n  ]"

    return "{\n" + ",\n".join(f'  "{k}": {value(v)}' for k, v in scenario.items()) + "\n}\n"


def _logs(log: Sequence[Entry]) -> dict[int, View]:
    """What the log says of each turn, by the turn's number."""
    ids = [e.scope("nanocore.turn.id") for e in log if e.event == "nanocore.turn.started"]
    told = [e for e in log if "level" in e.fields or e.event in TOLD]
    return {
        number: draw.log((e for e in told if e.scope("nanocore.turn.id") == id), "From the log")
        for number, id in enumerate(ids, start=1)
    }


def _page(case: CaseFile, tag: str) -> str:
    section = Section("", case.record, for_turns=_logs(case.log))
    return record_page(f"Incident {tag}", f"{case.chat} writes: {case.complaint}", [section])
