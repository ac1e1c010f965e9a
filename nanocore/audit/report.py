"""What an audit found, for a terminal, as JSON and as a page."""

import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nanocore.audit.auditing import RuleResult
from nanocore.audit.exploring.conversation import EVERY_FAULT
from nanocore.audit.exploring.search import Bug, Exploration
from nanocore.audit.properties.notes import STDERR, STOPPED
from nanocore.audit.properties.property import Finding, Verdict
from nanocore.messages import Json
from nanocore.record import Note, Record, Sent
from nanocore.record.views.marks import marks
from nanocore.record.views.page import Flag, Section, link, record_page
from nanocore.record.views.view import Cell, View, clip, table

TINTS = {"holds": "green", "broken": "red", "not_applicable": "grey"}
QUOTED_CHARS = 600
MOMENTS_BEFORE = 60  # The wrong one, in a timeline as JSON.


@dataclass(frozen=True)
class Problem:
    """A finding, with all that is said of it."""

    name: str  # Of the run that shows it.
    title: str
    finding: Finding
    record: Record
    before: Sequence[tuple[str, str]] = ()  # Labelled lines, before the timeline and after it.
    after: Sequence[tuple[str, str]] = ()
    more: Json = field(default_factory=dict)  # For the JSON.
    of_verdict: str = ""  # The rule or the property that it makes `broken`.
    also: Sequence[Finding] = ()

    def lines(self) -> list[tuple[str, str]]:
        """What follows the timeline."""
        wrong, lines = self.record.moments[self.finding.moment - 1], [("Change", self.finding.fix)]
        for said in self.record.moments if isinstance(wrong, Sent | Note) and wrong.turn else ():
            if isinstance(said, Sent | Note) and said.turn == wrong.turn:
                text = "" if said.text.startswith(STOPPED) else said.text.removeprefix(STDERR)
                text = text if len(text) <= QUOTED_CHARS else "…" + text[-QUOTED_CHARS:]
                lines.append(("It printed" if isinstance(said, Sent) else "On stderr", text))
        lines += [("Harm", self.finding.harm), *self.after]
        return [(label, text) for label, text in lines if text]

    def as_json(self) -> Json:
        return vars(self.finding) | self.more


@dataclass
class Report:
    command: Sequence[str]
    seed: int
    summary: str
    problems: list[Problem]
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)  # Of rules, or of properties.
    records: Mapping[str, Record] = field(default_factory=dict)
    more: Json = field(default_factory=dict)  # For the JSON.

    def as_json(self) -> Json:
        about = {"version": 1, "command": list(self.command), "seed": self.seed, "rules": []}
        return about | self.more | {"findings": [problem.as_json() for problem in self.problems]}

    def overview(self) -> View:
        """A row for each verdict, and one for each finding that is no rule's verdict."""
        names, rows = self._sections(), list[list[object]]()

        def add(label: str, verdict: Verdict, run: str) -> None:
            target = link(names.index(run), verdict.moment) if run in names else ""
            word = Cell(verdict.verdict.replace("_", " "), TINTS[verdict.verdict])
            rows.append([Cell(label, link=target), word, verdict.reason])

        for name, verdict in self.verdicts.items():
            add(name, verdict, name if name in self.records else next(iter(self.records), ""))
        for each in self.problems:
            verdict = Verdict("broken", each.finding.reason, each.finding.moment)
            if verdict not in self.verdicts.values():
                add(each.finding.property, verdict, each.name)
        return table(self.summary, ["rule or property", "verdict", "why"], rows)

    def page(self) -> str:
        sections = []
        for name in self._sections():
            flags = [
                Flag(p.title, p.finding.moment, p.finding.reason, p.before, p.lines())
                for p in self.problems
                if p.name == name
            ]
            sections.append(Section(name, self.records[name], flags))
        return record_page("nanocore audit", shlex.join(self.command), sections, self.overview())

    def _sections(self) -> list[str]:
        return [*dict.fromkeys([*(problem.name for problem in self.problems), *self.records])]


@dataclass(frozen=True)
class Invocation:
    agent: Sequence[str]  # Its command, or --agent and its file.
    options: Sequence[str]  # Those that a repeat needs too.
    seed: int

    def repeat(self, *more: str) -> str:
        agent = self.agent if self.agent[0] == "--agent" else ["--", *self.agent]
        words = ["nanocore", "audit", *more, *self.options, *agent]
        if sys.platform != "win32":
            return shlex.join(words)
        # PowerShell takes a bare {word} for code.
        quoted = (subprocess.list2cmdline([word]) for word in words)
        return " ".join(f'"{w}"' if "{" in w and not w.startswith('"') else w for w in quoted)


def of_rules(results: Sequence[RuleResult], call: Invocation) -> Report:
    """A finding that is no rule's verdict is told once, however many runs have it."""
    broken = [result for result in results if result.verdict.verdict == "broken"]
    told = {(r.findings[0].property, r.findings[0].kind) for r in broken}
    problems, rules = [], []
    for result in results:
        rule, again = result.rule, call.repeat("--only", result.rule.id, "--seed", str(call.seed))
        lesson = rule.lesson and f"lessons/{rule.lesson}.ipynb"
        for finding in result.findings:
            if is_own := result in broken and finding is result.findings[0]:
                title, before = f"{rule.id} is broken", ("Rule", result.record.description)
            elif (finding.property, finding.kind) not in told:
                told.add((finding.property, finding.kind))
                title = f"{finding.property} is broken, in the run of {rule.id}"
                before = "Situation", f"{rule.situation}."
            else:
                continue
            after = [("Lesson", lesson if is_own else ""), ("Repeat", again)]
            said = [before], after, {"rule": rule.id}, rule.id if is_own else ""
            problems.append(Problem(rule.id, title, finding, result.record, *said))
        about = {name: getattr(rule, name) for name in ("situation", "holds_if", "harm", "lesson")}
        about |= {"repeat": again, "timeline": _timeline(result)}
        rules.append({"id": rule.id, **vars(result.verdict), **about})
    verdicts = {result.rule.id: result.verdict for result in results}
    records = {result.rule.id: result.record for result in results if result.record.moments}
    more = {"rules": rules}
    return Report(call.agent, call.seed, _counted(verdicts), problems, verdicts, records, more)


def of_record(
    path: Path, record: Record, verdicts: Mapping[str, Verdict], findings: Sequence[Finding]
) -> Report:
    problems = [
        Problem(path.stem, f"{f.property} is broken", f, record, of_verdict=f.property)
        for f in findings
    ]
    more = {"properties": [{"id": name, **vars(verdict)} for name, verdict in verdicts.items()]}
    return Report([str(path)], 0, _counted(verdicts), problems, verdicts, {path.stem: record}, more)


def of_search(found: Exploration, files: Sequence[tuple[Path, Bug]], call: Invocation) -> Report:
    problems = []
    for path, bug in files:
        after = [("Repeat", call.repeat("--case", str(path)))]
        more = {"case": str(path), "messages": bug.messages, "status": bug.status}
        more |= {"also": [vars(other) for other in bug.also]}
        said = bug.account(), after, more, "", bug.also
        problems.append(Problem(path.stem, bug.title, bug.finding, bug.record, *said))
    fired = {fault: found.fired[fault] for fault in EVERY_FAULT}
    summary = f"Cases: {found.cases:,}, of which {found.failed:,} failed. Causes: {len(problems)}"
    records = {path.stem: bug.record for path, bug in files}
    more = {"cases": found.cases, "failed": found.failed, "fired": fired}
    more["interrupted"] = found.was_interrupted
    return Report(call.agent, call.seed, summary, problems, {}, records, more)


def _counted(verdicts: Mapping[str, Verdict]) -> str:
    counts = Counter[str](each.verdict for each in verdicts.values())
    return f"Verdicts ({', '.join(f'{name}: {counts[name]}' for name in TINTS)})".replace("_", " ")


def _timeline(result: RuleResult) -> list[Json]:
    if not (wrong := result.verdict.moment):
        return []
    return [
        {"moment": m.moment, "seconds": m.seconds, "lane": m.lane, "text": clip(m.text, 200)}
        for m in marks(result.record)
        if abs(m.moment - wrong) <= MOMENTS_BEFORE
    ]
