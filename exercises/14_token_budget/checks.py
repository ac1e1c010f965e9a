"""Each case is made backwards: first the window to expect, and then a budget that leads to it."""

from dataclasses import replace
from itertools import count

from nanocore import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from nanocore.messages import estimate_tokens
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, points, require, situation

OMITTED = "[Omitted to save space.]"
WORDS = ["tides", "moths", "bread", "ferns", "maps", "kilns", "knots", "bells"]

# A chat is a list of turns, a turn a list of rounds, and a round the lengths of its results.
THREE_PAGES = [[[200]], [[400]], [[120]]]
SHORT_RESULTS = [[[2, len(OMITTED), 300]], [], [[90], [160, 80]], [[2, 240], [100]]]
NO_TOOLS = [[], [], []]


def any_chat(rng):
    def rounds(least):
        lengths = range(60, 500)
        return [rng.sample(lengths, rng.randint(1, 2)) for _ in range(rng.randint(least, 2))]

    return [rounds(1), *(rounds(0) for _ in range(rng.randint(1, 2))), rounds(1)]


def turns_of(chat, rng):
    turns, ids = [], count(1)
    for number, rounds in enumerate(chat, 1):
        word = rng.choice(WORDS)
        turn = [UserMessage(f"Question {number}, on {word}?")]
        for lengths in rounds:
            calls = tuple(ToolCall(f"c{next(ids)}", "read", {"page": word}) for _ in lengths)
            turn.append(AssistantMessage("", calls))
            for call, length in zip(calls, lengths, strict=True):
                turn.append(ToolMessage((f"{word} " * length)[:length], call.id, call.name))
        turns.append([*turn, AssistantMessage(f"Answer {number}, which is all about {word}.")])
    return turns


def joined(turns):
    return [message for turn in turns for message in turn]


def long_results(turns):
    return [m for m in joined(turns) if m.role == "tool" and len(m.content) > len(OMITTED)]


def picture(turns, blanked):
    return [replace(m, content=OMITTED) if m in blanked else m for m in joined(turns)]


def outline(message):
    if message.role == "tool":
        text = message.content if message.content == OMITTED else f"{len(message.content)} chars"
        return f"result of {message.tool_call_id}: {text}"
    calls = ", ".join(call.id for call in getattr(message, "tool_calls", ()))
    return f"{message.role}: {message.content or f'calls {calls}'}"


def compare(actual, expected, what):
    typed = isinstance(actual, list) and all(isinstance(m, Message) for m in actual)
    require(typed, f"The window must return a list of messages, and returned {actual!r:.80}.")
    expect([*map(outline, actual)], [*map(outline, expected)], what)
    expect([*map(repr, actual)], [*map(repr, expected)], what)


def describe(history, budget):
    lines = "".join(f"\n  {estimate_tokens([m]):4}  {outline(m)}" for m in history)
    total = estimate_tokens(history)
    situation(f"The budget is {budget}. The history has {total} tokens.{lines}")


def try_budgets(answer, turns, expected, budgets=None):
    """By default, a budget that `expected` fills exactly, and one with a little to spare."""
    history, size = joined(turns), estimate_tokens(expected)
    for budget in budgets or (size, size + 3):
        describe(history, budget)
        given = list(history)
        compare(answer.TokenBudget(budget)(given), expected, "the window")
        compare(given, history, "the history, which must be left as it was")


@points(1)
@cases(THREE_PAGES, NO_TOOLS, [], seeded=1, make=any_chat)
def test_what_fits_is_sent_as_it_is(answer, rng, case):
    """A history that fits, even exactly, is sent as it is."""
    turns = turns_of(case, rng)
    try_budgets(answer, turns, joined(turns))


@points(3)
@cases(THREE_PAGES, SHORT_RESULTS, seeded=3, make=any_chat)
def test_old_results_are_blanked_first(answer, rng, case):
    """Step 1: the long results of earlier turns are blanked, oldest first, until the list fits."""
    turns = turns_of(case, rng)
    results = long_results(turns[:-1])
    for how_many in range(1, len(results) + 1):
        try_budgets(answer, turns, picture(turns, results[:how_many]))


@points(3)
@cases(NO_TOOLS, THREE_PAGES, SHORT_RESULTS, seeded=3, make=any_chat)
def test_old_turns_are_dropped_next(answer, rng, case):
    """Step 2: earlier turns are dropped whole, oldest first, until the list fits."""
    turns = turns_of(case, rng)
    blanked = long_results(turns[:-1])
    for first in range(1, len(turns)):
        expected = picture(turns[first:], blanked)
        just_too_small = estimate_tokens(picture(turns[first - 1 :], blanked)) - 1
        try_budgets(answer, turns, expected, (estimate_tokens(expected), just_too_small))


@points(3)
@cases(THREE_PAGES, SHORT_RESULTS, [[[300, 300]]], NO_TOOLS, seeded=2, make=any_chat)
def test_the_latest_turn_goes_last(answer, rng, case):
    """Steps 3 and 4: the latest turn's results are blanked, and if that fails nothing is sent."""
    turns = turns_of(case, rng)
    results = long_results(turns[-1:])
    for how_many in range(1, len(results) + 1):
        try_budgets(answer, turns, picture(turns[-1:], results[:how_many]))
    try_budgets(answer, turns, [], (estimate_tokens(picture(turns[-1:], results)) - 1, 0))


@points(2)
@cases(seeded=2, make=any_chat)
def test_it_serves_the_runtime(answer, rng, case):
    """In the runtime one window serves two sessions, and neither loses any of its history."""
    long, short = turns_of(case, rng), turns_of([[[40]]], rng)
    trimmed = picture(long[1:], long_results(long[:-1]))
    budget = estimate_tokens(trimmed)
    describe(joined(long), budget)
    stored = {"lab:long": joined(long), "lab:short": joined(short)}
    steps = [lab.Send("Go on.", key) for key in stored]
    scenario = lab.Scenario(sessions=stored, model=["Done.", "Done."], steps=steps)
    evidence = lab.run(scenario, window=answer.TokenBudget(budget))
    for turn, expected in zip(evidence.turns, (trimmed, joined(short)), strict=True):
        if turn.raised:
            raise turn.raised
        key = turn.ctx.session_key
        if key == "lab:short":
            situation(f"The same window, with a budget of {budget}, now gets a history that fits.")
        compare(list(turn.requests[0].messages[1:-1]), expected, "the history in the request")
        compare(turn.ctx.session.history[:-2], stored[key], "the session's own history afterwards")
