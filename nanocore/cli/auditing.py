"""Does what the options of `nanocore audit` ask. Only that command loads this."""

import json
import os
import random
import shlex
import signal
import sys
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.audit import gate
from nanocore.audit import report as reports
from nanocore.audit.auditing import RuleResult, audit
from nanocore.audit.exploring.conversation import EVERY_FAULT, FAULTS, load_case
from nanocore.audit.exploring.search import Bug, Exploration, explore, run_case
from nanocore.audit.gate import Outcome
from nanocore.audit.properties import PROPERTIES, judge
from nanocore.audit.properties.property import Property
from nanocore.audit.properties.run import Run
from nanocore.audit.report import Report
from nanocore.audit.rules import RULES
from nanocore.audit.rules.case import Target
from nanocore.audit.rules.rule import Rule
from nanocore.audit.rules.trial import OWN_TOOLS
from nanocore.audit.rules.user_file import with_own_rules
from nanocore.audit.saved import read_for_judging
from nanocore.cli.audit import Options
from nanocore.cli.console import show, tell
from nanocore.errors import NanocoreError, require_extra
from nanocore.record.file import save
from nanocore.record.views.timeline import around
from nanocore.security.terminal import printable

CASES = Path("audit-cases")  # Where failing cases go without --records.
# A program may rightly wait for minutes, so these need a --timeout that is above its own limits.
SLOW_FAULTS = {
    "model.429_long",
    "model.for_ever",
    "model.stalled",
    "summary.stalled",
    "tool.hangs",
    "tool.half_surrogate",
}


@dataclass
class Plan:
    """What is tried, once --rules has added to it and --only and --skip have taken from it."""

    rules: list[Rule]
    properties: list[Property]
    faults: list[str]
    seed: int


def run(options: Options) -> int:
    """Returns the exit code."""
    _check(options)
    baseline = gate.load_baseline(options.baseline) if options.baseline else None
    loading = with_own_rules(options.rules) if options.rules else nullcontext((RULES, PROPERTIES))
    try:
        with redirect_stdout(sys.stderr), loading as known:  # An agent or a rule may print.
            plan = _plan(options, *known, baseline.seed if baseline else random.randrange(100_000))
            if options.record:
                report = _judge_record(options.record, plan)
            else:
                with _target(options) as (target, jobs):
                    way = _search if options.explore or options.case else _try_rules
                    report = way(options, target, plan, jobs)
    except KeyboardInterrupt:
        return 130
    outcomes = gate.outcomes(report, baseline)
    if options.as_json:
        print(json.dumps(report.as_json(), indent=2))
    else:
        _print_report(report, outcomes, options)
    _save(report, outcomes, options)
    return _exit_code(report, [each for each in outcomes if each.state == "failure"], options)


def _check(options: Options) -> None:
    if sum(map(bool, (options.command, options.agent, options.record))) > 1:
        raise NanocoreError("Give one of -- COMMAND, --agent FILE and --from RECORD.")
    if sum(map(bool, (options.explore, options.case, options.record, options.only))) > 1:
        raise NanocoreError("Give one of --only, --explore, --case and --from.")
    if (options.tool or options.service is not None) and not options.command:
        raise NanocoreError("--tool and --service need -- COMMAND, which sends a message.")
    for name, path in ("--html", options.html), ("--junit", options.junit):
        if path and (path.is_dir() or not path.parent.is_dir()):
            raise NanocoreError(f"{name}: {path} is not a file in a folder that exists.")
    if options.records:
        options.records.mkdir(parents=True, exist_ok=True)


def _invocation(options: Options, seed: int) -> reports.Invocation:
    timeout = options.timeout and f"{options.timeout:g}"
    given = [("--service", options.service), ("--rules", options.rules), ("--timeout", timeout)]
    given += [("--tool", name) for name in options.tool or ()]
    same = [str(word) for name, value in given if value for word in (name, value)]
    return reports.Invocation(options.command or ["--agent", str(options.agent)], same, seed)


def _plan(
    options: Options, rules: dict[str, Rule], properties: dict[str, Property], seed: int
) -> Plan:
    only = _names(options.only, rules, "rule") or rules
    skip = _names(options.skip, {*rules, *properties, *EVERY_FAULT}, "rule, property or fault")
    skip |= SLOW_FAULTS if options.command and not options.timeout else set()
    plan = Plan(
        [rule for name, rule in rules.items() if name in only and name not in skip],
        [each for name, each in properties.items() if name not in skip],
        [fault for fault in EVERY_FAULT if fault not in skip],
        seed if options.seed is None else options.seed,
    )
    if not (plan.properties if options.explore or options.case or options.record else plan.rules):
        raise NanocoreError("--skip leaves nothing to judge.")
    return plan


def _names(given: list[str] | None, known: Collection[str], kind: str) -> set[str]:
    spelt = {name.lower(): name for name in known}
    names = {name.strip().lower() for name in ",".join(given or ()).split(",")} - {""}
    if unknown := (names or ({""} if given else set())) - spelt.keys():
        choices = ", ".join(sorted(known, key=lambda name: ("." in name, name)))
        raise NanocoreError(f"There is no {kind} '{min(unknown)}'. There are: {choices}.")
    return {spelt[name] for name in names}


@contextmanager
def _target(options: Options) -> Iterator[tuple[Target, int]]:
    """The agent, and how many of it may run at once. `kill` is taken as Ctrl-C, to tidy up."""
    cores = os.cpu_count() or 1
    if options.agent:
        from nanocore.audit.drivers.simulated import AgentFile

        yield AgentFile(options.agent), options.jobs or cores
        return
    require_extra("audit", "nanocore audit", "starlette", "uvicorn", "mcp", "psutil")
    import psutil

    from nanocore.audit.drivers.program import program

    tools = [*dict.fromkeys(name.strip() for one in options.tool or () for name in one.split(","))]
    service = None if options.service is None else _words(options.service)
    target = program(
        *options.command or (), timeout=options.timeout or 60, tools=tools, service=service
    )
    if tools:
        tell(f"These tools will really run, many times, on made-up arguments: {', '.join(tools)}.")

    def interrupt(*_: object) -> None:
        """The driver stops by itself. An exception here could fall in the middle of its kills."""
        if target.interrupted.is_set() and not psutil.Process().children():
            raise KeyboardInterrupt  # Something else is stuck, such as a rule of the user's.
        target.interrupted.set()

    # Without a folder for each case, a program may keep them all in one file.
    has_own_folder = target.has("workspace") or target.has("config")
    jobs = options.jobs or (min(cores + 2, 8) if has_own_folder else 1)
    with ExitStack() as stack:
        for each in (s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")):
            if signal.getsignal(each) != signal.SIG_IGN:  # As nohup has it.
                stack.callback(signal.signal, each, signal.signal(each, interrupt))
        stack.callback(target.interrupted.set)
        yield target, 1 if service else jobs


def _words(command: str) -> list[str]:
    try:  # On Windows a backslash is part of a path.
        return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as mistake:
        raise NanocoreError(f"--service: {mistake}.") from None


def _judge_record(path: Path, plan: Plan) -> Report:
    record, unread = read_for_judging(path)
    run = Run(record)
    verdicts = {each.id: each.judge(run, unread) for each in plan.properties}
    return reports.of_record(path, record, verdicts, judge(run, plan.properties))


def _try_rules(options: Options, target: Target, plan: Plan, jobs: int) -> Report:
    numbers = count(1)

    def on_result(result: RuleResult) -> None:
        verdict = result.verdict.verdict.replace("_", " ")
        tell(f"[{next(numbers)}/{len(plan.rules)}] {result.rule.id}: {verdict}")

    tell("Starting with a plain conversation...")
    jobs = 1 if options.agent else jobs
    results = audit(target, plan.rules, plan.seed, jobs, plan.properties, on_result)
    return reports.of_rules(results, _invocation(options, plan.seed))


def _search(options: Options, target: Target, plan: Plan, jobs: int) -> Report:
    last_told, seed = time.monotonic(), plan.seed

    def on_progress(found: Exploration) -> None:
        nonlocal last_told
        if (is_last := found.cases == options.explore) or time.monotonic() > last_told + 2:
            last_told, next_step = (
                time.monotonic(),
                " Shrinking..." * (is_last and found.failed > 0),
            )
            tell(f"[{found.cases}/{options.explore}] {found.failed} failed.{next_step}")

    if options.case:
        case = load_case(options.case)
        found, seed = run_case(target, case, plan.properties), case.seed
        files = [(options.case, bug) for bug in found.bugs]
    else:
        tell(f"Exploring with seed {seed}. Ctrl-C keeps what has been found.")
        found = explore(
            target,
            options.explore or 0,
            seed=seed,
            jobs=jobs,
            faults=plan.faults,
            properties=plan.properties,
            on_progress=on_progress,
        )
        files = [(_save_case(bug, options.records or CASES), bug) for bug in found.bugs]
    return reports.of_search(found, files, _invocation(options, seed))


def _save_case(bug: Bug, folder: Path) -> Path:
    """Named by its content, so that a later search replaces no other case."""
    name = "-".join(filter(None, [bug.finding.property, bug.finding.kind]))
    folder.mkdir(exist_ok=True)
    path = folder / f"{name}-{zlib.crc32(bug.case.as_text().encode()):08x}.json"
    bug.case.save(path)
    return path


def _print_report(report: Report, outcomes: list[Outcome], options: Options) -> None:
    from rich.text import Text

    def show_lines(*lines: tuple[str, str]) -> None:
        for label, text in lines:  # The terminal wraps these, so a command can be copied whole.
            show(Text.assemble((f"{label}: ", "bold"), printable(text)), soft_wrap=True)

    for problem in filter(None, (each.problem for each in outcomes)):
        show(Text(f"\n{printable(problem.title)}\n", "bold red"))
        show_lines(*problem.before)
        print()
        show(around(problem.record, problem.finding.moment))
        show_lines((f"At #{problem.finding.moment}", problem.finding.reason), *problem.lines())
    if report.more.get("cases") and (fired := report.more["fired"]):
        show(Text("\nFaults that fired, and in how many cases", "bold"))
        for where, names in FAULTS.items():
            counts = [
                f"{name} {fired[f'{where}.{name}']}" for name in names if fired[f"{where}.{name}"]
            ]
            show_lines(*([(where, ", ".join(counts))] if counts else []))
        if options.explore and (never := [fault for fault, count in fired.items() if not count]):
            show_lines(("Never fired", ", ".join(never)))
        if options.explore and options.command and not options.timeout:
            show("To try stalls and hangs too, give a --timeout above the agent's own time limits.")
    print()
    show(report.overview() if report.verdicts or report.problems else Text(report.summary))


def _save(report: Report, outcomes: list[Outcome], options: Options) -> None:
    if options.junit:
        write_whole(options.junit, gate.junit(outcomes))
    if options.html:
        write_whole(options.html, report.page())
    for name, record in report.records.items():
        if options.records and not options.record:
            save(record, options.records / f"{name}.jsonl")
    for path in filter(None, (options.html, options.junit, options.records)):
        tell(f"Wrote {path}")


def _exit_code(report: Report, failures: list[Outcome], options: Options) -> int:
    """Not to have been judged is no pass."""
    verdicts = report.verdicts.values()
    if options.baseline:
        tell(f"{'Worse' if failures else 'Nothing is worse'} than in {options.baseline}.")
        for each in failures:
            tell(f"  {each.name}: {each.reason}")
    if failures:
        return 1
    if report.more.get("interrupted"):
        return 130
    if verdicts and all(each.verdict == "not_applicable" for each in verdicts):
        tell(f"nanocore: nothing could be judged: {next(iter(verdicts)).reason}.")
        return 2
    reason = next((each.reason for each in verdicts if OWN_TOOLS in each.reason), "")
    if reason and not options.baseline:
        tell(f"nanocore: the agent's tools were not tried, as {reason}.")
        return 2
    return 0
