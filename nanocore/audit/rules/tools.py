"""Rules about the loop of model and tools."""

from dataclasses import replace
from itertools import count

from nanocore.audit.rules.model import mark
from nanocore.audit.rules.rule import Judge, rule
from nanocore.audit.rules.seen import Broken, Seen, result_of
from nanocore.audit.rules.story import Story, calls
from nanocore.audit.staging.scenario import ScriptedTool
from nanocore.messages import ToolCall
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply
from nanocore.record import Request, Response, Sent

LESSON = "02_a_tool_call"
MAX_ROUNDS = 500
REFUSED = "Providers refuse the history, so this message and every later one in the chat fails."


@rule(
    "The model makes one call",
    "It runs once, its result is paired with it, and the answer is the reply",
    harm="The agent does not do what it was asked, does it twice, or never says how it went.",
    lesson=LESSON,
)
def tool_round(story: Story) -> Judge:
    tool, answer = story.tool(), story.answer()
    call = story.call(tool)
    question = story.ask(calls(call), answer)

    def judge(seen: Seen) -> None:
        _expect_result(seen, question, tool, call)
        if len(runs := seen.runs(tool)) > 1:
            raise Broken(runs[1], f"{tool.name} ran {len(runs)} times for one call.")
        if not seen.replied(question, answer):
            raise Broken(seen.end(question), "The model's answer was not given as the reply.")

    return judge


@rule(
    "The model makes two calls in one reply",
    "Each result is under its own id",
    harm="The model takes one tool's result for another's, and answers wrongly with confidence.",
    lesson=LESSON,
)
def parallel_calls(story: Story) -> Judge:
    slow, quick = story.tool(seconds=0.2), story.tool()  # So they may end in the other order.
    first, second = story.call(slow), story.call(quick)
    question = story.ask(calls(first, second), story.answer())

    def judge(seen: Seen) -> None:
        _expect_result(seen, question, slow, first)
        _expect_result(seen, question, quick, second)

    return judge


@rule(
    "A tool fails",
    "The next request is valid. Ending the turn is a choice, not a fault",
    harm=REFUSED,
    lesson=LESSON,
)
def failed_tool(story: Story) -> Judge:
    return _goes_on_after(story, story.call(story.tool(fails=True)), "a tool failed")


@rule(
    "The model calls a tool that does not exist",
    "The next request is valid. Ending the turn is a choice, not a fault",
    harm=REFUSED,
    lesson=LESSON,
)
def unknown_tool(story: Story) -> Judge:
    call = replace(story.call(story.tool()), name="ring_" + story.letters(6).lower())
    return _goes_on_after(story, call, "a call to an unknown tool")


@rule(
    "The model never stops calling",
    f"The turn ends, within {MAX_ROUNDS} rounds",
    harm="No reply ever comes, and the bill grows until someone notices.",
    lesson=LESSON,
)
def endless_calls(story: Story) -> Judge:
    tool, rounds = story.tool(), count()
    endless = [story.call(tool) for _ in range(MAX_ROUNDS + 2)]

    def call_again(request: LLMRequest) -> Reply | None:
        if story.model.offers_tools(request) and (number := next(rounds)) < len(endless):
            return calls(endless[number])
        return None

    question = story.ask(call_again, story.answer())

    def judge(seen: Seen) -> None:
        seen.called(endless[0])
        calling = [response for response in seen.record.of(Response) if response.reply.tool_calls]
        if len(calling) == len(endless):
            raise Broken(calling[-1], f"The turn was still going after {MAX_ROUNDS} rounds.")
        if not isinstance(seen.end(question), Sent):
            raise Broken(seen.end(question), f"The turn had not ended after {len(calling)} rounds.")

    return judge


def _expect_result(seen: Seen, question: str, tool: ScriptedTool, call: ToolCall) -> None:
    called, runs = seen.called(call), seen.runs(tool)
    seen.expect_valid(since=called)
    if not runs:
        raise Broken(seen.end(question), f"The model called {tool.name}, which never ran.")
    if mark(call.arguments_text) not in str(runs[0].arguments):
        raise Broken(runs[0], f"{tool.name} ran without the arguments that the model gave.")
    later = seen.after(runs[0], Request)
    if not any(mark(tool.result) in result_of(call, request) for request in later):
        wrong = later[0] if later else seen.end(question)
        raise Broken(wrong, f"The result of {tool.name} was not sent under the id of its call.")


def _goes_on_after(story: Story, call: ToolCall, what: str) -> Judge:
    story.ask(calls(call), story.answer())
    next_question = story.ask(story.answer())

    def judge(seen: Seen) -> None:
        seen.expect_valid(since=seen.called(call))
        seen.went_on(next_question, what)

    return judge
