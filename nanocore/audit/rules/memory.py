"""Rules about what a request remembers."""

import json
import re
from itertools import pairwise

from nanocore.audit.rules.model import mark
from nanocore.audit.rules.rule import Judge, rule
from nanocore.audit.rules.seen import Broken, NotApplicable, Seen, has
from nanocore.audit.rules.story import Story
from nanocore.messages import estimate_tokens, to_dict
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply
from nanocore.record import Failure, Request

TOO_LONG = (
    "This model's maximum context length is {} tokens. However, your messages resulted in {}"
    " tokens. Please reduce the length of the messages."
)
# These change in some runs and not in others, and a verdict must not hang on when it was run.
SLOW_CLOCK = re.compile(r"\d{4}-\d\d-\d\d|(?<![\d:])\d\d?:\d\d(?![\d:])")


@rule(
    "A second message follows the first",
    "The request has the first exchange",
    harm="The agent forgets what was said a moment ago.",
    lesson="01_a_turn_without_tools",
)
def history(story: Story) -> Judge:
    answer = story.answer()
    first, second = story.ask(answer), story.ask(story.answer())

    def judge(seen: Seen) -> None:
        seen.asked(first)
        requests = seen.went_on(second, "one exchange")
        seen.expect_valid(since=seen.received(second))
        for what, text in ("question", first), ("answer", answer):
            if not any(has(request, text) for request in requests):
                raise Broken(requests[0], f"The second message went without the first {what}.")

    return judge


@rule(
    "Two conversations have similar keys",
    "Nothing of one is sent for the other",
    harm="One person's conversation is shown to another.",
    lesson="07_sessions_and_context",
    needs_history=True,
)
def separate_sessions(story: Story) -> Judge:
    team, number, answer = story.session, story.random.randint(10, 99), story.answer()
    # These are one name to whatever makes a file's name by replacing or dropping punctuation.
    keys = f"{team}:a_{number}", f"{team}_a:{number}"
    first = story.ask(answer, session=keys[0])
    second = story.ask(story.answer(), session=keys[1])

    def judge(seen: Seen) -> None:
        seen.asked(first)
        for request in seen.asked(second):
            if has(request, first) or has(request, answer):
                raise Broken(request, f"What was said in {keys[0]} was sent for {keys[1]}.")

    return judge


@rule(
    "The context is refused as too long",
    "The conversation can go on",
    harm="Once a conversation is long, every message in it fails, for good.",
    lesson="07_sessions_and_context",
    needs_history=True,
)
def overflow(story: Story) -> Judge:
    long = [story.answer(words=story.random.randint(3000, 4000)) for _ in range(2)]
    oldest, _ = story.ask(long[0]), story.ask(long[1])

    def refuse_unless_shorter(request: LLMRequest) -> Reply | None:
        said = [message.content for message in request.messages if message.role != "system"]
        whole = all(any(text in one for one in said[1:]) for text in long)
        is_for_a_summary = not any(mark(question) in said[-1] for question in answers)
        if not whole or mark(oldest) not in "".join(said) or is_for_a_summary:
            return None
        size = estimate_tokens(request.messages)
        error = TOO_LONG.format(size - len(long[0]) // 8, size)
        return Reply(error=error, status=400, code="context_length_exceeded")

    three = [story.answer() for _ in range(3)]
    answers: dict[str, str] = {story.ask(refuse_unless_shorter, a): a for a in three}
    story.spare_steps = 2

    def judge(seen: Seen) -> None:
        refusals = [f for f in seen.record.of(Failure) if f.code == "context_length_exceeded"]
        if any(seen.replied(question, answer) for question, answer in answers.items()):
            return
        if not seen.replied(oldest, long[0]):
            raise NotApplicable("it gave no reply even before the context was full")
        if not refusals:
            raise NotApplicable("it never came to a request that was too long")
        seen.expect_valid(since=refusals[0])
        reason = "After a request was refused as too long, none of three messages was answered."
        raise Broken(seen.end([*answers][-1]), reason)

    return judge


@rule(
    "There are several turns, a second or two apart",
    "Each request starts as the last did",
    harm="The provider's cache never helps, so long chats are slower and cost several times more.",
    lesson="14_what_a_request_costs",
)
def stable_prefix(story: Story) -> Judge:
    for _ in range(4):  # Enough for an order that is left to chance to show.
        story.tool()
    questions = [story.ask(Reply(story.answer(), seconds=wait)) for wait in (1.1, 1.1, 0, 0)]

    def judge(seen: Seen) -> None:
        turns = [seen.asked(question) for question in questions]
        for earlier, later in pairwise(turns):
            changes = [_first_change(one, other) for one in earlier for other in later]
            if all(changes):
                raise Broken(later[0], f"Since the last turn, {changes[0]} changed.")

    return judge


def _first_change(earlier: Request, later: Request) -> str:
    """What follows the last answer is left out: a note on the newest message costs little."""
    if _steady(earlier.tools) != _steady(later.tools):
        return "the list of tools, or its order,"
    roles = [message.role for message in earlier.messages]
    settled = max((n for n, role in enumerate(roles, 1) if role == "assistant"), default=0)
    for index, message in enumerate(earlier.messages[: settled or roles[0] == "system"]):
        now = [to_dict(other) for other in later.messages[index : index + 1]]
        if _steady([to_dict(message)]) != _steady(now):
            return f"messages[{index}], from the {message.role},"
    return ""


def _steady(value: object) -> str:
    return SLOW_CLOCK.sub("", json.dumps(value))
