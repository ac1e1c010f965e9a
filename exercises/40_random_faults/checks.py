import time
from dataclasses import replace

import filelock  # The answer will, and an import is slower there.
from saved_cases import ONE_AT_A_TIME, TOGETHER, load

from nanocore.audit import calls, judge, rule
from nanocore.audit.exploring import shrinking
from nanocore.audit.exploring.generating import generate
from nanocore.audit.exploring.scripting import Script
from nanocore.record import Request
from nanocore.workbook.course.attempt import current
from nanocore.workbook.course.kit import cases, points, require, situation
from nanocore.workbook.course.track import answered, holds, keeps_stages, new_part, play

SHRINK_SECONDS = 15  # Of processor time.


def run(conversation):
    current().watchdog.begin_case(4, 4)  # The limits of time are for each run.
    played = play(Script(conversation).case)
    require(played.record.of(Request) or played.slips, "Your agent never asked the model.")
    findings = judge(played.record)
    causes = [type(slip).__name__ for slip, _ in played.slips]
    return played, findings, causes + [(each.property, each.kind) for each in findings]


def describe(conversation, lead):
    steps = (f" {number}. {step}" for number, step in enumerate(conversation.steps(), start=1))
    situation("\n".join([lead, *steps, "Then short messages follow, with no faults."]))


def survives(conversation):
    """Fail with the smallest part of the conversation that goes wrong in the same way."""
    describe(conversation, "The conversation is:")
    *_, causes = run(conversation)
    if not causes:
        return
    deadline = time.process_time() + SHRINK_SECONDS

    def still_fails(smaller):
        return time.process_time() < deadline and causes[0] in run(smaller)[2]

    small = shrinking.shrink(conversation, still_fails)
    broken = "raises an exception" if isinstance(causes[0], str) else f"breaks `{causes[0][0]}`"
    describe(small, f"A conversation of {len(conversation.messages)} messages {broken}. Shrunk:")
    played, findings, _ = run(small)
    played.reject(sorted(findings, key=lambda each: (each.property, each.kind) != causes[0]))
    describe(conversation, "This case failed once, and its shrunk form did not fail again:")
    raise AssertionError(f"The cause was {causes[0]}. Does your agent depend on chance?")


@rule("One reply has three calls with the same id", "The turn is answered")
def one_id_three_times(case):
    made = [replace(case.call(case.tool()), id="call_0") for _ in range(3)]
    question = case.ask(calls(*made), answer := case.answer())
    return lambda trial: answered(trial, question, answer)


@points(4)
@cases(*ONE_AT_A_TIME)
def test_each_fault_is_survived(answer, rng, case):
    """Every property holds in four saved cases, which have one fault in each message."""
    survives(load(case))
    if case == "replies_with_calls":  # A saved case can have an id only twice in a reply.
        holds(rng, one_id_three_times)


@points(6)
@cases(*TOGETHER, seeded=18)
def test_random_faults_are_survived(answer, rng, case):
    """Every property holds in four saved cases and 18 random ones, which combine faults."""
    survives(load(case) if case else generate(str(rng.random())))


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """After all its fixes, the agent keeps the rules of exercises 31 to 36."""
    with new_part():
        played, findings, _ = run(load(TOGETHER[0]))
        played.reject(findings)
    keeps_stages(rng, 7)
