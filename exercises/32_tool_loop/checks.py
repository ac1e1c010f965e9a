from dataclasses import replace

from nanocore import Reply
from nanocore.audit import calls, rule
from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track import Unmet, answered, holds, keeps_stages, new_part


@rule(
    "A message has text and three calls, two of them alike. A second round of calls follows",
    "Every call runs once, the next request has that message, and only the last text is the reply",
    harm="The user gets 'Let me look' for an answer, or a call is passed over.",
)
def text_and_calls(case):
    tool, remark, answer = case.tool(), case.answer(), case.answer()
    made = [first := case.call(tool), replace(first, id=first.id + "b"), case.call(tool)]
    question = case.ask(Reply(remark, made), calls(case.call(tool)), answer)

    def expect(trial):
        if (reply := answered(trial, question, answer)).text != answer:
            raise Unmet(reply, f"The reply should be just the text {answer!r}.")
        if len(runs := trial.runs(tool)) != 4:
            raise Unmet(reply, f"The model made 4 calls, and the tool ran {len(runs)} time(s).")
        last = trial.asked(question)[-1]
        if not all(tool.name in str(last.tools) for tool in case.model.tools):
            raise Unmet(last, "A request should offer every tool in `self.tools`.")
        if last.messages[-2].content:
            raise Unmet(last, "The second message with calls had no text, and is sent with some.")
        if not any(remark in message.content for message in last.messages):
            raise Unmet(last, "The text of the message with the calls was not sent back.")

    return expect


@rule(
    "The agent is given no tools",
    "The request has no empty list of tools",
    harm="Some providers refuse an empty list.",
)
def no_tools(case):
    question = case.ask(case.answer())

    def expect(trial):
        if (request := trial.asked(question)[0]).body.get("tools") == []:
            raise Unmet(request, "Leave the field `tools` out when there are none.")

    return expect


@points(3)
def test_a_call_is_run_and_answered(answer, rng):
    """A call runs once, its result goes back under its id, and the answer is the reply."""
    holds(rng, "tool_round", "parallel_calls", text_and_calls)
    holds(rng, no_tools, build=lambda Agent, **given: Agent(**given | {"tools": {}}))


@points(3)
def test_a_failure_is_a_result(answer, rng):
    """A tool that fails, is unknown or gets broken JSON gives the model an error to read."""
    holds(rng, "errors_are_results", "failed_tool", "unknown_tool")


@points(2)
def test_the_loop_has_a_limit(answer, rng):
    """A model that never stops calling is stopped, and the conversation goes on."""
    holds(rng, "endless_calls", "after_limit")


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """With its tool loop, the agent keeps the rules of exercise 31."""
    with new_part():
        holds(rng, "tool_round")
    keeps_stages(rng, 2)
