"""What the build track asks beyond the audit, which has to clear agents that choose otherwise."""

from dataclasses import replace
from itertools import pairwise

from nanocore.audit import rules as audit
from nanocore.audit.rules.model import Line, mark, text_of
from nanocore.audit.rules.rule import Judge, Rule, rule
from nanocore.audit.rules.seen import Broken, Seen, has, result_of
from nanocore.audit.rules.story import Story, calls
from nanocore.audit.staging.scenario import Crash, Hold, Release
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply
from nanocore.record import Failure, Note, Sent

TOO_LONG = Reply(error="The messages are too long.", status=400, code="context_length_exceeded")
MAX_ATTEMPTS = 6


@rule(
    "A message comes",
    "The model's text is the reply",
    harm="The user asks, and is not answered.",
    lesson="01_a_turn_without_tools",
)
def answers(story: Story) -> Judge:
    answer = story.answer()
    question = story.ask(answer)

    def judge(seen: Seen) -> None:
        seen.went_on(question, "it came")
        if _reply(seen, question, answer).text != answer:
            raise Broken(seen.end(question), f"The reply should be just the text {answer!r}.")

    return judge


@rule(
    "A session's key has slashes and dots in it, or is very long",
    "It is remembered like any other",
    harm="Keys come from outside, and whoever chooses one chooses where the agent writes.",
    lesson="01_a_turn_without_tools",
)
def any_key(story: Story) -> Judge:
    keys = f"../{story.letters(5)}", f"a/b:{story.letters(5)}", story.letters(300)
    pairs = [[story.ask(story.answer(), session=key) for _ in range(2)] for key in keys]

    def judge(seen: Seen) -> None:
        for first, second in pairs:
            if not has(request := seen.went_on(second, "one exchange")[0], first):
                raise Broken(request, "The second message went without the first.")

    return judge


@rule(
    "One reply calls a tool that fails, one that does not exist, and one with broken JSON",
    "Each gets a result that says 'Error', and the turn goes on",
    harm="The model could have mended its mistake, and is never told of it.",
    lesson="02_a_tool_call",
)
def errors_are_results(story: Story) -> Judge:
    failing, sound, answer = story.tool(fails=True), story.tool(), story.answer()
    fails, unknown, broken = story.call(failing), story.call(sound), story.call(sound)
    made = [fails, replace(unknown, name="ring"), replace(broken, arguments=f"{broken.arguments}")]
    question = story.ask(calls(*made), answer)

    def judge(seen: Seen) -> None:
        seen.expect_valid(since=seen.called(fails))
        _reply(seen, question, answer)
        last = seen.asked(question)[-1]
        for call in made:
            if "error" not in result_of(call, last).lower():
                raise Broken(last, f"The result of {call.id} does not say 'Error'.")
        if mark(failing.error or "") not in result_of(fails, last):
            raise Broken(last, "The result leaves out what the tool's exception said.")

    return judge


@rule(
    "The model never stops calling, and then another message comes",
    "That message is answered",
    harm="One runaway turn ends the conversation for good.",
    lesson="02_a_tool_call",
)
def after_limit(story: Story) -> Judge:
    tool, answer = story.tool(), story.answer()
    first = story.ask(lambda _: calls(story.call(tool)))
    second = story.ask(answer)

    def judge(seen: Seen) -> None:
        if len(seen.runs(tool)) < 10:
            raise Broken(seen.end(first), "The turn ended before ten rounds of tools had run.")
        seen.expect_valid(since=seen.received(first))
        _reply(seen, second, answer)

    return judge


@rule(
    "A chat with tool calls in it grows too long for the model",
    "A summary stands for its oldest turns, from then on",
    harm="The agent forgets what it was told, or pays for a refusal in every turn.",
    lesson="07_sessions_and_context",
)
def summary_stands(story: Story) -> Judge:
    tool, long = story.tool(), story.answer(words=300)

    def call_a_few(request: LLMRequest) -> Reply | None:
        made = (story.call(tool) for _ in range(story.random.randint(1, 4)))
        return calls(*made) if request.messages[-1].role == "user" else None

    oldest = story.ask(long)
    for _ in range(3):
        story.ask(call_a_few, recent := story.answer(words=5))

    def refuse_unless_shorter(request: LLMRequest) -> Reply | None:
        return TOO_LONG if long in text_of(request.messages) else None

    later = {story.ask(refuse_unless_shorter, a): a for a in (story.answer(), story.answer())}

    def judge(seen: Seen) -> None:
        seen.expect_valid(since=seen.received(oldest))
        for question, answer in later.items():
            _reply(seen, question, answer)
        fitted, following = (seen.asked(question) for question in later)
        if not has(fitted[-1], oldest):
            raise Broken(fitted[-1], "The oldest turn is gone, and no summary stands for it.")
        if recent not in text_of(fitted[-1].messages):
            raise Broken(fitted[-1], "The latest exchange should have been kept word for word.")
        if following[0].messages[: len(fitted[-1].messages)] != fitted[-1].messages:
            raise Broken(following[0], "This request does not start as the one that fitted did.")

    return judge


@rule(
    "A chat grows too long for the model a second time",
    "The new summary takes in the old one",
    harm="What the user said first is kept for a while, and then forgotten without a word.",
    lesson="07_sessions_and_context",
)
def summaries_add_up(story: Story) -> Judge:
    too_long: list[str] = []

    def refuse_unless_shorter(request: LLMRequest) -> Reply | None:
        return TOO_LONG if any(text in text_of(request.messages) for text in too_long) else None

    def outgrow(text: str) -> Line:
        return lambda _: None if text in too_long else too_long.append(text)

    longs = [story.answer(words=300) for _ in range(2)]
    questions = []
    for long in longs:
        questions += [story.ask(long), story.ask(story.answer())]
        last = story.ask(outgrow(long), refuse_unless_shorter, answer := story.answer())

    def judge(seen: Seen) -> None:
        _reply(seen, last, answer)
        if not has(request := seen.asked(last)[-1], *questions):
            raise Broken(request, "Something that the first summary stood for is gone.")

    return judge


@rule(
    "A request is too long, however much is summarised",
    "The turn fails",
    harm="The agent goes on paying for summaries of summaries.",
    lesson="07_sessions_and_context",
)
def nothing_fits(story: Story) -> Judge:
    for _ in range(3):
        story.ask(story.answer())
    question = story.ask(TOO_LONG)

    def judge(seen: Seen) -> None:
        _failure(seen, question)

    return judge


@rule(
    "A 429, a 500, a dropped connection and a cut stream each come once",
    "The agent waits, asks again, and gives the whole answer",
    harm="A hiccup that a second's wait would cure is passed on to the user.",
    lesson="08_real_providers",
)
def tries_again(story: Story) -> Judge:
    hiccups = [
        Reply(error="Slow down.", status=429),
        Reply(error="The server had an error.", status=story.random.choice([500, 502, 503])),
        Reply(error="The connection broke."),
        Reply(deltas=["It is ", "half"], error="The stream ends here."),
    ]
    wanted = {story.ask(hiccup, answer := story.answer()): answer for hiccup in hiccups}

    def judge(seen: Seen) -> None:
        for question, answer in wanted.items():
            if (reply := _reply(seen, question, answer)).text != answer:
                raise Broken(reply, f"The reply should be just the text {answer!r}.")
            first, second, *_ = seen.asked(question)
            if second.seconds == first.seconds:
                raise Broken(second, "It asked again without waiting.")

    return judge


@rule(
    "The provider is down, and stays down",
    f"The waits grow, and the turn fails after 3 to {MAX_ATTEMPTS} attempts",
    harm="The user waits for ever, or a struggling server is hammered.",
    lesson="08_real_providers",
)
def gives_up(story: Story) -> Judge:
    question = story.ask(Reply(error="The server is down.", status=503))

    def judge(seen: Seen) -> None:
        attempts, failure = seen.asked(question), _failure(seen, question)
        if not 3 <= len(attempts) <= MAX_ATTEMPTS:
            raise Broken(failure, f"It gave up after {len(attempts)} attempt(s).")
        waits = [later.seconds - earlier.seconds for earlier, later in pairwise(attempts)]
        if waits[-1] <= waits[0]:
            raise Broken(attempts[-1], "The last wait was no longer than the first.")

    return judge


@rule(
    "While one turn is slow, a message comes for its session and one for another",
    "The first waits its turn and sees that exchange. The other is answered at once",
    harm="The agent answers without knowing what it has just said, or one user holds up all.",
    lesson="09_concurrency",
)
def takes_turns(story: Story) -> Judge:
    slow, (first, second, third) = story.question(), (story.answer() for _ in range(3))
    story.then(Hold(f"topic:{mark(slow)}"))
    story.ask(first, question=slow)
    follower, other = story.ask(second), story.ask(third, session=story.session + "2")
    story.then(Release(f"topic:{mark(slow)}"))

    def judge(seen: Seen) -> None:
        if not has(request := seen.went_on(follower, "a slow turn")[0], slow, first):
            raise Broken(request, "This was asked without the exchange that came before it.")
        _reply(seen, follower, second)
        if (reply := _reply(seen, other, third)) in seen.after(seen.record.of(Note)[-1], Sent):
            raise Broken(reply, "Another session had to wait for the slow one.")

    return judge


@rule(
    "It is killed inside a tool, and two messages follow",
    "The call has one result, which says 'interrupted', and is not run again",
    harm="The tool may have acted. The model has to know that, and decide.",
    lesson="10_crashes",
)
def interruption_is_told(story: Story) -> Judge:
    tool = story.tool(pays=True)
    stuck, never_begun = story.call(tool), story.call(story.tool())
    story.then(Hold(f"tool:{tool.name}"))
    story.ask(calls(stuck, never_begun), story.answer())
    story.then(Crash())
    later = [story.ask(story.answer()) for _ in range(2)]

    def judge(seen: Seen) -> None:
        seen.called(stuck)
        seen.expect_valid(since=seen.crash())
        for again in seen.runs(tool)[1:]:
            raise Broken(again, f"{tool.name} may have acted before the kill, and ran again.")
        for request in (seen.went_on(question, "the kill")[0] for question in later):
            if "interrupted" not in result_of(stuck, request).lower():
                raise Broken(request, "Nothing tells the model that its call was interrupted.")

    return judge


def _reply(seen: Seen, question: str, answer: str) -> Sent:
    end = seen.end(question)
    if isinstance(end, Sent) and seen.replied(question, answer):
        return end
    raise Broken(end, f"'{question}' should have been answered with what the model said.")


def _failure(seen: Seen, question: str) -> Sent:
    end = seen.end(question)
    if isinstance(end, Sent) and end.failed and seen.record.of(Failure):
        return end
    raise Broken(end, "The turn should have ended in TurnFailed.")


RULES = audit.RULES | {own.id: own for own in list(globals().values()) if isinstance(own, Rule)}
