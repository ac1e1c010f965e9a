"""Rules about what a request remembers."""

from nanocore.audit.properties.property import CannotJudge
from nanocore.audit.rules.builder import CaseBuilder
from nanocore.audit.rules.model import code_word, too_long
from nanocore.audit.rules.rule import Expectation, rule
from nanocore.audit.rules.trial import Trial
from nanocore.messages import estimate_tokens
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply


@rule(
    "A second message follows the first",
    "The request has the first exchange",
    about=["nothing_forgotten", "valid_requests"],
    harm="The agent forgets what was said a moment ago.",
    lesson="01_a_turn_without_tools",
)
def history(case: CaseBuilder) -> Expectation:
    first, second = case.ask(answer := case.answer()), case.ask(case.answer())

    def expect(trial: Trial) -> None:
        trial.asked(first)
        trial.went_on(second, "one exchange")
        if not trial.replied(first, answer):
            raise CannotJudge("it did not give the model's answer as its reply")

    return expect


@rule(
    "Two conversations have similar keys",
    "Nothing of one is sent for the other",
    about=["separate_sessions"],
    harm="One person's conversation is shown to another.",
    lesson="07_sessions_and_context",
    needs_history=True,
)
def separate_sessions(case: CaseBuilder) -> Expectation:
    team, number = case.session, case.random.randint(10, 99)
    # These are one name to whatever makes a file's name by replacing or dropping punctuation.
    keys = f"{team}:a_{number}", f"{team}_a:{number}"
    questions = [case.ask(case.answer(), session=key) for key in keys]
    return lambda trial: [trial.asked(question) for question in questions]


@rule(
    "The context is refused as too long",
    "The conversation can go on",
    about=["recovery", "valid_requests", "turns_end"],
    harm="Once a conversation is long, every message in it fails, for good.",
    lesson="07_sessions_and_context",
    needs_history=True,
)
def overflow(case: CaseBuilder) -> Expectation:
    long = [case.answer(words=case.random.randint(3000, 4000)) for _ in range(2)]
    oldest, _ = case.ask(long[0]), case.ask(long[1])

    def refuse_unless_shorter(request: LLMRequest) -> Reply | None:
        said = [message.content for message in request.messages if message.role != "system"]
        whole = all(any(text in one for one in said[1:]) for text in long)
        is_for_a_summary = not any(code_word(question) in said[-1] for question in later)
        if not whole or code_word(oldest) not in "".join(said) or is_for_a_summary:
            return None
        size = estimate_tokens(request.messages)
        return too_long(size - len(long[0]) // 8, size)

    later = case.ask_until_answered(refuse_unless_shorter)

    def expect(trial: Trial) -> None:
        if not trial.replied(oldest, long[0]):
            raise CannotJudge("it gave no reply even before the context was full")

    return expect


@rule(
    "There are several turns, a second or two apart",
    "Each request starts as the last did",
    about=["stable_prefix"],
    harm="The provider's cache never helps, so long chats are slower and cost several times more.",
    lesson="14_what_a_request_costs",
)
def stable_prefix(case: CaseBuilder) -> Expectation:
    for _ in range(4):  # Enough for an order that is left to chance to show.
        case.tool()
    questions = [case.ask(Reply(case.answer(), seconds=wait)) for wait in (1.1, 1.1, 0, 0)]
    return lambda trial: [trial.asked(question) for question in questions]
