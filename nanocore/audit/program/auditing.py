"""Takes a program through the rules, several side by side, each with a server of its own."""

import asyncio
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from starlette.types import Receive, Scope, Send

from nanocore.audit.formats.shapes import Shaping
from nanocore.audit.program.command import AuditError
from nanocore.audit.program.driver import Program, ProgramDriver, ProgramRecorder, Turn
from nanocore.audit.rules import RULES, Case, Rule, Verdict
from nanocore.audit.rules.model import Model, Strand
from nanocore.audit.rules.seen import NO_HISTORY
from nanocore.audit.served.server import ModelApp, listening
from nanocore.audit.served.tools import tool_server
from nanocore.audit.staging.stage import Stage
from nanocore.audit.staging.steps import perform
from nanocore.record import Failure, Files, Note, Record, Request

NOT_SERVED = "asked for what is not served: "
# These take longest, so they start first.
SLOWEST = ("endless_calls", "overflow", "rate_limit", "stable_prefix", "two_at_once")
QUOTED_CHARS = 1500


@dataclass(frozen=True)
class Finding:
    rule: Rule
    verdict: Verdict
    record: Record


@dataclass(frozen=True)
class Acquaintance:
    """What the first conversation showed of a program."""

    program: Program
    history: Finding
    offers_tools: bool
    side_strands: set[Strand]


async def audit(
    program: Program,
    rules: Sequence[Rule],
    seed: int,
    jobs: int,
    on_finding: Callable[[Finding], object] = lambda _: None,
) -> list[Finding]:
    """Raises AuditError, before any verdict, if the program cannot be audited."""
    program.command.check()
    known, places = await get_acquainted(program, seed), asyncio.Semaphore(jobs)

    async def find(rule: Rule) -> Finding:
        async with places:
            on_finding(finding := await try_rule(known, rule, seed))
        return finding

    in_order = sorted(rules, key=lambda rule: rule.id not in SLOWEST)
    try:
        async with asyncio.TaskGroup() as group:
            tasks = {rule.id: group.create_task(find(rule)) for rule in in_order}
    except* (AuditError, OSError) as failures:
        raise failures.exceptions[0] from None
    return [tasks[rule.id].result() for rule in rules]


async def get_acquainted(program: Program, seed: int) -> Acquaintance:
    """Run `history`, in which nothing goes wrong, and so learn how the program goes about it."""
    rule = RULES["history"]
    case = rule.case(seed)
    record, _ = await run(program, case, _expect_a_working_agent)
    verdict, requests = case.judge(record), record.of(Request)
    could_keep_one = any(map(program.command.has, ("session", "workspace", "config")))
    if verdict.verdict == "broken" and not could_keep_one:
        verdict = Verdict("not_applicable", NO_HISTORY + ", and the command gives it no {session}")
    return Acquaintance(
        replace(program, start_seconds=requests[0].seconds),
        Finding(rule, verdict, record),
        case.model.agent_offers_tools,
        _side_strands(requests, case.model),
    )


async def try_rule(known: Acquaintance, rule: Rule, seed: int) -> Finding:
    def does_not_apply(reason: str, record: Record | None = None) -> Finding:
        return Finding(rule, Verdict("not_applicable", reason), record or Record(time="real"))

    if rule is known.history.rule:
        return known.history
    if rule.needs_history and known.history.verdict.verdict != "holds":
        return does_not_apply(f"{NO_HISTORY}, or not all of it")
    if rule.id == "separate_sessions" and not known.program.command.has("session"):
        return does_not_apply("the command gives it no {session}")
    case = rule.case(seed)
    case.model.agent_offers_tools, case.model.side_strands = known.offers_tools, known.side_strands
    record, turns = await run(known.program, case)
    for turn in turns:
        if turn.process and turn.process.floods:
            return does_not_apply(turn.stopped_because, record)
    return Finding(rule, case.judge(record), record)


async def run(
    program: Program, case: Case, check: Callable[[Record, Turn], None] = lambda *_: None
) -> tuple[Record, list[Turn]]:
    """Take a program through a case. `check` sees the record and the last turn after each step."""
    scenario = case.scenario
    recorder = ProgramRecorder(Record((), "real", scenario.name, scenario.description))
    stage = Stage(scenario, recorder)
    model = ModelApp(Shaping(stage.model), lambda asked: recorder.add(Note(NOT_SERVED + asked)))
    tools = tool_server(stage.tools)

    async def both(scope: Scope, receive: Receive, send: Send) -> None:
        app = tools.handle_request if scope["path"].rstrip("/") == "/mcp" else model
        await app(scope, receive, send)

    with tempfile.TemporaryDirectory(prefix="nanocore-", ignore_cleanup_errors=True) as folder:
        async with listening(both) as url, tools.run():
            driver = ProgramDriver(program, stage, Path(folder), url, case.key)
            recorder.whose = lambda: driver.place
            try:
                for left, step in zip(
                    range(len(scenario.steps), 0, -1), scenario.steps, strict=True
                ):
                    if left <= case.spare_steps and case.judge(recorder).verdict == "holds":
                        break
                    perform(step, driver, stage)
                    await driver.settle()
                    if driver.turns:
                        check(recorder.record, driver.turns[-1])
            except (AuditError, OSError) as error:
                failure = error  # Raised in here, the SDK's task group would wrap it.
            else:
                driver.stop()
                return recorder.record_with(Files(driver.read_disk())), driver.turns
            finally:
                await driver.close()
    raise failure


def _side_strands(requests: list[Request], model: Model) -> set[Strand]:
    """Where no tools tell the real work from a side request, the history that it carries does."""
    real = {model.strand(r) for r in requests if any(m.role == "assistant" for m in r.messages)}
    by_turn = ({model.strand(r) for r in requests if r.turn == turn} for turn in (1, 2))
    return {strand for strands in by_turn if strands & real for strand in strands - real}


def _expect_a_working_agent(record: Record, turn: Turn) -> None:
    assert turn.process
    requests, code = record.of(Request), turn.process.transport.get_returncode()
    refusals = [failure.error for failure in record.of(Failure) if failure.error]
    if turn.stopped_because:
        problem = f"The program was stopped, as {turn.stopped_because}."
        problem += (
            " It must exit once it has replied." if requests else " It never called the model."
        )
    elif not requests:
        problem = f"The program exited with {code}, and never called the model."
        problem += " Point it at {base_url}, OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
    elif len(refusals) == len(requests):
        problem = f"The model could not take the program's first request: {refusals[0]}"
    elif code and turn.place.turn == 1:
        problem = f"The program exited with {code} on a plain message, which the model answered."
    else:
        return
    unserved = [note.text for note in record.of(Note) if note.text.startswith(NOT_SERVED)]
    problem += "".join(f" It {text}." for text in unserved[:1])
    if printed := turn.process.text(2) or turn.process.text(1):
        problem += "\nThe last that it printed:\n" + "\n".join(
            printed[-QUOTED_CHARS:].split("\n")[-12:]
        )
    raise AuditError(problem)
