import incident
import suspect

from nanocore import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from nanocore.pairing import find_faults
from nanocore.workbook.course.kit import Suite, cases, expect, forbid, points, require, situation


def by_contract(history, limit):
    """Tries every list that the contract allows. Too slow for real use, but plainly right."""
    endings = (list(history[start:]) for start in range(len(history) + 1))
    return next(end for end in endings if len(end) <= limit and not find_faults(end))


def half_fixed(history, limit):
    return suspect.trim_history(history, max(limit - 1, len(by_contract(history, limit))))


def too_cautious(history, limit):
    recent = suspect.trim_history(history, limit)
    return [] if find_faults(recent) else recent


def unaided(answer):
    def trim(history, limit):
        with forbid("nanocore.pairing", "nanocore.session", because="the fix is yours to write"):
            return answer.trim_history(history, limit)

    return trim


def shown(messages):
    typed = isinstance(messages, list) and all(isinstance(m, Message) for m in messages)
    require(typed, "trim_history must return a list of messages.")
    return [repr(message) for message in messages]


def history_of(turns):
    """Each turn is a list of rounds, and each round a number of calls."""
    history = []
    for number, rounds in enumerate(turns, 1):
        history.append(UserMessage(f"Question {number}"))
        for size in rounds:
            calls = tuple(ToolCall(f"c{len(history) + n}", "look", {}) for n in range(size))
            history.append(AssistantMessage("", calls))
            history += [ToolMessage("Found", call.id, call.name) for call in calls]
        history.append(AssistantMessage(f"Answer {number}"))
    return history


def troubled_chat(rng):
    """A chat and a limit that will go wrong in the last turn but one, if not before."""
    towns, quiet = rng.randint(1, 3), rng.randint(1, 2)
    lookups = [*rng.choices([0, 0, 1], k=rng.randint(0, 1)), towns, *[0] * (quiet + 2)]
    return lookups, 2 * quiet + 1 + rng.randint(1, towns)


@points(3)
@cases("suspect", "suspect, after a filtered turn", "healthy", "suspect, twice")
def test_the_evidence_is_named(answer, rng, case):
    """find_evidence gives the first turn that the window broke and the line at fault, or None."""
    lookups, limit = troubled_chat(rng)
    if case == "suspect, twice":
        lookups, limit = [2, 0, 1, 0], 2
    elif case != "suspect":
        lookups.insert(0, None)
    trim = by_contract if case == "healthy" else suspect.trim_history
    evidence = incident.chat(lookups, limit, trim, rng.randint(1, 80))
    replies = "".join(f"\n  turn {turn.number}: {turn.replies[0]}" for turn in evidence.turns)
    situation(f"The limit is {limit}, and these are the replies.{replies}")
    expected = None
    for turn in reversed(evidence.turns):
        sent = turn.requests[0].messages
        if faults := find_faults(sent):
            line = 2 + turn.ctx.session.messages.index(sent[faults[0][0]])
            expected = {"turn": turn.number, "line": line}
    expect(answer.find_evidence(evidence), expected, "what find_evidence returned")


@points(2)
def test_your_test_catches_the_suspect(answer):
    """Your tests pass on a window that keeps the contract, and one fails on the suspect."""
    suite = Suite(answer, "trim", by_contract)
    suite.must_pass(what="a window that keeps the contract")
    suite.must_catch(suspect.trim_history, "the suspect")


@points(2)
def test_your_tests_catch_hasty_fixes(answer):
    """Your tests also catch a fix that still breaks rule 3, and one that breaks rule 4."""
    suite = Suite(answer, "trim", by_contract)
    suite.must_catch(half_fixed, "a fix that keeps rule 3 only if no reply has several calls")
    suite.must_catch(too_cautious, "a fix that keeps rule 3 by sending an empty history")


@points(3)
@cases(
    [[1]],
    [[], [3], []],
    [],
    "ends with results",
    seeded=2,
    make=lambda rng: [rng.choices([1, 2, 4], k=rng.randint(0, 2)) for _ in range(3)],
)
def test_the_fix_keeps_the_contract(answer, case):
    """trim_history keeps all five rules, whatever the limit."""
    history = history_of([[], [2]])[:-1] if case == "ends with results" else history_of(case)
    trim = unaided(answer)
    roles = ", ".join(message.role for message in history) or "empty"
    for limit in range(len(history) + 2):
        situation(f"The limit is {limit}, and the history is: {roles}.")
        given = list(history)
        window, right = trim(given, limit), by_contract(history, limit)
        lines = shown(window)
        require(len(window) <= limit, f"Your window has {len(window)} messages (rule 2).")
        faults = [f"Message {index} of your window {fault}" for index, fault in find_faults(window)]
        require(not faults, f"{'. '.join(faults)} (rule 3).")
        expect(lines, shown(right), "the window (rules 1 and 4)")
        expect(shown(given), shown(history), "the history after the call (rule 5)")


@points(2)
@cases(seeded=1)
def test_a_long_chat_goes_through(answer, rng):
    """With your window in the runtime, every turn of a long chat is answered, with its history."""
    lookups, limit = troubled_chat(rng)
    situation(f"The limit is {limit}. The turns have this many tool calls: {lookups}.")
    for turn in incident.chat(lookups, limit, unaided(answer)).turns:
        if turn.raised:
            raise turn.raised
        require(turn.ctx.stop_reason == "completed", f"Turn {turn.number}: {turn.replies[0]}")
        right = by_contract(turn.snapshots["RESTORE"]["session"].messages, limit)
        expect(shown(turn.ctx.history), shown(right), f"the history of turn {turn.number}")
