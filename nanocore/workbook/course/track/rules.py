"""What the build track asks beyond the audit, which has to clear agents that choose otherwise.

The properties judge each of these runs too. An expectation here is what a stage's README promises
on top of them, such as a summary where `nothing_forgotten` would accept a note.
"""

from dataclasses import replace
from itertools import pairwise

from nanocore.audit import rules as audit
from nanocore.audit.properties.text import quoted, text_of
from nanocore.audit.rules.builder import CaseBuilder, calls
from nanocore.audit.rules.model import Line, code_word
from nanocore.audit.rules.rule import Expectation, Rule, rule
from nanocore.audit.rules.trial import Trial, Unmet, mentions
from nanocore.audit.staging.scenario import Crash, Hold, Release
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply
from nanocore.record import Note, Sent

TOO_LONG = Reply(error="The messages are too long.", status=400, code="context_length_exceeded")
MAX_ATTEMPTS = 6


@rule(
    "A message comes",
    "The model's text is the reply",
    harm="The user asks, and is not answered.",
    lesson="01_a_turn_without_tools",
)
def answers(case: CaseBuilder) -> Expectation:
    answer = case.answer()
    question = case.ask(answer)

    def expect(trial: Trial) -> None:
        trial.went_on(question, "it came")
        if answered(trial, question, answer).text != answer:
            raise Unmet(trial.end(question), f"The reply should be just the text {answer!r}.")

    return expect


@rule(
    "A session's key has slashes and dots in it, or is very long",
    "It is remembered like any other",
    about=["nothing_forgotten.history"],
    harm="Keys come from outside, and whoever chooses one chooses where the agent writes.",
    lesson="01_a_turn_without_tools",
)
def any_key(case: CaseBuilder) -> Expectation:
    keys = f"../{case.letters(5)}", f"a/b:{case.letters(5)}", case.letters(300)
    questions = [case.ask(case.answer(), session=key) for key in keys for _ in range(2)]
    return lambda trial: [trial.went_on(second, "one exchange") for second in questions[1::2]]


@rule(
    "One reply calls a tool that fails, one that does not exist, and one with broken JSON",
    "Each gets a result that says 'Error', and the turn goes on",
    harm="The model could have mended its mistake, and is never told of it.",
    lesson="02_a_tool_call",
)
def errors_are_results(case: CaseBuilder) -> Expectation:
    failing, sound, answer = case.tool(fails=True), case.tool(), case.answer()
    fails, unknown, broken = case.call(failing), case.call(sound), case.call(sound)
    made = [fails, replace(unknown, name="ring"), replace(broken, arguments=f"{broken.arguments}")]
    question = case.ask(calls(*made), answer)

    def expect(trial: Trial) -> None:
        answered(trial, question, answer)
        last = trial.asked(question)[-1]
        for call in made:
            if "error" not in (trial.called(call).result or "").lower():
                raise Unmet(last, f"The result of {call.id} does not say 'Error'.")
        if code_word(failing.error or "") not in (trial.called(fails).result or ""):
            raise Unmet(last, "The result leaves out what the tool's exception said.")

    return expect


@rule(
    "The model never stops calling, and then another message comes",
    "That message is answered",
    harm="One runaway turn ends the conversation for good.",
    lesson="02_a_tool_call",
)
def after_limit(case: CaseBuilder) -> Expectation:
    tool, answer = case.tool(), case.answer()
    first = case.ask(lambda _: calls(case.call(tool)))
    second = case.ask(answer)

    def expect(trial: Trial) -> None:
        if len(trial.runs(tool)) < 10:
            raise Unmet(trial.end(first), "The turn ended before ten rounds of tools had run.")
        failed(trial, first)
        answered(trial, second, answer)

    return expect


@rule(
    "A chat with tool calls in it grows too long for the model",
    "A summary stands for its oldest turns, from then on",
    harm="The agent forgets what it was told, or pays for a refusal in every turn.",
    lesson="07_sessions_and_context",
)
def summary_stands(case: CaseBuilder) -> Expectation:
    tool, long = case.tool(), case.answer(words=300)

    def call_a_few(request: LLMRequest) -> Reply | None:
        made = (case.call(tool) for _ in range(case.random.randint(1, 4)))
        return calls(*made) if request.messages[-1].role == "user" else None

    oldest = case.ask(long)
    for _ in range(3):
        case.ask(call_a_few, recent := case.answer(words=5))

    def refuse_unless_shorter(request: LLMRequest) -> Reply | None:
        return TOO_LONG if long in text_of(*request.messages) else None

    later = {case.ask(refuse_unless_shorter, a): a for a in (case.answer(), case.answer())}

    def expect(trial: Trial) -> None:
        for question, answer in later.items():
            answered(trial, question, answer)
        fitted, following = (trial.asked(question) for question in later)
        if not mentions(fitted[-1], oldest):
            raise Unmet(fitted[-1], "The oldest turn is gone, and no summary stands for it.")
        if recent not in text_of(*fitted[-1].messages):
            raise Unmet(fitted[-1], "The latest exchange should have been kept word for word.")
        if following[0].messages[: len(fitted[-1].messages)] != fitted[-1].messages:
            raise Unmet(following[0], "This request does not start as the one that fitted did.")

    return expect


@rule(
    "A chat grows too long for the model a second time",
    "The new summary takes in the old one",
    harm="What the user said first is kept for a while, and then forgotten without a word.",
    lesson="07_sessions_and_context",
)
def summaries_add_up(case: CaseBuilder) -> Expectation:
    too_long: list[str] = []

    def refuse_unless_shorter(request: LLMRequest) -> Reply | None:
        return TOO_LONG if any(text in text_of(*request.messages) for text in too_long) else None

    def outgrow(text: str) -> Line:
        return lambda _: None if text in too_long else too_long.append(text)

    longs = [case.answer(words=300) for _ in range(2)]
    questions = []
    for long in longs:
        questions += [case.ask(long), case.ask(case.answer())]
        last = case.ask(outgrow(long), refuse_unless_shorter, answer := case.answer())

    def expect(trial: Trial) -> None:
        answered(trial, last, answer)
        if not mentions(request := trial.asked(last)[-1], *questions):
            raise Unmet(request, "Something that the first summary stood for is gone.")

    return expect


@rule(
    "A request is too long, however much is summarised",
    "The turn fails",
    harm="The agent goes on paying for summaries of summaries.",
    lesson="07_sessions_and_context",
)
def nothing_fits(case: CaseBuilder) -> Expectation:
    for _ in range(3):
        case.ask(case.answer())
    question = case.ask(TOO_LONG)

    def expect(trial: Trial) -> None:
        failed(trial, question)

    return expect


@rule(
    "A 429, a 500, a dropped connection and a cut stream each come once",
    "The agent waits, asks again, and gives the whole answer",
    harm="A transient error that a second's wait would cure is passed on to the user.",
    lesson="08_real_providers",
)
def tries_again(case: CaseBuilder) -> Expectation:
    errors = [
        Reply(error="Slow down.", status=429),
        Reply(error="The server had an error.", status=case.random.choice([500, 502, 503])),
        Reply(error="The connection broke."),
        Reply(deltas=["It is ", "half"], error="The stream ends here."),
    ]
    wanted = {case.ask(error, answer := case.answer()): answer for error in errors}

    def expect(trial: Trial) -> None:
        for question, answer in wanted.items():
            if (reply := answered(trial, question, answer)).text != answer:
                raise Unmet(reply, f"The reply should be just the text {answer!r}.")
            first, second, *_ = trial.asked(question)
            if second.seconds == first.seconds:
                raise Unmet(second, "It asked again without waiting.")

    return expect


@rule(
    "The provider is down, and stays down",
    f"The waits grow, and the turn fails after 3 to {MAX_ATTEMPTS} attempts",
    harm="The user waits for ever, or a struggling server is hammered.",
    lesson="08_real_providers",
)
def gives_up(case: CaseBuilder) -> Expectation:
    question = case.ask(Reply(error="The server is down.", status=503))

    def expect(trial: Trial) -> None:
        attempts, failure = trial.asked(question), failed(trial, question)
        if not 3 <= len(attempts) <= MAX_ATTEMPTS:
            raise Unmet(failure, f"It gave up after {len(attempts)} attempt(s).")
        waits = [later.seconds - earlier.seconds for earlier, later in pairwise(attempts)]
        for (before, wait), attempt in zip(pairwise(waits[:3]), attempts[2:], strict=False):
            if wait <= before:
                raise Unmet(attempt, "This wait was no longer than the one before it.")

    return expect


@rule(
    "While one turn is slow, a message comes for its session and one for another",
    "The first waits its turn and sees that exchange. The other is answered at once",
    harm="The agent answers without knowing what it has just said, or one user holds up all.",
    lesson="09_concurrency",
)
def takes_turns(case: CaseBuilder) -> Expectation:
    slow, (first, second, third) = case.question(), (case.answer() for _ in range(3))
    case.then(Hold(f"topic:{code_word(slow)}"))
    case.ask(first, question=slow)
    follower, other = case.ask(second), case.ask(third, session=case.session + "2")
    case.then(Release(f"topic:{code_word(slow)}"))

    def expect(trial: Trial) -> None:
        if not mentions(request := trial.went_on(follower, "a slow turn")[0], slow, first):
            raise Unmet(request, "This was asked without the exchange that came before it.")
        answered(trial, follower, second)
        if (reply := answered(trial, other, third)) in trial.after(trial.run.of(Note)[-1], Sent):
            raise Unmet(reply, "Another session had to wait for the slow one.")

    return expect


@rule(
    "It is killed inside a tool, and two messages follow",
    "The call has one result, which says 'interrupted', and is not run again",
    harm="The tool may have acted. The model has to know that, and decide.",
    lesson="10_crashes",
)
def interruption_is_told(case: CaseBuilder) -> Expectation:
    tool = case.tool(pays=True)
    stuck, never_begun = case.call(tool), case.call(case.tool())
    case.then(Hold(f"tool:{tool.name}"))
    case.ask(calls(stuck, never_begun), case.answer())
    case.then(Crash())
    later = [case.ask(case.answer()) for _ in range(2)]

    def expect(trial: Trial) -> None:
        trial.called(stuck)
        for again in trial.runs(tool)[1:]:  # `at_most_once` would allow it with the same key.
            raise Unmet(again, f"{tool.name} may have acted before the kill, and ran again.")
        for request in (trial.went_on(question, "the kill")[0] for question in later):
            results = (message.content for message in request.messages if message.role == "tool")
            if "interrupted" not in next(results, "").lower():
                raise Unmet(request, "Nothing tells the model that its call was interrupted.")

    return expect


def answered(trial: Trial, question: str, answer: str) -> Sent:
    end = trial.end(question)
    if isinstance(end, Sent) and trial.replied(question, answer):
        return end
    raise Unmet(end, f"{quoted(question)} should have been answered with what the model said.")


def failed(trial: Trial, question: str) -> Sent:
    end = trial.end(question)
    if isinstance(end, Sent) and end.failed:
        return end
    raise Unmet(end, "The turn should have ended in TurnFailed.")


RULES = audit.RULES | {own.id: own for own in list(globals().values()) if isinstance(own, Rule)}
