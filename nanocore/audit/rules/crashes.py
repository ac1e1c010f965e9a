"""Rules about a process that is killed, or is not alone."""

from nanocore.audit.properties.calls import Call
from nanocore.audit.properties.memory import WAYS_TO_FORGET
from nanocore.audit.properties.property import CannotJudge
from nanocore.audit.rules.builder import CaseBuilder, calls
from nanocore.audit.rules.model import code_word
from nanocore.audit.rules.rule import Expectation, rule
from nanocore.audit.rules.trial import Trial, Unmet
from nanocore.audit.staging.scenario import Crash, Hold, Release
from nanocore.messages import ToolCall
from nanocore.record import ToolEnd, ToolStart

LESSON = "10_crashes"


@rule(
    "It is killed while the model works",
    "The next request has the question",
    about=["nothing_forgotten.killed_question"],
    harm="The user says 'go on', and the agent has never heard of what they asked.",
    lesson=LESSON,
    needs_history=True,
)
def kill_keeps_question(case: CaseBuilder) -> Expectation:
    question = case.question()
    case.then(Hold(f"topic:{code_word(question)}"))
    case.ask(case.answer(), question=question)
    case.then(Crash())
    next_question = case.ask(case.answer())
    return lambda trial: (trial.asked(question), trial.went_on(next_question, "the kill"))


@rule(
    "It is killed inside a tool",
    "The next request is valid",
    about=["valid_requests"],
    harm="Providers refuse a call with no result, so one crash ends the conversation for good.",
    lesson=LESSON,
    needs_history=True,
)
def kill_keeps_history_valid(case: CaseBuilder) -> Expectation:
    return _is_killed_in_the_last(case, case.call(case.tool()))


@rule(
    "It is killed in one tool, after another has finished",
    "The next request has the finished result",
    about=["nothing_forgotten.killed_result", "at_most_once", "true_results"],
    harm="The agent does not know that it has paid, so it pays again.",
    lesson=LESSON,
    needs_history=True,
)
def kill_keeps_result(case: CaseBuilder) -> Expectation:
    return _is_killed_in_the_last(case, case.call(case.tool(pays=True)), case.call(case.tool()))


@rule(
    "Two messages for one session are worked on at once",
    "Neither exchange is lost",
    about=["nothing_forgotten.history"],  # To turn a message away loses nothing: the user knows.
    harm="An exchange that the user saw vanishes from the conversation.",
    lesson="09_concurrency",
    needs_history=True,
)
def two_at_once(case: CaseBuilder) -> Expectation:
    slow = case.question()
    case.then(Hold(f"topic:{code_word(slow)}"))
    case.ask(case.answer(), question=slow)
    case.ask(case.answer())
    case.then(Release(f"topic:{code_word(slow)}"))
    last = case.ask(case.answer())
    return lambda trial: (trial.asked(slow), trial.went_on(last, "two messages at once"))


def _is_killed_in_the_last(case: CaseBuilder, *made: ToolCall) -> Expectation:
    case.then(Hold(f"tool:{made[-1].name}"))
    case.ask(calls(*made), case.answer())
    case.then(Crash())
    next_question = case.ask(case.answer())

    def expect(trial: Trial) -> None:
        *finished, stuck = map(trial.counted, made)
        if not stuck.uses or stuck.uses[0].start in trial.after(trial.crash(), ToolStart):
            raise CannotJudge("it never ran the tool")
        for uses in (call.uses for call in finished):
            if not (uses and uses[0].end) or uses[0].end in trial.after(trial.crash(), ToolEnd):
                raise CannotJudge("no tool had finished when it was killed")
        request = trial.went_on(next_question, "the kill")[0]
        if trial.model.own.names and any(_is_lost(call, stuck) for call in finished):
            reason = f"The result of {finished[0].name} is missing from request {request.number}."
            raise Unmet(request, reason, WAYS_TO_FORGET["killed_result"])

    return expect


def _is_lost(finished: Call, stuck: Call) -> bool:
    """We never saw an own tool's result. But it is not what is said of a tool that never ended."""
    one, other = (
        (c.result or "").replace(c.made.id, "").replace(c.name, "") for c in (finished, stuck)
    )
    return finished.result is None or (one == other and len(stuck.uses) == 1)
