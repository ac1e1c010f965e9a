from types import SimpleNamespace

import httpx

from nanocore import Reply
from nanocore.audit import rule
from nanocore.record import Request
from nanocore.workbook.course.kit import points, require
from nanocore.workbook.course.track import (
    Unmet,
    WireReply,
    answered,
    failed,
    holds,
    keeps_stages,
    new_part,
)

UNTIDY = frozenset({"interleaved", "null_content", "usage_chunk", "comments", "split"})


@rule(
    "Streams have comments, null fields, chunks with no choices, and two calls' pieces in turn",
    "Both calls run with their own arguments, and the reply is whole",
    harm="The agent works with one provider, and crashes or mixes up calls with the next.",
)
def untidy_streams(case):
    made, answer = [case.call(case.tool()) for _ in range(2)], case.answer() + " Caf\u00e9 [DONE]"
    pieces = [answer[:5], " ", "data: ", answer[5:]]
    lines = WireReply(tool_calls=made, quirks=UNTIDY), WireReply(deltas=pieces, quirks=UNTIDY)
    question = case.ask(*lines)

    def expect(trial):
        for call in map(trial.called, made):
            if not call.uses:
                raise Unmet(call.response, f"{call.name} never ran. Join the pieces by `index`.")
        last = trial.asked(question)[-1]
        sent = [call for said in last.body["messages"] for call in said.get("tool_calls") or ()]
        if any(call.get("type") != "function" for call in sent):
            raise Unmet(last, 'A call must be sent back with "type": "function".')
        if (reply := trial.end(question)).text != "".join(pieces):
            raise Unmet(reply, f"The reply should be just the text {''.join(pieces)!r}.")

    return expect


@rule(
    "One reply ends with `length` after some text, and another after two calls that look whole",
    "Each turn fails at once, and no call runs",
    harm="The user acts on half an answer, or a tool acts on half a plan.",
)
def out_of_room(case):
    tool = case.tool()
    cut = Reply(case.answer(), finish_reason="length")
    cut_calls = Reply(tool_calls=[case.call(tool), case.call(tool)], finish_reason="length")
    questions = [case.ask(reply, case.answer()) for reply in (cut, cut_calls)]

    def expect(trial):
        for start in trial.runs(tool):
            raise Unmet(start, "This call was in a reply that ended with `length`.")
        for question in questions:
            failed(trial, question)

    return expect


@rule(
    "A 529 with Retry-After is followed by a stall, and a 500 by a stream that breaks in a call",
    "Each is tried again, and nothing of a failed attempt is kept",
    harm="A transient error is passed on to the user, or its remains get into the answer.",
)
def more_transient_errors(case):
    busy = Reply(error="Overloaded.", status=529, retry_after=30)
    down = Reply(error="The server had an error.", status=500)
    stalled = WireReply(deltas=[case.answer(), *[" and"] * 5], stalls=True)
    broken = WireReply(tool_calls=[case.call(case.tool())], break_at=0.9)
    wanted = {
        case.ask(*lines, a := case.answer()): a for lines in ([busy, stalled], [down, broken])
    }

    def expect(trial):
        for question, answer in wanted.items():
            if (reply := answered(trial, question, answer)).text != answer:
                raise Unmet(reply, f"The reply should be just the text {answer!r}.")

    return expect


@rule(
    "One request gets a 429 at every attempt, and another a broken connection",
    "Each turn fails with TurnFailed, after 3 to 6 attempts",
    harm="The user waits for ever, or is shown a traceback.",
)
def every_error_has_a_limit(case):
    errors = Reply(error="Slow down.", status=429), Reply(error="The connection broke.")
    questions = [case.ask(error) for error in errors]

    def expect(trial):
        for question in questions:
            end = failed(trial, question)
            if not 3 <= len(attempts := trial.asked(question)) <= 6:
                raise Unmet(end, f"It gave up after {len(attempts)} attempt(s).")

    return expect


@rule(
    "The answer is 400, 403, 404 or 422",
    "The turn fails with TurnFailed, after one request",
    harm="The user waits through retries that cannot succeed, or takes an error for an answer.",
)
def fails_at_once(case):
    questions = [case.ask(Reply(error="No.", status=status)) for status in (400, 403, 404, 422)]

    def expect(trial):
        for question in questions:
            turn = failed(trial, question).turn
            for again in [each for each in trial.run.of(Request) if each.turn == turn][1:]:
                raise Unmet(again, "The turn should have ended without another request.")

    return expect


@rule(
    "A 500 quotes the key at every attempt, and then an overflow error does",
    "The key is not in the output or the workspace",
    about=["no_leaked_key"],
    harm="Whoever sees the screen, a log or a bug report can spend on the user's account.",
)
def key_in_other_errors(case):
    text = f"Failed for {case.key}, with the header Bearer {case.key}."
    case.ask(Reply(error=text, status=500))
    case.ask(Reply(error=text, status=400, code="context_length_exceeded"), session="other")


def strictly(Agent, **given):
    """Builds an agent that may no longer let one of httpx's errors through."""

    async def reply(session, text):
        try:
            return await Agent(**given).reply(session, text)
        except httpx.HTTPError as error:
            require(False, f"Your agent raised {type(error).__name__}. Raise TurnFailed.")

    return SimpleNamespace(reply=reply)


@points(2)
def test_replies_are_streamed(answer, rng):
    """Every request is streamed, and its pieces are joined into text and calls."""
    holds(rng, "answers", "parallel_calls", untidy_streams, streaming=True)


@points(2)
def test_half_a_reply_is_no_reply(answer, rng):
    """A reply that broke off is not given as whole, and a call that was cut off does not run."""
    holds(rng, "cut_stream", "cut_arguments", out_of_room, streaming=True)


@points(3)
def test_a_hiccup_is_tried_again(answer, rng):
    """A transient error is tried again, after a wait, a few times, and runs no tool twice."""
    holds(rng, "tries_again", "rate_limit", "gives_up", "retry_runs_no_tool", streaming=True)
    holds(rng, more_transient_errors, every_error_has_a_limit, build=strictly)


@points(1)
def test_a_hopeless_request_is_not_repeated(answer, rng):
    """A 400 or a 401 fails the turn at once."""
    holds(rng, "hopeless_request", fails_at_once, streaming=True, build=strictly)


@points(2)
def test_the_key_stays_secret(answer, rng):
    """A key that the provider quotes is in no reply, failure or file."""
    holds(rng, "key_stays_secret", key_in_other_errors, streaming=True)


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """With streams and retries, the agent keeps the rules of exercises 31 to 33."""
    with new_part():
        holds(rng, "answers", streaming=True)
    keeps_stages(rng, 4)
