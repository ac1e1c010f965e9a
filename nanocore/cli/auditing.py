"""Does what the options of `nanocore audit` ask. Only that command loads this."""

import json
import os
import random
import signal
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.audit import report as reports
from nanocore.audit.auditing import RuleResult, audit
from nanocore.audit.exploring.conversation import EVERY_FAULT, FAULTS, load_case
from nanocore.audit.exploring.search import Bug, Exploration, explore, run_case
from nanocore.audit.properties import PROPERTIES, judge
from nanocore.audit.properties.run import Run
from nanocore.audit.report import Report
from nanocore.audit.rules import RULES
from nanocore.audit.rules.case import Target
from nanocore.audit.rules.rule import Rule
from nanocore.audit.rules.trial import OWN_TOOLS
from nanocore.audit.saved import read_for_judging
from nanocore.cli.console import show
from nanocore.errors import NanocoreError, require_extra
from nanocore.record.file import save
from nanocore.record.views.timeline import around
from nanocore.security.terminal import printable

CASES = Path("audit-cases")  # Where failing cases go without --records.
# A program may rightly wait for minutes, so these need a --timeout that is above its own limits.
SLOW_FAULTS = {
    "model.for_ever",
    "model.stalled",
    "summary.stalled",
    "tool.hangs",
    "tool.half_surrogate",
}


@dataclass
class Options:
    command: list[str] | None
    agent: Path | None
    record: Path | None
    explore: int | None
    case: Path | None
    only: list[str] | None
    as_json: bool
    html: Path | None
    records: Path | None
    seed: int | None
    jobs: int | None
    timeout: float | None

    def check(self) -> None:
        if sum(map(bool, (self.command, self.agent, self.record))) > 1:
            raise NanocoreError("Give one of -- COMMAND, --agent FILE and --from RECORD.")
        if sum(map(bool, (self.explore, self.case, self.record, self.only))) > 1:
            raise NanocoreError("Give one of --only, --explore, --case and --from.")
        if self.html and (self.html.is_dir() or not self.html.parent.is_dir()):
            raise NanocoreError(f"--html: {self.html} is not a file in a folder that exists.")
        if self.records:
            self.records.mkdir(parents=True, exist_ok=True)

    @property
    def agent_words(self) -> list[str]:
        return ["--agent", str(self.agent)] if self.agent else ["--", *(self.command or ())]

    def repeat(self, *options: str) -> str:
        timeout = ["--timeout", f"{self.timeout:g}"] if self.timeout else []
        return reports.command_line(["nanocore", "audit", *options, *timeout, *self.agent_words])


def run(options: Options) -> int:
    """Returns the exit code."""
    options.check()
    seed = random.randrange(100_000) if options.seed is None else options.seed
    try:
        with redirect_stdout(sys.stderr):  # An agent in this process may print.
            if options.record:
                report = _judge_record(options.record)
            else:
                with _target(options) as (target, jobs):
                    way = _search if options.explore or options.case else _try_rules
                    report = way(options, target, seed, jobs)
    except KeyboardInterrupt:
        return 130
    if options.as_json:
        print(json.dumps(report.as_json(), indent=2))
    else:
        _print_report(report, options)
    _save(report, options)
    return _exit_code(report)


@contextmanager
def _target(options: Options) -> Iterator[tuple[Target, int]]:
    """The agent, and how many of it may run at once. `kill` is taken as Ctrl-C, to tidy up."""
    cores = os.cpu_count() or 1
    if options.agent:
        from nanocore.audit.drivers.simulated import AgentFile

        yield AgentFile(options.agent), options.jobs or cores
        return
    require_extra("audit", "nanocore audit", "starlette", "uvicorn", "mcp", "psutil")
    from nanocore.audit.drivers.program import program

    target = program(*options.command or (), timeout=options.timeout or 60)

    def interrupt(*_: object) -> None:
        target.interrupted.set()
        raise KeyboardInterrupt

    for name in {"SIGINT", "SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:  # As nohup has it.
            signal.signal(signal.Signals[name], interrupt)
    # Without a folder for each case, a program may keep them all in one file.
    has_own_folder = target.command.has("workspace") or target.command.has("config")
    try:
        yield target, options.jobs or (min(cores + 2, 8) if has_own_folder else 1)
    finally:
        target.interrupted.set()


def _judge_record(path: Path) -> Report:
    record, unread = read_for_judging(path)
    run = Run(record)
    verdicts = {name: each.judge(run, unread) for name, each in PROPERTIES.items()}
    return reports.of_record(path, record, verdicts, judge(run))


def _try_rules(options: Options, target: Target, seed: int, jobs: int) -> Report:
    rules, done = _chosen(options.only), list[RuleResult]()

    def tell(result: RuleResult) -> None:
        done.append(result)
        verdict = result.verdict.verdict.replace("_", " ")
        print(f"[{len(done)}/{len(rules)}] {result.rule.id}: {verdict}")

    print("Starting with a plain conversation...")
    results = audit(target, rules, seed, 1 if options.agent else jobs, on_result=tell)
    return reports.of_rules(results, options.command or options.agent_words, seed, options.repeat)


def _chosen(only: list[str] | None) -> list[Rule]:
    names = {name.strip().lower() for name in ",".join(only or RULES).split(",")}
    if unknown := (names - {""} or {""}) - RULES.keys():
        raise NanocoreError(f"There is no rule '{min(unknown)}'. There are: {', '.join(RULES)}.")
    return [rule for rule in RULES.values() if rule.id in names]


def _search(options: Options, target: Target, seed: int, jobs: int) -> Report:
    last_told = time.monotonic()

    def tell(found: Exploration) -> None:
        nonlocal last_told
        if (is_last := found.cases == options.explore) or time.monotonic() > last_told + 2:
            last_told, next_step = (
                time.monotonic(),
                " Shrinking..." if is_last and found.bugs else "",
            )
            print(f"[{found.cases}/{options.explore}] {found.failed} failed.{next_step}")

    if options.case:
        case = load_case(options.case)
        found, seed = run_case(target, case), case.seed
        files = [(options.case, bug) for bug in found.bugs]
    else:
        print(f"Exploring with seed {seed}. Ctrl-C keeps what has been found.")
        left_out = SLOW_FAULTS if options.command and not options.timeout else set()
        faults = [fault for fault in EVERY_FAULT if fault not in left_out]
        found = explore(
            target, options.explore or 0, seed=seed, jobs=jobs, faults=faults, on_progress=tell
        )
        files = [(_save_case(bug, options.records or CASES), bug) for bug in found.bugs]
    report = reports.of_search(
        found, files, options.command or options.agent_words, seed, options.repeat
    )
    report.more["interrupted"] = found.was_interrupted
    return report


def _save_case(bug: Bug, folder: Path) -> Path:
    """Named by its content, so that a later search replaces no other case."""
    name = "-".join(filter(None, [bug.finding.property, bug.finding.kind]))
    folder.mkdir(exist_ok=True)
    path = folder / f"{name}-{zlib.crc32(bug.case.as_text().encode()):08x}.json"
    bug.case.save(path)
    return path


def _print_report(report: Report, options: Options) -> None:
    from rich.text import Text

    def show_lines(*lines: tuple[str, str]) -> None:
        for label, text in lines:  # The terminal wraps these, so a command can be copied whole.
            show(Text.assemble((f"{label}: ", "bold"), printable(text)), soft_wrap=True)

    for problem in report.problems:
        finding = problem.finding
        show(Text(f"\n{printable(problem.title)}\n", "bold red"))
        show_lines(*problem.before)
        show("", around(problem.record, finding.moment))
        show_lines(
            (f"At #{finding.moment}", finding.reason), ("Change", finding.fix), *problem.lines()
        )
    if fired := report.more.get("fired"):
        show("", Text("Faults that fired, and in how many cases", "bold"))
        for where, names in FAULTS.items():
            counts = [
                f"{name} {fired[f'{where}.{name}']}" for name in names if fired[f"{where}.{name}"]
            ]
            show_lines(*([(where, ", ".join(counts))] if counts else []))
        if options.explore and (never := [fault for fault, count in fired.items() if not count]):
            show_lines(("Never fired", ", ".join(never)))
        if options.explore and options.command and not options.timeout:
            show("To try stalls and hangs too, give a --timeout above the agent's own time limits.")
    show("", report.overview() if report.verdicts or report.problems else Text(report.summary))


def _save(report: Report, options: Options) -> None:
    if options.html:
        write_whole(options.html, report.page())
    for name, record in report.records.items():
        if options.records and not options.record:
            save(record, options.records / f"{name}.jsonl")
    for path in filter(None, (options.html, options.records)):
        print(printable(f"Wrote {path}"), file=sys.stderr)


def _exit_code(report: Report) -> int:
    """Not to have been judged is no pass."""
    verdicts = report.verdicts.values()
    if report.problems:
        return 1
    if report.more.get("interrupted"):
        return 130
    if verdicts and not any(each.verdict == "holds" for each in verdicts):
        print("nanocore: nothing could be judged.", file=sys.stderr)
        return 2
    if reason := next((each.reason for each in verdicts if OWN_TOOLS in each.reason), ""):
        print(f"nanocore: the agent's tools were not tried, as {reason}.", file=sys.stderr)
        return 2
    return 0
