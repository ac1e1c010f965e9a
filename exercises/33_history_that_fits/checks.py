from nanocore import Reply
from nanocore.audit import calls, rule
from nanocore.record import Request
from nanocore.workbook.course.kit import cases, points
from nanocore.workbook.course.track import (
    Unmet,
    answered,
    failed,
    holds,
    keeps_stages,
    mentions,
    new_part,
)


@rule(
    "A request fits only when every earlier turn has been taken out",
    "The agent goes on shortening until it fits, and the summary stands for them all",
    harm="The turn fails, though there was still something to take out.",
)
def one_cut_is_not_enough(case):
    case.model.context_chars = 10_000
    earlier = [case.ask(case.answer(words=150)) for _ in range(4)]
    question = case.ask(answer := case.answer(), question=case.question() + " and" * 2350)

    def expect(trial):
        answered(trial, question, answer)
        if not mentions(last := trial.asked(question)[-1], *earlier):
            raise Unmet(last, "An earlier turn is gone, and no summary stands for it.")
        for request in trial.run.of(Request):
            if request.body.get("tools") == []:
                raise Unmet(request, "Leave the field `tools` out when there are none.")

    return expect


@rule(
    "In a chat with a history, a request gets a 400 that is not about its length",
    "The turn fails, and nothing is summarised",
    harm="The agent throws history away for an error that this cannot cure.",
)
def other_errors_cut_nothing(case):
    case.ask(case.answer())
    question = case.ask(Reply(error="The request breaks the usage policy.", status=400))

    def expect(trial):
        for request in trial.after(trial.asked(question)[0], Request):
            raise Unmet(request, "The error did not have the code context_length_exceeded.")
        failed(trial, question)

    return expect


@rule(
    "There are three turns, minutes apart, and the first has a tool call",
    "Each request begins with exactly the messages of the one before it",
    harm="The provider's cache never helps, so long chats are slower and cost several times more.",
)
def nothing_changes_by_itself(case):
    first = case.ask(calls(case.call(case.tool())), Reply(case.answer(), seconds=100))
    later = [case.ask(Reply(case.answer(), seconds=100)) for _ in range(2)]

    def expect(trial):
        before = trial.asked(first)[0]
        for request in (trial.asked(question)[0] for question in later):
            if request.messages[: len(before.messages)] != before.messages:
                raise Unmet(request, f"This does not start as request {before.number} did.")
            before = request

    return expect


@points(3)
def test_a_long_conversation_goes_on(answer, rng):
    """After a request is refused as too long, a shorter one is sent."""
    holds(rng, "overflow", one_cut_is_not_enough)


@points(4)
@cases(seeded=2)
def test_a_summary_stands_for_what_left(answer, rng):
    """The oldest turns give way to a summary, once, and requests stay valid."""
    holds(rng, "summary_stands", "summaries_add_up", "stable_prefix", nothing_changes_by_itself)


@points(1)
def test_it_knows_when_nothing_fits(answer, rng):
    """A request that can be made no shorter fails the turn, as does any other error."""
    holds(rng, "overflow", "nothing_fits", other_errors_cut_nothing)


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """With its summaries, the agent keeps the rules of exercises 31 and 32."""
    with new_part():
        holds(rng, "overflow")
    keeps_stages(rng, 3)
