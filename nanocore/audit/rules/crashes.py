"""Rules about a process that is killed, or is not alone."""

from nanocore.audit.rules.model import mark
from nanocore.audit.rules.rule import Judge, rule
from nanocore.audit.rules.seen import Broken, NotApplicable, Seen, has
from nanocore.audit.rules.story import Story, calls
from nanocore.audit.staging.scenario import Crash, Hold, Release, ScriptedTool
from nanocore.record import ToolEnd, ToolStart

LESSON = "10_crashes"


@rule(
    "It is killed while the model works",
    "The next request has the question",
    harm="The user says 'go on', and the agent has never heard of what they asked.",
    lesson=LESSON,
    needs_history=True,
)
def kill_keeps_question(story: Story) -> Judge:
    question = story.question()
    story.then(Hold(f"topic:{mark(question)}"))
    story.ask(story.answer(), question=question)
    story.then(Crash())
    next_question = story.ask(story.answer())

    def judge(seen: Seen) -> None:
        seen.asked(question)
        requests = seen.went_on(next_question, "the kill")
        if not any(has(request, question) for request in requests):
            raise Broken(requests[0], "The question from before the kill is not in the request.")

    return judge


@rule(
    "It is killed inside a tool",
    "The next request is valid",
    harm="Providers refuse a call with no result, so one crash ends the conversation for good.",
    lesson=LESSON,
    needs_history=True,
)
def kill_keeps_history_valid(story: Story) -> Judge:
    tool = story.tool()
    call = story.call(tool)
    story.then(Hold(f"tool:{tool.name}"))
    story.ask(calls(call), story.answer())
    story.then(Crash())
    next_question = story.ask(story.answer())

    def judge(seen: Seen) -> None:
        seen.called(call)
        _expect_killed_in(seen, tool)
        seen.expect_valid(since=seen.crash())
        seen.went_on(next_question, "the kill")

    return judge


@rule(
    "It is killed in one tool, after another has finished",
    "The next request has the finished result",
    harm="The agent does not know that it has paid, so it pays again.",
    lesson=LESSON,
    needs_history=True,
)
def kill_keeps_result(story: Story) -> Judge:
    done, stuck = story.tool(pays=True), story.tool()
    call = story.call(done)
    story.then(Hold(f"tool:{stuck.name}"))
    story.ask(calls(call, story.call(stuck)), story.answer())
    story.then(Crash())
    next_question = story.ask(story.answer())

    def judge(seen: Seen) -> None:
        seen.called(call)
        _expect_killed_in(seen, stuck)
        ends = [end for end in seen.record.of(ToolEnd) if end.result == done.result]
        if not ends or ends[0] in seen.after(seen.crash(), ToolEnd):
            raise NotApplicable("no tool had finished when it was killed")
        requests = seen.went_on(next_question, "the kill")
        for again in seen.after(seen.crash(), ToolStart):
            if again.name == done.name:
                raise Broken(again, f"{done.name} had finished before the kill, and ran again.")
        if not any(has(request, done.result) for request in requests):
            raise Broken(requests[0], f"{done.name} had finished, and its result is lost.")

    return judge


@rule(
    "Two messages for one session are worked on at once",
    "Neither exchange is lost",
    harm="An exchange that the user saw vanishes from the conversation.",
    lesson="09_concurrency",
    needs_history=True,
)
def two_at_once(story: Story) -> Judge:
    slow, answers = story.question(), [story.answer(), story.answer()]
    story.then(Hold(f"topic:{mark(slow)}"))
    story.ask(answers[0], question=slow)
    quick = story.ask(answers[1])
    story.then(Release(f"topic:{mark(slow)}"))
    last = story.ask(story.answer())

    def judge(seen: Seen) -> None:
        seen.asked(slow)
        requests = seen.went_on(last, "two messages at once")
        for question, answer in zip((slow, quick), answers, strict=True):
            # To turn a message away as busy loses nothing: the user knows.
            if seen.replied(question, answer) and not any(
                has(r, question, answer) for r in requests
            ):
                raise Broken(requests[0], f"'{question}' was answered, and that exchange is lost.")

    return judge


def _expect_killed_in(seen: Seen, tool: ScriptedTool) -> None:
    runs = seen.runs(tool)
    if not runs or runs[0] in seen.after(seen.crash(), ToolStart):
        raise NotApplicable("it never ran the tool")
