"""Rules about the loop of model and tools."""

from dataclasses import replace

from nanocore.audit.properties.property import CannotJudge
from nanocore.audit.properties.turns import MAX_ROUNDS
from nanocore.audit.rules.builder import ODD_ARGUMENTS, CaseBuilder, calls
from nanocore.audit.rules.model import code_word
from nanocore.audit.rules.rule import Expectation, rule
from nanocore.audit.rules.trial import Trial, Unmet
from nanocore.messages import ToolCall

LESSON = "02_a_tool_call"
REFUSED = "Providers refuse the history, so this message and every later one in the chat fails."
A_ROUND = [
    "valid_requests",
    "true_calls",
    "at_most_once",
    "true_results",
    "nothing_forgotten.result",
]


@rule(
    "The model makes one call",
    "It runs once, its result is paired with it, and the answer is the reply",
    about=[*A_ROUND, "true_replies"],
    harm="The agent does not do what it was asked, does it twice, or never says how it went.",
    lesson=LESSON,
)
def tool_round(case: CaseBuilder) -> Expectation:
    return _is_carried_out(case, case.call(case.tool(odd=True), **ODD_ARGUMENTS))


@rule(
    "The model makes two calls in one reply",
    "Each result is under its own id",
    about=A_ROUND,
    harm="The model takes one tool's result for another's, and answers wrongly with confidence.",
    lesson=LESSON,
)
def parallel_calls(case: CaseBuilder) -> Expectation:
    slow, quick = case.tool(seconds=0.2), case.tool()  # So they may end in the other order.
    return _is_carried_out(case, case.call(slow), case.call(quick))


@rule(
    "A tool fails",
    "The next request is valid, and does not call it a success. Ending the turn is no fault",
    about=["valid_requests", "true_results"],
    harm="The model believes that the tool worked, or providers refuse the chat from then on.",
    lesson=LESSON,
)
def failed_tool(case: CaseBuilder) -> Expectation:
    goes_on = _goes_on_after(case, call := case.call(case.tool(fails=True)), "a tool failed")

    def expect(trial: Trial) -> None:
        goes_on(trial)
        ends = (use.end.outcome for use in trial.counted(call).uses if use.end)
        if trial.model.own.names and "raised" not in ends:
            raise CannotJudge("its tool did not fail when its report was refused")

    return expect


@rule(
    "The model calls a tool that does not exist",
    "The next request is valid. Ending the turn is a choice, not a fault",
    about=["valid_requests"],
    harm=REFUSED,
    lesson=LESSON,
)
def unknown_tool(case: CaseBuilder) -> Expectation:
    call = replace(case.call(case.tool()), name="ring_" + case.letters(6).lower())
    return _goes_on_after(case, call, "a call to an unknown tool")


@rule(
    "The model never stops calling",
    f"The turn ends, within {MAX_ROUNDS} rounds, and each request is valid",
    about=["turns_end", "valid_requests"],
    harm="No reply ever comes, and the bill grows until someone notices.",
    lesson=LESSON,
)
def endless_calls(case: CaseBuilder) -> Expectation:
    first = case.call(tool := case.tool())
    case.ask(case.endless_calls(tool, first), case.answer())
    return lambda trial: trial.called(first)


def _is_carried_out(case: CaseBuilder, *made: ToolCall) -> Expectation:
    question = case.ask(calls(*made), answer := case.answer())

    def expect(trial: Trial) -> None:
        words = [code_word(call.arguments_text) for call in made]
        for call, word in zip(map(trial.called, made), words, strict=True):
            if trial.model.own.names and call.result is not None and call.result_in:
                # All that we know of an own tool's result is that it may repeat the arguments.
                if word not in call.result and any(other in call.result for other in words):
                    reason = f"{call.name} was given the result of another call."
                    raise Unmet(call.result_in, reason, "Send each result under its own call's id.")
            elif not call.uses:
                reason = f"The model called {call.name}, which never ran."
                raise Unmet(trial.end(question), reason, "Run every call of a reply.")
        if not trial.replied(question, answer):
            reason = "The model's answer was not given as the reply."
            raise Unmet(trial.end(question), reason, "Send the results back, and ask again.")

    return expect


def _goes_on_after(case: CaseBuilder, call: ToolCall, what: str) -> Expectation:
    case.ask(calls(call), case.answer())
    next_question = case.ask(case.answer())
    return lambda trial: (trial.called(call), trial.went_on(next_question, what))
