import json
from dataclasses import replace

import incident
import suspect
from servers import NEW, OLD, Habits

from nanocore import ToolCall
from nanocore.providers.fragments import Fragment
from nanocore.providers.fragments import merge_fragments as right
from nanocore.workbook.course.kit import Suite, cases, expect, forbid, points, require, situation

ROOMS = ["hall", "study", "attic", "porch", "cellar", "room }{ 9", "café"]
KINDS = [
    NEW,
    OLD,
    Habits(interleaves=True),
    Habits(indexes=(5, 2, 7, 1), interleaves=True),
    Habits(indexes=(0, 1, 0, 1)),
    replace(NEW, repeats_ids=True),
    replace(NEW, repeats_ids=True, interleaves=True),
]
# A server need not keep to one habit. This one repeats an id only when it goes back to a call.
MIXED = [
    Fragment(0, "c1", "light", '{"room": '),
    Fragment(0, "c2", "heat", "{}"),
    Fragment(0, "c1"),
    Fragment(0, arguments='"hall"}'),
]


def ignores_the_index(fragments):
    return right([replace(fragment, index=0) for fragment in fragments])


def begins_at_every_id(fragments):
    numbered = [replace(f, id=f"{n} {f.id}") if f.id else f for n, f in enumerate(fragments)]
    return [replace(call, id=call.id.partition(" ")[2]) for call in right(numbered)]


def any_calls(rng, how_many):
    return [
        ToolCall(f"c{rng.getrandbits(32):08x}", name, {"room": rng.choice(ROOMS)})
        for name in rng.choices(incident.TOOLS, k=how_many)
    ]


def varied(habits, rng):
    return replace(habits, piece=rng.randint(7, 14), per_event=rng.randint(1, 2))


def unaided():
    return forbid(right, because="the fix is yours to write")


def plain(calls):
    typed = isinstance(calls, list) and all(isinstance(call, ToolCall) for call in calls)
    require(typed, "merge_fragments must return a list of ToolCall objects.")
    return [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in calls]


def listed(fragments):
    return "".join(f"\n  {fragment}" for fragment in fragments)


def compare(answer, fragments, calls):
    situation(f"There are {len(fragments)} fragments.{listed(fragments)}")
    with unaided():
        merged = answer.merge_fragments(list(fragments))
    parsed = [ToolCall.parse(call.id, call.name, call.arguments) for call in calls]
    expect(plain(merged), plain(parsed), "the calls")


@points(3)
@cases(
    (NEW, suspect.merge_fragments, [2]),
    (NEW, right, [2]),
    (OLD, suspect.merge_fragments, [1, 2]),
    (replace(NEW, repeats_ids=True), suspect.merge_fragments, [1, 3]),
    (Habits(indexes=(0, 1, 0)), suspect.merge_fragments, [3]),
)
def test_the_evidence_is_named(answer, rng, case):
    """find_evidence gives the first event that begins a call with no stored result, or None."""
    habits, merge, sizes = case
    script = {f"Job {n}.": any_calls(rng, size) for n, size in enumerate(sizes, 1)}
    if len(sizes) > 1:  # The model's own mistake, which gets an error as its result.
        script["Job 1."] = [replace(script["Job 1."][0], arguments='{"room": ')]
    wire, evidence = incident.chat(varied(habits, rng), script, merge)
    sent = [call.id for calls in script.values() for call in calls]
    stored = [record["tool_call_id"] for record in evidence.disk.session() if "name" in record]
    situation(f"The server sent the calls {sent}. The session file has results for {stored}.")
    places = (
        {"response": r, "event": e}
        for r, events in enumerate(wire)
        for e, event in enumerate(events)
        if any(id in json.dumps(event) for id in sent if id not in stored)
    )
    expected = next(places, None)
    expect(answer.find_evidence(wire, evidence), expected, "what find_evidence returned")


@points(2)
def test_your_test_catches_the_suspect(answer):
    """Your tests pass on a function that keeps the contract, and one fails on the suspect."""
    suite = Suite(answer, "merge", right)
    suite.must_pass(what="a function that keeps the contract")
    suite.must_catch(suspect.merge_fragments, "the suspect")


@points(2)
def test_your_tests_catch_hasty_fixes(answer):
    """Your tests also catch two fixes that fail on other streams."""
    suite = Suite(answer, "merge", right)
    suite.must_catch(ignores_the_index, "a fix that mixes up interleaved fragments with no id")
    suite.must_catch(begins_at_every_id, "a fix that fails when a call repeats its id")


@points(4)
@cases(*KINDS)
def test_the_fix_keeps_the_contract(answer, rng, case):
    """merge_fragments gives each call, whole and in order, from every stream that is allowed."""
    awkward = any_calls(rng, 4)
    awkward[0] = replace(awkward[0], arguments='{"room": "ha')
    awkward[1] = replace(awkward[1], arguments="")
    for calls in (any_calls(rng, 2), any_calls(rng, 1), awkward, []):
        fragments = varied(case, rng).fragments(calls)
        if len(calls) == 4 and not case.interleaves:  # A first fragment may have arguments too.
            fragments[:2] = [replace(fragments[0], arguments=fragments[1].arguments)]
        compare(answer, fragments, calls)
    if case is KINDS[-1]:
        compare(answer, MIXED, right(MIXED))


@points(2)
@cases(NEW, KINDS[2], KINDS[-1])
def test_the_agent_acts(answer, rng, case):
    """With your function in the real client, every tool that the model asks for is run."""
    calls, habits, raised = any_calls(rng, rng.randint(2, 3)), varied(case, rng), []
    situation(f"The server streams these fragments.{listed(habits.fragments(calls))}")

    def merge(fragments):
        try:
            with unaided():
                return answer.merge_fragments(fragments)
        except Exception as error:  # The runtime would turn it into a failed request.
            raised.append(error)
            raise

    _, evidence = incident.chat(habits, {"Get ready.": calls}, merge)
    if raised:
        raise raised[0]
    ran = [run[1:] for run in evidence.turns[0].tool_runs if run[0] == "start"]
    expect(ran, [[call.name, call.arguments] for call in calls], "the tools that ran")
