"""An audit's findings, for a terminal, as JSON and as a page."""

import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nanocore.audit.program.auditing import Finding
from nanocore.audit.program.driver import Program
from nanocore.audit.rules import STDERR
from nanocore.messages import Json
from nanocore.record import Files, Note, Record, Sent
from nanocore.record.views import report
from nanocore.record.views.marks import marks
from nanocore.record.views.requests import each_request
from nanocore.record.views.timeline import timeline
from nanocore.record.views.view import Cell, View, clip, escape, stack, table

TINTS = {"holds": "green", "broken": "red", "not_applicable": "grey"}
MAX_MOMENTS_DRAWN = 60
QUOTED_CHARS = 600
AS_PRINTED = "white-space:pre-wrap;overflow-wrap:anywhere;margin:0.4em 0"


@dataclass(frozen=True)
class Report:
    program: Program
    seed: int
    findings: Sequence[Finding]

    @property
    def broken(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict.verdict == "broken"]

    @property
    def summary(self) -> str:
        counts = Counter[str](finding.verdict.verdict for finding in self.findings)
        return ", ".join(f"{verdict.replace('_', ' ')}: {counts[verdict]}" for verdict in TINTS)

    def repeat(self, finding: Finding) -> str:
        """The command that tries one rule again, in the same words."""
        options = ["--only", finding.rule.id, "--seed", str(self.seed)]
        if self.program.timeout != Program.timeout:
            options += ["--timeout", f"{self.program.timeout:g}"]
        words = ["nanocore", "audit", *options, "--", *self.program.command.words]
        if sys.platform != "win32":
            return shlex.join(words)
        # PowerShell takes a bare {word} for code.
        quoted = (subprocess.list2cmdline([word]) for word in words)
        return " ".join(f'"{w}"' if "{" in w and not w.startswith('"') else w for w in quoted)

    def as_json(self) -> Json:
        rules = [
            {
                "id": finding.rule.id,
                **vars(finding.verdict),
                "situation": finding.rule.situation,
                "holds_if": finding.rule.holds_if,
                "harm": finding.rule.harm,
                "lesson": finding.rule.lesson,
                "repeat": self.repeat(finding),
                "timeline": _timeline_as_json(finding),
            }
            for finding in self.findings
        ]
        command = list(self.program.command.words)
        return {"version": 1, "command": command, "seed": self.seed, "rules": rules}

    def overview(self) -> View:
        rows = (
            [
                f.rule.id,
                Cell(f.verdict.verdict.replace("_", " "), TINTS[f.verdict.verdict]),
                f.verdict.reason,
            ]
            for f in self.findings
        )
        return table(f"Verdicts ({self.summary})", ["rule", "verdict", "why"], rows)

    def account(self, finding: Finding) -> Iterator[tuple[str, str]]:
        """What there is to say of a broken rule, beside its timeline."""
        rule, verdict = finding.rule, finding.verdict
        yield "Rule", f"{rule.situation}. {rule.holds_if}."
        yield f"At #{verdict.moment}", verdict.reason
        wrong = finding.record.moments[(verdict.moment or 1) - 1]
        if isinstance(wrong, Sent | Note):
            ours = (m for m in finding.record.moments if m.turn == wrong.turn)
            said = (m.text for m in ours if isinstance(m, Sent) or (isinstance(m, Note) and m.turn))
            for text in filter(None, said):
                label = "On stderr" if text.startswith(STDERR) else "It printed"
                text = text.removeprefix(STDERR)
                yield label, "…" * (len(text) > QUOTED_CHARS) + text[-QUOTED_CHARS:]
        yield "Harm", rule.harm
        yield "Lesson", f"lessons/{rule.lesson}.ipynb"
        yield "Repeat", self.repeat(finding)

    def page(self) -> str:
        body = self.overview().html()
        for finding in self.broken:
            body += f"\n<h2>{finding.rule.id} is broken</h2>"
            body += "".join(
                f'\n<p style="{AS_PRINTED}"><b>{label}:</b> {escape(text)}</p>'
                for label, text in self.account(finding)
            )
            body += drawn(finding).html() + report.folded("The requests", _requests(finding.record))
        others = [f for f in self.findings if f.verdict.verdict != "broken" and f.record.moments]
        body += "\n<h2>The other rules</h2>" * bool(others)
        body += "".join(report.folded(finding.rule.id, drawn(finding)) for finding in others)
        return report.document("nanocore audit", shlex.join(self.program.command.words), body)


def drawn(finding: Finding) -> View:
    """A rule's timeline. Of a very long run it is the start, which the rest repeats."""
    record, title = _start_of(finding.record), f"Timeline of {finding.rule.id}"
    if len(record.moments) < len(finding.record.moments):
        title += f", the first {len(record.moments)} of {len(finding.record.moments):,} moments"
    *earlier, last = record.moments
    if isinstance(last, Files) and finding.verdict.moment == len(record.moments):
        record = replace(record, moments=(*earlier, Note("its files", seconds=last.seconds)))
    return timeline(record, numbers=True, wrong=finding.verdict.moment, title=title)


def _start_of(record: Record) -> Record:
    is_long = len(record.moments) > MAX_MOMENTS_DRAWN
    return replace(record, moments=record.moments[: MAX_MOMENTS_DRAWN // 4]) if is_long else record


def _requests(record: Record) -> View:
    return stack(*(view for _, view in each_request(_start_of(record))))


def _timeline_as_json(finding: Finding) -> list[Json]:
    return [
        {"moment": m.moment, "seconds": m.seconds, "lane": m.lane, "text": clip(m.text, 200)}
        for m in marks(_start_of(finding.record))
        if finding.verdict.verdict == "broken"
    ]
