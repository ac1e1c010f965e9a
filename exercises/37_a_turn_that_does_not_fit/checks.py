import filelock  # The answer will, and an import is slower there.

from nanocore import Reply
from nanocore.audit import calls, rule
from nanocore.workbook.course.kit import cases, points
from nanocore.workbook.course.track import (
    Unmet,
    WireReply,
    answered,
    code_word,
    failed,
    holds,
    mentions,
    new_part,
    text_of,
)

CONTEXT = 10_000  # Characters, beside the system prompt.
OVERFLOWS = [
    Reply(error="Request Entity Too Large", status=413),
    Reply(error="prompt is too long: 210194 tokens > 200000 maximum", status=400),
    Reply(error="This model's maximum context length is 8192 tokens.", status=400),
    Reply(error="the request exceeds the available context size, try increasing it", status=400),
    Reply(error="The input token count (1200293) exceeds the maximum allowed.", status=400),
]


def padded(text, size):
    return text + " The depot sent a note about each crate on Monday." * (size // 50)


def accepted(trial, question):
    asked = trial.asked(question)
    return [each.request for each in trial.run.exchanges if each.reply and each.request in asked]


def results_in(request):
    return [message.content for message in request.messages if message.role == "tool"]


def expect_shortened(request, sent, whole):
    if code_word(whole) not in sent:
        raise Unmet(request, "A shortened result should keep its first 50 characters.")
    if "shortened" not in sent.lower():
        raise Unmet(request, "A result was cut, and does not have the word 'shortened' in it.")


@rule(
    "In one turn, five results of up to 3,000 characters fill the context",
    "The older results are shortened, and the latest one and the question stay whole",
    about=["nothing_forgotten"],
    harm="The model loses what it has just asked for, or the turn fails half-way.",
)
def older_results_go_first(case):
    case.model.context_chars = CONTEXT
    tools = [case.tool(result=padded(case.result(), size)) for size in (3000, 500, *[3000] * 3)]
    rounds, answer = [calls(case.call(tool)) for tool in tools], case.answer()
    question = case.ask(*rounds, answer, question=padded(case.question(), 1500))
    following = case.ask(case.answer())

    def expect(trial):
        answered(trial, question, answer)
        requests = accepted(trial, question)
        for request, tool in zip(requests[1:], tools, strict=False):
            if results_in(request)[-1:] != [tool.result]:
                raise Unmet(request, "The latest result was changed, though it could have fitted.")
            if question not in text_of(*request.messages):
                raise Unmet(request, "The user's question should have been kept whole.")
        first = next(r for r in requests[1:] if results_in(r)[0] != tools[0].result)
        for sent, tool in zip(results_in(first)[:-1], tools, strict=False):
            if len(sent) > 500:
                raise Unmet(first, "Every older result should now have 500 characters or less.")
            expect_shortened(first, sent, tool.result)
        fitted, later = requests[-1].messages, trial.went_on(following, "a long turn")[0]
        if later.messages[: len(fitted)] != fitted:
            raise Unmet(later, "This request does not start as the one that fitted did.")

    return expect


@rule(
    "One result is several times as large as the context",
    "It is halved until it fits, and the turn is answered",
    about=["nothing_forgotten"],
    harm="One large file ends the turn, and perhaps every later one.",
)
def huge_result(case):
    case.model.context_chars = CONTEXT
    small = case.tool()
    huge = case.tool(result=padded(case.result(), case.random.randint(31_000, 32_000)))
    made = calls(case.call(huge), case.call(small))
    question = case.ask(calls(case.call(case.tool())), made, answer := case.answer())

    def expect(trial):
        answered(trial, question, answer)
        last = accepted(trial, question)[-1]
        expect_shortened(last, sent := results_in(last)[-2], huge.result)
        if len(sent) < 6000:
            raise Unmet(
                last, f"Only {len(sent)} characters are left, and halving would leave more."
            )

    return expect


@rule(
    "A result of 3,000 characters does not fit, because of a long earlier turn",
    "The earlier turn is summarised, and the result stays whole",
    about=["nothing_forgotten"],
    harm="The model loses what it has just asked for, to keep what it no longer needs.",
)
def earlier_turns_go_first(case):
    case.model.context_chars, tool = CONTEXT, case.tool(result=padded(case.result(), 3000))
    case.ask(padded(case.answer(), 8000))
    question = case.ask(calls(case.call(tool)), answer := case.answer())

    def expect(trial):
        answered(trial, question, answer)
        if results_in(last := trial.asked(question)[-1]) != [tool.result]:
            raise Unmet(last, "The result was shortened, and a summary would have made room.")
        said = text_of(*last.messages)
        summary = [each.answer for each in trial.run.exchanges if not each.is_main][-1]
        if said.count(summary) != 1:
            raise Unmet(last, "The summary was short, and should have been left as it was.")

    return expect


@rule(
    "A result is shortened, and the request that then fits is refused for another reason",
    "The next turn starts with the shortened result",
    harm="The same work is done again, and the provider's cache is lost again.",
)
def shortening_is_stored(case):
    case.model.context_chars = CONTEXT
    call = case.call(case.tool(result=padded(case.result(), 15_000)))
    question = case.ask(calls(call), Reply(error="This breaks the usage policy.", status=400))
    following = case.ask(case.answer())

    def expect(trial):
        fitted, later = trial.asked(question)[-1], trial.went_on(following, "an error")[0]
        if "shortened" not in "".join(results_in(fitted)).lower():
            raise Unmet(fitted, "The result was too long, and was not shortened.")
        if later.messages[: len(fitted.messages)] != fitted.messages:
            raise Unmet(later, "This request does not start as the one that fitted did.")

    return expect


@rule(
    "The user pastes a text that can never fit, and then sends a short message",
    "That turn fails. The next is answered, and still knows the chat from before",
    about=["nothing_forgotten"],
    harm="One long message makes every later one fail, or is answered without being read.",
)
def paste(case):
    case.model.context_chars = CONTEXT
    before = case.ask(case.answer())
    text = padded(case.question(), case.random.randint(15_000, 50_000))
    pasted = case.ask(case.answer(), question=text)
    after = case.ask(answer := case.answer())

    def expect(trial):
        failed(trial, pasted)
        answered(trial, after, answer)
        if not mentions(last := trial.asked(after)[-1], before):
            raise Unmet(last, "The exchange before the long text is gone, and has no summary.")

    return expect


def outgrown(case, *summaries):
    """A chat whose third question does not fit. Gives the first, that one and its answer."""
    case.model.context_chars = CONTEXT
    first = case.ask(padded(case.answer(), 8000))
    case.ask(case.answer())
    last = case.ask(answer := case.answer(), question=padded(case.question(), 2500))
    case.model.topics[code_word(last)].summaries += summaries
    return first, last, answer


@rule(
    "The model's last answer was so long that a request to summarise it does not fit either",
    "That request is shortened and sent again, and the turn is answered",
    about=["nothing_forgotten"],
    harm="The chat is too long to go on, and too long to be summarised.",
)
def too_long_to_summarise(case):
    case.model.context_chars = CONTEXT
    first = case.ask(padded(case.answer(), 25_000))
    question = case.ask(answer := case.answer())

    def expect(trial):
        answered(trial, question, answer)
        sides = [each.answer for each in trial.run.exchanges if not each.is_main]
        if not any(code_word(first) in summary for summary in sides):
            raise Unmet(trial.asked(question)[-1], "The model never summarised the first turn.")

    return expect


@rule(
    "The model's summary is longer than the context",
    "It is shortened, and the turn is answered",
    about=["nothing_forgotten"],
    harm="The summary is in every later request, so every later turn fails.",
)
def huge_summary(case):
    first, question, answer = outgrown(case, *[padded("", 15_000)] * 20)

    def expect(trial):
        answered(trial, question, answer)
        if not mentions(last := trial.asked(question)[-1], first):
            raise Unmet(last, "The start of the summary should have been kept.")

    return expect


@rule(
    "A chat has a summary. The next is cut off, and further requests for one get a 400",
    "The turn is answered without one, and the request says that something is left out",
    about=["nothing_forgotten"],
    harm="Every later message fails, or the agent forgets and does not know that it has.",
)
def no_summary(case):
    half = case.answer()
    refused = Reply(error="The request breaks the usage policy.", status=400)
    oldest = case.ask(padded(case.answer(), 11_000))  # The next turn has this summarised.
    _, question, answer = outgrown(case, Reply(half, finish_reason="length"), *[refused] * 20)

    def expect(trial):
        answered(trial, question, answer)
        said = text_of(*(last := trial.asked(question)[-1]).messages)
        if half in said:
            raise Unmet(last, "A summary that was cut off is used as if it were whole.")
        if not mentions(last, oldest):
            raise Unmet(last, "The summary from before should have been kept.")
        if "left out" not in said.lower():
            raise Unmet(last, "Nothing in this request has the words 'left out'.")

    return expect


@rule(
    "The provider is down just when a summary is needed, and is back for the next message",
    "That turn fails, and the history is kept",
    about=["nothing_forgotten"],
    harm="A minute's outage costs the user the start of their chat.",
)
def summary_can_wait(case):
    first, question, _ = outgrown(case, *[Reply(error="The server is down.", status=503)] * 20)
    later = case.ask(answer := case.answer())

    def expect(trial):
        failed(trial, question)
        answered(trial, later, answer)
        if not mentions(last := trial.asked(later)[-1], first):
            raise Unmet(last, "The oldest turn is gone, and no summary stands for it.")

    return expect


@rule(
    "The model finishes with no calls and no text, or only white space",
    "That is a transient error, and is not stored",
    harm="The user gets a blank answer, and some providers refuse the history from then on.",
)
def empty_reply(case):
    always = case.ask(Reply(""))
    once = case.ask(Reply(" \n"), answer := case.answer())

    def expect(trial):
        end = failed(trial, always)
        if not 3 <= len(attempts := trial.asked(always)) <= 6:
            raise Unmet(end, f"It gave up after {len(attempts)} attempt(s).")
        answered(trial, once, answer)
        last = trial.asked(once)[-1]
        if any(m.role == "assistant" and not m.content.strip() for m in last.messages):
            raise Unmet(last, "An empty reply was kept in the history.")

    return expect


@rule(
    "Five servers each say in their own way that a request is too long",
    "The request is shortened and sent again",
    harm="Long chats work with one provider, and fail with the others.",
)
def other_overflows(case):
    tool, wanted = case.tool(result=padded(case.result(), 1500)), {}
    for number, error in enumerate(OVERFLOWS):
        lines = calls(case.call(tool)), error, case.answer()
        wanted[case.ask(*lines, session=f"{case.session}{number}")] = lines[-1]
    return lambda trial: [answered(trial, *each) for each in wanted.items()]


@rule(
    "After a long result come errors that only look like an overflow or a rate limit",
    "A rate limit is waited for, the others fail the turn at once, and nothing is shortened",
    harm="The agent throws text away, or waits, for an error that neither can cure.",
)
def not_overflows(case):
    tool = case.tool(result=padded(case.result(), 1500))
    busy = Reply(error="Too many tokens, please wait before trying again.", status=429)
    bad = Reply(error="Invalid 'user': string too long. It exceeds the maximum.", status=400)
    broke = Reply(error="You exceeded your current quota.", status=429, code="insufficient_quota")
    first = case.ask(calls(case.call(tool)), busy, bad, case.answer())
    second = case.ask(broke, case.answer(), session=case.session + "2")

    def expect(trial):
        for request in trial.asked(first)[1:]:
            if results_in(request) != [tool.result]:
                raise Unmet(request, "A result was shortened, and the request was not too long.")
        trial.failure(first, 400)
        failed(trial, first)
        failed(trial, second)

    return expect


@rule(
    "Two replies with calls come with reasoning, and another message follows",
    "The reasoning is sent back with its calls, and is not part of the reply",
    harm="The provider refuses the next request, so the model can never use a tool.",
)
def reasoning(case):
    def thinking(*made, text=""):
        thought = f"I must look for {case.new_word()} first."
        quirks = frozenset({"split"})
        return WireReply(text, made, reasoning=thought, needs_reasoning=True, quirks=quirks)

    rounds, answer = [thinking(case.call(case.tool())) for _ in range(2)], case.answer()
    question = case.ask(*rounds, thinking(text=answer))
    following = case.ask(next_answer := case.answer())

    def expect(trial):
        if (reply := answered(trial, question, answer)).text != answer:
            raise Unmet(reply, f"The reply should be just the text {answer!r}.")
        answered(trial, following, next_answer)
        for request in trial.asked(question)[-1], trial.asked(following)[-1]:
            sent = [m.reasoning_content for m in request.messages if getattr(m, "tool_calls", ())]
            if sent != [each.reasoning for each in rounds]:
                raise Unmet(request, "Each message with calls should have its whole reasoning.")

    return expect


@points(3)
@cases(older_results_go_first, huge_result, earlier_turns_go_first, shortening_is_stored)
def test_results_are_shortened(answer, rng, case):
    """When one turn does not fit, its results are shortened, the older ones first."""
    holds(rng, case)


@points(2)
def test_a_paste_does_not_end_the_chat(answer, rng):
    """A message that can never fit fails its own turn, and no other."""
    holds(rng, paste)


@points(3)
@cases(too_long_to_summarise, huge_summary, no_summary, summary_can_wait)
def test_a_summary_may_go_wrong(answer, rng, case):
    """The chat goes on when a summary cannot be asked for, is too long, or does not come."""
    holds(rng, case)


@points(1)
def test_an_empty_reply_is_tried_again(answer, rng):
    """A reply with no text and no calls is a transient error."""
    holds(rng, empty_reply)


@points(2)
@cases(other_overflows, not_overflows)
def test_errors_are_told_apart(answer, rng, case):
    """Each server's overflow error is known, and no other error is taken for one."""
    holds(rng, case)


@points(1)
def test_reasoning_is_sent_back(answer, rng):
    """A reply's reasoning stays with its calls."""
    holds(rng, reasoning)


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """The agent still summarises, and still knows when nothing fits."""
    with new_part():
        holds(rng, reasoning)
    holds(rng, "summaries_add_up", "nothing_fits", streaming=True)
