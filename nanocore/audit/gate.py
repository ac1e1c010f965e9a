"""Says what in a report fails a build, given an earlier report, and writes that as JUnit XML."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from pydantic import TypeAdapter

from nanocore.audit.report import Problem, Report
from nanocore.audit.staging.scenario import ScenarioError
from nanocore.audit.staging.scenario_file import read_json, validated
from nanocore.errors import require_version
from nanocore.security.terminal import printable


@dataclass(frozen=True)
class _Verdict:
    id: str
    verdict: Literal["holds", "broken", "not_applicable"]


@dataclass(frozen=True)
class _Finding:
    property: str
    kind: str = ""
    also: tuple["_Finding", ...] = ()


@dataclass(frozen=True)
class Baseline:
    """What is read of an earlier `--json`."""

    seed: int
    rules: tuple[_Verdict, ...]
    properties: tuple[_Verdict, ...] = ()
    findings: tuple[_Finding, ...] | None = None  # The first releases wrote none.

    def verdict(self, name: str) -> str:
        return next((v.verdict for v in (*self.rules, *self.properties) if v.id == name), "")

    def knows(self, problem: Problem) -> bool:
        if problem.of_verdict and self.verdict(problem.of_verdict) != "broken":
            return False
        if self.findings is None:
            return bool(problem.of_verdict)
        known = {(f.property, f.kind) for one in self.findings for f in (one, *one.also)}
        return all((f.property, f.kind) in known for f in (problem.finding, *problem.also))


def load_baseline(path: Path) -> Baseline:
    try:
        if not (isinstance(data := read_json(path), dict) and "rules" in data):
            raise ScenarioError("this is not what `nanocore audit --json` prints")
        require_version(data.get("version"), 1, f"The baseline {path}")
        return validated(TypeAdapter(Baseline), data)
    except ScenarioError as mistake:
        raise ScenarioError(f"{path}: {mistake}") from None


@dataclass(frozen=True)
class Outcome:
    name: str
    state: Literal["passed", "failure", "skipped"]  # As JUnit has them.
    reason: str = ""
    problem: Problem | None = None


def outcomes(report: Report, baseline: Baseline | None) -> list[Outcome]:
    found = []
    for name, verdict in report.verdicts.items():
        if verdict.verdict == "holds":
            found.append(Outcome(name, "passed"))
        elif verdict.verdict == "not_applicable" and baseline and baseline.verdict(name) == "holds":
            found.append(Outcome(name, "failure", f"It held, and now {verdict.reason}."))
        elif verdict.verdict == "not_applicable":
            found.append(Outcome(name, "skipped", f"Not applicable: {verdict.reason}."))
    for problem in report.problems:
        finding = problem.finding
        name = problem.of_verdict or f"{finding.property}.{finding.kind}".rstrip(".")
        if baseline and baseline.knows(problem):
            found.append(Outcome(name, "skipped", f"In the baseline: {finding.reason}"))
        else:
            found.append(Outcome(name, "failure", finding.reason, problem))
    return found or [Outcome("random_cases", "passed")]


def junit(found: list[Outcome]) -> str:
    def clean(text: str) -> str:  # XML cannot hold these two either.
        return printable(text).replace("\ufffe", "").replace("\uffff", "")

    states = [each.state for each in found]
    counts = {"tests": len(found), "failures": states.count("failure"), "errors": 0}
    counts["skipped"] = states.count("skipped")
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {k: str(n) for k, n in counts.items()})
    suite.set("name", "nanocore audit")
    for each in found:
        test = ElementTree.SubElement(suite, "testcase", classname="nanocore.audit", name=each.name)
        if each.state != "passed":
            lines = [*each.problem.before, *each.problem.lines()] if each.problem else []
            note = ElementTree.SubElement(test, each.state, message=clean(each.reason))
            note.text = clean("\n".join(f"{label}: {text}" for label, text in lines))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"
